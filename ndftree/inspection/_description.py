"""A model's size and shape in figures."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from .._format._files import to_bytes
from .._model import MeanOfTrees, Member, SoftForest, SumOfSoftTrees, SumOfTrees
from .._utils._typing import Array
from .._view import Splits, TreeView
from ._model import ModelView, TableView, any_view
from ._text import counted, html_table, in_bytes, printable, some_of, text_table

_KINDS = ("threshold", "perceptron", "hidden layers")


@dataclass(frozen=True, repr=False)
class Description:
    """The figures that `describe` returns. It prints as text, and as HTML in a notebook.

    Means over predictions are taken over the training samples. A soft forest's hidden layers are
    part of each split's shape, but their weights and their work count once. An ensemble's figures
    are those of its boosted and grown trees, but for its bytes.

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
            return "outputs", counted(self.n_outputs, "number")
        if self.n_outputs > 1:
            counts = some_of([f"{len(classes):,}" for classes in self.classes], 6)
            return "outputs", f"{self.n_outputs:,}, whose numbers of classes are {counts}"
        labels = [printable(label, 12) for label in self.classes]
        return "classes", f"{len(self.classes):,}: {some_of(labels, 6)}"

    def _rows(self) -> list[tuple[str, str]]:
        leaf = f"{self.mean_leaf_size:,.1f} samples"
        if self.mean_leaf_entropy is not None:
            leaf += f", {self.mean_leaf_entropy:.3f} bits"
        if self.mean_leaf_variance is not None:
            leaf += f", variance {self.mean_leaf_variance:.4g}"
        bags = f" in {counted(self.n_bags, 'bag')}" if self.n_bags else ""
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


def leaf_statistics(view: ModelView) -> tuple[float, float]:
    """Return the leaves' mean entropy, variance or score, and their mean number of samples."""
    n_leaves = sum(tree.tree.n_leaves for tree in view.trees)
    spread = float(sum(view.leaf_meaning(tree).leaf_spread() for tree in view.trees))
    return spread / n_leaves, sum(int(tree.n_samples[0]) for tree in view.trees) / n_leaves


def _split_figures(tree: TreeView) -> Array:
    """Return each kind of split's count, and a sample's decisions and multiply-adds there."""
    splits = tree.splits
    kinds = splits.is_network.astype(int) + (splits.widths[:, 1] > 0)
    visits = tree.n_samples[splits.nodes] / max(tree.n_samples[0], 1)
    amounts = None, visits, visits * splits.n_weights
    return np.array([np.bincount(kinds, amount, len(_KINDS)) for amount in amounts], float)


def _count_zeros(tree: TreeView) -> tuple[int, int]:
    """Return how many of the networks' weights are zero, and how many there are."""
    n_weights = int(tree.splits.n_weights[tree.splits.is_network].sum())
    if tree.arrays["network_weights"].all():
        return 0, n_weights
    splits = Splits(tree.tree)  # not the view's own, which would keep a copy of every weight
    return int(np.sum(splits.weights[splits.in_network & ~splits.is_bias] == 0)), n_weights


def _tree_figures(view: ModelView) -> dict[str, Any]:
    trees = view.trees
    counts, decisions, multiply_adds = np.sum([_split_figures(tree) for tree in trees], axis=0)
    n_zeros, n_weights = np.sum([_count_zeros(tree) for tree in trees], axis=0).tolist()
    shapes = Counter(
        (*filter(None, widths), 1)
        for tree in trees
        for widths in tree.splits.widths[tree.splits.is_network].tolist()
    )
    spread, size = leaf_statistics(view)
    of_targets = spread if view.member.leaves_predict else None
    shares = decisions / (decisions.sum() or 1)
    return {
        "n_trees": len(trees),
        "n_nodes": sum(tree.tree.node_count for tree in trees),
        "n_leaves": sum(tree.tree.n_leaves for tree in trees),
        "max_depth": max(tree.tree.max_depth for tree in trees),
        "mean_depth": float(decisions.sum() / len(trees)),
        "split_counts": dict(zip(_KINDS, map(int, counts), strict=True)),
        "decision_shares": dict(zip(_KINDS, shares.tolist(), strict=True)),
        "network_shapes": dict(shapes.most_common()),
        "n_weights": n_weights,
        "zero_weight_share": n_zeros / max(n_weights, 1),
        "multiply_adds": float(multiply_adds.sum()),
        "mean_leaf_entropy": of_targets if view.task.classes else None,
        "mean_leaf_variance": None if view.task.classes else of_targets,
        "mean_leaf_size": size,
        "n_bags": view.member.n_bags,
    }


