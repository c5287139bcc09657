"""The block of the time between two columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from ..._format._state import State, get
from ..._utils._typing import Array
from .._columns import Kind
from .._table import Table
from ._base import Block, Levels, Titles
from ._calendar import DAY, seconds_of
from ._derived import DerivedBlock, check_kind, scaler_for
from ._scaling import Scaler

_MOST_COLUMNS = 6
_UNITS = {"days": DAY, "hours": 3600, "minutes": 60}


@dataclass(frozen=True)
class DifferenceBlock(DerivedBlock):
    """The seconds from the first column's time to the second's."""

    columns: tuple[int, int]

    type_name = "differences"
    is_paired = True

    @property
    def sources(self) -> Array:
        return np.array(self.columns)[:, None]

    def read(self, table: Table) -> dict[int, Array]:
        return {column: seconds_of(table, column) for column in self.columns}

    def _subtract(self, seconds: Levels) -> Array:
        first, second = self.columns
        return (seconds[second] - seconds[first])[:, None]

    def measure(self, table: Table) -> Array:
        return self._subtract(self.read(table))

    def transform(self, seconds: Levels) -> Array:
        return self.scale(self._subtract(seconds))

    def name(self, feature: int, titles: Titles) -> str:
        first, second = self.columns
        return f"time from {titles[first]} to {titles[second]}"

    def spell_bound(self, feature: int, bound: float) -> str:
        for unit, seconds in _UNITS.items():
            if abs(bound) >= 2 * seconds:
                return f"{bound / seconds:.5g} {unit}"
        return f"{bound:.4g} s"

    def pack(self) -> State:
        return {"columns": list(self.columns), "scaler": self.scaler.pack()}

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        first, second = (
            check_kind(earlier, int(j), Kind.TIME) for j in get(state, "columns", list)
        )
        return cls((first, second), scaler=Scaler.unpack(state["scaler"], 1))


def fit_differences(table: Table, columns: list[int]) -> list[DifferenceBlock]:
    """Return a block for each two of the first few columns of times, and for later neighbours."""
    pairs = [*combinations(columns[:_MOST_COLUMNS], 2)]
    pairs += zip(columns[_MOST_COLUMNS - 1 :], columns[_MOST_COLUMNS:], strict=False)
    blocks = []
    for first, second in pairs:
        gaps = seconds_of(table, second) - seconds_of(table, first)
        if np.fmin.reduce(gaps) < np.fmax.reduce(gaps):
            blocks.append(DifferenceBlock((first, second), scaler=scaler_for(gaps[:, None])))
    return blocks
