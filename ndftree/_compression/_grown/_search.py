"""Refines and compresses the grown trees and forests of tables."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ..._base import TrainingSet
from ..._base._grown import GrownEstimator
from ..._core._tree import Tree
from ..._fit._grown._calibration import Doubt
from ..._fit._grown._totals import match_totals
from ..._forest import NeuralDecisionForestClassifier, NeuralDecisionForestRegressor
from ..._format._files import to_bytes
from ..._input import Encoder
from ..._utils._typing import Array
from ..._view import view_of
from .._context import Context, check_budget
from .._distillation import Dataset, class_fineness, distill, labelled_dataset, sharpened
from .._trees._joint import Schedule, count_steps, train_jointly
from .._trees._shrinking import bare_root, finished, pruned, rounded, shrink
from .._validation import Fold, HeldRows, choose, part_of, validation_folds
from .._values import value_scale
from ._students import grow_students

Model = TypeVar("Model")

_REFINEMENTS = (Schedule(sharpness=(1.5, 4)), Schedule(sharpness=(1, 2.5)), None)
_STUDENT = Schedule(rate=0.06, sharpness=(2.5, 6), variance_weight=1.5)
_FEWEST_TREES_TO_TEACH = 32
_POWERS, _LEAST_KEPT_SHARE = (4, 2, 1), 0.6
# A budget of 64 kB is best spent on about this many trees.
_USUAL_TREES, _USUAL_BYTES, _MOST_TREES = 10, 64_000, 64
_MOST_INPUTS = 192
_FEWEST_KEPT_TREES = 4
_MOST_MATCHINGS = 4


@dataclass(frozen=True)
class Distillation:
    n_blends: int
    schedules: Sequence[Schedule]


_TRIAL = Distillation(50_000, [replace(_STUDENT, n_steps=150)])
_FULL = Distillation(240_000, [replace(_STUDENT, n_steps=200), replace(_STUDENT, n_steps=500)])


def refine(
    model: GrownEstimator, training: TrainingSet, held: HeldRows | None, ctx: Context
) -> Any:
    def build(
        schedule: Schedule | None, own: GrownEstimator, rows: TrainingSet, ctx: Context
    ) -> Any:
        if schedule is None:
            return own
        dataset = labelled_dataset(own, rows)
        schedule = replace(schedule, n_steps=count_steps(len(rows.targets)))
        trees = train_jointly(view_of(own).output_trees, dataset, schedule, ctx)
        if dataset.scale:
            trees = _with_totals(trees, rows, ctx)
        return _assemble(own, trees, rows)

    folds, results, errors = validation_folds(model, training, held, ctx), [], []
    for schedule in ctx.each("Trying recipes", _REFINEMENTS):
        results.append([build(schedule, f.model, f.training, ctx.quiet) for f in folds])
        errors.append(_errors(results[-1], folds, ctx))
    best = choose(errors)
    result = results[best][0] if held else build(_REFINEMENTS[best], model, training, ctx)
    return plain_copy(model) if result is model else result


def _assemble(
    model: GrownEstimator, trees: list[Tree], training: TrainingSet, encoder: Encoder | None = None
) -> Any:
    """Trained leaves drop their smallest shares, so every classifier gets some doubt."""
    view = view_of(model)
    result = view.with_trees(trees, encoder)
    if view.classes is not None and view.doubt is None:
        shares = np.full(view.width, 1 / view.width)
        result._doubt = Doubt(1 / (len(training.targets) + 1), shares)
    return result


def _with_totals(trees: list[Tree], training: TrainingSet, ctx: Context) -> list[Tree]:
    return match_totals(trees, training.source, training.targets, training.weights, ctx.n_threads)


def plain_copy(model: Model) -> Model:
    """A regressor's copy lacks the summaries for quantiles, as every other result does."""
    view = view_of(model)
    if view.classes is None:
        return view.with_trees(copy.deepcopy(view.output_trees))
    return copy.deepcopy(model)


def _errors(models: Sequence[Any], folds: Sequence[Fold], ctx: Context) -> list[Any]:
    return [f.held.errors(own, ctx.n_threads) for own, f in zip(models, folds, strict=True)]


@dataclass(frozen=True)
class StudentSize:
    """New trees, in these multiples of the usual numbers of trees and of inputs."""

    trees: float
    inputs: float


# None keeps the model's own first trees, and only rounds them.
_CANDIDATES = (StudentSize(1, 3), StudentSize(2.5, 3), StudentSize(2.5, 1), None)


