"""Each loss of boosting in the user's terms: its baseline, its link, and the unit of its scores."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._core.boost._losses import (
    BinaryLogLoss,
    Loss,
    MultinomialLogLoss,
    PinballLoss,
    PoissonLoss,
    SquaredLoss,
)
from .._input._numbers import deviations, usual_range, winsorize
from .._utils._typing import Array
from .._view import Link

# The weight, in rows, of a class that has none.
_LEAST_CLASS_WEIGHT = 1e-3
# Losses must not underflow, since the best round is found from them.
_LEAST_LOSS_UNIT = 1e-290
# Counts whose range is a smaller share of their mean are boosted by squared error.
_NEARLY_NORMAL = 1e-4
# A target is isolated if the gap to the others is this many times their whole range.
_ISOLATING_GAP = 100
# More such rows than both of these are no accident, and can be learned.
_MOST_ISOLATED, _MOST_ISOLATED_SHARE = 5, 0.001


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
    # Targets are held between these.
    ends: tuple[float, float] = (-np.inf, np.inf)

    def rescale(self, targets: Array) -> Array:
        return (np.clip(targets.ravel(), *self.ends) - self.origin) / self.y_unit


def for_classes(labels: Array, weights: Array, n_classes: int) -> Objective:
    logs = np.log(np.maximum(np.bincount(labels, weights, n_classes), _LEAST_CLASS_WEIGHT))
    if n_classes == 2:
        return Objective(BinaryLogLoss, "logistic", np.diff(logs), np.diff(logs))
    logs -= logs.mean()
    return Objective(partial(MultinomialLogLoss, n_classes), "softmax", logs, logs)


def for_numbers(values: Array, weights: Array, loss: str, quantile: float) -> Objective:
    y = values[:, 0]
    if loss == "poisson":
        return _for_counts(values, weights)
    usual = winsorize(values, usual_range(values))
    unit = float(deviations(usual, weights)[0])
    if loss == "squared_error":
        ends = _ends_without_isolated(y, usual)
        y = np.clip(y, *ends)
        # The origin is one of the targets, since their mean would be rounded if they are huge.
        step = float(np.average(y - y[0], weights=weights))
        unit = float(deviations(y[:, None], weights)[0])
        mean, squared = np.array([y[0] + step]), max(unit**2, _LEAST_LOSS_UNIT)
        return Objective(
            SquaredLoss, "identity", mean, step / unit, unit, y[0], unit, squared, ends
        )
    level = quantile if loss == "quantile" else 0.5
    order = np.argsort(y)
    totals = weights[order].cumsum()
    origin = float(y[order[np.searchsorted(totals, level * totals[-1])]])
    loss_unit = unit if loss == "quantile" else 2 * unit
    make_pinball = partial(PinballLoss, level)
    return Objective(make_pinball, "identity", np.array([origin]), 0, unit, origin, unit, loss_unit)


def _for_counts(values: Array, weights: Array) -> Objective:
    mean = float(np.average(values[:, 0], weights=weights))
    baseline = np.log([mean])
    if not 0 < np.ptp(values) < _NEARLY_NORMAL * mean:
        return Objective(PoissonLoss, "exp", baseline, y_unit=mean, loss_unit=mean)
    # The deviance is then the squared error over the mean, whose gradients keep their digits.
    unit = float(deviations(values, weights)[0])
    scale = unit / mean
    return Objective(SquaredLoss, "exp", baseline, 0, scale, mean, unit, unit * scale)


def _ends_without_isolated(y: Array, usual: Array) -> tuple[float, float]:
    """A target that is far from all others would take over the squared error of every row."""
    distinct, (low, high) = np.unique(y), (usual.min(), usual.max())
    gaps = np.diff(distinct)
    inner = distinct[(distinct > low) & (distinct < high)]
    if len(inner) < 2:
        return -np.inf, np.inf
    above = (distinct[1:] > high) & (gaps > _ISOLATING_GAP * (distinct[:-1] - inner[0]))
    below = (distinct[:-1] < low) & (gaps > _ISOLATING_GAP * (inner[-1] - distinct[1:]))
    least = float(distinct[1:][below].max(initial=-np.inf))
    most = float(distinct[:-1][above].min(initial=np.inf))
    limit = max(_MOST_ISOLATED, _MOST_ISOLATED_SHARE * len(y))
    least = least if np.count_nonzero(y < least) <= limit else -np.inf
    most = most if np.count_nonzero(y > most) <= limit else np.inf
    if len(isolated := y[(y < least) | (y > most)]):
        warnings.warn(
            f"y holds {len(isolated)} value(s), such as {isolated[0]:g}, that lie over "
            f"{_ISOLATING_GAP} times the others' range away. Each counts as the nearest other "
            'value. If they are real, use loss="poisson" or fit the logarithm of y.',
            stacklevel=8,
        )
    return least, most
