"""Builds the candidates for a sum of trees."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from ..._base import with_model
from ..._boosting import NeuralDecisionBoostingRegressor
from ..._core._tree import Tree
from ..._fit import Labelled
from ..._fit._bagging import match_total
from ..._fit._grown._totals import measure_lacks
from ..._input import Encoder
from ..._model import Exp, Model, SumOfTrees
from ..._utils._typing import Array
from ..._view import TreeView
from .._context import Context, check_budget
from .._original import Original
from .._search import Trial, search
from .._trees._shrinking import bare_root
from .._trees._splits import with_arrays
from ._categories import CategoryPruner, encoder_bytes, without_unread
from ._imitation import Imitation

_TRIAL_BLENDS, _FULL_BLENDS = 12_000, 60_000
# The shares of the spare bytes that categories may take. The first is the usual one.
_CATEGORY_SHARES = (0.5, 0.8, 0.2)
# The shares of the trees' bytes at which growth pauses, for all leaves to be refitted.
_STAGES = (0.1, 0.3, 0.6, 0.85, 1.05)
_BYTES_PER_SPLIT, _BYTES_PER_SCORE = 5, 0.5
# What a network's weight must gain, in nats for each of the rows that there are to a leaf.
_WEIGHT_PRICE = 0.25
_MOST_TREES = 5000
_SAMPLED_TREES = 32


@dataclass(frozen=True)
class Student:
    """New trees, with this multiple of the usual number of leaves."""

    leaves: float = 1
    has_networks: bool = True


# None keeps the model's own trees.
_CANDIDATES = (Student(), Student(has_networks=False), Student(leaves=3), None)


class BoostedCompressor:
    """Builds candidates for one model and its rows."""

    def __init__(self, original: Original, max_bytes: int, n_blends: int, ctx: Context) -> None:
        self.original, self.max_bytes, self.n_blends, self.ctx = original, max_bytes, n_blends, ctx
        self.member, training = original.model.only(SumOfTrees), original.training
        self.table, self.targets, self.weights = (
            training.kept_table,
            training.targets,
            training.weights,
        )
        self.pruner = CategoryPruner(original.model, self.table, self.weights)
        self.root = bare_root(training.source.n_features, np.zeros(original.model.n_scores), True)
        bare = self.pruner.prune(np.inf)
        self.smallest = self._finish([], bare)
        self.spare = max_bytes - original.size_of(self.smallest)
        self.least_encoder_bytes = encoder_bytes(without_unread([self.root], bare)[1])
        self._imitations: dict[str, Imitation] = {}

    def _assemble(self, trees: list[Tree], encoder: Encoder) -> Model:
        return _with_trees(self.original, *without_unread(trees or [self.root], encoder))

    def _finish(self, trees: list[Tree], encoder: Encoder) -> Model:
        """Assemble a model. If it predicts means, its baseline moves to keep the targets' total."""
        model, n_threads = self._assemble(trees, encoder), self.ctx.n_threads
        loss = self.original.learner.parameters["loss"]
        if loss not in ("squared_error", "poisson"):
            return model
        source = model.encoder.encode(self.table, n_threads)
        if loss == "poisson":
            return match_total(model, Labelled(source, self.targets, self.weights), n_threads)
        lack = measure_lacks(model.outputs_of(source, n_threads), self.targets, self.weights)
        return model.with_member(model.only(SumOfTrees).shifted(lack / self.weights.sum()))

    def encoder(self, share: float) -> Encoder:
        return self.pruner.prune_to_fit(self.least_encoder_bytes + share * self.spare)

    def build(self, encoder: Encoder, candidate: Student | None) -> Model:
        if (key := encoder.fingerprint) not in self._imitations:
            real = encoder.encode(self.table, self.ctx.n_threads)
            rows = Imitation(self.original, encoder, real, self.n_blends, self.ctx)
            self._imitations = {key: rows}
        rows = self._imitations[key]

        def size(trees: list[Tree]) -> int:
            return self.original.size_of(self._assemble(trees, encoder))

        # Categories that no tree reads will go, so there may be room even if none is left now.
        room = max(self.max_bytes - self._bytes_of([self.root], encoder), self.spare // 10, 1)
        if candidate:
            trees = self._regrow(rows, room, encoder, candidate)
        else:
            trees = self._keep(rows, room, encoder)
        # The last trees go, and the others make up for them. That changes their size a little.
        count = bisect_right(
            range(1, len(trees) + 1), self.max_bytes, key=lambda n: size(trees[:n])
        )
        while count:
            trees = rows.refit(trees[:count], count)
            if self.original.size_of(model := self._finish(trees, encoder)) <= self.max_bytes:
                return model
            count -= 1 + count // 200
        return self.smallest

    def _bytes_of(self, trees: list[Tree], encoder: Encoder) -> int:
        return self.original.size_of(_with_trees(self.original, trees, encoder))

    def _keep(self, rows: Imitation, room: int, encoder: Encoder) -> list[Tree]:
        """Return as many whole bags as fit, or else about as many rounds of the first as do."""
        trees, ends = self.member.trees, np.cumsum([len(bag.trees) for bag in self.member.bags])
        sample = rows.round_splits(trees[:: -(-len(trees) // _SAMPLED_TREES)])
        sample = rows.refit(sample, len(trees), moves=False)
        used = self._bytes_of(sample, encoder) - self._bytes_of([self.root], encoder)
        count = math.ceil(_STAGES[-1] * room * len(sample) / max(used, 1))
        n_bags = max(int(np.count_nonzero(ends <= count)), 1)
        kept = [
            with_arrays(tree, leaf_values=TreeView(tree).leaf_table() * (len(ends) / n_bags))
            for tree in rows.round_splits(trees[: min(count, ends[n_bags - 1])])
        ]
        return rows.refit(kept, len(kept))

    def _regrow(self, rows: Imitation, room: int, encoder: Encoder, student: Student) -> list[Tree]:
        """Return new trees that take about so many bytes."""
        leaf_bytes = _BYTES_PER_SPLIT + _BYTES_PER_SCORE * len(rows.baseline)
        parameters = self._parameters(student, room / leaf_bytes, len(rows.weights))
        start = self._bytes_of([self.root], encoder)
        trees: list[Tree] = []
        per_tree = leaf_bytes * parameters["max_leaf_nodes"]
        for share in self.ctx.each("Growing small trees", _STAGES):
            count = min(math.ceil(share * room / per_tree), _MOST_TREES) - len(trees)
            if count > 0:
                trees = trees + rows.round_splits(rows.grow(trees, count, parameters))
                trees = rows.refit(trees, len(trees) / share)
                per_tree = max((self._bytes_of(trees, encoder) - start) / len(trees), leaf_bytes)
        return trees

    def _parameters(self, student: Student, n_leaves: float, n_rows: int) -> dict[str, Any]:
        """Return a student's parameters. Bytes buy more and larger trees, and shorter steps."""
        per_tree = round(min(student.leaves * math.sqrt(n_leaves) / 4, n_leaves / 3, 255))
        per_tree = max(per_tree, 3)
        topology = self.original.learner.parameters["topology"]
        estimator = NeuralDecisionBoostingRegressor(
            learning_rate=min(2 / math.sqrt(n_leaves / per_tree), 1),
            max_depth=10,
            max_leaf_nodes=per_tree,
            max_features=1.0,
            subsample=1.0,
            topology=topology if student.has_networks else "threshold",
            weight_price=_WEIGHT_PRICE * n_rows / n_leaves,
        )
        return estimator.get_params()


def _with_trees(original: Original, trees: list[Tree], encoder: Encoder) -> Model:
    return original.model.with_member(original.model.only(SumOfTrees).with_trees(trees), encoder)


def _losses(stand_in: Original, ctx: Context, candidate: Model) -> Array:
    """Return each held-out row's weighted loss, in a unit that all candidates share."""
    held, scores = stand_in.held_scores(candidate, ctx.n_threads)
    outputs, y, given = candidate.link(scores), held.targets, stand_in.learner.parameters
    if y.ndim == 1:
        return held.weights * -np.log(outputs[np.arange(len(y)), y] + 1e-15)
    unit = np.ptp(np.append(y, stand_in.training.targets)) or 1
    errors = (y - outputs) / unit
    if candidate.link == Exp():
        losses = xlogy(y / unit, y / outputs) - errors
    elif given["loss"] in ("absolute_error", "quantile"):
        level = given["quantile"] if given["loss"] == "quantile" else None
        losses = errors * ((level or 0.5) - (errors < 0))
    else:
        losses = errors**2
    return held.weights * losses[:, 0]


def _choose(stand_in: Original, max_bytes: int, ctx: Context) -> tuple[float, Student | None]:
    """Return the best share for the categories, and the best candidate."""
    compressor = BoostedCompressor(stand_in, max_bytes, _TRIAL_BLENDS, ctx.quiet)
    encoders: dict[float, Encoder] = {}
    for share in _CATEGORY_SHARES:
        encoder = compressor.encoder(share)
        if all(encoder.fingerprint != other.fingerprint for other in encoders.values()):
            encoders[share] = encoder

    def build(share: float, candidate: Student | None) -> Model:
        return compressor.build(encoders[share], candidate)

    trial = Trial(build, partial(_losses, stand_in, ctx))
    return search([list(encoders), _CANDIDATES], [trial], ctx)


def compress(original: Original, max_bytes: int, ctx: Context) -> Any:
    model = original.model
    if not hasattr(original.estimator.get_params()["cv"], "split"):  # a file would list every row
        estimator = with_model(original.estimator, model).set_params(cv=None)
        original = replace(original, estimator=estimator)
    whole = _with_trees(original, *without_unread(model.only(SumOfTrees).trees, model.encoder))
    if original.size_of(whole) <= max_bytes:
        return original.result(whole)
    final = BoostedCompressor(original, max_bytes, _FULL_BLENDS, ctx)
    check_budget(max_bytes, original.size_of(final.smallest))
    stand_ins, usual = original.stand_ins(1, True, ctx), (_CATEGORY_SHARES[0], _CANDIDATES[0])
    share, candidate = _choose(stand_ins[0], max_bytes, ctx) if stand_ins else usual
    return original.result(final.build(final.encoder(share), candidate))
