"""What a small forest learns from: the real rows, and blends of them that a large one labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from .._core._source import DenseSource, FeatureSource, RowSubset
from .._fit import TrainingSet
from .._fit._monotonic import read_directions
from .._input import Encoder
from .._utils._threads import map_in_threads, single_threaded_blas
from .._utils._typing import Array
from ._context import Context
from ._original import Original
from ._trees._rounding import power_of_two
from ._trees._splits import Moments, SplitAlgebra, feature_variances, measure_moments
from ._values import ValueScale, value_scale

_MOST_SUBSAMPLE_ROWS = 2**17
_MOST_CELLS = 2**26
_CELLS_PER_BLOCK = 2**21
_FEWEST_ROWS_TO_BLEND = 10_000
_BLENDS_PER_ROW = 30
_N_NEIGHBOURS = 12
# Of the samples that a class should have by its probabilities.
_LEAST_LABELLED_SHARE = 0.5
# A class is rare below this share of the commonest one's weight.
_RARE_SHARE = 0.25
_FINEST = 2.0**-10
_MOST_ROWS_PER_SEARCH, _MOST_WORK_PER_SEARCH = 16_384, 2**34


@dataclass(frozen=True)
class Dataset:
    """Samples, and what a forest should say of them."""

    source: FeatureSource
    # A class for each sample, or a row of probabilities, or a row of values in standard units.
    targets: Array
    weights: Array
    width: int
    # The samples that nodes count, if `source` holds others.
    real: FeatureSource | None = None
    # None for classes.
    scale: ValueScale | None = None
    # For each feature: 1 or -1 if the output must rise or fall with it, and otherwise 0.
    directions: Array | None = None
    # For each class: 1, or less if it is so rare that its small shares in the leaves matter.
    fineness: Array | float = 1.0

    @cached_property
    def labels(self) -> Array:
        """Each sample's likeliest class.

        A rare class may be nowhere the likeliest, and trees would then not look for it. So it also
        gets the samples where it is most probable.
        """
        if self.targets.ndim == 1:
            return self.targets
        labels = self.targets.argmax(axis=1)
        quotas = (_LEAST_LABELLED_SHARE * self.targets.sum(axis=0, dtype=np.float64)).astype(int)
        for label in np.flatnonzero(np.bincount(labels, minlength=self.width) < quotas):
            labels[np.argsort(-self.targets[:, label], kind="stable")[: quotas[label]]] = label
        return labels

    @cached_property
    def subsample(self) -> Array:
        return np.random.default_rng(0).permutation(len(self.weights))[:_MOST_SUBSAMPLE_ROWS]

    @cached_property
    def variances(self) -> Array:
        return feature_variances(self.source, self.subsample)

    def moments(self, splits: SplitAlgebra) -> Moments:
        return measure_moments(splits, self.source, self.subsample, self.variances)

    def target_rows(self, rows: Array) -> Array:
        if self.targets.ndim == 2:
            return self.targets[rows]
        return (self.targets[rows, None] == np.arange(self.width)).astype(np.float32)


def labelled_dataset(original: Original) -> Dataset:
    """Return a model's training rows, with their true targets."""
    training, width, scale = original.training, original.model.task.width, value_scale(original)
    targets = scale.standardize(training.targets).astype(np.float32) if scale else training.targets
    monotonic_cst = original.learner.parameters["monotonic_cst"] if scale or width > 1 else None
    directions = read_directions(monotonic_cst, training.columns)
    source = training.cross_fitter.out_of_fold(np.arange(0), 0)
    fineness = 1.0 if scale else class_fineness(training, width)
    return Dataset(source, targets, training.weights, width, None, scale, directions, fineness)


def class_fineness(training: TrainingSet, n_classes: int) -> Array:
    totals = np.bincount(training.targets, training.weights, n_classes)
    shares = np.where(totals > 0, totals / totals.max(), 1)
    return power_of_two(np.clip(shares / _RARE_SHARE, _FINEST, 1))


def sharpened(probabilities: Array, power: int) -> Array:
    raised = (probabilities / probabilities.max(axis=1, keepdims=True)) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def distill(teacher: Original, n_blends: int, power: int, ctx: Context) -> Dataset:
    """Have a forest label rows. Its probabilities are timid, so they are raised to a power."""
    real, labelled = teacher.training.source, labelled_dataset(teacher)
    width, scale = labelled.width, labelled.scale
    source, parents = blend(real, teacher.model.encoder, n_blends, width, ctx)
    if source is real:
        return labelled
    targets = np.empty((len(parents), width), np.float32)
    for rows in ctx.each("Labelling blended rows", _blocks(len(parents), real.n_features)):
        outputs = teacher.model.scores_of(RowSubset(source, rows), ctx.n_threads)
        targets[rows] = scale.standardize(outputs) if scale else sharpened(outputs, power)
    weights = labelled.weights[parents]
    return replace(labelled, source=source, targets=targets, weights=weights, real=real)


def _blocks(n_rows: int, n_features: int) -> list[Array]:
    step = max(_CELLS_PER_BLOCK // max(n_features, 64), 1)
    return np.split(np.arange(n_rows), range(step, n_rows, step))


def blend(
    real: FeatureSource, encoder: Encoder, n_blends: int, width: int, ctx: Context
) -> tuple[FeatureSource, Array]:
    """Return real rows and blends of them, and the real row that each began as.

    A table that is too wide comes back as it is.
    """
    room = _MOST_CELLS // max(real.n_features, width)
    if room < min(_FEWEST_ROWS_TO_BLEND, _BLENDS_PER_ROW * real.n_samples):
        return real, np.arange(real.n_samples)
    parents = ctx.rng.permutation(real.n_samples)[: min(room, n_blends)]
    n_blends = min(n_blends, room, _BLENDS_PER_ROW * len(parents))
    values = np.empty((len(parents) + n_blends, real.n_features), np.float32)
    for rows in _blocks(len(parents), real.n_features):
        values[rows] = real.read(np.arange(real.n_features), parents[rows])
    neighbours = _find_neighbours(values[: len(parents)], ctx.n_threads)
    firsts, columns = np.resize(np.arange(len(parents)), len(values)), encoder.feature_columns
    for rows in _blocks(len(values), real.n_features):
        new = rows[rows >= len(parents)]
        seconds = neighbours[firsts[new], ctx.rng.integers(neighbours.shape[1], size=len(new))]
        # A column's features come from one parent, so a blend holds only values that can occur.
        draws = ctx.rng.random((len(new), len(encoder.kinds)), np.float32)
        is_swapped = draws < ctx.rng.random((len(new), 1), np.float32)
        values[new] = np.where(is_swapped[:, columns], values[seconds], values[firsts[new]])
    source = DenseSource(values, real.has_missing)
    source.varying_features()
    return source, parents[firsts]


def _find_neighbours(values: Array, n_threads: int) -> Array:
    """Return each row's nearest rows within its part. The rows must be in random order."""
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
