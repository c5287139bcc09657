"""A tree's splits as flat arrays in one form, for arithmetic on all of them at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core._layout import LEAF, MAX_LAYERS, NETWORK
from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.joint._moments import node_moments
from .._utils._typing import Array

# What a node with few samples borrows: this share of the whole source's variance, as one sample.
_BORROWED_VARIANCE = 0.1
_MOST_CELLS_FOR_VARIANCES = 2**22
HIDDEN_UNIT_VARIANCE = 0.1


def owners(counts: Array) -> Array:
    """Given the lengths of runs, return the run that each item is in."""
    return np.repeat(np.arange(len(counts)), counts)


def ranks(counts: Array) -> Array:
    """Given the lengths of runs, return each item's place in its run."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


@dataclass(frozen=True)
class Splits:
    """Every split as a network, in node order. `x <= t` is the perceptron `t - x`.

    Arrays named `x_of_y` have an entry for each y, which is the number of its x.
    """

    tree: Tree

    @cached_property
    def nodes(self) -> Array:
        return np.flatnonzero(self.tree._arrays["kinds"] != LEAF)

    @cached_property
    def is_network(self) -> Array:
        return self.tree._arrays["kinds"][self.nodes] == NETWORK

    @cached_property
    def widths(self) -> Array:
        widths = np.zeros((len(self.nodes), MAX_LAYERS), np.int64)
        widths[:, 0] = 1
        widths[self.is_network] = self.tree._arrays["network_widths"]
        return widths

    @cached_property
    def split_of_input(self) -> Array:
        return owners(self.widths[:, 0])

    @cached_property
    def inputs(self) -> Array:
        arrays, in_network = self.tree._arrays, self.is_network[self.split_of_input]
        inputs = np.empty(len(in_network), np.int32)
        inputs[in_network], inputs[~in_network] = (
            arrays["network_inputs"],
            arrays["threshold_inputs"],
        )
        return inputs

    @cached_property
    def _index(self) -> tuple[Array, Array, Array, Array]:
        split, depth = np.nonzero(self.widths)
        n_inputs = self.widths[split, depth]
        n_units = np.maximum(np.pad(self.widths, [(0, 0), (0, 1)])[split, depth + 1], 1)
        layer, rank = owners((n_inputs + 1) * n_units), ranks((n_inputs + 1) * n_units)
        in_matrix = rank - (n_inputs * n_units)[layer]
        row, column = np.divmod(rank, n_inputs[layer])
        unit = (np.cumsum(n_units) - n_units)[layer] + np.where(in_matrix < 0, row, in_matrix)
        first_inputs = np.cumsum(self.widths[:, 0]) - self.widths[:, 0]
        is_first = (in_matrix < 0) & (depth[layer] == 0)
        slot = np.where(is_first, first_inputs[split[layer]] + column, -1)
        return np.repeat(split, n_units), unit, slot, np.flatnonzero(in_matrix >= 0)

    @property
    def split_of_unit(self) -> Array:
        return self._index[0]

    @property
    def unit_of_weight(self) -> Array:
        return self._index[1]

    @property
    def input_of_weight(self) -> Array:
        """-1 for a bias, or a weight on a hidden unit."""
        return self._index[2]

    @property
    def bias_of_unit(self) -> Array:
        return self._index[3]

    @cached_property
    def split_of_weight(self) -> Array:
        return self.split_of_unit[self.unit_of_weight]

    @cached_property
    def is_output(self) -> Array:
        """Whether each unit is the last of its split."""
        return np.diff(self.split_of_unit, append=-1) != 0

    @cached_property
    def weights(self) -> Array:
        arrays, in_network = self.tree._arrays, self.is_network[self.split_of_weight]
        weights = np.full(len(in_network), -1.0)
        weights[in_network] = arrays["network_weights"]
        weights[np.flatnonzero(~in_network)[1::2]] = arrays["thresholds"]
        return weights

    def sum_by_unit(self, values: Array) -> Array:
        return np.bincount(self.unit_of_weight, values, len(self.split_of_unit))

    def by_weight(self, of_inputs: Array, otherwise: float) -> Array:
        """Give each first-layer weight its input's value."""
        return np.append(of_inputs, otherwise)[self.input_of_weight]

    def shifted(self, weights: Array, origins: Array) -> Array:
        """Return the weights that do the same on inputs measured from these origins."""
        moved = weights.copy()
        factors = np.where(self.input_of_weight >= 0, weights, 0)
        moved[self.bias_of_unit] += self.sum_by_unit(factors * self.by_weight(origins, 0))
        return moved

    def arrays_with(self, weights: Array) -> dict[str, Array]:
        """Return the tree's arrays with other weights."""
        in_network = self.is_network[self.split_of_weight]
        slopes, biases = weights[~in_network].reshape(-1, 2).T
        with np.errstate(over="ignore"):
            return self.tree._arrays | {
                "network_weights": weights[in_network].astype(np.float32),
                "thresholds": (-biases / slopes).astype(np.float32),
            }


@dataclass(frozen=True)
class Spreads:
    """What the splits see of some samples."""

    n_node_samples: Array
    # For each input of each split.
    means: Array
    deviations: Array
    # For each split: the standard deviation of its logit.
    logits: Array


def feature_variances(source: FeatureSource, rows: Array) -> Array:
    rows = rows[: _MOST_CELLS_FOR_VARIANCES // source.n_features + 16]
    values = source.read(np.arange(source.n_features), rows).astype(np.float64)
    variances = np.ma.masked_invalid(values).var(axis=0).filled(0)
    return np.where(variances > 0, variances, 1)


def measure_spreads(splits: Splits, source: FeatureSource, rows: Array, overall: Array) -> Spreads:
    """The rows should be in random order, and `overall` holds the features' variances."""
    counts, means, variances, of_networks = node_moments(splits.tree, source, rows)
    n = counts[splits.nodes]

    def blend(own: Array, n_own: Array, borrowed: Array) -> Array:
        return (n_own * own + borrowed) / (n_own + 1)

    variances = blend(
        variances, n[splits.split_of_input], _BORROWED_VARIANCE * overall[splits.inputs]
    )
    squares = splits.weights**2
    squares[splits.bias_of_unit] = 0
    # What each logit's variance would be if its last layer's inputs were unrelated.
    logits = splits.sum_by_unit(squares * splits.by_weight(variances, HIDDEN_UNIT_VARIANCE))
    logits, is_network = logits[splits.is_output], splits.is_network
    logits[is_network] = blend(of_networks, n[is_network], logits[is_network])
    return Spreads(counts, means, np.sqrt(variances), np.sqrt(np.where(logits > 0, logits, 1)))
