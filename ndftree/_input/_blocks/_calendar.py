"""The block of the calendar's parts of one column of times."""

import calendar
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._format._state import State, get, get_texts, require
from ..._utils._typing import Array
from .._columns import Instants, Kind, measure_from
from .._table import Table
from .._zones import Clock
from ._base import Block, Titles
from ._derived import DerivedBlock, check_kind, scaler_for
from ._scaling import Scaler

DAY = 24 * 3600
# Later and earlier times count as these, about 30,000 years from 1970.
FARTHEST = 1e12
# Each part, and the days that the times must span. A part that does not come round again only
# stands in for the time itself, and would send a forecast back to the first rows.
PARTS = {"time of day": 2, "weekday": 14, "day of month": 90, "season": 500}
_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


def split_time(seconds: Any, floor: Callable[[Any], Any]) -> dict[str, Any]:
    """Return the hour, the weekday from 0, the day from 1, and the days into a year of 12 by 31.

    It takes any array of whole float64. The dates follow Hinnant's "chrono-Compatible Low-Level
    Date Algorithms", whose years start in March.
    """

    def remainder(values: Any, divisor: int) -> Any:
        return values - floor(values / divisor) * divisor

    days = floor(seconds / DAY)
    in_era = remainder(days + 719_468, 146_097)
    leap_days = floor(in_era / 1460) - floor(in_era / 36_524) + floor(in_era / 146_096)
    year = floor((in_era - leap_days) / 365)
    in_year = in_era - (year * 365 + floor(year / 4) - floor(year / 100))
    month = floor((in_year * 5 + 2) / 153)
    in_month = in_year - floor((month * 153 + 2) / 5)
    hours, weekday = (seconds - days * DAY) / 3600, remainder(days + 3, 7)
    season = remainder(month + 2, 12) * 31 + in_month
    return dict(zip(PARTS, [hours, weekday, in_month + 1, season], strict=True))


@dataclass(frozen=True)
class CalendarBlock(DerivedBlock):
    column: int
    clock: Clock
    parts: list[str]

    type_name = "calendar"

    @classmethod
    def fit(cls, table: Table, column: int) -> Self | None:
        """Return a block of the parts that the times can support, if there are any."""
        times = table.column(column)
        seconds = _whole_seconds(table, column)
        seconds = seconds[~np.isnan(seconds)]
        if not len(seconds):
            return None
        first, last = np.quantile(seconds, [0.01, 0.99])
        clock = Clock.of(times.zone if isinstance(times, Instants) else None, first)
        shown = clock.read(seconds)
        values = split_time(shown, np.floor)
        parts = [
            part
            for part, least_days in PARTS.items()
            if last - first >= least_days * DAY and np.ptp(values[part])
        ]
        next_days = split_time(shown + DAY, np.floor)["day of month"]
        if not (np.ptp(values["day of month"]) and np.ptp(next_days)):  # a date for each month
            parts = [part for part in parts if part in ("time of day", "season")]
        if not parts:
            return None
        measures = np.column_stack([values[part] for part in parts])
        return cls(column, clock, parts, scaler=scaler_for(measures))

    @property
    def sources(self) -> Array:
        return np.full((2, len(self.parts)), self.column)

    def measure(self, table: Table) -> Array:
        values = split_time(self.clock.read(_whole_seconds(table, self.column)), np.floor)
        return np.column_stack([values[part] for part in self.parts])

    def name(self, feature: int, titles: Titles) -> str:
        return f"{self.parts[feature]} of {titles[self.column]}"

    def spell_bound(self, feature: int, bound: float) -> str:
        part = self.parts[feature]
        # The scaling may have rounded a bound that lies on a value.
        whole = math.floor(bound * (60 if part == "time of day" else 1) + 1e-3)
        if part == "time of day":
            return "{:02}:{:02}".format(*divmod(min(max(whole, 0), 24 * 60), 60))
        if part == "weekday":
            return _WEEKDAYS[min(max(whole, 0), 6)]
        if part == "season":
            month, day = divmod(min(max(whole, 0), 12 * 31 - 1), 31)
            day = min(day + 1, calendar.monthrange(2000, month + 1)[1])
            return f"{day} {calendar.month_name[month + 1]}"
        return str(whole)

    def pack(self) -> State:
        scaler = self.scaler.pack()
        return {"column": self.column, "parts": self.parts, **self.clock.pack(), "scaler": scaler}

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        column = check_kind(earlier, get(state, "column", int), Kind.TIME)
        parts = get_texts(state, "parts")
        require(parts and set(parts) <= PARTS.keys(), "a calendar's parts are invalid")
        scaler = Scaler.unpack(state["scaler"], len(parts))
        return cls(column, Clock.unpack(state), parts, scaler=scaler)


def as_doubles(table: Table, column: int) -> Array:
    """Return a numeric column as an exported model takes it: with times in seconds since 1970."""
    return measure_from(0.0, np.asanyarray(table.column(column)))


def _whole_seconds(table: Table, column: int) -> Array:
    return np.floor(as_doubles(table, column)).clip(-FARTHEST, FARTHEST)
