"""A table's values as the user gave them, to be shown."""

from typing import Any

import numpy as np
from scipy import sparse

from ..._input import Encoder, Table
from ..._input._categories import as_category
from ..._input._columns import EXACT_INTEGERS, Coded, code_objects, is_missing, unbox
from ..._input._table import MatrixTable
from ..._utils._typing import Array


def cells_of(table: Table) -> Array:
    """Return the cells, as objects unless every column holds numbers. Missing is NaN or NaT."""
    if isinstance(table, MatrixTable):
        return table.matrix.toarray() if sparse.issparse(table.matrix) else np.array(table.matrix)
    columns = [_cells_of_column(table, j) for j in range(table.shape[1])]
    cells = np.empty(table.shape, np.result_type(float, *{column.dtype for column in columns}))
    for j, column in enumerate(columns):
        cells[:, j] = column
    return cells


def _cells_of_column(table: Table, index: int) -> Array:
    column = table.column(index)
    if isinstance(column, Coded):
        return np.fromiter([*column.values, np.nan], object)[column.codes]
    if isinstance(column, np.ma.MaskedArray):
        return np.where(column.mask, np.nan, column.data.astype(object))
    is_wide = column.dtype.kind in "iu" and np.abs(column.astype(float)).max() >= EXACT_INTEGERS
    return column if column.dtype.kind in "biuf" and not is_wide else np.fromiter(column, object)


def hide_rare(cells: Array, encoder: Encoder, stand_in: Any) -> Array:
    """Replace the categories that a model does not name, since a report may be passed on."""
    cells = cells.astype(object) if encoder.categories else cells
    for column, block in encoder.categories.items():
        for row, cell in enumerate(cells[:, column]):
            if is_missing(cell):
                continue
            if block.vocabulary.level_of(as_category(cell)) == block.vocabulary.unknown:
                cells[row, column] = stand_in
    return cells


def as_quantities(cells: Array) -> Array:
    """Return cells, of which none is missing, as numbers or times. Text must spell numbers."""
    if cells.dtype != object:
        return cells
    if isinstance(cells[0], np.datetime64 | np.timedelta64):
        return np.array(list(cells))
    column = unbox(code_objects(cells))
    return cells.astype(float) if isinstance(column, Coded) else np.asarray(column)


def spell(cell: Any, n_digits: int = 15) -> str:
    """Return a cell as text, which is empty for a missing value."""
    if is_missing(cell):
        return ""
    if isinstance(cell, np.datetime64):
        return str(np.datetime_as_string(cell, "auto"))
    if isinstance(cell, np.timedelta64):
        return str(cell.astype("m8[us]").item())
    return f"{cell:.{n_digits}g}" if isinstance(cell, float | np.floating) else str(cell)
