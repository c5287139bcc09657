"""A model's size and shape in figures."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from .._base import model_of
from .._format._files import to_bytes
from .._input import Encoder
from .._model import SoftForest
from .._utils._typing import Array
from .._view import Splits, TreeView
from ._model import ImageView, ModelView, grown_view, lacks_grown_trees
from ._text import html_table, in_bytes, printable, some_of, text_table

_KINDS = ("threshold", "perceptron", "hidden layers")


@dataclass(frozen=True, repr=False)
class Description:
    """The figures that `describe` returns. It prints as text, and as HTML in a notebook.

    Means over predictions are taken over the training samples. A soft forest's hidden layers are
    part of each split's shape, but their weights and their work count once.

    Attributes
    ----------
    title, inputs : str
    classes : tuple
        Empty for a regressor. With several outputs, a tuple for each.
    n_outputs : int
    n_trees, n_nodes, n_leaves, max_depth : int
    n_bags : int or None
        The bags that a boosted model's trees lie in.
    mean_depth : float
        The splits that a sample passes in one tree.
    split_counts, decision_shares : dict
        For "threshold", "perceptron" and "hidden layers": the number of such nodes, and their
        share of all routing decisions.
    network_shapes : dict
        The number of networks with each tuple of widths, from the inputs to the output.
    n_weights : int
        The networks' stored weights, without biases. An input with no weight is not stored.
    zero_weight_share : float
        The share of those that are exactly 0.
    n_bytes : int
        The size of the saved file.
    multiply_adds : float
        In one prediction by all trees, where a threshold counts as one.
    mean_leaf_size : float
        In samples, with each leaf counting once.
    mean_leaf_entropy, mean_leaf_variance : float or None
        A classifier has the first, in bits, and a regressor the second. Both are means over the
        outputs too. A boosted model has neither, since its leaves hold only scores.
    """

    title: str
    inputs: str
    classes: tuple[Any, ...]
    n_outputs: int
    n_trees: int
    n_nodes: int
    n_leaves: int
    max_depth: int
    mean_depth: float
    split_counts: dict[str, int]
    decision_shares: dict[str, float]
    network_shapes: dict[tuple[int, ...], int]
    n_weights: int
    zero_weight_share: float
    n_bytes: int
    multiply_adds: float
    mean_leaf_entropy: float | None
    mean_leaf_variance: float | None
    mean_leaf_size: float
    n_bags: int | None = None

    def _output_row(self) -> tuple[str, str]:
        if not self.classes:
            return "outputs", _counted(self.n_outputs, "number")
        if self.n_outputs > 1:
            counts = [f"{len(classes):,}" for classes in self.classes]
            return (
                "outputs",
                f"{self.n_outputs:,}, whose numbers of classes are {some_of(counts, 6)}",
            )
        labels = [printable(label, 12) for label in self.classes[:6]] + [""] * len(self.classes[6:])
        return "classes", f"{len(self.classes):,}: {some_of(labels, 6)}"

    def _rows(self) -> list[tuple[str, str]]:
        leaf = f"{self.mean_leaf_size:,.1f} samples"
        if self.mean_leaf_entropy is not None:
            leaf += f", {self.mean_leaf_entropy:.3f} bits"
        if self.mean_leaf_variance is not None:
            leaf += f", variance {self.mean_leaf_variance:.4g}"
        bags = f" in {_counted(self.n_bags, 'bag')}" if self.n_bags else ""
        shapes = [f"{'-'.join(map(str, s))} ({n:,})" for s, n in self.network_shapes.items()]
        return [
            ("inputs", self.inputs),
            self._output_row(),
            ("trees", f"{self.n_trees:,}{bags}"),
            ("nodes", f"{self.n_nodes:,} ({self.n_nodes / self.n_trees:,.0f} a tree)"),
            ("leaves", f"{self.n_leaves:,}"),
            ("mean leaf", leaf),
            ("depth", f"{self.mean_depth:.1f} on average, {self.max_depth:,} at most"),
            *(
                (kind, f"{count:,} nodes make {self.decision_shares[kind]:.0%} of the decisions")
                for kind, count in self.split_counts.items()
            ),
            ("network shapes", some_of(shapes, 3) or "none"),
            ("weights", f"{self.n_weights:,}, of which {self.zero_weight_share:.1%} are zero"),
            ("multiply-adds", f"{self.multiply_adds:,.0f} a prediction"),
            ("file size", in_bytes(self.n_bytes)),
        ]

    def __repr__(self) -> str:
        rows = [(f"  {name}", text) for name, text in self._rows()]
        return f"{self.title}\n{text_table(rows, '<')}"

    def _repr_html_(self) -> str:
        return html_table([self.title, ""], self._rows(), "left")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def leaf_statistics(view: ModelView) -> tuple[float, float]:
    """Return the leaves' mean entropy, variance or score, and their mean number of samples."""
    n_leaves = sum(tree.tree.n_leaves for tree in view.trees)
    spread = float(sum(view.outputs(tree).leaf_spread() for tree in view.trees))
    return spread / n_leaves, sum(int(tree.n_samples[0]) for tree in view.trees) / n_leaves


