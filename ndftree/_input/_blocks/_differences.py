"""The block that compares two columns: the time between them, or their difference and ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from ..._format._state import State, get
from ..._utils._typing import Array
from .._columns import Kind
from .._table import Table
from ._base import Block, Levels, Titles
from ._calendar import DAY, as_doubles
from ._derived import DerivedBlock, check_kind, scaler_for
from ._numbers import NumberBlock
from ._scaling import Scaler

_MOST_COLUMNS = 6
_UNITS = {"days": DAY, "hours": 3600, "minutes": 60}


@dataclass(frozen=True)
class DifferenceBlock(DerivedBlock):
    """The second column less the first. For numbers, the second over the first follows."""

    columns: tuple[int, int]
    has_ratio: bool

    type_name = "differences"
    is_paired = True

    @classmethod
    def fit(cls, table: Table, columns: tuple[int, int], has_ratio: bool) -> Self:
        measures = _compare(*(as_doubles(table, column) for column in columns), has_ratio)
        return cls(columns, has_ratio, scaler=scaler_for(measures))

    @property
    def sources(self) -> Array:
        return np.tile(np.array(self.columns)[:, None], 1 + self.has_ratio)

    def read(self, table: Table) -> dict[int, Array]:
        return {column: as_doubles(table, column) for column in self.columns}

    def measure(self, table: Table) -> Array:
        return _compare(*(as_doubles(table, column) for column in self.columns), self.has_ratio)

    def transform(self, values: Levels) -> Array:
        first, second = self.columns
        return self.scale(_compare(values[first], values[second], self.has_ratio))

    def name(self, feature: int, titles: Titles) -> str:
        first, second = (titles[column] for column in self.columns)
        if self.has_ratio:
            return f"{second} {'/' if feature else '-'} {first}"
        return f"time from {first} to {second}"

    def may_be_missing(self, feature: int, numbers: NumberBlock) -> bool:
        return feature > 0 or super().may_be_missing(feature, numbers)

    def spell_bound(self, feature: int, bound: float) -> str:
        if self.has_ratio:
            return super().spell_bound(feature, bound)
        for unit, seconds in _UNITS.items():
            if abs(bound) >= 2 * seconds:
                return f"{bound / seconds:.5g} {unit}"
        return f"{bound:.4g} s"

    def pack(self) -> State:
        scaler = self.scaler.pack()
        return {"columns": list(self.columns), "has_ratio": self.has_ratio, "scaler": scaler}

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        has_ratio = get(state, "has_ratio", bool)
        kind = Kind.NUMBER if has_ratio else Kind.TIME
        first, second = (check_kind(earlier, int(j), kind) for j in get(state, "columns", list))
        return cls((first, second), has_ratio, scaler=Scaler.unpack(state["scaler"], 1 + has_ratio))


def _compare(first: Array, second: Array, has_ratio: bool) -> Array:
    """Return a column of differences, and perhaps one of ratios. What is not finite is missing."""
    with np.errstate(all="ignore"):
        measures = np.column_stack([second - first, second / first][: 1 + has_ratio])
    return np.where(np.isinf(measures), np.nan, measures)


def fit_differences(table: Table, columns: list[int]) -> list[DifferenceBlock]:
    """Return a block for each two of the first few columns of times, and for later neighbours."""
    pairs = [*combinations(columns[:_MOST_COLUMNS], 2), *pairwise(columns[_MOST_COLUMNS - 1 :])]
    return [DifferenceBlock.fit(table, pair, False) for pair in pairs]
