"""What a small forest learns from: the real rows, and blends of them that a large one labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core._source import FeatureSource, RowSubset
from .._fit import TrainingSet
from .._fit._monotonic import read_directions
from .._utils._typing import Array
from ._blends import draw_blends, row_blocks
from ._context import Context
from ._original import Original
from ._trees._rounding import power_of_two
from ._trees._splits import Moments, SplitAlgebra, feature_variances, measure_moments
from ._values import ValueScale, value_scale

_MOST_SUBSAMPLE_ROWS = 2**17
# Of the samples that a class should have by its probabilities.
_LEAST_LABELLED_SHARE = 0.5
# A class is rare below this share of the commonest one's weight.
_RARE_SHARE = 0.25
_FINEST = 2.0**-10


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
    blends = draw_blends(real, teacher.model.encoder, n_blends, width, ctx)
    source, parents = blends.of(real, teacher.model.encoder), blends.origins
    if source is real:
        return labelled
    targets = np.empty((len(parents), width), np.float32)
    for rows in ctx.each("Labelling blended rows", row_blocks(len(parents), real.n_features)):
        outputs = teacher.model.scores_of(RowSubset(source, rows), ctx.n_threads)
        targets[rows] = scale.standardize(outputs) if scale else sharpened(outputs, power)
    weights = labelled.weights[parents]
    return replace(labelled, source=source, targets=targets, weights=weights, real=real)
