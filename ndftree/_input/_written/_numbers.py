"""Reads numbers as people write them: grouped, with a decimal comma, a currency or a unit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._utils._typing import Array
from .._categories import LEAST_ROWS_TO_NAME
from ._cells import MANY_VALUES, Cells, distinct, extract, matches

# Stands for a unit that a model does not know, so that any will do.
UNSTATED = "?"
_BOOLEAN = "(?i:true|false)"
_SPACES = " \u00a0\u202f\u2009"
_GROUPS = _SPACES + "'\u2019"
_DASH = "[-\u2013\u2014]"
# Other letters before a number make a code, such as A12 or SKU 7.
_CURRENCY = (
    r"[A-Z]{0,3}\p{Sc}|Rs\.?|Rp|RM|kr\.?|Fr\.|AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK"
    "|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PKR|PLN|QAR|RMB|RON"
    "|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
_UNIT = r"(?:sq\.? )?[\pL\p{Sc}%‰°℃℉/][\pL\p{Sc}%°/²³.]*|[a-zµ/]*m[23]"
_BEFORE, _AFTER = f"[-+\u2212({_SPACES}]*", f"[-\u2212){_SPACES}]*"
_QUANTITY = (
    rf"(?P<head>{_BEFORE}(?:{_CURRENCY})?{_BEFORE})"
    rf"(?P<digits>(?:\d(?:[\d.,{_GROUPS}]*[\d.,])?|[.,]\d+)(?:[eE][-+]?\d+)?)"
    rf"(?P<tail>{_AFTER}(?:{_UNIT})?{_AFTER})"
)
# Accountants write a whole amount as "12,-", and zero as "$ -".
_DASHES = {
    rf"(\d[.,]){_DASH}": r"\100",
    rf"^({_CURRENCY})[{_SPACES}]*{_DASH}$": r"\1 0",
    rf"^{_DASH}[{_SPACES}]*({_CURRENCY})$": r"0 \1",
}
# East Asian keyboards type digits and signs in full width.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
# Seats, house numbers and places in a race
_CODE = r"\d+([A-Za-z]|st|nd|rd|th)"
# With more, they are words, as in addresses.
_MOST_MIXED_UNITS = 5
_MOST_STRAY_WORDS = 3


def _number_pattern(decimal: str) -> str:
    groups = _GROUPS + ("," if decimal == "." else ".")
    indian = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+{indian})"
    return rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


def is_currency(unit: str) -> bool:
    return bool(matches(pa.array([unit]), _CURRENCY)[0])


class _NumberParts(NamedTuple):
    """Each text's digits, its unit, and its sign, which is 0 if it is no number."""

    digits: Any
    units: Array
    signs: Array


