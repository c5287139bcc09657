"""Turns a model's prediction and spread into quantiles, whatever the model is.

A *spread* is any measure, in the target's unit, of how large a row's error may be. Held-out rows
are grouped by their predictions, and then by their spreads. Each group has a *curve*: the quantiles
of its errors divided by their spreads. A new row mixes the curves of the four groups around it.

A curve is drawn through averages of at least 10 rows, so it holds no row's error. Prediction takes
only arithmetic that gives the same bits everywhere, and is part of the file format.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from ..._format._state import State, get, get_array, require
from ..._utils._typing import Array
from ._atoms import ROWS_PER_SUMMARY, Atoms, is_sorted

# A curve needs two averages to have a width.
LEAST_ROWS = 2 * ROWS_PER_SUMMARY
# Above any target or error, and low enough that no quantile overflows.
LARGEST = 1e250
# Where a curve is stored. It is straight between these, and level beyond them.
_TAIL_LEVELS = np.array([1, 3, 10, 25, 50, 100, 175, 250, 375])
_LEVELS = np.concatenate([_TAIL_LEVELS, range(500, 9501, 500), 10_000 - _TAIL_LEVELS[::-1]]) / 1e4

_GROUPS_PER_ROOT_OF_ROWS = 0.1
# Errors beyond this many spreads are averaged by their logarithms, so that none rules its average.
_LINEAR_SPREADS = 4
# Of the mean weight, so that no two averages get one place.
_LEAST_WEIGHT = 1e-4
_N_SIMULATED_ROWS, _N_SIMULATED_LEVELS = 1000, 32


def read_levels(quantiles: ArrayLike) -> Array:
    levels = np.asarray(quantiles)
    if levels.dtype.kind not in "iuf" or levels.ndim > 1 or not levels.size:
        raise ValueError(f"quantiles must be a number or a list of them, not {quantiles!r:.60}.")
    outside = levels[~((levels >= 0) & (levels <= 1))]
    if outside.size:
        raise ValueError(f"A quantile must lie from 0 to 1, but one is {outside[0]}.")
    return levels.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Curves:
    """The quantiles of one output."""

    # Errors are measured from a prediction that has moved by the share `pull` of its way to
    # `pivot`. That draws back a model that overfits. Below 0, it stretches one that is too timid.
    pivot: float
    pull: float
    # The mean prediction in each row of groups, each group's mean spread, and its curve.
    predictions: Array
    spreads: Array
    knots: Array
    atoms: Atoms | None = None

    @classmethod
    def of(
        cls, targets: Array, residuals: Array, spreads: Array, weights: Array, may_pull: bool = True
    ) -> "Curves":
        """Summarise at least `LEAST_ROWS` rows, which had no part in their residuals or spreads."""
        # Ties are broken by position, which must tell nothing of the targets.
        order = np.random.default_rng(0).permutation(len(targets))
        targets, residuals, spreads = targets[order], residuals[order], spreads[order]
        weights = weights[order].astype(np.float64) / weights.max()
        predictions = targets - residuals
        pivot = float(predictions.mean())
        # Quiet rows count more, since a small pull would be many of their spreads.
        precisions = np.square(spreads.min() / spreads) if spreads.min() > 0 else 1
        pull = (
            _choose_pull(predictions - pivot, residuals, weights * precisions) if may_pull else 0.0
        )
        errors = residuals + pull * (predictions - pivot)
        scaled = errors / np.where(spreads > 0, spreads, np.inf)

        groups = _group_rows(predictions - pivot, spreads, _count_effective(weights))
        smooth = cls(
            pivot,
            pull,
            np.sort([predictions[np.concatenate(band)].mean() for band in groups]),
            np.sort([[spreads[rows].mean() for rows in band] for band in groups]),
            np.array([[_draw_curve(scaled[at], weights[at]) for at in band] for band in groups]),
        )

        def simulate() -> Array:
            totals = np.cumsum(weights)
            rows = np.searchsorted(totals, totals[-1] * _midpoints(_N_SIMULATED_ROWS))
            return smooth.predict(predictions[rows], spreads[rows], _midpoints(_N_SIMULATED_LEVELS))

        error = float(np.abs(errors).mean())
        return replace(smooth, atoms=Atoms.of(targets, weights, error, simulate))

    def predict(self, predictions: Array, spreads: Array, levels: Array) -> Array:
        """Return an array of rows by levels."""
        below, above, shares = locate(_LEVELS, levels)
        lows, highs = self.knots[..., below].astype(np.float64), self.knots[..., above]
        # Rounding must not lift a quantile above the next knot.
        curves = np.minimum(lows + shares * (highs - lows), highs)

        mixed = np.zeros((len(predictions), len(levels)))
        lower, upper, share = locate(self.predictions, predictions)
        for bands, weights in (lower, 1 - share), (upper, share):
            narrower, wider, part = locate(self.spreads[bands], spreads)
            mixed += (weights * (1 - part))[:, None] * curves[bands, narrower]
            mixed += (weights * part)[:, None] * curves[bands, wider]
        centres = predictions - self.pull * (predictions - self.pivot)
        quantiles = centres[:, None] + spreads[:, None] * mixed
        return self.atoms.snap(quantiles) if self.atoms else quantiles

    def pack(self) -> State:
        return vars(self) | {"atoms": self.atoms and self.atoms.pack()}

    @classmethod
    def unpack(cls, state: State) -> "Curves":
        pivot, pull = get(state, "pivot", float), get(state, "pull", float)
        predictions = get_array(state, "predictions", np.float64, None)
        spreads = get_array(state, "spreads", np.float64, len(predictions), None)
        knots = get_array(state, "knots", np.float32, *spreads.shape, len(_LEVELS))
        require(
            spreads.size
            and -1 <= pull <= 1
            and all(np.abs(sizes).max() <= LARGEST for sizes in (pivot, predictions, spreads))
            and all(map(is_sorted, (predictions, spreads, knots))),
            "its quantiles' curves are invalid",
        )
        return cls(pivot, pull, predictions, spreads, knots, Atoms.unpack(state["atoms"]))


def locate(points: Array, values: Array) -> tuple[Array, Array, Array]:
    """Return the sorted points on each side of each value, and its share of the way between them.

    `points` is one list, or has a row for each value. Beyond its ends both points are the end.
    """
    points = np.broadcast_to(points, (len(values), points.shape[-1]))
    n_passed = (points <= values[:, None]).sum(axis=1)
    below, above = np.maximum(n_passed - 1, 0), np.minimum(n_passed, points.shape[1] - 1)
    rows = np.arange(len(values))
    lows, highs = points[rows, below], points[rows, above]
    return below, above, (values - lows) / np.where(highs > lows, highs - lows, np.inf)


def _midpoints(count: int) -> Array:
    return (np.arange(count) + 0.5) / count


def _count_effective(weights: Array) -> float:
    """Return Kish's effective number of rows."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _choose_pull(offsets: Array, residuals: Array, weights: Array) -> float:
    """Return the share of the predictions' offsets that the residuals take back."""
    offsets = offsets - offsets[0]  # so that equal ones cancel exactly
    size = np.abs(offsets).max()
    if size == 0:
        return 0.0
    limit = np.quantile(np.abs(residuals), 0.95)  # so that no wild target decides
    offsets, residuals = offsets / size, np.clip(residuals, -limit, limit) / size
    offsets -= np.average(offsets, weights=weights)
    slope = (weights * offsets * residuals).sum() / ((weights * offsets**2).sum() or 1)
    return float(np.clip(-slope, -1, 1))


