"""Cost-complexity pruning, where a split's complexity is its bytes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..._core._layout import LEAF, Arrays
from ..._core._tree import Tree
from ..._format._leaves import leaf_arrays, value_leaf_arrays
from ..._utils._typing import Array
from ..._view import TreeView
from .._values import ValueScale
from ._splits import with_arrays

# What a rounded split takes in a file, roughly. Only the ratios matter for pruning.
_BYTES_PER_WEIGHT, _BYTES_PER_INPUT, BYTES_PER_SPLIT = 0.6, 0.4, 5.0

_FULL_ENOUGH = 0.995
_MOST_TRIALS = 14


class Pruner:
    """Prunes one tree at any price, against the squared error of its classes or its values."""

    def __init__(self, tree: Tree, scale: ValueScale | None = None) -> None:
        self.view = view = TreeView(tree)
        self.right, splits, totals = view.right, view.splits, view.weights
        if scale:
            # A leaf's own variance is the same under any pruning, so it is left out.
            values, zeros = scale.standardize(view.leaf_table()), np.zeros(tree.n_leaves)
            standard = with_arrays(tree, leaf_values=values, leaf_impurities=zeros)
            self.losses = standard.impurity * totals / totals[0]
        else:
            squares = ((view.values * totals[:, None]) ** 2).sum(axis=1)
            self.losses = (totals - squares / totals) / totals[0]
        self.sizes = np.zeros(tree.node_count)
        sizes = _BYTES_PER_WEIGHT * splits.n_parameters + _BYTES_PER_INPUT * splits.widths[:, 0]
        self.sizes[splits.nodes] = sizes + BYTES_PER_SPLIT
        depths = tree.compute_node_depths()[splits.nodes]
        ordered = splits.nodes[np.argsort(depths)]
        self.levels = np.split(ordered, np.cumsum(np.bincount(depths))[1:-1])

    def choose(self, price: float) -> Array:
        """Return whether each node stays a split."""
        costs, is_split = self.losses.copy(), np.zeros(len(self.losses), bool)
        for nodes in reversed(self.levels):
            below = costs[nodes + 1] + costs[self.right[nodes]] + price * self.sizes[nodes]
            is_split[nodes] = below < costs[nodes]
            costs[nodes] = np.minimum(costs[nodes], below)
        for nodes in self.levels:
            is_split[nodes + 1] &= is_split[nodes]
            is_split[self.right[nodes]] &= is_split[nodes]
        return is_split

    def prune(self, price: float) -> Tree:
        is_split, splits, arrays = self.choose(price), self.view.splits, self.view.arrays
        is_kept, parents = np.arange(len(is_split)) == 0, np.flatnonzero(is_split)
        is_kept[parents + 1] = is_kept[self.right[parents]] = True
        stays, is_network = is_split[splits.nodes], splits.is_network
        thresholds = stays[~is_network]
        inputs = stays[splits.split_of_input[is_network[splits.split_of_input]]]
        weights = stays[splits.split_of_weight[splits.in_network]]
        masks = {
            "threshold_inputs": thresholds,
            "thresholds": thresholds,
            "network_widths": stays[is_network],
            "network_inputs": inputs,
            "network_influence": inputs,
            "network_weights": weights,
        }
        pruned = {
            "kinds": np.where(is_split, arrays["kinds"], LEAF).astype(np.uint8)[is_kept],
            **{name: arrays[name][mask] for name, mask in masks.items()},
            **self._as_leaves(is_kept & ~is_split),
        }
        return with_arrays(self.view.tree, **pruned)

    def _as_leaves(self, nodes: Array) -> Arrays:
        view = self.view
        values, totals, counts = view.values[nodes], view.weights[nodes], view.n_samples[nodes]
        if view.has_values:
            return value_leaf_arrays(values, totals, view.tree.impurity[nodes], counts)
        return leaf_arrays(values * totals[:, None], counts)


def prune_to_fit(
    trees: Sequence[Tree],
    measure: Callable[[list[Tree]], float],
    budget: float,
    scale: ValueScale | None,
) -> list[Tree]:
    """Return the least pruned trees that `measure` finds within the budget, or else bare roots."""
    pruners = [Pruner(tree, scale) for tree in trees]
    low, high = math.log(1e-14), math.log(max(1, *(pruner.losses[0] for pruner in pruners)))
    best = [pruner.prune(math.exp(low)) for pruner in pruners]
    if measure(best) <= budget:
        return best
    best = [pruner.prune(math.exp(high)) for pruner in pruners]
    for _ in range(_MOST_TRIALS):
        middle = (low + high) / 2
        pruned = [pruner.prune(math.exp(middle)) for pruner in pruners]
        if (size := measure(pruned)) > budget:
            low = middle
            continue
        high, best = middle, pruned
        if size >= _FULL_ENOUGH * budget:
            break
    return best
