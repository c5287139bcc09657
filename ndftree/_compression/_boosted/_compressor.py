"""Chooses among the students of a boosted model or an ensemble."""

from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np

from ..._base import with_model
from ..._fit import TrainingSet
from ..._fit._bagged_learner import BaggedLearner
from ..._fit._objectives import Objective
from ..._input import Encoder
from ..._model import Model, SumOfTrees
from ..._utils._typing import Array
from .._context import Context, check_budget
from .._original import Original
from .._search import Trial, search
from ._categories import CategoryPruner, encoder_bytes
from ._imitation import Imitation
from ._lesson import Lesson
from ._students import Student, assemble, match_total

_BLENDS_PER_ROW, _FEWEST_BLENDS, _MOST_BLENDS = 3, 20_000, 60_000
# The shares of the spare bytes that categories may take. The first is the usual one.
_CATEGORY_SHARES = (0.5, 0.8, 0.2)
_WAYS = Student.regrow, Student.keep


def compress(original: Original, max_bytes: int, ctx: Context) -> Any:
    model, training = original.model, original.training
    if not hasattr(original.estimator.get_params()["cv"], "split"):  # a file would list every row
        estimator = with_model(original.estimator, model).set_params(cv=None)
        original = replace(original, estimator=estimator)
    if len(model.members) == 1:
        whole = assemble(original, model.only(SumOfTrees).trees, model.encoder)
        if original.size_of(whole) <= max_bytes:
            return original.result(whole)
    pruner = CategoryPruner(model, training.kept_table, training.weights)
    smallest = match_total(assemble(original, [], pruner.prune(np.inf)), original, ctx)
    spare = max_bytes - original.size_of(smallest)
    check_budget(max_bytes, max_bytes - spare)
    encoders = _list_encoders(pruner, encoder_bytes(smallest.encoder), spare)
    n_blends = min(max(_BLENDS_PER_ROW * len(training.targets), _FEWEST_BLENDS), _MOST_BLENDS)
    lesson = Lesson.of(original, n_blends, ctx)

    @cache
    def build(number: int, way: Any) -> Model:
        return way(Student(lesson, encoders[number], max_bytes, ctx)) or smallest

    learner = cast(BaggedLearner, original.learner)
    # A loss that the user wrote is not in a model that came from a file.
    held = None if learner.parameters.get("loss") is True else original.held
    objective = held and learner.objective(training)

    def judge(candidate: Model) -> Array:
        if held and objective:
            return _losses(held, objective, ctx, candidate)
        rows = Imitation(lesson, candidate.encoder, lesson.held, ctx)
        return rows.errors(candidate.scores_of(rows.source, ctx.n_threads) - lesson.baseline)

    ways = _WAYS[:1] if model.candidates else _WAYS
    return original.result(build(*search([range(len(encoders)), ways], [Trial(build, judge)], ctx)))


def _list_encoders(pruner: CategoryPruner, least_bytes: int, spare: int) -> list[Encoder]:
    """Return the usual encoder, and others too if that has had to forget categories."""
    usual, *others = (least_bytes + share * spare for share in _CATEGORY_SHARES)
    if encoder_bytes(whole := pruner.prune(0)) <= usual:
        return [whole]
    encoders = map(pruner.prune_to_fit, [usual, *others])
    return list({encoder.fingerprint: encoder for encoder in encoders}.values())


def _losses(held: TrainingSet, objective: Objective, ctx: Context, candidate: Model) -> Array:
    """Return each held-out row's weighted loss, in the core's unit."""
    scores = candidate.predict_scores(held.kept_table, ctx.n_threads)
    return held.weights * objective.losses(held.targets, scores) / objective.loss_unit
