"""Pictures of whole models: importances, leaves and mistakes."""

from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from .._utils._parameters import check_parameters, integer
from .._utils._typing import Array
from .._view import family_of
from ._description import leaf_statistics
from ._importances import importances
from ._model import Models, by_name, grown_view
from ._style import BLUE, Axes, ClassNames, axes_or_new, class_labels, hide_frame, label

_MOST_CLASSES = 40
_MARKERS = "osD^vP*X"


def plot_importances(model: Any, *, max_bars: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the `importances` of the columns or channels that matter most."""
    from matplotlib.ticker import PercentFormatter

    check_parameters({"max_bars": max_bars}, {"max_bars": [integer(1)]})
    shares = importances(model)
    names = list(shares)[:max_bars]
    ax = axes_or_new(ax, 6.5, 0.25 * len(names) + 1.2)
    ax.barh(range(len(names)), [shares[name] for name in names], color=BLUE)
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel="share of the entropy removed")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_title("Importance" + f" ({len(names)} of {len(shares):,})" * (len(names) < len(shares)))
    hide_frame(ax)
    return ax


def plot_leaf_statistics(models: Models, *, ax: Axes | None = None) -> Axes:
    """Draw each model's mean leaf size against its mean leaf entropy, as in the paper's Fig. 5.

    Large, pure leaves lie at the top left. `models` is a dict of names and models, or a list.
    """
    figures = {name: leaf_statistics(grown_view(model)) for name, model in by_name(models).items()}
    ax = axes_or_new(ax, 7, 4)
    colours = [BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
    points = [
        ax.scatter(entropy, size, 80, colours[i % len(colours)], marker=_MARKERS[i % len(_MARKERS)])
        for i, (entropy, size) in enumerate(figures.values())
    ]
    for point in points:
        point.set_clip_on(False)
    ax.legend(points, map(label, figures), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    entropy, size = np.max(list(figures.values()), axis=0)
    ax.set(xlim=(-0.05 * (entropy or 1), 1.1 * (entropy or 1)), ylim=(0, 1.1 * (size or 1)))
    ax.set(xlabel="mean leaf entropy, bits", ylabel="mean samples in a leaf", title="Leaves")
    hide_frame(ax)
    return ax


def plot_confusion_matrix(
    model: Any, X: Any, y: Any, *, class_names: ClassNames = None, ax: Axes | None = None
) -> Axes:
    """Draw what each true class is predicted as, in percent of that class.

    `X` and `y` are rows and labels, or images and masks. `class_names` maps labels to names. Of
    more than 40 classes, those with most mistakes are drawn.
    """
    return draw_confusion(*count_confusion(model, X, y), class_names, ax)


def count_confusion(model: Any, X: Any, y: Any) -> tuple[Array, Array]:
    if family_of(model) == "segmenter":
        scores = model._scores(X, y)
        return scores.classes, scores.confusion
    predictions = model.predict(X)
    classes = unique_labels(y, predictions, model.classes_)
    return classes, confusion_matrix(y, predictions, labels=classes)


def draw_confusion(classes: Array, counts: Array, names: ClassNames, ax: Axes | None) -> Axes:
    percent = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * np.diag(counts)
    kept = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    percent, labels = percent[kept][:, kept], class_labels(classes[kept], names)
    side = max(4, 0.28 * len(kept) + 2)
    ax = axes_or_new(ax, side, side)
    ax.imshow(np.sqrt(percent), cmap="Blues", vmin=0, vmax=10)
    for row, column in np.argwhere(percent >= 0.5):
        value = percent[row, column]
        colour = "white" if value > 40 else "black"
        ax.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour, fontsize=8)
    is_long = max(map(len, labels)) > 2
    ax.set_xticks(range(len(kept)), labels, rotation=90 * is_long)
    ax.set_yticks(range(len(kept)), labels)
    part = f", {len(kept)} of {len(classes):,} classes" * (len(kept) < len(classes))
    ax.set(xlabel="predicted", ylabel="true", title=f"Percent of each true class{part}")
    return ax
