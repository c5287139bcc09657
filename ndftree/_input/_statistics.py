"""Target statistics for boosting: of categories with many levels, and of pairs of categories.

Boosting would find a row's own label inside its category's statistic. So a model predicts from the
statistics of all training rows, but each bag trains on statistics from other folds of its own rows.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from .._utils._typing import Array
from ._categories import CategoryCodes, CategoryPair, number_categories
from ._columns import as_coded
from ._encoder import Encoder
from ._numbers import standardize
from ._table import Table

_MOST_LEVELS_IN_SAMPLE = 30
_FOLDS = 10
# The standard errors by which the rows of a group must agree. There are many pairs to choose from.
_LEAST_EVIDENCE, _LEAST_PAIR_EVIDENCE = 2, 4
_MOST_PAIRS = 32
_MOST_TARGETS = 4
_MOST_PAIRED_COLUMNS = 12
_LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS = 0.5, 200


@dataclass(frozen=True)
class Statistic:
    """A group's features are its count, and each target's mean, shrunk to 0 by `prior` rows."""

    groups: Array
    n_groups: int
    targets: Array
    weights: Array
    prior: float
    scale: float = 1.0

    @classmethod
    def of(cls, groups: Array, n_groups: int, targets: Array, weights: Array) -> "Statistic":
        variance = _shared_variance(groups, targets, weights)[0]
        prior = np.clip((1 - variance) / max(variance, 1e-9), _LEAST_PRIOR_ROWS, _MOST_PRIOR_ROWS)
        own = cls(groups, n_groups, targets, weights, float(prior))
        spread = np.sqrt(np.mean(own.table()[groups, 1:] ** 2))
        return replace(own, scale=1 / max(float(spread), 1e-6))

    def table(self) -> Array:
        """Return a row of features for each group, from all rows."""
        sums = self._sums(self.groups, self.n_groups, self.weights)
        counts = np.bincount(self.groups, minlength=self.n_groups)
        return np.column_stack([self._scale_counts(counts), *self._means(sums)]).astype(np.float32)

    def out_of_fold(self, folds: Array) -> Array:
        """Return a column of means for each row, from the other folds. Fold 0 is never read."""
        cells = self.groups * (_FOLDS + 1) + folds
        sums = self._sums(cells, self.n_groups * (_FOLDS + 1), self.weights * (folds > 0))
        totals = sums.reshape(len(sums), self.n_groups, -1).sum(axis=2)
        return self._means(totals[:, self.groups] - sums[:, cells])

    def other_rows(self) -> Array:
        """Return each row's count feature, without the row itself, as for a new row."""
        return self._scale_counts(np.bincount(self.groups)[self.groups] - 1)

    def _scale_counts(self, counts: Array) -> Array:
        return scale_counts(counts, len(self.groups))

    def _sums(self, cells: Array, n_cells: int, weights: Array) -> Array:
        parts = [weights, *(weights * own for own in self.targets)]
        return np.array([np.bincount(cells, own, n_cells) for own in parts])

    def _means(self, sums: Array) -> Array:
        return sums[1:] / (np.maximum(sums[0], 0) + self.prior) * self.scale


def scale_counts(counts: Array | int, n_rows: int) -> Array:
    return 4 * np.log1p(counts) / np.log1p(n_rows) - 2


