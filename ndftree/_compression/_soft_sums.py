"""Compresses a soft forest whose leaves hold scores: rounds it, or trains one small network."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._base import with_model
from .._core.joint._scorer import EMBEDDING_WIDTH, WAVES_SHAPE
from .._fit._bagging import match_total
from .._fit._portfolio import Portfolio
from .._fit._soft._job import SoftJob
from .._format._files import to_bytes
from .._model import Model, SoftBag, SumOfSoftTrees
from ._context import Context, check_budget
from ._narrowing import PRECISIONS, round_weights
from ._original import Original
from ._trees._rounding import BITS_IN_HALF, round_to

_USUAL_BITS = 5
_WIDTHS = 128, 96, 64, 48, 32, 24, 16, 12, 8


def round_bag(bag: SoftBag, n_bits: int) -> SoftBag:
    def halves(values: Any, bits: int = BITS_IN_HALF) -> Any:
        return round_to(values, 2.0**-14, bits).astype(np.float32)

    return replace(
        bag,
        centres=halves(bag.centres),
        waves=halves(bag.waves, min(n_bits + 3, BITS_IN_HALF)),
        tables=halves(bag.tables, n_bits),
        gains=halves(bag.gains),
        layers=tuple(round_weights(layer, n_bits) for layer in bag.layers),
        splits=round_weights(bag.splits, n_bits),
        leaves=halves(bag.leaves),
        losses=np.empty((0, 2)),
    )


def _rounded(model: Model, n_bits: int) -> Model:
    members = []
    for member in model.members:
        assert isinstance(member, SumOfSoftTrees)
        members.append(replace(member, bags=[round_bag(bag, n_bits) for bag in member.bags]))
    return replace(model, members=members, out_of_bag=None)


def _shapes() -> Iterator[dict[str, Any]]:
    for width in _WIDTHS:
        yield {"hidden_layer_sizes": (width, width), "n_estimators": max(width // 8, 2)}
    for n_trees, depth in (2, 3), (1, 3), (1, 2), (1, 1):
        yield {"hidden_layer_sizes": (), "n_estimators": n_trees, "depth": depth}


def _constant_bag(n_scores: int) -> SoftBag:
    def zeros(*shape: int, dtype: type = np.float32) -> Any:
        return np.zeros(shape, dtype)

    no_codes = zeros(0, dtype=np.int32)
    inputs = zeros(1, dtype=np.int32), zeros(1), zeros(1), no_codes, no_codes
    embeddings = zeros(0, *WAVES_SHAPE), zeros(0, EMBEDDING_WIDTH), zeros(1)
    return SoftBag(*inputs, *embeddings, (), zeros(1, 1, 2), zeros(n_scores, 3))


def compress(original: Original, max_bytes: int, ctx: Context) -> Any:
    model, training = original.model, original.training
    cv = original.learner.parameters["cv"]
    usual = {} if cv is None else {"cv": None}
    single = {"n_bags": 1, "cv": None, "random_state": ctx.seeds(1)[0], "verbose": ctx.verbose}

    def plan(shape: dict[str, Any]) -> Portfolio:
        found = original.learner.with_parameters(**single | shape).plan(training, ctx.n_threads)
        assert isinstance(found, Portfolio)
        return found

    objective = plan({}).first.objective

    def of_bag(bag: SoftBag) -> Model:
        return model.with_member(SumOfSoftTrees([bag], objective.baseline, float(objective.scale)))

    def estimator(candidate: Model, shape: dict[str, Any]) -> Any:
        return with_model(original.estimator, candidate).set_params(**usual, **shape)

    def finest(candidate: Model, shape: dict[str, Any]) -> Any:
        """Return the least rounded estimator that fits, or None."""
        for n_bits in PRECISIONS:
            rounded = _rounded(candidate, n_bits)
            if len(to_bytes(estimator(rounded, shape))) > max_bytes:
                continue
            if objective.predicts_mean:
                rounded = match_total(rounded, training, ctx.n_threads)
            if len(to_bytes(result := estimator(rounded, shape))) <= max_bytes:
                return copy.deepcopy(result)
        return None

    smallest = estimator(of_bag(_constant_bag(model.n_scores)), {})
    check_budget(max_bytes, len(to_bytes(smallest)))
    if result := finest(model, {}):
        return result
    for shape in _shapes():
        small, shown = plan(shape), shape | {"n_bags": 1}
        job = small.first
        assert isinstance(job, SoftJob)
        untrained = _rounded(of_bag(job.prepare(0, job.source_of(0))[0]), _USUAL_BITS)
        if len(to_bytes(estimator(untrained, shown))) > max_bytes:
            continue
        if result := finest(small.assemble(small.run(ctx.n_threads), ctx.n_threads), shown):
            return result
    return copy.deepcopy(smallest)
