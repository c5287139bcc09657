"""A grown tree, read-only: its splits as networks, and its leaves as tables.

Outside `_core`, only this module decodes the layout of a node's weights and of a leaf.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import entr

from ._core._layout import LEAF, MAX_LAYERS, NETWORK, THRESHOLD_MISSING_LEFT
from ._core._tree import Tree
from ._utils._typing import Array


def starts(lengths: Any) -> Array:
    """Given the lengths of runs, return where each starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _owners(lengths: Array) -> Array:
    """Given the lengths of runs, return the run that each item is in."""
    return np.repeat(np.arange(len(lengths)), lengths)


def _ranks(lengths: Array) -> Array:
    """Given the lengths of runs, return each item's place in its run."""
    return np.arange(lengths.sum()) - np.repeat(starts(lengths)[:-1], lengths)


class Splits:
    """Every split of a tree as a network, in node order. `x <= t` is the perceptron `t - x`.

    Arrays named `x_of_y` have an entry for each y, which is the number of its x.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree, self.arrays = tree, tree._arrays
        self.nodes = np.flatnonzero(self.arrays["kinds"] != LEAF)
        self.is_network = self.arrays["kinds"][self.nodes] == NETWORK
        # The inputs and the units of each split's layers, with zeros for the layers that it lacks.
        self.widths = np.zeros((len(self.nodes), MAX_LAYERS), np.int64)
        self.widths[:, 0] = 1
        self.widths[self.is_network] = self.arrays["network_widths"]
        self.units = (self.widths > 0).astype(np.int64)
        self.units[:, :-1] = np.maximum(self.units[:, :-1], self.widths[:, 1:])
        self.n_weights = (self.widths * self.units).sum(axis=1)
        self.n_parameters = self.n_weights + self.units.sum(axis=1)
        self.input_starts = starts(self.widths[:, 0])
        self.split_of_input = _owners(self.widths[:, 0])

    @cached_property
    def inputs(self) -> Array:
        """The features that the splits read, one split after another."""
        return self._by_input(self.arrays["network_inputs"], self.arrays["threshold_inputs"])

    @cached_property
    def influence(self) -> Array:
        """How strongly each input moves its split."""
        if self.arrays["network_influence"].any():
            return self._by_input(self.arrays["network_influence"].astype(np.float64), 1)
        # A compressed tree stores zeros. The sizes of its first layers' weights stand in.
        is_first = self.input_of_weight >= 0
        return np.bincount(self.input_of_weight[is_first], np.abs(self.weights[is_first]))

    def _by_input(self, of_networks: Array, of_thresholds: Array | int) -> Array:
        in_network = self.is_network[self.split_of_input]
        values = np.empty(len(in_network), of_networks.dtype)
        values[in_network], values[~in_network] = of_networks, of_thresholds
        return values

    @cached_property
    def weights(self) -> Array:
        """Layer by layer: a row of weights for each unit, then the units' biases."""
        weights = np.full(len(self.in_network), -1.0)
        weights[self.in_network] = self.arrays["network_weights"]
        weights[self.is_bias & ~self.in_network] = self.arrays["thresholds"]
        return weights

    @cached_property
    def in_network(self) -> Array:
        """Whether each weight is a network's."""
        return np.repeat(self.is_network, self.n_parameters)

    @cached_property
    def is_bias(self) -> Array:
        lengths = np.stack([self.widths * self.units, self.units], axis=2).ravel()
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)

    @cached_property
    def split_of_weight(self) -> Array:
        return _owners(self.n_parameters)

    @cached_property
    def split_of_unit(self) -> Array:
        return _owners(self.units.sum(axis=1))

    @cached_property
    def unit_of_weight(self) -> Array:
        units = np.cumsum(self.is_bias) - 1
        units[~self.is_bias] = _owners(np.repeat(self.widths, self.units.ravel()))
        return units

    @cached_property
    def input_of_weight(self) -> Array:
        """-1 for a bias, or a weight on a hidden unit."""
        split, rank, widths = self.split_of_weight, _ranks(self.n_parameters), self.widths[:, 0]
        is_first = rank < (widths * self.units[:, 0])[split]
        return np.where(is_first, self.input_starts[split] + rank % widths[split], -1)

    @cached_property
    def is_output(self) -> Array:
        """Whether each unit is the last of its split."""
        return np.diff(self.split_of_unit, append=-1) != 0

    def threshold(self, split: int) -> tuple[float, bool]:
        """Return a threshold's value, and whether a missing value goes left."""
        value = self.arrays["thresholds"][np.count_nonzero(~self.is_network[:split])]
        return float(value), self.arrays["kinds"][self.nodes[split]] == THRESHOLD_MISSING_LEFT

    def layers(self, split: int) -> Iterator[tuple[Array, Array]]:
        """Yield each layer of a network: a matrix of units by inputs, and the biases."""
        for matrices, biases in self.stacked_layers(np.array([split])):
            yield matrices[0], biases[0]

    def stacked_layers(self, splits: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the layers of networks that have equal widths, with a first axis for them."""
        first = splits[0]
        places = starts(self.n_parameters * self.is_network)[splits, None]
        weights = self.arrays["network_weights"][places + np.arange(self.n_parameters[first])]
        weights.flags.writeable = False
        for n_inputs, n_units in zip(self.widths[first], self.units[first], strict=True):
            if n_units:
                matrices, biases, weights = np.split(weights, np.cumsum([n_inputs, 1]) * n_units, 1)
                yield matrices.reshape(-1, n_units, n_inputs), biases


class TreeView:
    """A tree's nodes and leaves, with the statistics that a `Tree` computes at each access."""

    def __init__(self, tree: Tree) -> None:
        self.tree, self.arrays = tree, tree._arrays
        # A leaf predicts `width` numbers: values, or else the probabilities of classes.
        self.width, self.has_values = tree._width, tree._has_values

    @cached_property
    def splits(self) -> Splits:
        return Splits(self.tree)

    @cached_property
    def right(self) -> Array:
        return self.tree.children_right

    @cached_property
    def parents(self) -> Array:
        """The root's is -1."""
        inner, parents = np.flatnonzero(~self.is_leaf), np.full(self.tree.node_count, -1)
        parents[inner + 1] = parents[self.right[inner]] = inner
        return parents

    @cached_property
    def depths(self) -> Array:
        return self.tree.compute_node_depths() - 1

    @cached_property
    def n_samples(self) -> Array:
        return self.tree.n_node_samples

    @cached_property
    def weights(self) -> Array:
        return self.tree.weighted_n_node_samples

    @cached_property
    def values(self) -> Array:
        """A row for each node: its mean values, or the classes' shares of its training weight."""
        return self.tree.value.reshape(-1, self.width)

    @property
    def is_leaf(self) -> Array:
        return self.arrays["kinds"] == LEAF

    @cached_property
    def leaf_numbers(self) -> Array:
        """For each node that is a leaf, its place among the leaves."""
        return np.cumsum(self.is_leaf) - 1

    def leaf_votes(self) -> tuple[Array, Array, Array]:
        """Return what the leaves predict, smoothing included: CSR starts, columns and values."""
        return self.tree._leaf_votes()

    def leaf_table(self) -> Array:
        """Return the same predictions with a row for each leaf."""
        if self.has_values:
            return self.arrays["leaf_values"].copy()
        row_starts, columns, votes = self.leaf_votes()
        table = np.zeros((self.tree.n_leaves, self.width), np.float32)
        table[_owners(np.diff(row_starts)), columns] = votes
        return table

    def leaf_totals(self) -> Array:
        """Return each leaf's training weight."""
        if self.has_values:
            return self.arrays["leaf_weights"]
        return np.bincount(_owners(self.arrays["leaf_sizes"]), self.arrays["leaf_weights"])

    def leaf_entropy(self) -> float:
        """Return the sum of the leaves' entropies in bits. Values must be probabilities."""
        if self.has_values:
            return entr(self.arrays["leaf_values"].clip(0)).sum() / np.log(2)
        totals = np.repeat(self.leaf_totals(), self.arrays["leaf_sizes"])
        return entr(self.arrays["leaf_weights"] / totals).sum() / np.log(2)

    def leaf_variance(self) -> float:
        """Return the sum of the leaves' variances, each of which is a mean over the values."""
        return self.arrays["leaf_impurities"].sum()

    def standardized(self) -> "TreeView":
        """Return this tree of values, with each rescaled to a variance of 1 over the leaves."""
        values = self.arrays["leaf_values"] - self.arrays["leaf_values"][0]
        values -= np.average(values, axis=0, weights=self.leaf_totals())
        variances = np.average(values**2, axis=0, weights=self.leaf_totals())
        # The means of a constant differ by their rounding, which must not be magnified.
        variances *= variances > (1e-13 * self.arrays["leaf_values"][0]) ** 2
        if not variances.any():
            return self
        leaves = {
            "leaf_values": values / np.sqrt(np.where(variances > 0, variances, np.inf)),
            "leaf_impurities": self.arrays["leaf_impurities"] / variances.mean(),
        }
        return TreeView(Tree(self.tree.n_features, self.width, self.arrays | leaves))

    def feature_gains(self, discounts: Array | float = 0.0) -> Array:
        """Return the impurity that each feature removed, per unit of training weight.

        A network's gain is divided among its inputs by their squared influence. Each split's gain
        is first lowered by its discount, which is per unit of the node's own weight.
        """
        splits, weights = Splits(self.tree), self.tree.weighted_n_node_samples
        nodes, owners, squares = splits.nodes, splits.split_of_input, splits.influence**2
        costs = self.tree.impurity * weights / weights[0]
        gains = costs[nodes] - costs[nodes + 1] - costs[self.right[nodes]]
        gains = np.maximum(gains - discounts * weights[nodes] / weights[0], 0)
        parts = gains[owners] * (squares / np.maximum(np.bincount(owners, squares), 1e-300)[owners])
        return np.bincount(splits.inputs, parts, self.tree.n_features).astype(float)
