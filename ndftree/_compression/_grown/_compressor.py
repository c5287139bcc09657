"""Builds the candidates for a mean of trees."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from ..._base import learner_of
from ..._core._tree import Tree
from ..._fit import TrainingSet
from ..._fit._grown._totals import match_totals
from ..._forest import NeuralDecisionForestClassifier, NeuralDecisionForestRegressor
from ..._input import Encoder
from ..._model import Calibration, Doubt, MeanOfTrees, Model
from ..._utils._typing import Array
from .._context import Context, check_budget
from .._distillation import Dataset, class_fineness, distill, labelled_dataset, sharpened
from .._original import Original, class_errors
from .._search import Trial, search
from .._trees._joint import Schedule, count_steps, train_jointly
from .._trees._shrinking import bare_root, finished, pruned, rounded, shrink
from .._values import ValueScale, value_scale
from ._students import grow_students

_REFINEMENTS = (Schedule(sharpness=(1.5, 4)), Schedule(sharpness=(1, 2.5)), None)
_STUDENT = Schedule(rate=0.06, sharpness=(2.5, 6), variance_weight=1.5)
_FEWEST_TREES_TO_TEACH = 32
_POWERS = (4, 2, 1)
_LEAST_KEPT_SHARE = 0.6
# A budget of 64 kB is best spent on about this many trees.
_USUAL_TREES = 10
_USUAL_BYTES = 64_000
_MOST_TREES = 64
_MOST_INPUTS = 192
_FEWEST_KEPT_TREES = 4
_MOST_MATCHINGS = 4
_MOST_FOLDS = 4


@dataclass(frozen=True)
class Distillation:
    n_blends: int
    schedules: Sequence[Schedule]


_TRIAL = Distillation(50_000, [replace(_STUDENT, n_steps=150)])
_FULL = Distillation(240_000, [replace(_STUDENT, n_steps=200), replace(_STUDENT, n_steps=500)])


def refine(original: Original, ctx: Context) -> Any:
    def build(start: Original, ctx: Context, schedule: Schedule | None) -> Model:
        if schedule is None:
            return start.model
        dataset = labelled_dataset(start)
        schedule = replace(schedule, n_steps=count_steps(len(dataset.targets)))
        trees = train_jointly(_trees_of(start), dataset, schedule, ctx)
        if dataset.scale:
            trees = _with_totals(trees, start.training, ctx)
        return _assemble(start, trees)

    scale, trials = value_scale(original), []
    for stand_in in _stand_ins(original, ctx):
        judge = partial(_errors, stand_in, scale, ctx)
        trials.append(Trial(cache(partial(build, stand_in, ctx.quiet)), judge))
    (schedule,) = search([_REFINEMENTS], trials, ctx)
    if schedule is None:
        return _plain_copy(original)
    return original.result(
        trials[0].build(schedule) if original.held else build(original, ctx, schedule)
    )


def _trees_of(original: Original) -> list[Tree]:
    return original.model.only(MeanOfTrees).trees


def _stand_ins(original: Original, ctx: Context) -> list[Original]:
    # The categories' statistics hold the labels of the rows that are held out.
    return original.stand_ins(_MOST_FOLDS, bool(original.model.encoder.categories), ctx)


def _assemble(original: Original, trees: list[Tree], encoder: Encoder | None = None) -> Model:
    """Return the model with other trees, which its power would not suit."""
    task, link = original.model.task, original.model.link
    if task.classes:  # trained leaves drop their smallest shares, so there must be some doubt
        chance, shares = (
            1 / (len(original.training.targets) + 1),
            np.full(task.width, 1 / task.width),
        )
        link = Calibration(doubt=link.calibration.doubt or Doubt(chance, shares))
    member = original.model.only(MeanOfTrees).with_trees(trees)
    return replace(original.model.with_member(member, encoder), link=link)


def _with_totals(trees: list[Tree], training: TrainingSet, ctx: Context) -> list[Tree]:
    return match_totals(trees, training.source, training.targets, training.weights, ctx.n_threads)


def _plain_copy(original: Original) -> Any:
    """Copy the estimator. A regressor loses its quantiles, as it does if it is refined."""
    if original.model.task.classes:
        return copy.deepcopy(original.estimator)
    return original.result(_assemble(original, _trees_of(original)))


def _errors(stand_in: Original, scale: ValueScale | None, ctx: Context, candidate: Model) -> Array:
    held, scores = stand_in.held_scores(candidate, ctx.n_threads)
    return (
        held.weights * scale.errors(held.targets, scores) if scale else class_errors(held, scores)
    )


@dataclass(frozen=True)
class StudentSize:
    """New trees, in these multiples of the usual numbers of trees and of inputs."""

    trees: float
    inputs: float


# None keeps the model's own first trees, and only rounds them.
_CANDIDATES = (StudentSize(1, 3), StudentSize(2.5, 3), StudentSize(2.5, 1), None)


class ForestCompressor:
    """Builds candidates for one model and its rows."""

    def __init__(self, original: Original, max_bytes: int, ctx: Context) -> None:
        self.original, self.max_bytes, self.ctx = original, max_bytes, ctx
        training, task = original.training, original.model.task
        self.width, self.has_values = task.width, task.has_values
        fineness: Array | float = 1.0
        if scale := value_scale(original):
            row = scale.restore(
                np.average(scale.standardize(training.targets), 0, training.weights)
            )
        else:
            row = np.bincount(training.targets, training.weights, self.width)
            fineness = class_fineness(training, self.width)
        root = bare_root(training.source.n_features, row, self.has_values, fineness)
        self.smallest = _assemble(original, [root])
        self._dataset: Dataset | None = None

    @cached_property
    def teacher(self) -> Original:
        """A full forest of networks, with the rows as it encodes them: the model, if it is one."""
        original, given, ctx = self.original, self.original.learner.parameters, self.ctx
        is_scaled = original.model.encoder.numbers.scaler is not None
        is_full = len(_trees_of(original)) >= _FEWEST_TREES_TO_TEACH
        if is_scaled and is_full and given["topology"] != "threshold":
            return original
        forest: Any = NeuralDecisionForestClassifier()
        if self.has_values:
            forest = NeuralDecisionForestRegressor(criterion=given["criterion"])
        forest.set_params(
            monotonic_cst=given["monotonic_cst"], random_state=ctx.seeds(1)[0], verbose=ctx.verbose
        )
        learner, training = learner_of(forest), original.training
        if not is_scaled:
            training = learner.part_of(training, np.arange(len(training.kept)), ctx.n_threads, True)
        return Original(forest, learner, learner.fit(training, ctx.n_threads), training)

    def build(self, settings: Distillation, power: int, candidate: StudentSize | None) -> Model:
        result = self._keep() if candidate is None else self._regrow(candidate, settings, power)
        return result if self.original.size_of(result) <= self.max_bytes else self.smallest

    def _measure(self, trees: list[Tree], encoder: Encoder) -> int:
        return self.original.size_of(_assemble(self.original, trees, encoder))

    def _shrink(
        self,
        trees: Sequence[Tree],
        training: TrainingSet,
        dataset: Dataset,
        schedules: Sequence[Schedule],
    ) -> Model:
        """Return a model of these trees within the budget, with the encoder of `training`."""
        encoder = training.columns.encoder
        measure, budget = partial(self._measure, encoder=encoder), self.max_bytes
        trees = shrink(trees, dataset, measure, budget, schedules, self.ctx)
        # Matching the totals changes the size, and pruning changes the totals.
        for _ in range(_MOST_MATCHINGS if self.has_values else 0):
            matched = _with_totals(trees, training, self.ctx)
            if matched is trees:
                break
            trees = finished(matched, dataset)
            if (excess := measure(trees) - self.max_bytes) > 0:
                budget -= 2 * excess
                trees = finished(pruned(trees, dataset, measure, budget), dataset)
        return _assemble(self.original, trees, encoder)

    def _keep(self) -> Model:
        original = self.original
        trees, least = _trees_of(original), original.size_of(self.smallest)
        dataset, encoder = labelled_dataset(original), original.model.encoder
        first = finished(rounded(trees[:1], dataset, self.ctx), dataset)
        per_tree = max(self._measure(first, encoder) - least, 1)
        count = max(math.ceil(1.2 * (self.max_bytes - least) / per_tree), _FEWEST_KEPT_TREES)
        return self._shrink(trees[:count], original.training, dataset, [])

    def _regrow(self, candidate: StudentSize, settings: Distillation, power: int) -> Model:
        training, encoder, ctx = self.teacher.training, self.teacher.model.encoder, self.ctx
        root = bare_root(training.source.n_features, np.ones(self.width), self.has_values)
        spare = self.max_bytes - self._measure([root], encoder)
        if spare <= 0:
            return self.smallest
        if self._dataset is None:
            self._dataset = distill(self.teacher, settings.n_blends, power, ctx)
        n_trees = round(candidate.trees * _USUAL_TREES * math.sqrt(spare / _USUAL_BYTES))
        is_forest = "n_estimators" in self.original.learner.parameters
        n_trees = min(max(n_trees, 1), _MOST_TREES) if is_forest else 1
        n_features = max(len(training.source.varying_features()), 1)
        wanted = round(candidate.inputs * 2 * math.sqrt(n_features))
        n_inputs = min(wanted, n_features, _MOST_INPUTS)
        trees = grow_students(self._dataset, n_trees, n_inputs, spare, ctx)
        return self._shrink(trees, training, self._dataset, settings.schedules)


def _choose_power(trials: Sequence[ForestCompressor], ctx: Context) -> int:
    """Return the power that gives the teacher's probabilities the best Brier score.

    That score hardly notices if a rare class vanishes, so a power must keep much of each class.
    """
    if not trials:
        return _POWERS[0]
    judged = [trial.original.held_scores(trial.teacher.model, ctx.n_threads) for trial in trials]
    probabilities = np.vstack([scores for _, scores in judged])
    weights = np.concatenate([held.weights for held, _ in judged])
    truth = np.concatenate([held.targets for held, _ in judged])[:, None]
    truth = truth == np.arange(probabilities.shape[1])
    least = _LEAST_KEPT_SHARE * np.minimum(weights @ probabilities, weights @ truth)

    def score(power: int) -> float:
        raised = sharpened(probabilities, power)
        if (weights @ raised < least).any():
            return math.inf
        return float(weights @ ((raised - truth) ** 2).sum(axis=1))

    return min(_POWERS, key=score)


def compress(original: Original, max_bytes: int, ctx: Context) -> Any:
    if not original.model.task.classes:  # it may fit without the records of its fit
        whole = _assemble(original, _trees_of(original))
        if original.size_of(whole) <= max_bytes:
            return original.result(whole)
    final, scale = ForestCompressor(original, max_bytes, ctx), value_scale(original)
    check_budget(max_bytes, original.size_of(final.smallest))
    others = [ForestCompressor(other, max_bytes, ctx.quiet) for other in _stand_ins(original, ctx)]
    power = 1 if final.has_values else _choose_power(others, ctx)
    trials = [
        Trial(partial(other.build, _TRIAL, power), partial(_errors, other.original, scale, ctx))
        for other in others
    ]
    return original.result(final.build(_FULL, power, *search([_CANDIDATES], trials, ctx)))
