"""Brings trees within a budget: rounds them, prunes them, trains them, and repeats."""

from collections.abc import Callable, Sequence

import numpy as np

from .._core._layout import DTYPES, MAX_LAYERS
from .._core._tree import Tree, make_tree
from .._utils._threads import map_in_threads
from .._utils._typing import Array
from ._distillation import Lesson
from ._joint import Schedule, tune
from ._leaves import leaf_arrays, recount
from ._pruning import prune_to_fit
from ._rounding import round_leaves, round_splits
from ._run import Run
from ._splits import Splits

Measure = Callable[[list[Tree]], int]

# Training changes the size, so the first pruning leaves the second something to choose from.
_FIRST_ALLOWANCE = 1.15


def rounded(trees: Sequence[Tree], lesson: Lesson, run: Run) -> list[Tree]:
    """Round the splits, and weigh the leaves by what then reaches them."""

    def work(tree: Tree) -> Tree:
        splits = Splits(tree)
        return recount(round_splits(splits, lesson.spreads(splits)), lesson)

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
    arrays = {name: np.empty(0, dtype) for name, dtype in DTYPES.items()}
    arrays |= {
        "kinds": np.zeros(1, np.uint8),
        "network_widths": np.empty((0, MAX_LAYERS), np.int32),
    }
    arrays |= leaf_arrays(class_weights[None], np.ones(1))
    return round_leaves(make_tree(n_features, len(class_weights), arrays))
