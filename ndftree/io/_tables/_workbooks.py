"""Reads a sheet of an Excel or OpenDocument workbook."""

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..._utils._typing import Array
from .._errors import FileError, decoding, option
from ._footers import FooterFilter
from ._layout import SAMPLE_ROWS, find_layout, used
from ._merged_cells import Merge, load_with_merges
from ._source import Options, TableSource


def _choose_sheet(path: Path, file: BinaryIO, choice: str | int | None) -> tuple[Any, list[Merge]]:
    workbook = CalamineWorkbook.from_filelike(file)
    names = workbook.sheet_names
    listed = ", ".join(map(repr, names[:20]))
    if choice is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.casefold(): name for name in names if isinstance(choice, str)}
        if str(choice).casefold() not in known:
            raise FileError(f"{path} has no sheet {choice!r}: its sheets are {listed}.")
        return load_with_merges(workbook, file, known[str(choice).casefold()])
    sheets = [
        load_with_merges(workbook, file, about.name)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
    ]
    # Notes fill one row or one column.
    tables = [(sheet, merges) for sheet, merges in sheets if min(sheet.height, sheet.width) > 1]
    tables = tables or [(sheet, merges) for sheet, merges in sheets if sheet.height] or sheets[:1]
    if len(tables) != 1:
        raise FileError(f"{path} has the sheets {listed}: choose one with {option('sheet')}.")
    return tables[0]


def _is_filled(row: Sequence[Any]) -> bool:
    return any(str(cell).strip() for cell in row)


class Sheet(TableSource):
    def __init__(self, path: Path, file: BinaryIO, options: Options) -> None:
        self._decimal = options.decimal
        with decoding(path, "a workbook"):
            sheet, merges = _choose_sheet(path, file, options.sheet)
            top, left = sheet.start or (0, 0)
            rows = dict(enumerate(sheet.to_python(), top + 1))
        first_line = options.header_line or 1
        filled = (line for line, row in rows.items() if line >= first_line and _is_filled(row))
        lines = list(islice(filled, SAMPLE_ROWS))
        sample = [list(map(self._as_text, rows[line])) for line in lines]
        layout = find_layout(path, lines, sample, options, None)
        self.names, self.indices = layout.names, layout.indices
        last_above = lines[layout.n_above - 1]
        self._rows = {line: row for line, row in rows.items() if line > last_above}
        for merge in merges:
            self._fill_down(merge.top + 1, merge.bottom + 1, merge.column - left)
        data = [list(map(self._as_text, rows[line])) for line in lines[layout.n_above :]]
        self._layout = replace(layout, data=data)

    def _fill_down(self, first_line: int, last_line: int, column: int) -> None:
        """Give each row of a merged cell its value, which only the first one holds."""
        first = self._rows.get(first_line, [])
        if 0 <= column < len(first):
            for line in takewhile(self._rows.__contains__, range(first_line, last_line + 1)):
                self._rows[line][column] = first[column]

    def _as_text(self, cell: Any) -> str:
        """Spell a cell as a CSV file would hold it."""
        if isinstance(cell, float):
            text = repr(cell).removesuffix(".0")
            if self._decimal:
                return text.replace(".", self._decimal)
            # With a fourth digit, the point cannot be taken to group thousands.
            return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
        if isinstance(cell, datetime.timedelta):
            return str(pd.Timedelta(cell))
        return str(cell).upper() if isinstance(cell, bool) else str(cell)

    def _as_column(self, cells: Sequence[Any]) -> Any:
        """Return cells as text. Fractions stay numbers, so as not to suggest a decimal mark."""
        numbers = [cell for cell in cells if cell != ""]
        if all(type(cell) in (int, float) for cell in numbers) and any(n % 1 for n in numbers):
            return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
        return pa.array(map(self._as_text, cells), pa.large_string())

    def _find_lines(self, every_row: bool) -> list[int]:
        """Return the lines of the table's rows."""
        footer, kept = FooterFilter(self._layout, keeps_totals=every_row), []
        for line, row in self._rows.items():
            kept += footer.take(line, list(map(self._as_text, row)))
        kept += footer.finish()
        for line, texts in kept:
            self._layout.fit_row(texts, line)
        return [line for line, texts in kept if every_row or used(texts)]

    def blocks(
        self, columns: Sequence[int], n_rows: int, every_row: bool
    ) -> Iterator[tuple[list[Any], Array]]:
        """Yield one block, since the sheet is in memory already."""
        if lines := self._find_lines(every_row):
            cells = list(zip(*(self._rows[line] for line in lines), strict=True))
            yield [self._as_column(cells[at]) for at in columns], np.array(lines)
