"""Puts a tree's leaves back in the order of a monotonic constraint, and moves them little.

At a split on a constrained feature, no leaf on the lower side may exceed one on the upper side.
Growth clips both sides at their means' middle, which would flatten a tree each time it was done.
Here only leaves that are out of order move, to their weighted mean.
"""

import numpy as np

from ..._core._tree import Tree
from ..._fit._grown._leaves import node_directions, with_leaf_values
from ..._utils._typing import Array
from ..._view import TreeView

_N_ITERATIONS = 4


class LeafOrder:
    def __init__(self, view: TreeView, directions: Array) -> None:
        self.weights, by_node = view.leaf_totals(), node_directions(view, directions)
        # For each depth: the leaves below a constrained split, that split's rank, and their side.
        self.levels: list[tuple[Array, Array, Array]] = []
        nodes = np.flatnonzero(view.is_leaf)
        for depth in range(view.tree.max_depth, 0, -1):
            leaves = np.flatnonzero(view.depths[nodes] == depth)
            parents = view.parents[nodes[leaves]]
            is_lower = (nodes[leaves] == parents + 1) == (by_node[parents] > 0)
            nodes[leaves], is_bound = parents, by_node[parents] != 0
            ranks = np.unique(parents[is_bound], return_inverse=True)[1]
            if is_bound.any():
                self.levels.insert(0, (leaves[is_bound], ranks, is_lower[is_bound]))

    def restore(self, values: Array) -> Array:
        """Take a value for each leaf. Those already in order come back as they were."""
        values = values.astype(np.float64)
        for leaves, ranks, is_lower in self.levels:
            below, starts = values[leaves], np.flatnonzero(np.diff(ranks, prepend=-1))
            high = np.maximum.reduceat(np.where(is_lower, below, -np.inf), starts)
            low = np.minimum.reduceat(np.where(is_lower, np.inf, below), starts)
            if (high <= low).all():
                continue
            bounds = (low + high) / 2
            for _ in range(_N_ITERATIONS):
                excess = below - bounds[ranks]
                weights = self.weights[leaves] * np.where(is_lower, excess > 0, excess < 0)
                totals = np.maximum(np.bincount(ranks, weights), 1e-300)
                bounds += np.bincount(ranks, weights * excess) / totals
            # A bound within the leaves' own range cannot undo the order of the splits above.
            bounds = np.clip(bounds, np.minimum(low, high), np.maximum(low, high))[ranks]
            values[leaves] = np.where(
                is_lower, np.minimum(below, bounds), np.maximum(below, bounds)
            )
        return values


def in_order(tree: Tree, directions: Array | None) -> Tree:
    if directions is None:
        return tree
    view = TreeView(tree)
    table = view.leaf_table().astype(np.float64)
    table[:, -1] = LeafOrder(view, directions).restore(table[:, -1])
    return with_leaf_values(view, table)
