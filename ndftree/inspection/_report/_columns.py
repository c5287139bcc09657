"""The part of a report that shows, on a sample of rows, how the columns move the predictions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._input import Kind, Table
from ..._utils._typing import Array
from .._explain._cells import cells_of, hide_rare
from .._explain._dependence import dependence_on
from .._explain._explanation import Explanation, TableExplainer
from .._explain._reasons import leading, predicted_places, towards_predictions
from .._explain._shuffling import Shuffles
from .._model import TableView
from .._plots._columns import draw_contributions, draw_dependence, draw_held_out, draw_waterfall
from .._plots._style import ClassNames, class_labels, html_figure
from .._scores import rarer_class
from .._text import in_figures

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


def _count_visits(view: TableView) -> int:
    """Return the visits that it takes to predict a row once for each column."""
    return (len(view.trees) + _VISITS_PER_SOFT_MEMBER * len(view.soft_members)) * len(view.titles)


def shuffled_importances(view: TableView, table: Table, y: Any, weights: Array) -> Iterator[str]:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    if len(rows) >= _LEAST_ROWS:
        rows = rows[: np.clip(_VISITS // _count_visits(view), _EXPLAINED_ROWS, _SHUFFLED_ROWS)]
        shuffles = Shuffles(view, y, weights, 1, 0)
        shuffles.add(view, table, rows)
        ax = draw_held_out(view.titles, *shuffles.summarise())
        yield html_figure(ax, f"On {len(rows):,} rows. A line spans two standard errors each way.")


def column_sections(
    view: TableView, table: Table, positive: int | None, names: ClassNames
) -> Iterator[str]:
    """Of two classes, every plot shows the `positive` one, or else that which seems the rarer."""
    if table.shape[0] < _LEAST_ROWS:
        return
    # The first row is always explained, since the reader can find it.
    order = np.append(0, 1 + np.random.default_rng(0).permutation(table.shape[0] - 1))
    cells_per_row = table.shape[1] * view.task.width
    n_rows = min(_VISITS // (_count_visits(view) * _BACKGROUND_ROWS), _MOST_CELLS // cells_per_row)
    sample = table.take(order[: np.clip(n_rows, _LEAST_ROWS, _EXPLAINED_ROWS)])
    typical = table.take(order[:_EXPLAINED_ROWS])
    labels = class_labels(view.task.classes[0], names) if view.task.classes else []
    outputs = view.model.predict_outputs(typical, view.n_threads)
    if len(labels) != 2:
        positive = None
    elif positive is None:
        positive = rarer_class(outputs[:, :2].mean(axis=0))
    whole = TableExplainer(view, table.take(order[-_BACKGROUND_ROWS:])).explain(sample)
    yield "<h3>Why rows get their predictions</h3>"
    places = predicted_places(view, sample)[0]
    if positive is not None:
        places[:] = positive
    each_row = towards_predictions(view, whole, places)
    yield from _contributions(view, each_row, places[0], outputs[0, places[0]], labels)
    if view.task.n_outputs == 1:
        yield "<h3>How the prediction follows each column</h3>"
        yield from _dependences(view, whole, typical, positive, labels)


def _contributions(
    view: TableView, each_row: Explanation, first_place: int, output: float, labels: list[str]
) -> Iterator[str]:
    """The first row's `output` is that at `first_place` among the model's."""
    start = "Output 0. " if view.task.n_outputs > 1 else ""
    unit, of_first = _UNITS[view.model.link.type_name], labels[first_place] if labels else ""
    dots = replace(each_row, data=hide_rare(each_row.data, view.encoder, np.nan))
    of_all = unit.format(of_first if len(labels) == 2 else "the predicted class")
    yield html_figure(
        draw_contributions(dots, view.encoder.kinds == Kind.CATEGORY, of_all),
        f"{start}The Shapley values of {len(dots.values)} rows, a dot for each, against a sample "
        "of the same table. Grey is a missing value, or a category that is not named.",
    )
    steps = replace(each_row, data=hide_rare(each_row.data[:1], view.encoder, "(rare)"))
    said = (
        f"gets a probability of {output:.1%}" if labels else f"is predicted as {in_figures(output)}"
    )
    ax = draw_waterfall(steps, 0, unit.format(of_first))
    yield html_figure(ax, f"{start}The first of the rows, which {said}.")


def _dependences(
    view: TableView, whole: Explanation, sample: Table, positive: int | None, labels: list[str]
) -> Iterator[str]:
    sizes = np.abs(whole.values).reshape(*whole.data.shape, -1).mean(axis=(0, 2))
    cells = cells_of(sample)
    unit = "mean probability" if labels else "mean prediction"
    if positive is not None:
        unit += f" of {labels[positive]}"
    plots = []
    for column in leading(sizes, _N_DEPENDENCES).tolist():
        grid, curves = dependence_on(view, cells, column, positive)
        if len(grid) > 1:
            plots.append(draw_dependence(view.titles[column], grid, curves, labels, unit))
    # On one scale, a weak column looks weak.
    limits = [limit for ax in plots for limit in ax.get_ylim()]
    for ax in plots:
        ax.set_ylim(min(limits), max(limits))
        yield html_figure(ax, f"If each of {len(cells)} rows had this value.")
