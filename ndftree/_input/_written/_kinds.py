"""What a column of text holds, as far as its cells show."""

from .._columns import Kind
from ._dates import Dates
from ._numbers import Numbers


def guess_kind(numbers: Numbers, dates: Dates, date_format: str | None = None) -> Kind:
    """Return the kind of most of the cells, which both readers must have been given."""
    if date_format and dates.fit_format(date_format):
        return Kind.TIME
    if numbers.plain(".") is None and numbers.cells.is_known.any():
        if dates.look_like_dates():
            return Kind.TIME
        if dates.look_like_durations():
            return Kind.DURATION
        if not (numbers.are_boolean() or numbers.look_numeric()):
            return Kind.CATEGORY
    return Kind.CATEGORY if numbers.are_codes() else Kind.NUMBER
