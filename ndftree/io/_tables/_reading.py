"""Reads a table's file, whole or a block of rows at a time."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._input import Kind, are_nearly_distinct
from ..._input._written._cells import Cells
from ..._input._written._numbers import Numbers
from ..._utils._typing import Array, PathLike
from .._errors import ColumnErrors, FileError, decoding, option
from ._containers import open_source
from ._source import MAX_COLUMNS, Options, too_many_columns
from ._spelling import Converter, check_categories, without_bare_units

_CELLS_PER_BLOCK = 2**20
_LEAST_ROWS_PER_BLOCK = 64
_MOST_SHARE_OF_SLIPS = 0.05


@dataclass(frozen=True)
class RowBlock:
    """Some rows as they are stored, and the line or row number of each."""

    columns: Mapping[str, Any]
    places: Array

    def filter(self, is_kept: Array) -> "RowBlock":
        columns = {name: column.filter(is_kept) for name, column in self.columns.items()}
        return RowBlock(columns, self.places[is_kept])


class FileCells(Cells):
    """The cells of a file, whose reader has options."""

    def refuse(self, is_wrong: Array, problem: str) -> NoReturn:
        count = int(is_wrong[self.codes].sum())
        others = f" ({count:,} cells in all)" if count > 1 else ""
        raise FileError(f"{self.describe(is_wrong)} {problem}{others}.")

    def ask_for(self, name: str, choices: str = "") -> str:
        return f"set {option(name)} to {choices}" if choices else f"set {option(name)}"


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _words(name: str) -> str:
    """Return a name's words, which are the same for "net_pay", "netPay" and "Net Pay"."""
    breaks = r"^# |_|(?<=[a-zA-Z])-(?=[a-zA-Z])|(?<=[a-z])(?=[A-Z])"
    return _folded(re.sub(breaks, " ", unicodedata.normalize("NFKC", name)))


def _listed(names: Sequence[str], joint: str) -> str:
    listed = joint.join(repr(name[:60]) for name in names[:20])
    return f"{listed}, ..." if len(names) > 20 else listed


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_series(stored: Any) -> pd.Series:
    """Convert a typed column. Integers keep every digit beside a missing value."""
    if pa.types.is_dictionary(stored.type):
        stored = stored.cast(stored.type.value_type)
    is_whole = pa.types.is_integer(stored.type) and stored.null_count
    return stored.to_pandas(types_mapper=pd.ArrowDtype if is_whole else None)


def _are_numbers_with_slips(cells: Cells) -> bool:
    numbers = Numbers(cells)
    n_words = cells.counts[numbers.is_word].sum()
    return numbers.have_stray_words() and n_words <= _MOST_SHARE_OF_SLIPS * cells.counts.sum()


