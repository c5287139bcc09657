"""Compresses a soft forest: rounds it, or trains a narrower one and rounds that."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from .._base import TrainingSet
from .._fit._soft._start import prepare
from .._fit._soft._training import LEAST_SHARE
from .._format._files import to_bytes
from .._model._soft import SoftForest
from .._soft import SoftDecisionForestClassifier as Soft
from .._utils._typing import Array
from .._view import view_of
from ._context import Context, check_budget
from ._trees._rounding import BITS_IN_FIRST_BYTE, BITS_IN_HALF, power_of_two, round_to
from ._validation import HeldRows, choose, held_rows

_STEP_PER_DEVIATION = 0.15
_PRECISIONS = (BITS_IN_HALF, 8, 6, 5, 4, BITS_IN_FIRST_BYTE)
_USUAL_BITS = 4
_NARROWING = 0.85
_LEAST_WIDTH = 4
# A share is negligible if it is below these parts of its leaf's largest and of its class's mean.
_LEAST_SHARE_OF_LARGEST, _LEAST_SHARE_OF_MEAN = 1 / 64, 1 / 4
_FLOOR_PER_MEAN = 1 / 256


def _round_weights(weights: Array, n_bits: int) -> Array:
    """Biases are few, and an error in one shifts every sample, so they keep all their bits."""
    deviation = max(float(weights[..., :-1].std()), 1e-3)
    step = power_of_two(_STEP_PER_DEVIATION * deviation) / 2 ** (n_bits - BITS_IN_FIRST_BYTE)
    rounded = round_to(weights, step, n_bits)
    rounded[..., -1] = round_to(weights[..., -1], 2.0**-10, BITS_IN_HALF)
    return rounded.astype(np.float32)


def _round_shares(leaves: Array, n_bits: int) -> Array:
    """A class's negligible shares all become one small number, which is about as cheap as 0."""
    means = np.maximum(leaves.mean(axis=(0, 1)), LEAST_SHARE)
    largest = leaves.max(axis=2, keepdims=True)
    is_kept = leaves >= np.minimum(_LEAST_SHARE_OF_LARGEST * largest, _LEAST_SHARE_OF_MEAN * means)
    kept = leaves * is_kept
    rounded = round_to(kept / kept.sum(axis=2, keepdims=True), 2.0**-60, n_bits)
    return np.where(is_kept, rounded, power_of_two(_FLOOR_PER_MEAN * means)).astype(np.float32)


def _rounded(
    model: Soft, forest: SoftForest, shape: dict[str, Any], n_bits: int = BITS_IN_FIRST_BYTE
) -> Soft:
    forest = replace(
        forest,
        means=round_to(forest.means, 2.0**-8, BITS_IN_HALF).astype(np.float32),
        layers=tuple(_round_weights(layer, n_bits) for layer in forest.layers),
        splits=_round_weights(forest.splits, n_bits),
        leaves=_round_shares(forest.leaves, n_bits),
    )
    return model._with_forest(forest).set_params(**shape)


def _shapes(forest: SoftForest) -> Iterator[dict[str, Any]]:
    """Yield ever smaller shapes: narrower layers and fewer trees, no layers, and less depth."""
    scale, n_trees, widths = _NARROWING, len(forest.splits), np.array(forest.widths[1:])
    while scale * widths.max(initial=0) >= _LEAST_WIDTH:
        sizes = np.maximum(scale * widths, _LEAST_WIDTH).astype(int)
        yield {
            "hidden_layer_sizes": tuple(sizes.tolist()),
            "n_estimators": max(round(n_trees * min(2 * scale, 1)), 1),
            "max_features": 0.5 if 4 * scale > 1 else None,
        }
        scale *= _NARROWING
    linear = {"hidden_layer_sizes": (), "max_features": None, "n_estimators": 1}
    while not len(widths) and (n_trees := int(n_trees * _NARROWING)):
        yield linear | {"n_estimators": n_trees}
    for depth in range(forest.depth, 0, -1):
        yield linear | {"depth": depth}


def _training_rows(training: TrainingSet, ctx: Context) -> HeldRows:
    """A small soft forest memorises little, but the categories' statistics hold the labels."""
    source = training.cross_fitter.out_of_fold(np.arange(0), ctx.seeds(1)[0])
    return replace(held_rows(training, np.arange(len(training.targets))), source=source)


def narrow(
    model: Soft, training: TrainingSet, held: HeldRows | None, max_bytes: int, ctx: Context
) -> Soft:
    """Compare the model's own shape with the widest that leaves room for more bits."""
    totals = np.bincount(training.targets, training.weights, len(model.classes_))
    leaves = np.tile(totals / totals.sum(), (1, 2, 1))
    first, zeros = np.zeros(1, np.int32), np.zeros((1, 1, 2), np.float32)
    constant = SoftForest(first, zeros[0, 0, :1], (), first[None], zeros, leaves)
    smallest = _rounded(model, constant, {"hidden_layer_sizes": (), "n_estimators": 1, "depth": 1})
    check_budget(max_bytes, len(to_bytes(smallest)))

    def finest(forest: SoftForest, shape: dict[str, Any]) -> list[Soft]:
        results = (_rounded(model, forest, shape, n_bits) for n_bits in _PRECISIONS)
        return list(islice((own for own in results if len(to_bytes(own)) <= max_bytes), 1))

    original = view_of(model).soft.forest
    candidates = finest(original, {})
    for shape in _shapes(original):
        parameters = model.get_params() | shape
        parameters |= {"random_state": ctx.seeds(1)[0], "verbose": ctx.verbose}
        untrained, _ = prepare(parameters | {"input_noise": 0}, training, len(totals), ctx.rng)
        if len(to_bytes(_rounded(model, untrained, shape, _USUAL_BITS))) > max_bytes:
            continue
        trained = Soft(**parameters)._copy_inputs(model)
        trained._fit(training, ctx.n_threads)
        if narrower := finest(view_of(trained).soft.forest, shape):
            candidates += narrower
            break
    judged = held or _training_rows(training, ctx)
    candidates = candidates or [smallest]
    return candidates[choose([[judged.errors(own, ctx.n_threads)] for own in candidates])]
