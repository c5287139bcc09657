"""A read-only view of one node."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._core._layout import THRESHOLD_MISSING_LEFT
from .._utils._parameters import check_parameters, integer
from .._utils._typing import Array
from ._inputs import Box
from ._model import TreeView, view_of
from ._text import printable, some_of


@dataclass(frozen=True, eq=False)
class Node:
    """One node of a tree, as `get_node` returns it.

    Attributes
    ----------
    number, depth, n_samples : int
        Its number in ``tree_``, its distance from the root, and the training samples that came.
    kind : {"leaf", "threshold", "network"}
    rule : str
        The test that sends a sample left, in words. It is empty at a leaf.
    classes, distribution : ndarray of shape (n_classes,)
        The labels, and each one's share of the node's training weight.
    inputs : tuple of str
        The columns that it reads, or for a segmenter ``channel[top:bottom, left:right]``.
    boxes : tuple of (top, left, bottom, right)
        For a segmenter, each input's box as offsets from the pixel. The last two are exclusive.
    threshold : float or None
        In the column's or channel's own unit. None unless a threshold tests a number.
    weights, biases : tuple of ndarray
        For each layer of a network, of shape (units, inputs) and (units,). They act on the encoded
        inputs, and a sample goes left if the last unit's sum is at least 0.
    influence : ndarray of shape (n_inputs,)
        How strongly each input moves the split, where the strongest is 1.
    left, right : Node or None
        The children, each with its own `distribution`.
    """

    number: int
    kind: str
    rule: str
    depth: int
    n_samples: int
    classes: Array = field(repr=False)
    distribution: Array = field(repr=False)
    inputs: tuple[str, ...] = field(repr=False)
    boxes: tuple[Box, ...] = field(repr=False)
    threshold: float | None = field(repr=False)
    weights: tuple[Array, ...] = field(repr=False)
    biases: tuple[Array, ...] = field(repr=False)
    influence: Array = field(repr=False)
    _features: Array = field(repr=False)
    _view: TreeView = field(repr=False)

    @property
    def left(self) -> "Node | None":
        return self._children()[0] if self.kind != "leaf" else None

    @property
    def right(self) -> "Node | None":
        return self._children()[1] if self.kind != "leaf" else None

    def _children(self) -> list["Node"]:
        numbers = [] if self.kind == "leaf" else [self.number + 1, self._view.right[self.number]]
        return [node_of(self._view, number) for number in numbers]

    def _main_classes(self, count: int, limit: int = 24) -> str:
        order = np.argsort(-self.distribution, kind="stable")[:count]
        order = order[self.distribution[order] > 0]
        return ", ".join(
            f"{printable(self.classes[c], limit)}: {self.distribution[c]:.0%}" for c in order
        )

    def _shape(self) -> str:
        return _spell_shape(len(self.inputs), self.biases)

    def _n_nodes_below(self) -> int:
        later = self._view.depths[self.number + 1 :] <= self.depth
        return int(later.argmax()) if later.any() else len(later)


def get_node(model: Any, node: int = 0, *, tree: int = 0) -> Node:
    """Return a read-only view of a node.

    Parameters
    ----------
    model : a fitted tree, forest or segmenter
    node : int, default=0
        The node's number, as in ``apply``. The root is 0.
    tree : int, default=0
        The tree's position in ``estimators_``, or in a segmenter's ``trees_``.
    """
    view = view_of(model).tree(tree)
    check_parameters({"node": node}, {"node": [integer(0, view.tree.node_count - 1)]})
    return node_of(view, node)


def node_of(view: TreeView, number: int) -> Node:
    arrays, inputs = view.arrays, view.inputs
    n_networks = np.count_nonzero(view.is_network[:number])
    kind, rule, threshold = "leaf", "", None
    features, influence = np.empty(0, np.int32), np.empty(0)
    layers: list[tuple[Array, Array]] = []
    if view.is_network[number]:
        start, end = np.cumsum([0, *arrays["network_widths"][: n_networks + 1, 0]])[-2:]
        kind, features = "network", arrays["network_inputs"][start:end]
        influence, layers = view.influence[start:end], _layers(view, n_networks)
        influence = influence / (influence.max() or 1)
        strongest = features[np.argsort(-influence, kind="stable")]
        shape = _spell_shape(len(features), [biases for _, biases in layers])
        rule = (
            f"network {shape} on {some_of([printable(inputs.name(f), 48) for f in strongest], 3)}"
        )
    elif not view.is_leaf[number]:
        index = number - n_networks - np.count_nonzero(view.is_leaf[:number])
        kind, features = "threshold", arrays["threshold_inputs"][index : index + 1]
        feature, encoded = int(features[0]), float(arrays["thresholds"][index])
        threshold, influence = inputs.value(feature, encoded), np.ones(1)
        rule = inputs.condition(feature, encoded, arrays["kinds"][number] == THRESHOLD_MISSING_LEFT)
    return Node(
        number=int(number),
        kind=kind,
        rule=rule,
        depth=int(view.depths[number]),
        n_samples=int(view.n_samples[number]),
        classes=_read_only(view.classes),
        distribution=_read_only(view.shares[number]),
        inputs=tuple(inputs.name(feature) for feature in features.tolist()),
        boxes=tuple(box for feature in features.tolist() if (box := inputs.box(feature))),
        threshold=threshold,
        weights=tuple(matrix for matrix, _ in layers),
        biases=tuple(biases for _, biases in layers),
        influence=_read_only(influence),
        _features=features,
        _view=view,
    )


def _spell_shape(n_inputs: int, biases: Sequence[Array]) -> str:
    return "-".join(map(str, [n_inputs, *map(len, biases)]))


def _layers(view: TreeView, network: Any) -> list[tuple[Array, Array]]:
    widths, units = view.layer_shapes
    weights = view.arrays["network_weights"][((widths + 1) * units)[:network].sum() :]
    layers = []
    for n_inputs, n_units in zip(widths[network], units[network], strict=True):
        if n_units:
            matrix, biases, weights = np.split(
                weights, [n_inputs * n_units, (n_inputs + 1) * n_units]
            )
            layers.append((matrix.reshape(n_units, n_inputs), biases))
    return layers


def _read_only(array: Array) -> Array:
    array = array.copy()
    array.flags.writeable = False
    return array