class Numbers:
    """A column of text, taken as numbers. The masks are those of its `cells`."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self._plain_values: dict[str, Array | None] = {}

    def plain(self, decimal: str) -> Array | None:
        """Return the values if all are bare numbers that float64 holds, which takes little time."""
        if decimal not in self._plain_values:
            values = None
            has_points = decimal == "," and self.cells.may_hold(".")
            if not has_points and (cast := self.cells.cast(pa.float64(), decimal)) is not None:
                values = cast.to_numpy(zero_copy_only=False)
                if np.fmax.reduce(np.abs(values), initial=0) >= 2**53:
                    values = None
            self._plain_values[decimal] = values
        return self._plain_values[decimal]

    @cached_property
    def _parts(self) -> _NumberParts:
        texts = self.cells.texts
        if self.cells.matches(".*[\uff00-\uffef].*").any():
            texts = pa.array([text.translate(_NARROW) for text in texts.to_pylist()], texts.type)
        for pattern, replacement in _DASHES.items():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        parts = extract(texts, _QUANTITY)
        empty = pa.scalar("", texts.type)
        frames, codes = distinct(pc.binary_join_element_wise(parts["head"], parts["tail"], empty))
        frames = [frame.replace("\u2212", "-") for frame in frames.to_pylist()]
        signs = np.array([_SIGNS.get(re.sub(r"[^-+()]", "", frame), 0) for frame in frames])
        # A word's plural is the same unit.
        units = [re.sub(r"[-+()\s]|(?<=[a-z]{2})(?<!bp)s$", "", frame) for frame in frames]
        is_valid = parts["digits"].is_valid().to_numpy(zero_copy_only=False)
        digits = parts["digits"].fill_null("")
        return _NumberParts(digits, np.array(units, object)[codes], signs[codes] * is_valid)

    @cached_property
    def _fits(self) -> dict[str, Array]:
        digits, _, signs = self._parts
        return {mark: matches(digits, _number_pattern(mark)) & (signs != 0) for mark in ".,"}

    def look_numeric(self) -> bool:
        """Whether most cells do, so that one stray word does not turn numbers into categories."""
        cells = self.cells
        _, units, signs = self._parts
        is_quantity = signs != 0
        is_number = is_quantity & matches(pa.array(units, pa.string()), f"|%|{_CURRENCY}")
        if cells.are_mostly(is_number) or cells.are_many(is_number):
            return True
        n_units = len(set(units[is_quantity]))
        is_uniform = n_units == 1 and cells.are_all(is_quantity)
        if cells.are_mostly(cells.matches(_CODE)):
            return is_uniform and cells.are_varied
        is_mixed = n_units <= _MOST_MIXED_UNITS and cells.are_mostly(is_quantity)
        return is_uniform or (is_mixed and cells.are_varied)

    @property
    def is_word(self) -> Array:
        """Marks the texts that are neither missing nor a number, with or without a unit."""
        return self.cells.is_known & (self._parts.signs == 0)

    def have_stray_words(self) -> bool:
        return bool(0 < self.is_word.sum() <= _MOST_STRAY_WORDS)

    def have_units(self) -> bool:
        return self.cells.are_many(self._parts.units != "")

    def mix_units(self) -> bool:
        return self.plain(".") is None and len(set(self._parts.units) - {""}) > 1

    def are_boolean(self) -> bool:
        is_boolean = self.cells.matches(_BOOLEAN)
        return bool(is_boolean.any()) and self.cells.are_mostly(is_boolean)

    def are_codes(self) -> bool:
        """Whether two values differ only in their zeros, as 01 and 1 or 3.1 and 3.10 do.

        So are versions such as 1.2.3, if there are more than slips would give.
        """
        cells = self.cells
        if self.plain(".") is None:
            is_version = cells.matches(r"\d+(\.\d+){2,}") & ~self._fits[","]
            if is_version.sum() > _MOST_STRAY_WORDS:
                return True
        if pc.any(pc.match_substring_regex(cells.column, r"^\s*0\d")).as_py():
            texts = cells.texts.filter(cells.is_known).unique()
            is_whole = cells.are_all(cells.matches(r"\d+"))
            return is_whole and len(pc.ascii_ltrim(texts, "0").unique()) < len(texts)
        # A column of many numbers may just be written unevenly.
        if len(cells.column.slice(0, 20 * MANY_VALUES).unique()) >= MANY_VALUES or cells.are_varied:
            return False
        texts = cells.texts.filter(cells.is_known).unique()
        have_points = cells.are_all(cells.matches(r"\d+\.\d+"))
        return have_points and len(pc.ascii_rtrim(texts, "0").unique()) < len(texts)

    def count_evidence(self, decimal: str) -> int:
        """Count the texts that are numbers with this decimal mark alone."""
        return int(np.sum(self._fits[decimal] & ~self._fits["," if decimal == "." else "."]))

    @cached_property
    def is_open(self) -> Array:
        """Marks the texts that are one number with a decimal point, and another with a comma."""
        return self._fits["."] & self._fits[","] & matches(self._parts.digits, ".*[.,].*")

    def check_unambiguous(self, delimiter: str | None) -> None:
        cells, is_open = self.cells, self.is_open
        if delimiter in (",", " "):
            # Where the point groups thousands, spreadsheets seldom part cells with commas. But
            # money has three decimals more seldom still.
            is_open = is_open & cells.matches(f".*(,|{_CURRENCY}).*")
        if delimiter != ";":
            # After these signs, a comma groups thousands.
            is_open = is_open & ~cells.matches(r"[-+( ]*[$£¥₹][^.]*")
        if is_open.any():
            problem = f"may have a decimal or a thousands mark: {cells.ask_for('decimal')}"
            cells.refuse(is_open, problem)

    def read(self, decimal: str, unit: str | None, advice: str) -> tuple[Any, str | None]:
        """Return the values, and their unit. `unit` is that of earlier rows, if they showed it."""
        if not unit and (values := self.plain(decimal)) is not None:
            return values, "" if unit is not None or (np.abs(values) > 0).any() else None
        cells, is_known = self.cells, self.cells.is_known
        if self.are_boolean():
            if (is_wrong := is_known & ~cells.matches(_BOOLEAN)).any():
                cells.refuse(is_wrong, f"is neither true nor false{advice}")
            return np.where(is_known, cells.matches("(?i:true)"), np.nan)[cells.codes], unit
        if (is_wrong := is_known & ~self._fits[decimal]).any():
            cells.refuse(
                is_wrong, f"is not a plain number with the decimal mark {decimal!r}{advice}"
            )
        digits, _, signs = self._parts
        digits = pc.if_else(is_known, digits, pa.scalar(None, digits.type))
        groups = f"[{_GROUPS}{',' if decimal == '.' else '.'}]"
        digits = pc.replace_substring(pc.replace_substring_regex(digits, groups, ""), ",", ".")
        values = signs * digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if np.isinf(values).any():
            cells.refuse(np.isinf(values), "is too large")
        unit = self._check_unit(np.abs(values) > 0, unit, advice)
        is_wide = 2**53 < np.abs(values[is_known]).max(initial=0) < 2**63
        if is_wide and cells.are_all(cells.matches(r"[-+]?\d+")):
            whole = pc.multiply(digits.cast(pa.int64()), signs)
            return pd.array(whole.to_pylist(), "Int64")[cells.codes], unit
        return values[cells.codes], unit

    def commonest_unit(self) -> str:
        """Return the commonest of the texts' units, or "" if none has one."""
        if self.plain(".") is not None:
            return ""
        _, units, signs = self._parts
        counts = Counter(units[(signs != 0) & (units != "")].tolist())
        return max(counts, key=counts.__getitem__, default="")

    def _check_unit(self, is_sized: Array, unit: str | None, advice: str) -> str | None:
        """Return the one unit of the numbers, or refuse them. Zero needs none."""
        units = self._parts.units
        is_shown = is_sized | (self.cells.is_known & (units != ""))
        if unit is None and is_shown.any():
            unit = Counter(units[is_shown].tolist()).most_common(1)[0][0]
        if (is_wrong := is_shown & (units != unit)).any():
            found, usual = name_unit(units[self.cells.first(is_wrong)]), name_unit(unit or "")
            self.cells.refuse(is_wrong, f"has {found}, but other cells have {usual}{advice}")
        return unit


