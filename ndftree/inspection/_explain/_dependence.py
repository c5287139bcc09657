"""The mean prediction of some rows, as one column is set to each of several values."""

import re
from collections import Counter

import numpy as np

from ..._input import Kind
from ..._input._columns import is_missing
from ..._utils._typing import Array
from .._model import TableView
from ._cells import as_quantities, hide_rare, spell

_MOST_NUMBERS = 20
_MOST_CATEGORIES = 12
_CALENDARS = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)


def dependence_on(
    view: TableView, cells: Array, column: int, only: int | None = None
) -> tuple[Array, Array]:
    """Return the column's values, and a curve for each class or for the one prediction.

    `only` keeps the curve of the class at that place. Both arrays are empty if no row has a value.
    """
    import pandas as pd

    is_category = view.encoder.kinds[column] == Kind.CATEGORY
    choices = hide_rare(cells, view.encoder, np.nan) if is_category else cells
    grid = _choose_grid(choices[:, column], is_category)
    if not len(grid):
        return grid, np.empty((0, 0))
    frame = pd.DataFrame(cells, columns=view.model.names, copy=True).infer_objects()
    spellings = view.encoder.numbers.spellings
    zoned = [index for index, spelling in spellings.items() if spelling.has_zone]
    means = []
    for value in grid[:, None]:
        frame.isetitem(column, value.repeat(len(cells)))
        for index in zoned:
            frame.isetitem(index, pd.to_datetime(frame.iloc[:, index], utc=True))
        means.append(view.model.predict_outputs(view.read(frame), view.n_threads).mean(axis=0))
    curves = np.transpose(means)[slice(None) if only is None else [only]]
    order = _natural_order(list(map(spell, grid)), curves[-1]) if is_category else slice(None)
    return grid[order], curves[:, order]


def _natural_order(names: list[str], heights: Array) -> Array:
    """Order categories by the calendar, or by the numbers in them, or else by their heights."""
    for calendar in _CALENDARS:
        known = {name[:n]: at for at, name in enumerate(calendar.split()) for n in (3, 4, 9)}
        places = np.array([known.get(name.lower().rstrip("."), -1) for name in names])
        if np.mean(places >= 0) > 0.5:
            return np.argsort(places, kind="stable")
    numbers = np.array(list(map(_leading_number, names)))
    return (
        np.lexsort((heights, numbers)) if np.isfinite(numbers).mean() > 0.5 else heights.argsort()
    )


def _leading_number(name: str) -> float:
    """Return the number that a range or an amount starts with. A word such as "none" is least."""
    found = re.match(r"(?i)(less than|under|<)?(more than|over|>)?[ =$£€]*(-?\d[\d,]*\.?\d*)", name)
    if not found:
        return -np.inf
    number = float(found[3].replace(",", ""))
    return np.nextafter(number, -np.inf if found[1] else np.inf if found[2] else number).item()


def _choose_grid(cells: Array, is_category: bool) -> Array:
    known = cells[[not is_missing(cell) for cell in cells]]
    if not len(known):
        return np.empty(0)
    if is_category:
        common = Counter(known).most_common(_MOST_CATEGORIES)
        return np.fromiter((cell for cell, _ in common), object)
    values = np.sort(as_quantities(known))
    if len(distinct := np.unique(values)) <= _MOST_NUMBERS:
        return distinct
    return np.unique(values[(len(values) * np.linspace(0.02, 0.98, _MOST_NUMBERS)).astype(int)])
