"""Each loss of boosting in the user's terms: its baseline, its link, and the unit of its scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import entr, softmax

from .._core.boost._losses import (
    BinaryLogLoss,
    HuberLoss,
    Loss,
    MultinomialLogLoss,
    PinballLoss,
    PoissonLoss,
    SquaredLoss,
    TweedieLoss,
)
from .._input._numbers import deviations, usual_range, winsorize
from .._model import Exp, Identity, Link, Logistic, Softmax
from .._utils._typing import Array
from ._training_set import Labelled

# The weight, in rows, of a class that has none.
_LEAST_CLASS_WEIGHT = 1e-3
# Losses must not underflow, since the best round is found from them.
_LEAST_LOSS_UNIT = 1e-290
# Counts whose range is a smaller share of their mean are boosted by squared error.
_NEARLY_NORMAL = 1e-4
_LEAST_SHARE_OF_ENTROPY = 1e-4
_MOST_NEWTON_STEPS, _MOST_HALVINGS = 30, 30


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
    # Whether a perfect model's loss is 0, so that a fall can be judged as a share of the loss.
    has_zero: bool = True

    def rescale(self, targets: Array) -> Array:
        return (targets.ravel() - self.origin) / self.y_unit

    def starts_of(self, rows: Labelled) -> Array | float:
        return self.start if rows.offsets is None else self.start + rows.offsets / self.scale

    def from_core(self, scores: Array) -> Array:
        return (scores - self.start) * self.scale + self.baseline

    def losses(self, targets: Array, scores: Array) -> Array:
        """Return each row's loss, given a model's scores."""
        unscaled = (scores - self.baseline) / self.scale + self.start
        return self.make_loss().each(self.rescale(targets), unscaled) * self.loss_unit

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


def best_constant(
    evaluate: Callable[[Array], tuple[Array, ...]], start: Array, weights: Array
) -> Array:
    """Return the scores, equal for all rows, with the least loss, by Newton's method.

    `evaluate` takes such scores, and returns the rows' losses, gradients and hessians.
    """
    losses, gradients, hessians = evaluate(start)
    for _ in range(_MOST_NEWTON_STEPS):
        # One more row's curvature keeps a class without rows finite.
        step = -(weights @ gradients) / (weights @ hessians + hessians.mean() + 1e-300)
        for _ in range(_MOST_HALVINGS):
            found = evaluate(start + step)
            if weights @ found[0] < weights @ losses:
                break
            step /= 2
        else:
            return start
        gain = weights @ (losses - found[0])
        start, (losses, gradients, hessians) = start + step, found
        if gain <= abs(losses.mean()) / 100:
            break
    return start


def for_classes(rows: Labelled, n_classes: int) -> Objective:
    sizes = np.bincount(rows.targets, rows.weights, n_classes)
    logs = np.log(np.maximum(sizes, _LEAST_CLASS_WEIGHT))
    # Where classes separate, the loss would go on falling for ever.
    gain = _LEAST_SHARE_OF_ENTROPY * float(entr(softmax(logs)).sum())
    make_loss: Callable[[], Loss] = partial(MultinomialLogLoss, n_classes)
    link: Link = Softmax()
    baseline = logs - logs.mean()
    if n_classes == 2:
        make_loss, link, baseline = BinaryLogLoss, Logistic(), np.diff(logs)
    if (offsets := rows.offsets) is not None:
        evaluate = partial(make_loss().evaluate, rows.targets.astype(np.float64))
        baseline = best_constant(lambda at: evaluate(offsets + at), 0 * baseline, rows.weights)
    return Objective(make_loss, link, baseline, baseline, least_gain=gain)


def net_targets(rows: Labelled) -> Array:
    """Return what is left of the targets for a model that adds the offsets to them."""
    return rows.targets if rows.offsets is None else rows.targets - rows.offsets


def for_mean(rows: Labelled) -> Objective:
    values = net_targets(rows)
    # The origin is one of the targets, since their mean would be rounded if they are huge.
    origin = float(values[0, 0])
    step = float(np.average(values[:, 0] - origin, weights=rows.weights))
    unit = float(deviations(values, rows.weights)[0])
    mean, squared = np.array([origin + step]), max(unit**2, _LEAST_LOSS_UNIT)
    scaling = step / unit, unit, origin, unit, squared
    return Objective(SquaredLoss, Identity(), mean, *scaling, predicts_mean=True)


def for_quantile(rows: Labelled, level: float) -> Objective:
    values = net_targets(rows)
    unit = float(deviations(winsorize(values, usual_range(values)), rows.weights)[0])
    order = np.argsort(values[:, 0])
    totals = rows.weights[order].cumsum()
    origin = float(values[order[np.searchsorted(totals, level * totals[-1])], 0])
    make_pinball = partial(PinballLoss, level)
    baseline, promised = np.array([origin]), None if level == 0.5 else level
    return Objective(make_pinball, Identity(), baseline, 0, unit, origin, unit, unit, promised)


def for_median(rows: Labelled) -> Objective:
    objective = for_quantile(rows, 0.5)
    return replace(objective, loss_unit=2 * objective.loss_unit)


def for_huber(rows: Labelled, delta: float) -> Objective:
    objective = for_quantile(rows, 0.5)
    make_loss, squared = partial(HuberLoss, delta / objective.scale), objective.scale**2
    return replace(objective, make_loss=make_loss, loss_unit=max(squared, _LEAST_LOSS_UNIT))


def for_deviance(rows: Labelled, power: float) -> Objective:
    """Return the Tweedie deviance, which is Poisson's at the power 1 and gamma's at 2."""
    values, weights = rows.targets, rows.weights
    mean = float(np.average(values[:, 0], weights=weights))
    if rows.offsets is None and 0 < np.ptp(values) < _NEARLY_NORMAL * mean:
        # The deviance is then a multiple of the squared error, whose gradients keep their digits.
        unit = float(deviations(values, weights)[0])
        scale, baseline = unit / mean, np.log([mean])
        loss_unit = scale**2 * mean ** (2 - power)
        return Objective(
            SquaredLoss, Exp(), baseline, 0, scale, mean, unit, loss_unit, predicts_mean=True
        )
    start = 0.0
    if rows.offsets is not None:
        exposures = np.exp(rows.offsets[:, 0])
        seen = weights @ (values[:, 0] / mean * exposures ** (1 - power))
        start = float(np.log(seen / (weights @ exposures ** (2 - power))))
    make_loss = PoissonLoss if power == 1 else partial(TweedieLoss, power)
    baseline, loss_unit = np.log([mean]) + start, mean ** (2 - power)
    return Objective(
        make_loss, Exp(), baseline, start, y_unit=mean, loss_unit=loss_unit, predicts_mean=True
    )
