"""What the members that are fitted in bags share: their folds, their loss, and their jobs."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import column_or_1d

from .._core._source import FeatureSource, FeatureSubset
from .._core.threads._monitor import Monitor
from .._input import CrossFitter
from .._model import Exp, Member, Model, SumOfSoftTrees, SumOfTrees
from .._utils._parameters import draw_seeds
from .._utils._typing import Array
from ._bags import draw_bags
from ._folds import Fold
from ._learner import Learner
from ._monotonic import read_directions
from ._objectives import Objective, for_classes, for_numbers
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
        """Take the rows without the user's tables, which a cluster would be sent."""
        rows, given = Labelled(training.source, training.targets, training.weights), None
        if validation := training.validation:
            given = Labelled(validation.source, validation.targets, validation.weights)
        return cls(objective, rows, given, folds, training.cross_fitter)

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


class BaggedLearner(Learner):
    """Fits scores for one output, by any of boosting's losses."""

    has_baseline = True
    trains_by_column = True  # since shallow trees read a few columns of many rows

    def objective(self, training: TrainingSet) -> Objective:
        if training.task.classes:
            return for_classes(training.targets, training.weights, training.task.width)
        loss, quantile = self.parameters["loss"], self.parameters["quantile"]
        if loss == "quantile" and quantile is None:
            raise ValueError('loss="quantile" needs a quantile between 0 and 1.')
        return for_numbers(training.targets, training.weights, loss, quantile or 0.5)

    def lay_out(
        self, training: TrainingSet, seed: int, n_bags: int, objective: Objective | None = None
    ) -> Common:
        """Choose the folds. `n_bags` is what "auto" stands for, unless the table is large."""
        units = training.grouping.units
        units = np.arange(len(training.targets), dtype="i4") if units is None else units
        folds = training.folds or draw_bags(
            self.parameters, training.targets, units, bool(training.validation), seed, n_bags
        )
        return Common.of(objective or self.objective(training), training, folds)

    def directions(self, training: TrainingSet) -> Array | None:
        directions = read_directions(self.parameters["monotonic_cst"], training.columns)
        if directions is not None and training.task.width > 2:
            raise ValueError("monotonic_cst needs numbers or two classes.")
        return directions

    def _check_numbers(self, y: Any, values: Array) -> None:
        if values.shape[1] > 1:
            raise ValueError(
                f"y has {values.shape[1]} outputs, but this model predicts one. Use the forest, or "
                "scikit-learn's MultiOutputRegressor."
            )
        column_or_1d(np.asarray(y), warn=True)


def shifted(model: Model, step: Array | float) -> Model:
    """Add to the scores of a model whose members have baselines, and weights that sum to 1."""
    members = []
    for member in model.members:
        assert isinstance(member, SumOfTrees | SumOfSoftTrees)
        members.append(member.shifted(step))
    return replace(model, members=members)


def match_total(model: Model, rows: Labelled, n_threads: int) -> Model:
    """Move the baseline so that the predicted means have the total of these rows' targets."""
    means = model.outputs_of(rows.source, n_threads)
    if model.link == Exp():
        return shifted(model, np.log(rows.weights @ rows.targets / (rows.weights @ means)))
    return shifted(model, np.average(rows.targets - means, axis=0, weights=rows.weights))
