"""Compresses a soft forest of fixed-point leaves: rounds it, or trains a narrower one."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import model_of, with_model
from .._fit._soft._fixed_point import with_defaults
from .._fit._soft._start import prepare
from .._fit._soft._training import LEAST_SHARE
from .._format._files import to_bytes
from .._model import Model, SoftForest
from .._utils._typing import Array
from ._context import Context, check_budget
from ._original import Original, class_errors
from ._search import Trial, search
from ._trees._rounding import BITS_IN_FIRST_BYTE, BITS_IN_HALF, power_of_two, round_to

_STEP_PER_DEVIATION = 0.15
PRECISIONS = (BITS_IN_HALF, 8, 6, 5, 4, BITS_IN_FIRST_BYTE)
_USUAL_BITS = 4
_NARROWING = 0.85
_LEAST_WIDTH = 4
# A share is negligible if it is below these parts of its leaf's largest and of its class's mean.
_LEAST_SHARE_OF_LARGEST, _LEAST_SHARE_OF_MEAN = 1 / 64, 1 / 4
_FLOOR_PER_MEAN = 1 / 256


def round_weights(weights: Array, n_bits: int) -> Array:
    """Round a layer. Its biases keep more bits, since they are few and shift every sample."""
    deviation = max(float(weights[..., :-1].std()), 1e-3)
    step = power_of_two(_STEP_PER_DEVIATION * deviation) / 2 ** (n_bits - BITS_IN_FIRST_BYTE)
    rounded = round_to(weights, step, n_bits)
    rounded[..., -1] = round_to(weights[..., -1], 2.0**-10, BITS_IN_HALF)
    return rounded.astype(np.float32)


def _round_shares(leaves: Array, n_bits: int) -> Array:
    """Round the leaves. A class's negligible shares become one number, about as cheap as 0."""
    means = np.maximum(leaves.mean(axis=(0, 1)), LEAST_SHARE)
    largest = leaves.max(axis=2, keepdims=True)
    is_kept = leaves >= np.minimum(_LEAST_SHARE_OF_LARGEST * largest, _LEAST_SHARE_OF_MEAN * means)
    kept = leaves * is_kept
    rounded = round_to(kept / kept.sum(axis=2, keepdims=True), 2.0**-60, n_bits)
    return np.where(is_kept, rounded, power_of_two(_FLOOR_PER_MEAN * means)).astype(np.float32)


def _rounded(
    original: Original, forest: SoftForest, shape: dict[str, Any], n_bits: int = BITS_IN_FIRST_BYTE
) -> Any:
    """Return an estimator with these weights rounded, and the parameters of their shape."""
    forest = replace(
        forest,
        means=round_to(forest.means, 2.0**-8, BITS_IN_HALF).astype(np.float32),
        layers=tuple(round_weights(layer, n_bits) for layer in forest.layers),
        splits=round_weights(forest.splits, n_bits),
        leaves=_round_shares(forest.leaves, n_bits),
        n_samples=original.model.only(SoftForest).n_samples,
        loss_curve=(),
        validation_loss_curve=(),
    )
    return with_model(original.estimator, original.model.with_member(forest)).set_params(**shape)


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


def compress(original: Original, max_bytes: int, ctx: Context) -> Any:
    """Compare the model's shape with the widest that leaves room for more bits."""
    training, forest = original.training, original.model.only(SoftForest)
    totals = np.bincount(training.targets, training.weights, training.task.width)
    leaves = np.tile(totals / totals.sum(), (1, 2, 1))
    first, zeros = np.zeros(1, np.int32), np.zeros((1, 1, 2), np.float32)
    constant = SoftForest(first, zeros[0, 0, :1], (), first[None], zeros, leaves)
    least_shape = {"hidden_layer_sizes": (), "n_estimators": 1, "depth": 1}
    smallest = _rounded(original, constant, least_shape)
    check_budget(max_bytes, len(to_bytes(smallest)))

    def finest(forest: SoftForest, shape: dict[str, Any]) -> list[Any]:
        """Return a list of the least rounded estimator that fits, or an empty one."""
        for n_bits in PRECISIONS:
            if len(to_bytes(result := _rounded(original, forest, shape, n_bits))) <= max_bytes:
                return [result]
        return []

    candidates = finest(forest, {})
    for shape in _shapes(forest):
        changes = shape | {"random_state": ctx.seeds(1)[0], "verbose": ctx.verbose}
        learner = original.learner.with_parameters(leaf_update="fixed_point", **changes)
        quiet = with_defaults(learner.parameters) | {"input_noise": 0}
        untrained, _ = prepare(quiet, training, ctx.rng)
        if len(to_bytes(_rounded(original, untrained, shape, _USUAL_BITS))) > max_bytes:
            continue
        if narrower := finest(learner.fit(training, ctx.n_threads).only(SoftForest), shape):
            candidates += narrower
            break

    # A small soft forest memorises little, but the categories' statistics hold the labels.
    rows = original.held or replace(
        training, source=training.cross_fitter.out_of_fold(np.arange(0), ctx.seeds(1)[0])
    )

    def judge(candidate: Model) -> Array:
        return class_errors(rows, candidate.scores_of(rows.source, ctx.n_threads))

    (best,) = search([candidates or [smallest]], [Trial(model_of, judge)], ctx)
    return copy.deepcopy(best)
