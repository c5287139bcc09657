"""Reads records for a fitted model, quickly enough to serve them one at a time."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from .._utils._typing import Array
from ._categories import Vocabulary
from ._columns import Column, Kind, is_missing
from ._encoder import Encoder
from ._records import Records, read_records
from ._table import MatrixTable, Table

_PLAIN_NUMBERS = {float, int, bool, type(None)}


class PlainRecords(MatrixTable):
    """Records that needed no reading. Their matrix holds each number, and each category's level."""

    names: list[str]

    def __init__(self, matrix: Array, names: list[str], records: Records, encoder: Encoder) -> None:
        super().__init__(matrix, names)
        self.records, self.encoder = records, encoder

    def take(self, rows: Array | slice) -> Table:
        records = [self.records[row] for row in np.arange(self.shape[0])[rows].tolist()]
        return PlainRecords(self.matrix[rows], self.names, records, self.encoder)

    def column(self, index: int) -> Column:
        if index in self.encoder.categories:
            return read_records(self.records, [self.names[index]]).columns[0]
        return self.matrix[:, index]

    def kinds(self) -> Array:
        return self.encoder.kinds

    def numbers(self, kinds: Array, origins: Array) -> Array:
        return self.matrix

    def known_levels(self, encoder: object) -> Array | None:
        return self.matrix if encoder is self.encoder else None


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

    def __init__(self, names: list[str], encoder: Encoder) -> None:
        self._names, self._encoder = names, encoder
        self._levels = [(j, _Levels(block.vocabulary)) for j, block in encoder.categories.items()]
        self._get_cells: Callable[[Any], Any] = itemgetter(*names, names[0])  # always a tuple
        numbers = encoder.numbers
        has_times = not np.isin(numbers.kinds, [Kind.NUMBER, Kind.CATEGORY]).all()
        has_times |= any(j in encoder.categories for j in numbers.spellings)
        self._has_short_cut = not has_times and not numbers.origins.any()

    def read(self, records: Records) -> Table:
        if self._has_short_cut:
            with suppress(LookupError, TypeError, OverflowError):
                rows = list(map(self._read_plainly, records))
                return PlainRecords(np.array(rows, np.float64), self._names, records, self._encoder)
        return read_records(records, self._names)

    def _read_plainly(self, record: Mapping[Any, Any]) -> list[Any]:
        *cells, _ = self._get_cells(record)
        for column, levels in self._levels:
            cells[column] = levels[cells[column]]
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            raise TypeError
        return cells