def unit_to_store(values: Any, unit: str | None) -> str | None:
    """Return the unit if enough cells have it. A model must not name that of "12 Larkhill"."""
    if unit == "":
        return unit
    # Any cell but a zero has the unit.
    n_cells = np.count_nonzero(pd.Series(values).fillna(0))
    return unit if n_cells >= LEAST_ROWS_TO_NAME else UNSTATED


def expected_unit(found: str, fitted: str) -> str:
    """Return the unit that later cells must have, given the one that they show.

    A unit may be left out, and a currency added. But 5% without its sign may be 0.05.
    """
    if fitted == UNSTATED or (found and not fitted and is_currency(found)):
        return found
    return fitted if found or fitted == "%" else ""


def name_unit(unit: str) -> str:
    return f"the unit {unit!r}" if unit else "no unit"


def shown_decimal(columns: Sequence[Numbers]) -> str | None:
    """Return the decimal mark that most cells show, or None if none shows one."""
    columns = [numbers for numbers in columns if numbers.cells.may_hold(".,")]
    if not columns:
        return None
    # The first rows nearly always tell.
    heads = pa.concat_arrays([numbers.cells.column[:20] for numbers in columns[:100]])
    for sample in ([Numbers(replace(columns[0].cells, column=heads))], columns):
        points = sum(numbers.count_evidence(".") for numbers in sample)
        commas = sum(numbers.count_evidence(",") for numbers in sample)
        if points or commas:
            return "." if points >= commas else ","
    return None


def find_decimal(
    columns: Sequence[Numbers], delimiter: str | None, usual: str | None
) -> str | None:
    """Return the mark that the cells show, else the `usual` one, or None if they hold no mark."""
    if shown := shown_decimal(columns):
        return shown
    columns = [numbers for numbers in columns if numbers.cells.may_hold(".,")]
    if not any(numbers.is_open.any() for numbers in columns):
        return None
    if usual is None:
        for numbers in columns:
            numbers.check_unambiguous(delimiter)
    return usual or "."
