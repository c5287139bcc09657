"""Dask turns a column of objects into text, such as "True" or "2024-01-30". This undoes that.

A fit reads such text by itself, but not in a column that is declared to hold categories.
"""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .._input import as_table
from .._input._reading import find_declared
from .._utils._typing import Array


def declared_columns(frame: pd.DataFrame, categorical_features: Any) -> Array:
    """Mark the columns that `categorical_features` selects."""
    blank = pd.DataFrame(np.zeros((1, frame.shape[1])), columns=frame.columns)
    return find_declared(as_table(blank), categorical_features)


def restore_objects(frame: pd.DataFrame, categorical_features: Any) -> None:
    """Read back each declared column that holds only printed booleans, dates or times."""
    for index in np.flatnonzero(declared_columns(frame, categorical_features)).tolist():
        series = frame.iloc[:, index]
        if not isinstance(series.dtype, pd.StringDtype):
            continue
        codes, texts = series.factorize()
        if all(_unprint(text) is not None for text in texts):
            objects = np.array([*map(_unprint, texts), None], object)
            frame.isetitem(index, pd.Series(objects[codes], frame.index, object))


def _unprint(text: str) -> Any:
    """Return the boolean, date or time that Python prints as this very text, or else None."""
    if text in ("True", "False"):
        return text == "True"
    for kind in (datetime.date, datetime.time, datetime.datetime):
        with suppress(ValueError):
            if str(value := kind.fromisoformat(text)) == text:
                return value
    return None
