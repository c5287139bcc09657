"""Adds features that compare numeric columns, for the one member that reads them."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ..._core._source import DenseSource, FeatureSource
from ..._input import Columns, Encoder, Kind, Table, Targets
from ..._input._blocks import DifferenceBlock
from ..._input._related import find_related
from ..._utils._typing import Array
from .._boosted._job import BoostingJob
from .._training_set import TrainingSet

_N_LEADING_COLUMNS = 8
_LEAST_VALUES = 10


def choose_pairs(
    training: TrainingSet, pilot: BoostingJob, n_threads: int
) -> list[tuple[int, int]]:
    """Pair the columns that a short boosting gains most from, and those that nearly agree."""
    encoder, rows = training.columns.encoder, pilot.folds[0][0]
    is_free = encoder.kinds == Kind.NUMBER
    if pilot.directions is not None:
        is_free &= pilot.directions[: len(is_free)] == 0
    if np.count_nonzero(is_free) < 2:
        return []
    gains = training.model_with(pilot.join(pilot.run([0], [], n_threads))).column_importances()
    leading: list[int] = []
    for column in np.argsort(-gains, kind="stable").tolist():
        is_wanted = is_free[column] and gains[column] > 0 and len(leading) < _N_LEADING_COLUMNS
        if is_wanted and len(np.unique(training.source.read([column], rows))) > _LEAST_VALUES:
            leading.append(column)
    targets = Targets(training.targets, training.weights, training.task.width)
    related = find_related(training.kept_table, np.flatnonzero(is_free).tolist(), targets, False)
    known = set(zip(*encoder.feature_column_pairs.tolist(), strict=True))
    return sorted({*combinations(sorted(leading), 2), *related} - known)


def with_ratios(training: TrainingSet, pairs: list[tuple[int, int]]) -> TrainingSet:
    """Add each pair's difference and ratio. The other features keep their numbers."""
    table = training.kept_table
    block = DifferenceBlock.fit(table, pairs, True)

    def extend(source: FeatureSource, table: Table) -> DenseSource:
        values: Array = np.empty((source.n_samples, source.n_features + block.width), "f4", "F")
        plain, added = np.hsplit(values, [source.n_features])
        plain[:] = source.read(np.arange(source.n_features), np.arange(source.n_samples))
        added[:] = block.scale(block.measure(table))
        return DenseSource(values, bool(source.has_missing or np.isnan(added).any()))

    source, validation = extend(training.source, table), training.validation
    if validation:
        validation = replace(validation, source=extend(validation.source, validation.table))
    encoder = Encoder((*training.columns.encoder.blocks, block))
    return replace(
        training,
        source=source,
        columns=Columns(encoder, training.columns.names),
        cross_fitter=replace(training.cross_fitter, source=source),
        validation=validation,
    )
