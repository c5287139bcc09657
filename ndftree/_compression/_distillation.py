"""What a small forest learns from: the real rows, and blends of them that a large one labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from .._base import TableClassifier, TrainingSet
from .._core._source import DenseSource, FeatureSource, RowSubset
from .._utils._threads import map_in_threads, single_threaded_blas
from .._utils._typing import Array
from .._view import view_of
from ._context import Context
from ._splits import Moments, SplitAlgebra, feature_variances, measure_moments

_MOST_SUBSAMPLE_ROWS = 2**17
_MOST_CELLS = 2**26
_CELLS_PER_BLOCK = 2**21
_FEWEST_ROWS_TO_BLEND = 10_000
_BLENDS_PER_ROW = 30
_N_NEIGHBOURS = 12
_MOST_ROWS_PER_SEARCH, _MOST_WORK_PER_SEARCH = 16_384, 2**34


@dataclass(frozen=True)
class Dataset:
    """Samples, and what a forest should say of them."""

    source: FeatureSource
    # A class for each sample, or a row of probabilities.
    targets: Array
    weights: Array
    n_classes: int
    # The samples that nodes count, if `source` holds others.
    real: FeatureSource | None = None

    @cached_property
    def labels(self) -> Array:
        return self.targets if self.targets.ndim == 1 else self.targets.argmax(axis=1)

    @cached_property
    def subsample(self) -> Array:
        return np.random.default_rng(0).permutation(len(self.weights))[:_MOST_SUBSAMPLE_ROWS]

    @cached_property
    def variances(self) -> Array:
        return feature_variances(self.source, self.subsample)

    def moments(self, splits: SplitAlgebra) -> Moments:
        return measure_moments(splits, self.source, self.subsample, self.variances)

    def probabilities(self, rows: Array) -> Array:
        if self.targets.ndim == 2:
            return self.targets[rows]
        return (self.targets[rows, None] == np.arange(self.n_classes)).astype(np.float32)


def labelled_dataset(training: TrainingSet, n_classes: int) -> Dataset:
    return Dataset(training.source, training.targets, training.weights, n_classes)


def sharpened(probabilities: Array, power: int) -> Array:
    raised = (probabilities / probabilities.max(axis=1, keepdims=True)) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def distill(
    teacher: TableClassifier, training: TrainingSet, n_blends: int, power: int, ctx: Context
) -> Dataset:
    """A forest's probabilities are timid, so they are raised to a power."""
    real, n_classes = training.source, len(teacher.classes_)
    room = _MOST_CELLS // max(real.n_features, n_classes)
    if room < min(_FEWEST_ROWS_TO_BLEND, _BLENDS_PER_ROW * real.n_samples):
        return labelled_dataset(training, n_classes)
    parents = ctx.rng.permutation(real.n_samples)[: min(room, n_blends)]
    n_blends = min(n_blends, room, _BLENDS_PER_ROW * len(parents))
    values = np.empty((len(parents) + n_blends, real.n_features), np.float32)
    step = max(_CELLS_PER_BLOCK // max(real.n_features, 64), 1)
    for start in range(0, len(parents), step):
        own = parents[start : start + step]
        values[start : start + len(own)] = real.read(np.arange(real.n_features), own)
    neighbours = _find_neighbours(values[: len(parents)], ctx.n_threads)
    firsts = np.resize(np.arange(len(parents)), len(values))
    source = DenseSource(values, real.has_missing)
    columns = view_of(teacher).inputs.encoder.feature_columns
    targets = np.empty((len(values), n_classes), np.float32)
    for start in ctx.each("Labelling blended rows", range(0, len(values), step)):
        rows = np.arange(start, min(start + step, len(values)))
        new = rows[rows >= len(parents)]
        seconds = neighbours[firsts[new], ctx.rng.integers(neighbours.shape[1], size=len(new))]
        # A column's features come from one parent, so a blend holds only values that can occur.
        draws = ctx.rng.random((len(new), teacher.n_features_in_), np.float32)
        is_swapped = draws < ctx.rng.random((len(new), 1), np.float32)
        values[new] = np.where(is_swapped[:, columns], values[seconds], values[firsts[new]])
        probabilities = np.empty((len(rows), n_classes))
        teacher._write_outputs(RowSubset(source, rows), probabilities, ctx.n_threads)
        targets[rows] = sharpened(probabilities, power)
    source.varying_features()
    return Dataset(source, targets, training.weights[parents[firsts]], n_classes, real)


def _find_neighbours(values: Array, n_threads: int) -> Array:
    """The rows are in random order, and each is compared with those of its own part."""
    if len(values) == 1:
        return np.zeros((1, 1), np.intp)
    affordable = max(int(np.sqrt(_MOST_WORK_PER_SEARCH / values.shape[1])), 64)
    most = min(_MOST_ROWS_PER_SEARCH, affordable)
    count = min(_N_NEIGHBOURS, len(values) - 1)

    def search(rows: Array) -> Array:
        with threadpool_limits(1, "openmp"):  # on several threads, ties may fall differently
            finder = NearestNeighbors(n_neighbors=count, algorithm="brute")
            return rows[finder.fit(np.nan_to_num(values[rows])).kneighbors(return_distance=False)]

    parts = np.array_split(np.arange(len(values)), -(-len(values) // most))
    with single_threaded_blas():
        return np.concatenate(list(map_in_threads(search, parts, n_threads)))