def _soft_figures(view: TableView) -> dict[str, Any]:
    forest = view.model.only(SoftForest)
    *layers, splits = (weights[..., :-1] for weights in (*forest.layers, forest.splits))
    n_trees, n_splits, n_read = splits.shape
    in_layers = sum(layer.size for layer in layers)
    n_weights = in_layers + splits.size
    kind = "hidden layers" if layers else "perceptron"
    in_trees = splits.size + forest.leaves.size
    if forest.is_hard:
        in_trees = n_trees * forest.depth * n_read
    return {
        "n_trees": n_trees,
        "n_nodes": n_trees * (2 * n_splits + 1),
        "n_leaves": n_trees * (n_splits + 1),
        "max_depth": forest.depth,
        "mean_depth": float(forest.depth),
        "split_counts": dict.fromkeys(_KINDS, 0) | {kind: n_trees * n_splits},
        "decision_shares": dict.fromkeys(_KINDS, 0.0) | {kind: 1.0},
        "network_shapes": {(*(forest.widths if layers else [n_read]), 1): n_trees * n_splits},
        "n_weights": n_weights,
        "zero_weight_share": 1 - sum(map(np.count_nonzero, [*layers, splits])) / n_weights,
        "multiply_adds": float(in_layers + in_trees),
        "mean_leaf_entropy": float(entr(forest.leaves).sum(axis=2).mean() / np.log(2)),
        "mean_leaf_variance": None,
        "mean_leaf_size": forest.n_samples / (n_splits + 1),
    }


def _soft_sum_figures(view: TableView) -> dict[str, Any]:
    bags = [bag for m in view.model.members if isinstance(m, SumOfSoftTrees) for bag in m.bags]
    shapes: Counter[tuple[int, ...]] = Counter()
    counts, matrices = dict.fromkeys(_KINDS, 0), []
    for bag in bags:
        n_splits = bag.splits[..., 0].size
        shapes[len(bag.gains), *map(len, bag.layers), 1] += n_splits
        counts["hidden layers" if bag.layers else "perceptron"] += n_splits
        matrices += [weights[..., :-1] for weights in (*bag.layers, bag.splits)]
    n_trees, n_weights = sum(len(bag.splits) for bag in bags), sum(m.size for m in matrices)
    depths = [bag.splits.shape[1].bit_length() for bag in bags]
    n_leaves = shapes.total() + n_trees
    n_rows = 0 if view.model.out_of_bag is None else len(view.model.out_of_bag)
    return {
        "n_trees": n_trees,
        "n_nodes": shapes.total() + n_leaves,
        "n_leaves": n_leaves,
        "max_depth": max(depths),
        "mean_depth": float(np.mean(depths)),
        "split_counts": counts,
        "decision_shares": {kind: count / shapes.total() for kind, count in counts.items()},
        "network_shapes": dict(shapes.most_common()),
        "n_weights": n_weights,
        "zero_weight_share": 1 - sum(map(np.count_nonzero, matrices)) / n_weights,
        "multiply_adds": float(n_weights + sum(bag.leaves.size for bag in bags)),
        "mean_leaf_entropy": None,
        "mean_leaf_variance": None,
        "mean_leaf_size": n_rows * n_trees / n_leaves,
        "n_bags": len(bags),
    }


def _sum_figures(view: TableView) -> dict[str, Any]:
    """Return those of the grown trees, but with the shapes, weights and cost of soft ones too."""
    figures = _tree_figures(view)
    if any(isinstance(member, SumOfSoftTrees) for member in view.soft_members):
        soft = _soft_sum_figures(view)
        shapes = Counter(figures["network_shapes"]) + Counter(soft["network_shapes"])
        n_zeros = sum(part["zero_weight_share"] * part["n_weights"] for part in (figures, soft))
        figures |= {name: figures[name] + soft[name] for name in ("n_weights", "multiply_adds")}
        figures["network_shapes"] = dict(shapes.most_common())
        figures["zero_weight_share"] = n_zeros / figures["n_weights"]
    return figures


# Each takes a view, and returns the fields that depend on the kind of member.
_DESCRIBERS: dict[type[Member], Callable[[Any], dict[str, Any]]] = {
    MeanOfTrees: _tree_figures,
    SumOfTrees: _sum_figures,
    SoftForest: _soft_figures,
    SumOfSoftTrees: _soft_sum_figures,
}


def describe(model: Any) -> Description:
    """Return a model's nodes, depths, networks, bytes and cost, as text, HTML and attributes."""
    view = any_view(model)
    if view.member_type not in _DESCRIBERS:
        raise TypeError(f"A model that holds a {view.member_type.__name__} cannot be described.")
    classes = tuple(tuple(labels.tolist()) for labels in view.task.classes)
    return Description(
        title=type(model).__name__,
        inputs=view.describe_inputs(),
        classes=classes[0] if len(classes) == 1 else classes,
        n_outputs=view.task.n_outputs,
        n_bytes=len(to_bytes(view.estimator)),
        **_DESCRIBERS[view.member_type](view),
    )