def _shared_variance(groups: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """Return the covariance of two rows of one group, and its standard errors above 0."""

    def over_pairs(values: Array) -> float:
        return float(np.sum(np.bincount(groups, values) ** 2) - np.sum(values**2))

    total = sum(over_pairs(weights * own) for own in targets)
    variance = sum(2 * over_pairs((weights * own) ** 2) for own in targets)
    n_pairs = max(len(targets) * over_pairs(weights), 1e-9)
    return total / n_pairs, total / np.sqrt(max(variance, 1e-9))


def _as_values(targets: Array, weights: Array) -> Array:
    """Return standardised rows: one for a number or two classes, else for the commonest classes."""
    if targets.ndim == 1:
        totals = np.bincount(targets, weights)
        n_classes = np.count_nonzero(totals)
        commonest = np.argsort(-totals, kind="stable")[: min(n_classes, _MOST_TARGETS)]
        targets = (targets[:, None] == ([targets.max()] if n_classes == 2 else commonest)) * 1.0
    return np.ascontiguousarray(standardize(targets, weights).T)


def draw_folds(units: Array, is_read: Array, rng: np.random.Generator) -> Array:
    """Return a fold from 1 up for each row that may be read, and 0 for the others.

    The rows of one unit share a fold.
    """
    return (rng.permutation(units.max() + 1)[units] % _FOLDS + 1) * is_read


def add_statistics(
    encoder: Encoder, table: Table, targets: Array, weights: Array
) -> tuple[Encoder, list[tuple[list[int], Statistic]]]:
    """Return an encoder that has the statistics, and each of them with its features' numbers."""
    if not encoder.categories:
        return encoder, []
    values, categories, singles = _as_values(targets, weights), dict(encoder.categories), {}
    groups = {}
    for j, old in encoder.categories.items():
        levels, own = number_categories(as_coded(table.column(j)))
        if (
            len(levels) > _MOST_LEVELS_IN_SAMPLE
            and _shared_variance(own, values, weights)[1] > _LEAST_EVIDENCE
        ):
            singles[j] = Statistic.of(own, len(levels) + 1, values, weights)
            categories[j] = CategoryCodes(levels, singles[j].table(), old.contents)
        groups[j] = categories[j].find(as_coded(table.column(j)), table.describe(j))
    pairs = _choose_pairs(groups, categories, singles, values, weights)
    encoder = replace(encoder, categories=categories, pairs=tuple(pair for pair, _ in pairs))
    if singles:
        encoder = replace(encoder, counted=tuple(singles), n_counted=len(weights))
    each = [*map(singles.get, categories), *(own for _, own in pairs)]
    placed = zip(encoder.category_features, each, strict=True)
    return encoder, [(features, own) for features, own in placed if own]


def _choose_pairs(
    groups: dict[int, Array],
    categories: dict[int, CategoryCodes],
    singles: dict[int, Statistic],
    values: Array,
    weights: Array,
) -> list[tuple[CategoryPair, Statistic]]:
    """Keep the pairs whose rows agree beyond what all the single columns explain."""
    # Trees find the pairs of two narrow columns by themselves.
    wide = {j for j, own in categories.items() if len(own.categories) > _MOST_LEVELS_IN_SAMPLE}
    if not wide or len(categories) < 2:
        return []
    n_rows = len(weights)
    folds = draw_folds(np.arange(n_rows), np.ones(n_rows, bool), np.random.default_rng(0))
    inputs = np.vstack(
        [
            singles[j].out_of_fold(folds) if j in singles else categories[j].features[own].T
            for j, own in groups.items()
        ]
    )
    ridge = (inputs * weights) @ inputs.T + np.eye(len(inputs))
    residuals = values - np.linalg.solve(ridge, inputs @ (values * weights).T).T @ inputs

    widest = sorted(groups, key=lambda j: -len(categories[j].categories))[:_MOST_PAIRED_COLUMNS]
    alone = {j: _shared_variance(groups[j], residuals, weights)[0] for j in widest}
    found = []
    for a, b in combinations(widest, 2):
        if a in wide or b in wide:
            joint = groups[a] * len(categories[b].features) + groups[b]
            keys, own = np.unique(joint, return_inverse=True)
            variance, evidence = _shared_variance(own, residuals, weights)
            evidence *= 1 - max(alone[a], alone[b], 0) / max(variance, 1e-9)
            if variance > 0 and evidence > _LEAST_PAIR_EVIDENCE:
                found.append((evidence, (a, b), keys, own))
    chosen = []
    for _, columns, keys, own in sorted(found, key=lambda item: -item[0])[:_MOST_PAIRS]:
        statistic = Statistic.of(own, len(keys) + 1, values, weights)
        chosen.append((CategoryPair(columns, keys, statistic.table()), statistic))
    return chosen
