"""Turns columns of text into numbers, dates or categories, and remembers how they were spelt."""

import re
import unicodedata
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .._format._state import State, reading, require
from .._input import Kind, are_nearly_distinct
from .._input._written._cells import Cells
from .._input._written._dates import Dates
from .._input._written._kinds import guess_kind
from .._input._written._numbers import Numbers, find_decimal, is_currency, name_unit
from ._errors import FileError, option
from ._source import Options

_ADVICE = f"; correct it, leave the column out, or if it holds codes use {option('categorical')}"
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u2013\u2014", "''--")


@dataclass
class Spelling:
    """What one file showed of how it is written, which a later file may be too short to show."""

    decimal: str | None = None
    # The decimal mark holds only for files that have this delimiter.
    delimiter: str | None = None
    # By column. A column of bare numbers has the unit "".
    units: dict[str, str] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)

    def pack(self) -> State:
        units = {name: unit for name, unit in self.units.items() if unit}
        return {key: value for key, value in (vars(self) | {"units": units}).items() if value}

    @classmethod
    def unpack(cls, state: State) -> "Spelling":
        with reading("The model's file"):
            own = cls(**state)
            texts = [*own.units.values(), *own.date_formats.values()]
            is_valid = own.decimal in (None, ".", ",") and all(type(text) is str for text in texts)
            require(is_valid, "its columns' spelling is invalid")
        return own


def loosely(text: str) -> str:
    """Return what is left of a category without the slips of typing."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    return re.sub(r"\s+|(?<=\w)\.\s*$", "", plain)


class Converter:
    """Converts one file, block after block. What a block shows holds for the later ones."""

    def __init__(self, options: Options, delimiter: str | None) -> None:
        self._options, self.found = options, Spelling(options.decimal, delimiter)
        self._fitted, self._is_plain = Spelling(), options.decimal is None

    def expect(self, fitted: Spelling, names: Mapping[str, str]) -> None:
        """Apply what a model learned. `names` gives the model's name for each of the file's."""
        formats = fitted.date_formats
        self._fitted = Spelling(
            fitted.decimal if fitted.delimiter == self.found.delimiter else None,
            units={own: fitted.units.get(name, "") for own, name in names.items()},
            date_formats={own: formats[name] for own, name in names.items() if name in formats},
        )

    def learned(self) -> Spelling:
        """Leave out the decimal mark where a later file would be read by it anyway."""
        found = self.found
        if found.decimal is None or (
            self._is_plain and (found.decimal, found.delimiter) == (".", ",")
        ):
            return Spelling(None, None, found.units, found.date_formats)
        return found

    def convert(self, columns: list[tuple[Cells, Kind | None]]) -> dict[str, Any]:
        """Convert each column to a given kind, or to the one that it shows."""
        each, values = [], {}
        for cells, given in columns:
            numbers, dates = Numbers(cells), Dates(cells)
            kind = guess_kind(numbers, dates, self._options.date_format) if given is None else given
            each.append((kind, numbers, dates, _ADVICE if given is None else ""))
        if self.found.decimal is None:
            numeric = [numbers for kind, numbers, *_ in each if kind == Kind.NUMBER]
            self.found.decimal = find_decimal(numeric, self.found.delimiter, self._fitted.decimal)
        for kind, numbers, dates, advice in each:
            name = numbers.cells.name
            if kind == Kind.NUMBER:
                values[name] = self._numbers(numbers, advice)
            elif kind == Kind.TIME:
                values[name] = self._dates(dates, advice)
            elif kind == Kind.DURATION:
                values[name] = dates.durations(advice)
            else:
                values[name] = numbers.cells.categories()
                if advice:
                    check_categories(numbers.cells, values[name])
        return values

    def _numbers(self, numbers: Numbers, advice: str) -> Any:
        cells, decimal = numbers.cells, self.found.decimal or "."
        values, unit = numbers.read(decimal, self.found.units.get(cells.name), advice)
        self._is_plain = self._is_plain and not cells.may_hold(",")
        if unit is not None:
            self.note_unit(cells.path, cells.name, unit)
        return values

    def note_unit(self, path: object, name: str, unit: str) -> None:
        fitted, is_new = self._fitted.units.get(name, unit), name not in self.found.units
        self.found.units[name] = unit
        if unit == fitted or not is_new:
            return
        change = (
            f"{path}: column {name!r} has {name_unit(unit)}, but had {name_unit(fitted)} when the "
            "model was fitted"
        )
        # A spreadsheet turns 5% into 0.05 when it drops the sign, and a person into 5.
        if (unit and fitted) or "%" in (unit, fitted):
            raise FileError(f"{change}: write it as it was then.")
        if not is_currency(unit or fitted):
            warnings.warn(f"{change}. Its numbers are read as they are.", stacklevel=1)

    def _dates(self, dates: Dates, advice: str) -> Any:
        cells = dates.cells
        binding = self._options.date_format or self.found.date_formats.get(cells.name)
        fitted = self._fitted.date_formats.get(cells.name)
        values, form = dates.read(binding or fitted, binding is not None, advice)
        if form is not None:
            self.found.date_formats[cells.name] = form
            if fitted and not binding and form != fitted:
                warnings.warn(
                    f"{cells.path}: column {cells.name!r} is read as {form}, since it does not fit "
                    f"{fitted}, as it did when the model was fitted.",
                    stacklevel=1,
                )
        return pd.DatetimeIndex(values, tz="UTC") if dates.have_zone(form) else values


def check_categories(cells: Cells, values: Any) -> None:
    """Warn of a column that has become categories unasked, if that may be a mistake."""
    about, texts = f"{cells.path}: column {cells.name!r}", values.categories.tolist()
    if are_nearly_distinct(len(texts), int(values.notna().sum())):
        warnings.warn(
            f"{about} is read as categories, but nearly all its values differ, as {texts[0]!r:.40} "
            f"and {texts[1]!r:.40} do. So little can be learned from it: leave it out if it holds "
            "ids, or write it as plain numbers or dates.",
            stacklevel=1,
        )
    elif Numbers(cells).have_units():
        warnings.warn(
            f"{about} is read as categories, since its numbers have units that differ. Give them "
            "one unit if they are measurements.",
            stacklevel=1,
        )
    else:
        check_slips(about, texts)


def check_slips(about: str, texts: list[str]) -> None:
    seen: dict[str, str] = {}
    for text in texts:
        # A single letter's case often has a meaning.
        if len(text) > 1 and (other := seen.setdefault(loosely(text), text)) != text:
            warnings.warn(
                f"{about} has both {other!r:.40} and {text!r:.40}, which count as different.",
                stacklevel=1,
            )
            return
