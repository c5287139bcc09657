"""Reads the columns of pandas, polars and Arrow.

Each library's common types have a quick reader. The rest go through Python's objects, so a value
means the same in every library. A `name` is what an error calls the column.

narwhals would not do: it knows no record batch and not every type, and it is slow on one row.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from .._utils._typing import Array
from ._columns import Coded, Column, Instants, as_coded, read_objects, unbox, with_gaps


def is_instance(value: Any, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, c) for c in classes))


def is_pandas_frame(value: Any) -> bool:
    return is_instance(value, "pandas", "DataFrame")


def is_frame(value: Any) -> bool:
    return (
        is_pandas_frame(value)
        or is_instance(value, "polars", "DataFrame")
        or is_instance(value, "pyarrow", "Table", "RecordBatch")
    )


def refuse_lazy(value: Any, name: str) -> None:
    if is_instance(value, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame, which holds no rows yet. Call its collect first.")
    if is_instance(value, "pyarrow", "RecordBatchReader"):
        raise TypeError(f"{name} is a stream, which can be read only once. Call read_all first.")


def column_names(frame: Any) -> list[Any]:
    if is_pandas_frame(frame):
        return frame.columns.to_numpy(object).tolist()
    return frame.columns if is_instance(frame, "polars", "DataFrame") else frame.column_names


def split_frame(frame: Any) -> list[Any]:
    """Return a frame's columns, each as its library's series."""
    if is_pandas_frame(frame):
        return [series for _, series in frame.items()]
    return frame.get_columns() if is_instance(frame, "polars", "DataFrame") else frame.columns


def read_series(series: Any, name: str) -> Column:
    """Return a series of any of the libraries as numbers, times or categories."""
    if is_instance(series, "pandas", "Series"):
        return _read_pandas(series, name)
    if is_instance(series, "polars", "Series"):
        return _read_polars(series, name)
    return _read_arrow(series, name)


def as_array(values: Any, name: str) -> Array:
    """Return targets, weights or groups as an array. A missing cell becomes None, NaN or NaT."""
    refuse_lazy(values, name)
    if is_frame(values) and not all(values.shape):
        return np.empty(values.shape)
    if is_frame(values):
        columns = [as_array(series, name) for series in split_frame(values)]
        kinds = {column.dtype.kind for column in columns}
        if len(kinds) > 1 and not kinds <= set("iuf"):
            columns = list(map(_as_objects, columns))
        return np.column_stack(columns)
    if not is_foreign_series(values):
        return np.asarray(values)
    column = read_series(values, name)
    if isinstance(column, Coded):
        column = unbox(column, name)
    if isinstance(column, Coded):
        return np.fromiter([*column.values, None], object)[column.codes]
    if isinstance(column, np.ma.MaskedArray):
        return np.array(column.tolist(), object)
    return np.asarray(column)


def for_sklearn(values: Any, name: str) -> Any:
    """Convert the frames and series that scikit-learn cannot always read, or take rows from."""
    return as_array(values, name) if is_frame(values) or is_foreign_series(values) else values


def _as_objects(column: Array) -> Array:
    if column.dtype.kind in "mM":  # or nanoseconds would become plain integers
        column = column.astype(f"{column.dtype.kind}8[us]")
    return column.astype(object)


def take_rows(X: Any, rows: Array) -> Any:
    """Return some rows of the user's table, as the same kind of table where that is possible."""
    X = without_arrow(X)
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if hasattr(X, "tocsr") else getattr(X, "iloc", X)[rows]


def without_arrow(frame: Any) -> Any:
    """Return an Arrow table as a pandas frame that reads the same, and anything else as it is.

    Rows can be taken from that frame, while Arrow takes none from views or run-end encodings.
    """
    if not is_instance(frame, "pyarrow", "Table", "RecordBatch"):
        return frame
    import pandas

    columns = []
    for name, series in zip(frame.column_names, frame.columns, strict=True):
        column = read_series(series, f"Column {name!r} of X")
        if isinstance(column, Coded):
            categories = pandas.Index(column.values, dtype=object)
            categorical = pandas.Categorical.from_codes(column.codes, categories)
            columns.append(categorical if column.is_declared else categorical.astype(object))
        elif isinstance(column, Instants):
            columns.append(pandas.DatetimeIndex(column, tz="UTC").tz_convert(column.zone))
        elif isinstance(column, np.ma.MaskedArray):
            columns.append(pandas.arrays.IntegerArray(column.data, column.mask))
        else:
            columns.append(column)
    return pandas.DataFrame(dict(zip(frame.column_names, columns, strict=True)))


def is_foreign_series(values: Any) -> bool:
    """Whether it is a series of objects, or of Arrow's or polars' types, which NumPy may lack."""
    if is_instance(values, "pandas", "Series"):
        return values.dtype == object or is_instance(values.dtype, "pandas", "ArrowDtype")
    return is_instance(values, "polars", "Series") or is_instance(
        values, "pyarrow", "Array", "ChunkedArray"
    )


def _refusal(name: str, dtype: Any) -> TypeError:
    return TypeError(
        f"{name} has the type {dtype}, but a cell must be one number, time or text. Convert it, "
        "or leave it out."
    )


