"""Judges candidates for a model of tables on rows that it has not seen.

A grown model has memorised its own rows. So without validation rows, a clone that is regrown on
part of them stands in for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from .._base import TableEstimator, TrainingSet
from .._core._source import FeatureSource
from .._input import Table
from .._input._targets import hold_out
from .._utils._typing import Array
from .._view import view_of
from ._context import Context
from ._values import ValueScale, value_scale

Model = TypeVar("Model", bound=TableEstimator)

_HELD_SHARE = 0.25
_ENOUGH_HELD_ROWS, _MOST_FOLDS = 1000, 4
_MOST_ROWS_PER_FOLD = 100_000
# A lead smaller than this share of the two best probabilities is partly an error.
_CLOSE_LEAD = 0.1
_STANDARD_ERRORS = 0.5


@dataclass(frozen=True)
class HeldRows:
    table: Table
    targets: Array
    weights: Array
    # None for classes.
    scale: ValueScale | None
    # The features to judge by, if not those that a candidate's encoder gives.
    source: FeatureSource | None = None

    def outputs(self, model: TableEstimator, n_threads: int) -> Array:
        view, source = view_of(model), self.source
        out = np.empty((len(self.targets), view.width))
        if source is None:
            source = view.inputs.encoder.encode(self.table, n_threads)
        model._write_outputs(source, out, n_threads)
        return out

    def errors(self, model: TableEstimator, n_threads: int) -> Array:
        """Return each row's weighted error. Counting close calls in part lowers the noise."""
        if self.scale:
            return self.weights * self.scale.errors(self.targets, self.outputs(model, n_threads))
        probabilities, own = self.outputs(model, n_threads), np.arange(len(self.targets))
        true = probabilities[own, self.targets]
        probabilities[own, self.targets] = 0
        rival = probabilities.max(axis=1)
        lead = (true - rival) / (true + rival)
        return self.weights * np.clip(0.5 - lead / (2 * _CLOSE_LEAD), 0, 1)


@dataclass(frozen=True)
class Fold:
    model: Any
    training: TrainingSet
    held: HeldRows


def read_rows(
    model: TableEstimator, X: Any, y: Any, weights: Any, X_val: Any, y_val: Any, ctx: Context
) -> tuple[TrainingSet, HeldRows | None]:
    training = model._read_training_set(X, y, weights, ctx.n_threads, continues=True)
    if X_val is None:
        return training, None
    try:
        held = model._read_training_set(X_val, y_val, None, ctx.n_threads, continues=True)
    except ValueError as error:
        raise ValueError(f"In X_val and y_val: {error}") from error
    return training, held_rows(
        held, np.arange(len(held.targets)), value_scale(view_of(model), training)
    )


def held_rows(training: TrainingSet, rows: Array, scale: ValueScale | None = None) -> HeldRows:
    table = training.table.take(training.kept[rows])
    return HeldRows(table, training.targets[rows], training.weights[rows], scale)


def part_of(
    model: TableEstimator, training: TrainingSet, rows: Array, ctx: Context, refits: bool
) -> TrainingSet:
    """Return some of the rows as the model encodes them. If it `refits`, it gets a new encoder."""
    table, kinds = training.table.take(training.kept[rows]), model._encoder.kinds
    targets, weights = training.targets[rows], training.weights[rows]
    return model._encode_rows(table, targets, weights, ctx.n_threads, kinds if refits else None)


def _regrown(
    model: Model, whole: TrainingSet, rows: Array, ctx: Context
) -> tuple[Model, TrainingSet]:
    """Return a clone that knows only some rows, and those. Its statistics hold no other label."""
    changes: dict[str, Any] = {"verbose": 0, "random_state": ctx.seeds(1)[0]}
    if hasattr(model, "estimators_"):
        changes |= {"n_estimators": len(model.estimators_), "oob_score": False, "warm_start": False}
        if model.oob_score and model.bootstrap == "auto" and is_classifier(model):
            changes["bootstrap"] = True
        if isinstance(model.max_samples, Integral):
            n_drawn = max(round(len(rows) / len(whole.targets) * int(model.max_samples)), 1)
            changes["max_samples"] = min(n_drawn, len(rows))
    other = model._blank().set_params(**changes)._copy_inputs(model)
    part = part_of(other, whole, rows, ctx, refits=bool(model._encoder.categories))
    other._fit(part, ctx.n_threads)
    return other, part


def split_rows(targets: Array, ctx: Context) -> tuple[Array, Array]:
    """Return the rows to fit a clone on, and those to judge by.

    The clone gets the most extreme values, or it would not show what one huge target does to a
    candidate's other predictions.
    """
    some = np.sort(ctx.rng.permutation(len(targets))[:_MOST_ROWS_PER_FOLD])
    seen, unseen = (some[rows] for rows in hold_out(targets[some], _HELD_SHARE, ctx.rng))
    if targets.ndim == 1:
        return seen, unseen
    extremes = np.abs(targets - np.median(targets, axis=0)).argmax(axis=0)
    return np.union1d(seen, extremes), np.setdiff1d(unseen, extremes)


def validation_folds(
    model: TableEstimator, training: TrainingSet, held: HeldRows | None, ctx: Context
) -> list[Fold]:
    """Few rows get several folds, and too few to hold any out get none."""
    if held is not None:
        return [Fold(model, training, held)]
    n_rows = len(training.targets)
    count = min(-(-_ENOUGH_HELD_ROWS // max(round(_HELD_SHARE * n_rows), 1)), _MOST_FOLDS)
    folds, scale = [], value_scale(view_of(model), training)
    for _ in ctx.each("Regrowing a clone", range(count)):
        seen, unseen = split_rows(training.targets, ctx)
        if len(unseen):
            other, part = _regrown(model, training, seen, ctx)
            folds.append(Fold(other, part, held_rows(training, unseen, scale)))
    return folds


def choose(errors: Sequence[Sequence[Array]]) -> int:
    """Given each candidate's errors by fold, return the first unless one is clearly better."""
    if not len(errors[0]):
        return 0
    changes = np.array([np.concatenate(own) for own in errors]) - np.concatenate(errors[0])
    doubts = _STANDARD_ERRORS * changes.std(axis=1) / np.sqrt(changes.shape[1])
    return int(np.argmin(changes.mean(axis=1) + doubts))
