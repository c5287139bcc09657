"""The mean prediction of some rows, as one column is set to each of several values."""

from collections import Counter

import numpy as np
from sklearn.inspection import partial_dependence

from ..._input import Kind
from ..._input._columns import is_missing
from ..._utils._typing import Array
from .._model import TableView
from ._cells import as_quantities, hide_rare

_MOST_NUMBERS, _MOST_CATEGORIES = 20, 12


def dependence_on(view: TableView, cells: Array, column: int) -> tuple[Array, Array]:
    """Return the column's values, and a curve for each class or for the one prediction.

    Two classes have only the second's. Both arrays are empty if no row has a value.
    """
    import pandas as pd

    encoder = view.encoder
    is_category = encoder.kinds[column] == Kind.CATEGORY
    choices = hide_rare(cells, encoder, np.nan) if is_category else cells
    grid = _choose_grid(choices[:, column], is_category)
    if not len(grid):
        return grid, np.empty((0, 0))
    frame = pd.DataFrame(cells, columns=view.model.names, copy=True).infer_objects()
    spellings = encoder.numbers.spellings
    zoned = [index for index, spelling in spellings.items() if spelling.has_zone]
    values, means = [], []
    # scikit-learn's own grid fails on missing values, but that of a category is its values. They go
    # one at a time, since version 1.6 mistakes a grid of two for a pair of classes.
    for value in np.unique(grid)[:, None]:
        frame.isetitem(column, value.repeat(len(cells)))
        for index in zoned:
            frame.isetitem(index, pd.to_datetime(frame.iloc[:, index], utc=True))
        found = partial_dependence(
            view.estimator, frame, [column], categorical_features=[column], method="brute"
        )
        values.append(value)
        means.append(found["average"])
    return np.concatenate(values), np.hstack(means)


def _choose_grid(cells: Array, is_category: bool) -> Array:
    known = cells[[not is_missing(cell) for cell in cells]]
    if not len(known):
        return np.empty(0)
    if is_category:
        common = [cell for cell, _ in Counter(known).most_common(_MOST_CATEGORIES)]
        # They get sorted, so text cannot stand beside numbers.
        is_text = isinstance(common[0], str)
        return np.fromiter((own for own in common if isinstance(own, str) == is_text), object)
    values = np.sort(as_quantities(known))
    if len(distinct := np.unique(values)) <= _MOST_NUMBERS:
        return distinct
    return np.unique(values[(len(values) * np.linspace(0.02, 0.98, _MOST_NUMBERS)).astype(int)])
