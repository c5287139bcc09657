"""Finds the cells of a sheet that are merged with those below them."""

import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import iterparse

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Merge(NamedTuple):
    """A merged cell's rows and its first column, counted from 0."""

    top: int
    bottom: int
    column: int


def load_with_merges(workbook: Any, file: BinaryIO, name: str) -> tuple[Any, list[Merge]]:
    """Return a sheet, and its merges."""
    is_open_document = _is_open_document(file)
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_open_document)
    if is_open_document:
        return sheet, list(_open_document_merges(file, name))
    ranges = sheet.merged_cell_ranges or []
    return sheet, [Merge(top, bottom, left) for (top, left), (bottom, _) in ranges if bottom > top]


def _is_open_document(file: BinaryIO) -> bool:
    return zipfile.is_zipfile(file) and zipfile.Path(file, "content.xml").exists()


def _open_document_merges(file: BinaryIO, name: str) -> Iterator[Merge]:
    """Yield the merges of an OpenDocument sheet, which calamine does not read."""
    is_wanted, row = False, 0
    with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                is_wanted = element.get(f"{_TABLE}name") == name
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if is_wanted:
                    yield from _merges_in_row(element, row)
                    row += _count(element, "rows-repeated")
                element.clear()


def _merges_in_row(cells: Any, row: int) -> Iterator[Merge]:
    column = 0
    for cell in cells:
        if (height := _count(cell, "rows-spanned")) > 1:
            yield Merge(row, row + height - 1, column)
        column += _count(cell, "columns-repeated")


def _count(element: Any, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
