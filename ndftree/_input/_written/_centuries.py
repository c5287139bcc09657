"""Gives a century to the years that are written with two digits."""

import numpy as np

from ..._utils._typing import Array

# Where the years leave room, they are taken to lie from 1940 to 2039.
_USUAL_START = 1940
_WIDE_GAP, _LEAST_GAP = 10, 3


class CenturyError(ValueError):
    """The years leave no gap that would show where they start."""


def _find_start(years: Array) -> int:
    """Return the first of a hundred years in which these lie close together."""
    ordered = np.unique((years - _USUAL_START) % 100) + _USUAL_START
    gaps = np.diff(ordered, prepend=ordered[-1] - 100)
    if gaps[0] >= _WIDE_GAP:
        return _USUAL_START
    if gaps.max() < _LEAST_GAP:
        raise CenturyError
    first = int(ordered[gaps.argmax()])
    middle = first + (100 - gaps.max()) / 2
    return first - 100 if middle >= _USUAL_START + 100 else first


def place_in_century(moments: Array, middle_year: int | None) -> Array:
    """Move each moment by whole centuries, to lie near a given year or else near the others."""
    months = moments.astype("M8[M]")
    years = months.astype("M8[Y]").astype(np.int64) + 1970
    start = _find_start(years) if middle_year is None else middle_year - 50
    shifts = start + (years - start) % 100 - years
    return (months + (12 * shifts).astype("m8[M]")) + (moments - months)
