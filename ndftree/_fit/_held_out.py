"""What trees of values predict for the rows that they did not grow on."""

from dataclasses import dataclass

import numpy as np

from .._core._predict import apply
from .._core._source import FeatureSource, RowSubset
from .._core._tree import Tree
from .._utils._typing import Array

# Some rows, and the leaf that each reaches.
Reached = tuple[Array, Array]


def reach_leaves(tree: Tree, source: FeatureSource, rows: Array) -> Reached:
    leaves = np.empty((len(rows), 1), np.intp)
    if len(rows):
        apply([tree], RowSubset(source, rows), leaves, 1)
    return rows, leaves[:, 0]


@dataclass(frozen=True)
class Errors:
    """For each row, of the trees that held it out: their number, and their errors' moments."""

    counts: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, rows: Array, errors: Array, n_rows: int) -> "Errors":
        """`errors` has a row for each time that one of the rows was held out."""
        counts = np.bincount(rows, minlength=n_rows)

        def total(values: Array) -> Array:
            return np.column_stack([np.bincount(rows, own, n_rows) for own in values.T])

        means = total(errors) / np.maximum(counts, 1)[:, None]
        squares = total((errors - means[rows]) ** 2)
        return cls(counts, means, squares / np.maximum(counts - 1, 1)[:, None])

    def disagreements(self) -> Array:
        """Return the standard deviation among each row's trees, or NaN if it has fewer than two."""
        counts = np.where(self.counts > 1, self.counts, np.nan)[:, None]
        # The root of a few trees' variance is too small, by about this factor.
        return np.sqrt(self.variances) / (1 - 1 / (4 * counts - 3))

    def squared(self, n_trees: int) -> Array:
        """Estimate each row's squared errors in a forest of this size, which has less variance."""
        excess = 1 / np.maximum(self.counts, 1) - 1 / n_trees
        return self.means**2 - self.variances * excess[:, None]

    def residuals(self, n_trees: int, ceilings: Array) -> Array:
        """Return the mean errors, scaled to the size that they would have in the whole forest."""
        is_usual = (self.counts > 1)[:, None] & (np.abs(self.means) <= ceilings)
        before, after = (
            (own * is_usual).sum(axis=0) for own in (self.means**2, self.squared(n_trees))
        )
        return self.means * np.sqrt(
            np.clip(after / np.maximum(before, 1e-300), 0.25, 1) ** (before > 0)
        )