class TableFile:
    """A table that is open for one pass."""

    def __init__(self, path: PathLike, options: Options) -> None:
        self.path = Path(path)
        with ExitStack() as stack:
            self.source = source = open_source(self.path, options, stack)
            if len(source.names) > options.max_columns:
                raise too_many_columns(self.path, len(source.names), options.max_columns)
            self._stack = stack.pop_all()
        self.converter = Converter(self.path, options, source.delimiter)
        self._stored = [name or f"column {at}" for at, name in enumerate(source.names, 1)]
        self._counts = Counter(self._stored)
        self.names = [name for name in self._stored if name not in source.indices]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @cached_property
    def _by_key(self) -> dict[tuple[Any, str], list[str]]:
        names = defaultdict(list)
        for name in self._counts:
            for fold in (_folded, _words):
                names[fold, fold(name)].append(name)
        return names

    def _match(self, name: str) -> str | None:
        if name in self._counts:
            return name
        found = self._by_key[_folded, _folded(name)] or self._by_key[_words, _words(name)]
        if len(found) > 1:
            raise FileError(f"{self.path} has both {found[0]!r} and {found[1]!r} for {name!r}.")
        return found[0] if found else None

    def find_all(self, names: Sequence[str]) -> list[str]:
        """Return the file's own spelling of each column's name."""
        found = {name: match for name in names if (match := self._match(name)) is not None}
        if missing := [name for name in names if name not in found]:
            raise FileError(
                f"{self.path} has no column {_listed(missing, ' or ')}: its columns are "
                f"{_listed(self.names, ', ')}."
            )
        return [found[name] for name in names]

    def find(self, name: str) -> str:
        return self.find_all([name])[0]

    def blocks(self, names: Collection[str], every_row: bool = False) -> Iterator[RowBlock]:
        """Yield some columns. Rows of empty cells or of totals are left out unless `every_row`."""
        if twice := [name for name in names if self._counts[name] > 1]:
            raise FileError(
                f"{self.path} has two columns named {min(twice)!r}. Rename one or leave both out, "
                "unless its header is missing."
            )
        wanted = {name: at for at, name in enumerate(self._stored) if name in names}
        size = max(_CELLS_PER_BLOCK // len(self._stored), _LEAST_ROWS_PER_BLOCK)
        is_empty = True
        for arrays, places in self.source.blocks(list(wanted.values()), size, every_row):
            is_empty = False
            yield RowBlock(dict(zip(wanted, arrays, strict=True)), places)
        if is_empty:
            raise FileError(f"{self.path} has no rows below its header.")

    def whole(self, names: Collection[str]) -> RowBlock:
        blocks = list(self.blocks(names))
        return RowBlock(
            {name: pa.chunked_array([block.columns[name] for block in blocks]) for name in names},
            np.concatenate([block.places for block in blocks]),
        )

    def single_values(self, block: RowBlock, name: str) -> Any:
        """Return a column as it is stored, but refuse one of lists or records."""
        stored = block.columns[name]
        if pa.types.is_nested(stored.type):
            raise FileError(f"{self.path}: column {name!r} holds {stored.type}, not single values.")
        return stored

    def cells(self, block: RowBlock, name: str) -> Cells:
        with decoding(self.path, f"text in column {name!r}"):
            return FileCells.of(
                self.path, name, block.columns[name], block.places, self.source.unit
            )

    def _typed_text(self, cells: Cells) -> Any:
        """Read a typed file's text as categories, unless all of it is amounts or dates.

        Return None for numbers with a stray word, which are refused along with other mistakes.
        """
        values = cells.categories()
        is_distinct = are_nearly_distinct(len(values.categories), int(values.notna().sum()))
        # Digits alone may be postal codes, which were stored as text for that reason.
        is_spelt = cells.are_varied and not cells.are_all(cells.matches(r"\d+"))
        if cells.name not in self.source.categorical and (is_distinct or is_spelt):
            with suppress(ColumnErrors):
                return self.converter.convert([(without_bare_units(Numbers(cells)).cells, None)])[
                    cells.name
                ]
            if _are_numbers_with_slips(cells):
                return None
        check_categories(cells, values)
        return values

    def frame(self, block: RowBlock, kinds: Mapping[str, Kind | None]) -> pd.DataFrame:
        """Convert some columns, each to a given kind or to the one that it shows."""
        columns, texts = dict[str, Any](), list[tuple[Cells, Kind | None]]()
        for name, kind in kinds.items():
            stored = self.single_values(block, name)
            if is_text(stored.type) and kind is None and self.source.is_typed:
                columns[name] = self._typed_text(cells := self.cells(block, name))
                if columns[name] is None:
                    texts.append((cells, None))
            elif is_text(stored.type) or kind == Kind.CATEGORY:
                texts.append((self.cells(block, name), kind))
            else:
                values = as_series(stored)
                is_declared = kind is None and name in self.source.categorical
                is_coded = is_declared and values.dtype.kind in "biuf"
                columns[name] = values.astype("category") if is_coded else values
                self.converter.note_unit(name, "")
        columns |= self.converter.convert(texts)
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
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or Feather file, as the command line does.

    A column of text becomes numbers, dates or times if most of its cells are such, and else
    categories. A currency or unit is dropped, so ``58.7%`` is 58.7.

    Parameters
    ----------
    path : str or path
        It may be compressed, a folder of Parquet parts, a pipe, or ``"-"`` for standard input.
    categorical : list of str, default=()
        Columns to keep as they were typed, such as labels and postal codes.
    encoding : str, default=None
        None is UTF-8, or UTF-16 or UTF-32 if the file starts as those do.
    delimiter, decimal : str, default=None
        None finds them from the file.
    header_line : int, default=None
        The line of the column names, from 1. None skips what looks like titles.
    date_format : str, default=None
        Such as ``"%d/%m/%Y"``, for dates that fit more than one reading.
    max_columns : int, default=100_000
    sheet : str or int, default=None
        A workbook's sheet, by name or by number from 1. None takes the only one with a table.

    Raises
    ------
    ValueError
        With the line of each column that has a cell that is ambiguous, or unlike the rest.
    """
    options = Options(encoding, delimiter, header_line, decimal, date_format, sheet, max_columns)
    with TableFile(path, options) as table:
        kinds: dict[str, Kind | None] = dict.fromkeys(table.names)
        names = [categorical] if isinstance(categorical, str) else categorical
        kinds |= dict.fromkeys(map(table.find, names), Kind.CATEGORY)
        return table.frame(table.whole(kinds), kinds)
