"""Trains the bags of a soft forest whose leaves hold scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._core._source import FeatureSource
from ..._core.joint._epochs import Descent, Examples
from ..._core.joint._scorer import Scorer
from ..._core.threads._monitor import Monitor
from ..._model import SoftBag, SumOfSoftTrees
from ..._utils._typing import Array
from .._bagging import BaggedJob, BagResult
from .._training_set import Labelled
from ._bag_start import list_segments, sample_features, start_bag
from ._recipes import Recipe
from ._start import measure_spacing

_MOST_HELD_ROWS = 20_000
_AVERAGED_STEPS = 200
_MOST_EPOCHS = 10**6


@dataclass(frozen=True)
class SoftJob(BaggedJob):
    recipe: Recipe
    # The features that are categories' levels.
    codes: Array

    def train(self, number: int, monitor: Monitor, n_threads: int) -> BagResult:
        objective, source, held = self.objective, self.source_of(number), self.folds[number][1]
        bag, descent = self.prepare(number, source)
        weights, losses = descent.run(monitor)
        bag = replace(bag.with_weights(weights), losses=losses * objective.loss_unit)
        if not (bag.is_bounded() and np.isfinite(losses[:, 0]).all()):
            raise ValueError("The weights grew without bound. Lower learning_rate.")
        return BagResult(bag, bag.scores_of(source, held) * objective.scale + objective.baseline)

    def prepare(self, number: int, source: FeatureSource) -> tuple[SoftBag, Descent]:
        """Return a bag with its first weights, and what will train them."""
        objective, recipe, seed = self.objective, self.recipe, self.seeds[number]
        (train, held), n_scores = self.folds[number], len(objective.baseline)
        rng, batch_size = np.random.default_rng(seed), min(int(recipe.batch_size), len(train))
        bag = start_bag(recipe, source, self.codes, train, n_scores, rng)

        def examples(part: Labelled, source: FeatureSource, rows: Array) -> Examples:
            y = objective.rescale(part.targets[rows])
            return Examples(Scorer(bag, source, batch_size), rows, y, part.weights[rows])

        judges, noise = None, recipe.input_noise
        if part := self.validation:
            judges = examples(part, part.source, np.arange(len(part.targets)))
        elif len(held):
            judges = examples(self.training, source, rng.permutation(held)[:_MOST_HELD_ROWS])
        if recipe.noise_share:
            noise = recipe.noise_share * measure_spacing(
                sample_features(source, bag.numbers, train)
            )
        schedule = {
            "n_epochs": min(recipe.max_iter, _MOST_EPOCHS),
            "batch_size": batch_size,
            "patience": recipe.n_iter_no_change,
            "tolerance": recipe.tol,
            "dropout": recipe.dropout,
            "noise": noise,
            "averaged_steps": _AVERAGED_STEPS,
        }
        start = np.broadcast_to(objective.start, n_scores).astype(np.float64)
        rows = examples(self.training, source, train), judges
        moved = bag.weights.copy(), list_segments(bag, recipe)
        return bag, Descent(schedule, objective.make_loss(), start, *rows, *moved, seed)

    def join(self, results: Sequence[BagResult]) -> SumOfSoftTrees:
        bags = [result.bag for result in results]
        return SumOfSoftTrees(bags, self.objective.baseline, float(self.objective.scale))
