"""Leaves out the notes and totals that people write below a table.

Rows pass through one at a time. One that may begin a footer is held back, and is given out after
all if an ordinary row follows it.
"""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property

from ._layout import QUANTITY, Layout, Row, columns_of, is_numeric

# A row, and its line in the file.
Line = tuple[int, Row]

_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal):?")
_STATISTIC = re.compile(r"(?i)(average|mean|median|min(imum)?|max(imum)?|count):?")
_NOTE = re.compile(r"(?i)((foot)?notes?|sources?|quelle|fuente|legend)\s*(:.*)?|(\*+|©|#\s).*\w.*")
_WORD = re.compile(r"[^\W\d]{3}")
_MOST_CELLS_OF_A_NOTE = 3
_MOST_ROWS = 100


def _filled(row: Row) -> Row:
    return list(filter(None, map(str.strip, row)))


def _count_words(cell: str) -> int:
    return len(cell.split())


def _is_summary(cells: Row, label: re.Pattern[str]) -> bool:
    """Whether the filled cells are a label, and then numbers."""
    return (
        len(cells) > 1
        and bool(label.fullmatch(cells[0]))
        and all(map(QUANTITY.fullmatch, cells[1:]))
    )


@dataclass(frozen=True)
class _Column:
    """What a column holds in the table's first rows."""

    values: set[str]
    is_numeric: bool
    most_words: int

    @classmethod
    def of(cls, cells: Row) -> "_Column":
        return cls(set(cells), is_numeric(cells), max(1, *map(_count_words, cells)))


class FooterFilter:
    """Passes on the rows above a footer. With `keeps_totals`, totals are rows like any other."""

    def __init__(self, layout: Layout, keeps_totals: bool) -> None:
        self._layout, self._keeps_totals = layout, keeps_totals
        # Blank rows, and then perhaps the footer.
        self.held: list[Line] = []
        self._footer: list[Line] = []
        # Labels such as "Total" that stood in a row of data, and so are none of a footer's.
        self._data_labels: set[str] = set()

    def take(self, line: int, row: Row) -> list[Line]:
        """Return the rows that are now known to lie within the table, blank ones too."""
        follows_gap = bool(self.held)
        self.held.append((line, row))
        if not any(map(str.strip, row)):
            return []
        goes_on = bool(self._footer) and self.may_hold(row)
        if goes_on or self._begins_footer(row, follows_gap):
            self._footer.append((line, row))
            if len(self._footer) <= _MOST_ROWS and not self._repeats_a_total():
                return []
        self._data_labels.update(self._total_labels())
        released, self.held, self._footer = self.held, [], []
        return released

    def finish(self) -> list[Line]:
        """Return the blank rows at the end, unless they lie around a footer."""
        if not self._footer:
            return self.held
        line, row = self._footer[0]
        layout, cells = self._layout, ", ".join(_filled(row))
        warnings.warn(
            f"{layout.path}: the table ends before {layout.unit} {line}. The rest is skipped as "
            f"notes or totals ({cells:.60}).",
            stacklevel=1,
        )
        return []

    def may_hold(self, row: Row) -> bool:
        """Whether a row could be a later one of a footer."""
        cells, width = _filled(row), len(self._layout.names)
        if width == 1:
            return False
        if _is_summary(cells, _TOTAL) or _is_summary(cells, _STATISTIC):
            return True
        if cells[0].endswith(":") or (_NOTE.fullmatch(cells[0]) and len(cells) < width):
            return len(cells) <= _MOST_CELLS_OF_A_NOTE
        return len(cells) <= min(width // 2, _MOST_CELLS_OF_A_NOTE)

    @cached_property
    def _columns(self) -> list[_Column]:
        rows = list(self._layout.data)
        while rows and self.may_hold(rows[-1]):
            rows.pop()
        return list(map(_Column.of, columns_of(rows)))

    def _begins_footer(self, row: Row, follows_gap: bool) -> bool:
        if not self.may_hold(row):
            return False
        first = _filled(row)[0]
        at = list(map(str.strip, row)).index(first)
        column = self._columns[at] if at < len(self._columns) else None
        if first in self._data_labels or (column and first in column.values):
            return False
        if _is_summary(_filled(row), _TOTAL):
            return not self._keeps_totals
        if _NOTE.fullmatch(first):
            return True
        if column is None or not _WORD.search(first):
            return False
        if follows_gap:
            return column.is_numeric or first.endswith(":") or _count_words(first) >= 3
        return _count_words(first) > 2 * column.most_words

    def _total_labels(self) -> list[str]:
        rows = (_filled(row) for _, row in self._footer)
        return [cells[0] for cells in rows if _is_summary(cells, _TOTAL)]

    def _repeats_a_total(self) -> bool:
        labels = self._total_labels()
        return len(set(labels)) < len(labels)
