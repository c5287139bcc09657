"""Turns columns of text into numbers, dates or categories, and remembers how they were spelt."""

import datetime
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ..._format._notes import FileSpelling
from ..._input import Kind, are_nearly_distinct
from ..._input._categories import LEAST_ROWS_TO_NAME, tidy
from ..._input._written._cells import Cells
from ..._input._written._dates import Dates
from ..._input._written._kinds import guess_kind
from ..._input._written._numbers import (
    UNSTATED,
    Numbers,
    expected_unit,
    find_decimal,
    name_unit,
    unit_to_store,
)
from .._errors import ColumnErrors, FileError, option
from ._source import Options

_ADVICE = (
    "Correct the cells, leave the column out, or if it holds codes name it in "
    f"{option('categorical')}."
)
# Amounts as websites shorten them.
_SHORTENED = r"[\d.,]+ ?([kKM]|bn)|\d+[.,]\d+ ?[mBGT]"
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u2013\u2014", "''--")


def loosely(text: str) -> str:
    """Return what is left of a category without the slips of typing."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    return re.sub(r"\s+|(?<=\w)\.\s*$", "", plain)


def without_bare_units(numbers: Numbers) -> Numbers:
    """Blank the units that have lost their number, as is done in a data frame."""
    cells = numbers.cells
    if not (unit := numbers.commonest_unit()) or cells.are_mostly(numbers.is_word):
        return numbers
    is_bare = pc.equal(pc.utf8_trim_whitespace(cells.column), unit)
    if not pc.any(is_bare).as_py():
        return numbers
    return Numbers(replace(cells, column=pc.if_else(is_bare, "", cells.column)))


class Converter:
    """Converts one file, block after block. What a block shows holds for the later ones."""

    def __init__(self, path: Path, options: Options, delimiter: str | None) -> None:
        self._path, self._options, self._delimiter = path, options, delimiter
        # A model can learn each of some measurements that repeat, whatever their units are.
        self.takes_mixed_units = False
        # What the file has shown so far. A column of bare numbers has the unit "".
        self._decimal = options.decimal
        self._units: dict[str, str] = {}
        self._date_formats: dict[str, str] = {}
        self._zones: dict[str, datetime.tzinfo] = {}
        self._is_plain = options.decimal is None
        self._unstated_units: dict[str, str] = {}
        # What a model expects, by this file's names.
        self._fitted = FileSpelling()
        self._middle_years: Mapping[str, int] = {}

    def expect(
        self, fitted: FileSpelling, names: Mapping[str, str], middle_years: Mapping[str, int]
    ) -> None:
        """Apply what a model learned. `names` gives the model's name for each of the file's."""
        self._middle_years = middle_years
        formats = fitted.date_formats
        self._fitted = FileSpelling(
            fitted.decimal if fitted.delimiter == self._delimiter else None,
            units={here: fitted.units.get(there, "") for here, there in names.items()},
            date_formats={
                here: formats[there] for here, there in names.items() if there in formats
            },
        )

    def learned(self) -> FileSpelling:
        """Return what a model is to store."""
        units = {name: unit for name, unit in (self._units | self._unstated_units).items() if unit}
        # A later file would be read by this decimal mark anyway.
        is_usual = self._is_plain and (self._decimal, self._delimiter) == (".", ",")
        if self._decimal is None or is_usual:
            return FileSpelling(None, None, units, self._date_formats)
        return FileSpelling(self._decimal, self._delimiter, units, self._date_formats)

    def convert(self, columns: list[tuple[Cells, Kind | None]]) -> dict[str, Any]:
        """Convert each column to a given kind, or to the one that it shows."""
        readers, values, mistakes = [], {}, dict[str, str]()
        date_format = self._options.date_format
        guessed = {cells.name for cells, given in columns if given is None}
        for cells, given in columns:
            numbers, dates = Numbers(cells), Dates(cells, self._middle_years.get(cells.name))
            with _collecting(mistakes, cells.name):
                kind = guess_kind(numbers, dates, date_format) if given is None else given
                readers.append((kind, numbers, dates))
        if self._decimal is None:
            self._find_decimal(
                [numbers for kind, numbers, _ in readers if kind == Kind.NUMBER], mistakes
            )
        for kind, numbers, dates in readers:
            name = numbers.cells.name
            with _collecting(mistakes, name):
                values[name] = self._read(kind, numbers, dates, name in guessed)
        if mistakes:
            raise ColumnErrors(self._path, mistakes, _ADVICE if guessed & set(mistakes) else "")
        return values

    def _find_decimal(self, columns: list[Numbers], mistakes: dict[str, str]) -> None:
        try:
            self._decimal = find_decimal(columns, self._delimiter, self._fitted.decimal)
        except FileError:
            for numbers in columns:
                with _collecting(mistakes, numbers.cells.name):
                    numbers.check_unambiguous(self._delimiter)

    def _read(self, kind: Kind, numbers: Numbers, dates: Dates, is_guessed: bool) -> Any:
        cells = numbers.cells
        if is_guessed and self._may_mix_units(kind, numbers):
            check_categories(cells, values := cells.categories())
            return values
        if kind == Kind.NUMBER:
            return self._numbers(numbers)
        if kind == Kind.TIME:
            return self._dates(dates)
        if kind == Kind.DURATION:
            return dates.durations("")
        values = cells.categories()
        if is_guessed:
            if cells.are_many(is_shortened := cells.matches(_SHORTENED)):
                cells.refuse(is_shortened, "looks like a shortened amount: write it in full")
            check_categories(cells, values)
        return values

    def _may_mix_units(self, kind: Kind, numbers: Numbers) -> bool:
        if not self.takes_mixed_units or kind in (Kind.TIME, Kind.DURATION):
            return False
        return numbers.mix_units() and numbers.have_units() and numbers.cells.repeat_often

    def _numbers(self, numbers: Numbers) -> Any:
        decimal = self._decimal or "."
        if numbers.plain(decimal) is None:
            numbers = without_bare_units(numbers)
        cells = numbers.cells
        values, unit = numbers.read(decimal, self._units.get(cells.name), "")
        self._is_plain = self._is_plain and not cells.may_hold(",")
        if unit_to_store(values, unit) == UNSTATED:
            self._unstated_units[cells.name] = UNSTATED
        if unit is not None:
            self.note_unit(cells.name, unit)
        return values

    def note_unit(self, name: str, unit: str) -> None:
        """Refuse a unit that changes the meaning of the numbers that a model has learned."""
        fitted, is_new = self._fitted.units.get(name, unit), name not in self._units
        self._units[name] = unit
        if is_new and unit != expected_unit(unit, fitted):
            raise FileError(
                f"{self._path}: column {name!r} has {name_unit(unit)}, but had "
                f"{name_unit(fitted)} when the model was fitted: write it as it was then."
            )

    def _dates(self, dates: Dates) -> Any:
        cells = dates.cells
        binding = self._options.date_format or self._date_formats.get(cells.name)
        fitted = self._fitted.date_formats.get(cells.name)
        values, form = dates.read(binding or fitted, binding is not None, "")
        if form is not None:
            self._date_formats[cells.name] = form
            if fitted and not binding and form != fitted:
                warnings.warn(
                    f"{cells.path}: column {cells.name!r} is read as {form}, since it does not fit "
                    f"{fitted}, as it did when the model was fitted.",
                    stacklevel=1,
                )
        if not dates.have_zone(form):
            return values
        if cells.name not in self._zones:
            self._zones[cells.name] = dates.find_zone(values)
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(self._zones[cells.name])


@contextmanager
def _collecting(mistakes: dict[str, str], name: str) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        mistakes.setdefault(name, str(error))


def check_categories(cells: Cells, values: Any) -> None:
    """Warn of a column that has become categories unasked, if that may be a mistake."""
    about, texts = f"{cells.path}: column {cells.name!r}", values.categories.tolist()
    if are_nearly_distinct(len(texts), int(values.notna().sum())):
        return  # the fit reads it as text, or says that it is of no use
    if Numbers(cells).have_units():
        warnings.warn(
            f"{about} is read as categories, since its numbers have units that differ. Give them "
            "one unit if they are measurements.",
            stacklevel=1,
        )
    else:
        # A model joins texts that look the same, and takes a rare spelling for a common one.
        counts = np.bincount(values.codes + 1, minlength=len(texts) + 1)[1:]
        common = [tidy(text) for text in compress(texts, counts >= LEAST_ROWS_TO_NAME)]
        if slip := find_slip(common):
            warnings.warn(f"{about} has {slip}, which count as different.", stacklevel=1)


def find_slip(texts: list[str]) -> str | None:
    """Name two texts that differ only by a slip of typing."""
    seen: dict[str, str] = {}
    for text in texts:
        # A single letter's case often has a meaning.
        if len(text) > 1 and (other := seen.setdefault(loosely(text), text)) != text:
            return f"both {other[:40]!r} and {text[:40]!r}"
    return None
