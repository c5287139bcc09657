"""Offsets: columns whose values are added to a model's scores, and that no tree reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core._layout import GREATEST_VALUE
from .._utils._typing import Array
from ._blocks._calendar import as_doubles
from ._columns import Kind
from ._reading import find_declared
from ._table import Table


def find_offsets(table: Table, kinds: Array, offset: Any, n_classes: int) -> tuple[int, ...]:
    """Return the columns that the parameter `offset` names, in its order."""
    if offset is None:
        return ()
    n_scores = n_classes if n_classes > 2 else 1
    names = offset if isinstance(offset, list | tuple) else [offset]
    if len(names) != n_scores:
        raise ValueError(
            f"offset must name {n_scores} column(s) of X, one for each score, but it has "
            f"{len(names)} entries. Put the offsets themselves into X."
        )
    columns = tuple(int(find_declared(table, [name], "offset").argmax()) for name in names)
    for column in columns:
        if kinds[column] != Kind.NUMBER:
            raise ValueError(
                f"{table.describe(column)} is the offset, but it holds no plain numbers."
            )
    return columns


def read_offsets(table: Table, columns: Sequence[int]) -> Array:
    offsets = np.column_stack([as_doubles(table, column) for column in columns])
    if not (is_valid := np.abs(offsets) <= GREATEST_VALUE).all():
        row, place = np.argwhere(~is_valid)[0]
        raise ValueError(
            f"{table.describe(columns[place])} is the offset, so every row needs a finite number "
            f"there, but one has {offsets[row, place]}."
        )
    return offsets
