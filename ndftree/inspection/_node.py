"""A read-only view of one node."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._utils._parameters import check_parameters, integer
from .._utils._typing import Array
from .._view import TreeView
from ._inputs import Box
from ._model import ModelView, grown_view
from ._outputs import read_only
from ._text import printable, some_of


class AnnotatedTree(TreeView):
    """A tree, with the meaning of its features and of its leaves."""

    def __init__(self, view: ModelView, number: int) -> None:
        trees = view.member.trees
        check_parameters({"tree": number}, {"tree": [integer(-len(trees), len(trees) - 1)]})
        super().__init__(trees[number])
        self.feature_meaning = view.feature_meanings()[number]
        self.leaf_meaning = view.leaf_meaning(TreeView(self.tree))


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
        The labels, and each one's share of the node's training weight. With several outputs, each
        is a tuple with an array for each output. For a regressor they are None. A boosted
        classifier has no `distribution`, and its `classes` are those that `value` has scores for.
    value : ndarray of shape (n_outputs,)
        A regressor's prediction at a leaf, and above it the mean of the leaves' predictions by
        their training weight. In a boosted model it is what the tree adds to the scores. For other
        classifiers it is None.
    inputs : tuple of str
        The columns that it reads, or for a segmenter ``channel[top:bottom, left:right]``.
    boxes : tuple of (top, left, bottom, right)
        For a segmenter, each input's box as offsets from the pixel. The last two are exclusive.
        A volume's cuboid has its three starts, and then its three stops.
    threshold : float or None
        In the column's or channel's own unit. None unless a threshold tests a number, a count or
        a target statistic.
    weights, biases : tuple of ndarray
        For each layer of a network, of shape (units, inputs) and (units,). They act on the encoded
        inputs, and a sample goes left if the last unit's sum is at least 0.
    influence : ndarray of shape (n_inputs,)
        How strongly each input moves the split, where the strongest is 1.
    left, right : Node or None
        The children, each with its own `distribution` or `value`.
    """

    number: int
    kind: str
    rule: str
    depth: int
    n_samples: int
    classes: Any = field(repr=False)
    distribution: Any = field(repr=False)
    value: Array | None = field(repr=False)
    inputs: tuple[str, ...] = field(repr=False)
    boxes: tuple[Box, ...] = field(repr=False)
    threshold: float | None = field(repr=False)
    weights: tuple[Array, ...] = field(repr=False)
    biases: tuple[Array, ...] = field(repr=False)
    influence: Array = field(repr=False)
    _features: Array = field(repr=False)
    _view: AnnotatedTree = field(repr=False)

    @property
    def left(self) -> "Node | None":
        return self._children()[0] if self.kind != "leaf" else None

    @property
    def right(self) -> "Node | None":
        return self._children()[1] if self.kind != "leaf" else None

    def _children(self) -> list["Node"]:
        numbers = [] if self.kind == "leaf" else [self.number + 1, self._view.right[self.number]]
        return [node_of(self._view, number) for number in numbers]

    def _prediction(self, limit: int = 24) -> str:
        return self._view.leaf_meaning.text(self._view.values[self.number], limit)

    def _shape(self) -> str:
        return _spell_shape(len(self.inputs), self.biases)

    def _n_nodes_below(self) -> int:
        later = self._view.depths[self.number + 1 :] <= self.depth
        return int(later.argmax()) if later.any() else len(later)


def get_node(model: Any, node: int = 0, *, tree: int = 0) -> Node:
    """Return a read-only view of a node.

    Parameters
    ----------
    model : a fitted tree, forest, boosted model or segmenter
    node : int, default=0
        The node's number, as in ``apply``. The root is 0.
    tree : int, default=0
        The tree's position in ``estimators_``, or in a segmenter's ``trees_``. A boosted model's
        trees are numbered bag after bag, each bag's in the order of its rounds.
    """
    view = AnnotatedTree(grown_view(model), tree)
    check_parameters({"node": node}, {"node": [integer(0, view.tree.node_count - 1)]})
    return node_of(view, node)


def node_of(view: AnnotatedTree, number: int) -> Node:
    splits, meaning = view.splits, view.feature_meaning
    split = int(np.searchsorted(splits.nodes, number))
    is_leaf = view.is_leaf[number]
    read = slice(0) if is_leaf else slice(*splits.input_starts[split : split + 2])
    features, influence = splits.inputs[read], splits.influence[read]
    influence = influence / (influence.max(initial=0) or 1)
    inputs = tuple(map(meaning.name, features.tolist()))
    kind, rule = "leaf", ""
    threshold, layers = None, []
    if not is_leaf and splits.is_network[split]:
        kind, layers = "network", list(splits.layers(split))
        names = [printable(inputs[i], 48) for i in np.argsort(-influence, kind="stable")]
        shape = _spell_shape(len(features), [biases for _, biases in layers])
        rule = f"network {shape} on {some_of(names, 3)}"
    elif not is_leaf:
        feature = int(features[0])
        encoded, missing_left = splits.threshold(split)
        kind, threshold = "threshold", meaning.value(feature, encoded)
        rule = meaning.condition(feature, encoded, missing_left)
    return Node(
        number=int(number),
        kind=kind,
        rule=rule,
        depth=int(view.depths[number]),
        n_samples=int(view.n_samples[number]),
        **view.leaf_meaning.fields(view.values[number]),
        inputs=inputs,
        boxes=tuple(box for feature in features.tolist() if (box := meaning.box(feature))),
        threshold=threshold,
        weights=tuple(matrix for matrix, _ in layers),
        biases=tuple(biases for _, biases in layers),
        influence=read_only(influence),
        _features=features,
        _view=view,
    )


def _spell_shape(n_inputs: int, biases: Sequence[Array]) -> str:
    return "-".join(map(str, [n_inputs, *map(len, biases)]))
