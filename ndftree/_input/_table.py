"""A table of the user's values, held as one matrix or as separate columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .._utils._typing import Array
from ._columns import EXACT_INTEGERS, Coded, Column, Kind, is_numeric, kind_of, measure_from
from ._spelling import Spelling

CONTENTS = {Kind.NUMBER: "numbers", Kind.TIME: "dates", Kind.DURATION: "durations"}


class Table(ABC):
    shape: tuple[int, int]
    names: Sequence[Any] | None = None
    # Those of the training table, once its text has been read.
    spellings: Mapping[int, Spelling] = {}

    @abstractmethod
    def take(self, rows: Array | slice) -> "Table":
        """Return a table of some rows."""

    @abstractmethod
    def in_order(self, names: Sequence[Any]) -> "Table":
        """Return a table of the same columns, whose names are distinct, in another order."""

    def _places_of(self, names: Sequence[Any]) -> list[int]:
        places = {name: place for place, name in enumerate(self.names or [])}
        return [places[name] for name in names]

    @abstractmethod
    def column(self, index: int) -> Column: ...

    @abstractmethod
    def kinds(self) -> Array:
        """Return the `Kind` that each column's type implies."""

    @abstractmethod
    def wide_columns(self) -> Sequence[int]:
        """Return the columns that float64 may not hold exactly."""

    @abstractmethod
    def numbers(self, kinds: Array, origins: Array) -> Any:
        """Return the numeric columns less their origins, as a float array or a CSR matrix.

        What the other columns hold is undefined. The result must not be changed.
        """

    def known_levels(self, encoder: object) -> Array | None:
        """Return a matrix whose categorical columns hold an encoder's levels, if known."""
        return None

    def cells_per_row(self) -> float:
        return self.shape[1]

    def blocks(self, n_rows: int) -> Iterator[tuple[slice, "Table"]]:
        for start in range(0, self.shape[0], n_rows):
            rows = slice(start, start + n_rows)
            yield rows, self if n_rows >= self.shape[0] else self.take(rows)

    def describe(self, index: int) -> str:
        """Name a column in an error message."""
        return f"Column {int(index) if self.names is None else self.names[index]!r} of X"

    def _refuse(self, index: int, found: str, expected: int) -> ValueError:
        return ValueError(
            f"{self.describe(index)} holds {found}, but it held {CONTENTS[Kind(expected)]} "
            "when the model was fitted."
        )


class MatrixTable(Table):
    """An array of numbers, or a CSR matrix without repeated entries."""

    def __init__(self, matrix: Any, names: Sequence[Any] | None = None) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.names = names

    def take(self, rows: Array | slice) -> Table:
        return MatrixTable(self.matrix[rows], self.names)

    def in_order(self, names: Sequence[Any]) -> Table:
        return MatrixTable(self.matrix[:, self._places_of(names)], names)

    def column(self, index: int) -> Column:
        if sparse.issparse(self.matrix):
            return self.matrix[:, [index]].toarray()[:, 0]
        return self.matrix[:, index]

    def kinds(self) -> Array:
        return np.full(self.shape[1], Kind.NUMBER, np.uint8)

    def wide_columns(self) -> Sequence[int]:
        if self.matrix.dtype.kind not in "iu" or self.matrix.dtype.itemsize < 8:
            return []
        if sparse.issparse(self.matrix):
            wide = np.abs(self.matrix.data.astype(np.float64)) >= EXACT_INTEGERS
            return np.flatnonzero(
                2 * np.bincount(self.matrix.indices[wide]) >= self.shape[0]
            ).tolist()
        wide = (self.matrix.max(0) >= EXACT_INTEGERS) | (self.matrix.min(0) <= -EXACT_INTEGERS)
        return np.flatnonzero(wide).tolist()

    def cells_per_row(self) -> float:
        return self.matrix.size / self.shape[0]

    def numbers(self, kinds: Array, origins: Array) -> Any:
        if kinds.any() and (is_time := (kinds == Kind.TIME) | (kinds == Kind.DURATION)).any():
            first = int(is_time.argmax())
            raise self._refuse(first, "numbers", kinds[first])
        shifted = np.flatnonzero(origins)
        is_narrow = np.can_cast(self.matrix.dtype, np.float32) and not len(shifted)
        dtype = np.float32 if is_narrow else np.float64
        if sparse.issparse(self.matrix):
            return self._sparse_numbers(dtype, shifted, origins)
        if not len(shifted):
            return np.require(self.matrix, dtype, ["C", "A", "E"])
        values = np.array(self.matrix, dtype, order="C")
        for index in shifted:
            values[:, index] = measure_from(origins[index], self.matrix[:, index])
        return values

    def _sparse_numbers(self, dtype: type, shifted: Array, origins: Array) -> Any:
        values = self.matrix.astype(dtype, copy=bool(len(shifted)))
        if len(shifted):
            values.data[np.isin(values.indices, shifted)] = 0
            exact = [measure_from(origins[j], np.asarray(self.column(j))) for j in shifted]
            n_rows = self.shape[0]
            places = np.tile(np.arange(n_rows), len(shifted)), np.repeat(shifted, n_rows)
            values = values + sparse.csr_array((np.concatenate(exact), places), self.shape)
        return values


class ColumnTable(Table):
    """Columns of mixed types."""

    def __init__(
        self,
        columns: list[Column],
        names: Sequence[Any] | None,
        spellings: Mapping[int, Spelling] = Table.spellings,
    ) -> None:
        self.columns = columns
        self.shape = len(columns[0]), len(columns)
        self.names = names
        self.spellings = spellings

    def take(self, rows: Array | slice) -> Table:
        return ColumnTable([column[rows] for column in self.columns], self.names, self.spellings)

    def in_order(self, names: Sequence[Any]) -> Table:
        return ColumnTable([self.columns[place] for place in self._places_of(names)], names)

    def column(self, index: int) -> Column:
        return self.columns[index]

    def kinds(self) -> Array:
        return np.array([kind_of(column) for column in self.columns], np.uint8)

    def wide_columns(self) -> Sequence[int]:
        return [j for j, column in enumerate(self.columns) if not isinstance(column, Coded)]

    def numbers(self, kinds: Array, origins: Array) -> Any:
        values = np.zeros(self.shape[::-1])
        is_plain = ((kinds == Kind.NUMBER.value) & (origins == 0)).tolist()
        for index in is_numeric(kinds).nonzero()[0].tolist():
            column = self.columns[index]
            if is_plain[index] and type(column) is np.ndarray and column.dtype.kind in "fiub":
                values[index] = column
                continue
            if isinstance(column, Coded):
                raise self._refuse(index, "text", kinds[index])
            values[index] = measure_from(origins[index], column)
            if kind_of(column) != kinds[index] and not np.isnan(values[index]).all():
                raise self._refuse(index, CONTENTS[kind_of(column)], kinds[index])
        return values.T
