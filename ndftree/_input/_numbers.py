"""Numeric targets: reading them, and measuring their spread in spite of wild values."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._core._layout import GREATEST_VALUE
from .._utils._typing import Array
from ._columns import is_missing
from ._targets import as_targets

_TRIMMED_SHARE = 0.05
_FENCE = 3
_HANDFUL, _MANY_ROWS = 20, 100


def read_numbers(y: ArrayLike | None, n_rows: int) -> Array:
    """Return float64 with a row for each row of X and a column for each output."""
    given = as_targets(y)
    if given.ndim not in (1, 2) or not given.size:
        raise ValueError(f"y must have one or two axes, but it has shape {given.shape}.")
    if len(given) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(given)}.")
    if given.dtype.kind == "c":
        raise ValueError("Complex data not supported: y is complex.")
    given = given.reshape(n_rows, -1)
    values = np.array(given, np.float64) if given.dtype.kind in "biuf" else _convert(given)
    if not (is_valid := np.abs(values) <= GREATEST_VALUE).all():
        row, output = np.argwhere(~is_valid)[0]
        raise ValueError(
            f"Input y contains NaN, infinity or a value beyond {GREATEST_VALUE:g}: row {row} has "
            f"{values[row, output]}."
        )
    return np.ascontiguousarray(values)


def _convert(given: Array) -> Array:
    values = np.empty(given.shape)
    for (row, output), value in np.ndenumerate(given.astype(object)):
        try:
            values[row, output] = np.nan if is_missing(value) else float(value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"Unknown label type: y must hold numbers, but row {row} has {value!r:.40}."
            ) from None
    return values


def check_counts(values: Array, weights: Array, loss: str, may_be_zeros: bool = False) -> None:
    """Refuse targets that a loss with a logarithmic link cannot take."""
    title = {"poisson": "The Poisson criterion", "tweedie": "The Tweedie loss"}.get(loss)
    if title is None:
        if (is_low := (values <= 0) & (weights[:, None] > 0)).any():
            row, output = np.argwhere(is_low)[0]
            raise ValueError(
                f"The gamma loss needs y to be above 0, but row {row} has {values[row, output]}. "
                'loss="tweedie" takes zeros.'
            )
    elif (values < 0).any():
        row, output = np.argwhere(values < 0)[0]
        raise ValueError(
            f"{title} needs y to be 0 or more, but row {row} is negative: {values[row, output]}."
        )
    elif not (may_be_zeros or (values[weights > 0] > 0).any(axis=0).all()):
        raise ValueError(f"{title} needs a y above 0, but an output is always 0.")


def usual_range(values: Array) -> Array:
    """Return each output's low and high, without the values that are both extreme and rare.

    It covers most rows and most distinct values, so a column of mostly zeros keeps a range.
    """
    ends = []
    for column in values.T:
        ordered = np.sort(column)
        distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
        n_rows = int(_TRIMMED_SHARE * len(ordered))
        n_values = math.ceil(_TRIMMED_SHARE * len(distinct)) if len(distinct) > 2 else 0
        low = min(ordered[n_rows], distinct[n_values])
        ends.append([low, max(ordered[-1 - n_rows], distinct[-1 - n_values])])
    return np.transpose(ends)


def measure_concentration(values: Array, weights: Array) -> float:
    """Return 1 if a handful of rows hold nearly all the variance, falling to 0 if many share it."""
    steps = (values - values[0]) / deviations(values, weights)
    squares = weights[:, None] * (steps - np.average(steps, axis=0, weights=weights)) ** 2
    squares = squares[:, squares.any(axis=0)]
    # Kish's effective number, which is a third of the rows if the values are normal.
    n_rows = np.min(squares.sum(axis=0) ** 2 / (squares**2).sum(axis=0), initial=len(values))
    many = min(len(values) / 10, _MANY_ROWS)
    return float(np.clip(np.log(many / n_rows) / np.log(_MANY_ROWS / _HANDFUL), 0, 1))


def winsorize(values: Array, usual: Array) -> Array:
    """Pull in only the values that lie far outside the usual range."""
    low, high = usual
    return np.clip(values, low - _FENCE * (high - low), high + _FENCE * (high - low))


def deviations(values: Array, weights: Array) -> Array:
    """Return each output's standard deviation, or 1 if it has none. No square underflows."""
    steps = values - values[0]
    sizes = np.abs(steps).max(axis=0)
    steps /= np.where(sizes > 0, sizes, 1)
    steps -= np.average(steps, axis=0, weights=weights)
    spreads = sizes * np.sqrt(np.average(steps**2, axis=0, weights=weights))
    return np.where(spreads > 1e-300, spreads, 1)


def standardize(values: Array, weights: Array) -> Array:
    """Give each output a mean of 0 and a variance of 1, which no wild value dominates."""
    values = winsorize(values, usual_range(values))
    values = (values - values[0]) / deviations(values, weights)
    return values - np.average(values, axis=0, weights=weights)
