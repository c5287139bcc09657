"""Makes a mean of trees predict the total of its training targets.

Each tree's leaves keep the total of the rows that it drew. But where a few rows hold much of the
total, it is left to chance how often they are drawn, and which other rows share their leaves.
"""

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.predict._predict import predict_mean
from ..._utils._typing import Array
from ..._view import TreeView
from ._leaves import with_leaf_values

# The total may be off by this share of the targets' distances from their median.
_TOLERANCE = 0.02
# By Kish's effective number. Normal targets have 64%, and their total holds by itself.
_MOST_UNEVEN_SHARE = 0.45
# Below 1, so that leaves keep their order.
_GREATEST_STRETCH = 0.9


def measure_lacks(said: Array, targets: Array, weights: Array) -> Array:
    """Return what each output's predicted total lacks, beyond what is tolerated."""
    steps = targets - np.median(targets, axis=0)
    lacks, distances = weights @ (targets - said), weights @ np.abs(steps)
    allowed = _TOLERANCE * distances
    is_uneven = _are_uneven(steps, weights)
    return np.where(is_uneven, lacks - np.clip(lacks, -allowed, allowed), 0)


def _are_uneven(steps: Array, weights: Array) -> Array:
    """Mark the outputs in which few rows hold most of the distance from the median."""
    distances = np.average(np.abs(steps), axis=0, weights=weights)
    return (distances > 0) & (distances < _MOST_UNEVEN_SHARE * _mean_size(steps, weights))


def match_totals(
    trees: list[Tree], source: FeatureSource, targets: Array, weights: Array, n_threads: int
) -> list[Tree]:
    """Return the trees with their leaves stretched as far as each output's total needs.

    The leaves farthest from the median move most, so ordinary rows do not pay for the huge ones.
    """
    medians = np.median(targets, axis=0)
    if not _are_uneven(targets - medians, weights).any():
        return trees
    said = np.empty_like(targets)
    predict_mean(trees, source, said, n_threads)
    lacks = measure_lacks(said, targets, weights)
    if not lacks.any():
        return trees

    views = [TreeView(tree) for tree in trees]
    sizes = _mean_size(said - medians, weights)
    moves = [_moves(view.leaf_table() - medians, sizes) for view in views]
    predict_mean(list(map(with_leaf_values, views, moves)), source, said, n_threads)
    reaches = weights @ said
    stretches = np.clip(
        lacks / np.where(reaches > 0, reaches, np.inf), -_GREATEST_STRETCH, _GREATEST_STRETCH
    )
    stretched = []
    for view, move in zip(views, moves, strict=True):
        values = view.leaf_table()
        lows = np.minimum(values.min(axis=0), medians)  # so that a rate stays above 0
        values = np.clip(values + stretches * move, lows, targets.max(axis=0))
        stretched.append(with_leaf_values(view, values))
    return stretched


def _mean_size(steps: Array, weights: Array) -> Array:
    """Return the size of the steps that make up most of their total, for each output."""
    sizes = np.abs(steps)
    shares = weights[:, None] * sizes / np.maximum(weights @ sizes, 1e-300)
    return np.maximum((shares * sizes).sum(axis=0), 1e-300)


def _moves(steps: Array, sizes: Array) -> Array:
    """Return about each step's length if it is above its output's size, and far less if below."""
    lengths = np.abs(steps)
    return lengths * (lengths / (lengths + sizes))
