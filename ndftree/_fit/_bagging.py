"""What the members that are fitted in bags share: their folds and their jobs."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._core._source import FeatureSource, FeatureSubset
from .._core.threads._monitor import Monitor
from .._input import CrossFitter
from .._model import Exp, Member, Model, SumOfSoftTrees, SumOfTrees
from .._utils._parameters import draw_seeds
from .._utils._typing import Array
from ._folds import Fold
from ._objectives import Objective
from ._training_set import Labelled, TrainingSet

_NO_ROWS = np.empty(0)


class BagResult(NamedTuple):
    bag: Any
    # Those of its held-out rows, at its best round.
    held_scores: Array
    # What `Objective.correction` takes, or nothing.
    residuals: Array = _NO_ROWS
    weights: Array = _NO_ROWS


class Common(NamedTuple):
    """The first fields of a `BaggedJob`, which all the members of one fit share."""

    objective: Objective
    training: Labelled
    validation: Labelled | None
    folds: list[Fold]
    cross_fitter: CrossFitter

    @classmethod
    def of(cls, objective: Objective, training: TrainingSet, folds: list[Fold]) -> Self:
        validation = training.validation and training.validation.bare()
        return cls(objective, training.bare(), validation, folds, training.cross_fitter)

    @property
    def stops(self) -> bool:
        return bool(self.validation or len(self.folds[0][1]))

    def seeds(self, seed: int, name: str) -> list[int]:
        """Return a seed for each bag of the member with this name."""
        return draw_seeds(zlib.crc32(name.encode(), seed), len(self.folds))


@dataclass(frozen=True)
class BaggedJob(ABC):
    """All that the bags of one member need. It can be pickled and run elsewhere."""

    objective: Objective
    training: Labelled
    # If it is given, every bag stops on it.
    validation: Labelled | None
    folds: list[Fold]
    cross_fitter: CrossFitter
    seeds: list[int]
    # The features that it may read, or None for all.
    features: Array | None = field(default=None, kw_only=True)

    @abstractmethod
    def train(self, number: int, monitor: Monitor, n_threads: int) -> BagResult:
        """Fit one bag. The caller holds BLAS to one thread."""

    @abstractmethod
    def join(self, results: Sequence[BagResult]) -> Member:
        """Return the member that all the bags make."""

    def train_unless_stopped(
        self, number: int, monitor: Monitor, n_threads: int
    ) -> BagResult | None:
        result = None if monitor.is_stopped else self.train(number, monitor, n_threads)
        return None if monitor.is_stopped else result

    def source_of(self, number: int) -> FeatureSource:
        """Return a bag's features, in which only the targets of its training rows are known."""
        is_hidden = np.bincount(self.folds[number][0], minlength=len(self.training.targets)) == 0
        source = self.cross_fitter.out_of_fold(np.flatnonzero(is_hidden), self.seeds[number])
        return source if self.features is None else FeatureSubset(source, self.features)

    def out_of_fold(self, results: Sequence[BagResult]) -> Array:
        """Return each training row's mean score from the bags that held it out, or NaN."""
        totals = np.zeros((len(self.training.targets), len(self.objective.baseline)))
        counts = np.zeros((len(totals), 1))
        for (_, held), result in zip(self.folds, results, strict=True):
            totals[held] += result.held_scores
            counts[held] += 1
        return totals / np.where(counts > 0, counts, np.nan)


def shifted(model: Model, step: Array | float) -> Model:
    """Add to the scores of a model whose members have baselines, and weights that sum to 1."""
    members = []
    for member in model.members:
        assert isinstance(member, SumOfTrees | SumOfSoftTrees)
        members.append(member.shifted(step))
    return replace(model, members=members)


def match_total(model: Model, rows: Labelled, n_threads: int) -> Model:
    """Move the baseline so that the predicted means have the total of these rows' targets."""
    means = rows.outputs_of(model, n_threads)
    if model.link == Exp():
        return shifted(model, np.log(rows.weights @ rows.targets / (rows.weights @ means)))
    return shifted(model, np.average(rows.targets - means, axis=0, weights=rows.weights))
