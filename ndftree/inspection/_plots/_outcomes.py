"""Pictures of how predictions match the truth, through scikit-learn's displays."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import PrecisionRecallDisplay, PredictionErrorDisplay, RocCurveDisplay

from .._scores import ClassOutcomes, Outcomes
from ._style import BLUE, Axes, axes_or_new, hide_frame, tick_plainly

_SIDE = 3.9
_DASHED: dict[str, Any] = {"color": "0.4", "linewidth": 1, "linestyle": "--"}


def _finish(ax: Axes, title: str, xlabel: str, ylabel: str) -> Axes:
    """The captions and the table of scores say all that a display's legend would."""
    if legend := ax.get_legend():
        legend.remove()
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel, aspect="auto", box_aspect=1)
    tick_plainly(ax.xaxis)
    tick_plainly(ax.yaxis)
    hide_frame(ax)
    return ax


def _draw_ranking(display: Any, outcomes: ClassOutcomes) -> Axes:
    ax = axes_or_new(None, _SIDE, _SIDE)
    probabilities, is_member = outcomes.forecasts()
    display.from_predictions(
        is_member, probabilities, sample_weight=outcomes.weights, ax=ax
    ).line_.set_color(BLUE)
    return ax


def draw_roc(outcomes: ClassOutcomes, name: str) -> Axes:
    ax = _draw_ranking(RocCurveDisplay, outcomes)
    ax.plot([0, 1], [0, 1], **_DASHED)
    return _finish(ax, "ROC curve", "share of the others that is flagged", f"recall of {name}")


def draw_precision(outcomes: ClassOutcomes, name: str) -> Axes:
    ax = _draw_ranking(PrecisionRecallDisplay, outcomes)
    ax.axhline(outcomes.shares.min(), **_DASHED)
    return _finish(ax, "Precision and recall", f"recall of {name}", "precision")


def draw_calibration(outcomes: Outcomes, xlabel: str, ylabel: str) -> Axes:
    """Draw each tenth of the rows by its mean prediction, and by what came true."""
    ax = axes_or_new(None, _SIDE, _SIDE)
    expected, actual, _ = outcomes.calibration()
    # Its own line of reference runs from 0 to 1, which would dwarf a rare class.
    CalibrationDisplay(actual, expected, expected).plot(
        ax=ax, name="model", ref_line=False, color=BLUE, marker="o"
    )
    ends = np.min([expected, actual]), np.max([expected, actual])
    ax.plot(ends, ends, **_DASHED)
    return _finish(ax, "Calibration", xlabel, ylabel)


def draw_errors(outcomes: Outcomes, are_residuals: bool) -> Axes:
    """Draw true numbers or errors against predictions. Many points are faint, and none is lost."""
    ax = axes_or_new(None, _SIDE, _SIDE)
    opacity = np.clip(20 / np.sqrt(len(outcomes.truth)), 0.1, 0.7)
    PredictionErrorDisplay(y_true=outcomes.truth, y_pred=outcomes.predicted).plot(
        ax,
        kind="residual_vs_predicted" if are_residuals else "actual_vs_predicted",
        scatter_kwargs={"s": 12, "color": BLUE, "alpha": opacity, "linewidths": 0},
        line_kwargs=_DASHED,
    )
    if are_residuals:
        return _finish(ax, "Errors", "predicted", "actual less predicted")
    return _finish(ax, "Actual against predicted", "predicted", "actual")
