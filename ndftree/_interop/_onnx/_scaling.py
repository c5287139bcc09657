"""The scaler as operators. They round as the library does, since thresholds lie on the result."""

import numpy as np

from ..._input._blocks._scaling import Scaler
from ..._utils._typing import Array
from ._graph import Tensor, join_columns


def scale(values: Tensor, scaler: Scaler, columns: Array) -> Tensor:
    """Turn doubles of some of the scaler's columns into float32 features."""
    parts, order = [values], np.arange(len(columns))
    for place in np.flatnonzero(np.isin(columns, list(scaler.knots))):
        order[place] = len(columns) + len(parts) - 1
        parts.append(_close_gaps(values.take([place], axis=1), *scaler.knots[columns[place]]))
    closed = join_columns(parts, order)
    scaled = (closed - scaler.centres[columns]) * scaler.factors[columns]
    features = _compress_tails(scaled.cast(np.float32)) - scaler.offsets[columns]
    if scaler.limits is None:
        return features
    # NaN fails both comparisons, and so stays. Min and Max do not promise that.
    lows, highs = scaler.limits[:, columns]
    return features.replace(features < lows, lows).replace(features > highs, highs)


def _close_gaps(column: Tensor, ends: Array, moved: Array) -> Tensor:
    inside = column.clip(ends[0], ends[-1])
    # Of equal ends only the last is ever chosen.
    slopes = np.append(np.diff(moved) / np.where(np.diff(ends) > 0, np.diff(ends), 1), 0)
    piece = (inside >= ends).cast(np.int64).apply("ReduceSum", [1]) - 1
    slope, start, offset = (column.like(row).take(piece) for row in (slopes, ends, moved))
    return slope * (inside - start) + offset + (column - inside)


def _compress_tails(scaled: Tensor) -> Tensor:
    """Beyond 1, the size m * 2^e becomes m + e. The library reads both from the float's bits."""
    size = scaled.apply("Abs")
    wide = size.cast(np.float64).clip(1, 2.0**128)
    # The margin is above the logarithm's error, and below the spacing of float32.
    exponent = (wide.apply("Log") / np.log(2) + 1e-9).apply("Floor")
    tail = (wide / wide.like(2).apply("Pow", exponent) + exponent).cast(np.float32)
    return scaled.replace(size > 1, tail * scaled.apply("Sign"))