def _group_rows(offsets: Array, spreads: Array, n_effective: float) -> list[list[Array]]:
    """Part the rows into equal bands by their predictions, and each band by their spreads."""
    n_groups = max(_GROUPS_PER_ROOT_OF_ROWS * math.sqrt(n_effective), 1)
    n_in_band = int(math.sqrt(n_groups))
    # Rounded, so that equal values stay tied in any unit of the target.
    unit = spreads.mean() or 1.0
    offsets, spreads = np.round(offsets / unit, 5), np.round(spreads / unit, 5)
    bands = np.array_split(np.argsort(offsets, kind="stable"), int(n_groups / n_in_band))
    return [
        np.array_split(rows[np.argsort(spreads[rows], kind="stable")], n_in_band) for rows in bands
    ]


def _draw_curve(errors: Array, weights: Array) -> Array:
    """Return a new error's quantiles at `_LEVELS`, from the averages of runs of sorted errors.

    Each average is placed at the one that normal errors would give, and the line through them goes
    on beyond the ends. It is read at Student's quantiles, which widens it where rows are few.
    """
    order = np.argsort(errors)
    n_rows = max(_count_effective(weights), ROWS_PER_SUMMARY)
    # Weights only place the averages. Within one, a heavy row would stand out.
    weights = np.maximum(weights[order], _LEAST_WEIGHT * weights.mean())
    ranks = n_rows * (np.cumsum(weights) - weights / 2) / weights.sum()
    scores = _average_runs(ndtri((ranks + 1 / 8) / (n_rows + 1 / 4)))  # Blom's normal scores
    averages = _average_runs(errors[order])

    # The centre and the pull were fitted to these rows, which takes two degrees of freedom.
    wanted = stdtrit(n_rows - 2, _LEVELS) * math.sqrt((n_rows + 1) / (n_rows - 2))
    runs = np.clip(np.searchsorted(scores, wanted) - 1, 0, len(scores) - 2)
    slopes = np.diff(averages) / np.diff(scores)
    knots = averages[runs] + slopes[runs] * (wanted - scores[runs])
    return np.maximum.accumulate(knots.astype(np.float32))


def _average_runs(values: Array) -> Array:
    """Part the values into runs of at least `ROWS_PER_SUMMARY`, and return each run's average."""
    n_runs = len(values) // ROWS_PER_SUMMARY
    ends = np.arange(n_runs + 1) * len(values) // n_runs
    totals = np.add.reduceat(np.arcsinh(values / _LINEAR_SPREADS), ends[:-1])
    return _LINEAR_SPREADS * np.sinh(totals / np.diff(ends))
