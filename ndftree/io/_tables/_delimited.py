"""Splits a CSV or TSV file into cells, with the line that each row came from.

Arrow splits each piece of text in which every line is a full row. It cannot tell a row's line, and
takes misplaced quotes, so Python's far slower `csv` splits the other pieces.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ..._utils._typing import Array
from .._errors import FileError, decoding, option
from ._footers import FooterFilter, Line
from ._layout import NUMBER, SAMPLE_ROWS, Row, find_layout, used
from ._source import MAX_COLUMNS, Options, TableSource, too_many_columns

# Where two fit equally well, the first is taken: decimal commas can fit as well as semicolons.
_DELIMITERS = "\t;,|"
# These count characters.
_SAMPLE_SIZE = 2**20
_LARGEST_PIECE = 2**24
_ROOM_PER_COLUMN = 100
# Arrow is quickest on parts that stay in the processor's cache.
_CACHED_SIZE = 2**19
# A table that was copied from a page or a chat may end with this row.
_CODE_FENCE = ["```"]


def _is_filled(row: Row) -> bool:
    return used(row) > 0 and row != _CODE_FENCE


def _sample(lines: list[str], delimiter: str) -> dict[int, Row]:
    """Return the rows that are not blank, each by its position in `lines`."""
    reader, rows, at = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), {}, 0
    with suppress(csv.Error):
        for row in reader:
            if _is_filled(row):
                rows[at] = row
            at = reader.line_num
    return rows


def _find_delimiter(lines: list[str]) -> str:
    def fit_of(delimiter: str) -> int:
        """How many rows agree on having one number of columns, above 1."""
        rows = _sample(lines, delimiter).values()
        counts = (Counter(n for n in map(length, rows) if n > 1) for length in (len, used))
        return max(max(by_width.values(), default=0) for by_width in counts)

    fits = {delimiter: fit_of(delimiter) for delimiter in _DELIMITERS}
    if lines and not any(fits.values()):
        # By default, R and NumPy part cells with spaces.
        is_numpy = lines[0].startswith("# ") and all(map(NUMBER.fullmatch, lines[-1].split()))
        if (is_numpy and " " in lines[-1].strip()) or re.match(r'"[^"]*" "', lines[0]):
            return " "
    return max(fits, key=fits.__getitem__)


def _find_blank(columns: Sequence[Any]) -> Array:
    """Return the rows in which all of the columns are blank."""
    rows = None
    for column in columns:
        cells = pc.utf8_trim_whitespace(column if rows is None else column.take(rows))
        is_blank = pc.binary_length(cells).to_numpy() == 0
        rows = np.flatnonzero(is_blank) if rows is None else rows[is_blank]
        if not len(rows):
            break
    return np.asarray(rows)


class DelimitedFile(TableSource):
    unit = "line"
    delimiter: str

    def __init__(self, path: Path, text: TextIO, options: Options) -> None:
        self.path, self._text, self._max_columns = path, text, options.max_columns
        self._longest_row = _ROOM_PER_COLUMN * max(options.max_columns, MAX_COLUMNS)
        # The module has one limit for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), self._longest_row))
        # The next line to split.
        self._line = options.header_line or 1
        lines = self._first_lines()
        self.delimiter = options.delimiter or _find_delimiter(lines)
        sample, first = _sample(lines, self.delimiter), self._line
        for row in sample.values():
            self._check_width(row)
        self._layout = layout = find_layout(
            path,
            [first + at for at in sample],
            list(sample.values()),
            options,
            self.delimiter,
            is_quoted=bool(lines) and lines[0].startswith('"'),
        )
        self.names, self.indices = layout.names, layout.indices
        # Splitting the rows above the data moves `_line` past them.
        filled = (row for _, row in self._split_exactly(lines) if _is_filled(row))
        next(islice(filled, layout.n_above - 1, None))
        self._unsplit = "".join(lines[self._line - first :])
        self._row_length = sum(map(len, lines)) // len(lines) + 1
        # With the empty cells that may trail each row.
        self._width = max([len(self.names), *map(len, layout.data[:1])])

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        with decoding(self.path, "a table"):
            try:
                yield
            except UnicodeDecodeError as error:
                near = error.object[max(error.start - 12, 0) : error.end + 8]
                raise FileError(
                    f"{self.path} is not {self._text.encoding.upper()} text near "
                    f"{near.decode('ascii', 'replace')!r}: name its encoding with "
                    f"{option('encoding')}, such as cp1252 for a file from Windows."
                ) from None

    def _read_lines(self, are_one_row: bool = False) -> Iterator[str]:
        """Yield lines up to a limit, since a small compressed file may hold a gigantic row."""
        room = self._longest_row
        with self._decoding():
            while line := self._text.readline(room + 1):
                if len(line) > room:
                    raise FileError(
                        f"{self.path} has a row that is over the limit of {self._longest_row:,} "
                        f"characters. If that is right, raise {option('max_columns')}."
                    )
                if are_one_row:
                    room -= len(line)
                yield line

    def _first_lines(self) -> list[str]:
        lines, size = list[str](), 0
        for line in islice(self._read_lines(), self._line - 1, self._line - 1 + SAMPLE_ROWS):
            # An encoding that the user names may leave the byte order mark in the text.
            lines.append(line if lines else line.removeprefix("\ufeff"))
            size += len(line)
            if size > (_SAMPLE_SIZE if len(lines) >= 8 else _LARGEST_PIECE):
                break
        return lines

    def _check_width(self, row: Row) -> None:
        """Refuse a row that is wider than any sheet. A narrower one may just be padded."""
        if len(row) > max(self._max_columns, MAX_COLUMNS):
            raise too_many_columns(self.path, len(row), self._max_columns)

    def _split_exactly(self, lines: list[str]) -> Iterator[Line]:
        """Yield the rows that start in these lines, each with its line."""
        first, source = self._line, chain(lines, self._read_lines(are_one_row=True))
        reader = csv.reader(source, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while reader.line_num < len(lines):
            line = self._line
            try:
                row = next(reader)
                self._line = first + reader.line_num
                if self._line > line + 1 and self.delimiter == "\t" and "\t" in "".join(row):
                    raise csv.Error("a cell runs over several rows")
            except csv.Error as error:
                raise FileError(
                    f"{self.path}, line {line}: a quote is misplaced ({error})."
                ) from None
            self._check_width(row)
            yield line, [] if row == _CODE_FENCE else row

    def _split_quickly(
        self, piece: str, columns: Sequence[int], footer: FooterFilter
    ) -> tuple[list[Any], Array] | None:
        """Split a piece with Arrow, or return None if `_split_exactly` might differ."""
        mark, data, has_quotes = self.delimiter, piece.encode(), '"' in piece
        if footer.held or mark not in _DELIMITERS or piece.startswith("\ufeff"):
            return None
        if has_quotes:
            cell = rf'("([^"\r\n]|"")*"|([^" {mark}\r\n][^{mark}\r\n]*)?)'
            pattern = rf"^({cell}[{mark}\r\n])*{cell}$"
            if not pc.match_substring_regex(pa.scalar(data, pa.large_binary()), pattern).as_py():
                return None
        names = list(map(str, range(self._width)))
        wanted = [names[at] for at in columns] + names[len(self.names) :]
        part_size = max(_CACHED_SIZE, min(256 * self._row_length, len(data) + 1))
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=part_size, column_names=names),
                arrow_csv.ParseOptions(delimiter=mark, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(wanted, pa.large_string()),
                    include_columns=wanted,
                ),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        arrays = [column.chunk(0) for column in table.columns]
        arrays, trailing = arrays[: len(columns)], arrays[len(columns) :]
        if len(_find_blank(arrays)) or (trailing and len(_find_blank(trailing)) < len(table)):
            return None
        if not has_quotes and " " in piece:
            arrays = [pc.ascii_ltrim(array, " ") for array in arrays]
        last = piece[max(piece.rfind(end, 0, -2) for end in "\r\n") + 1 :].strip("\r\n")
        if footer.may_hold(next(csv.reader([last], delimiter=mark))):
            return None
        self._line += len(table)
        return arrays, np.arange(self._line - len(table), self._line)

    def _read_piece(self, size: int) -> str:
        with self._decoding():
            start = self._text.read(max(size - len(self._unsplit), 0))
        piece, self._unsplit = self._unsplit + start, ""
        return piece + next(self._read_lines(), "")

    def _as_blocks(
        self, lines: Sequence[Line], columns: Sequence[int], every_row: bool
    ) -> Iterator[tuple[list[Any], Array]]:
        """Yield one block, if any line is a row. An empty line is one only in a single column."""
        width, rows = len(self.names), {}
        for line, row in lines:
            if used(row):
                rows[line] = self._layout.fit_row(row, line)
            elif every_row and (len(row) > 1 or width == 1):
                rows[line] = [""] * width
        if rows:
            cells = list(zip(*rows.values(), strict=True))
            yield [pa.array(cells[at], pa.large_string()) for at in columns], np.array([*rows])

    def blocks(
        self, columns: Sequence[int], n_rows: int, every_row: bool
    ) -> Iterator[tuple[list[Any], Array]]:
        footer = FooterFilter(self._layout, keeps_totals=every_row)
        while piece := self._read_piece(min(n_rows * self._row_length, _LARGEST_PIECE)):
            if block := self._split_quickly(piece, columns, footer):
                yield block
            else:
                split = self._split_exactly(io.StringIO(piece, newline="").readlines())
                lines = [kept for line, row in split for kept in footer.take(line, row)]
                yield from self._as_blocks(lines, columns, every_row)
        # Empty lines at the end are no rows, even of a single column.
        last_lines = [(line, row) for line, row in footer.finish() if row]
        yield from self._as_blocks(last_lines, columns, every_row)
