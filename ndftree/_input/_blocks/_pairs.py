"""The block of two categorical columns together, and the search for pairs that are worth one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from ..._format._state import State, get, get_array, require
from ..._utils._typing import Array
from .._categories import may_be_named
from .._statistics import Targets
from ._base import Block, Levels, Titles
from ._categories import CategoryBlock
from ._levels import MOST_NARROW_LEVELS, LevelBlock, describe_levels

# In standard errors. A pair that is there by chance costs little, as its statistic is out of fold.
_LEAST_EVIDENCE = 2
_MOST_PAIRS = 32
_MOST_PAIRED_COLUMNS = 12
_MOST_JUDGED_CLASSES = 4


@dataclass(frozen=True)
class PairBlock(LevelBlock):
    columns: tuple[int, int]
    # The second column's number of levels.
    stride: int
    # Sorted. Each is the first column's level times `stride`, plus the second's.
    keys: Array

    type_name = "pairs"
    is_paired = True

    @property
    def sources(self) -> Array:
        return np.tile(np.array(self.columns)[:, None], self.features.shape[1])

    def name(self, feature: int, titles: Titles) -> str:
        first, second = self.columns
        return self._name_statistic(feature, f"({titles[first]}, {titles[second]})")

    def find(self, levels: Levels) -> Array:
        return self._find_mixed(levels, levels)

    def mix(self, firsts: Levels, seconds: Levels) -> Array:
        """Return the features where the two columns are taken from two sets of rows."""
        return self.features[self._find_mixed(firsts, seconds)]

    def _find_mixed(self, firsts: Levels, seconds: Levels) -> Array:
        first, second = self.columns
        keys = firsts[first] * self.stride + seconds[second]
        places = np.searchsorted(self.keys, keys)
        is_known = self.keys[np.minimum(places, len(self.keys) - 1)] == keys
        return np.where(is_known, places, len(self.keys))

    def members(self) -> tuple[Array, Array]:
        """Return the two levels of each key."""
        return np.divmod(self.keys, self.stride)

    def prune(self, members: tuple[Array, Array], stride: int, features: Array) -> Self:
        """Keep only some pairs of levels. `features` has a row for each, and one for the rest."""
        keys = members[0] * stride + members[1]
        if not len(keys):  # a block needs a key, so one gets the features of all the others
            keys, features = np.zeros(1), np.tile(features, (2, 1))
        return self.with_features(features, stride=stride, keys=keys.astype(np.int64))

    def pack(self) -> State:
        return {"columns": list(self.columns), "keys": self.keys, **self._pack_levels()}

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        first, second = map(int, get(state, "columns", list))
        singles = {block.column: block for block in earlier if isinstance(block, CategoryBlock)}
        require(first in singles and second in singles, "a pair's columns hold no categories")
        keys = get_array(state, "keys", np.int64, None)
        require(len(keys) and (keys[1:] > keys[:-1]).all(), "a pair is invalid")
        fields = cls._unpack_levels(state, len(keys) + 1)
        return cls((first, second), len(singles[second].features), keys, **fields)


def fit_pairs(
    singles: Mapping[int, CategoryBlock],
    levels: Levels,
    explained: Array,
    targets: Targets,
    groups: Array | None,
) -> list[PairBlock]:
    """Return blocks for the pairs whose rows agree beyond what the single columns explain.

    `explained` has a row for each of the singles' out-of-fold features.
    """
    residuals = _residuals(explained, targets)
    weights = targets.weights
    widest = sorted(singles, key=lambda j: -len(singles[j].features))[:_MOST_PAIRED_COLUMNS]
    alone = {j: _shared_variance(levels[j], residuals, weights)[0] for j in widest}
    found = []
    for first, second in combinations(widest, 2):
        if not is_wide(singles[first]):
            break
        joint = levels[first] * len(singles[second].features) + levels[second]
        keys, codes = np.unique(joint, return_inverse=True)
        variance, evidence = _shared_variance(codes, residuals, weights)
        evidence *= 1 - max(alone[first], alone[second], 0) / max(variance, 1e-9)
        if variance > 0 and evidence > _LEAST_EVIDENCE:
            found.append((evidence, (first, second), keys, codes))

    blocks = []
    for _, columns, keys, codes in sorted(found, key=lambda pair: -pair[0])[:_MOST_PAIRS]:
        is_named = may_be_named(codes, len(keys), groups)
        n_named = int(np.count_nonzero(is_named))
        pair_levels = np.where(is_named, is_named.cumsum() - 1, n_named)[codes]
        fields = describe_levels(pair_levels, n_named + 1, len(keys) - n_named, targets, 0)
        if fields["statistic"]:
            stride = len(singles[columns[1]].features)
            blocks.append(PairBlock(columns, stride, keys[is_named].astype(np.int64), **fields))
    return blocks


def is_wide(block: CategoryBlock) -> bool:
    """Whether it can be in a pair. Trees find the pairs of two narrow columns by themselves."""
    return block.vocabulary.unknown > MOST_NARROW_LEVELS


def _residuals(inputs: Array, targets: Targets) -> Array:
    """Return a few rows of standardised targets, less their ridge regression on the inputs."""
    judged = np.arange(targets.width)
    if targets.given.ndim == 1:
        totals = np.bincount(targets.given, targets.weights)
        count = 1 if targets.rank == 1 else min(targets.rank + 1, _MOST_JUDGED_CLASSES)
        judged = np.argsort(-totals, kind="stable")[:count]
    values = targets.project(1.0 * (np.arange(targets.width)[:, None] == judged)).T
    variances = np.average(values**2, axis=1, weights=targets.weights)
    values /= np.sqrt(np.where(variances > 0, variances, 1))[:, None]
    inputs = inputs - np.average(inputs, axis=1, weights=targets.weights)[:, None]
    weighted = inputs * targets.weights
    ridge = weighted @ inputs.T + np.eye(len(inputs))
    return values - np.linalg.solve(ridge, weighted @ values.T).T @ inputs


def _shared_variance(codes: Array, values: Array, weights: Array) -> tuple[float, float]:
    """Return the covariance of two rows of one code, and its standard errors above 0."""

    def over_pairs(terms: Array) -> float:
        return float(np.sum(np.bincount(codes, terms) ** 2) - np.sum(terms**2))

    total = sum(over_pairs(weights * row) for row in values)
    variance = sum(2 * over_pairs((weights * row) ** 2) for row in values)
    n_pairs = max(len(values) * over_pairs(weights), 1e-9)
    return total / n_pairs, total / np.sqrt(max(variance, 1e-9))
