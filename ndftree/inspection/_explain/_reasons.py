"""An explanation of one number for each row: its prediction, or the output for one class."""

from dataclasses import replace

import numpy as np

from ..._input import Table
from ..._utils._typing import Array
from .._model import TableView
from ._explanation import Explanation


def predicted_places(view: TableView, table: Table) -> list[Array]:
    """For each output, return where each row's prediction lies among the model's outputs."""
    outputs = view.model.predict_outputs(table, view.n_threads)
    return [part.start + outputs[:, part].argmax(axis=1) for part in view.task.output_slices]


def towards(whole: Explanation, places: Array) -> Explanation:
    """Keep one output of each row."""
    if whole.values.ndim == 2:
        return whole
    rows = np.arange(len(places))
    return replace(
        whole,
        values=whole.values[rows, :, places],
        base_values=whole.base_values[rows, places],
        standard_errors=whole.standard_errors[rows, :, places],
        output_names=None,
    )


def towards_predictions(view: TableView, whole: Explanation, places: Array) -> Explanation:
    """Keep each row's output at its place. With one score for two classes, its sign turns."""
    if view.model.n_scores == view.task.width:
        return towards(whole, places)
    signs = 2.0 * places - 1
    values = whole.values * signs[:, None] + 0.0  # without -0.0
    return replace(whole, values=values, base_values=whole.base_values * signs)


def leading(values: Array, count: int) -> Array:
    """Return the places of the largest values along the last axis, whatever their signs."""
    return np.argsort(-np.abs(values), kind="stable")[..., :count]
