"""Chooses an ensemble's portfolio."""

import math
from dataclasses import replace
from itertools import combinations, zip_longest
from typing import Any

import numpy as np

from ..._core._source import DenseSource
from ..._input import Columns, Detail, Encoder, Kind, Table
from ..._input._blocks import CodeBlock, DifferenceBlock
from ..._model import Model, SumOfSoftTrees, SumOfTrees
from ..._utils._parameters import draw_seeds
from ..._utils._typing import Array
from .._bagging import BaggedJob, BaggedLearner, Common
from .._boosted._job import AUTOMATIC, BoostingJob, boosting_defaults, tree_settings
from .._portfolio import Portfolio
from .._soft._learner import count_folds, soft_jobs
from .._training_set import TrainingSet
from ._forests import ForestJob

# Each kind of boosting: how it differs from the defaults, and the most rows for which it is worth
# its time.
_BOOSTED: dict[str, tuple[dict[str, Any], float]] = {
    "boosted trees": ({}, math.inf),
    "deep boosted trees": ({"max_depth": 10, "min_samples_leaf": 2, "max_features": 0.3}, 300_000),
    "shallow boosted trees": (
        {"max_depth": 3, "min_samples_leaf": 1, "l2_regularization": 0.3},
        1e5,
    ),
}
_WITH_RATIOS = {"max_depth": 5, "max_features": 0.3}
_MOST_ROWS_FOR_RATIOS, _MOST_ROWS_FOR_FOREST = 500_000, 100_000
_N_RATIO_COLUMNS, _LEAST_VALUES_FOR_RATIOS = 8, 10
_PILOT = {"max_iter": 40, "topology": "threshold"}
_MOST_PILOT_ROWS = 20_000
# The rest of a time limit is for blending, and for the last rounds to end.
_SHARE_OF_TIME_TO_TRAIN = 0.9


class EnsembleLearner(BaggedLearner):
    member_types = (SumOfTrees, SumOfSoftTrees)
    detail = Detail(8, has_pairs=True, has_codes=True)

    def plan(
        self, training: TrainingSet, n_threads: int, earlier: Model | None = None
    ) -> Portfolio:
        given, n_rows = self.parameters, len(training.targets)
        (seed,) = draw_seeds(given["random_state"], 1)
        plain = np.arange(training.source.n_features)
        readable = np.setdiff1d(plain, training.columns.encoder.features_of(CodeBlock))
        common = self.lay_out(training, seed, count_folds(training))
        if n_rows <= _MOST_ROWS_FOR_RATIOS and isinstance(training.source, DenseSource):
            columns = self._rank_numbers(training, common, seed, readable, n_threads)
            training = _with_ratios(training, columns)
            common = Common.of(common.objective, training, common.folds)
        ratios = np.arange(len(plain), training.source.n_features)
        directions = self.directions(training)

        def boosted(name: str, changes: dict[str, Any], features: Array) -> BaggedJob:
            return self._boosted(common, common.seeds(seed, name), changes, features, directions)

        grown = {
            name: boosted(name, changes, readable)
            for name, (changes, most_rows) in _BOOSTED.items()
            if n_rows <= most_rows
        }
        if len(ratios):
            name = "boosted trees on ratios"
            items = list(grown.items())
            items.insert(1, (name, boosted(name, _WITH_RATIOS, np.append(readable, ratios))))
            grown = dict(items)
        if n_rows <= _MOST_ROWS_FOR_FOREST:
            settings = _forest_settings(n_rows, len(readable))
            seeds = common.seeds(seed, "forest")
            grown["forest"] = ForestJob(*common, seeds, settings, directions, features=readable)
        # No network can hold a monotonic constraint.
        soft = soft_jobs({}, training, common, seed) if directions is None else {}
        soft = {name: replace(job, features=plain) for name, job in soft.items()}
        in_turns = zip_longest(grown.items(), soft.items())
        jobs = dict(item for pair in in_turns for item in pair if item)
        seconds = _SHARE_OF_TIME_TO_TRAIN * (given["time_limit"] or math.inf)
        return Portfolio(training, jobs, given["verbose"], self.started + seconds)

    def _boosted(
        self,
        common: Common,
        seeds: list[int],
        changes: dict[str, Any],
        features: Array,
        directions: Array | None,
    ) -> BoostingJob:
        given = AUTOMATIC | {"n_jobs": self.parameters["n_jobs"]} | changes
        parameters = boosting_defaults(
            given, common.training, common.objective, len(common.folds), common.stops, len(features)
        )
        return BoostingJob(
            *common, seeds, parameters | {"variety": [{}]}, directions, features=features
        )

    def _rank_numbers(
        self, training: TrainingSet, common: Common, seed: int, features: Array, n_threads: int
    ) -> list[int]:
        """Return the free columns of varied numbers that a short boosting gains most from."""
        encoder, directions = training.columns.encoder, self.directions(training)
        rows = np.sort(
            np.random.default_rng(seed).permutation(len(training.targets))[:_MOST_PILOT_ROWS]
        )
        is_free = encoder.kinds == Kind.NUMBER
        if directions is not None:
            is_free &= directions[: len(is_free)] == 0
        if np.count_nonzero(is_free) < 2:
            return []
        short = common._replace(folds=[(rows, np.arange(0))], validation=None)
        job = self._boosted(short, [seed], _PILOT, features, directions)
        model = training.model_with(job.join(job.run([0], [], n_threads)))
        gains = model.column_importances() * is_free
        ranked = (j for j in np.argsort(-gains, kind="stable").tolist() if gains[j] > 0)
        varied = [
            j
            for j in ranked
            if len(np.unique(training.source.read([j], rows))) > _LEAST_VALUES_FOR_RATIOS
        ]
        return varied[:_N_RATIO_COLUMNS]


def _with_ratios(training: TrainingSet, columns: list[int]) -> TrainingSet:
    """Add the ratio and the difference of each two columns. The other features keep their numbers."""
    table = training.kept_table
    blocks = [DifferenceBlock.fit(table, pair, True) for pair in combinations(columns, 2)]
    if not blocks:
        return training

    def extend(source: Any, table: Table) -> DenseSource:
        added = [block.scale(block.measure(table)) for block in blocks]
        values = np.empty((source.n_samples, source.n_features + 2 * len(added)), np.float32, "F")
        plain = source.read(np.arange(source.n_features), np.arange(source.n_samples))
        np.concatenate([plain, *added], axis=1, out=values)
        return DenseSource(values, bool(np.isnan(values).any()))

    source, validation = extend(training.source, table), training.validation
    if validation:
        validation = replace(validation, source=extend(validation.source, validation.table))
    encoder = Encoder((*training.columns.encoder.blocks, *blocks))
    return replace(
        training,
        source=source,
        columns=Columns(encoder, training.columns.names),
        cross_fitter=replace(training.cross_fitter, source=source),
        validation=validation,
    )


def _forest_settings(n_rows: int, n_features: int) -> dict[str, Any]:
    deep = {"max_depth": None, "min_samples_leaf": 2 + n_rows // 10_000, "weight_price": (0.5, 4.0)}
    return tree_settings(AUTOMATIC | deep, n_rows, n_features) | {"cuts_logit": False}
