"""Brings trees within a budget: rounds them, prunes them, trains them, and repeats."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._core._layout import LEAF
from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.predict._predict import apply
from ..._format._leaves import assemble_tree, tree_with_leaves, value_leaf_arrays
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._view import TreeView
from .._context import Context
from .._distillation import Dataset
from ._joint import Schedule, train_jointly
from ._monotonic import in_order
from ._pruning import prune_to_fit
from ._rounding import round_leaves, round_splits
from ._splits import SplitAlgebra, with_arrays

Measure = Callable[[list[Tree]], int]

# Training changes the size, so the first pruning leaves the second something to choose from.
_FIRST_ALLOWANCE = 1.15
# A leaf that no sample reaches still needs a weight, to hold its distribution.
_LEAST_WEIGHT = 1e-3


def leaves_reached(view: TreeView, source: FeatureSource) -> Array:
    nodes = np.empty((source.n_samples, 1), np.intp)
    apply([view.tree], source, nodes, 1)
    return view.leaf_numbers[nodes[:, 0]]


def _recount(tree: Tree, dataset: Dataset) -> Tree:
    """Weigh each leaf by the dataset's samples that reach it, and count the real ones."""
    view = TreeView(tree)
    leaves = leaves_reached(view, dataset.source)
    totals = np.maximum(np.bincount(leaves, dataset.weights, tree.n_leaves), _LEAST_WEIGHT)
    real = leaves if dataset.real is None else leaves_reached(view, dataset.real)
    counts = np.bincount(real, None, tree.n_leaves)
    if view.has_values:
        return with_arrays(tree, leaf_weights=totals, leaf_n_samples=counts.astype(np.int32))
    return tree_with_leaves(
        tree.n_features, view.arrays, view.leaf_table() * totals[:, None], counts
    )


def rounded(trees: Sequence[Tree], dataset: Dataset, ctx: Context) -> list[Tree]:
    """Round the splits, and weigh the leaves by what then reaches them."""

    def work(tree: Tree) -> Tree:
        splits = SplitAlgebra(tree)
        return _recount(round_splits(splits, dataset.moments(splits)), dataset)

    return list(map_in_threads(work, trees, ctx.n_threads))


def finished(trees: Sequence[Tree], dataset: Dataset) -> list[Tree]:
    """Put the leaves in the order of any constraints, and round them."""
    return [round_leaves(in_order(tree, dataset.directions), dataset.fineness) for tree in trees]


def pruned(trees: Sequence[Tree], dataset: Dataset, measure: Measure, budget: float) -> list[Tree]:
    """Prune trees so that they fit the budget once they are finished."""
    return prune_to_fit(trees, lambda cut: measure(finished(cut, dataset)), budget, dataset.scale)


def shrink(
    trees: Sequence[Tree],
    dataset: Dataset,
    measure: Measure,
    max_bytes: float,
    schedules: Sequence[Schedule],
    ctx: Context,
) -> list[Tree]:
    """Return trees that `measure` finds within the budget, or bare roots if there are none."""

    def fitted(trees: Sequence[Tree], budget: float) -> list[Tree]:
        return pruned(rounded(trees, dataset, ctx), dataset, measure, budget)

    for number, schedule in enumerate(schedules, 1):
        allowance = _FIRST_ALLOWANCE if number < len(schedules) else 1
        trees = train_jointly(fitted(trees, allowance * max_bytes), dataset, schedule, ctx)
    return finished(fitted(trees, max_bytes), dataset)


def bare_root(
    n_features: int, row: Array, has_values: bool = False, fineness: Array | float = 1.0
) -> Tree:
    """Return the tree of one leaf, with this row of class weights or of values."""
    splits, one = {"kinds": np.array([LEAF])}, np.ones(1)
    if has_values:
        leaf = value_leaf_arrays(row[None], one, np.zeros(1), one)
        return assemble_tree(n_features, len(row), splits | leaf)
    return round_leaves(tree_with_leaves(n_features, splits, row[None], one), fineness)
