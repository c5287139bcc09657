"""Finds the columns that only number the rows.

A file is often sorted, by time or even by its target. A model would then learn from a row's number,
which says nothing of a new row.
"""

import re

import numpy as np
import pandas as pd

from ..._utils._typing import Array

_LEAST_ROWS = 20
# A shorter run may as well be the steps of an experiment, or ages.
_LEAST_RUN = 100
_YEARS = 1800, 2200
_NAME_OF_ID = re.compile(
    r"(?i:(.*[\W_])?(id|index|key|no|nr|number|row)\.?|#|unnamed: 0)|.*[a-z]I[dD]"
)


def _as_numbers(column: pd.Series) -> Array | None:
    """Return a column's numbers, also if they all follow one prefix, as in "C-0017"."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(np.float64)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    parts = column.astype(str).str.extract(r"^([^0-9]*)([0-9]{1,15})$")
    if parts[1].isna().any() or parts[0].nunique() > 1:
        return None
    return parts[1].astype(np.float64).to_numpy()


def numbers_rows(column: pd.Series) -> bool:
    """Whether each row has its own whole number, and they run on by 1 or are named as an id."""
    if len(column) < _LEAST_ROWS or not column.iloc[:1000].is_unique:
        return False
    if column.hasnans or not column.is_unique:
        return False
    numbers = _as_numbers(column)
    if numbers is None or (numbers != np.floor(numbers)).any():
        return False
    if _NAME_OF_ID.fullmatch(str(column.name)):
        return True
    are_years = _YEARS[0] <= numbers.min() and numbers.max() <= _YEARS[1]
    is_run = len(numbers) >= _LEAST_RUN and np.median(np.diff(np.sort(numbers))) == 1
    return bool(is_run and not are_years)