class ForestCompressor:
    """Builds candidates for one model and its rows."""

    def __init__(
        self, model: GrownEstimator, training: TrainingSet, max_bytes: int, ctx: Context
    ) -> None:
        self.model, self.training, self.max_bytes, self.ctx = (model, training, max_bytes, ctx)
        self.view = view_of(model)
        self.width, self.has_values = self.view.width, self.view.classes is None
        fineness: Array | float = 1.0
        if scale := value_scale(self.view, training):
            row = scale.restore(
                np.average(scale.standardize(training.targets), 0, training.weights)
            )
        else:
            row = np.bincount(training.targets, training.weights, self.width)
            fineness = class_fineness(training, self.width)
        root = bare_root(training.source.n_features, row, self.has_values, fineness)
        self.smallest = _assemble(model, [root], training)
        self._dataset: Dataset | None = None

    @cached_property
    def teacher(self) -> tuple[Any, TrainingSet]:
        """A full forest of networks, and the rows as it encodes them: the model, if it is one."""
        model, training, ctx = self.model, self.training, self.ctx
        encoder, n_trees = self.view.inputs.encoder, len(self.view.output_trees)
        is_scaled = encoder.numbers.scaler is not None
        if is_scaled and n_trees >= _FEWEST_TREES_TO_TEACH and model.topology != "threshold":
            return model, training
        forest: GrownEstimator = NeuralDecisionForestClassifier()
        if self.has_values:
            forest = NeuralDecisionForestRegressor(criterion=model.get_params()["criterion"])
        forest.set_params(
            monotonic_cst=model.monotonic_cst, random_state=ctx.seeds(1)[0], verbose=ctx.verbose
        )
        forest._copy_inputs(model)
        if not is_scaled:
            training = part_of(forest, training, np.arange(len(training.kept)), ctx, refits=True)
        forest._fit(training, ctx.n_threads)
        return forest, training

    def build(
        self, candidate: StudentSize | None, settings: Distillation, power: int
    ) -> GrownEstimator:
        result = self._keep() if candidate is None else self._regrow(candidate, settings, power)
        return result if len(to_bytes(result)) <= self.max_bytes else self.smallest

    def _measure(self, trees: list[Tree], encoder: Encoder) -> int:
        return len(to_bytes(_assemble(self.model, trees, self.training, encoder)))

    def _shrink(
        self,
        trees: Sequence[Tree],
        training: TrainingSet,
        dataset: Dataset,
        schedules: Sequence[Schedule],
        encoder: Encoder,
    ) -> GrownEstimator:
        """`training` has the rows as `encoder` gives them."""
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
        return _assemble(self.model, trees, self.training, encoder)

    def _keep(self) -> GrownEstimator:
        trees, least = self.view.output_trees, len(to_bytes(self.smallest))
        dataset = labelled_dataset(self.model, self.training)
        encoder = self.view.inputs.encoder
        first = finished(rounded(trees[:1], dataset, self.ctx), dataset)
        per_tree = max(self._measure(first, encoder) - least, 1)
        count = max(math.ceil(1.2 * (self.max_bytes - least) / per_tree), _FEWEST_KEPT_TREES)
        return self._shrink(trees[:count], self.training, dataset, [], encoder)

    def _regrow(self, candidate: StudentSize, settings: Distillation, power: int) -> GrownEstimator:
        (teacher, training), ctx = self.teacher, self.ctx
        encoder = view_of(teacher).inputs.encoder
        root = bare_root(training.source.n_features, np.ones(self.width), self.has_values)
        spare = self.max_bytes - self._measure([root], encoder)
        if spare <= 0:
            return self.smallest
        if self._dataset is None:
            self._dataset = distill(teacher, training, settings.n_blends, power, ctx)
        n_trees = round(candidate.trees * _USUAL_TREES * math.sqrt(spare / _USUAL_BYTES))
        n_trees = min(max(n_trees, 1), _MOST_TREES) if hasattr(self.model, "estimators_") else 1
        n_features = max(len(training.source.varying_features()), 1)
        wanted = round(candidate.inputs * 2 * math.sqrt(n_features))
        n_inputs = min(wanted, n_features, _MOST_INPUTS)
        trees = grow_students(self._dataset, n_trees, n_inputs, spare, ctx)
        return self._shrink(trees, training, self._dataset, settings.schedules, encoder)


def _choose_power(
    compressors: Sequence[ForestCompressor], folds: Sequence[Fold], ctx: Context
) -> int:
    """Return the power that gives the teacher's probabilities the best Brier score.

    That score hardly notices if a rare class vanishes, so a power must keep much of each class.
    """
    if not folds:
        return _POWERS[0]
    probabilities = np.vstack(
        [
            fold.held.outputs(compressor.teacher[0], ctx.n_threads)
            for compressor, fold in zip(compressors, folds, strict=True)
        ]
    )
    weights = np.concatenate([fold.held.weights for fold in folds])
    truth = np.concatenate([fold.held.targets for fold in folds])[:, None]
    truth = truth == np.arange(probabilities.shape[1])
    least = _LEAST_KEPT_SHARE * np.minimum(weights @ probabilities, weights @ truth)

    def score(power: int) -> float:
        raised = sharpened(probabilities, power)
        if (weights @ raised < least).any():
            return math.inf
        return float(weights @ ((raised - truth) ** 2).sum(axis=1))

    return min(_POWERS, key=score)


def compress(
    model: GrownEstimator,
    training: TrainingSet,
    held: HeldRows | None,
    max_bytes: int,
    ctx: Context,
) -> Any:
    final = ForestCompressor(model, training, max_bytes, ctx)
    check_budget(max_bytes, len(to_bytes(final.smallest)))
    folds = validation_folds(model, training, held, ctx)
    trials = [ForestCompressor(f.model, f.training, max_bytes, ctx.quiet) for f in folds]
    power = 1 if final.has_values else _choose_power(trials, folds, ctx)
    errors = [
        _errors([trial.build(candidate, _TRIAL, power) for trial in trials], folds, ctx)
        for candidate in ctx.each("Trying recipes", _CANDIDATES)
    ]
    return final.build(_CANDIDATES[choose(errors)], _FULL, power)
