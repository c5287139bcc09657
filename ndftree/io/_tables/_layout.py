"""Finds the header among the first rows of a text file or a sheet."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path

from ..._input._written._cells import MISSING
from .._errors import FileError, option
from ._source import Options
from ._split_numbers import find_split_number

Row = list[str]

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
QUANTITY = re.compile(r"\W*\d[\d\s.,]*([eE][-+]?\d+)?\W*")
_YEAR = re.compile(r"(19|20)\d\d")
# With this many, numbers that only rise or only fall are no row of data.
_LONG_SERIES = 8


def used(row: Row) -> int:
    """Return a row's length without the empty cells at its end."""
    n = len(row) if any(map(str.strip, row)) else 0
    while n and not row[n - 1].strip():
        n -= 1
    return n


def columns_of(rows: Sequence[Row]) -> list[Row]:
    return [list(map(str.strip, cells)) for cells in zip_longest(*rows, fillvalue="")]


def is_numeric(column: Row) -> bool:
    known = [cell for cell in column if cell.lower() not in MISSING]
    return 2 * sum(bool(QUANTITY.fullmatch(cell)) for cell in known) > len(known)


def _starts_with_data(rows: Sequence[Row]) -> bool:
    """Whether the first row has a number above numbers, or a value that its column repeats."""
    return any(
        (first and first in below) or (QUANTITY.fullmatch(first) and is_numeric([first, *below]))
        for first, *below in columns_of(rows)
    )


