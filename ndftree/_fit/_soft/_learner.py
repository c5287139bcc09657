"""Fits a soft forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._input import Detail
from ..._input._blocks import CodeBlock
from ..._model import Model, SoftForest, SumOfSoftTrees
from ..._utils._parameters import draw_seeds
from ..._utils._typing import Array
from .._bagged_learner import BaggedLearner
from .._bagging import BaggedJob, Common
from .._learner import Plan
from .._portfolio import Portfolio
from .._training_set import TrainingSet
from ._fixed_point import plan_fixed_point
from ._job import SoftJob
from ._recipes import FOR_MANY_ROWS, FOR_MEASUREMENTS, RECIPES, Recipe

# A bag of a small table needs nearly all its rows, and costs little.
_FOLDS_IF_SMALL, _USUAL_FOLDS, _MOST_SMALL_ROWS = 8, 5, 5000
_USUAL_FEATURES = 100
_MANY_ROWS = 20_000
_LEAST_MEASUREMENTS, _LEAST_CLASSES_OF_MEASUREMENTS = 100, 10
# A table gets each further recipe only up to so many rows.
_MOST_ROWS = (np.inf, 300_000, 150_000, 100_000)


class SoftLearner(BaggedLearner):
    member_types = (SumOfSoftTrees, SoftForest)

    @property
    def is_fixed_point(self) -> bool:
        return bool(self.parameters.get("leaf_update") == "fixed_point")

    @property
    def detail(self) -> Detail:
        return (
            Detail()
            if self.is_fixed_point
            else Detail(8, has_pairs=True, has_codes=True, has_ratios=True)
        )

    def plan(self, training: TrainingSet, n_threads: int, earlier: Model | None = None) -> Plan:
        given = self.parameters
        if self.is_fixed_point:
            return plan_fixed_point(given, training)
        (seed,) = draw_seeds(given["random_state"], 1)
        learner = self
        if _weigh_rows(training) > _MOST_ROWS[1] and given["validation_fraction"] == "auto":
            n_bags = 2 if given["n_bags"] == "auto" else given["n_bags"]
            learner = self.with_parameters(n_bags=n_bags, validation_fraction=0.1)
        common = learner.lay_out(training, seed, count_folds(training))
        jobs = soft_jobs(given, training, common, seed)
        if len(common.folds) == 1 or not common.stops:
            jobs = dict([next(iter(jobs.items()))])
        return Portfolio(training, jobs, given["verbose"])


def _weigh_rows(training: TrainingSet) -> float:
    """Return the number of rows, where a wide one counts as the several that cost as much."""
    return len(training.targets) * max(training.source.n_features / _USUAL_FEATURES, 1)


def count_folds(training: TrainingSet) -> int:
    return _FOLDS_IF_SMALL if _weigh_rows(training) <= _MOST_SMALL_ROWS else _USUAL_FOLDS


def soft_jobs(
    given: Mapping[str, Any],
    training: TrainingSet,
    common: Common,
    seed: int,
    features: Array | None = None,
) -> dict[str, BaggedJob]:
    """Return a job for each recipe that suits a table, the most useful first."""
    codes = training.columns.encoder.features_of(CodeBlock)
    n_rows, n_scores = len(common.folds[0][0]), len(common.objective.baseline)
    jobs: dict[str, BaggedJob] = {}
    for number, (name, recipe) in enumerate(_choose_recipes(training).items()):
        if _weigh_rows(training) <= _MOST_ROWS[number]:
            seeds = common.seeds(seed, name)
            fitted = recipe.for_fit(given, n_rows, n_scores)
            jobs[name] = SoftJob(*common, seeds, fitted, codes, features=features)
    return jobs


def _choose_recipes(training: TrainingSet) -> dict[str, Recipe]:
    encoder = training.columns.encoder
    is_wide = len(encoder.numbers.columns) >= _LEAST_MEASUREMENTS
    has_many_classes = training.task.width >= _LEAST_CLASSES_OF_MEASUREMENTS
    if encoder.categories or not (is_wide or has_many_classes):
        return RECIPES if len(training.targets) < _MANY_ROWS else FOR_MANY_ROWS
    n_others = 2 if len(training.targets) <= _MOST_SMALL_ROWS else 1
    return FOR_MEASUREMENTS | dict(list(RECIPES.items())[:n_others])