def _read_pandas(series: Any, name: str) -> Column:
    pandas, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubmMc":
        return series.to_numpy()
    if isinstance(dtype, pandas.ArrowDtype):
        return _read_arrow(sys.modules["pyarrow"].array(series.array), name)
    if isinstance(dtype, pandas.SparseDtype):
        return _read_pandas(series.sparse.to_dense(), name)
    if isinstance(dtype, pandas.PeriodDtype):
        return series.dt.start_time.to_numpy()
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return Instants.of(series.dt.tz_convert(None).to_numpy(), dtype.tz)
    if isinstance(dtype, pandas.CategoricalDtype):
        return _read_categorical(series.array)
    if dtype.kind in "iu":
        return with_gaps(series.fillna(0).to_numpy(f"{dtype.kind}8"), series.isna().to_numpy(bool))
    if dtype.kind in "fb":
        return series.to_numpy(np.float64, na_value=np.nan)
    try:
        codes, values = series.factorize()
    except TypeError:
        return read_objects(series, name)
    return unbox(Coded(codes, values.tolist()), name)


def _read_categorical(categorical: Any) -> Coded:
    """Return its used categories with its own codes, which is far quicker than `factorize`."""
    codes, categories = categorical.codes.astype(np.intp), categorical.categories
    is_used = np.zeros(len(categories) + 1, bool)
    is_used[codes] = True
    used = np.flatnonzero(is_used[:-1])
    if len(used) < len(categories):
        codes, categories = np.append(np.cumsum(is_used[:-1]) - 1, -1)[codes], categories.take(used)
    return Coded(codes, categories.to_numpy(object).tolist(), is_declared=True)


def _read_arrow(array: Any, name: str) -> Column:
    arrow = sys.modules["pyarrow"]
    types, dtype = arrow.types, array.type
    if isinstance(array, arrow.Array):
        array = arrow.chunked_array([array])
    if types.is_integer(dtype) and array.null_count:
        return with_gaps(array.fill_null(0).to_numpy(), array.is_null().to_numpy())
    if types.is_boolean(dtype) and array.null_count:
        return array.cast(arrow.float64()).to_numpy()
    if types.is_time(dtype):
        nanoseconds = array.cast(arrow.time64("ns")).cast(arrow.int64())
        return nanoseconds.cast(arrow.duration("ns")).to_numpy()
    if types.is_interval(dtype) or (types.is_nested(dtype) and not types.is_run_end_encoded(dtype)):
        raise _refusal(name, dtype)
    if types.is_timestamp(dtype) and dtype.tz:
        return Instants.of(array.to_numpy(), dtype.tz)
    is_number = types.is_integer(dtype) or types.is_floating(dtype)
    if is_number or types.is_boolean(dtype) or types.is_temporal(dtype):
        return array.to_numpy()
    if dtype in (arrow.string(), arrow.large_string(), arrow.string_view()):
        coded = array.cast(arrow.large_string()).combine_chunks().dictionary_encode()
        codes = coded.indices.fill_null(-1).to_numpy().astype(np.intp)
        return Coded(codes, coded.dictionary.to_pylist())
    if types.is_dictionary(dtype):
        return _read_dictionary(array, name)
    if getattr(dtype, "extension_name", "").startswith("pandas."):  # periods and intervals
        return _read_pandas(array.to_pandas(), name)
    return read_objects(array.to_pylist(), name)


def _read_dictionary(array: Any, name: str) -> Coded:
    """Decode the values and code them again, since each chunk has a dictionary of its own."""
    arrow, dtype = sys.modules["pyarrow"], array.type.value_type
    # Arrow cannot take from a view.
    without_views = {
        arrow.string_view(): arrow.large_string(),
        arrow.binary_view(): arrow.large_binary(),
    }
    if not isinstance(dtype, arrow.BaseExtensionType):
        dtype = without_views.get(dtype, dtype)
    chunks = [chunk.dictionary.cast(dtype).take(chunk.indices) for chunk in array.chunks]
    column = _read_arrow(arrow.chunked_array(chunks, dtype), name)
    return replace(as_coded(column), is_declared=True)


def _read_polars(series: Any, name: str) -> Column:
    """Read text and integers through Arrow, since an operation of polars is slow on a few rows."""
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_nested():
        raise _refusal(name, dtype)
    if dtype in (polars.Categorical, polars.Enum):
        return replace(as_coded(_read_polars(series.cast(polars.String), name)), is_declared=True)
    if dtype.is_float() or dtype in (polars.Decimal, polars.Null):
        return series.cast(polars.Float64).to_numpy()
    if dtype in (polars.Date, polars.Duration, polars.Datetime):
        times = series.to_numpy()
        zone = dtype.time_zone if dtype == polars.Datetime else None
        return Instants.of(times, zone) if zone else times
    if dtype == polars.Boolean and not series.null_count():
        return series.to_numpy()
    if dtype == polars.Object or str(dtype) in ("Int128", "UInt128"):  # Arrow has none
        return read_objects(series.to_list(), name)
    return _read_arrow(series.to_arrow(), name)
