"""The block that gives categories their levels as features, for a network to embed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._format._state import State, get
from ..._utils._typing import Array
from .._columns import Kind
from .._table import Table
from ._base import Block, Levels, Titles
from ._derived import check_kind


@dataclass(frozen=True)
class CodeBlock(Block):
    columns: list[int]

    type_name = "codes"

    @property
    def sources(self) -> Array:
        return np.tile(np.array(self.columns, np.intp), (2, 1))

    def name(self, feature: int, titles: Titles) -> str:
        return f"level of {titles[self.columns[feature]]}"

    def write(
        self, table: Table, levels: Levels, out: Array, places: Array, n_threads: int
    ) -> bool:
        for column, place in zip(self.columns, places, strict=True):
            out[:, place] = levels[column]
        return False

    def pack(self) -> State:
        return {"columns": self.columns}

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        return cls(
            [check_kind(earlier, int(j), Kind.CATEGORY) for j in get(state, "columns", list)]
        )
