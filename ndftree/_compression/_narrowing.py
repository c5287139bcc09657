"""Compresses a soft forest: rounds it, or trains a narrower one and rounds that."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import TrainingSet
from .._files import to_bytes
from .._soft import SoftDecisionForestClassifier as Soft
from .._soft._model import SoftForest
from .._soft._start import prepare
from .._typing import Array
from ._rehearsal import HeldRows, with_inputs_of
from ._rounding import BITS_IN_FIRST_BYTE, power_of_two, round_to
from ._run import Run, check_budget

_STEP_PER_DEVIATION = 0.15
_NARROWING = 0.85
_LEAST_WIDTH = 4
_LEAST_SHARE_OF_LARGEST = 1 / 64


def _round_weights(weights: Array) -> Array:
    step = power_of_two(_STEP_PER_DEVIATION * max(float(weights.std()), 1e-3))
    return round_to(weights, step, BITS_IN_FIRST_BYTE).astype(np.float32)


def _rounded(model: Soft, forest: SoftForest, shape: dict[str, Any]) -> Soft:
    leaves = forest.leaves
    leaves = np.where(
        leaves < _LEAST_SHARE_OF_LARGEST * leaves.max(axis=2, keepdims=True), 0, leaves
    )
    leaves = round_to(leaves / leaves.sum(axis=2, keepdims=True), 2.0**-60, BITS_IN_FIRST_BYTE)
    result = with_inputs_of(model, model._blank().set_params(**shape))
    result._forest = replace(
        forest,
        means=round_to(forest.means, 2.0**-8, 11).astype(np.float32),
        layers=tuple(map(_round_weights, forest.layers)),
        splits=_round_weights(forest.splits),
        leaves=leaves.astype(np.float32),
    )
    result._n_samples, result.loss_curve_, result.validation_loss_curve_ = model._n_samples, [], []
    return result


def _shapes(forest: SoftForest) -> Iterator[dict[str, Any]]:
    """Yield ever smaller shapes: narrower layers and fewer trees, no layers, and less depth."""
    scale, n_trees, widths = _NARROWING, len(forest.splits), np.array(forest.widths[1:])
    while scale * widths.max(initial=0) >= _LEAST_WIDTH:
        yield {
            "hidden_layer_sizes": tuple(
                np.maximum(scale * widths, _LEAST_WIDTH).astype(int).tolist()
            ),
            "n_estimators": max(round(n_trees * min(2 * scale, 1)), 1),
            "max_features": 0.5 if 4 * scale > 1 else None,
        }
        scale *= _NARROWING
    linear = {"hidden_layer_sizes": (), "max_features": None, "n_estimators": 1}
    while not len(widths) and (n_trees := int(n_trees * _NARROWING)):
        yield linear | {"n_estimators": n_trees}
    for depth in range(forest.depth, 0, -1):
        yield linear | {"depth": depth}


def narrow(
    model: Soft, training: TrainingSet, held: HeldRows | None, max_bytes: int, run: Run
) -> Soft:
    """The largest shape that fits is taken, so no validation rows are needed."""
    totals = np.bincount(training.labels, training.weights, len(model.classes_))
    leaves = np.tile(totals / totals.sum(), (1, 2, 1))
    first, zeros = np.zeros(1, np.int32), np.zeros((1, 1, 2), np.float32)
    constant = SoftForest(first, zeros[0, 0, :1], (), first[None], zeros, leaves)
    smallest = _rounded(model, constant, {"hidden_layer_sizes": (), "n_estimators": 1, "depth": 1})
    check_budget(max_bytes, len(to_bytes(smallest)))
    if len(to_bytes(result := _rounded(model, model._forest, {}))) <= max_bytes:
        return result
    for shape in _shapes(model._forest):
        parameters = (
            model.get_params() | shape | {"random_state": run.seeds(1)[0], "verbose": run.verbose}
        )
        untrained, _ = prepare(parameters | {"input_noise": 0}, training, len(totals), run.rng)
        if len(to_bytes(_rounded(model, untrained, shape))) > max_bytes:
            continue
        trained = with_inputs_of(model, Soft(**parameters))
        trained._fit(training, run.n_threads)
        if len(to_bytes(result := _rounded(model, trained._forest, shape))) <= max_bytes:
            return result
    return smallest
