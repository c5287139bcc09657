"""A time zone as a table of offsets, so that a model reads the same clock wherever it runs."""

import datetime
import zoneinfo
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._format._state import State, get_array, require
from .._utils._typing import Array

_WEEK = 7 * 24 * 3600
# A table has the changes from some years before the training times, and between these years.
_WEEKS_BEFORE = 20 * 53
_EARLIEST, _LATEST = np.array(["1900", "2100"], "M8[s]").view(np.int64).tolist()
_MOST_COMPARED_TIMES = 200


@dataclass(frozen=True)
class Clock:
    # The moments at which the offset changes, in seconds since 1970 UTC.
    changes: Array
    # The seconds that it is ahead of UTC before the first of those, and from each on.
    offsets: Array

    @classmethod
    def of(cls, zone: Any, first_moment: float) -> Self:
        """Tabulate a zone, as pandas takes one. None is a clock that is read as it stands."""
        if zone is None:
            return cls(np.empty(0, np.int64), np.zeros(1, np.int32))
        start = np.clip(int(first_moment) // _WEEK - _WEEKS_BEFORE, _EARLIEST // _WEEK, 0)
        weeks = np.arange(start * _WEEK, _LATEST, _WEEK, dtype=np.int64)
        offsets = _offsets_at(weeks, zone)
        last_weeks = np.flatnonzero(np.diff(offsets))
        before, after = weeks[last_weeks], weeks[last_weeks + 1]
        while (after - before > 1).any():
            middle = (before + after) // 2
            is_before = _offsets_at(middle, zone) == offsets[last_weeks]
            before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
        return cls(after, offsets[np.append(0, last_weeks + 1)].astype(np.int32))

    def read(self, seconds: Array) -> Array:
        """Return what the clock shows at some moments, in seconds since it showed 1970."""
        return seconds + self.offsets[np.searchsorted(self.changes, seconds, "right")]

    def pack(self) -> State:
        return {"changes": self.changes, "offsets": self.offsets}

    @classmethod
    def unpack(cls, state: State) -> Self:
        changes = get_array(state, "changes", np.int64, None)
        require((changes[1:] > changes[:-1]).all(), "a time zone's changes are not in order")
        return cls(changes, get_array(state, "offsets", np.int32, len(changes) + 1))


def _offsets_at(seconds: Array, zone: Any) -> Array:
    import pandas

    moments = pandas.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC")
    shown = moments.tz_convert(zone).tz_localize(None).to_numpy()
    return shown.astype("M8[s]").view(np.int64) - seconds


def zone_with(moments: Array, offsets: Array) -> datetime.tzinfo:
    """Return a zone that has these offsets at these moments, or else the commonest offset.

    Text gives no zone's name, which is needed to know when later clocks change.
    """
    is_known = ~np.isnat(moments)
    seconds, offsets = moments[is_known].astype("M8[s]").view(np.int64), offsets[is_known]
    distinct, counts = np.unique(offsets, return_counts=True)
    if len(distinct) > 1:
        order = np.argsort(seconds)
        changes = np.flatnonzero(np.diff(offsets[order]))
        some = order[np.concatenate([changes, changes + 1, [0, -1]])[-_MOST_COMPARED_TIMES:]]
        seen = list(zip(seconds[some].tolist(), offsets[some].tolist(), strict=True))
        # Some short names are those of zones that are no longer kept up.
        for name in sorted(zoneinfo.available_timezones(), key=lambda n: ("/" not in n, n)):
            zone = zoneinfo.ZoneInfo(name)
            if all(_offset_at(moment, zone) == offset for moment, offset in seen):
                return zone
    usual = int(distinct[counts.argmax()]) if len(distinct) else 0
    return datetime.timezone(datetime.timedelta(seconds=usual))


def _offset_at(seconds: int, zone: datetime.tzinfo) -> float:
    start = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
    moment = start + datetime.timedelta(seconds=min(max(seconds, _EARLIEST), _LATEST))
    return (moment.astimezone(zone).utcoffset() or datetime.timedelta()).total_seconds()
