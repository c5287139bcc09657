"""Scores a model of tables, and says whether it has seen the rows."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..._utils._typing import Array
from ...inspection._report._page import ReportData
from ...inspection._scorecard import Scorecard
from ...inspection._scores import ClassOutcomes, pair_outcomes, predict_for_scores
from ...inspection._text import counted, some_of, text_table
from .._messages import say
from ._recognition import FIRST_ROWS, find_unseen, spell_rows
from ._training import LabelledRows

# By whether the rows are known to be held out.
_ORIGINS = {
    True: "They were held out: the model has not seen them.",
    False: "The model was fitted on these rows, so the scores flatter it.",
    None: ReportData.origin,
}


def _choose_rows(
    model: Any, first_rows: list[str], y: Array, path: Path
) -> tuple[Array, bool | None]:
    """Return the rows to score, and whether they are held out, if that is known."""
    is_unseen = find_unseen(model._notes.fingerprint, first_rows, y)
    if is_unseen is None:
        return np.arange(len(y)), None
    if is_unseen.any():
        rows = counted(int(is_unseen.sum()), "row")
        say(f"{path} holds the training table, so only the {rows} that the fit did not see count.")
        return np.flatnonzero(is_unseen), True
    say(
        f"{path} holds the rows that the model was fitted on. To learn how it does on new ones, "
        "score it on another file, or fit with --holdout."
    )
    return np.arange(len(y)), False


def report_data(model: Any, rows: LabelledRows, path: Path) -> ReportData:
    chosen, is_held_out = _choose_rows(model, spell_rows(rows.X, rows.y), rows.y, path)
    rows = rows.take(chosen)
    return ReportData(rows.X, rows.y, rows.weights, _ORIGINS[is_held_out])


@dataclass(frozen=True)
class TableScores:
    card: Scorecard
    is_weighted: bool
    is_held_out: bool | None

    def show(self, as_json: bool) -> None:
        card = self.card
        if as_json:
            click.echo(json.dumps(card.as_dict() | {"held_out": self.is_held_out}, allow_nan=False))
            return
        rows = counted(len(card.outcomes.truth), "weighted row" if self.is_weighted else "row")
        tables = [
            text_table(cells, ">") for cells in (card.main_table(), card.class_table()) if cells
        ]
        heading = f"On {rows}. {_ORIGINS[self.is_held_out]}"
        click.echo("\n\n".join([heading, *tables, "\n".join(card.remarks())]))


def score_held_rows(model: Any, rows: LabelledRows, path: Path) -> TableScores:
    (predicted,) = predict_for_scores(model, rows.X)
    return _score(model, predicted, rows.y, rows.weights, path, True)


def score_blocks(model: Any, blocks: Iterable[LabelledRows], path: Path) -> TableScores:
    """Score a table of which only the targets, weights and predictions need fit in memory."""
    first_rows: list[str] = []
    predictions, targets, weights = [], [], []
    for rows in blocks:
        if len(first_rows) < FIRST_ROWS:
            first_rows += spell_rows(rows.X, rows.y)
        predictions += predict_for_scores(model, rows.X)
        targets.append(rows.y)
        if rows.weights is not None:
            weights.append(rows.weights)
    y = np.concatenate(targets)
    chosen, is_held_out = _choose_rows(model, first_rows, y, path)
    weighed = np.concatenate(weights)[chosen] if weights else None
    return _score(model, np.vstack(predictions)[chosen], y[chosen], weighed, path, is_held_out)


def _score(
    model: Any, predicted: Array, y: Array, weights: Any, path: Path, is_held_out: bool | None
) -> TableScores:
    (outcomes,) = pair_outcomes(model, [predicted], y, weights)
    if isinstance(outcomes, ClassOutcomes) and (strange := outcomes.labels[len(model.classes_) :]):
        warnings.warn(
            f"{path} has labels that the model does not know: "
            f"{some_of(sorted(map(repr, strange)), 5)}. Their rows count as wrong.",
            stacklevel=1,
        )
    return TableScores(Scorecard(outcomes), weights is not None, is_held_out)
