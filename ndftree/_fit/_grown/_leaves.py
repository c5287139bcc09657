"""Finishes a grown tree's leaves: smooths their values, and holds them to monotonic constraints."""

import numpy as np

from ..._core._tree import Tree
from ..._core._values import make_monotonic, smooth
from ..._format._leaves import leaf_arrays
from ..._utils._typing import Array
from ..._view import TreeView

# Shares on this grid, times a float32 weight, divide back exactly. So no rounding breaks an order.
_SHARE_GRID = 2.0**24
# The spread is a share of their mean.
_LEAST_AGREEING_ROWS = 2
_MOST_AGREEING_SPREAD = 0.3


def measure_reaches(view: TreeView, spans: Array | None, are_counts: bool) -> Array:
    """Return, for each node and output, the distance from its parent beyond which it is no noise.

    `spans` has the width of each output's usual range. One huge count is noise all the same, so
    for counts only several rows that agree are spared.
    """
    reaches = np.full(view.values.shape, np.inf)
    if spans is not None:
        is_spared = np.ones(reaches.shape, bool)
        if are_counts:
            is_spared = np.sqrt(view.tree.impurity)[:, None] < _MOST_AGREEING_SPREAD * view.values
            is_spared &= (view.n_samples >= _LEAST_AGREEING_ROWS)[:, None]
        np.copyto(reaches, spans, where=is_spared)
    return reaches


def smoothed_values(view: TreeView, smoothing: float, reaches: Array) -> Array:
    """Return a row for each node."""
    values = view.values.copy()
    smooth(view.right, view.weights, smoothing, reaches, values)
    return values


def finish_leaves(
    tree: Tree, spans: Array | None, directions: Array | None, are_counts: bool = False
) -> Tree:
    """Return the tree with its leaves smoothed and in order. One of classes smooths itself."""
    if directions is None and not (tree._has_values and tree.smoothing):
        return tree
    view = TreeView(tree)
    values = smoothed_values(view, tree.smoothing, measure_reaches(view, spans, are_counts))
    if directions is not None:
        last = values[:, -1].copy()
        make_monotonic(view.right, node_directions(view, directions), last)
        values[:, -1] = last
    return with_leaf_values(view, values[view.is_leaf])


def with_leaf_values(view: TreeView, values: Array) -> Tree:
    """Store a row of values, or of two classes' shares, for each leaf. Their order is kept."""
    if view.has_values:
        leaves = {"leaf_values": values}
    else:
        shares = np.rint(values[:, 1:] * _SHARE_GRID) / _SHARE_GRID
        totals = view.leaf_totals().astype(np.float32)[:, None]
        leaves = leaf_arrays(
            np.hstack([1 - shares, shares]) * totals, view.arrays["leaf_n_samples"]
        )
    return Tree(view.tree.n_features, view.width, view.arrays | leaves)


def node_directions(view: TreeView, directions: Array) -> Array:
    """Return each node's direction. Any input tells it, as networks read no constrained feature."""
    splits, by_node = view.splits, np.zeros(view.tree.node_count, np.int8)
    by_node[splits.nodes] = directions[splits.inputs[splits.input_starts[:-1]]]
    return by_node
