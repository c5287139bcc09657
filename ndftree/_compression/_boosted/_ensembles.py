"""Distils an ensemble into one sum of trees, which is then compressed as a boosted model is."""

from dataclasses import replace
from typing import Any

from ..._base import learner_of
from ..._boosting import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor
from ..._model import BoostedBag, SumOfTrees
from .._context import Context
from .._original import Original
from ._compressor import compress
from ._imitation import Imitation

_N_BLENDS = 40_000
_N_TREES = 250
_STUDENT = {"learning_rate": 0.15, "max_depth": 7, "max_features": 0.5, "subsample": 0.5}
_SHARED = "loss", "quantile", "monotonic_cst", "class_weight"


def compress_ensemble(original: Original, max_bytes: int, ctx: Context) -> Any:
    model, given = original.model, original.learner.parameters
    like = (
        NeuralDecisionBoostingClassifier if model.task.classes else NeuralDecisionBoostingRegressor
    )
    learner = learner_of(like(**{name: given[name] for name in _SHARED if name in given}))
    if len(model.members) > 1:
        real = model.encoder.encode(original.training.kept_table, ctx.n_threads)
        rows = Imitation(original, model.encoder, real, _N_BLENDS, ctx)
        parameters = NeuralDecisionBoostingRegressor().get_params() | _STUDENT
        trees = rows.refit(rows.grow([], _N_TREES, parameters), _N_TREES)
        model = model.with_member(SumOfTrees([BoostedBag(trees)], rows.baseline))
    return compress(replace(original, learner=learner, model=model), max_bytes, ctx)
