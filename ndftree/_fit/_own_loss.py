"""A loss that the user wrote: checks what it returns, and brings it to the core's scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._core.boost._losses import PythonLoss
from .._input._numbers import deviations
from .._model import Identity, Task
from .._utils._typing import Array
from ._objectives import Objective, best_constant, for_classes, net_targets
from ._training_set import Labelled

_PARTS = "losses", "gradients", "hessians"
# Of the scaled loss, where that of the best constant would be 0.5 if it were a squared error.
_LEAST_GAIN = 1e-5


@dataclass(frozen=True)
class _OwnLoss:
    """Takes the core's scores, which the user sees as `origin + scale * scores`."""

    function: Callable[[Array, Array], Any]
    target_type: type
    origin: Array | float = 0.0
    scale: float = 1.0
    # What the loss is divided by.
    unit: float = 1.0
    # It stands in for hessians that are all 0, as those of an absolute error are.
    least_hessian: float = 0.0

    def __call__(self, y: Array, scores: Array) -> tuple[Array, ...]:
        found = self.evaluate(y, scores)
        for name, values in zip(_PARTS, found, strict=True):
            if not np.isfinite(values).all():
                row = np.argwhere(~np.isfinite(values))[0, 0]
                raise ValueError(
                    f"loss returned {name} that are not finite, for the target {y[row]:g} and the "
                    f"score {np.squeeze(self.origin + self.scale * scores[row])}."
                )
        return found

    def evaluate(self, y: Array, scores: Array) -> tuple[Array, ...]:
        shown = self.origin + self.scale * scores
        shown = shown[:, 0] if scores.shape[1] == 1 else shown
        found = self.function(y.astype(self.target_type), shown)
        if not isinstance(found, tuple | list) or len(found) != len(_PARTS):
            raise ValueError(
                "loss must return three arrays: each row's loss, its gradient and its hessian."
            )
        shapes = y.shape, shown.shape, shown.shape
        for name, values, shape in zip(_PARTS, found, shapes, strict=True):
            if np.shape(values) != shape and (name != "hessians" or np.ndim(values)):
                raise ValueError(f"loss returned {name} of shape {np.shape(values)}, not {shape}.")
        losses, gradients, hessians = (np.asarray(values, np.float64) for values in found)
        hessians = np.broadcast_to(np.maximum(hessians, self.least_hessian), shown.shape)
        return (
            losses / self.unit,
            gradients.reshape(scores.shape) * (self.scale / self.unit),
            hessians.reshape(scores.shape) * (self.scale / self.unit * self.scale),
        )


def for_own_loss(function: Any, rows: Labelled, task: Task) -> Objective:
    """Scale the loss so that it curves as a built-in one does, which the defaults rely on."""
    if function is True:
        raise ValueError(
            "The model was fitted by a loss of your own, which its file does not hold. Give the "
            "function again, with set_params(loss=...)."
        )
    y, weights = rows.targets.ravel().astype(np.float64), rows.weights
    loss = _OwnLoss(function, np.intp if task.classes else np.float64)
    if task.classes:
        usual, spread = for_classes(rows, task.width), 1.0
        starts = [usual.baseline]
    else:
        spread = float(deviations(net_targets(rows), weights)[0])
        # A score may stand for a target, or for its logarithm.
        starts = [np.average(net_targets(rows), axis=0, weights=weights), np.zeros(1)]
    offsets = np.zeros((len(y), len(starts[0]))) if rows.offsets is None else rows.offsets

    def attempt(constant: Array) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            return loss.evaluate(y, offsets + constant)

    start = min(starts, key=lambda at: np.nan_to_num(weights @ attempt(at)[0], nan=np.inf))
    _, gradients, hessians = loss(y, offsets + start)
    _check_direction(loss, y, offsets + start, gradients, spread)
    if not hessians.any():
        loss = replace(loss, least_hessian=float(deviations(gradients, weights).mean()) / spread)
    baseline = best_constant(attempt, start, weights)
    _, gradients, hessians = loss(y, offsets + baseline)
    curvature = float(np.average(hessians.mean(axis=1), weights=weights)) or 1.0

    if task.classes:
        usual_hessians = usual.make_loss().evaluate(y, offsets + usual.baseline)[2]
        loss = replace(loss, unit=curvature / max(float(usual_hessians.mean()), 1e-12))
        objective = replace(usual, baseline=baseline, start=baseline)
    else:
        scale = float(deviations(gradients / curvature, weights)[0])
        loss = replace(loss, origin=baseline, scale=scale, unit=curvature * scale * scale)
        objective = Objective(PythonLoss, Identity(), baseline, 0.0, scale, least_gain=_LEAST_GAIN)
    make_loss = partial(PythonLoss, loss, len(baseline))
    return replace(objective, make_loss=make_loss, loss_unit=loss.unit, has_zero=False)


def _check_direction(
    loss: _OwnLoss, y: Array, scores: Array, gradients: Array, spread: float
) -> None:
    """Refuse gradients along which the losses do not rise. Their sign is easily mistaken."""
    # Not longer than a logarithm can bear, unless the scores are large enough to round it away.
    steps = np.sign(gradients) * max(min(spread, 1) / 1000, np.abs(scores).max() * 1e-9)
    rises = loss(y, scores + steps)[0] - loss(y, scores - steps)[0]
    if gradients.any() and rises.sum() <= 0:
        raise ValueError(
            "loss returned gradients that are not the slopes of its losses. Check their sign: that "
            "of a squared error is scores - y."
        )
