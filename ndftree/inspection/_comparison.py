"""Several models side by side."""

import pickle
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._format._state import Stored
from ._description import describe
from ._model import Models, by_name, is_segmenter, thawed
from ._scores import main_scores
from ._text import html_table, in_bytes, printable, text_table

# A quick prediction is repeated, and the shortest time counts.
_MOST_REPEATS = 3
_ENOUGH_SECONDS = 1.0

_COLUMNS: dict[str, tuple[str, Any]] = {
    "name": ("model", lambda name: printable(name, 40)),
    "accuracy": ("accuracy", "{:.2%}".format),
    "jaccard": ("Jaccard", "{:.2%}".format),
    "rmse": ("RMSE", "{:.5g}".format),
    "r2": ("R2", "{:.4f}".format),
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
        For each model: "name", "accuracy", "n_nodes", "node_compression", "n_bytes",
        "byte_compression", "predict_seconds", and for a segmenter "jaccard". A regressor has
        "rmse" and "r2" in place of "accuracy". Each score is a mean over the outputs.
        ``pandas.DataFrame(comparison.rows)`` makes a frame of them.
    baseline : str
        The model whose nodes and bytes are divided by each one's own.
    """

    rows: list[dict[str, Any]]
    baseline: str

    def _cells(self) -> list[list[str]]:
        shown = {key: column for key, column in _COLUMNS.items() if key in self.rows[0]}
        cells = [[show(row[key]) for key, (_, show) in shown.items()] for row in self.rows]
        return [[title for title, _ in shown.values()], *cells]

    def __repr__(self) -> str:
        return text_table(self._cells(), ">")

    def _repr_html_(self) -> str:
        header, *rows = self._cells()
        return html_table(header, rows, "right")


def compare(models: Models, X: Any, y: Any, *, baseline: str | None = None) -> Comparison:
    """Measure the scores, nodes, bytes and prediction time of fitted models.

    Bytes are those of the saved file, or of the pickle for a scikit-learn model. To compare in one
    format, convert that with `ndftree.from_sklearn` first.

    Parameters
    ----------
    models : dict of names and models, or a list of models
        All classifiers, all regressors, or all segmenters.
    X, y
        Test rows and targets, or images and masks.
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
    for name, model in named.items():
        predictions, seconds = _timed_predictions(model, X)
        n_bytes = figures[name].n_bytes if isinstance(model, Stored) else len(pickle.dumps(model))
        rows[name] = {
            "name": name,
            **main_scores(model, y, predictions),
            "n_nodes": figures[name].n_nodes,
            "n_bytes": n_bytes,
            "predict_seconds": seconds,
        }
    if baseline is None:
        baseline = max(rows, key=lambda name: rows[name]["n_nodes"])
    for row in rows.values():
        row["node_compression"] = rows[baseline]["n_nodes"] / row["n_nodes"]
        row["byte_compression"] = rows[baseline]["n_bytes"] / row["n_bytes"]
    return Comparison(list(rows.values()), baseline)


def _timed_predictions(model: Any, X: Any) -> tuple[Any, float]:
    times: list[float] = []
    while len(times) < _MOST_REPEATS and np.sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        predictions = model.predict(X)
        times.append(time.perf_counter() - start)
    return predictions, min(times)
