"""Brings numeric columns to one scale in float64, so that float32 can hold what matters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.encode._squash import squash
from ..._format._state import State, get, get_array, require
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array

_CELLS_PER_BLOCK = 2**17
_LEAST_SCALE = 1e-300

# A gap is closed if it is this many times wider than all the clusters together.
_GAP_RATIO = 100
_MOST_GAPS = 7
_LEAST_DISTINCT_FOR_GAPS = 16


@dataclass(frozen=True)
class Scaler:
    """Closes huge gaps, subtracts the median, divides by a typical distance, compresses tails.

    The compression is nearly a logarithm. So a positive, skewed column is centred on 0 instead,
    divided by a small value of its own, and has its median subtracted afterwards as an offset.

    The result is held within the training range, since a network would carry a trend beyond it.
    """

    centres: Array
    factors: Array
    offsets: Array
    # For the rare column with gaps: the ends of its clusters, and where they move to.
    knots: dict[int, Array]
    # A row of the least scaled values, and one of the greatest.
    limits: Array | None = None

    @classmethod
    def join(cls, scalers: Sequence["Scaler"]) -> "Scaler":
        """Return one scaler for the columns of all, side by side."""
        knots: dict[int, Array] = {}
        limits, start = [], 0
        for scaler in scalers:
            width = len(scaler.centres)
            knots |= {start + column: ends for column, ends in scaler.knots.items()}
            unlimited = np.full((2, width), [[-np.inf], [np.inf]], np.float32)
            limits.append(unlimited if scaler.limits is None else scaler.limits)
            start += width
        centres, factors, offsets = (
            np.concatenate([getattr(scaler, name) for scaler in scalers])
            for name in ("centres", "factors", "offsets")
        )
        return cls(centres, factors, offsets, knots, np.hstack(limits))

    def scale_dense(self, values: Array, out: Array, n_threads: int) -> tuple[bool, bool]:
        """Write to `out`, and return whether NaN, and whether infinity, was seen."""
        rows = np.ascontiguousarray(values)
        seen = squash(rows, self.centres, self.factors, self.offsets, self.limits, out, n_threads)
        for column in self.knots:
            closed = _close_gaps(values[:, column], self.knots[column])
            out[:, column] = self._squash_entries(closed, np.full(len(closed), column))
        return seen

    def scale_entries(self, entries: Array, columns: Array) -> Array:
        """Scale values of any columns, exactly as `scale_dense` would."""
        out = np.empty(len(entries), np.float32)
        for start in range(0, len(entries), _CELLS_PER_BLOCK):
            part = slice(start, start + _CELLS_PER_BLOCK)
            values = entries[part].astype(np.float64)
            for column, knots in self.knots.items():
                in_column = columns[part] == column
                values[in_column] = _close_gaps(values[in_column], knots)
            out[part] = self._squash_entries(values, columns[part])
        return out

    def unscale(self, column: int, scaled: float) -> float:
        """Return the value of a column that is scaled to this one."""
        scaled += float(self.offsets[column])
        size = abs(scaled)
        if size > 1:
            size = np.ldexp(1 + size % 1, int(size) - 1) if size < 200 else np.inf
        value = np.copysign([size], scaled) / self.factors[column] + self.centres[column]
        if column in self.knots:
            value = _close_gaps(value, self.knots[column][::-1])
        return float(value[0])

    def _squash_entries(self, values: Array, columns: Array) -> Array:
        out = np.empty((1, len(values)), np.float32)
        limits = None if self.limits is None else self.limits.take(columns, axis=1)
        scaling = self.centres[columns], self.factors[columns], self.offsets[columns]
        squash(values[None], *scaling, limits, out)
        return out[0]

    def find_limits(self, lows: Array, highs: Array) -> Array:
        """Return the limits that hold each column between two of its values."""
        ends = np.empty((2, len(lows)), np.float32)
        replace(self, limits=None).scale_dense(np.array([lows, highs]), ends, 1)
        # Outwards to 16 bits, which take little room and give away no row's value.
        limits = np.nan_to_num(ends).astype(np.float16)
        outwards = np.array([[-np.inf], [np.inf]], np.float16)
        is_inside = [limits[0] > ends[0], limits[1] < ends[1]]
        return np.where(is_inside, np.nextafter(limits, outwards), limits).astype(np.float32)

    def widened(self, lows: Array, highs: Array) -> "Scaler":
        """Return a scaler whose limits also let these values through."""
        if self.limits is None:
            return self
        both = np.vstack([self.limits, self.find_limits(lows, highs)])
        return replace(self, limits=np.array([both.min(axis=0), both.max(axis=0)]))

    def silenced(self, columns: Sequence[int]) -> "Scaler":
        """Return a scaler that gives these columns one value, so that nothing learns from them."""
        assert self.limits is not None
        limits = self.limits.copy()
        limits[:, columns] = 0
        return replace(self, limits=limits)

    def pack(self) -> State:
        return {
            "centres": self.centres,
            "factors": self.factors,
            "offsets": self.offsets,
            "gaps": [{"column": column, "knots": knots} for column, knots in self.knots.items()],
            "limits": self.limits,
        }

    @classmethod
    def unpack(cls, state: State, n_columns: int) -> "Scaler":
        knots = {}
        for gap in get(state, "gaps", list):
            column = get(gap, "column", int)
            ends = get_array(gap, "knots", np.float64, 2, None)
            require(0 <= column < n_columns, "a gap's column is out of range")
            are_sorted = ends.size and (ends[:, 1:] >= ends[:, :-1]).all()
            require(are_sorted, "a gap's knots are not in order")
            knots[column] = ends
        factors = get_array(state, "factors", np.float64, n_columns)
        require(factors.min() > 0, "a column's factor is not positive")
        centres = get_array(state, "centres", np.float64, n_columns)
        offsets = get_array(state, "offsets", np.float32, n_columns)
        limits = None
        if state["limits"] is not None:
            limits = get_array(state, "limits", np.float32, 2, n_columns)
            require((limits[0] <= limits[1]).all(), "a column's limits are not in order")
        return cls(centres, factors, offsets, knots, limits)


def fit_scaler(sample: Any, lows: Array, highs: Array, n_threads: int) -> Scaler:
    """Fit to a sample of rows, given each column's range over all of them."""
    centres, scales, medians = np.zeros((3, len(lows)))
    knots = {}

    def fit_block(item: tuple[Array, Array]) -> None:
        columns, block = item[0], np.array(item[1], np.float64, order="C")
        block.sort(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            for row, ends in _find_gaps(block):
                knots[int(columns[row])] = ends
                block[row] = _close_gaps(block[row], ends)
            centres[columns], scales[columns] = _centre_and_scale(block)
            skewed, small_values = _find_skewed(block)
        skewed = columns[skewed]
        medians[skewed], centres[skewed], scales[skewed] = centres[skewed], 0, small_values

    is_small = len(lows) * sample.shape[0] <= _CELLS_PER_BLOCK
    list(map_in_threads(fit_block, _column_blocks(sample), 1 if is_small else n_threads))
    with np.errstate(over="ignore", invalid="ignore"):
        # A column may be constant in the sample and still vary elsewhere.
        centres = np.nan_to_num(np.where(np.isnan(centres), lows, centres))
        scales = np.where(scales > 0, scales, np.fmax(highs - centres, centres - lows))
    scales = np.clip(np.where(scales > 0, scales, 1), _LEAST_SCALE, 1 / _LEAST_SCALE)
    offsets = np.zeros((1, len(lows)), np.float32)
    squash(medians[None], 0 * medians, 1 / scales, offsets[0].copy(), None, offsets)
    scaler = Scaler(centres, 1 / scales, offsets[0], dict(sorted(knots.items())))
    return replace(scaler, limits=scaler.find_limits(lows, highs))


def _column_blocks(sample: Any) -> Iterator[tuple[Array, Array]]:
    """Yield some columns' indices, and an array with a row for each."""
    n_rows, n_columns = sample.shape
    if not sparse.issparse(sample):
        step = max(1, _CELLS_PER_BLOCK // n_rows)
        for start in range(0, n_columns, step):
            block = sample[:, start : start + step].T
            yield np.arange(start, start + len(block)), block
        return
    # Once zeros are the majority, more of them change neither the centre, the scale nor the gaps.
    by_column = sparse.csr_array(sample.T)
    lengths = np.minimum(4 * 2 ** np.frexp(np.diff(by_column.indptr))[1], n_rows)
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
        for columns in np.array_split(alike, -(-len(alike) * length // _CELLS_PER_BLOCK)):
            part = by_column[columns]
            rows = np.repeat(np.arange(len(columns)), np.diff(part.indptr))
            block = np.zeros((len(columns), length))
            block[rows, np.arange(part.nnz) - part.indptr[rows]] = part.data
            yield columns, block


def _centre_and_scale(block: Array) -> tuple[Array, Array]:
    """Return each sorted row's median, and the upper quartile of the others' distances from it."""
    rows = np.arange(len(block))
    n_known = np.count_nonzero(~np.isnan(block), axis=1)
    centres = block[rows, np.maximum(n_known - 1, 0) // 2] + 0.0
    distances = np.abs(block - centres[:, None])
    distances.sort(axis=1)
    n_apart = np.count_nonzero(distances > 0, axis=1)
    return centres, distances[rows, np.maximum(n_known - 1 - n_apart // 4, 0)]


def _find_skewed(block: Array) -> tuple[Array, Array]:
    """Return the sorted rows that a logarithm makes much more symmetric, and their small values."""
    n_known = np.count_nonzero(~np.isnan(block), axis=1)
    places = (np.maximum(n_known - 1, 0)[:, None] * [0.01, 0.1, 0.5, 0.9]).astype(np.intp)
    least, low, median, high = np.take_along_axis(block, places, axis=1).T
    rows = np.flatnonzero((least > 0) & (low < median) & (high - median > 2 * (median - low)))
    rows = rows[np.log(high[rows] / median[rows]) < 2 * np.log(median[rows] / low[rows])]
    return rows, least[rows]


def _find_gaps(block: Array) -> Iterator[tuple[int, Array]]:
    """Yield the sorted rows that fall into a few tight clusters, each with its knots."""
    steps = np.fmax(np.diff(block, axis=1), 0)
    spans = steps.sum(axis=1)
    suspects = (np.count_nonzero(steps, axis=1) >= _LEAST_DISTINCT_FOR_GAPS) & (
        steps.max(axis=1, initial=0) > spans / (_MOST_GAPS + 1)
    )
    suspects = np.flatnonzero(suspects & np.isfinite(spans))
    if not len(suspects):
        return
    widths = np.sort(steps[suspects], axis=1)
    narrower = np.cumsum(widths, axis=1)[:, -_MOST_GAPS - 1 : -1]
    widths = widths[:, -_MOST_GAPS:]
    is_gap = widths > _GAP_RATIO * narrower
    for at in np.flatnonzero(is_gap.any(axis=1)):
        row, first = int(suspects[at]), is_gap[at].argmax()
        gaps = np.flatnonzero(steps[row] >= widths[at, first])
        ends = np.column_stack([block[row, gaps], block[row, gaps + 1]]).ravel()
        distances = np.diff(ends)
        distances[::2] = narrower[at, first]
        yield row, np.array([ends, np.concatenate([[0], np.cumsum(distances)])])


def _close_gaps(values: Array, knots: Array) -> Array:
    values = values.astype(np.float64)
    inside = np.clip(values, knots[0, 0], knots[0, -1])
    return np.interp(inside, knots[0], knots[1]) + (values - inside)
