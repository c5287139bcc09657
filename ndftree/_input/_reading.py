"""Reads arrays, sparse matrices and data frames as tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._core._source import MAX_INDEX
from .._utils._typing import Array, TableLike
from ._columns import Coded, read_objects
from ._frames import (
    as_array,
    column_names,
    is_foreign_series,
    is_frame,
    is_pandas_frame,
    read_series,
    refuse_lazy,
    split_frame,
)
from ._records import are_records, read_records
from ._table import ColumnTable, MatrixTable, Table

_LEAST_DISTINCT = 20
_DISTINCT_SHARE = 0.8
_DEFAULT_SELECTIONS = {"categorical_features": "from_dtype", "text_features": "auto"}


def as_table(X: TableLike) -> Table:
    """Wrap `X`, copying as little as possible and changing nothing."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return MatrixTable(X)
    if is_frame(X) and all(X.shape):
        return _read_frame(X)
    if are_records(X):
        return read_records(X)
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError("X is a dict. Put one record in a list, or make a frame of columns.")
    refuse_lazy(X, "X")
    if isinstance(X, Iterator):
        raise TypeError("X is an iterator, which can be read only once. Make a list of it first.")
    # An empty frame or a series is left to scikit-learn, which has the words for it.
    return _read_array(as_array(X, "X") if is_frame(X) or is_foreign_series(X) else X)


def header_of(X: TableLike) -> TableLike:
    """Return what shows scikit-learn the columns. Even 1.9 sees none in an Arrow record batch."""
    if is_pandas_frame(X) or not is_frame(X):
        return X
    import pandas

    return pandas.DataFrame(columns=column_names(X))


def _read_array(X: TableLike) -> Table:
    if sparse.issparse(X) and max(X.shape) > MAX_INDEX:
        raise ValueError(f"X has shape {X.shape}, but each side is limited to {MAX_INDEX:,}.")
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data) if X.dtype.kind == "f" else np.array(X.tolist())
    matrix = check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X"
    )
    if sparse.issparse(matrix):
        matrix.check_format(full_check=True)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return MatrixTable(matrix)
    if matrix.dtype.kind in "fiub":
        return MatrixTable(matrix)
    if matrix.dtype.kind in "mM":
        return ColumnTable(list(matrix.T), None)
    # From X again, since NumPy spells out the numbers in a list that also holds text.
    objects = np.array(X, object) if isinstance(X, list | tuple) else matrix
    columns = [
        read_objects(column.tolist(), f"Column {index} of X")
        for index, column in enumerate(objects.T)
    ]
    return ColumnTable(columns, None)


def _read_frame(frame: Any) -> Table:
    names = column_names(frame)
    if is_pandas_frame(frame):
        dtypes = set(frame.dtypes.tolist())
        if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "fiub" for d in dtypes):
            return MatrixTable(frame.to_numpy(), names)
    columns = [
        read_series(series, f"Column {name!r} of X")
        for name, series in zip(names, split_frame(frame), strict=True)
    ]
    table = ColumnTable(columns, names)
    for index, column in enumerate(columns):
        if not isinstance(column, Coded) and column.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: {table.describe(index)} is complex.")
    return table


def are_nearly_distinct(n_values: int, n_rows: int) -> bool:
    """Whether a column's categories are nearly all too rare to learn from."""
    return n_values >= max(_LEAST_DISTINCT, _DISTINCT_SHARE * n_rows)


def find_declared(table: Table, selection: Any, name: str = "categorical_features") -> Array:
    """Mark the columns that the indices, names or mask of the parameter `name` select."""
    is_declared = np.zeros(table.shape[1], bool)
    is_default = isinstance(selection, str) and selection == _DEFAULT_SELECTIONS.get(name)
    if selection is not None and not is_default:
        is_declared[_read_selection(table, selection, name)] = True
    return is_declared


def _read_selection(table: Table, selection: Any, name: str) -> Array:
    chosen = np.asarray(selection)
    n_columns = table.shape[1]
    if chosen.ndim == 1 and chosen.dtype.kind in "OU":
        chosen = _find_names(table, list(selection), name)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise ValueError(
            f"{name} must be a list of column indices, of column names or of booleans, but it is "
            f"{selection!r}."
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != n_columns:
            raise ValueError(f"{name} is a mask of {len(chosen)}, but X has {n_columns} columns.")
    elif chosen.size and not -n_columns <= chosen.min() <= chosen.max() < n_columns:
        raise ValueError(f"{name} holds {chosen.tolist()}, but X has only {n_columns} columns.")
    return chosen if chosen.size else np.empty(0, np.intp)


def _find_names(table: Table, names: list[Any], parameter: str) -> Array:
    if table.names is None:
        raise ValueError(f"{parameter} holds names, but X has no column names.")
    if unknown := [name for name in names if name not in table.names]:
        raise ValueError(f"{parameter} names {unknown}, which X does not have.")
    return np.flatnonzero([name in names for name in table.names])
