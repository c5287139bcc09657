"""Fits a boosted model."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._input import Detail
from ..._model import BoostedBag, Exp, Model, SumOfTrees
from ..._utils._parameters import draw_seeds
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from .._bagging import BaggedLearner, BagResult, match_total
from .._cluster import active_client, boost_on_cluster
from .._learner import Plan
from .._objectives import Objective
from .._training_set import TrainingSet
from ._job import BoostingJob, boosting_defaults

_N_BAGS = 4


@dataclass(frozen=True)
class BoostingPlan(Plan):
    training: TrainingSet
    job: BoostingJob
    # The seed, and a checksum of all that a warm start must keep.
    origin: tuple[int, int]
    earlier: Sequence[BoostedBag] = ()

    def run(self, n_threads: int) -> list[BagResult]:
        with progress_bar("Boosting", None, self.job.parameters["verbose"]) as report:
            if client := active_client():
                return boost_on_cluster(client, self.job, self.earlier, report)
            return self.job.run(range(len(self.job.folds)), self.earlier, n_threads, report)

    def assemble(self, results: list[BagResult], n_threads: int) -> Model:
        model = self.join_bags(results, n_threads)
        member = replace(model.only(SumOfTrees), origin=self.origin)
        return replace(model, members=[member], out_of_bag=self._out_of_bag(results, member))

    def join_bags(self, results: list[BagResult], n_threads: int) -> Model:
        """Return the model with no record of these rows, since the bags may have had others."""
        objective = self.job.objective
        member = self.job.join(results)
        residuals = np.hstack([result.residuals for result in results])
        if len(residuals):
            weights = np.hstack([result.weights for result in results])
            member = member.shifted(objective.correction(residuals, weights))
        model = self.training.model_with(member, link=objective.link)
        # Averaging logarithms and stopping early both lower the predicted total of counts.
        return match_total(model, self.training, n_threads) if model.link == Exp() else model

    def _out_of_bag(self, results: list[BagResult], member: SumOfTrees) -> Array | None:
        objective, means = self.job.objective, self.job.out_of_fold(results)
        if objective.level is not None:  # the correction is part of what a quantile predicts
            means += member.baseline - objective.baseline
        return None if np.isnan(means).all() else self.training.for_each_row(means)


class BoostingLearner(BaggedLearner):
    member_types = (SumOfTrees,)
    detail = Detail(most_one_hot=8, has_pairs=True, has_ratios=True)

    def plan(
        self, training: TrainingSet, n_threads: int, earlier: Model | None = None
    ) -> BoostingPlan:
        boosted = earlier.only(SumOfTrees) if earlier else None
        if boosted and boosted.origin:
            seed = boosted.origin[0]
        else:
            (seed,) = draw_seeds(self.parameters["random_state"], 1)
        job = self.make_job(training, self.objective(training), seed)
        origin = seed, _checksum(training, job)
        if not boosted:
            return BoostingPlan(training, job, origin)
        if origin != boosted.origin:
            raise ValueError(
                "warm_start goes on with an earlier call to fit, so it needs the same rows, "
                "weights, rows to stop on, loss, bags and monotonic_cst. It cannot go on with a "
                "compressed model."
            )
        if job.parameters["max_iter"] < boosted.n_rounds:
            raise ValueError(
                f"max_iter is {job.parameters['max_iter']}, but warm_start keeps the "
                f"{boosted.n_rounds} rounds that are already fitted."
            )
        return BoostingPlan(training, job, origin, boosted.bags)

    def make_job(self, training: TrainingSet, objective: Objective, seed: int) -> BoostingJob:
        common = self.lay_out(training, seed, _N_BAGS, objective)
        n_bags, is_forecast = len(common.folds), training.grouping.time_blocks is not None
        parameters = boosting_defaults(
            self.parameters, training, objective, n_bags, common.stops, is_forecast=is_forecast
        )
        return BoostingJob(*common, draw_seeds(seed, n_bags), parameters, self.directions(training))

    def for_part(self, model: Model, n_rows: int, n_all_rows: int) -> Self:
        return self.with_parameters(early_stopping=self.parameters["early_stopping"] and "auto")


def _checksum(training: TrainingSet, job: BoostingJob) -> int:
    held = [rows for _, rows in job.folds]
    sizes = np.array(list(map(len, held)))
    arrays = [training.targets, training.weights, job.objective.baseline, sizes, *held]
    if job.directions is not None:
        arrays.append(job.directions)
    if job.validation:
        arrays += [job.validation.targets, job.validation.weights]
    encoder, link = training.columns.encoder, job.objective.link
    checksum = zlib.crc32(f"{encoder.fingerprint} {link.type_name}".encode())
    for array in arrays:
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum
