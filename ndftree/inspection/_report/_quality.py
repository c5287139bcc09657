"""The part of a report that says how good a model of tables is."""

from collections.abc import Iterator
from html import escape

from .._plots._outcomes import draw_calibration, draw_errors, draw_precision, draw_roc
from .._plots._style import html_figure, label
from .._scorecard import Scorecard, title_of
from .._scores import ClassOutcomes
from .._text import html_table

_MEANINGS = {
    "roc_auc": "How often a row of a class is ranked above a row of another. The best is 1.",
    "average_precision": "The share of flagged rows that are right, over all cuts. The best is 1.",
    "log_loss": "How little probability the true classes get. Lower is better.",
    "calibration_error": "How far probabilities lie from how often they come true.",
    "accuracy": "The share of rows whose predicted label is right.",
    "class_average": "The same, with each class counting alike.",
    "rmse": "The typical error, in which large ones count most.",
    "mae": "The mean size of an error.",
    "r2": "The share of the variance that is explained. The best is 1.",
    "poisson_deviance": "An error that suits targets that are mostly 0. Lower is better.",
    "pinball_loss": "The error of a quantile. Lower is better.",
    "predicted_total": "The sum of the predictions.",
    "actual_total": "The sum of the targets.",
    "coverage": "It should be near 90%.",
}
_TENTHS = "Each dot is a tenth of the rows. On the dashed line, predictions are right on average."


def score_table(card: Scorecard) -> Iterator[str]:
    header, *rows = card.main_table()
    meanings = {title_of(name): text for name, text in _MEANINGS.items()}
    rows = [[*row, meanings[row[0]]] for row in rows]
    yield f'<div class="scores">{html_table([*header, ""], rows, "right")}</div>'
    yield f"<p>{escape(' '.join(card.remarks()))}</p>"


def score_plots(card: Scorecard) -> Iterator[str]:
    outcomes = card.outcomes
    if not isinstance(outcomes, ClassOutcomes):
        ax = draw_errors(outcomes, are_residuals=False)
        yield html_figure(ax, "A row on the dashed line was predicted exactly.")
        yield html_figure(draw_calibration(outcomes, "mean prediction", "actual mean"), _TENTHS)
    elif outcomes.positive is None:
        ax = draw_calibration(outcomes, "probability of the predicted class", "share that is right")
        yield html_figure(ax, _TENTHS)
    elif outcomes.shares.all():
        name = label(card.labels[outcomes.positive], 24)
        caption = "As rows are flagged from the likeliest down. The dashed line is guessing."
        yield html_figure(draw_roc(outcomes, name), caption)
        yield html_figure(draw_precision(outcomes, name), caption)
        ax = draw_calibration(outcomes, f"probability of {name}", f"actual share of {name}")
        yield html_figure(ax, _TENTHS)
