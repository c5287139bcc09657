"""Fits a boosted model."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d

from ..._model import BoostedBag, Exp, Model, SumOfTrees
from ..._utils._parameters import draw_seeds
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from .._cluster import active_client, boost_on_cluster
from .._learner import Learner, Plan
from .._monotonic import read_directions
from .._training_set import Labelled, TrainingSet
from ._bags import draw_bags
from ._job import BagResult, BoostingJob, boosting_defaults
from ._objectives import Objective, for_classes, for_numbers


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
        member = SumOfTrees([result.bag for result in results], objective.baseline)
        residuals = np.hstack([result.residuals for result in results])
        if len(residuals):
            weights = np.hstack([result.weights for result in results])
            member = member.shifted(objective.correction(residuals, weights))
        model = self.training.model_with(member, link=objective.link)
        # Averaging logarithms and stopping early both lower the predicted total of counts.
        return match_total(model, self.training, n_threads) if model.link == Exp() else model

    def _out_of_bag(self, results: list[BagResult], member: SumOfTrees) -> Array | None:
        objective = self.job.objective
        # The last row stands for those of zero weight.
        totals = np.zeros((len(self.training.kept) + 1, len(objective.baseline)))
        counts = np.zeros((len(totals), 1))
        for (_, held), result in zip(self.job.folds, results, strict=True):
            totals[held] += result.held_scores
            counts[held] += 1
        means = totals / np.where(counts > 0, counts, np.nan)
        if objective.level is not None:  # the correction is part of what a quantile predicts
            means += member.baseline - objective.baseline
        return means[self.training.positions] if counts.any() else None


class BoostingLearner(Learner):
    member_type = SumOfTrees
    encodes_in_detail = True
    has_baseline = True
    trains_by_column = True  # since shallow trees read a few columns of many rows

    def plan(
        self, training: TrainingSet, n_threads: int, earlier: Model | None = None
    ) -> BoostingPlan:
        boosted = earlier.only(SumOfTrees) if earlier else None
        if boosted and boosted.origin:
            seed = boosted.origin[0]
        else:
            (seed,) = draw_seeds(self.parameters["random_state"], 1)
        job = self.make_job(training, self._objective(training), seed)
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
        given, targets, validation = self.parameters, training.targets, training.validation
        directions = read_directions(given["monotonic_cst"], training.columns)
        if directions is not None and len(objective.baseline) > 1:
            raise ValueError("monotonic_cst needs numbers or two classes.")
        units = training.grouping.units
        units = np.arange(len(targets), dtype="i4") if units is None else units
        folds = training.folds or draw_bags(given, targets, units, bool(validation), seed)
        stops = bool(validation or len(folds[0][1]))
        return BoostingJob(
            parameters=boosting_defaults(given, training, objective, len(folds), stops),
            objective=objective,
            # Without the user's table, which a cluster would be sent.
            training=Labelled(training.source, targets, training.weights),
            validation=validation,
            folds=folds,
            seeds=draw_seeds(seed, len(folds)),
            cross_fitter=training.cross_fitter,
            directions=directions,
        )

    def for_part(self, model: Model, n_rows: int, n_all_rows: int) -> Self:
        return self.with_parameters(early_stopping=self.parameters["early_stopping"] and "auto")

    def _objective(self, training: TrainingSet) -> Objective:
        if training.task.classes:
            return for_classes(training.targets, training.weights, training.task.width)
        loss, quantile = self.parameters["loss"], self.parameters["quantile"]
        if loss == "quantile" and quantile is None:
            raise ValueError('loss="quantile" needs a quantile between 0 and 1.')
        return for_numbers(training.targets, training.weights, loss, quantile or 0.5)

    def _check_numbers(self, y: Any, values: Array) -> None:
        if values.shape[1] > 1:
            raise ValueError(
                f"y has {values.shape[1]} outputs, but boosting predicts one. Use the forest, or "
                "scikit-learn's MultiOutputRegressor."
            )
        column_or_1d(np.asarray(y), warn=True)


def match_total(model: Model, rows: Labelled, n_threads: int) -> Model:
    """Move the baseline so that the predicted means have the total of these rows' targets."""
    means = model.outputs_of(rows.source, n_threads)
    if model.link == Exp():
        step = np.log(rows.weights @ rows.targets / (rows.weights @ means))
    else:
        step = np.average(rows.targets - means, axis=0, weights=rows.weights)
    return replace(model, members=[model.only(SumOfTrees).shifted(step)])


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
