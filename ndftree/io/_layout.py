"""Finds the header among the first rows of a text file or a sheet."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path

from .._input._written._cells import MISSING
from ._errors import FileError, option

Row = list[str]

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_QUANTITY = re.compile(r"\W*\d[\d\s.,]*([eE][-+]?\d+)?\W*")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


def used(row: Row) -> int:
    """The length without empty cells at the end."""
    n = len(row) if any(map(str.strip, row)) else 0
    while n and not row[n - 1].strip():
        n -= 1
    return n


def _columns(rows: Sequence[Row]) -> list[Row]:
    return [list(map(str.strip, cells)) for cells in zip_longest(*rows, fillvalue="")]


def _is_numeric(column: Row) -> bool:
    known = [cell for cell in column if cell.lower() not in MISSING]
    return 2 * sum(bool(_QUANTITY.fullmatch(cell)) for cell in known) > len(known)


def _starts_with_data(rows: Sequence[Row]) -> bool:
    """A name is neither a number above numbers, nor one of its own column's values."""
    return any(
        (first and first in below) or (_QUANTITY.fullmatch(first) and _is_numeric([first, *below]))
        for first, *below in _columns(rows)
    )


def _first_full_row(rows: Sequence[Row]) -> int:
    """Titles above the header fill few of the table's columns."""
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


def _may_be_fractions(rows: Sequence[Row]) -> bool:
    """Whether two neighbouring columns look like the two sides of a decimal comma."""

    def is_fraction(cells: Row) -> bool:
        """It has a fixed number of digits, or no zero at its end. Many 0s and 1s are labels."""
        if len(cells) >= 10 and set(cells) <= {"0", "1", "2"}:
            return False
        return len(set(map(len, cells))) == 1 or not any(cell.endswith("0") for cell in cells)

    return any(
        all(cell.lstrip("-").isdigit() for cell in left + right) and is_fraction(right)
        for left, right in pairwise(_columns(rows))
    )


def _starts_with_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has words above the columns of numbers, and little else."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(map(_QUANTITY.fullmatch, rows[0])):
        return False
    units, others = list[str](), set[str]()
    for first, *below in _columns(rows):
        (units.append if _is_numeric(below) else others.add)(first)
    n_words = sum(unit.lower() not in MISSING for unit in units)
    if others <= {"", "-"}:
        return n_words > 0 or set(units) == {"-"}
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
        """pandas and R write their row numbers in a first column without a name."""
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

    def check_last_row(self, row: Row, line: int) -> None:
        at, first = next((at, cell.strip()) for at, cell in enumerate(row) if cell.strip())
        is_usual = any(first in map(str.strip, own[at : at + 1]) for own in self.data[:-1])
        if _TOTAL.fullmatch(first) and len(row) > 1 and not is_usual:
            warnings.warn(
                f"{self.path}: {self.unit} {line} starts with {first!r}, but is read like any "
                "other row. If it holds totals, remove it.",
                stacklevel=1,
            )


def find_layout(
    path: Path, lines: Sequence[int], rows: Sequence[Row], is_named: bool, delimiter: str | None
) -> Layout:
    """`rows` are the first that are not blank. If the header `is_named`, it is their first.

    A sheet has no delimiter.
    """
    if not rows:
        raise FileError(f"{path} is empty.")
    if delimiter == " ":
        rows = [[" ".join(row[:2]), *row[2:]] if row[0] == "#" else row for row in rows]
    unit, at = "line" if delimiter else "row", 0 if is_named else _first_full_row(rows)
    # NumPy's and R's headers look like titles.
    above = max(at - 1, 0)
    if names := _names_in(rows[above], rows[above + 1 :], delimiter):
        at = above
        if delimiter == "," and len(names) > len(rows[at]) and _may_be_fractions(rows[at + 1 :]):
            warnings.warn(
                f"{path}: each row has one cell more than the header, so its first is taken as "
                "its name. If a number has a decimal comma instead, put quotes around it.",
                stacklevel=1,
            )
    else:
        names = [name.strip() for name in rows[at]]
    names, start = names[: used(names)], at + 1
    if not is_named:
        _check_names(f"{path}: {unit} {lines[at]}", names, rows[:at], delimiter)
    if _starts_with_units(rows[start:]):
        cells = ", ".join(filter(None, map(str.strip, rows[start])))
        warnings.warn(
            f"{path}: {unit} {lines[start]} is skipped as a row of units ({cells:.60}).",
            stacklevel=1,
        )
        start += 1
    return Layout(path, unit, lines[at], names, start, rows[start:])


def _check_names(place: str, names: Row, titles: Sequence[Row], delimiter: str | None) -> None:
    numbers = list(filter(NUMBER.fullmatch, names))
    problem = f"{place} is taken as the header, but holds numbers"
    advice = f"set {option('header_line')}" + f" or {option('delimiter')}" * bool(delimiter)
    if titles and numbers and delimiter == "," and used(titles[-1]) > 1:
        advice += ", or put quotes around numbers that have a comma"
    if titles and len(numbers) == len(names):
        raise FileError(f"{problem} alone: {advice}.")
    # A run of whole numbers may well be names, such as years.
    if 0 < len(numbers) < 3 or not all(map(str.isdigit, numbers)):
        warnings.warn(f"{problem} such as {numbers[0]}. If it is not, {advice}.", stacklevel=1)
