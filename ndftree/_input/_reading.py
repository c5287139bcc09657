"""Reads arrays, sparse matrices and data frames as tables."""

import sys
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._core._source import MAX_INDEX
from .._utils._typing import Array, TableLike
from ._columns import Coded, Column, Kind, as_coded, code_objects, uncode, with_gaps
from ._table import ColumnTable, MatrixTable, Table

_LEAST_MEASUREMENTS, _MOST_STRAY_WORDS = 30, 3
_LEAST_DISTINCT, _DISTINCT_SHARE = 20, 0.8


def as_table(X: TableLike) -> Table:
    """Wrap `X`, copying as little as possible and changing nothing."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return MatrixTable(X)
    if _is_frame(X, "pandas"):
        return _read_pandas(X)
    if _is_frame(X, "polars"):
        return _read_polars(X)
    if _is_arrow(X):
        return _read_arrow(X)
    return _read_array(X)


def header_of(X: TableLike) -> TableLike:
    """Return what shows scikit-learn the columns. Older versions see none in a new polars frame."""
    if not (_is_frame(X, "polars") or _is_arrow(X)):
        return X
    import pandas

    return pandas.DataFrame(columns=X.column_names if _is_arrow(X) else X.columns)


def _is_frame(X: TableLike, library: str) -> bool:
    """An empty frame is left to scikit-learn, which has the words for it."""
    return library in sys.modules and isinstance(X, sys.modules[library].DataFrame) and all(X.shape)


def _is_arrow(X: TableLike) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(X, arrow.Table | arrow.RecordBatch) and all(X.shape)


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
        return ColumnTable(list(matrix.T), None, [False] * matrix.shape[1])
    # From X again, since NumPy spells out the numbers in a list that also holds text.
    objects = np.array(X, object) if isinstance(X, list | tuple) else matrix
    columns = [uncode(code_objects(column.tolist())) for column in objects.T]
    return ColumnTable(columns, None, [False] * len(columns))


def _frame_table(columns: list[Column], names: list[Any]) -> Table:
    table = ColumnTable(columns, names, [True] * len(columns))
    for index, column in enumerate(columns):
        if not isinstance(column, Coded) and column.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: {table.describe(index)} is complex.")
    return table


def _read_pandas(frame: Any) -> Table:
    names, dtypes = frame.columns.to_numpy(object).tolist(), set(frame.dtypes.tolist())
    if len(dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "fiub" for d in dtypes):
        return MatrixTable(frame.to_numpy(), names)
    return _frame_table([_pandas_column(column) for _, column in frame.items()], names)


def _pandas_column(series: Any) -> Column:
    dtype = series.dtype
    if dtype.name.startswith("period"):
        return series.dt.start_time.to_numpy()
    if dtype.kind == "M" and not isinstance(dtype, np.dtype):
        moments = sys.modules["pandas"].to_datetime(series, utc=True).dt.tz_localize(None)
        unit = moments.dt.unit
        return moments.to_numpy(f"M8[{unit}]", na_value=np.datetime64("NaT", unit))
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubmMc":
        return series.to_numpy()
    if dtype.kind in "iu":
        return with_gaps(series.fillna(0).to_numpy(f"{dtype.kind}8"), series.isna().to_numpy(bool))
    if dtype.kind in "fiub":
        return series.to_numpy(np.float64, na_value=np.nan)
    if dtype.name == "category":
        return _read_categorical(series.array)
    try:
        codes, values = series.factorize()
    except TypeError:
        return code_objects(series)
    column = Coded(codes, values.tolist())
    return column if dtype.name.startswith("dictionary") else uncode(column)


def _read_categorical(categorical: Any) -> Coded:
    """Its own codes serve, which is far quicker than `factorize`. Unused categories are dropped."""
    codes, categories = categorical.codes.astype(np.intp), categorical.categories
    is_used = np.zeros(len(categories) + 1, bool)
    is_used[codes] = True
    used = np.flatnonzero(is_used[:-1])
    if len(used) < len(categories):
        codes, categories = np.append(np.cumsum(is_used[:-1]) - 1, -1)[codes], categories.take(used)
    return Coded(codes, categories.to_numpy(object).tolist())


def _read_arrow(table: Any) -> Table:
    import pandas

    def exact_type(kind: Any) -> Any:
        """Beside a missing value, pandas would round integers to floats."""
        return pandas.ArrowDtype(kind) if sys.modules["pyarrow"].types.is_integer(kind) else None

    return _read_pandas(table.to_pandas(types_mapper=exact_type, ignore_metadata=True))


def _read_polars(frame: Any) -> Table:
    return _frame_table([_polars_column(column) for column in frame.get_columns()], frame.columns)


def _polars_column(series: Any) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        text = series.cast(polars.String)
        values = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(polars.Enum(values)).to_physical().cast(polars.Int64).fill_null(-1)
        return Coded(codes.to_numpy(), values.to_list())
    if dtype == polars.Time:
        return series.to_physical().cast(polars.Duration("ns")).to_numpy()
    if dtype.is_integer():
        return with_gaps(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype.is_temporal():
        return series.to_numpy()
    if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
        return series.cast(polars.Float64).to_numpy()
    return uncode(code_objects(series.to_list()))


def find_categorical(table: Table, categorical_features: Any) -> Array:
    """Return each column's `Kind`, with the given indices, names or mask as categories too."""
    kinds, declared = table.kinds(), np.zeros(table.shape[1], bool)
    is_default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if categorical_features is not None and not is_default:
        declared[_find_declared(table, categorical_features)] = True
    for index in np.flatnonzero((kinds == Kind.CATEGORY) & ~declared).tolist():
        column = as_coded(table.column(index))
        if doubt := _doubt_of_numbers(column) or _doubt_of_ids(column):
            warnings.warn(
                f"{table.describe(index)} is read as categories, though {doubt}, or name it in "
                "categorical_features.",
                stacklevel=4,
            )
    kinds[declared] = Kind.CATEGORY
    return kinds


