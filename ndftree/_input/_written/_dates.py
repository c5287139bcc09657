"""Reads dates, times of day and durations, where only one reading fits."""

import datetime
import re
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._utils._typing import Array
from .._zones import zone_with
from ._cells import Cells, distinct, extract, matches
from ._centuries import CenturyError, place_in_century

# The C library writes the year after the time.
_STAMP = (
    r"(?i)(?P<day>.*?)(?:(?:^|t|[ ,_:]+(?:at )?)"
    r"(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[ap]\.?m\.?)?|\pZ?[ap]m))"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:[-+]\d\d?(?::?\d\d)?)?)(?P<year> \d{4})?)?"
)
_CLOCK = r"(?i)(?P<h>\d+)(?::(?P<m>\d+)(?::(?P<s>[\d.]+))?)?\pZ?(?P<half>[ap]?).*"
_OFFSET = r"\pL*(?:(?P<sign>[-+])(?P<h>\d\d??):?(?P<m>\d\d)?)?"
_COMPACT = {r"^(\d{8})[T_ ]?(\d\d)(\d\d)(\d\d)": r"\1T\2:\3:\4", r"^(\d{8}T\d\d)(\d\d)": r"\1:\2"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *"
# Days that start with the year or name their month have one reading.
_PLAIN_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d(?:\d{4}|[-/]\d\d)"
    rf"|(?:\d+[-/. ]*)?{_MONTH}(?:[-/., ]*\d+){{1,2}}"
)
_PLAIN_FORMATS = [
    *("%Y %m %d", "%Y%m%d", "%Y %m", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y"),
    *("%d %B %Y", "%B %d %Y", "%Y %B %d", "%B %Y", "%d %b %y", "%b %d %y", "%d %B %y", "%B %d %y"),
]
# A version such as 1.2.10 is none.
_OPEN_DAY = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
_DATE_LIKE = (
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ][A-Za-z]{3,9},?[- ]\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d{1,2}, \d{4})([T ,].*)?"
)
_SPAN = r"\d+(\.\d+)? ?[a-zA-Z]+ ?"
# pandas takes more, but misreads it: "1,5 h" as 15 hours, and the month "P1M" as a minute.
_DURATION = (
    rf"-?(\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?({_SPAN})+"
    r"|-?P(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?"
)
_RECENT = r"(19|20)\d\d[-/.].*"
_SHORT_CLOCK = r"\d+:\d\d"


def _floats(parts: dict[str, Any], *names: str) -> list[Array]:
    """Return the named parts as numbers, with 0 for an absent one."""
    padded = (pc.ascii_lpad(parts[name].fill_null(""), 1, "0") for name in names)
    return [digits.cast(pa.float64()).to_numpy() for digits in padded]


def _is(texts: Any, pattern: str) -> Array:
    return matches(texts.fill_null(""), pattern)


def _minutes_ahead(zones: Any) -> Array:
    offset = extract(zones, _OFFSET)
    return np.dot([60, 1], _floats(offset, "h", "m")) * np.where(_is(offset["sign"], "-"), -1, 1)


def _time_of_day(clocks: Any, zones: Any) -> Array:
    """Return the time since midnight in UTC, or NaT where the clock is impossible."""
    parts = extract(pc.replace_substring(clocks, ",", "."), _CLOCK)
    hours, minutes, seconds = _floats(parts, "h", "m", "s")
    has_half = _is(parts["half"], ".")
    is_valid = (hours <= np.where(has_half, 12, 23)) & (minutes < 60) & (seconds < 60)
    hours = np.where(has_half, hours % 12 + 12 * _is(parts["half"], "[pP]"), hours)
    ahead = _minutes_ahead(zones)
    nanoseconds = np.round((60 * hours + minutes - ahead) * 60e9 + seconds * 1e9).astype("m8[ns]")
    return np.where(is_valid & (np.abs(ahead) < 24 * 60), nanoseconds, np.timedelta64("NaT", "ns"))


def _either(first: Array, second: Array) -> Array:
    return np.where(np.isnat(first), second, first)


class _DayParts(NamedTuple):
    """The distinct days, each text's position among them, and its time of day."""

    days: Any
    codes: Array
    times: Array


