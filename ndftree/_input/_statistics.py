"""Target statistics: a few numbers for each level of a column, that describe its rows' targets.

A row's own target is part of its level's statistic, and trees would learn to read it there. So a
model predicts from the statistics of all training rows, but a tree or a bag trains on *out-of-fold*
values: each row gets the statistics of the other folds, and the rows that will judge the tree are
in none.

Those values differ a little from fold to fold, which blurs levels that lie close together. A level
with many rows is *settled*: no one row moves its statistic, so it trains on the stored value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core._source import FeatureSource, Overlay
from .._core.encode._out_of_fold import write_out_of_fold
from .._format._state import State, get, get_array, require
from .._utils._typing import Array
from ._numbers import standardize

_N_FOLDS = 5
_MOST_COMPONENTS = 4
# The standard errors by which the levels' targets must differ.
_LEAST_EVIDENCE = 2
_LEAST_PRIOR, _MOST_PRIOR = 1e-6, 200.0
_NORMAL_KURTOSIS = 3
# For each block with a statistic. With twice as many rows, a level is wholly settled.
_MOST_UNSETTLED_ROWS = 25


@dataclass(frozen=True)
class Targets:
    """The training rows' classes, or their rows of values, as `width` standardised numbers."""

    given: Array
    weights: Array
    width: int

    @cached_property
    def _values(self) -> Array:
        return standardize(self.given, self.weights)

    @cached_property
    def _class_shares(self) -> Array:
        return np.bincount(self.given, self.weights, self.width) / self.weights.sum()

    @cached_property
    def _class_factors(self) -> Array:
        shares = self._class_shares
        return 1 / np.sqrt(np.where(shares > 0, shares, np.inf))

    @cached_property
    def rank(self) -> int:
        """The number of directions in which the targets vary. Each has a variance of 1."""
        if self.given.ndim == 1:
            return int(np.count_nonzero(self._class_shares)) - 1
        return int(np.count_nonzero(self._values.any(axis=0)))

    def sums(self, levels: Array, n_levels: int) -> Array:
        """Return a row for each level: the weighted sums of its rows' numbers."""
        if self.given.ndim == 2:
            sums = [np.bincount(levels, self.weights * y, n_levels) for y in self._values.T]
            return np.column_stack(sums)
        cells = levels * self.width + self.given
        table = np.bincount(cells, self.weights, n_levels * self.width).reshape(n_levels, -1)
        return (table - np.outer(table.sum(axis=1), self._class_shares)) * self._class_factors

    def project(self, axes: Array) -> Array:
        """Return each row's numbers along some axes, which are the columns of a matrix."""
        if self.given.ndim == 2:
            return np.einsum("ij,jk->ik", self._values, axes)
        by_class = axes * self._class_factors[:, None]
        return (by_class - np.einsum("i,ik", self._class_shares, by_class))[self.given]


@dataclass(frozen=True)
class Statistic:
    """A level's mean target along each of `axes`, as if it had `prior` more rows of average."""

    axes: Array
    prior: float

    def means(self, levels: Array, n_levels: int, targets: Targets) -> Array:
        """Return a row for each level, from all training rows."""
        sizes = np.bincount(levels, targets.weights, n_levels)
        return targets.sums(levels, n_levels) @ self.axes / (sizes + self.prior)[:, None]

    def pack(self) -> State:
        return {"axes": self.axes, "prior": self.prior}

    @classmethod
    def unpack(cls, state: State) -> "Statistic":
        prior = get(state, "prior", float)
        require(0 < prior < np.inf, "a statistic's prior is out of range")
        return cls(get_array(state, "axes", np.float32, None, None), prior)


