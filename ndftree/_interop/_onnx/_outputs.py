"""From the sum of the trees to probabilities, labels and numbers."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..._utils._typing import Array
from ..._view import ModelView, starts
from ._graph import Tensor, concatenate
from ._names import checked_text


def output_names(view: ModelView[Any]) -> list[str]:
    if view.classes is None:
        return ["predictions"]
    numbered = [f"label_{k}" for k in range(view.n_outputs)]
    return [*(numbered if view.n_outputs > 1 else ["label"]), "probabilities"]


def as_labels(classes: Array) -> Array:
    """Return booleans, 64-bit numbers or strings."""
    if classes.dtype.kind in "biuf":
        is_integer = np.can_cast(classes.dtype, np.int64)
        wide = np.int64 if is_integer else f"{classes.dtype.kind}8"
        return classes if classes.dtype == bool else classes.astype(wide)
    texts = (own.decode("latin-1") if isinstance(own, bytes) else str(own) for own in classes)
    return np.array(list(map(checked_text, texts)), object)


def add_outputs(sums: Tensor, view: ModelView[Any], names: list[str]) -> None:
    graph, table = sums.graph, _combine(sums, view)
    if view.classes is not None:
        parts = [table]
        if view.n_outputs > 1:
            ends = starts(list(map(len, view.output_classes)))
            parts = [table.take(np.arange(a, b), axis=1) for a, b in pairwise(ends)]
            parts = [_normalized(own.clip(0, np.inf)) for own in parts]
            table = concatenate(parts, axis=1)
        for name, classes, own in zip(names, view.output_classes, parts, strict=False):
            best = own.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
            graph.output(name, graph.constant(as_labels(classes)).take(best), ["rows"])
    graph.output(names[-1], table, ["rows", view.width])


def _normalized(table: Tensor) -> Tensor:
    return table / table.apply("CumSum", 1).take([-1], axis=1)


def _combine(sums: Tensor, view: ModelView[Any]) -> Tensor:
    if view.soft:
        return _normalized(sums)
    if view.boosting:
        scores, link = sums + view.boosting.baseline, view.boosting.link
        if link == "logistic":
            scores *= [0, 1]
        if link in ("logistic", "softmax"):
            return scores.apply("Softmax", axis=1)
        return scores.apply("Exp") if link == "exp" else scores
    table = sums / len(view.trees)
    if view.power != 1:
        shares = table / table.apply("ReduceMax", [1])
        table = _normalized(shares.apply("Pow", shares.like(view.power)))
    if view.doubt:
        table += (table.like(view.doubt.shares) - table) * view.doubt.chance
    return table
