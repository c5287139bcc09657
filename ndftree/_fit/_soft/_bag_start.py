"""The first weights of a bag whose leaves hold scores, and how fast each of them learns."""

import math
from itertools import pairwise

import numpy as np

from ..._core._source import FeatureSource
from ..._core.joint._scorer import EMBEDDING_WIDTH, WAVES_SHAPE
from ..._model._soft_sum import SoftBag, count_inputs
from ..._utils._typing import Array
from ._recipes import Recipe
from ._start import check_size, draw_weights

_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 4096, 2**24
_MOST_WAVED = 128
_FIRST_MIX, _FIRST_EMBEDDING = 0.5, 0.3
# Embeddings, gains and leaves learn so much faster than a layer, whose weights act in concert.
_HASTE = 3
_LEAST_ROWS_TO_EMBED, _MOST_EMBEDDED_LEVELS = 8, 1024


def sample_features(source: FeatureSource, features: Array, rows: Array) -> Array:
    most = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // max(len(features), 1) + 2)
    return np.nan_to_num(source.read(features, rows[:: len(rows) // most + 1]))


def start_bag(
    recipe: Recipe,
    source: FeatureSource,
    codes: Array,
    rows: Array,
    n_scores: int,
    rng: np.random.Generator,
) -> SoftBag:
    """Lay out a bag for the varying features of some rows, of which `codes` are levels."""
    varying = source.varying_features()
    codes, numbers = np.intersect1d(codes, varying), np.setdiff1d(varying, codes)
    numbers = numbers if len(numbers) else np.zeros(1, int)
    sample = np.sort(sample_features(source, numbers, rows), axis=0)
    is_waved = _have_many_values(sample)
    # Among very many columns, waves would cost much and learn noise.
    is_waved &= np.count_nonzero(is_waved) <= _MOST_WAVED and recipe.frequency > 0
    order = np.argsort(~is_waved, kind="stable")
    centres, factors = _choose_scaling(sample[:, order])
    n_levels = np.array([_count_levels(source, code, rows) for code in codes], np.int32)

    waves = rng.standard_normal((np.count_nonzero(is_waved), *WAVES_SHAPE), np.float32)
    waves[:, 0] *= recipe.frequency
    waves[:, 1] = rng.random(waves[:, 1].shape)
    waves[:, 2:] *= _FIRST_MIX / math.sqrt(WAVES_SHAPE[1])
    tables = rng.standard_normal((n_levels.sum(), EMBEDDING_WIDTH), np.float32) * _FIRST_EMBEDDING
    n_inputs = count_inputs(len(numbers), len(waves), len(codes))
    widths = [n_inputs, *map(int, np.atleast_1d(recipe.hidden_layer_sizes))]
    batch_size = min(int(recipe.batch_size), len(rows))
    check_size(
        widths,
        recipe.n_estimators,
        recipe.depth,
        widths[-1] + n_scores + 6 * batch_size,
        batch_size,
    )
    layers = tuple(
        draw_weights(rng, units, inputs) * math.sqrt(2) for inputs, units in pairwise(widths)
    )
    n_trees, n_leaves = int(recipe.n_estimators), 2 ** int(recipe.depth)
    splits = draw_weights(rng, n_trees, n_leaves - 1, widths[-1])
    leaves = draw_weights(rng, n_scores, n_trees * n_leaves) * math.sqrt(n_leaves)
    inputs = numbers[order].astype(np.int32), centres, factors, codes.astype(np.int32), n_levels
    return SoftBag(*inputs, waves, tables, np.ones(n_inputs, np.float32), layers, splits, leaves)


def _have_many_values(sample: Array) -> Array:
    """Mark the sorted columns that have more than two values."""
    return np.count_nonzero(np.diff(sample, axis=0), axis=0) > 1


def _choose_scaling(sample: Array) -> tuple[Array, Array]:
    """Return each feature's centre and factor. The encoder has tamed their tails already."""
    centres, spreads = sample.mean(axis=0), sample.std(axis=0)
    # A rare mark would otherwise become huge.
    spreads = np.maximum(
        spreads, np.ptp(sample, axis=0) / np.where(_have_many_values(sample), 12, 2)
    )
    return centres.astype(np.float32), (1 / np.where(spreads > 1e-6, spreads, 1)).astype(np.float32)


def _count_levels(source: FeatureSource, code: int, rows: Array) -> int:
    """Return the rows of a table. The commonest levels come first, and the rest share the last."""
    counts = np.bincount(source.read([code], rows)[:, 0].astype(np.intp))
    return min(int(np.sum(counts >= _LEAST_ROWS_TO_EMBED)), _MOST_EMBEDDED_LEVELS) + 1


def list_segments(bag: SoftBag, recipe: Recipe) -> Array:
    """Return a row for each of a bag's arrays: where it ends, its learning rate and its decay."""
    rate, decay = recipe.learning_rate, recipe.weight_decay
    paces = [
        (rate * recipe.wave_rate, 0),
        (rate * _HASTE, decay),
        (rate * _HASTE, decay * recipe.gain_decay),
        *[(rate, decay)] * (len(bag.layers) + 1),
        (rate * _HASTE, 0),
    ]
    return np.column_stack([np.cumsum([array.size for array in bag.arrays]), paces])
