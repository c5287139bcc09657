"""What the learners share whose members give scores: the loss, the folds and the constraints."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from .._utils._typing import Array
from ._bagging import Common
from ._bags import draw_bags
from ._boosted._defaults import AUTOMATIC, boosting_defaults
from ._boosted._job import BoostingJob
from ._learner import Learner
from ._monotonic import read_directions
from ._objectives import (
    Objective,
    for_classes,
    for_deviance,
    for_huber,
    for_mean,
    for_median,
    for_quantile,
)
from ._own_loss import for_own_loss
from ._training_set import TrainingSet

# Huber's 1.345 standard deviations, in medians of the size of a normal error.
_MEDIAN_ERRORS_PER_DELTA = 2.0
_LEAST_DELTA_SHARE = 0.01
_MOST_PILOT_ROWS, _MOST_PILOT_ROUNDS = 10_000, 300


class BaggedLearner(Learner):
    """Fits scores for one output, by any of boosting's losses."""

    has_baseline = True
    trains_by_column = True  # since shallow trees read a few columns of many rows

    def objective(self, training: TrainingSet) -> Objective:
        given = self.parameters
        loss = given.get("loss", "log_loss")
        if not isinstance(loss, str):
            return for_own_loss(loss, training, training.task)
        if training.task.classes:
            return for_classes(training, training.task.width)
        if self.has_counts:
            return for_deviance(training, {"poisson": 1, "gamma": 2}.get(loss, given["power"]))
        if loss == "huber":
            is_given = given["delta"] != "auto"
            return for_huber(training, given["delta"] if is_given else _choose_delta(training))
        if loss == "quantile":
            if given["quantile"] is None:
                raise ValueError('loss="quantile" needs a quantile between 0 and 1.')
            return for_quantile(training, given["quantile"])
        return for_median(training) if loss == "absolute_error" else for_mean(training)

    def lay_out(
        self, training: TrainingSet, seed: int, n_bags: int, objective: Objective | None = None
    ) -> Common:
        """Choose the folds. `n_bags` is what "auto" stands for, unless the table is large."""
        units = _units_of(training)
        folds = training.folds or draw_bags(
            self.parameters, training.targets, units, bool(training.validation), seed, n_bags
        )
        return Common.of(objective or self.objective(training), training, folds)

    def directions(self, training: TrainingSet) -> Array | None:
        directions = read_directions(self.parameters["monotonic_cst"], training.columns)
        if directions is not None and training.task.width > 2:
            raise ValueError("monotonic_cst needs numbers or two classes.")
        return directions

    def _check_numbers(self, y: Any, values: Array) -> None:
        if values.shape[1] > 1:
            raise ValueError(
                f"y has {values.shape[1]} outputs, but this model predicts one. Use the forest, or "
                "scikit-learn's MultiOutputRegressor."
            )
        column_or_1d(np.asarray(y), warn=True)


def _units_of(training: TrainingSet) -> Array:
    units = training.grouping.units
    return np.arange(len(training.targets), dtype="i4") if units is None else units


def _choose_delta(training: TrainingSet) -> float:
    """Return Huber's bend for the usual errors, as a quick model of the median makes them."""
    objective, rng = for_median(training), np.random.default_rng(0)
    quarter = {"n_bags": 1, "validation_fraction": 0.25}
    (fold,) = draw_bags(quarter, training.targets, _units_of(training), False, 0, 1)
    train, held = (np.sort(rng.permutation(rows)[:_MOST_PILOT_ROWS]) for rows in fold)
    if not len(held):
        return objective.scale
    given = AUTOMATIC | {"max_iter": _MOST_PILOT_ROUNDS, "topology": "threshold"}
    common = Common.of(objective, replace(training, validation=None), [(train, held)])
    job = BoostingJob(*common, [0], boosting_defaults(given, training, objective, 1, True), None)
    errors = np.abs(training.targets[held] - job.run([0], [], 1)[0].held_scores)
    delta = _MEDIAN_ERRORS_PER_DELTA * float(np.median(errors))
    return max(delta, _LEAST_DELTA_SHARE * objective.scale)
