"""The quantiles of trees and forests, from summaries of the rows that the trees did not grow on.

A row's *spread* is the size of error to expect of it. It comes from small noise trees, which learn
the size of the held-out errors, and from the disagreement among the model's trees. `Curves` turns
a prediction and a spread into quantiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.predict._predict import apply, predict_mean
from ..._format._state import State, get, get_array, pack_trees, require, unpack_trees
from ..._utils._typing import Array
from ..._view import TreeView
from ._curves import LARGEST, Curves

GREATEST_GRADE = 32
# In the spread, where the noise trees' error has the weight 1. They are part of the file format.
_WEIGHT_OF_USUAL_ERROR = 0.05
_WEIGHT_OF_DISAGREEMENT = 0.2


@dataclass(frozen=True, eq=False)
class Quantiles:
    trees: Sequence[Tree]
    noise_trees: list[Tree]
    # For each output: the error that the grade 1 stands for, and the curves.
    usual_errors: Array
    curves: list[Curves]

    def predict(self, source: FeatureSource, means: Array, levels: Array, n_threads: int) -> Array:
        """Given rows and their predictions, return an array of rows by outputs by levels."""
        grades = np.empty(means.shape)
        predict_mean(self.noise_trees, source, grades, n_threads)
        disagreements = measure_disagreements(self._views, source, means, n_threads)
        spreads = combine_spreads(self.usual_errors, grades, disagreements)
        outputs = zip(self.curves, means.T, spreads.T, strict=True)
        each = [curves.predict(mean, spread, levels) for curves, mean, spread in outputs]
        return np.stack(each, axis=1)

    @cached_property
    def _views(self) -> list[TreeView]:
        return list(map(TreeView, self.trees))

    def pack(self) -> State:
        return {
            "kind": "summaries",
            "trees": pack_trees(self.noise_trees),
            "usual_errors": self.usual_errors,
            "curves": [curves.pack() for curves in self.curves],
        }

    @classmethod
    def unpack(cls, state: State, trees: Sequence[Tree], n_outputs: int) -> "Quantiles":
        noise_trees = unpack_trees(state["trees"], trees[0].n_features, n_outputs)
        grades = get_array(state["trees"], "leaf_values", np.float64, None, n_outputs)
        usual_errors = get_array(state, "usual_errors", np.float64, n_outputs)
        curves = [Curves.unpack(packed) for packed in get(state, "curves", list)]
        require(
            len(curves) == n_outputs
            and 0 <= grades.min() <= grades.max() <= GREATEST_GRADE
            and 0 <= usual_errors.min() <= usual_errors.max() <= LARGEST,
            "its quantiles are invalid",
        )
        return cls(trees, noise_trees, usual_errors, curves)


def measure_disagreements(
    views: Sequence[TreeView], source: FeatureSource, means: Array, n_threads: int
) -> Array:
    """Return the standard deviation among the trees' predictions, for each row and output."""
    leaves = np.empty((len(means), len(views)), np.intp)
    apply([view.tree for view in views], source, leaves, n_threads)
    squares = np.zeros(means.shape)
    for view, nodes in zip(views, leaves.T, strict=True):
        squares += np.square(view.arrays["leaf_values"][view.leaf_numbers[nodes]] - means)
    return np.sqrt(squares / max(len(views) - 1, 1))


def combine_spreads(usual_errors: Array, grades: Array, disagreements: Array) -> Array:
    """Return the size of error to expect of each row."""
    errors = usual_errors * (grades * grades + _WEIGHT_OF_USUAL_ERROR)
    return errors + _WEIGHT_OF_DISAGREEMENT * np.minimum(disagreements, LARGEST)
