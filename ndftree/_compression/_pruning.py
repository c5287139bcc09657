"""Cost-complexity pruning, where a split's complexity is its bytes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._core._layout import LEAF
from .._core._tree import Tree, make_tree
from .._format._leaves import leaf_arrays
from .._utils._typing import Array
from .._view import Splits

# What a rounded split takes in a file, roughly. Only the ratios matter for pruning.
_BYTES_PER_WEIGHT, _BYTES_PER_INPUT, BYTES_PER_SPLIT = 0.6, 0.4, 5.0

_FULL_ENOUGH = 0.995
_MOST_TRIALS = 14


class Pruner:
    """Prunes one tree at any price, against the Brier score of its leaves' weights."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.right = tree, tree.children_right
        self.splits = splits = Splits(tree)
        totals = tree.weighted_n_node_samples
        self.weights, self.counts = tree.value[:, 0] * totals[:, None], tree.n_node_samples
        self.losses = (totals - (self.weights**2).sum(axis=1) / totals) / totals[0]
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
        is_split, splits, arrays = self.choose(price), self.splits, self.splits.arrays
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
        leaves = is_kept & ~is_split
        pruned = {
            "kinds": np.where(is_split, arrays["kinds"], LEAF).astype(np.uint8)[is_kept],
            **{name: arrays[name][mask] for name, mask in masks.items()},
            **leaf_arrays(self.weights[leaves], self.counts[leaves]),
        }
        return make_tree(self.tree.n_features, self.tree.n_classes, pruned, self.tree.smoothing)


def prune_to_fit(
    trees: Sequence[Tree], measure: Callable[[list[Tree]], float], budget: float
) -> list[Tree]:
    """Return the least pruned trees that `measure` finds within the budget, or else bare roots."""
    pruners = list(map(Pruner, trees))
    low, high = math.log(1e-14), 0.0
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