def _first_full_row(rows: Sequence[Row]) -> int:
    """Return the position of the first row below the titles, which fill few of the columns."""
    usual = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    widths = sorted(used(row) for row in rows if len(row) == usual)
    width = widths[len(widths) * 3 // 4]

    def is_header(row: Row) -> bool:
        # pandas leaves the names of its index empty.
        is_full = used(row) >= width or 2 * sum(map(bool, map(str.strip, row))) > width
        return is_full and len(row) >= width and not _is_comment(row)

    return next((at for at, row in enumerate(rows) if is_header(row)), 0)


def _is_comment(row: Row) -> bool:
    return row[0].startswith("# ")


def _names_in(header: Row, below: Sequence[Row], delimiter: str | None) -> Row | None:
    """Return the names if they are written as NumPy or R does, or None."""
    names = [name.strip() for name in header]
    if not below or not _starts_with_data(below):
        return None
    if _is_comment(header) and used(header) == used(below[0]):
        return [names[0][2:].lstrip(), *names[1:]]
    if any(len(row) != len(names) + 1 for row in below) or max(map(used, below)) <= len(names):
        return None
    if delimiter == "," and len(names) == 1:
        return None  # more likely one column with decimal commas
    # R gives no name to the first column, in which each row has a name of its own.
    return ["", *names] if len({row[0] for row in below}) == len(below) else None


def _check_commas(
    path: Path, header: Row, below: Sequence[Row], has_row_names: bool, is_quoted: bool
) -> None:
    """Refuse rows that are longer than their header because a number holds a comma."""
    names, columns = header[: used(header)], columns_of(below)
    if not below or min(map(len, below)) <= len(names):
        return
    if has_row_names and columns[0] == [str(n + 1) for n in range(len(below))]:
        columns = columns[1:]
    # Under names such as s1, s2 and s3, the columns are all of one kind.
    is_matrix = len(names) > 1 and len({name.strip().rstrip("0123456789") for name in names}) == 1
    # R quotes names, and a program that does would seldom leave such a number bare.
    needs_proof = is_matrix or is_quoted or not has_row_names
    if number := find_split_number(columns, needs_proof):
        raise FileError(
            f"{path} has more cells in each row than in its header, and {number} may be one "
            "number: put quotes around numbers that have a comma. If it is two, set "
            f"{option('decimal')} to '.'."
        )


def _starts_with_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has words above the columns of numbers, and little else."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(map(QUANTITY.fullmatch, rows[0])):
        return False
    units, others = list[str](), set[str]()
    for first, *below in columns_of(rows):
        if is_numeric(below):
            units.append(first)
        else:
            others.add(first)
    n_words = sum(unit.lower() not in MISSING for unit in units)
    if others <= {"", "-"}:
        return n_words > 0
    return n_words == len(units) > 1


@dataclass(frozen=True)
class Layout:
    path: Path
    # What `header_line` counts.
    unit: str
    header_line: int
    names: Row
    # How many of the rows that are not blank come before the data.
    n_above: int
    data: Sequence[Row]

    @property
    def indices(self) -> list[str]:
        """The columns that only number the rows, which pandas and R put first and leave unnamed."""
        return [] if self.names[0] else ["column 1"]

    def fit_row(self, row: Row, line: int) -> Row:
        """Return the row with a cell for each name."""
        width = len(self.names)
        if len(row) != width and (len(row) < width or used(row) > width):
            raise FileError(
                f"{self.path}, {self.unit} {line}: there are {max(used(row), min(len(row), width))}"
                f" cells, but the header in {self.unit} {self.header_line} has {width}."
            )
        return row[:width]


def find_layout(
    path: Path,
    lines: Sequence[int],
    rows: Sequence[Row],
    options: Options,
    delimiter: str | None,
    is_quoted: bool = False,
) -> Layout:
    """Find the header among the first rows that are not blank. A sheet has no delimiter."""
    is_named = options.header_line is not None
    if not rows:
        raise FileError(f"{path} is empty.")
    if delimiter == " ":
        rows = [[" ".join(row[:2]), *row[2:]] if row[0] == "#" else row for row in rows]
    unit = "line" if delimiter else "row"
    at = 0 if is_named else _first_full_row(rows)
    # NumPy's and R's headers look like titles.
    above = max(at - 1, 0)
    if names := _names_in(rows[above], rows[above + 1 :], delimiter):
        at = above
    else:
        names = [name.strip() for name in rows[at]]
    if delimiter == "," and options.decimal != ".":
        _check_commas(path, rows[at], rows[at + 1 :], len(names) > len(rows[at]), is_quoted)
    names, start = names[: used(names)], at + 1
    if not is_named:
        _check_names(f"{path}: {unit} {lines[at]}", names, rows[:at], rows[start:], delimiter)
    if _starts_with_units(rows[start:]):
        cells = ", ".join(filter(None, map(str.strip, rows[start])))
        warnings.warn(
            f"{path}: {unit} {lines[start]} is skipped as a row of units ({cells:.60}).",
            stacklevel=1,
        )
        start += 1
    return Layout(path, unit, lines[at], names, start, rows[start:])


def _is_series(numbers: Row) -> bool:
    """Whether numbers run as names do: evenly, as in 0, 1, 2, or one way for long."""
    values = [float(number.replace(",", ".")) for number in numbers]
    steps = {round(after - before, 9) for before, after in pairwise(values)}
    if len(values) < 3:
        return numbers in (["0"], ["0", "1"])
    is_one_way = min(steps) > 0 or max(steps) < 0
    return is_one_way and (len(steps) == 1 or len(values) >= _LONG_SERIES)


def _shows_names(names: Row, below: Sequence[Row]) -> bool:
    """Whether a word or a year stands above a column of other numbers."""
    for name, column in zip(names, columns_of(below), strict=False):
        is_word = name.lower() not in MISSING and not re.match(r"\W*\d", name)
        is_year = _YEAR.fullmatch(name) and not any(map(_YEAR.fullmatch, column))
        if (is_word or is_year) and is_numeric(column):
            return True
    return False


def _check_names(
    place: str, names: Row, titles: Sequence[Row], below: Sequence[Row], delimiter: str | None
) -> None:
    """Refuse a header that may be a row of data, or a title."""
    numbers = list(filter(NUMBER.fullmatch, names))
    is_bare = bool(titles) and len(numbers) == len(names)
    if not numbers or (not is_bare and (_is_series(numbers) or _shows_names(names, below))):
        return
    advice = f"set {option('header_line')} to the names' line"
    if delimiter:
        advice += f", or {option('delimiter')}"
    if titles and delimiter == "," and used(titles[-1]) > 1:
        advice += ", or put quotes around numbers that have a comma"
    raise FileError(
        f"{place} is taken as the header, but holds numbers such as {numbers[0]}. Add a line of "
        f"names if there is none, or {advice}."
    )
