"""An explanation of one number for each row: its prediction, or the output for one class."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._input import Table
from ..._utils._typing import Array
from ..._view import ModelView
from ._explanation import Explanation


def output_slices(view: ModelView[Any]) -> list[slice]:
    """Return where each output lies among the model's probabilities or values."""
    widths = list(map(len, view.output_classes)) or [1] * view.n_outputs
    return [slice(end - n, end) for n, end in zip(widths, np.cumsum(widths), strict=True)]


def predicted_places(view: ModelView[Any], table: Table) -> list[Array]:
    """For each output, return where each row's prediction lies among the model's outputs."""
    model, outputs = view.estimator, np.empty((table.shape[0], view.width))
    model._fill_by_block(table, outputs, model._write_outputs)
    return [own.start + outputs[:, own].argmax(axis=1) for own in output_slices(view)]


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


def towards_predictions(view: ModelView[Any], whole: Explanation, places: Array) -> Explanation:
    """Of two classes, a boosted model scores the second. The first's log-odds are the negative."""
    if not (view.boosting and view.width == 2):
        return towards(whole, places)
    signs = 2.0 * places - 1
    values = whole.values * signs[:, None] + 0.0  # without -0.0
    return replace(whole, values=values, base_values=whole.base_values * signs)


def leading(values: Array, count: int) -> Array:
    """Return the places of the largest values along the last axis, whatever their signs."""
    return np.argsort(-np.abs(values), axis=-1, kind="stable")[..., :count]
