"""Tells codes from the quantities and dates that they look like, in a column of text.

``astype(str)`` is how many users say that numbers are codes, such as those of shops. But a file
read with ``dtype=str`` gives ages in the same form. The targets show which it is: only for a
quantity are the rows of neighbouring values alike. Any other text is a code if it has only a few
values, such as the versions 3.1 and 3.10, since a model then learns each.
"""

import re

import numpy as np

from ._categories import LEAST_ROWS_TO_NAME
from ._columns import Coded
from ._statistics import Targets

_MOST_FEW_VALUES = 8
_LEAST_REPEATS = 10
# Booleans, whole dates and times of day mean what they say, however few they are.
_NO_CODE = re.compile(r"\s*((true|false)\s*$|\d{4}-\d\d-\d\d|.*\d:\d\d)", re.IGNORECASE)
# With fewer of its rows in categories that can be named, a column teaches more as numbers.
_LEAST_NAMED_SHARE = 0.25
# The standard errors by which neighbours must be alike.
_LEAST_EVIDENCE = 2
# The least share of the likeness of equal values that they must reach.
_LEAST_LIKENESS = 0.5


def holds_codes(column: Coded, targets: Targets) -> bool:
    """Return whether a column's values repeat, in no order that matters."""
    if not all(isinstance(value, str) for value in column.values):
        return False
    counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]
    if not all(value.isdecimal() for value in column.values):
        if any(map(_NO_CODE.match, column.values)):
            return False
        used = counts[counts > 0]
        return 0 < len(used) <= _MOST_FEW_VALUES and bool(np.median(used) >= _LEAST_REPEATS)
    if counts[counts >= LEAST_ROWS_TO_NAME].sum() <= _LEAST_NAMED_SHARE * counts.sum():
        return False
    order = np.argsort([float(value) for value in column.values], kind="stable")
    return not _are_neighbours_alike(column, order[counts[order] > 0].tolist(), targets)


def _are_neighbours_alike(column: Coded, order: list[int], targets: Targets) -> bool:
    """Compare the covariance of two rows of neighbouring values with that of equal values."""
    levels, n_levels = column.codes + 1, len(column.values) + 1
    sums = targets.sums(levels, n_levels)[1:][order]
    sizes = np.bincount(levels, targets.weights, n_levels)[1:][order]
    squared_weights = np.bincount(levels, targets.weights**2, n_levels)[1:][order]
    if len(order) < 2:
        return False
    of_equals = np.sum(sums**2) - targets.rank * squared_weights.sum()
    of_equals /= max(np.sum(sizes**2 - squared_weights), 1e-9)
    products = np.sum(sums[1:] * sums[:-1], axis=1)
    of_neighbours = products.sum() / (sizes[1:] @ sizes[:-1])
    is_evident = products.sum() > _LEAST_EVIDENCE * np.linalg.norm(products)
    return bool(is_evident and of_neighbours > _LEAST_LIKENESS * of_equals)
