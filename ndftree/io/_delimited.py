"""Splits a CSV or TSV file into cells, with the line that each row came from."""

import codecs
import csv
import gzip
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from .._utils._parameters import NONE, check_parameters, integer
from ._errors import FileError, decoding, option

# Where two fit equally well, the first is taken: decimal commas can fit as well as semicolons.
_DELIMITERS = "\t;,|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**20
_MOST_BLANK_LINES = 5
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_FOREIGN_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x89", b"\xff\xd8\xff")


def _used(row: list[str]) -> int:
    """The length without empty cells at the end."""
    n = len(row)
    while n and not row[n - 1].strip():
        n -= 1
    return n


def _sample_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(filter(_used, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    return rows


def _fit_of(rows: list[list[str]]) -> int:
    """How many rows agree on having one number of columns, above 1."""
    counts = (Counter(n for n in map(length, rows) if n > 1) for length in (len, _used))
    return max(max(own.values(), default=0) for own in counts)


def _find_header(rows: list[list[str]]) -> int:
    """Titles above the header fill few of the table's columns."""
    usual = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    widths = sorted(_used(row) for row in rows if len(row) == usual)
    width = widths[len(widths) * 3 // 4]

    def is_header(row: list[str]) -> bool:
        # pandas leaves the names of its index empty.
        is_full = _used(row) >= width or 2 * sum(map(bool, map(str.strip, row))) > width
        return is_full and len(row) >= width and not row[0].startswith("# ")

    return next((at for at, row in enumerate(rows) if is_header(row)), 0)


class DelimitedFile:
    """An open file, whose header has been read."""

    def __init__(
        self, path: Path, text: TextIO, delimiter: str | None, header_line: int | None
    ) -> None:
        self.path, lines, size = path, list[str](), 0
        self._n_skipped = (header_line or 1) - 1
        text_lines = islice(_lines(path, text), self._n_skipped, None)
        while len(lines) < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or len(lines) < 8):
            if not (line := next(text_lines, "")):
                break
            lines.append(line)
            size += len(line)
        self.blank_lines: list[int] = []
        if any("\0" in line for line in lines):
            raise FileError(
                f"{path} holds zero bytes, so it is no text, or it needs {option('encoding')} "
                "such as utf-16-le."
            )
        self.delimiter = delimiter or max(
            _DELIMITERS, key=lambda d: _fit_of(_sample_rows(lines, d))
        )
        sample = _sample_rows(lines, self.delimiter)
        if not sample:
            raise FileError(f"{path} is empty.")
        self._reader = csv.reader(
            chain(lines, text_lines), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        n_titles = 0 if header_line else _find_header(sample)
        self.header_line, header = next(islice(self._filled_rows(), n_titles, None))
        self.names = [name.strip() for name in header[: _used(header)]]
        self.blank_lines.clear()
        if not header_line:
            self._check_header(sample[:n_titles])

    def _check_header(self, titles: list[list[str]]) -> None:
        numbers = [name for name in self.names if re.fullmatch(r"[-+]?\d+([.,]\d+)?", name)]
        problem = f"{self.path}: line {self.header_line} is taken as the header, but holds numbers"
        advice = f"set {option('header_line')} or {option('delimiter')}"
        if titles and numbers and self.delimiter == "," and _used(titles[-1]) > 1:
            advice += ", or put quotes around numbers that have a comma"
        if titles and len(numbers) == len(self.names):
            raise FileError(f"{problem} alone: {advice}.")
        # A run of whole numbers may well be names, such as years.
        if 0 < len(numbers) < 3 or not all(map(str.isdigit, numbers)):
            warnings.warn(f"{problem} such as {numbers[0]}. If it is not, {advice}.", stacklevel=1)

    def _filled_rows(self) -> Iterator[tuple[int, list[str]]]:
        reader, blanks = self._reader, list[int]()
        line = self._n_skipped + reader.line_num + 1
        try:
            for row in reader:
                following = self._n_skipped + reader.line_num + 1
                if following > line + 1 and self.delimiter == "\t" and "\t" in "".join(row):
                    raise csv.Error("a cell runs over several rows")
                if _used(row):
                    self.blank_lines += blanks[: _MOST_BLANK_LINES - len(self.blank_lines)]
                    blanks.clear()
                    yield line, row
                elif len(blanks) < _MOST_BLANK_LINES:
                    blanks.append(line)
                line = following
        except csv.Error as error:
            raise FileError(
                f"{self.path}, line {line}: a quote is misplaced, or a cell is too long ({error})."
            ) from None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not blank, with a cell for each name."""
        width = len(self.names)
        for line, row in self._filled_rows():
            if len(row) != width:
                if len(row) < width or _used(row) > width:
                    raise FileError(
                        f"{self.path}, line {line}: there are "
                        f"{max(_used(row), min(len(row), width))} "
                        f"cells, but the header in line {self.header_line} has {width}."
                    )
                del row[width:]
            yield line, row


def _lines(path: Path, text: TextIO) -> Iterator[str]:
    with decoding(path, "a table"):
        try:
            yield from text
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 12, 0) : error.end + 8].decode("ascii", "replace")
            raise FileError(
                f"{path} is not {text.encoding} text near {near!r}: name its encoding with "
                f"{option('encoding')}, such as cp1252 for a file from Windows."
            ) from None


@contextmanager
def open_delimited(
    path: Path, encoding: str | None, delimiter: str | None, header_line: int | None
) -> Iterator[DelimitedFile]:
    if delimiter is not None and len(delimiter) != 1:
        raise ValueError(f"The delimiter must be one character, not {delimiter!r}.")
    check_parameters({"header_line": header_line}, {"header_line": [NONE, integer(1)]})
    with open(path, "rb") as file, ExitStack() as stack:
        with decoding(path, "a table"):
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            start = stream.peek(4)
            if start.startswith(_FOREIGN_STARTS):
                raise FileError(
                    f"{path} is no CSV, TSV or Parquet file: save a workbook as CSV first."
                )
            marked = (name for mark, name in _MARKS.items() if start.startswith(mark))
            text = stack.enter_context(
                io.TextIOWrapper(stream, next(marked, encoding or "UTF-8"), newline="")
            )
        yield DelimitedFile(path, text, delimiter, header_line)
