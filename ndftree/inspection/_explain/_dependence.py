"""The mean prediction of some rows, as one column is set to each of several values."""

from collections import Counter

import numpy as np

from ..._input import Kind
from ..._input._columns import is_missing
from ..._utils._typing import Array
from .._model import TableView
from ._cells import as_quantities, hide_rare

_MOST_NUMBERS = 20
_MOST_CATEGORIES = 12


def dependence_on(view: TableView, cells: Array, column: int) -> tuple[Array, Array]:
    """Return the column's values, and a curve for each class or for the one prediction.

    Two classes have only the second's. Both arrays are empty if no row has a value.
    """
    import pandas as pd

    is_category = view.encoder.kinds[column] == Kind.CATEGORY
    choices = hide_rare(cells, view.encoder, np.nan) if is_category else cells
    grid = np.unique(_choose_grid(choices[:, column], is_category))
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
    curves = np.transpose(means)
    return grid, curves[1:] if view.task.widths == [2] else curves


def _choose_grid(cells: Array, is_category: bool) -> Array:
    known = cells[[not is_missing(cell) for cell in cells]]
    if not len(known):
        return np.empty(0)
    if is_category:
        common = [cell for cell, _ in Counter(known).most_common(_MOST_CATEGORIES)]
        # They get sorted, so text cannot stand beside numbers.
        is_text = isinstance(common[0], str)
        return np.fromiter((cell for cell in common if isinstance(cell, str) == is_text), object)
    values = np.sort(as_quantities(known))
    if len(distinct := np.unique(values)) <= _MOST_NUMBERS:
        return distinct
    return values[(len(values) * np.linspace(0.02, 0.98, _MOST_NUMBERS)).astype(int)]
