"""Each loss of boosting in the user's terms: its baseline, its link, and the unit of its scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import entr, softmax

from .._core.boost._losses import (
    BinaryLogLoss,
    Loss,
    MultinomialLogLoss,
    PinballLoss,
    PoissonLoss,
    SquaredLoss,
)
from .._input._numbers import deviations, usual_range, winsorize
from .._model import Exp, Identity, Link, Logistic, Softmax
from .._utils._typing import Array

# The weight, in rows, of a class that has none.
_LEAST_CLASS_WEIGHT = 1e-3
# Losses must not underflow, since the best round is found from them.
_LEAST_LOSS_UNIT = 1e-290
# Counts whose range is a smaller share of their mean are boosted by squared error.
_NEARLY_NORMAL = 1e-4
_LEAST_SHARE_OF_ENTROPY = 1e-4


@dataclass(frozen=True)
class Objective:
    """The core sees `(y - origin) / y_unit`. Its scores begin at `start`, in units of `scale`."""

    make_loss: Callable[[], Loss]
    link: Link
    baseline: Array
    start: Array | float = 0.0
    scale: float = 1.0
    origin: float = 0.0
    y_unit: float = 1.0
    loss_unit: float = 1.0
    # The share of new targets that should lie below the predictions, if the loss promises one.
    level: float | None = None
    # Whether the predictions are means, whose total should be that of the targets.
    predicts_mean: bool = False
    # A smaller fall in the loss is no reason to go on, however small the loss is.
    least_gain: float = 0.0

    def rescale(self, targets: Array) -> Array:
        return (targets.ravel() - self.origin) / self.y_unit

    def correction(self, residuals: Array, weights: Array) -> float:
        """Return what the baseline lacks, given some rows' residuals in the core's unit."""
        if self.level is None:
            return self.scale * float(np.average(residuals, weights=weights))
        if self.level > 0.5:
            return -self.scale * _low_quantile(-residuals, weights, 1 - self.level)
        return self.scale * _low_quantile(residuals, weights, self.level)


def _low_quantile(values: Array, weights: Array, level: float) -> float:
    """Return the value that a new one falls below with the chance `level`."""
    order, count = np.argsort(values), weights.sum() ** 2 / (weights @ weights)
    values, weights = values[order], weights[order]
    # For the i-th of n, that chance is i / (n + 1).
    chances = (count * (weights.cumsum() - weights / 2) / weights.sum() + 0.5) / (count + 1)
    # Below the least, the tail is taken to be exponential.
    tail = values[: max(len(values) // 3, 2)]
    beyond = np.mean(tail[-1] - tail) * max(np.log(chances[0] / level), 0)
    return float(np.interp(level, chances, values) - beyond)


def for_classes(labels: Array, weights: Array, n_classes: int) -> Objective:
    logs = np.log(np.maximum(np.bincount(labels, weights, n_classes), _LEAST_CLASS_WEIGHT))
    # Where classes separate, the loss would go on falling for ever.
    gain = _LEAST_SHARE_OF_ENTROPY * float(entr(softmax(logs)).sum())
    if n_classes == 2:
        return Objective(BinaryLogLoss, Logistic(), np.diff(logs), np.diff(logs), least_gain=gain)
    logs -= logs.mean()
    return Objective(partial(MultinomialLogLoss, n_classes), Softmax(), logs, logs, least_gain=gain)


def for_numbers(values: Array, weights: Array, loss: str, quantile: float) -> Objective:
    y = values[:, 0]
    if loss == "poisson":
        return replace(_for_counts(values, weights), predicts_mean=True)
    if loss == "squared_error":
        # The origin is one of the targets, since their mean would be rounded if they are huge.
        step = float(np.average(y - y[0], weights=weights))
        unit = float(deviations(values, weights)[0])
        mean, squared = np.array([y[0] + step]), max(unit**2, _LEAST_LOSS_UNIT)
        return Objective(
            SquaredLoss,
            Identity(),
            mean,
            step / unit,
            unit,
            y[0],
            unit,
            squared,
            predicts_mean=True,
        )
    unit = float(deviations(winsorize(values, usual_range(values)), weights)[0])
    level = quantile if loss == "quantile" else 0.5
    order = np.argsort(y)
    totals = weights[order].cumsum()
    origin = float(y[order[np.searchsorted(totals, level * totals[-1])]])
    loss_unit = unit if loss == "quantile" else 2 * unit
    make_pinball = partial(PinballLoss, level)
    baseline, promised = np.array([origin]), None if level == 0.5 else level
    return Objective(make_pinball, Identity(), baseline, 0, unit, origin, unit, loss_unit, promised)


def _for_counts(values: Array, weights: Array) -> Objective:
    mean = float(np.average(values[:, 0], weights=weights))
    baseline = np.log([mean])
    if not 0 < np.ptp(values) < _NEARLY_NORMAL * mean:
        return Objective(PoissonLoss, Exp(), baseline, y_unit=mean, loss_unit=mean)
    # The deviance is then the squared error over the mean, whose gradients keep their digits.
    unit = float(deviations(values, weights)[0])
    scale = unit / mean
    return Objective(SquaredLoss, Exp(), baseline, 0, scale, mean, unit, unit * scale)