def fit_statistic(levels: Array, n_levels: int, targets: Targets) -> Statistic | None:
    """Return the directions in which the levels differ most, or None if they differ by chance."""
    weights, rank = targets.weights, targets.rank
    sizes = np.bincount(levels, weights, n_levels)
    present = np.flatnonzero(sizes)
    sizes, sums = sizes[present], targets.sums(levels, n_levels)[present]
    squared_weights = np.bincount(levels, weights**2, n_levels)[present]
    squares = (sums**2).sum(axis=1)

    # Pearson's statistic, with each level's variance taken from its own weights.
    freedom = (len(present) - 1) * rank
    least = freedom + _LEAST_EVIDENCE * np.sqrt(2 * freedom)
    if not freedom or np.sum(squares / squared_weights) < least:
        return None

    # An analysis of variance. The best prior is the variance within levels over that between them.
    total, explained = sizes.sum(), np.sum(squares / sizes) / rank
    by_chance = np.sum(squared_weights / sizes)
    within = max(total - explained, 0) / max(total - by_chance, 1e-9)
    between = (explained - within * by_chance * (1 - 1 / len(present))) / max(
        total - sizes @ sizes / total, 1e-9
    )
    prior = float(np.clip(within / max(between, 1e-9), _LEAST_PRIOR, _MOST_PRIOR))

    means = sums / (sizes + prior)[:, None]
    _, spreads, axes = np.linalg.svd(means * np.sqrt(sizes / total)[:, None], full_matrices=False)
    count = min(len(present) - 1, rank, _MOST_COMPONENTS)
    axes = axes[:count][spreads[:count] > 1e-6 * spreads[0]]
    # With two classes, the statistic rises with the second.
    leading = axes[np.arange(len(axes)), -1 if rank == 1 else np.abs(axes).argmax(axis=1)]
    axes = axes.T * np.where(leading < 0, -1, 1) / spreads[0]
    return Statistic(axes.astype(np.float32), prior)


def measure_settledness(
    levels: Array, n_levels: int, values: Array, weights: Array, groups: Array | None, n_blocks: int
) -> Array:
    """Return for each level, from 0 to 1, how little any one row or group moves its statistic."""
    if groups is not None:
        cells, cell_of_row = np.unique(groups * np.int64(n_levels) + levels, return_inverse=True)
        levels, unit_weights = cells % n_levels, np.bincount(cell_of_row, weights)
    else:
        unit_weights = weights
    sizes = np.bincount(levels, unit_weights, n_levels)
    n_units = sizes**2 / np.maximum(np.bincount(levels, unit_weights**2, n_levels), 1e-300)
    # With a rare class or a heavy tail, a few rows make the whole mean.
    squares = np.square(values, dtype=np.float64).sum(axis=1)
    kurtosis = np.average(squares**2, weights=weights) / np.average(squares, weights=weights) ** 2
    n_units *= min(1, _NORMAL_KURTOSIS / kurtosis)
    return np.clip(n_units / (_MOST_UNSETTLED_ROWS * n_blocks) - 1, 0, 1).astype(np.float32)


@dataclass(frozen=True)
class LearnedFeatures:
    """One block's features, with all that is needed to learn them again from fewer rows."""

    # The features' numbers.
    places: Array
    # The fitted model's features for each level. Its statistics come last.
    stored: Array
    # For each level, from 0 to 1: how far it trains on the stored features.
    settled: Array
    # For each training row: its level, and its targets along the statistic's axes.
    levels: Array
    targets: Array
    prior: float
    # The level that stands in for one that the other folds do not have.
    stand_in: int


@dataclass(frozen=True)
class CrossFitter:
    """Gives the training rows their out-of-fold features."""

    # The features that the fitted model gives the same rows.
    source: FeatureSource
    learned: Sequence[LearnedFeatures] = ()
    weights: Array | None = None
    # The rows of one group share a fold.
    groups: Array | None = None

    @cached_property
    def features(self) -> Array:
        """The numbers of the features that it replaces."""
        return np.concatenate([np.empty(0, np.intp), *(block.places for block in self.learned)])

    def out_of_fold(self, hidden: Array, seed: int) -> FeatureSource:
        """Return features in which no row meets its own target, nor that of a `hidden` row."""
        if not self.learned:
            return self.source
        n_rows = self.source.n_samples
        rng = np.random.default_rng([seed, 1])
        if self.groups is None:
            folds = rng.integers(_N_FOLDS, size=n_rows, dtype=np.uint8)
        else:
            by_group = rng.permutation(self.groups.max() + 1) % _N_FOLDS
            folds = by_group.astype(np.uint8)[self.groups]
        folds[hidden] = _N_FOLDS
        values = np.empty((len(self.features), n_rows), np.float32)
        start = 0
        for block in self.learned:
            out = values[start : start + len(block.places)]
            write_out_of_fold(
                block.levels, folds, _N_FOLDS, self.weights, block.targets, block.prior,
                block.stored, block.settled, block.stand_in, out,
            )  # fmt: skip
            start += len(out)
        return Overlay(self.source, self.features, values)
