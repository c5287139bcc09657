"""What trees of values predict for the rows that they did not grow on."""

from dataclasses import dataclass

import numpy as np

from ..._core._source import FeatureSource, RowSubset
from ..._core._tree import Tree
from ..._core.predict._predict import apply
from ..._utils._typing import Array

# Of the squared errors, however much the trees disagree.
_LEAST_KEPT_SHARE = 0.25
# The rows with the largest errors count no more than the row at this quantile.
_FULL_COUNT_LEVEL = 0.8


def reach_leaves(tree: Tree, source: FeatureSource, rows: Array) -> Array:
    leaves = np.empty((len(rows), 1), np.intp)
    if len(rows):
        apply([tree], RowSubset(source, rows), leaves, 1)
    return leaves[:, 0]


@dataclass(frozen=True)
class Errors:
    """For each row, of the trees that held it out: their number, and their errors' moments."""

    counts: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, rows: Array, errors: Array, n_rows: int) -> "Errors":
        """Summarise errors, of which there is a row for each time that a row was held out."""
        counts = np.bincount(rows, minlength=n_rows)

        def total(values: Array) -> Array:
            return np.column_stack([np.bincount(rows, column, n_rows) for column in values.T])

        means = total(errors) / np.maximum(counts, 1)[:, None]
        squares = total((errors - means[rows]) ** 2)
        return cls(counts, means, squares / np.maximum(counts - 1, 1)[:, None])

    def disagreements(self) -> Array:
        """Return the standard deviation among each row's trees, or NaN if it has fewer than two."""
        counts = np.where(self.counts > 1, self.counts, np.nan)[:, None]
        # The root of a few trees' variance is too small, by about this factor.
        return np.sqrt(self.variances) / (1 - 1 / (4 * counts - 3))

    def residuals(self, n_trees: int) -> Array:
        """Return the mean errors, scaled to the size that they would have in the whole forest.

        A mean of fewer trees varies more. A few large errors, on which the trees often agree, must
        not decide by how much.
        """
        sizes = (self.means**2 + self.variances) * (self.counts > 1)[:, None]
        weights = np.column_stack(list(map(_damp_largest, sizes.T)))
        excesses = (1 / np.maximum(self.counts, 1) - 1 / n_trees)[:, None]
        squares, variances = self.means**2 * weights, self.variances * weights
        # Both are weighted sums over the rows.
        in_forest = np.maximum(
            (squares - excesses * variances).sum(axis=0), _LEAST_KEPT_SHARE * squares.sum(axis=0)
        )
        in_few_trees = in_forest + excesses * variances.sum(axis=0)
        shares = np.divide(in_forest, in_few_trees, np.ones(squares.shape), where=in_few_trees > 0)
        return self.means * np.sqrt(shares)


def _damp_largest(sizes: Array) -> Array:
    """Return a weight for each row, which is 0 if its size is."""
    if not sizes.any():
        return sizes
    limit = np.quantile(sizes[sizes > 0], _FULL_COUNT_LEVEL)
    return (sizes > 0) * limit / np.maximum(sizes, limit)
