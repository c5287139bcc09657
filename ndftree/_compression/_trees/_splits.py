"""Arithmetic on all of a tree's splits at once, and the moments of what they read."""

from dataclasses import dataclass

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.joint._moments import node_moments
from ..._utils._typing import Array
from ..._view import Splits, TreeView

# What a node with few samples borrows: this share of the whole source's variance, as one sample.
_BORROWED_VARIANCE = 0.1
_MOST_CELLS_FOR_VARIANCES = 2**22
HIDDEN_UNIT_VARIANCE = 0.1


def with_arrays(tree: Tree, **arrays: Array) -> Tree:
    """Return a tree like this one, with some of its arrays replaced."""
    view = TreeView(tree)
    return Tree(tree.n_features, view.width, view.arrays | arrays, tree.smoothing)


class SplitAlgebra(Splits):
    """Changes weights that are laid out as `Splits.weights` is."""

    def sum_by_unit(self, values: Array) -> Array:
        return np.bincount(self.unit_of_weight, values, len(self.split_of_unit))

    def by_weight(self, of_inputs: Array, otherwise: float) -> Array:
        """Give each first-layer weight its input's value."""
        return np.append(of_inputs, [otherwise])[self.input_of_weight]

    def shifted(self, weights: Array, origins: Array) -> Array:
        """Return the weights that do the same on inputs measured from these origins."""
        moved = weights.copy()
        factors = np.where(self.input_of_weight >= 0, weights, 0)
        moved[self.is_bias] += self.sum_by_unit(factors * self.by_weight(origins, 0))
        return moved

    def arrays_with(self, weights: Array) -> dict[str, Array]:
        """Return the tree's arrays with other weights."""
        slopes, biases = weights[~self.in_network].reshape(-1, 2).T
        with np.errstate(over="ignore"):
            return self.arrays | {
                "network_weights": weights[self.in_network].astype(np.float32),
                "thresholds": (-biases / slopes).astype(np.float32),
            }


@dataclass(frozen=True)
class Moments:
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


def measure_moments(
    splits: SplitAlgebra, source: FeatureSource, rows: Array, overall: Array
) -> Moments:
    """Measure what the splits see of shuffled rows, given the features' `overall` variances."""
    counts, means, variances, of_networks = node_moments(splits.tree, source, rows)
    n = counts[splits.nodes]

    def blend(measured: Array, n_measured: Array, borrowed: Array) -> Array:
        return (n_measured * measured + borrowed) / (n_measured + 1)

    borrowed = _BORROWED_VARIANCE * overall[splits.inputs]
    variances = blend(variances, n[splits.split_of_input], borrowed)
    squares = splits.weights**2
    squares[splits.is_bias] = 0
    # What each logit's variance would be if its last layer's inputs were unrelated.
    logits = splits.sum_by_unit(squares * splits.by_weight(variances, HIDDEN_UNIT_VARIANCE))
    logits, is_network = logits[splits.is_output], splits.is_network
    logits[is_network] = blend(of_networks, n[is_network], logits[is_network])
    return Moments(counts, means, np.sqrt(variances), np.sqrt(np.where(logits > 0, logits, 1)))
