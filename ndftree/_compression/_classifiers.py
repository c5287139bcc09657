"""The recipes that refine and compress grown classifiers."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._base import TrainingSet
from .._core._tree import Tree
from .._forest import NeuralDecisionForestClassifier
from .._format._files import to_bytes
from .._grown import GrownClassifier
from .._input import fit_encoder
from .._view import view_of
from ._distillation import Lesson, plain_lesson, sharpened, taught_lesson
from ._joint import Schedule, count_steps, tune
from ._rounding import round_leaves
from ._run import Run, check_budget
from ._shrinking import bare_root, rounded, shrink
from ._students import grow_students
from ._validation import HeldRows, Rehearsal, choose, part_of, rehearse

_REFINEMENTS = (Schedule(sharpness=(1.5, 4)), Schedule(sharpness=(1, 2.5)), None)
_STUDY = Schedule(rate=0.06, sharpness=(2.5, 6), variance_weight=1.5)
_FEWEST_TREES_TO_TEACH = 32
_POWERS = (4, 2, 1)
# A budget of 64 kB is best spent on about this many trees.
_USUAL_TREES, _USUAL_BYTES, _MOST_TREES = 10, 64_000, 64
_MOST_INPUTS = 192
_FEWEST_KEPT_TREES = 4


@dataclass(frozen=True)
class Effort:
    n_blends: int
    schedules: Sequence[Schedule]


_TRIAL = Effort(50_000, [replace(_STUDY, n_steps=150)])
_FULL = Effort(240_000, [replace(_STUDY, n_steps=200), replace(_STUDY, n_steps=500)])


def refine(model: GrownClassifier, training: TrainingSet, held: HeldRows | None, run: Run) -> Any:
    def follow(schedule: Schedule | None, own: GrownClassifier, rows: TrainingSet, run: Run) -> Any:
        if schedule is None:
            return own
        lesson = plain_lesson(rows, len(own.classes_))
        schedule = replace(schedule, n_steps=count_steps(len(rows.labels)))
        view = view_of(own)
        return view.with_trees(tune(view.output_trees, lesson, schedule, run))

    rehearsals, results, errors = rehearse(model, training, held, run), [], []
    for schedule in run.each("Trying recipes", _REFINEMENTS):
        results.append([follow(schedule, r.model, r.training, run.quiet) for r in rehearsals])
        errors.append(_errors(results[-1], rehearsals, run))
    best = choose(errors)
    result = results[best][0] if held else follow(_REFINEMENTS[best], model, training, run)
    return copy.deepcopy(model) if result is model else result


def _errors(models: Sequence[Any], rehearsals: Sequence[Rehearsal], run: Run) -> list[Any]:
    return [r.held.errors(own, run.n_threads) for own, r in zip(models, rehearsals, strict=True)]


@dataclass(frozen=True)
class Regrowth:
    """New trees, in these multiples of the usual numbers of trees and of inputs."""

    trees: float
    inputs: float


# None keeps the model's own first trees, and only rounds them.
_RECIPES = (Regrowth(1, 3), Regrowth(2.5, 3), Regrowth(2.5, 1), None)


class Compressor:
    """Follows recipes for one model and its rows."""

    def __init__(
        self, model: GrownClassifier, training: TrainingSet, max_bytes: int, run: Run
    ) -> None:
        self.model, self.training, self.max_bytes, self.run = model, training, max_bytes, run
        self.view = view_of(model)
        totals = np.bincount(training.labels, training.weights, len(model.classes_))
        self.smallest = self.view.with_trees([bare_root(training.source.n_features, totals)])
        self._lesson: Lesson | None = None

    @cached_property
    def teacher(self) -> tuple[Any, TrainingSet]:
        """A full forest of networks, and the rows as it encodes them: the model, if it is one."""
        model, training, run = self.model, self.training, self.run
        encoder, n_trees = self.view.inputs.encoder, len(self.view.output_trees)
        if encoder.scaler and n_trees >= _FEWEST_TREES_TO_TEACH and model.topology != "threshold":
            return model, training
        if not encoder.scaler:
            table = training.table.take(training.kept)
            encoder = fit_encoder(table, encoder.kinds, training.labels, training.weights)
            training = part_of(training, np.arange(len(training.labels)), encoder, run)
        forest = NeuralDecisionForestClassifier(random_state=run.seeds(1)[0], verbose=run.verbose)
        forest._copy_inputs(model, encoder)._fit(training, run.n_threads)
        return forest, training

    def follow(self, recipe: Regrowth | None, effort: Effort, power: int) -> GrownClassifier:
        result = self._keep() if recipe is None else self._regrow(recipe, effort, power)
        return result if len(to_bytes(result)) <= self.max_bytes else self.smallest

    def _shrink(
        self, trees: Sequence[Tree], lesson: Lesson, schedules: Sequence[Schedule], encoder: Any
    ) -> GrownClassifier:
        def measure(own: list[Tree]) -> int:
            return len(to_bytes(self.view.with_trees(own, encoder)))

        trees = shrink(trees, lesson, measure, self.max_bytes, schedules, self.run)
        return self.view.with_trees(trees, encoder)

    def _keep(self) -> GrownClassifier:
        trees, least = self.view.output_trees, len(to_bytes(self.smallest))
        lesson = plain_lesson(self.training, len(self.view.classes))
        first = round_leaves(rounded(trees[:1], lesson, self.run)[0])
        per_tree = max(len(to_bytes(self.view.with_trees([first]))) - least, 1)
        count = max(math.ceil(1.2 * (self.max_bytes - least) / per_tree), _FEWEST_KEPT_TREES)
        return self._shrink(trees[:count], lesson, [], self.view.inputs.encoder)

    def _regrow(self, recipe: Regrowth, effort: Effort, power: int) -> GrownClassifier:
        (teacher, training), run = self.teacher, self.run
        encoder = view_of(teacher).inputs.encoder
        root = bare_root(training.source.n_features, np.ones(len(teacher.classes_)))
        spare = self.max_bytes - len(to_bytes(self.view.with_trees([root], encoder)))
        if spare <= 0:
            return self.smallest
        if self._lesson is None:
            self._lesson = taught_lesson(teacher, training, effort.n_blends, power, run)
        n_trees = round(recipe.trees * _USUAL_TREES * math.sqrt(spare / _USUAL_BYTES))
        n_trees = min(max(n_trees, 1), _MOST_TREES) if hasattr(self.model, "estimators_") else 1
        n_features = max(len(training.source.varying_features()), 1)
        n_inputs = min(round(recipe.inputs * 2 * math.sqrt(n_features)), n_features, _MOST_INPUTS)
        trees = grow_students(self._lesson, n_trees, n_inputs, spare, run)
        return self._shrink(trees, self._lesson, effort.schedules, encoder)


def _choose_power(
    compressors: Sequence[Compressor], rehearsals: Sequence[Rehearsal], run: Run
) -> int:
    """Return the power that gives the teacher's probabilities the best Brier score."""
    scores = np.zeros(len(_POWERS))
    for compressor, rehearsal in zip(compressors, rehearsals, strict=True):
        held = rehearsal.held
        probabilities = held.probabilities(compressor.teacher[0], run.n_threads)
        for at, power in enumerate(_POWERS):
            errors = sharpened(probabilities, power)
            errors[np.arange(len(errors)), held.labels] -= 1
            scores[at] += held.weights @ (errors**2).sum(axis=1)
    return _POWERS[scores.argmin()]


def compress(
    model: GrownClassifier, training: TrainingSet, held: HeldRows | None, max_bytes: int, run: Run
) -> Any:
    final = Compressor(model, training, max_bytes, run)
    check_budget(max_bytes, len(to_bytes(final.smallest)))
    rehearsals = rehearse(model, training, held, run)
    trials = [Compressor(r.model, r.training, max_bytes, run.quiet) for r in rehearsals]
    power = _choose_power(trials, rehearsals, run)
    errors = [
        _errors([trial.follow(recipe, _TRIAL, power) for trial in trials], rehearsals, run)
        for recipe in run.each("Trying recipes", _RECIPES)
    ]
    return final.follow(_RECIPES[choose(errors)], _FULL, power)
