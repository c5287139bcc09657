"""Grows a forest as a member that gives scores, so that it blends with the others.

Its trees fit each row's Newton step from the baseline. For squared error that is a forest as any
other. For another loss it is linear in a forest's mean, and a slope then brings it to scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core._source import FeatureSource, RowSubset
from ..._core.grow._deviance import SquaredError
from ..._core.predict._predict import predict_mean
from ..._core.threads._monitor import Monitor
from ..._model import BoostedBag, SumOfTrees
from ..._utils._parameters import draw_seeds
from ..._utils._typing import Array
from .._bagging import BaggedJob, BagResult
from .._blending import Judge
from .._grown._growth import GrowthJob
from .._grown._sampling import Sampler, sort_samples

_N_TREES = 12
_DRAWN_SHARE = 0.7
_SLOPES = 2.0 ** np.linspace(-4, 2, 25)


@dataclass(frozen=True)
class ForestJob(BaggedJob):
    # As `core_settings` gives them.
    settings: dict[str, Any]
    directions: Array | None

    def train(self, number: int, monitor: Monitor, n_threads: int) -> BagResult:
        objective, (train, held) = self.objective, self.folds[number]
        source, steps = self.source_of(number), self._newton_steps()
        samples = sort_samples(steps, self.training.weights)[train]
        sampler = Sampler(samples, max(round(_DRAWN_SHARE * len(train)), 1))
        criterion = SquaredError(steps, np.ones(steps.shape[1]), 1.0)
        job = GrowthJob(self.settings, source, criterion, sampler, self.directions)
        trees = job.grow_under(monitor, draw_seeds(self.seeds[number], _N_TREES), n_threads)
        if monitor.is_stopped:
            return BagResult(BoostedBag([]), np.empty(0))

        def predict(source: FeatureSource) -> Array:
            means = np.empty((source.n_samples, steps.shape[1]))
            if len(means):
                predict_mean(trees, source, means, n_threads)
            return objective.scale * means

        held_steps, slope = predict(RowSubset(source, held)), 1.0
        if part := self.validation:
            slope = _choose_slope(
                predict(part.source), Judge(objective, part.targets, part.weights)
            )
        elif len(held):
            judge = Judge(objective, self.training.targets, self.training.weights).take(held)
            slope = _choose_slope(held_steps, judge)
        bag = BoostedBag(trees).times(slope * objective.scale / _N_TREES / len(self.folds))
        return BagResult(bag, objective.baseline + slope * held_steps)

    def _newton_steps(self) -> Array:
        objective, y = self.objective, self.objective.rescale(self.training.targets)
        start = np.full((len(y), len(objective.baseline)), objective.start, np.float64)
        _, gradients, hessians = objective.make_loss().evaluate(y, start)
        # One hessian for all classes keeps a rare one from drowning out the others.
        return -gradients.astype(np.float64) / max(float(hessians.mean()), 1e-3)

    def join(self, results: Sequence[BagResult]) -> SumOfTrees:
        return SumOfTrees([result.bag for result in results], self.objective.baseline)


def _choose_slope(steps: Array, judge: Judge) -> float:
    return float(min(_SLOPES, key=lambda slope: judge(judge.objective.baseline + slope * steps)))
