"""The block that compares columns: by the time between them, or by their difference and ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from ..._format._state import State, get, get_array, require
from ..._utils._typing import Array
from .._columns import Kind
from .._table import MatrixTable, Table
from ._base import Block, Levels, Titles
from ._calendar import DAY, as_doubles
from ._derived import DerivedBlock, check_kind, scaler_for
from ._numbers import NumberBlock
from ._scaling import Scaler

_MOST_COLUMNS = 6
_UNITS = {"days": DAY, "hours": 3600, "minutes": 60}


@dataclass(frozen=True)
class DifferenceBlock(DerivedBlock):
    """Each pair's second column less its first. For numbers, the second over the first follows."""

    # A row of the first columns, and one of the second.
    pairs: Array
    has_ratios: bool

    type_name = "differences"
    is_paired = True

    @classmethod
    def fit(cls, table: Table, pairs: Sequence[tuple[int, int]], has_ratios: bool) -> Self:
        columns = np.array(pairs, np.int32).T
        values = _read(table, columns)
        scaler = scaler_for(_compare_pairs(values, values, columns, has_ratios))
        return cls(columns, has_ratios, scaler=scaler)

    @property
    def sources(self) -> Array:
        return np.tile(self.pairs, 1 + self.has_ratios)

    def read(self, table: Table) -> dict[int, Array]:
        return _read(table, self.pairs)

    def measure(self, table: Table) -> Array:
        if isinstance(table, MatrixTable) and isinstance(table.matrix, np.ndarray):
            first, second = table.matrix.take(self.pairs, axis=1).astype(float).transpose(1, 0, 2)
            return compare(first, second, self.has_ratios)
        values = self.read(table)
        return _compare_pairs(values, values, self.pairs, self.has_ratios)

    def mix(self, firsts: Levels, seconds: Levels) -> Array:
        """Return the features where each pair's columns are taken from two sets of rows."""
        return self.scale(_compare_pairs(firsts, seconds, self.pairs, self.has_ratios))

    def name(self, feature: int, titles: Titles) -> str:
        first, second = (titles[column] for column in self.sources[:, feature])
        if not self.has_ratios:
            return f"time from {first} to {second}"
        return f"{second} {'-' if feature < self.pairs.shape[1] else '/'} {first}"

    def may_be_missing(self, feature: int, numbers: NumberBlock) -> bool:
        return feature >= self.pairs.shape[1] or super().may_be_missing(feature, numbers)

    def spell_bound(self, feature: int, bound: float) -> str:
        if self.has_ratios:
            return super().spell_bound(feature, bound)
        for unit, seconds in _UNITS.items():
            if abs(bound) >= 2 * seconds:
                return f"{bound / seconds:.5g} {unit}"
        return f"{bound:.4g} s"

    def pack(self) -> State:
        pairs = np.ascontiguousarray(self.pairs)
        return {"pairs": pairs, "has_ratios": self.has_ratios, "scaler": self.scaler.pack()}

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        pairs, has_ratios = (
            get_array(state, "pairs", np.int32, 2, None),
            get(state, "has_ratios", bool),
        )
        require(pairs.size, "a block has no features")
        for column in np.unique(pairs).tolist():
            check_kind(earlier, column, Kind.NUMBER if has_ratios else Kind.TIME)
        scaler = Scaler.unpack(state["scaler"], pairs.shape[1] * (1 + has_ratios))
        return cls(pairs, has_ratios, scaler=scaler)


def _read(table: Table, pairs: Array) -> dict[int, Array]:
    return {column: as_doubles(table, column) for column in set(pairs.ravel().tolist())}


def _compare_pairs(firsts: Levels, seconds: Levels, pairs: Array, has_ratios: bool) -> Array:
    first = np.array([firsts[column] for column in pairs[0].tolist()]).T
    second = np.array([seconds[column] for column in pairs[1].tolist()]).T
    return compare(first, second, has_ratios)


def compare(first: Array, second: Array, has_ratios: bool) -> Array:
    """Return two matrices' differences, and perhaps their ratios. What is not finite is missing."""
    with np.errstate(all="ignore"):
        measures = second - first
        if has_ratios:
            measures = np.concatenate([measures, second / first], axis=1)
    measures[np.isinf(measures)] = np.nan
    return measures


def pair_times(columns: list[int]) -> list[tuple[int, int]]:
    """Pair each two of the first few columns of times, and later neighbours."""
    return [*combinations(columns[:_MOST_COLUMNS], 2), *pairwise(columns[_MOST_COLUMNS - 1 :])]
