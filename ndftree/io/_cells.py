"""Turns a column of text into numbers, dates or categories, and never guesses in silence."""

import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._input import Kind
from .._utils._typing import Array
from ._errors import FileError, option

_MISSING = pa.array(
    [
        "",
        "?",
        "-",
        "\u2013",
        "\u2014",
        ".",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "nan",
        "null",
        "none",
        "<na>",
        "nat",
    ]
)
_BOOLEAN = "(?i:true|false)"
_SIGN = "[-+\u2212]?"
_SPACES = " \u00a0\u202f'\u2019"
# Also with units, currencies and any grouping: what a person would call a number.
_NUMBER_LIKE = (
    rf"(\(|{_SIGN})[$€£¥]? ?{_SIGN}(\d[\d.,{_SPACES}]*|[.,]\d+)([eE][-+]?\d+)? ?[%$€£¥]?[-)]?"
)
_WITH_UNIT = r"-?\d+([.,]\d+)? ?[\pL°/]{1,5}"
_MANY_VALUES = 20
_ISO_DATE = r"\d{4}[-/.]\d\d[-/.]\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[-+]\d\d(:?\d\d)?)?)?"
_DATE_LIKE = (
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][A-Za-z]{3,9},?[- ]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d{1,2}, \d{4})([T ,].*)?"
)
_WITH_ZONE = r".*:\d\d(\.\d+)? ?[-+Z].*"
# pandas takes more, but misreads it: "1,5 h" as 15 hours, and the month "P1M" as a minute.
_DURATION = (
    r"-?(\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?(\d+(\.\d+)? ?[a-zA-Z]+ ?)+"
    r"|-?P(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?"
)