def are_nearly_distinct(n_values: int, n_rows: int) -> bool:
    """Whether a column's categories are nearly all too rare to learn from."""
    return n_values >= max(_LEAST_DISTINCT, _DISTINCT_SHARE * n_rows)


def _doubt_of_ids(column: Coded) -> str | None:
    is_varied = are_nearly_distinct(len(column.values), int(np.count_nonzero(column.codes >= 0)))
    if not (is_varied and any(isinstance(value, str | bytes) for value in column.values)):
        return None
    return (
        f"nearly all its values differ, as {column.values[0]!r:.40} and {column.values[1]!r:.40} "
        "do. So little can be learned from it: leave it out, convert it to numbers or dates"
    )


def _doubt_of_numbers(column: Coded) -> str | None:
    """One stray word makes a column of measurements text, whose values are all rare categories."""
    if len(column.values) < _LEAST_MEASUREMENTS:
        return None
    numbers, words = [], []
    for value in column.values[:1000]:
        try:
            numbers.append(float(value))
        except (TypeError, ValueError):
            words.append(value)
    if len(words) <= _MOST_STRAY_WORDS and (words or not all(n.is_integer() for n in numbers)):
        stray = f" but for {words}" if words else ""
        return f"it holds numbers{stray}. Convert it to numbers"
    return None


def _find_declared(table: Table, categorical_features: Any) -> Array:
    chosen, n_columns = np.asarray(categorical_features), table.shape[1]
    if chosen.ndim == 1 and chosen.dtype.kind in "OU":
        chosen = _find_names(table, list(categorical_features))
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise ValueError(
            "categorical_features must be a list of column indices, of column names or of "
            f"booleans, but it is {categorical_features!r}."
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != n_columns:
            raise ValueError(
                f"categorical_features is a mask of {len(chosen)}, but X has {n_columns} columns."
            )
    elif chosen.size and not -n_columns <= chosen.min() <= chosen.max() < n_columns:
        raise ValueError(
            f"categorical_features holds {chosen.tolist()}, but X has only {n_columns} columns."
        )
    return chosen if chosen.size else np.empty(0, np.intp)


def _find_names(table: Table, names: list[Any]) -> Array:
    if table.names is None:
        raise ValueError("categorical_features holds names, but X has no column names.")
    if unknown := [name for name in names if name not in table.names]:
        raise ValueError(f"categorical_features names {unknown}, which X does not have.")
    return np.flatnonzero([name in names for name in table.names])
