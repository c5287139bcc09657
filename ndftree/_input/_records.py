"""Reads a list of records, each of which maps the columns' names to one row's values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, TypeGuard

import numpy as np

from .._utils._typing import Array
from ._categories import Vocabulary
from ._columns import Column, Kind, is_missing, read_objects
from ._table import ColumnTable, MatrixTable, Table

Records = Sequence[Mapping[Any, Any]]

_PLAIN_NUMBERS = {float, int, bool, type(None)}


def are_records(X: Any) -> TypeGuard[Records]:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def read_records(records: Records, names: Sequence[Any] | None = None) -> ColumnTable:
    """Return the columns with these names, or else with every name that a record has."""
    try:
        if names is None:
            names = list(dict.fromkeys(chain.from_iterable(records)))
        rows = list(map(itemgetter(*names), records))
    except (LookupError, TypeError):
        raise _explain_failure(records, names or []) from None
    cells = zip(*rows, strict=True) if len(names) > 1 else [rows]
    columns = [
        read_objects(values, f"Column {name!r} of X")
        for name, values in zip(names, cells, strict=True)
    ]
    return ColumnTable(columns, names)


class PlainRecords(MatrixTable):
    """Records that needed no reading. Their matrix holds each number, and each category's level."""

    def __init__(self, matrix: Array, names: Sequence[str], records: Records, kinds: Array) -> None:
        super().__init__(matrix, names)
        self.records, self._kinds = records, kinds

    def take(self, rows: Array | slice) -> Table:
        records = [self.records[row] for row in np.arange(self.shape[0])[rows].tolist()]
        return PlainRecords(self.matrix[rows], self.names or [], records, self._kinds)

    def column(self, index: int) -> Column:
        if self._kinds[index] == Kind.NUMBER.value:
            return self.matrix[:, index]
        return read_records(self.records, (self.names or [])[index : index + 1]).columns[0]

    def kinds(self) -> Array:
        return self._kinds

    def numbers(self, kinds: Array, origins: Array) -> Array:
        return self.matrix

    def known_levels(self) -> Array:
        return self.matrix


class _Levels(dict[Any, int]):
    """The level of each value that needs no check, which leaves out what a column never held."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary.exact_levels)
        self.vocabulary = vocabulary

    def __missing__(self, value: Any) -> int:
        contents = self.vocabulary.contents
        if (type(value), contents) in ((str, "text"), (int, "numbers")):
            return self.vocabulary.level_of(value)
        if is_missing(value):
            return self.vocabulary.level_of(None)
        raise KeyError(value)


class RecordReader:
    """Reads records for one model. Plain numbers and categories take a short cut."""

    def __init__(
        self, names: list[str], kinds: Array, origins: Array, vocabularies: Mapping[int, Vocabulary]
    ) -> None:
        self._names, self._kinds = names, kinds
        self._levels = [(column, _Levels(words)) for column, words in vocabularies.items()]
        self._get_cells: Callable[[Any], Any] = itemgetter(*names, names[0])  # always a tuple
        is_plain = (kinds == Kind.NUMBER) | (kinds == Kind.CATEGORY)
        self._has_short_cut = is_plain.all() and not origins.any()

    def read(self, records: Records) -> Table:
        if self._has_short_cut:
            with suppress(LookupError, TypeError, OverflowError):
                rows = list(map(self._read_plainly, records))
                return PlainRecords(np.array(rows, np.float64), self._names, records, self._kinds)
        return read_records(records, self._names)

    def _read_plainly(self, record: Mapping[Any, Any]) -> list[Any]:
        *cells, _ = self._get_cells(record)
        for column, levels in self._levels:
            cells[column] = levels[cells[column]]
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            raise TypeError
        return cells


def _explain_failure(records: Records, names: Sequence[Any]) -> Exception:
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            return TypeError(f"Record {number} of X is a {type(record).__name__}, not a dict.")
        if lacking := [name for name in names if name not in record]:
            return ValueError(
                f"Record {number} of X lacks {lacking!r:.200}. Give None for a missing value."
            )
    return ValueError("The records of X are empty.")
