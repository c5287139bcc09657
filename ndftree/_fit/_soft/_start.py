"""A soft forest's first weights, and the defaults that depend on the data."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances

from ..._model._soft import SoftForest
from ..._utils._parameters import count_of
from ..._utils._typing import Array
from .._training_set import TrainingSet
from ._training import LEAST_SHARE, DescentSettings

_MOST_VALUES = 2**28
_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS = 8192, 2**24
_N_QUERIES = 256
_NOISE_PER_SPACING = 0.7
_USUAL_STEPS = 10_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 10, 100
_RATE_WITH_LAYERS, _RATE_WITHOUT_LAYERS = 0.003, 0.05
_FAVOURITE_SHARE = 0.9


def prepare(
    parameters: Mapping[str, Any], training: TrainingSet, rng: np.random.Generator
) -> tuple[SoftForest, DescentSettings]:
    """Return the first weights, and the settings of their descent."""
    p, source, n_classes = parameters, training.source, training.task.width
    features = source.varying_features()
    features = (features if len(features) else np.zeros(1)).astype(np.int32)
    widths = [len(features), *map(int, np.atleast_1d(p["hidden_layer_sizes"]))]
    depth = max(3, (n_classes - 1).bit_length() + 1) if p["depth"] == "auto" else int(p["depth"])
    n_trees, n_leaves = int(p["n_estimators"]), 2**depth
    n_read = max(1, count_of(p["max_features"] or widths[-1], widths[-1], int))
    n_read, batch_size = min(n_read, widths[-1]), min(int(p["batch_size"]), source.n_samples)
    check_size(widths, n_trees, depth, n_read + n_classes, batch_size)

    n_sampled = min(source.n_samples, _MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // widths[0] + 2)
    sample = np.nan_to_num(source.read(features, rng.choice(source.n_samples, n_sampled, False)))
    means, spread = sample.mean(axis=0), math.sqrt(sample.var(axis=0).mean()) or 1.0

    layers = [draw_weights(rng, units, inputs) * math.sqrt(2) for inputs, units in pairwise(widths)]
    splits = draw_weights(rng, n_trees, n_leaves - 1, n_read)
    (layers or [splits])[0][:] /= max(spread, 0.5)
    indices = [np.sort(rng.choice(widths[-1], n_read, replace=False)) for _ in range(n_trees)]
    totals = np.bincount(training.targets, training.weights, n_classes)
    leaves = np.array([_draw_leaves(n_leaves, totals, rng) for _ in range(n_trees)], np.float32)
    forest = SoftForest(features, means, tuple(layers), np.array(indices, np.int32), splits, leaves)

    n_epochs, noise = p["max_iter"], p["input_noise"]
    if n_epochs == "auto":
        n_epochs = round(_USUAL_STEPS / math.ceil(source.n_samples / batch_size))
        n_epochs = min(max(n_epochs, _FEWEST_EPOCHS), _MOST_EPOCHS)
    if noise == "auto":
        noise = _NOISE_PER_SPACING * measure_spacing(sample - means)
    rate, decay = p["learning_rate"], float(p["weight_decay"])
    if rate == "auto":
        rate = _RATE_WITH_LAYERS if layers else _RATE_WITHOUT_LAYERS
    return forest, DescentSettings(int(n_epochs), batch_size, float(rate), decay, float(noise))


def draw_weights(rng: np.random.Generator, *shape: int) -> Array:
    """Return weights that keep their inputs' variance. Each row ends in a bias of 0."""
    weights = rng.standard_normal((*shape[:-1], shape[-1] + 1), np.float32)
    weights[..., -1] = 0
    return weights / math.sqrt(shape[-1])


def check_size(widths: list[int], n_trees: int, depth: int, per_leaf: int, batch_size: int) -> None:
    in_layers = sum(a * b for a, b in pairwise(widths)) + sum(widths) * batch_size
    in_trees = 2**depth * (n_trees * per_leaf + 5 * batch_size)
    if in_layers + in_trees > _MOST_VALUES:
        cause = "depth or n_estimators" if in_trees > in_layers else "hidden_layer_sizes"
        raise ValueError(
            f"{n_trees} trees of depth {depth} over layers of {widths} units would need "
            f"{in_layers + in_trees:,} numbers in memory, and the limit is {_MOST_VALUES:,}. "
            f"Lower {cause}, or batch_size."
        )


def _draw_leaves(n_leaves: int, totals: Array, rng: np.random.Generator) -> Array:
    """Let each leaf favour a class, since the splits get no gradient while all are alike."""
    present = rng.permutation(np.flatnonzero(totals))
    leaves = np.tile((1 - _FAVOURITE_SHARE) * (totals > 0) / len(present), (n_leaves, 1))
    for leaf, favourites in enumerate(
        np.array_split(rng.permutation(np.resize(present, max(n_leaves, len(present)))), n_leaves)
    ):
        leaves[leaf, favourites] += _FAVOURITE_SHARE / len(favourites)
    return np.maximum(leaves, LEAST_SHARE)


def measure_spacing(sample: Array) -> float:
    """Return the usual distance from a row to its nearest neighbour, for each feature."""
    if len(sample) < 2:
        return 0.0
    distances = euclidean_distances(sample[:_N_QUERIES], sample)
    np.fill_diagonal(distances, np.inf)
    return float(np.median(distances.min(axis=1)) / math.sqrt(sample.shape[1]))
