"""Pictures of whole models: importances, leaves, mistakes and learning curves."""

from itertools import cycle
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from ..._utils._parameters import NONE, check_parameters, integer
from ..._utils._typing import Array
from .._description import leaf_statistics
from .._importances import importances
from .._model import Models, by_name, grown_view, is_segmenter
from .._scores import ClassOutcomes, pair_outcomes, predict_for_scores
from . import _style as style
from ._style import BLUE, ORANGE, Axes, ClassNames, axes_or_new, class_labels, hide_frame, label

_MOST_CLASSES = 40
_LOGARITHMIC_RATIO = 50
_MARKERS = "osD^vP*X"
_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def plot_importances(model: Any, *, max_bars: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the `importances` of the columns or channels that matter most."""
    from matplotlib.ticker import PercentFormatter

    check_parameters({"max_bars": max_bars}, {"max_bars": [integer(1)]})
    view = grown_view(model)
    shares = importances(view.estimator)
    names = list(shares)[:max_bars]
    ax = axes_or_new(ax, 6, 0.3 * len(names) + 1.3)
    ax.barh(range(len(names)), [shares[name] for name in names], color=BLUE)
    style.name_rows(ax, names)
    ax.set_xlabel(f"share of the {view.leaf_meaning().gain_name}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_title(style.partial_title("Importance", len(names), len(shares)))
    return ax


def plot_leaf_statistics(models: Models, *, ax: Axes | None = None) -> Axes:
    """Draw each model's mean leaf size against its mean leaf entropy, as in the paper's Fig. 5.

    Large, pure leaves lie at the top left. `models` is a dict of names and models, or a list.
    Regressors have the variance in place of the entropy, and boosted models the size of a score.
    """
    views = {name: grown_view(model) for name, model in by_name(models).items()}
    measure, *others = {view.leaf_meaning().spread_name for view in views.values()}
    if others:
        raise ValueError(
            "The leaves of boosted models, of regressors and of classifiers cannot share one plot."
        )
    figures = {name: leaf_statistics(view) for name, view in views.items()}
    ax = axes_or_new(ax, 7, 4)
    points = [
        ax.scatter(*point, 80, colour, marker=marker, clip_on=False)
        for point, colour, marker in zip(figures.values(), cycle(_COLOURS), cycle(_MARKERS))
    ]
    ax.legend(points, map(label, figures), **style.LEGEND_BESIDE)
    spread, size = np.max(list(figures.values()), axis=0)
    ax.set(xlim=(-0.05 * (spread or 1), 1.1 * (spread or 1)), ylim=(0, 1.1 * (size or 1)))
    ax.set(xlabel=f"mean leaf {measure}", ylabel="mean samples in a leaf", title="Leaves")
    hide_frame(ax)
    return ax


def plot_confusion_matrix(
    model: Any,
    X: Any,
    y: Any,
    *,
    class_names: ClassNames = None,
    output: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each true class is predicted as, in percent of that class.

    `X` and `y` are rows and labels, or images and masks. `class_names` maps labels to names. Of
    more than 40 classes, those with most mistakes are drawn. Of a model with several outputs,
    `output` is the position of the one to draw.
    """
    if is_regressor(model):
        raise TypeError(
            f"A {type(model).__name__} has no classes to confuse. "
            "sklearn.metrics.PredictionErrorDisplay draws a regressor's errors."
        )
    if is_segmenter(model):
        scores = model._scores(X, y)
        confusions = [(scores.classes, scores.confusion)]
    else:
        confusions = [
            (np.array(outcomes.labels, object), outcomes.confusion())
            for outcomes in pair_outcomes(model, predict_for_scores(model, X), y, None)
            if isinstance(outcomes, ClassOutcomes)
        ]
    if output is None and len(confusions) > 1:
        raise ValueError(f"The model has {len(confusions)} outputs. Choose one with output.")
    check_parameters({"output": output}, {"output": [NONE, integer(0, len(confusions) - 1)]})
    return draw_confusion(*confusions[output or 0], class_names, ax)


def draw_confusion(classes: Array, counts: Array, names: ClassNames, ax: Axes | None) -> Axes:
    totals = counts.sum(axis=1, keepdims=True)
    percent = 100 * counts / np.where(totals > 0, totals, 1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * np.diag(counts)
    kept = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    percent, labels = percent[kept][:, kept], class_labels(classes[kept], names)
    side = max(4, 0.28 * len(kept) + 2)
    ax = axes_or_new(ax, side, side)
    ax.imshow(np.sqrt(percent), cmap="Blues", vmin=0, vmax=10)
    size = 8 if len(kept) > 6 else 11
    for row, column in np.argwhere(percent >= 0.5):
        value = percent[row, column]
        colour = "white" if value > 40 else "black"
        ax.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour, size=size)
    is_crowded = max(map(len, labels)) > max(2, 24 / len(kept))
    ax.set_xticks(range(len(kept)), labels, rotation=90 if is_crowded else 0)
    ax.set_yticks(range(len(kept)), labels)
    part = f", {len(kept)} of {len(classes):,} classes" if len(kept) < len(classes) else ""
    ax.set(xlabel="predicted", ylabel="true", title=f"Percent of each true class{part}")
    return ax


def draw_learning_curves(model: Any) -> Axes:
    """Draw each bag's losses, with a dot at its least held-out loss."""
    ax = axes_or_new(None, 6.5, 4)
    named: dict[str, Any] = {}
    # A scorer judges only the held-out rows, and in another unit than the loss.
    has_scorer = model.scoring != "loss" and any(map(len, model.validation_score_))
    for name, colour, curves in (
        ("training rows", BLUE, [] if has_scorer else model.train_score_),
        ("held-out rows", ORANGE, model.validation_score_),
    ):
        for scores in filter(len, curves):
            (named[name],) = ax.plot(-scores, color=colour, linewidth=1.2, alpha=0.8)
    for scores in filter(len, model.validation_score_):
        named["best round"] = ax.scatter(scores.argmax(), -scores.max(), 18, "black", zorder=3)
    losses = -np.concatenate([*model.train_score_, *model.validation_score_])
    if 0 < _LOGARITHMIC_RATIO * losses.min() < losses.max():
        ax.set_yscale("log")
    ax.legend(named.values(), named.keys(), frameon=False, loc="upper right")
    style.tick_plainly(ax.xaxis, are_whole=True)
    ax.set(
        xlabel="round",
        ylabel="minus the score" if has_scorer else "mean loss",
        title="Learning curves",
    )
    hide_frame(ax)
    return ax
