"""From features to probabilities, labels and numbers, with an emitter for each member and link."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ..._model import (
    Calibration,
    Exp,
    Identity,
    Logistic,
    MeanOfTrees,
    Model,
    SoftForest,
    Softmax,
    SumOfSoftTrees,
    SumOfTrees,
    Task,
)
from ..._utils._typing import Array
from .._emitters import emitter_for
from .._spellings import label_texts
from ._graph import Tensor, concatenate
from ._grown import sum_of_trees
from ._names import checked_text
from ._soft import sum_of_soft_trees
from ._soft_sum import score_soft_trees


def output_names(task: Task) -> list[str]:
    if not task.classes:
        return ["predictions"]
    numbered = [f"label_{k}" for k in range(task.n_outputs)]
    return [*(numbered if task.n_outputs > 1 else ["label"]), "probabilities"]


def as_labels(classes: Array) -> Array:
    """Return booleans, 64-bit numbers or strings."""
    if classes.dtype.kind in "biuf":
        is_integer = np.can_cast(classes.dtype, np.int64)
        wide = np.int64 if is_integer else f"{classes.dtype.kind}8"
        return classes if classes.dtype == bool else classes.astype(wide)
    return np.array(list(map(checked_text, label_texts(classes))), object)


def add_outputs(features: Tensor, offsets: list[Tensor], model: Model, names: list[str]) -> None:
    graph, task, terms = features.graph, model.task, list(offsets)
    for member in model.members:
        scores = emitter_for(member, _MEMBER_EMITTERS, "ONNX")(features, member)
        terms.append(scores if member.weight == 1 else scores * member.weight)
    emit_link = emitter_for(model.link, _LINK_EMITTERS, "ONNX")
    table = emit_link(reduce(Tensor.__add__, terms), model.link)
    parts = [table]
    if len(task.classes) > 1:
        places = [np.arange(task.width)[output] for output in task.output_slices]
        parts = [_normalized(table.take(at, axis=1).clip(0, np.inf)) for at in places]
        table = concatenate(parts, axis=1)
    for name, classes, shares in zip(names, task.classes, parts, strict=False):
        best = shares.apply("ArgMax", dtype=np.int64, axis=1, keepdims=0)
        graph.output(name, graph.constant(as_labels(classes)).take(best), ["rows"])
    graph.output(names[-1], table, ["rows", task.width])


def _normalized(table: Tensor) -> Tensor:
    return table / table.apply("CumSum", 1).take([-1], axis=1)


def _calibrate(table: Tensor, link: Calibration) -> Tensor:
    if link.power != 1:
        shares = table / table.apply("ReduceMax", [1])
        table = _normalized(shares.apply("Pow", shares.like(link.power)))
    if link.doubt:
        table += (table.like(link.doubt.shares) - table) * link.doubt.chance
    return table


_MEMBER_EMITTERS: dict[type, Callable[[Tensor, Any], Tensor]] = {
    MeanOfTrees: lambda features, member: sum_of_trees(features, member) / member.divisor,
    SumOfTrees: lambda features, member: sum_of_trees(features, member) + member.baseline,
    SoftForest: lambda features, member: _normalized(sum_of_soft_trees(features, member)),
    SumOfSoftTrees: score_soft_trees,
}
_LINK_EMITTERS: dict[type, Callable[[Tensor, Any], Tensor]] = {
    Identity: lambda scores, link: scores,
    Exp: lambda scores, link: scores.apply("Exp"),
    Logistic: lambda scores, link: (scores * [0, 1]).apply("Softmax", axis=1),
    Softmax: lambda scores, link: scores.apply("Softmax", axis=1),
    Calibration: _calibrate,
}
