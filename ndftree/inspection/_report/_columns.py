"""The part of a report that shows, on a sample of rows, how the columns move the predictions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._input import Kind, Table
from .._explain._cells import cells_of, hide_rare
from .._explain._dependence import dependence_on
from .._explain._explanation import Explanation, TableExplainer
from .._explain._reasons import leading, predicted_places, towards, towards_predictions
from .._explain._shuffling import Shuffles
from .._model import TableView
from .._plots._columns import draw_contributions, draw_dependence, draw_held_out, draw_waterfall
from .._plots._style import ClassNames, class_labels, html_figure

_LEAST_ROWS = 10
_BACKGROUND_ROWS = 30
_EXPLAINED_ROWS = 200
_SHUFFLED_ROWS = 5000
# A larger model gets fewer rows, so that each part takes seconds. This counts visits to a tree.
_VISITS = 10**8
_VISITS_PER_SOFT_MEMBER = 3000
_MOST_CELLS = 2**23
_N_DEPENDENCES = 6
# What is explained under each link.
_UNITS = {
    "identity": "prediction",
    "exp": "log of the prediction",
    "logistic": "log-odds of {}",
    "softmax": "score of {}",
    "calibration": "probability of {}",
}


def column_sections(view: TableView, X: Any, y: Any, names: ClassNames) -> Iterator[str]:
    table = view.read(X)
    if table.shape[0] < _LEAST_ROWS:
        return
    # The first row is always explained, since the reader can find it.
    order = np.append(0, 1 + np.random.default_rng(0).permutation(table.shape[0] - 1))
    visits = (len(view.trees) + _VISITS_PER_SOFT_MEMBER * len(view.soft_members)) * table.shape[1]
    if y is not None:
        rows = order[: max(min(_VISITS // visits, _SHUFFLED_ROWS), _EXPLAINED_ROWS)]
        shuffles = Shuffles(view, y, np.ones(len(order)), 1, 0)
        shuffles.add(view, table, rows)
        ax = draw_held_out(view.titles, *shuffles.summarise())
        yield html_figure(ax, f"On {len(rows):,} rows. A line spans two standard errors each way.")
    cells_per_row = table.shape[1] * view.task.width
    n_rows = min(_VISITS // (visits * _BACKGROUND_ROWS), _MOST_CELLS // cells_per_row)
    sample = table.take(order[: np.clip(n_rows, _LEAST_ROWS, _EXPLAINED_ROWS)])
    background = table.take(order[-_BACKGROUND_ROWS:])
    labels = class_labels(view.task.classes[0], names) if view.task.classes else []
    whole = TableExplainer(view, background).explain(sample)
    yield "<h2>Why rows get their predictions</h2>"
    yield from _contributions(view, whole, sample, labels)
    if view.task.n_outputs == 1:
        yield "<h2>Partial dependence</h2>"
        yield from _dependences(view, whole, table.take(order[:_EXPLAINED_ROWS]), labels)


def _contributions(
    view: TableView, whole: Explanation, sample: Table, labels: list[str]
) -> Iterator[str]:
    places = predicted_places(view, sample)[0]
    start = "Output 0. " if view.task.n_outputs > 1 else ""
    unit = _UNITS[view.model.link.type_name]
    each_row = towards_predictions(view, whole, places)
    summary, of_class = each_row, "the predicted class"
    if len(labels) == 2:
        summary, of_class = towards(whole, np.ones_like(places)), labels[1]
    yield html_figure(
        draw_contributions(summary, view.encoder.kinds == Kind.CATEGORY, unit.format(of_class)),
        f"{start}The Shapley values of {len(places)} rows, a dot for each, against a sample of the "
        "same table. Grey is a category or a missing value.",
    )
    shown = replace(each_row, data=hide_rare(each_row.data, view.encoder, "(rare)"))
    ax = draw_waterfall(shown, 0, unit.format(labels[places[0]] if labels else ""))
    yield html_figure(ax, f"{start}The first row.")


def _dependences(
    view: TableView, whole: Explanation, sample: Table, labels: list[str]
) -> Iterator[str]:
    sizes = np.abs(whole.values).reshape(*whole.data.shape, -1).mean(axis=(0, 2))
    cells = cells_of(sample)
    unit = "mean probability" if labels else "mean prediction"
    if len(labels) == 2:
        unit += f" of {labels[1]}"
    for column in leading(sizes, _N_DEPENDENCES).tolist():
        grid, curves = dependence_on(view, cells, column)
        if len(grid) > 1:
            ax = draw_dependence(view.titles[column], grid, curves, labels, unit)
            yield html_figure(ax, f"If each of {len(cells)} rows had this value.")
