"""Chooses an ensemble's portfolio."""

import math
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from ..._core._source import DenseSource
from ..._input import Detail
from ..._input._blocks import CodeBlock
from ..._model import Model, SumOfSoftTrees, SumOfTrees
from ..._utils._parameters import draw_seeds
from ..._utils._typing import Array
from .._bagged_learner import BaggedLearner
from .._bagging import BaggedJob, Common
from .._boosted._defaults import AUTOMATIC, boosting_defaults, tree_settings
from .._boosted._job import BoostingJob
from .._portfolio import Portfolio
from .._soft._learner import count_folds, soft_jobs
from .._training_set import TrainingSet
from ._forests import ForestJob
from ._ratios import choose_pairs, with_ratios


class Variant(NamedTuple):
    """A kind of boosting."""

    # From the defaults.
    changes: dict[str, Any]
    # On more, it is not worth its time.
    most_rows: float
    reads_ratios: bool = False


_BOLD = {"min_samples_leaf": 2, "l2_regularization": 0.5}
_WITH_RATIOS = Variant({"max_depth": 5, "max_features": 0.3}, 500_000, reads_ratios=True)
_VARIANTS = {
    "boosted trees": Variant({}, math.inf),
    "boosted trees on ratios": _WITH_RATIOS,
    "deep boosted trees": Variant(
        {"max_depth": 10, "max_features": 0.3, "min_samples_leaf": 2}, 300_000
    ),
    "shallow boosted trees": Variant({"max_depth": 3, **_BOLD}, 100_000),
}
_MOST_ROWS_FOR_FOREST = 100_000
_PILOT = {"max_iter": 40, "topology": "threshold"}
_MOST_PILOT_ROWS = 20_000
# The rest of a time limit is for blending, and for the last rounds to end.
_SHARE_OF_TIME_TO_TRAIN = 0.9


class EnsembleLearner(BaggedLearner):
    member_types = (SumOfTrees, SumOfSoftTrees)
    detail = Detail(8, has_pairs=True, has_codes=True, has_ratios=True)

    def plan(
        self, training: TrainingSet, n_threads: int, earlier: Model | None = None
    ) -> Portfolio:
        given, n_rows = self.parameters, len(training.targets)
        (seed,) = draw_seeds(given["random_state"], 1)
        common = self.lay_out(training, seed, count_folds(training))
        plain = np.arange(training.source.n_features)
        for_trees = np.setdiff1d(plain, training.columns.encoder.features_of(CodeBlock))
        if n_rows <= _WITH_RATIOS.most_rows and isinstance(training.source, DenseSource):
            rows = np.sort(np.random.default_rng(seed).permutation(n_rows)[:_MOST_PILOT_ROWS])
            short = common._replace(folds=[(rows, np.arange(0))], validation=None)
            pilot = _boosted(short, [seed], _PILOT, for_trees, self.directions(training))
            if pairs := choose_pairs(training, pilot, n_threads):
                training = with_ratios(training, pairs)
                common = Common.of(common.objective, training, common.folds)
        ratios = np.arange(len(plain), training.source.n_features)
        directions = self.directions(training)

        grown = _grown_jobs(common, seed, for_trees, ratios, directions)
        # No network can hold a monotonic constraint.
        soft = soft_jobs({}, training, common, seed, plain) if directions is None else {}
        in_turns = zip_longest(grown.items(), soft.items())
        jobs = dict(item for pair in in_turns for item in pair if item)
        seconds = _SHARE_OF_TIME_TO_TRAIN * (given["time_limit"] or math.inf)
        return Portfolio(training, jobs, given["verbose"], self.started + seconds)


def _grown_jobs(
    common: Common, seed: int, features: Array, ratios: Array, directions: Array | None
) -> dict[str, BaggedJob]:
    n_rows = len(common.training.targets)
    jobs: dict[str, BaggedJob] = {}
    for name, variant in _VARIANTS.items():
        if n_rows <= variant.most_rows and (len(ratios) or not variant.reads_ratios):
            read = np.append(features, ratios) if variant.reads_ratios else features
            jobs[name] = _boosted(
                common, common.seeds(seed, name), variant.changes, read, directions
            )
    if n_rows <= _MOST_ROWS_FOR_FOREST:
        deep = {
            "max_depth": None,
            "min_samples_leaf": 2 + n_rows // 10_000,
            "weight_price": (0.5, 4.0),
        }
        settings = tree_settings(AUTOMATIC | deep, n_rows, len(features), len(features)) | {
            "cuts_logit": False
        }
        seeds = common.seeds(seed, "forest")
        jobs["forest"] = ForestJob(*common, seeds, settings, directions, features=features)
    return jobs


def _boosted(
    common: Common,
    seeds: list[int],
    changes: dict[str, Any],
    features: Array,
    directions: Array | None,
) -> BoostingJob:
    given, n_bags = AUTOMATIC | changes, len(common.folds)
    chosen = boosting_defaults(
        given, common.training, common.objective, n_bags, common.stops, len(features)
    )
    # The variety lies between the members, where the blend can weigh it.
    return BoostingJob(*common, seeds, chosen | {"variety": [{}]}, directions, features=features)
