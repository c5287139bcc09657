"""Reads the columns of text or mixed objects in a data frame or an array."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._utils._typing import Array
from .._columns import Coded, Column, Instants, Kind
from .._frames import read_series
from .._spelling import Spelling
from .._table import CONTENTS, ColumnTable
from ._cells import MANY_VALUES, Cells
from ._dates import Dates
from ._kinds import guess_kind
from ._numbers import Numbers, expected_unit, find_decimal, shown_decimal, unit_to_store

_ADVICE = "; correct it, or if the column holds codes name it in categorical_features"
_MOST_SCREENED = 1000


class FrameCells(Cells):
    """The cells of a table in memory. Its `name` is what an error calls the column."""

    def describe(self, mask: Array) -> str:
        row = mask[self.codes].argmax()
        return f"{self.name}, row {row}: {self.texts[self.codes[row]].as_py()[:60]!r}"


def read_training_texts(
    table: ColumnTable, texts: Mapping[int, Coded]
) -> dict[int, tuple[Column, Spelling]]:
    """Return those of some columns that hold numbers or times, each with its spelling."""
    numeric: dict[int, Numbers] = {}
    found: dict[int, tuple[Column, Spelling]] = {}
    for index, column in texts.items():
        if _are_evidently_categories(column):
            continue
        cells = _cells_of(column, table.describe(index))
        numbers, dates = Numbers(cells), Dates(cells)
        kind = guess_kind(numbers, dates)
        if kind == Kind.NUMBER and not _are_codes(numbers):
            numeric[index] = numbers
        elif kind in (Kind.TIME, Kind.DURATION):
            try:
                found[index] = _read_training_times(dates, kind)
            except ValueError:
                if cells.are_varied:
                    raise

    decimal = shown_decimal(list(numeric.values()))
    if numeric and decimal is None and any(map(_has_fractions, table.columns)):
        decimal = "."  # as in the columns that are numbers already
    for index, numbers in numeric.items():
        try:
            found[index] = _read_training_numbers(texts[index], numbers, decimal)
        except ValueError:
            if not _serve_as_categories(numbers):
                raise
    return found


def _read_training_numbers(
    column: Coded, numbers: Numbers, decimal: str | None
) -> tuple[Column, Spelling]:
    numbers, mark = _prepare_numbers(column, numbers, decimal, numbers.commonest_unit())
    values, unit = numbers.read(mark or ".", None, _ADVICE)
    stored_unit = unit_to_store(values, unit) if unit else None
    return _as_column(values), Spelling(Kind.NUMBER, mark, stored_unit)


def _read_training_times(dates: Dates, kind: Kind) -> tuple[Column, Spelling]:
    if kind == Kind.DURATION:
        return dates.durations(_ADVICE), Spelling(kind)
    values, form = dates.read(None, False, _ADVICE)
    has_zone = dates.have_zone(form)
    spelling = Spelling(kind, date_format=form, has_zone=has_zone)
    return Instants.of(values, dates.find_zone(values)) if has_zone else values, spelling


def _serve_as_categories(numbers: Numbers) -> bool:
    """Whether a column that cannot be read as numbers, such as 2, 4 and "more", is categories.

    Its values must be few, or else repeat so often that a model learns each. One with many values
    and a stray word is better corrected.
    """
    cells = numbers.cells
    return not cells.are_varied or (cells.repeat_often and not numbers.have_stray_words())


def read_later_text(
    table: ColumnTable, index: int, column: Coded, fitted: Spelling, middle_year: int | None
) -> Column:
    """Read a column as the numbers or times that it held in training."""
    cells = _cells_of(column, table.describe(index))
    advice = f"; the column held {CONTENTS[fitted.kind]} when the model was fitted"
    if fitted.kind == Kind.DURATION:
        return Dates(cells).durations(advice)
    if fitted.kind == Kind.TIME:
        dates = Dates(cells, middle_year)
        values, _ = dates.read(fitted.date_format, fitted.date_format is not None, advice)
        has_zone = fitted.has_zone is not None and dates.have_zone(fitted.date_format)
        return values.view(Instants) if has_zone else values
    numbers = Numbers(cells)
    unit = expected_unit(numbers.commonest_unit(), fitted.unit or "")
    numbers, mark = _prepare_numbers(column, numbers, fitted.decimal, fitted.unit or "")
    return _as_column(numbers.read(mark or ".", unit, advice)[0])


def _prepare_numbers(
    column: Coded, numbers: Numbers, usual: str | None, unit: str
) -> tuple[Numbers, str | None]:
    """Return the cells to read, and their decimal mark.

    A unit that has lost its number is missing. Real numbers among the text are given its mark.
    """
    name = numbers.cells.name
    if unit and any(is_bare := [str(value).strip() == unit for value in column.values]):
        column = _blanked(column, is_bare)
        numbers = Numbers(_cells_of(column, name))
    is_real = [not isinstance(value, str) and isinstance(value, Number) for value in column.values]
    if not any(is_real):
        return numbers, _find_decimal(numbers, usual)
    mark = _find_decimal(Numbers(_cells_of(_blanked(column, is_real), name)), usual)
    return Numbers(_cells_of(column, name, mark)) if mark == "," else numbers, mark


def _blanked(column: Coded, is_blank: list[bool]) -> Coded:
    values = ["" if blank else value for value, blank in zip(column.values, is_blank, strict=True)]
    return replace(column, values=values)


def _find_decimal(numbers: Numbers, usual: str | None) -> str | None:
    if usual != "," and numbers.plain(".") is not None:
        return "." if numbers.cells.may_hold(".") else None
    return find_decimal([numbers], ",", usual)


def _cells_of(column: Coded, name: str, decimal: str = ".") -> Cells:
    texts = pa.array([*(_spell(value, decimal) for value in column.values), b""], pa.large_string())
    rows = np.where(column.codes < 0, len(column.values), column.codes)
    return FrameCells.of("X", name, texts.take(rows), np.arange(len(rows)), "row")


def _spell(value: Any, decimal: str) -> bytes:
    """Return a cell as valid UTF-8."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif not isinstance(value, str):
        value = str(value).replace(".", decimal)
    return value.encode(errors="replace")


def _as_column(values: Any) -> Column:
    """Return what `Numbers.read` gave as a column. Wide integers come as an array of pandas."""
    return values if isinstance(values, np.ndarray) else read_series(pd.Series(values), "X")


def _are_evidently_categories(column: Coded) -> bool:
    """Judge a column of very many values by some of them, which saves much time on ids."""
    if len(column.values) <= _MOST_SCREENED:
        return False
    some = column.values[:: len(column.values) // _MOST_SCREENED]
    cells = _cells_of(Coded(np.arange(len(some)), some), "")
    return guess_kind(Numbers(cells), Dates(cells)) == Kind.CATEGORY


def _are_codes(numbers: Numbers) -> bool:
    """Whether too many different words stand among the numbers to be slips, as in 250 and V27."""
    if numbers.plain(".") is not None:
        return False
    is_code = numbers.is_word & numbers.cells.matches(r"\pL.*")
    return bool(is_code.sum() >= MANY_VALUES)


def _has_fractions(column: Column) -> bool:
    if isinstance(column, Coded) or column.dtype.kind != "f":
        return False
    return bool((np.floor(column) < column).any())
