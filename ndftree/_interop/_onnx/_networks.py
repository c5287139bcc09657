"""The networks of grown trees, padded to a few shapes so that many run as one operator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._utils._typing import Array
from ..._view import TreeView, starts
from ._graph import Tensor

# A group's padded weights are at most this many times its real ones.
_MOST_PADDING = 1.5


def sigmoid(z: Tensor) -> Tensor:
    """Repeat the library's approximation of the sigmoid, step by step."""
    power = z.clip(-15, 15) * -1.44269504
    whole = power.apply("Round")
    r = power - whole
    series = (((r * 0.00958286 + 0.05590647) * r + 0.24024099) * r + 0.69312419) * r + 1
    scale = z.like(2.0 ** np.arange(-22, 23)).take(whole.cast(np.int32) + 22)
    return z.like(1) / (series * scale + 1)


@dataclass(frozen=True)
class NetworkGroup:
    """Networks with one number of layers. Padding has weights of 0, which change no sum."""

    # The networks' numbers among all those of the trees.
    members: Array
    # (networks, inputs)
    inputs: Array
    # Each is (networks, 1 + inputs, units), and starts with the biases.
    layers: list[Array]

    def go_left(self, networks: Tensor, features: Tensor, offsets: Tensor) -> Tensor:
        """Run each of `networks` on the flat features that start at its offset.

        The networks lie along the last axis, so that each operator has long runs to work on.
        """
        places = offsets.like(self.inputs).take(networks).apply("Transpose") + offsets
        values = features[places.reshape(-1)]
        for depth, layer in enumerate(self.layers):
            _, n_terms, n_units = layer.shape
            weights = features.like(layer.reshape(len(layer), -1)).take(networks)
            values = (sigmoid(values) if depth else values).reshape(n_terms - 1, 1, -1)
            values = values.apply("Pad", [1, 0, 0, 0, 0, 0], values.like(1))
            products = weights.apply("Transpose").reshape(n_terms, n_units, -1) * values
            values = products.ordered_sum()
        return values.reshape(-1) >= 0

    def all_logits(self, columns: Tensor) -> Tensor:
        """Run every network, given a row for each feature. The result has a row for each."""
        values = [columns.take(inputs) for inputs in self.inputs.T]
        for depth, layer in enumerate(self.layers):
            # Each is (units, networks, 1).
            biases, *weights = layer.transpose(1, 2, 0)[..., None]
            sums = columns.like(biases)
            for value, weight in zip(values, weights, strict=True):
                sums = sums + value * weight
            if depth + 1 < len(self.layers):
                sums = sigmoid(sums)
            values = [sums.take(unit) for unit in range(len(biases))]
        return values[0]


def _units(widths: Array) -> Array:
    """Return the units of each layer, given the inputs of each."""
    following = np.concatenate([widths[..., 1:], 0 * widths[..., :1]], axis=-1)
    return np.maximum(following, widths > 0)


def _choose_groups(widths: Array) -> Iterator[Array]:
    """Yield the members of each group: the largest networks left, and as many more as fit."""

    def sizes(shapes: Array) -> Array:
        return ((shapes + 1) * _units(shapes)).sum(axis=1)

    n_layers, order = np.count_nonzero(widths, axis=1), np.argsort(-sizes(widths), kind="stable")
    for depth in np.unique(n_layers):
        left = order[n_layers[order] == depth]
        while len(left):
            padded = sizes(np.maximum.accumulate(widths[left])) * np.arange(1, len(left) + 1)
            fitting = np.flatnonzero(padded <= _MOST_PADDING * np.cumsum(sizes(widths[left])))
            members, left = np.split(left, [fitting[-1] + 1])
            yield np.sort(members)


def group_networks(trees: Sequence[TreeView]) -> list[NetworkGroup]:
    by_tree = [tree.splits.widths[tree.splits.is_network] for tree in trees]
    widths, groups = np.concatenate(by_tree), []
    group_of, place_of = np.zeros((2, len(widths)), np.intp)
    for number, members in enumerate(_choose_groups(widths)):
        group_of[members], place_of[members] = number, np.arange(len(members))
        n, widest = len(members), widths[members].max(axis=0)
        shapes = zip(widest, _units(widest), strict=True)
        layers = [np.zeros((n, 1 + a, b), np.float32) for a, b in shapes if a]
        groups.append(NetworkGroup(members, np.zeros((n, widest[0]), np.int32), layers))

    firsts = starts(list(map(len, by_tree)))
    for tree, tree_widths, first in zip(trees, by_tree, firsts, strict=False):
        keys = np.column_stack([group_of[first : first + len(tree_widths)], tree_widths])
        for key in np.unique(keys, axis=0):
            alike = np.flatnonzero((keys == key).all(axis=1))
            splits = np.flatnonzero(tree.splits.is_network)[alike]
            group, places = groups[key[0]], place_of[first + alike]
            reads = tree.splits.input_starts[splits, None] + np.arange(key[1])
            group.inputs[places, : key[1]] = tree.splits.inputs[reads]
            stacked = tree.splits.stacked_layers(splits)
            for layer, (matrices, biases) in zip(group.layers, stacked, strict=True):
                _, n_units, n_inputs = matrices.shape
                layer[places, 0, :n_units] = biases
                layer[places, 1 : 1 + n_inputs, :n_units] = matrices.transpose(0, 2, 1)
    return groups