def _split_figures(tree: TreeView) -> Array:
    """For each kind of split: its count, and a sample's decisions and multiply-adds there."""
    splits = tree.splits
    kinds = splits.is_network.astype(int) + (splits.widths[:, 1] > 0)
    visits = tree.n_samples[splits.nodes] / max(tree.n_samples[0], 1)
    amounts = None, visits, visits * splits.n_weights
    return np.array([np.bincount(kinds, amount, len(_KINDS)) for amount in amounts], float)


def _count_zeros(tree: TreeView) -> tuple[int, int]:
    n_weights = int(tree.splits.n_weights[tree.splits.is_network].sum())
    if tree.arrays["network_weights"].all():
        return 0, n_weights
    splits = Splits(tree.tree)  # not the view's own, which would keep a copy of every weight
    return int(np.sum(splits.weights[splits.in_network & ~splits.is_bias] == 0)), n_weights


def _describe_images(view: ImageView) -> str:
    model, spacing = view.estimator, view.cascade.spacing
    source = f"the volume, spacing {spacing}" if spacing.ndim == 3 else "the image"
    if head := view.cascade.head:
        source += f", backbone {printable(head.embedding.backbone.name)}"
    return (
        f"{len(model.channels_)} channels from {model.n_channels_in_} in {source}, radius "
        f"{model.radius_}, {len(view.stages)} stage(s), grid step {model.grid_step_}"
    )


def _describe_columns(encoder: Encoder) -> str:
    text = f"{len(encoder.kinds):,} columns, {len(encoder.categories):,} categorical"
    if encoder.pairs:
        text += f", {_counted(len(encoder.pairs), 'pair')} of categorical columns"
    return text


def _describe_soft(model: Any) -> Description:
    forest = model_of(model).only(SoftForest)
    n_trees, n_splits, n_read = forest.splits[..., :-1].shape
    *layers, splits = (own[..., :-1] for own in (*forest.layers, forest.splits))
    in_layers = sum(layer.size for layer in layers)
    n_weights, own_kind = in_layers + splits.size, _KINDS[1 + bool(layers)]
    in_trees = splits.size + forest.leaves.size
    if forest.is_hard:
        in_trees = n_trees * forest.depth * n_read
    return Description(
        title=type(model).__name__,
        inputs=_describe_columns(model_of(model).encoder),
        classes=tuple(model.classes_.tolist()),
        n_outputs=1,
        n_trees=n_trees,
        n_nodes=n_trees * (2 * n_splits + 1),
        n_leaves=n_trees * (n_splits + 1),
        max_depth=forest.depth,
        mean_depth=float(forest.depth),
        split_counts={kind: n_trees * n_splits * (kind == own_kind) for kind in _KINDS},
        decision_shares={kind: float(kind == own_kind) for kind in _KINDS},
        network_shapes={(*(forest.widths if layers else [n_read]), 1): n_trees * n_splits},
        n_weights=n_weights,
        zero_weight_share=1 - sum(map(np.count_nonzero, [*layers, splits])) / n_weights,
        n_bytes=len(to_bytes(model)),
        multiply_adds=float(in_layers + in_trees),
        mean_leaf_entropy=float(entr(forest.leaves).sum(axis=2).mean() / np.log(2)),
        mean_leaf_variance=None,
        mean_leaf_size=forest.n_samples / (n_splits + 1),
    )


def describe(model: Any) -> Description:
    """Return a model's nodes, depths, networks, bytes and cost, as text, HTML and attributes."""
    if lacks_grown_trees(model):
        return _describe_soft(model)
    view = grown_view(model)
    if isinstance(view, ImageView):
        inputs = _describe_images(view)
    else:
        inputs = _describe_columns(model_of(view.estimator).encoder)
    counts, decisions, multiply_adds = np.sum([_split_figures(tree) for tree in view.trees], axis=0)
    n_zeros, n_weights = np.sum([_count_zeros(tree) for tree in view.trees], axis=0).tolist()
    shapes = Counter(
        (*filter(None, widths), 1)
        for tree in view.trees
        for widths in tree.splits.widths[tree.splits.is_network].tolist()
    )
    spread, size = leaf_statistics(view)
    classes = tuple(tuple(own.tolist()) for own in view.task.classes)
    shares = decisions / (decisions.sum() or 1)
    return Description(
        title=type(model).__name__,
        inputs=inputs,
        classes=classes[0] if len(classes) == 1 else classes,
        n_outputs=view.task.n_outputs,
        n_trees=len(view.trees),
        n_nodes=sum(tree.tree.node_count for tree in view.trees),
        n_leaves=sum(tree.tree.n_leaves for tree in view.trees),
        max_depth=max(tree.tree.max_depth for tree in view.trees),
        mean_depth=float(decisions.sum() / len(view.trees)),
        split_counts=dict(zip(_KINDS, map(int, counts), strict=True)),
        decision_shares=dict(zip(_KINDS, shares.tolist(), strict=True)),
        network_shapes=dict(shapes.most_common()),
        n_weights=n_weights,
        zero_weight_share=n_zeros / max(n_weights, 1),
        n_bytes=len(to_bytes(view.estimator)),
        multiply_adds=float(multiply_adds.sum()),
        mean_leaf_entropy=spread if classes and view.member.leaves_predict else None,
        mean_leaf_variance=spread if view.member.leaves_predict and not classes else None,
        mean_leaf_size=size,
        n_bags=view.member.n_bags,
    )
