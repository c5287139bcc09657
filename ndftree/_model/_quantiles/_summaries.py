"""A model's quantiles, from summaries of the rows that its trees did not grow on.

A row's *spread* is the size of error to expect of it. A `Trend` gives that for its prediction, and
small noise trees correct it by its features. In a forest, the disagreement among the trees adds to
it. `Curves` turns a prediction and a spread into quantiles.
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
from ._atoms import is_sorted
from ._curves import LARGEST, Curves, locate

GREATEST_GRADE = 32
# In the spread, where the noise trees' error has the weight 1. They are part of the file format.
_WEIGHT_OF_USUAL_ERROR = 0.05
_WEIGHT_OF_DISAGREEMENT = 0.2
_ROWS_PER_BAND, _MOST_BANDS = 150, 16
# Of the mean root. Where the errors are all 0, the first that is not would be too many spreads.
_LEAST_ROOT_SHARE, _LEAST_SHARE_IF_RATIOS = 0.4, 0.05


@dataclass(frozen=True, eq=False)
class Trend:
    """The usual error at some predictions. It is straight between them."""

    predictions: Array
    errors: Array
    # Beyond them it is level, or goes with the prediction's root, or with the prediction: 0, 1, 2.
    n_root_factors: int = 0

    @classmethod
    def of(cls, predictions: Array, roots: Array, are_ratios: bool) -> "Trend":
        """Take held-out rows' predictions, and the roots of their errors' sizes.

        `are_ratios` says that predictions are above 0, and that an exposure may multiply them.
        """
        n_bands = min(max(len(roots) // _ROWS_PER_BAND, 1), _MOST_BANDS)
        # The outer bands are narrow, since errors change most there.
        even = np.arange(1, n_bands) / n_bands
        ends = len(roots) * (even + 2 * np.sin(np.pi / 2 * even) ** 2) / 3
        bands = np.split(np.argsort(predictions, kind="stable"), ends.astype(int))
        least = (_LEAST_SHARE_IF_RATIOS if are_ratios else _LEAST_ROOT_SHARE) * roots.mean()
        usual_roots = np.maximum([roots[rows].mean() for rows in bands], least)
        centres = np.sort([predictions[rows].mean() for rows in bands])
        if not (are_ratios and centres[0] > 0 and least > 0):
            return cls(centres, usual_roots**2)
        # The errors of counts go with their root, and those of amounts with the amount.
        rise, run = usual_roots[-1] / usual_roots[n_bands // 2], centres[-1] / centres[n_bands // 2]
        return cls(centres, usual_roots**2, 1 if rise**2 <= run**0.75 else 2)

    def at(self, predictions: Array) -> Array:
        below, above, shares = locate(self.predictions, predictions)
        errors: Array = (1 - shares) * self.errors[below] + shares * self.errors[above]
        for _ in range(self.n_root_factors):
            errors *= np.sqrt(predictions / predictions.clip(*self.predictions[[0, -1]]))
        return errors

    @classmethod
    def unpack(cls, state: State) -> "Trend":
        predictions = get_array(state, "predictions", np.float64, None)
        errors = get_array(state, "errors", np.float64, len(predictions))
        are_valid = is_sorted(predictions) and np.abs(predictions).max() <= LARGEST
        n_factors = get(state, "n_root_factors", int)
        are_valid &= n_factors == 0 or (n_factors in (1, 2) and predictions[0] > 0)
        require(are_valid and 0 <= errors.min() <= errors.max() <= LARGEST, "a trend is invalid")
        return cls(predictions, errors, n_factors)


@dataclass(frozen=True, eq=False)
class Quantiles:
    # Those that the model averages, if any.
    trees: Sequence[Tree]
    noise_trees: list[Tree]
    # For each output: the error that the grade 1 stands for, and the curves.
    trends: list[Trend]
    curves: list[Curves]

    def predict(self, source: FeatureSource, means: Array, levels: Array, n_threads: int) -> Array:
        """Given rows and their predictions, return an array of rows by outputs by levels."""
        grades = np.empty(means.shape)
        predict_mean(self.noise_trees, source, grades, n_threads)
        disagreements = measure_disagreements(self._views, source, means, n_threads)
        usual_errors = np.column_stack(list(map(Trend.at, self.trends, means.T)))
        spreads = combine_spreads(usual_errors, grades, disagreements)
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
            "trends": list(map(vars, self.trends)),
            "curves": [curves.pack() for curves in self.curves],
        }

    @classmethod
    def unpack(
        cls, state: State, trees: Sequence[Tree], n_features: int, n_outputs: int
    ) -> "Quantiles":
        noise_trees = unpack_trees(state["trees"], n_features, n_outputs)
        grades = get_array(state["trees"], "leaf_values", np.float64, None, n_outputs)
        trends = [Trend.unpack(packed) for packed in get(state, "trends", list)]
        curves = [Curves.unpack(packed) for packed in get(state, "curves", list)]
        require(
            len(curves) == len(trends) == n_outputs
            and 0 <= grades.min() <= grades.max() <= GREATEST_GRADE,
            "its quantiles are invalid",
        )
        return cls(trees, noise_trees, trends, curves)


def measure_disagreements(
    views: Sequence[TreeView], source: FeatureSource, means: Array, n_threads: int
) -> Array:
    """Return the standard deviation among the trees' predictions, for each row and output."""
    if not views:
        return np.zeros(means.shape)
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
