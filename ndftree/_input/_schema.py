"""What a fitted model knows of its table's columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._core._tree import Tree
from .._core.predict._predict import apply
from .._format._migrations import FORMAT_VERSION, State, migrate
from .._format._state import get_texts, reading, require
from .._utils._typing import Array, TableLike
from ._encoder import Encoder
from ._reading import as_table
from ._record_reader import RecordReader
from ._records import are_records
from ._table import Table


@dataclass(frozen=True)
class Columns:
    encoder: Encoder
    # None unless the training table had them.
    names: Array | None

    @property
    def titles(self) -> list[str]:
        numbered = [f"x{j}" for j in range(len(self.encoder.kinds))]
        return numbered if self.names is None else list(self.names)

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self.titles, self.encoder)

    def match(self, X: TableLike) -> tuple[Table, bool]:
        """Return a table, and whether it is known to have these columns. Names set their order."""
        n_columns = len(self.encoder.kinds)
        if self.names is None:
            if are_records(X):
                raise ValueError(
                    "X holds records, which are matched by name, but the model was fitted on "
                    "columns without names."
                )
            table = as_table(X)
            return table, type(X) is np.ndarray and table.shape[1] == n_columns
        if are_records(X):
            return self._record_reader.read(X), True
        table, names = as_table(X), self.names.tolist()
        given = [name if type(name) is str else None for name in table.names or []]
        if given == names:
            return table, True
        if len(given) == len(set(given)) == n_columns and set(given) == set(names):
            return table.in_order(names), True
        return table, False

    def find_leaves(self, tree: Tree, X: TableLike) -> Array:
        table, is_same = self.match(X)
        n_columns = len(self.encoder.kinds)
        if table.shape[1] != n_columns:
            raise ValueError(f"X has {table.shape[1]} features, but the tree has {n_columns}.")
        if not is_same and self.names is not None and table.names is not None:
            raise ValueError("The feature names should match those that were passed during fit.")
        table = self.encoder.conform(table)
        leaves = np.empty((table.shape[0], 1), np.intp)
        for rows, block in table.blocks(self.encoder.rows_per_block(table)):
            apply([tree], self.encoder.encode(block, 1), leaves[rows], 1)
        return leaves[:, 0]

    def pack(self) -> State:
        names = None if self.names is None else list(map(str, self.names))
        return {"columns": names, "encoder": self.encoder.pack()}

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle_columns, (self.pack(), FORMAT_VERSION)


def unpack_columns(state: State) -> Columns:
    encoder = Encoder.unpack(state["encoder"])
    names = None if state["columns"] is None else np.array(get_texts(state, "columns"), object)
    require(names is None or len(names) == len(encoder.kinds), "its names miss some columns")
    return Columns(encoder, names)


def unpickle_columns(state: State, version: int) -> Columns:
    """Read the columns of a bare tree's pickle. That names this function, so its path stays."""
    with reading("The pickle"):
        return unpack_columns(migrate("columns", state, version))
