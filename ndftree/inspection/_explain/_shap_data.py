"""A table's cells in the form that shap's plots need: numbers to place, and labels to show."""

import numpy as np

from ..._input._columns import is_missing
from ..._utils._typing import Array
from ._cells import as_quantities, spell

_MISSING = "(missing)"


class _Timed(float):
    """A number that prints as the time it stands for. Text would get a tick for every value."""

    text: str

    def __str__(self) -> str:
        return self.text


def shap_data(cells: Array) -> tuple[Array, Array | None]:
    """Return shap's `data`, and its `display_data` unless every column holds numbers."""
    if cells.dtype != object:
        return cells.astype(float), None
    numbers, labels = np.empty(cells.shape), np.empty(cells.shape, object)
    for index, column in enumerate(cells.T):
        numbers[:, index], labels[:, index] = _convert_column(column)
    return numbers, labels


def _convert_column(cells: Array) -> tuple[Array, Array]:
    known = np.flatnonzero([not is_missing(cell) for cell in cells])
    numbers = np.full(len(cells), np.nan)
    if not len(known):
        return numbers, numbers
    try:
        quantities = as_quantities(cells[known])
    except (TypeError, ValueError):
        return _convert_categories(cells, known)
    if quantities.dtype.kind not in "mM":
        numbers[known] = quantities
        return numbers, numbers
    is_date = quantities.dtype.kind == "M"
    numbers[known] = _as_years(quantities) if is_date else quantities / np.timedelta64(1, "D")
    labels = numbers.astype(object)
    for row, quantity in zip(known, quantities, strict=True):
        labels[row] = _Timed(numbers[row])
        labels[row].text = spell(quantity)
    return numbers, labels


def _as_years(moments: Array) -> Array:
    """Return each moment's year, plus the share of that year that has passed."""
    years = moments.astype("M8[Y]")
    starts, ends = years.astype("M8[D]"), (years + np.timedelta64(1, "Y")).astype("M8[D]")
    return 1970 + years.astype(np.int64) + (moments - starts) / (ends - starts)


def _convert_categories(cells: Array, known: Array) -> tuple[Array, Array]:
    """Number the categories in alphabetical order. Missing comes last, so that it has a tick."""
    names, codes = np.unique([spell(cell) for cell in cells[known]], return_inverse=True)
    numbers = np.full(len(cells), len(names))
    numbers[known] = codes
    # shap's bar plot strips the zeros that end a label, even one of text.
    labels = [f"{name} " if name.endswith("0") else name for name in names.tolist()]
    return numbers, np.array([*labels, _MISSING], object)[numbers]