def _number_pattern(decimal: str) -> str:
    groups = _SPACES + ("," if decimal == "." else ".")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)"
    return rf"{_SIGN}({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Cells:
    """One column. Each distinct text is looked at once."""

    path: Path
    name: str
    # The distinct texts without outer spaces, and each row's position among them.
    texts: Any
    codes: Array
    # Where each row is in the file, and what that counts.
    places: Array
    unit: str

    @classmethod
    def of(cls, path: Path, name: str, column: Any, places: Array, unit: str) -> "Cells":
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_null(column, nan_is_null=True), None, column)
        column = column.cast(pa.large_string()).fill_null("")
        distinct = pc.unique(column)
        codes = pc.index_in(column, distinct).to_numpy()
        return cls(path, name, pc.utf8_trim_whitespace(distinct), codes, places, unit)

    def _matches(self, pattern: str) -> Array:
        return pc.match_substring_regex(self.texts, f"^({pattern})$").to_numpy(zero_copy_only=False)

    @cached_property
    def _is_known(self) -> Array:
        return ~pc.is_in(pc.utf8_lower(self.texts), _MISSING).to_numpy(zero_copy_only=False)

    def _is_mostly(self, pattern: str) -> bool:
        counts = np.bincount(self.codes, minlength=len(self.texts)) * self._is_known
        return bool(2 * counts[self._matches(pattern)].sum() >= counts.sum())

    def refuse(self, is_wrong: Array, problem: str) -> NoReturn:
        row = is_wrong[self.codes].argmax()
        text = self.texts[self.codes[row]].as_py()
        raise FileError(
            f"{self.path}, {self.unit} {self.places[row]}, column {self.name!r}: {text[:60]!r} "
            f"{problem}."
        )

    def guess_kind(self, date_format: str | None) -> Kind:
        """One stray word must not turn numbers into categories, so the majority decides."""
        if self._is_known.any() and (self._is_mostly(_DATE_LIKE) or self._fits(date_format)):
            return Kind.TIME
        if self.looks_numeric() or self._is_mostly(_BOOLEAN):
            return Kind.NUMBER
        if self._has_many(_WITH_UNIT):
            warnings.warn(
                f"{self.path}: column {self.name!r} is read as categories, since its numbers have "
                "units. Remove those if it holds measurements.",
                stacklevel=1,
            )
        return Kind.CATEGORY

    def looks_numeric(self) -> bool:
        return self._is_mostly(_NUMBER_LIKE) or self._has_many(_NUMBER_LIKE)

    def _has_many(self, pattern: str) -> bool:
        count = self._matches(pattern).sum()
        return bool(count >= _MANY_VALUES and 2 * count >= self._is_known.sum())

    def _fits(self, date_format: str | None) -> bool:
        return bool(date_format and self._moments(date_format).notna()[self._is_known].all())

    def _moments(self, date_format: str | None) -> Any:
        texts = pd.Series(self.texts.to_pylist(), dtype=object)
        dashed = pc.replace_substring_regex(self.texts, r"^(\d+).(\d+).", r"\1-\2-")
        plain = pd.Series(dashed.to_pylist(), dtype=object).where(self._matches(_ISO_DATE))
        # In one call, pandas 2.2 would give a time without a zone that of the cell before.
        has_zone = self._matches(_WITH_ZONE)
        parse = partial(pd.to_datetime, utc=True, errors="coerce")
        moments = pd.concat([parse(plain[own], format="ISO8601") for own in (has_zone, ~has_zone)])
        moments = moments.sort_index()
        if date_format is None:
            return moments
        # Whatever the format, pandas reads these two words as the present.
        return parse(texts.mask(self._matches("now|today")), format=date_format).fillna(moments)

    @cached_property
    def _is_number(self) -> dict[str, Array]:
        return {decimal: self._matches(_number_pattern(decimal)) for decimal in ".,"}

    def count_evidence(self, decimal: str) -> int:
        """Count the texts that are numbers with this decimal mark alone."""
        return int(
            np.sum(self._is_number[decimal] & ~self._is_number["," if decimal == "." else "."])
        )

    def check_unambiguous(self, marks: str) -> None:
        is_open = self._is_number["."] & self._is_number[","] & self._matches(f".*[{marks}].*")
        if is_open.any():
            self.refuse(is_open, f"may have a decimal or a thousands mark: set {option('decimal')}")

    def numbers(self, decimal: str, advice: str) -> Any:
        is_boolean, is_known = self._matches(_BOOLEAN), self._is_known
        if is_boolean.any() and self._is_mostly(_BOOLEAN):
            if (is_wrong := is_known & ~is_boolean).any():
                self.refuse(is_wrong, f"is neither true nor false{advice}")
            return np.where(is_known, self._matches("(?i:true)"), np.nan)[self.codes]
        if (is_wrong := is_known & ~self._is_number[decimal]).any():
            self.refuse(
                is_wrong, f"is not a plain number with the decimal mark {decimal!r}{advice}"
            )
        plain = pc.if_else(is_known, self.texts, pa.scalar(None, self.texts.type))
        plain = pc.replace_substring_regex(
            plain, rf"^\+|[{_SPACES}{',' if decimal == '.' else '.'}]", ""
        )
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "\u2212", "-")
        values = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if np.isinf(values).any():
            self.refuse(np.isinf(values), "is too large")
        if (
            2**53 < np.abs(values[is_known]).max(initial=0) < 2**63
            and self._matches(r"[-+]?\d+")[is_known].all()
        ):
            return pd.array(plain.cast(pa.int64()).to_pylist(), "Int64")[self.codes]
        return values[self.codes]

    def dates(self, date_format: str | None, advice: str) -> Array:
        moments = self._moments(date_format)
        if (is_wrong := self._is_known & moments.isna().to_numpy()).any():
            form = date_format or f"2024-12-31, and others need {option('date_format')}"
            self.refuse(is_wrong, f"is not a date of the form {form}{advice}")
        return moments.dt.tz_localize(None).to_numpy()[self.codes]

    def durations(self) -> Array:
        texts = pd.Series(self.texts.to_pylist(), dtype=object)
        spans = pd.to_timedelta(texts.where(self._matches(_DURATION)), errors="coerce")
        if (is_wrong := self._is_known & spans.isna().to_numpy()).any():
            self.refuse(is_wrong, "is not a duration such as 01:30:00 or 2 days")
        return spans.to_numpy()[self.codes]

    def categories(self) -> Any:
        """Only an empty cell is missing, since NA may be a country."""
        # Many versions of Arrow's utf8_normalize give NFD when asked for NFC.
        normal = (unicodedata.normalize("NFC", text) for text in self.texts.to_pylist())
        return pd.Categorical([text or None for text in normal])[self.codes]


def find_decimal(columns: Iterable[Cells], delimiter: str) -> str | None:
    """Return the mark that the cells show, or None if they are the same with either."""
    columns = list(columns)
    points, commas = (sum(cells.count_evidence(mark) for cells in columns) for mark in ".,")
    if points or commas:
        return "." if points >= commas else ","
    for cells in columns:
        # Where the point groups thousands, spreadsheets do not part cells with commas.
        cells.check_unambiguous("," if delimiter == "," else ".,")
    return None
