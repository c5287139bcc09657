"""Single columns, free of the library that they came from."""

import datetime
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from .._utils._typing import Array
from ._zones import zone_with

# Beyond this, float64 no longer holds every integer.
EXACT_INTEGERS = 2.0**53


class Kind(IntEnum):
    NUMBER = 0
    TIME = 1
    DURATION = 2
    CATEGORY = 3


def is_numeric(kinds: Any) -> Any:
    """Whether a kind, or each of an array's, is measured in numbers. Those kinds come first."""
    return kinds <= Kind.DURATION.value


@dataclass(frozen=True)
class Coded:
    """A column as positions in a list of its distinct values. Missing is -1."""

    codes: Array
    values: list[Any]
    # Whether its type says that it holds categories, whatever they look like.
    is_declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Coded":
        return Coded(self.codes[rows], self.values, self.is_declared)


class Instants(np.ndarray[Any, Any]):
    """Times that had a zone, in UTC. A plain array of times has the readings of some clock."""

    # As pandas takes one.
    zone: Any

    @classmethod
    def of(cls, times: Array, zone: Any) -> "Instants":
        instants = times.view(cls)
        instants.zone = zone
        return instants

    def __array_finalize__(self, origin: Any) -> None:
        self.zone = getattr(origin, "zone", "UTC")


Column: TypeAlias = Array | Coded


def is_missing(value: object) -> bool:
    """Recognise None, NaN, NaT and pandas.NA."""
    if isinstance(value, bool | np.bool_):
        return False
    same: object = value == value
    return value is None or same is value or same is False or same is np.False_


def code_objects(objects: Iterable[Any], name: str = "A column") -> Coded:
    positions: dict[Any, int] = {}
    try:
        codes = [-1 if is_missing(v) else positions.setdefault(v, len(positions)) for v in objects]
    except TypeError as error:
        # The last words are those that scikit-learn's checks expect.
        raise TypeError(
            f"{name} has a cell that is not one value ({error}). Each cell's argument must be a "
            "string or a number."
        ) from None
    return Coded(np.array(codes, np.intp), list(positions))


def as_coded(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    if isinstance(column, np.ma.MaskedArray):
        return code_objects(column.tolist())
    values, codes = np.unique(column, return_inverse=True)
    if values.dtype.kind in "fmM" and np.isnan(values[-1]):
        values, codes = values[:-1], np.where(np.isnan(column), -1, codes)
    if isinstance(column, Instants):
        import pandas

        return Coded(np.asarray(codes), pandas.DatetimeIndex(values, tz="UTC").tolist())
    return Coded(codes, list(values))


def read_objects(objects: Iterable[Any], name: str) -> Column:
    return unbox(code_objects(objects, name), name)


def unbox(column: Coded, name: str = "A column") -> Column:
    """Return a column of objects as numbers or times if that is all it holds."""
    values = column.values
    if values and all(isinstance(value, datetime.time) for value in values):
        start = datetime.datetime.min
        values = [datetime.datetime.combine(start, value, None) - start for value in values]
    # Before the numbers, since NumPy's durations are integers.
    if values and all(isinstance(value, datetime.timedelta | np.timedelta64) for value in values):
        return np.array([*values, "NaT"], "m8[us]")[column.codes]
    if all(isinstance(value, Number | np.bool_) for value in values):
        return _unbox_numbers(column, name)
    if all(isinstance(value, datetime.date | np.datetime64) for value in values):
        return _unbox_times(column)
    return column


def _unbox_times(column: Coded) -> Column:
    """Return the times as an array, or still as objects if only some have a zone."""
    zones = set(map(has_zone, column.values))
    if len(zones) > 1:
        return column
    times = np.array([*map(without_zone, column.values), "NaT"], "M8[us]")[column.codes]
    if True not in zones:
        return times
    zone, *others = {value.tzinfo for value in column.values}
    if others:
        offsets = [value.utcoffset().total_seconds() for value in column.values]
        zone = zone_with(times, np.array([*offsets, 0])[column.codes])
    return Instants.of(times, zone)


def _unbox_numbers(column: Coded, name: str) -> Array:
    values = column.values
    numbers = np.array(column.values)
    if numbers.dtype.kind in "iu":
        return with_gaps(numbers[column.codes], column.codes < 0)
    if numbers.dtype.kind == "b" and (column.codes >= 0).all():
        return numbers[column.codes]
    if numbers.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex.")
    if all(type(value) is int for value in values) and values:
        if min(values) >= 0 and max(values) < 2**64:
            return with_gaps(np.array(values, np.uint64)[column.codes], column.codes < 0)
        if max(map(abs, values)) > sys.float_info.max or len(set(map(float, values))) < len(values):
            raise ValueError(
                f"{name} holds integers beyond 64 bits, which floats cannot tell apart. Subtract "
                "a constant from them, or convert them to text if they are ids."
            )
    return np.array([*values, np.nan], np.float64)[column.codes]


def with_gaps(integers: Array, missing: Array) -> Array:
    """Mask the missing cells, if any. NaN would need float64, which may not hold the rest."""
    return np.ma.MaskedArray(integers, missing) if missing.any() else integers


def has_zone(moment: object) -> bool:
    return isinstance(moment, datetime.datetime) and moment.tzinfo is not None


def without_zone(moment: datetime.date) -> datetime.date:
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


def kind_of(column: Column) -> Kind:
    if isinstance(column, Coded):
        return Kind.CATEGORY
    return {"M": Kind.TIME, "m": Kind.DURATION}.get(column.dtype.kind, Kind.NUMBER)


def measure_from(origin: float, column: Array) -> Array:
    """Return `column - origin` in float64, times in seconds, with no digit lost beforehand."""
    if isinstance(column, np.ma.MaskedArray):
        return np.where(column.mask, np.nan, measure_from(origin, column.data))
    if column.dtype.kind in "mM":
        column = np.asarray(column)
        seconds = column.astype(f"{column.dtype.kind}8[s]")
        return (seconds.view(np.int64) - origin) + (column - seconds) / np.timedelta64(1, "s")
    rounded = column.astype(np.float64)
    if _is_wide(column):
        low = column & column.dtype.type(0xFFFFFFFF)
        exact = ((column - low).astype(np.float64) - origin) + low
        return np.where(np.abs(rounded) < EXACT_INTEGERS, rounded - origin, exact)
    return rounded - origin


def _is_wide(column: Array) -> bool:
    """Whether it has integers that float64 may not hold."""
    return (
        column.dtype.kind in "iu"
        and column.itemsize == 8
        and max(int(column.max(initial=0)), -int(column.min(initial=0))) >= EXACT_INTEGERS
    )


def choose_origin(column: Array) -> float:
    """Return a value near the column's own if float64 needs one to hold them, else 0."""
    if column.dtype.kind not in "mM" and not _is_wide(np.asarray(column)):
        return 0.0
    values = measure_from(0.0, column)
    values = values[~np.isnan(values)]
    middle = float(np.floor(np.median(values))) if len(values) else 0.0
    return middle if column.dtype.kind == "M" or abs(middle) >= EXACT_INTEGERS else 0.0
