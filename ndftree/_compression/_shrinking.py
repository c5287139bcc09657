"""Brings trees within a budget: rounds them, prunes them, trains them, and repeats."""

from collections.abc import Callable, Sequence

import numpy as np

from .._core._layout import LEAF
from .._core._predict import apply
from .._core._source import FeatureSource
from .._core._tree import Tree
from .._format._leaves import tree_with_leaves
from .._utils._threads import map_in_threads
from .._utils._typing import Array
from .._view import TreeView
from ._distillation import Lesson
from ._joint import Schedule, tune
from ._pruning import prune_to_fit
from ._rounding import round_leaves, round_splits
from ._run import Run
from ._splits import SplitAlgebra

Measure = Callable[[list[Tree]], int]

# Training changes the size, so the first pruning leaves the second something to choose from.
_FIRST_ALLOWANCE = 1.15
# A leaf that no sample reaches still needs a weight, to hold its distribution.
_LEAST_WEIGHT = 1e-3


def _leaves_reached(view: TreeView, source: FeatureSource) -> Array:
    nodes = np.empty((source.n_samples, 1), np.intp)
    apply([view.tree], source, nodes, 1)
    return (np.cumsum(view.is_leaf) - 1)[nodes[:, 0]]


def _recount(tree: Tree, lesson: Lesson) -> Tree:
    """Weigh each leaf by the lesson's samples that reach it, and count the real ones."""
    view = TreeView(tree)
    leaves = _leaves_reached(view, lesson.source)
    totals = np.maximum(np.bincount(leaves, lesson.weights, tree.n_leaves), _LEAST_WEIGHT)
    real = leaves if lesson.real is None else _leaves_reached(view, lesson.real)
    weights, counts = view.leaf_table() * totals[:, None], np.bincount(real, None, tree.n_leaves)
    return tree_with_leaves(tree.n_features, view.arrays, weights, counts)


def rounded(trees: Sequence[Tree], lesson: Lesson, run: Run) -> list[Tree]:
    """Round the splits, and weigh the leaves by what then reaches them."""

    def work(tree: Tree) -> Tree:
        splits = SplitAlgebra(tree)
        return _recount(round_splits(splits, lesson.spreads(splits)), lesson)

    return list(map_in_threads(work, trees, run.n_threads))


def shrink(
    trees: Sequence[Tree],
    lesson: Lesson,
    measure: Measure,
    max_bytes: float,
    schedules: Sequence[Schedule],
    run: Run,
) -> list[Tree]:
    """Return trees that `measure` finds within the budget, or bare roots if there are none."""

    def fitted(trees: Sequence[Tree], budget: float) -> list[Tree]:
        return prune_to_fit(
            rounded(trees, lesson, run), lambda own: measure(list(map(round_leaves, own))), budget
        )

    for number, schedule in enumerate(schedules, 1):
        allowance = _FIRST_ALLOWANCE if number < len(schedules) else 1
        trees = tune(fitted(trees, allowance * max_bytes), lesson, schedule, run)
    return list(map(round_leaves, fitted(trees, max_bytes)))


def bare_root(n_features: int, class_weights: Array) -> Tree:
    """The smallest tree: one leaf."""
    splits = {"kinds": np.array([LEAF])}
    return round_leaves(tree_with_leaves(n_features, splits, class_weights[None], np.ones(1)))