class Dates:
    """A column of text, taken as dates or times. The masks are those of its `cells`.

    A year of two digits lies within 50 years of `middle_year`, or else near the column's others.
    """

    def __init__(self, cells: Cells, middle_year: int | None = None) -> None:
        self.cells, self._middle_year = cells, middle_year

    def _parse(self, texts: Any, formats: Sequence[str]) -> Array:
        """Read each text by the first format that fits it, in UTC."""
        # Whatever the format, pandas reads these two words as the present.
        left = pd.Series(texts.to_pylist(), dtype=object)[~matches(texts, "|now|today")]
        moments = np.full(len(texts), "NaT", "M8[us]")
        is_short = np.zeros(len(texts), bool)
        for form in formats:
            if len(left):
                found = pd.to_datetime(left, format=form, utc=True, errors="coerce").dropna()
                moments[found.index] = found.dt.tz_localize(None).to_numpy()
                is_short[found.index] = "%y" in form
                left = left.drop(found.index)
        if is_short.any():
            try:
                moments[is_short] = place_in_century(moments[is_short], self._middle_year)
            except CenturyError:
                problem = "may be in either century, as the column spans one: write years in full"
                self.cells.refuse(self.cells.is_known, problem)
        return moments

    def plain(self) -> Array | None:
        """Return the moments if all are in ISO 8601, which takes little time."""
        cast = self._timestamps
        return None if cast is None else cast.to_numpy(zero_copy_only=False)

    @cached_property
    def _timestamps(self) -> Any:
        for zone in (None, "UTC"):
            if (cast := self.cells.cast(pa.timestamp("us", zone))) is not None:
                return cast
        return None

    def have_zone(self, form: str | None) -> bool:
        """Return whether the times name their zone. It is an error if only some of them do."""
        if self._timestamps is not None:
            return self._timestamps.type.tz is not None
        cells = self.cells
        has_zone = _is(self._stamps["zone"], ".+")
        if form and "%z" in form.lower():
            has_zone = has_zone | ~np.isnat(self._parse(cells.texts, [form]))
        if has_zone.any() and not cells.are_all(has_zone):
            cells.refuse(cells.is_known & ~has_zone, "has no time zone, but other cells have one")
        return bool(has_zone.any())

    def find_zone(self, moments: Array) -> datetime.tzinfo:
        """Return the zone in which the rows' moments were written."""
        written = extract(self.cells.column, r".*\d:?\d\d(?:[.,]\d+)?\D*?(?P<zone>[-+][\d:]+)\s*")
        zones, codes = distinct(written["zone"])
        return zone_with(moments, 60 * _minutes_ahead(zones)[codes])

    @cached_property
    def _stamps(self) -> dict[str, Any]:
        texts = self.cells.texts
        for pattern, replacement in _COMPACT.items():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return extract(texts, _STAMP)

    @cached_property
    def _parts(self) -> _DayParts:
        texts, parts = self.cells.texts, self._stamps
        days = pc.binary_join_element_wise(parts["day"], parts["year"], pa.scalar("", texts.type))
        return _DayParts(*distinct(days), _time_of_day(parts["clock"], parts["zone"]))

    def _with_times(self, days: Array) -> Array:
        return days[self._parts.codes] + self._times

    @cached_property
    def _times(self) -> Array:
        """Each text's time of day, in nanoseconds only where safe: they end in the year 2261."""
        times, coarse = self._parts.times, self._parts.times.astype("m8[us]")
        is_fine = (times > coarse).any() and self.cells.are_all(self.cells.matches(_RECENT))
        return times if is_fine else coarse

    @cached_property
    def _plain_days(self) -> Array:
        days = pc.replace_substring_regex(pc.utf8_lower(self._parts.days), _WEEKDAY, "")
        days = pc.replace_substring_regex(days, r"(\d)(?:st|nd|rd|th)\b|(sep)t\b", r"\1\2")
        is_plain = matches(days, _PLAIN_DAY)
        words = [" ".join(re.findall(r"\d+|[a-z]+", day)) for day in days.filter(is_plain).tolist()]
        moments = np.full(len(days), "NaT", "M8[us]")
        moments[is_plain] = self._parse(pa.array(words, pa.string()), _PLAIN_FORMATS)
        return self._with_times(moments)

    def _by_day(self, form: str) -> Array:
        return self._with_times(self._parse(self._parts.days, [form]))

    def _by_format(self, form: str) -> Array:
        """Read the texts by a format, which may be that of the day alone."""
        moments = self._by_day(form)
        if self._are_read(moments):
            return moments
        return _either(self._parse(self.cells.texts, [form]), moments)

    @cached_property
    def _readings(self) -> dict[str, Array]:
        """Read the column by each format that its first day of unknown order may have."""
        days = self._parts.days.filter(matches(self._parts.days, _OPEN_DAY))
        if not len(days):
            return {}
        _, mark, _, _, year = re.split(r"(\D)", days[0].as_py())
        orders = ["dmY", "mdY"] if len(year) == 4 else ["dmy", "mdy", "ymd"]
        formats = [mark.join(f"%{letter}" for letter in order) for order in orders]
        return {form: _either(self._by_day(form), self._plain_days) for form in formats}

    def _are_read(self, moments: Array) -> bool:
        return self.cells.are_all(~np.isnat(moments))

    def fit_format(self, form: str) -> bool:
        moments = self._by_format(form)
        return not np.isnat(moments).all() and self._are_read(_either(moments, self._plain_days))

    def _decide(self, is_read: Array, is_like: Array) -> bool:
        """Whether they are times. A few repeated values, some unreadable, are categories."""
        cells = self.cells
        return cells.are_all(is_read) or (cells.are_varied and cells.are_mostly(is_like))

    def look_like_dates(self) -> bool:
        cells = self.cells
        if cells.are_mostly(cells.matches(_DATE_LIKE)):
            return True
        if not cells.are_mostly(cells.matches(r".*\d.*\d.*") & ~cells.matches(r"\d+")):
            return False
        is_read = ~np.isnat(reduce(_either, self._readings.values(), self._plain_days))
        return self._decide(is_read, is_read)

    def read(self, form: str | None, is_binding: bool, advice: str) -> tuple[Array, str | None]:
        """Return the moments, and the format that they needed. `form` is tried before any other."""
        cells = self.cells
        if form is None and (moments := self.plain()) is not None:
            return moments, None
        readings = {form: self._plain_days}
        if form is not None:
            readings = {form: _either(self._by_format(form), self._plain_days)}
        if not (is_binding or self._are_read(readings[form])):
            readings |= self._readings.items()
        fitting = [tried for tried, moments in readings.items() if self._are_read(moments)]
        if not fitting:
            best = min(readings, key=lambda tried: np.isnat(readings[tried]).sum())
            wanted = best or f"2024-12-31, and for others {cells.ask_for('date_format')}"
            is_wrong = cells.is_known & np.isnat(readings[best])
            cells.refuse(is_wrong, f"is not a date of the form {wanted}{advice}")
        moments = readings[fitting[0]]
        for other in fitting[1:]:
            if (is_open := cells.is_known & (moments != readings[other])).any():
                at = cells.first(is_open)
                one, two = moments[at].astype("M8[D]"), readings[other][at].astype("M8[D]")
                request = cells.ask_for("date_format", f"{fitting[0]} or {other}")
                cells.refuse(is_open, f"may be {one} or {two}: {request}")
        is_needed = len(fitting) == 1 and (moments != self._plain_days)[cells.is_known].any()
        return moments[cells.codes], fitting[0] if is_needed else None

    @cached_property
    def _durations(self) -> Array:
        """Each text as a duration, or NaT. A time of day is the time since midnight."""
        cells = self.cells
        days, codes, times = self._parts
        is_clock = matches(days, "")[codes] & cells.matches(r"(?i)[\d:.,]+(\pZ?[ap]\.?m\.?)?")
        spans = np.where(is_clock, times, np.timedelta64("NaT", "ns"))
        is_span = cells.matches(_DURATION) & np.isnat(spans)
        texts = pd.Series(cells.texts.filter(is_span).to_pylist(), dtype=object)
        found = pd.to_timedelta(texts, errors="coerce").to_numpy()
        if (np.abs(found) > np.timedelta64(10**5, "D")).any():
            spans = spans.astype("m8[us]")
        spans[is_span] = found
        return spans

    def look_like_durations(self) -> bool:
        """Whether most cells do. One number with a unit, such as 3D or 5 m, does not count."""
        is_like = self.cells.matches(
            rf"-?(\d+ days?,? \+?)?{_SHORT_CLOCK}(:\d\d([.,]\d+)?)?(?i:\pZ?[ap]\.?m\.?)?"
            rf"|\d\d?\pZ?(?i:[ap]m)|-?P(T\d|\d+[WD]).*|(\d+ ?(d|h|m|min|s|ms)\b ?){{2,}}"
        )
        if not self.cells.are_mostly(is_like):
            return False
        return self._decide(~np.isnat(self._durations), is_like)

    def durations(self, advice: str) -> Array:
        cells, spans = self.cells, self._durations
        is_short = cells.matches(_SHORT_CLOCK)
        if not cells.matches(rf"{_SHORT_CLOCK}:[\d.,]+").any():
            is_short &= np.isnat(spans)
        if is_short.any():
            cells.refuse(
                is_short,
                f"may be hours and minutes, or minutes and seconds: write it as 01:30:00{advice}",
            )
        if (is_wrong := cells.is_known & np.isnat(spans)).any():
            cells.refuse(is_wrong, f"is not a duration such as 01:30:00 or 2 days{advice}")
        return spans[cells.codes]
