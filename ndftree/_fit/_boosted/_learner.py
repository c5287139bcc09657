"""Fits a boosted model."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._input import Detail
from ..._input._offsets import find_offsets
from ..._model import BoostedBag, Exp, Model, SumOfTrees
from ..._utils._parameters import draw_seeds
from ..._utils._progress import progress_bar
from .._bagged_learner import BaggedLearner
from .._bagging import BagResult, match_total
from .._cluster import active_client, boost_on_cluster
from .._learner import Plan
from .._objectives import Objective
from .._quantiles import summarise_held_out
from .._training_set import TrainingSet
from ._defaults import boosting_defaults
from ._job import BoostingJob
from ._scoring import Scoring

# Takes a function that returns the model so far, and returns whether to stop.
Watcher = Callable[[Callable[[], Model]], bool]

_N_BAGS = 4
# In standard errors. Early stopping picks the luckiest round, which is worth about one.
_LEAST_EVIDENCE = 2.5
# In place of the checksum of a fit's rows, once the model has learned from several sets of them.
_SEVERAL_SETS = -1


@dataclass(frozen=True)
class BoostingPlan(Plan):
    training: TrainingSet
    job: BoostingJob
    # As `SumOfTrees` keeps it.
    origin: tuple[int, ...]
    # Of a fit on these very rows, which goes on from their best rounds.
    earlier: Sequence[BoostedBag] = ()
    # A model of other rows. Its scores are in the offsets, and its trees come before the new ones.
    base: SumOfTrees | None = None

    def run(self, n_threads: int, watch: Watcher | None = None) -> list[BagResult]:
        def watch_bags(bags: Callable[[], list[BoostedBag]]) -> bool:
            assert watch
            return watch(lambda: self._on_base(self._model_of(bags())))

        with progress_bar("Boosting", None, self.job.parameters["verbose"]) as report:
            if client := active_client():
                return boost_on_cluster(client, self.job, self.earlier, report)
            numbers = range(len(self.job.folds))
            return self.job.run(
                numbers, self.earlier, n_threads, report, watch=watch and watch_bags
            )

    def assemble(self, results: list[BagResult], n_threads: int) -> Model:
        model, objective = self.join_bags(results, n_threads), self.job.objective
        member, held_scores = model.only(SumOfTrees), self.job.out_of_fold(results)
        if objective.level is not None:  # the correction is part of what a quantile predicts
            held_scores += member.baseline - objective.baseline
        if self.base:  # its trees may have grown on the rows that are now held out
            held_scores[:] = np.nan
        quantiles = summarise_held_out(model, self.training, held_scores, n_threads)
        out_of_bag = None
        if not np.isnan(held_scores).all():
            out_of_bag = self.training.for_each_row(held_scores)
        model = self._on_base(model.with_member(replace(member, origin=self.origin)))
        return replace(model, quantiles=quantiles, out_of_bag=out_of_bag)

    def shows_gain(self, results: list[BagResult], n_threads: int) -> bool:
        """Whether the new trees beat the `base` alone by more than chance, if they are judged."""
        if not self.job.parameters["early_stopping"]:
            return True
        judges = self.training.validation or self.training
        scores, objective = self.job.out_of_fold(results), self.job.objective
        assert judges.offsets is not None
        if self.training.validation:
            model = self._model_of([result.bag for result in results])
            scores = model.scores_of(judges.source, n_threads) + judges.offsets
        rows = np.flatnonzero(~np.isnan(scores[:, 0]))
        if not len(rows):
            return False
        before, after = (
            objective.losses(judges.targets[rows], s[rows]) for s in (judges.offsets, scores)
        )
        gains = judges.weights[rows] * (before - after) / objective.loss_unit
        return bool(gains.sum() > _LEAST_EVIDENCE * np.sqrt(np.sum((gains - gains.mean()) ** 2)))

    def join_bags(self, results: list[BagResult], n_threads: int) -> Model:
        """Return the model with no record of these rows, since the bags may have had others."""
        model = self._model_of([result.bag for result in results])
        residuals = np.hstack([result.residuals for result in results])
        if len(residuals):
            weights = np.hstack([result.weights for result in results])
            step = self.job.objective.correction(residuals, weights)
            model = model.with_member(model.only(SumOfTrees).shifted(step))
        # Averaging logarithms and stopping early both lower the predicted total of counts.
        return match_total(model, self.training, n_threads) if model.link == Exp() else model

    def _model_of(self, bags: list[BoostedBag]) -> Model:
        objective = self.job.objective
        return self.training.model_with(SumOfTrees(bags, objective.baseline), link=objective.link)

    def _on_base(self, model: Model) -> Model:
        if self.base is None:
            return model
        return model.with_member(self.base.followed_by(model.only(SumOfTrees)))


class BoostingLearner(BaggedLearner):
    member_types = (SumOfTrees,)
    detail = Detail(most_one_hot=8, has_pairs=True, has_ratios=True)

    def plan(
        self, training: TrainingSet, n_threads: int, earlier: Model | None = None
    ) -> BoostingPlan:
        """Go on with `earlier` if it was fitted on these very rows, and otherwise ignore it."""
        boosted = earlier.only(SumOfTrees) if earlier else None
        seed = self._seed_after(boosted)
        job = self.make_job(training, self.objective(training), seed)
        origin = seed, _checksum_rows(training, job), _checksum_constraints(job)
        if not (boosted and boosted.origin and boosted.origin[1] == origin[1]):
            return BoostingPlan(training, job, origin)
        if job.parameters["max_iter"] < boosted.n_rounds:
            raise ValueError(
                f"max_iter is {job.parameters['max_iter']}, but warm_start keeps the "
                f"{boosted.n_rounds} rounds that are already fitted."
            )
        return BoostingPlan(training, job, origin, boosted.bags)

    def plan_on_top(self, training: TrainingSet, earlier: Model, n_threads: int) -> BoostingPlan:
        """Add trees to a model of other rows, whose encoder has read these."""
        base, learner = earlier.only(SumOfTrees), self
        if (max_iter := self.parameters["max_iter"]) != "auto":
            if max_iter <= base.n_rounds:
                raise ValueError(
                    f"max_iter is {max_iter}, and warm_start keeps the {base.n_rounds} rounds "
                    "that are already fitted. Raise it, to learn from the new rows."
                )
            learner = self.with_parameters(max_iter=max_iter - base.n_rounds)
        if validation := training.validation:
            offsets = earlier.predict_scores(validation.table, n_threads)
            validation = replace(validation, offsets=offsets)
        offsets = earlier.predict_scores(training.kept_table, n_threads)
        training = replace(training, offsets=offsets, validation=validation)

        seed = self._seed_after(base) + base.n_rounds
        job = learner.make_job(training, self.objective(training), seed % 2**31)
        constraints = _checksum_constraints(job)
        has_same_constraints = not constraints or (base.origin or ())[2:] == (constraints,)
        if job.objective.link != earlier.link or not has_same_constraints:
            raise ValueError(
                "warm_start keeps the earlier trees, so it cannot take a loss whose scores mean "
                "something else, or a monotonic_cst that those trees are not known to hold."
            )
        return BoostingPlan(training, job, (seed % 2**31, _SEVERAL_SETS, constraints), base=base)

    def check_offsets(self, training: TrainingSet) -> None:
        """Refuse another `offset` than that of the model which has read these rows."""
        given, kinds = self.parameters["offset"], training.columns.encoder.kinds
        if (
            find_offsets(training.table, kinds, given, training.task.width)
            != training.offset_columns
        ):
            raise ValueError("warm_start keeps the earlier trees, so it needs the same offset.")

    def _seed_after(self, earlier: SumOfTrees | None) -> int:
        if earlier and earlier.origin:
            return earlier.origin[0]
        return draw_seeds(self.parameters["random_state"], 1)[0]

    def make_job(self, training: TrainingSet, objective: Objective, seed: int) -> BoostingJob:
        common = self.lay_out(training, seed, _N_BAGS, objective)
        n_bags, is_forecast = len(common.folds), training.grouping.time_blocks is not None
        parameters = boosting_defaults(
            self.parameters, training, objective, n_bags, common.stops, is_forecast=is_forecast
        )
        scoring = None
        if common.stops and (rows := (training.validation or training).given):
            scoring = Scoring.of(self.parameters["scoring"], training.task, objective.link, rows)
        seeds, directions = draw_seeds(seed, n_bags), self.directions(training)
        return BoostingJob(*common, seeds, parameters, directions, scoring=scoring)

    def for_part(self, model: Model, n_rows: int, n_all_rows: int) -> Self:
        return self.with_parameters(early_stopping=self.parameters["early_stopping"] and "auto")


def _checksum_constraints(job: BoostingJob) -> int:
    return 0 if job.directions is None else zlib.crc32(job.directions.tobytes())


def _checksum_rows(training: TrainingSet, job: BoostingJob) -> int:
    """Return a checksum of all that must stay the same for the bags to go on as they were."""
    held = [rows for _, rows in job.folds]
    sizes = np.array(list(map(len, held)))
    arrays = [training.targets, training.weights, job.objective.baseline, sizes, *held]
    arrays += [array for array in (job.directions, training.offsets) if array is not None]
    if job.validation:
        arrays += [job.validation.targets, job.validation.weights]
    encoder, link = training.columns.encoder, job.objective.link
    checksum = zlib.crc32(f"{encoder.fingerprint} {link.type_name}".encode())
    for array in arrays:
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum
