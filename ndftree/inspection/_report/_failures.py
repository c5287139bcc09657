"""The part of a report that says where a model of tables fails."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..._input import Kind, Table
from ..._input._columns import is_missing
from ..._utils._typing import Array
from .._explain._cells import as_quantities, cells_of, hide_rare, spell
from .._model import TableView
from .._plots._outcomes import draw_errors
from .._plots._style import html_figure
from .._plots._summaries import draw_confusion
from .._scorecard import Scorecard
from .._scores import ClassOutcomes
from .._text import html_table, in_figures, printable

_N_SLICES = 8
_N_RANGES = 5
_MOST_CATEGORIES = 20
_LEAST_ROWS, _LEAST_SHARE = 20, 0.02
# Many slices are tried, so one must stand out by this many standard errors.
_LEAST_EVIDENCE = 3
_MOST_CELLS = 2**20


def failure_sections(view: TableView, card: Scorecard, table: Table) -> Iterator[str]:
    """`table` has the rows that were scored."""
    if isinstance(card.outcomes, ClassOutcomes):
        ax = draw_confusion(np.array(card.labels), card.outcomes.confusion(), None, None)
        yield html_figure(ax, "Each row shows what a true class was predicted as.")
        header, *rows = card.class_table()
        yield (
            f"<figure>{html_table(header, rows, 'right')}<figcaption>Recall is the share of a "
            "class that gets its label. Precision is the share of those with the label that are "
            "right.</figcaption></figure>"
        )
    else:
        ax = draw_errors(card.outcomes, are_residuals=True)
        yield html_figure(ax, "Rows above the dashed line were predicted too low.")
    yield from _hardest_slices(view, card, table)


def _hardest_slices(view: TableView, card: Scorecard, table: Table) -> Iterator[str]:
    outcomes, n_rows = card.outcomes, table.shape[0]
    rows = np.random.default_rng(0).permutation(n_rows)[: _MOST_CELLS // table.shape[1]]
    least_rows = max(_LEAST_ROWS, _LEAST_SHARE * len(rows))
    if len(rows) < 2 * least_rows:
        return
    cells = hide_rare(cells_of(table.take(rows)), view.encoder, "(rare)")
    weights, losses = outcomes.weights[rows], outcomes.losses()[rows]
    usual, found = np.average(losses, weights=weights), []
    for column, title in enumerate(view.titles):
        candidates = []
        for name, inside in _slices(cells[:, column], view.encoder.kinds[column] == Kind.CATEGORY):
            if inside.sum() >= least_rows:
                shares = weights[inside] / weights[inside].sum()
                loss = shares @ losses[inside]
                if loss - usual > _LEAST_EVIDENCE * np.linalg.norm(
                    shares * (losses[inside] - loss)
                ):
                    candidates.append((loss, f"{printable(title, 40)}: {name}", inside))
        found += sorted(candidates, key=lambda candidate: -candidate[0])[:1]
    yield "<h3>The hardest rows</h3>"
    if not found:
        yield "<p>No category or range of a column has a clearly higher loss than the rest.</p>"
        return
    found.sort(key=lambda candidate: -candidate[0])
    shown = [*found[:_N_SLICES], (usual, "all rows", np.ones(len(rows), bool))]
    forecasts = [values[rows] for values in outcomes.forecasts()]
    header, lines = ["RMSE", "mean prediction", "actual mean"], []
    for loss, name, inside in shown:
        means = [np.average(values[inside], weights=weights[inside]) for values in forecasts]
        if card.labels:
            figures = [f"{loss:.3f}", *(f"{mean:.1%}" for mean in means)]
        else:
            figures = list(map(in_figures, [np.sqrt(loss), *means]))
        lines.append([name, f"{inside.sum():,}", *figures])
    if isinstance(outcomes, ClassOutcomes):
        header = ["log loss", "expected accuracy", "accuracy"]
        if outcomes.positive is not None:
            name = printable(card.labels[outcomes.positive], 24)
            header[1:] = f"predicted share of {name}", "actual share"
    yield html_table(["", "rows", *header], lines, "right")
    yield (
        "<p>Each is a column's category or range with the highest loss. Where the last two "
        "figures agree, the rows are hard to tell apart. Where they differ, the model is off.</p>"
    )


def _slices(cells: Array, is_category: bool) -> Iterator[tuple[str, Array]]:
    """Yield the name and the rows of a column's gaps, and of its categories or ranges."""
    is_gap = np.fromiter(map(is_missing, cells), bool)
    yield "missing", is_gap
    if is_category:
        texts = np.array(list(map(spell, cells)), object)
        for text, _ in Counter(texts[~is_gap]).most_common(_MOST_CATEGORIES):
            yield printable(text, 40), texts == text
    elif not is_gap.all():
        values = as_quantities(cells[~is_gap])
        ordered = np.sort(values)
        starts = np.searchsorted(ordered, ordered[len(ordered) * np.arange(_N_RANGES) // _N_RANGES])
        # A common value would swallow the rarer ones above it, as 0 would 1.
        after_least = np.searchsorted(ordered, ordered[0], "right")
        edges = np.unique([*starts, len(ordered)])
        for start, end in pairwise(edges if len(edges) > 2 else np.union1d(edges, [after_least])):
            low, high, inside = ordered[start], ordered[end - 1], ~is_gap
            inside[~is_gap] = (low <= values) & (values <= high)
            yield " to ".join(dict.fromkeys([spell(low, 7), spell(high, 7)])), inside
