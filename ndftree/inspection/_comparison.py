"""Several models side by side."""

import copy
import pickle
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from .._format._state import Stored
from .._utils._sequences import as_sequence
from ..metrics import segmentation_scores
from ._description import describe
from ._model import Models, by_name, has_instances, is_segmenter, refuse_pixel_weights, thawed
from ._scorecard import spell_score, title_of
from ._scores import Scores, mean_score, pair_outcomes, predict_for_scores
from ._text import html_table, in_bytes, printable, text_table

# A quick prediction is repeated, and the shortest time counts.
_MOST_REPEATS = 3
_ENOUGH_SECONDS = 1.0

# Those of the scores that the printed table has room for.
_SHOWN_SCORES = (
    "roc_auc", "average_precision", "log_loss", "calibration_error", "accuracy", "jaccard",
    "object_f1", "count_error", "rmse", "r2", "poisson_deviance", "pinball_loss",
    "predicted_total", "actual_total",
)  # fmt: skip
_COSTS: dict[str, tuple[str, Any]] = {
    "n_nodes": ("nodes", "{:,}".format),
    "node_compression": ("fewer by", "{:.1f}x".format),
    "n_bytes": ("size", in_bytes),
    "byte_compression": ("smaller by", "{:.1f}x".format),
    "predict_seconds": ("prediction", lambda seconds: f"{1000 * seconds:,.1f} ms"),
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The table that `compare` returns. It prints as text, and as HTML in a notebook.

    Attributes
    ----------
    rows : list of dict
        For each model: "name", its scores, "n_nodes", "node_compression", "n_bytes",
        "byte_compression" and "predict_seconds". A classifier's scores are "roc_auc",
        "average_precision", "log_loss", "calibration_error", "accuracy" and "class_average". A
        regressor's are "rmse", "mae", "r2", "predicted_total" and "actual_total", with
        "poisson_deviance" if most targets are 0, "pinball_loss" if it predicts a quantile, and
        "coverage" if it has intervals. A segmenter's are "accuracy" and "jaccard", or "object_f1"
        and "count_error" if any of the models has `instances`, so that the masks number objects.
        Each is a mean over the outputs, or None if it is undefined.
        ``pandas.DataFrame(comparison.rows)`` makes a frame of them.
    baseline : str
        The model whose nodes and bytes are divided by each one's own.
    guessing : dict
        The scores of always guessing the commonest class, or the mean. Empty for segmenters.
    """

    rows: list[dict[str, Any]]
    baseline: str
    guessing: Scores

    def _cells(self) -> list[list[str]]:
        names = [name for name in _SHOWN_SCORES if all(name in row for row in self.rows)]
        cells = [["model", *map(title_of, names), *(title for title, _ in _COSTS.values())]]
        for row in self.rows:
            scores = [spell_score(name, row[name]) for name in names]
            costs = [show(row[name]) for name, (_, show) in _COSTS.items()]
            cells.append([printable(row["name"], 40), *scores, *costs])
        if self.guessing:
            scores = [spell_score(name, self.guessing[name]) for name in names]
            cells.append(["guessing", *scores, *[""] * len(_COSTS)])
        return cells

    def __repr__(self) -> str:
        return text_table(self._cells(), ">")

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        return html_table(header, rows, "right")


def compare(
    models: Models,
    X: Any,
    y: Any,
    *,
    sample_weight: ArrayLike | None = None,
    baseline: str | None = None,
) -> Comparison:
    """Measure the scores, nodes, bytes and prediction time of fitted models.

    Bytes are those of the saved file, or of the pickle for a scikit-learn model. To compare in one
    format, convert that with `ndftree.from_sklearn` first.

    Parameters
    ----------
    models : dict of names and models, or a list of models
        All classifiers, all regressors, or all segmenters.
    X, y
        Rows and targets, or images and masks, that no model was fitted on.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of a table's rows.
    baseline : str, default=None
        The name of the model that compression is measured against. None is that with most nodes.
    """
    named = {name: thawed(model) for name, model in by_name(models).items()}
    if baseline is not None and baseline not in named:
        raise ValueError(f"baseline must be one of {list(named)}, but it is {baseline!r}.")
    figures = {name: describe(model) for name, model in named.items()}
    if len({(is_segmenter(model), is_regressor(model)) for model in named.values()}) > 1:
        raise ValueError(
            "Regressors, classifiers and segmenters cannot be compared on the same data."
        )
    rows: dict[str, dict[str, Any]] = {}
    guessing: Scores = {}
    counter = next(filter(has_instances, named.values()), None)
    for name, model in named.items():
        predictions, seconds = _timed_predictions(model, X)
        if is_segmenter(model):
            refuse_pixel_weights(sample_weight)
            if counter is None:
                scores = _pixel_scores(model, y, predictions)
            else:
                scores = _object_scores(model, X, y, counter.ignore_label)
        else:
            outputs = pair_outcomes(model, predict_for_scores(model, X), y, sample_weight)
            scores = _over_outputs([outcomes.scores() for outcomes in outputs])
            guessing = guessing or _over_outputs([each.guessing().scores() for each in outputs])
        n_bytes = figures[name].n_bytes if isinstance(model, Stored) else len(pickle.dumps(model))
        rows[name] = {
            "name": name,
            **scores,
            "n_nodes": figures[name].n_nodes,
            "n_bytes": n_bytes,
            "predict_seconds": seconds,
        }
    if baseline is None:
        baseline = max(rows, key=lambda name: rows[name]["n_nodes"])
    for row in rows.values():
        row["node_compression"] = rows[baseline]["n_nodes"] / row["n_nodes"]
        row["byte_compression"] = rows[baseline]["n_bytes"] / row["n_bytes"]
    return Comparison(list(rows.values()), baseline, guessing)


def _over_outputs(outputs: list[Scores]) -> Scores:
    return {name: mean_score(outputs, name) for name in outputs[0]}


def _pixel_scores(model: Any, y: Any, predictions: Any) -> Scores:
    masks, predictions = as_sequence(y, "y"), as_sequence(predictions, "predictions")
    found = segmentation_scores(
        masks, predictions, ignore_label=model.ignore_label, spatial_ndim=len(model.spacing_)
    )
    return {"accuracy": found.global_accuracy, "jaccard": found.jaccard}


def _object_scores(model: Any, X: Any, y: Any, ignore_label: int | None) -> Scores:
    # The blank of a model's strokes may be an object's number here.
    found = copy.copy(model).set_params(ignore_label=ignore_label)._object_scores(X, y)
    return {"object_f1": found.f1, "count_error": found.count_error}


def _timed_predictions(model: Any, X: Any) -> tuple[Any, float]:
    times: list[float] = []
    while len(times) < _MOST_REPEATS and np.sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        predictions = model.predict(X)
        times.append(time.perf_counter() - start)
    return predictions, min(times)
