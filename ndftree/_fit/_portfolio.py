"""Fits several members on the same folds, and blends them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._core.threads._monitor import Monitor
from .._model import Candidate, Member, Model
from .._utils._progress import progress_bar, run_monitored
from .._utils._threads import map_in_threads, single_threaded_blas
from .._utils._typing import Array
from ._bagging import BaggedJob, BagResult, match_total, shifted
from ._blending import Judge, choose_weights
from ._boosted._job import BoostingJob
from ._cluster import active_client, train_on_cluster
from ._learner import Plan
from ._quantiles import summarise_held_out
from ._training_set import TrainingSet

# A member's name, and the number of one of its bags.
Task = tuple[str, int]
# A bag that the deadline cut short has none.
Results = Mapping[Task, BagResult | None]


@dataclass(frozen=True)
class Portfolio(Plan):
    training: TrainingSet
    # By their members' names, the most useful first. They share their folds and their objective.
    jobs: Mapping[str, BaggedJob]
    verbose: int
    # By `time.time`. The first member then keeps what it has, and unfinished others are left out.
    deadline: float = math.inf

    @property
    def first(self) -> BaggedJob:
        return next(iter(self.jobs.values()))

    @property
    def tasks(self) -> list[Task]:
        return [(name, number) for name in self.jobs for number in range(len(self.first.folds))]

    def run(self, n_threads: int) -> Results:
        tasks = self.tasks
        with progress_bar("Fitting bags", len(tasks), self.verbose) as report:
            early: list[BagResult | None] = []
            if self.deadline < math.inf:
                assert isinstance(self.first, BoostingJob)  # which can stop after any round
                early += self.first.train_until(self.deadline, n_threads)

            def report_later(done: float) -> None:
                report(len(early) + done)

            later = [(self.jobs[name], number) for name, number in tasks[len(early) :]]
            if client := active_client():
                results = train_on_cluster(client, later, self.deadline, report_later)
            else:
                results = _train_in_threads(later, self.deadline, n_threads, report_later)
        return dict(zip(tasks, early + results, strict=True))

    def assemble(self, results: Results, n_threads: int) -> Model:
        training, objective = self.training, self.first.objective
        members, scores = self._join_bags(results, n_threads)
        judges = training.validation or training
        is_judged = ~np.isnan(scores[0, :, 0])
        judge = Judge(objective, judges.targets, judges.weights).take(is_judged)
        weights, losses = np.full(len(members), 1 / len(members)), [math.nan] * len(members)
        if is_judged.any():
            weights = choose_weights(scores[:, is_judged], judge)
            losses = list(map(judge, scores[:, is_judged]))
        shares = zip(members.values(), weights.tolist(), strict=True)
        kept = [replace(member, weight=weight) for member, weight in shares if weight]
        model = training.model_with(*kept, link=objective.link)

        blend = np.einsum("i,ijk", weights, scores)
        if objective.predicts_mean:
            model = match_total(model, training, n_threads)
        elif objective.level is not None and is_judged.any():
            residuals = (judge.targets - blend[is_judged])[:, 0] / objective.scale
            step = objective.correction(residuals, judge.weights)
            model, blend = shifted(model, step), blend + step
        out_of_bag = None
        if is_judged.any() and not training.validation:
            out_of_bag = training.for_each_row(blend)
        candidates = list(map(Candidate, members, losses, weights.tolist()))
        quantiles = summarise_held_out(model, training, blend, n_threads)
        return replace(model, quantiles=quantiles, out_of_bag=out_of_bag, candidates=candidates)

    def _join_bags(self, results: Results, n_threads: int) -> tuple[dict[str, Member], Array]:
        """Return the finished members, and the scores of each for the rows that judge them."""
        members, scores = {}, []
        for name, job in self.jobs.items():
            bags = [bag for number in range(len(job.folds)) if (bag := results[name, number])]
            if len(bags) < len(job.folds):
                continue
            members[name] = job.join(bags)
            if validation := self.training.validation:
                model = self.training.model_with(members[name], link=job.objective.link)
                scores.append(model.scores_of(validation.source, n_threads))
            else:
                scores.append(job.out_of_fold(bags))
        return members, np.array(scores)


def _train_in_threads(
    bags: list[tuple[BaggedJob, int]],
    deadline: float,
    n_threads: int,
    report: Callable[[float], None],
) -> list[BagResult | None]:
    """Give each bag to one thread."""
    finished: list[int] = []

    def work(monitor: Monitor) -> list[BagResult | None]:
        def train(bag: tuple[BaggedJob, int]) -> BagResult | None:
            job, number = bag
            try:
                result = job.train_unless_stopped(number, monitor, max(n_threads // len(bags), 1))
            except BaseException:
                monitor.stop()
                raise
            finished.append(number)
            return result

        with single_threaded_blas():
            return list(map_in_threads(train, bags, n_threads, n_ahead=len(bags)))

    return run_monitored(work, lambda _: report(len(finished)), deadline)
