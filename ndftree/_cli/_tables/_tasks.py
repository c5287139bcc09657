"""Tells whether a target holds classes or a quantity, when the user has not said.

Words are classes, and fractions or amounts with a unit are quantities. Whole numbers can be either.
A few close ones are taken as classes, as ratings are. Many are a quantity, unless they are written
as codes are, and the other columns show that neighbouring codes have nothing in common.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..._utils._typing import Array

_FEW_CLASSES = 10
_WIDEST_SCALE = 20
_LEAST_ROWS_PER_CODE = 5
_MOST_COLUMNS = 200
_LEVELS_PER_COLUMN = 5
# The correlation between neighbouring values: about 0 for codes, and 1 for a quantity.
_LEAST_LIKENESS = 0.4
_STANDARD_ERRORS = 4


def are_few_and_whole(values: Array) -> bool:
    """Whether numbers are like ratings or a short list of codes."""
    distinct = np.unique(values)
    if (distinct % 1).any():
        return False
    are_repeated = 2 * len(distinct) <= len(values)
    return bool(
        np.ptp(distinct) <= _WIDEST_SCALE or (len(distinct) <= _FEW_CLASSES and are_repeated)
    )


def may_be_codes(values: Array) -> bool:
    """Whether whole numbers repeat, and either run with few gaps or have one number of digits."""
    distinct = np.unique(values)
    if (
        (distinct % 1).any()
        or distinct[0] < -1
        or len(values) < _LEAST_ROWS_PER_CODE * len(distinct)
    ):
        return False
    is_run = np.ptp(distinct) <= 2 * len(distinct)
    return bool(is_run or len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}"))


def _scores(X: pd.DataFrame) -> Iterator[Array]:
    """Yield each numeric column's ranks, and a mark for each common category."""
    for _, column in X.iloc[:, :: X.shape[1] // _MOST_COLUMNS + 1].items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            for level in column.value_counts().index[:_LEVELS_PER_COLUMN]:
                yield (column == level).to_numpy(np.float64)
        else:
            yield column.rank(pct=True).to_numpy(np.float64, na_value=0.5)


def order_means_nothing(values: Array, X: pd.DataFrame) -> bool:
    """Whether rows differ by their value, and no less between neighbours than between any two."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    spread = likeness = 0.0
    n_scores = 0
    for scores in _scores(X):
        if scores.std() > 0:
            # If the column tells nothing of the value, these are standard normal.
            means = np.bincount(codes, scores - scores.mean()) / np.sqrt(counts) / scores.std()
            spread += means @ means - (len(counts) - 1)
            likeness += means[1:] @ means[:-1]
            n_scores += 1
    is_clear = spread > _STANDARD_ERRORS * np.sqrt(2 * n_scores * len(counts))
    return bool(is_clear and likeness < _LEAST_LIKENESS * spread)
