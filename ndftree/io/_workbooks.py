"""Reads a sheet of an Excel or OpenDocument workbook."""

import datetime
import inspect
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from .._utils._typing import Array
from ._errors import FileError, decoding, option
from ._layout import SAMPLE_ROWS, find_layout, used
from ._source import Options, Source

# python-calamine 0.12 warns unless this is given, and earlier versions do not take it.
_SHEET_OPTIONS = (
    {"load_merged_cells": False}
    if "load_merged_cells" in inspect.signature(CalamineWorkbook.get_sheet_by_name).parameters
    else {}
)


def _choose_sheet(path: Path, workbook: Any, choice: str | int | None) -> Any:
    names = workbook.sheet_names
    listed = ", ".join(map(repr, names[:20]))
    if choice is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.casefold(): name for name in names if isinstance(choice, str)}
        if str(choice).casefold() not in known:
            raise FileError(f"{path} has no sheet {choice!r}: its sheets are {listed}.")
        return workbook.get_sheet_by_name(known[str(choice).casefold()], **_SHEET_OPTIONS)
    sheets = [
        workbook.get_sheet_by_name(own.name, **_SHEET_OPTIONS)
        for own in workbook.sheets_metadata
        if own.typ == SheetTypeEnum.WorkSheet and own.visible == SheetVisibleEnum.Visible
    ]
    # Notes fill one row or one column.
    tables = [own for own in sheets if min(own.height, own.width) > 1]
    tables = tables or [own for own in sheets if own.height] or sheets[:1]
    if len(tables) != 1:
        raise FileError(f"{path} has the sheets {listed}: choose one with {option('sheet')}.")
    return tables[0]


class Sheet(Source):
    def __init__(self, path: Path, file: BinaryIO, options: Options) -> None:
        self._decimal = options.decimal
        with decoding(path, "a workbook"):
            sheet = _choose_sheet(path, CalamineWorkbook.from_filelike(file), options.sheet)
            rows = {
                line: row
                for line, row in enumerate(sheet.to_python(), (sheet.start or [0])[0] + 1)
                if line >= (options.header_line or 1) and any(str(cell).strip() for cell in row)
            }
        lines = list(islice(rows, SAMPLE_ROWS))
        sample = [list(map(self._as_text, rows[line])) for line in lines]
        self._layout = find_layout(path, lines, sample, options.header_line is not None, None)
        self.names, self.indices = self._layout.names, self._layout.indices
        self._rows = dict(islice(rows.items(), self._layout.n_above, None))

    def _as_text(self, cell: Any) -> str:
        """Spell a cell as a CSV file would hold it."""
        if isinstance(cell, float):
            text = repr(cell).removesuffix(".0")
            if self._decimal:
                return text.replace(".", self._decimal)
            # With a fourth digit, the point cannot be taken to group thousands.
            return text + "0" * (text[-4:-3] == "." and "e" not in text)
        if isinstance(cell, datetime.timedelta):
            return str(pd.Timedelta(cell))
        return str(cell).upper() if isinstance(cell, bool) else str(cell)

    def _as_column(self, cells: Sequence[Any]) -> Any:
        """Fractions stay numbers, since they do not show the decimal mark of the sheet's text."""
        numbers = [cell for cell in cells if cell != ""]
        if all(type(cell) in (int, float) for cell in numbers) and any(n % 1 for n in numbers):
            return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
        return pa.array(map(self._as_text, cells), pa.large_string())

    def blocks(self, columns: Sequence[int], n_rows: int) -> Iterator[tuple[list[Any], Array]]:
        """The sheet is in memory already, so it is one block."""
        if not self._rows:
            return
        lines, width = np.array([*self._rows]), len(self.names)
        for line, row in self._rows.items():
            if used(list(map(str, row[width:]))):
                self._layout.fit_row(list(map(str, row)), line)
        for gap in np.flatnonzero(np.diff(lines) > 1)[:1]:
            self.blank_line = int(lines[gap]) + 1
        cells = list(zip(*self._rows.values(), strict=True))
        yield [self._as_column(cells[at]) for at in columns], lines
        self._layout.check_last_row(list(map(str, self._rows[lines[-1]])), lines[-1])
