"""Reads CSV, TSV and Parquet files, whole or a block of rows at a time."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .._input import Kind
from .._utils._typing import Array, PathLike
from ._cells import Cells, find_decimal
from ._delimited import open_delimited
from ._errors import FileError, decoding, option

MAX_COLUMNS = 100_000
_CELLS_PER_BLOCK, _LEAST_ROWS_PER_BLOCK = 2**20, 64
_ADVICE = f"; correct it, leave the column out, or name it in {option('categorical')}"


@dataclass(frozen=True)
class Block:
    """Some rows as they are stored, and the line or row number of each."""

    columns: Any
    places: Array


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


class TableFile:
    """A table that is open for one pass."""

    def __init__(
        self,
        path: PathLike,
        *,
        encoding: str | None = None,
        delimiter: str | None = None,
        header_line: int | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        max_columns: int = MAX_COLUMNS,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
        self.path, self.decimal, self._stack = Path(path), decimal, ExitStack()
        self.date_format, self.blank_lines = date_format, list[int]()
        if self.path.is_fifo():
            raise FileError(f"{path} is a pipe, but a table must be a file.")
        with open(path, "rb") as file:
            self.is_parquet = file.read(4) == b"PAR1"
        self.unit, self.delimiter = "row" if self.is_parquet else "line", ","
        with ExitStack() as stack:
            if self.is_parquet:
                with decoding(self.path, "Parquet"):
                    self._parquet = stack.enter_context(pq.ParquetFile(path))
                schema = self._parquet.schema_arrow
                names = schema.names
                indices = (schema.pandas_metadata or {}).get("index_columns", [])
            else:
                self._text = stack.enter_context(
                    open_delimited(self.path, encoding, delimiter, header_line)
                )
                names, self.delimiter = self._text.names, self._text.delimiter
                # pandas and R write their row numbers in a first column without a name.
                indices, self.blank_lines = [] if names[0] else ["column 1"], self._text.blank_lines
            self._set_names(names, indices, max_columns)
            self._stack = stack.pop_all()

    def _set_names(self, names: list[str], indices: list[Any], max_columns: int) -> None:
        if len(names) > max_columns:
            raise FileError(
                f"{self.path} has {len(names):,} columns, which is over the limit of "
                f"{max_columns:,}: raise {option('max_columns')}."
            )
        self._stored = [name or f"column {at}" for at, name in enumerate(names, 1)]
        if twice := [name for name, count in Counter(self._stored).items() if count > 1]:
            raise FileError(
                f"{self.path} has two columns named {twice[0]!r}. Is its header missing?"
            )
        self.names = [name for name in self._stored if name not in indices]
        self._exact, self._by_folded = set(self._stored), defaultdict(list)
        for name in self._stored:
            self._by_folded[_folded(name)].append(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def find(self, name: str) -> str:
        """Return the file's own spelling of a column's name."""
        found = [name] if name in self._exact else self._by_folded.get(_folded(name), [])
        if len(found) > 1:
            raise FileError(f"{self.path} has both {found[0]!r} and {found[1]!r} for {name!r}.")
        if not found:
            listed = ", ".join(f"{own[:30]!r}" for own in self.names[:20]) + ", ..." * (
                len(self.names) > 20
            )
            raise FileError(f"{self.path} has no column {name!r}: its columns are {listed}.")
        return found[0]

    def blocks(self, names: Collection[str]) -> Iterator[Block]:
        size, done = max(_CELLS_PER_BLOCK // len(self._stored), _LEAST_ROWS_PER_BLOCK), 0
        if self.is_parquet:
            with decoding(self.path, "Parquet"):
                for batch in self._parquet.iter_batches(size, columns=list(names)):
                    yield Block(pa.table(batch), done + 1 + np.arange(len(batch)))
                    done += len(batch)
        else:
            rows, wanted = self._text.rows(), set(names)
            while part := list(islice(rows, size)):
                lines, cells = zip(*part, strict=True)
                columns = zip(self._stored, zip(*cells, strict=True), strict=True)
                arrays = {
                    name: pa.array(own, pa.large_string())
                    for name, own in columns
                    if name in wanted
                }
                done += len(lines)
                yield Block(pa.table(arrays), np.array(lines))
        if not done:
            raise FileError(f"{self.path} has no rows below its header.")

    def whole(self, names: Collection[str]) -> Block:
        blocks = list(self.blocks(names))
        return Block(
            pa.concat_tables(own.columns for own in blocks),
            np.concatenate([own.places for own in blocks]),
        )

    def cells(self, block: Block, name: str) -> Cells:
        with decoding(self.path, f"text in column {name!r}"):
            return Cells.of(self.path, name, block.columns[name], block.places, self.unit)

    def frame(self, block: Block, kinds: Mapping[str, Kind | None]) -> pd.DataFrame:
        """Convert some columns, each to a given kind or to the one that it shows."""
        columns: dict[str, Any] = {}
        typed: dict[str, tuple[Cells, Kind]] = {}
        for name, kind in kinds.items():
            stored = block.columns[name]
            if pa.types.is_nested(stored.type):
                raise FileError(
                    f"{self.path}: column {name!r} holds {stored.type}, not single values."
                )
            if _is_text(stored.type) or kind == Kind.CATEGORY:
                cells = self.cells(block, name)
                if kind is None:
                    kind = Kind.CATEGORY if self.is_parquet else cells.guess_kind(self.date_format)
                typed[name] = cells, kind
            else:
                is_whole = pa.types.is_integer(stored.type) and stored.null_count
                columns[name] = stored.to_pandas(types_mapper=pd.ArrowDtype if is_whole else None)
        if self.decimal is None:
            numeric = (cells for cells, kind in typed.values() if kind == Kind.NUMBER)
            self.decimal = find_decimal(numeric, self.delimiter)
        for name, (cells, kind) in typed.items():
            advice = _ADVICE if kinds[name] is None else ""
            if kind == Kind.NUMBER:
                columns[name] = cells.numbers(self.decimal or ".", advice)
            elif kind == Kind.TIME:
                columns[name] = cells.dates(self.date_format, advice)
            else:
                columns[name] = cells.durations() if kind == Kind.DURATION else cells.categories()
        return pd.DataFrame({name: columns[name] for name in kinds}, copy=False)


def read_table(
    path: PathLike,
    *,
    categorical: Sequence[str] = (),
    encoding: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    max_columns: int = MAX_COLUMNS,
) -> pd.DataFrame:
    """Read a CSV or TSV file, also gzipped, or a Parquet file, as the command line does.

    A column of text becomes numbers or dates if most of its cells are such, and else categories.

    Parameters
    ----------
    path : str or path
    categorical : list of str, default=()
        Columns to keep as they were typed, such as labels and postal codes.
    encoding : str, default=None
        None is UTF-8. A byte order mark overrides it.
    delimiter, decimal : str, default=None
        None finds them from the file.
    header_line : int, default=None
        The line of the column names, from 1. None skips what looks like titles.
    date_format : str, default=None
        Such as ``"%d/%m/%Y"``, for dates that do not start with the year.
    max_columns : int, default=100_000

    Raises
    ------
    ValueError
        With the line and the column, for a cell that is ambiguous or unlike the rest of its column.
    """
    with TableFile(
        path,
        encoding=encoding,
        delimiter=delimiter,
        header_line=header_line,
        decimal=decimal,
        date_format=date_format,
        max_columns=max_columns,
    ) as table:
        kinds: dict[str, Kind | None] = dict.fromkeys(table.names)
        names = [categorical] if isinstance(categorical, str) else categorical
        kinds |= dict.fromkeys(map(table.find, names), Kind.CATEGORY)
        return table.frame(table.whole(kinds), kinds)
