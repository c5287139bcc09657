"""Builds a sum of trees that fits a budget, from a teacher's trees or from new ones."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..._boosting import NeuralDecisionBoostingRegressor
from ..._core._tree import Tree
from ..._fit._grown._totals import measure_lacks
from ..._input import Encoder
from ..._model import BoostedBag, Candidate, Model, SumOfSoftTrees, SumOfTrees
from ..._view import TreeView
from .._context import Context
from .._original import Original
from .._trees._shrinking import bare_root
from .._trees._splits import with_arrays
from ._categories import without_unread
from ._imitation import Imitation, Placed, trees_of
from ._lesson import Lesson, baseline_of
from ._network import train_network

# The shares of the trees' bytes at which growth pauses, for all leaves to be refitted.
_STAGES = (0.1, 0.3, 0.6, 0.85, 1.05)
# Growth ends once the student's error is this share of the teacher's loss, or hardly falls.
_NEGLIGIBLE_ERROR, _LEAST_PROGRESS = 0.003, 0.005
# If it is above this share after the first stage, the student starts again from a network.
_ERROR_THAT_NEEDS_NETWORK = 0.15
_NETWORK_SHARE = 0.75
_BYTES_PER_SPLIT, _BYTES_PER_SCORE = 3.5, 0.6
# What a network's weight must gain, in nats for each of the rows that there are to a leaf.
_WEIGHT_PRICE = 0.25
_MOST_TREES, _LEAST_TREES_TO_JUDGE = 5000, 10
_ROWS_PER_TREE, _LEAST_DRAWN_SHARE, _FEATURES_PER_TREE = 10_000, 0.35, 8
_SAMPLED_TREES = 32


class Student:
    """Builds one small model, on an encoder."""

    def __init__(self, lesson: Lesson, encoder: Encoder, max_bytes: int, ctx: Context) -> None:
        self.lesson, self.encoder, self.max_bytes, self.ctx = lesson, encoder, max_bytes, ctx
        self.teacher = lesson.teacher
        self.rows = Imitation(lesson, encoder, lesson.taught, ctx)
        self.held = Imitation(lesson, encoder, lesson.held, ctx)
        self.network: SumOfSoftTrees | None = None

    def regrow(self) -> Model | None:
        """Return a model of new trees, or None if not one fits."""
        placed = self._grow([], _STAGES[:1])
        # Only an ensemble can hold a network, and no network can hold a monotonic constraint.
        may_have_network = self.teacher.model.candidates and self.rows.directions is None
        if may_have_network and self._error(placed) > _ERROR_THAT_NEEDS_NETWORK * self.lesson.noise:
            room = _NETWORK_SHARE * self._room()
            self.network = train_network(self.rows, self.encoder.first_paired, room)
        if self.network is None:
            return self._trim(self._grow(placed, _STAGES[1:]))
        self.rows.start_from(self.network)
        self.held.start_from(self.network)
        return self._trim(self._grow([], _STAGES))

    def keep(self) -> Model | None:
        """Return a model of as many of the teacher's bags as fit, or None if not one does."""
        rows, member = self.rows, self.teacher.model.only(SumOfTrees)
        trees, ends = member.trees, np.cumsum([len(bag.trees) for bag in member.bags])
        sample = rows.round_splits(trees[:: -(-len(trees) // _SAMPLED_TREES)])
        sample = trees_of(rows.refit(rows.place(sample), len(trees), moves=False))
        used = self._bytes_of(sample) - self._bytes_of([])
        count = math.ceil(_STAGES[-1] * self._room() * len(sample) / max(used, 1))
        if not (n_bags := int(np.count_nonzero(ends <= count))):
            return None
        kept = [
            with_arrays(tree, leaf_values=TreeView(tree).leaf_table() * (len(ends) / n_bags))
            for tree in rows.round_splits(trees[: ends[n_bags - 1]])
        ]
        return self._trim(rows.refit(rows.place(kept), len(kept)))

    def _assemble(self, trees: list[Tree]) -> Model:
        return assemble(self.teacher, trees, self.encoder, self.network)

    def _bytes_of(self, trees: list[Tree]) -> int:
        """Return the size of a file with the whole encoder, though unread parts will go."""
        model = assemble(self.teacher, trees, self.encoder, self.network, drops_unread=False)
        return self.teacher.size_of(model)

    def _room(self) -> int:
        # Categories that no tree reads will go, so there may be room even if none is left now.
        return max(self.max_bytes - self._bytes_of([]), self.max_bytes // 20)

    def _error(self, placed: list[Placed]) -> float:
        return float(self.held.errors(self.held.sums(trees_of(placed))).mean())

    def _grow(self, placed: list[Placed], stages: Sequence[float]) -> list[Placed]:
        """Add trees until they take each share of the room in turn."""
        rows, room, start = self.rows, self._room(), self._bytes_of([])
        leaf_bytes = _BYTES_PER_SPLIT + _BYTES_PER_SCORE * len(rows.baseline)
        parameters, error = self._parameters(room / leaf_bytes), self._error(placed)
        for share in self.ctx.each("Growing small trees", stages):
            if placed and error <= _NEGLIGIBLE_ERROR * self.lesson.noise:
                break
            per_tree = leaf_bytes * parameters["max_leaf_nodes"]
            if placed:
                per_tree = max((self._bytes_of(trees_of(placed)) - start) / len(placed), leaf_bytes)
            count = min(math.ceil(share * room / per_tree), _MOST_TREES) - len(placed)
            if count <= 0:
                continue
            new = rows.round_splits(rows.grow(trees_of(placed), count, parameters))
            longer = rows.refit(placed + rows.place(new), (len(placed) + count) / share)
            before, error = error, self._error(longer)
            if len(placed) >= _LEAST_TREES_TO_JUDGE and error > (1 - _LEAST_PROGRESS) * before:
                return longer if error < before else placed
            placed = longer
        return placed

    def _parameters(self, n_leaves: float) -> dict[str, Any]:
        """Return those of new trees. Bytes buy more and larger trees, and shorter steps."""
        per_tree = max(round(min(math.sqrt(n_leaves) / 3, n_leaves / 3, 255)), 3)
        # A short lesson is cheap, and has no rows to spare.
        n_rows = len(self.rows.weights)
        share = min(max(_ROWS_PER_TREE / n_rows, _LEAST_DRAWN_SHARE), 1.0)
        estimator = NeuralDecisionBoostingRegressor(
            learning_rate=min(2 / math.sqrt(n_leaves / per_tree), 1),
            max_depth=10,
            max_leaf_nodes=per_tree,
            max_features=min(max(_FEATURES_PER_TREE / self.rows.source.n_features, 0.4), 1.0),
            subsample=share,
            topology=self.teacher.learner.parameters.get("topology", "auto"),
            weight_price=_WEIGHT_PRICE * n_rows / n_leaves,
        )
        return estimator.get_params()

    def _trim(self, placed: list[Placed]) -> Model | None:
        """Drop the last trees, and let the others make up for them."""
        count = len(placed)
        while count:
            model = self._assemble(trees_of(placed[:count]))
            if (excess := self.teacher.size_of(model) - self.max_bytes) <= 0:
                # That changes their size a little.
                placed = self.rows.refit(placed[:count], count)
                model = match_total(self._assemble(trees_of(placed)), self.teacher, self.ctx)
                if (excess := self.teacher.size_of(model) - self.max_bytes) <= 0:
                    return model
            count -= max(min(math.ceil(count * excess / self._room()), count // 2), 1)
        return None


def assemble(
    teacher: Original,
    trees: Sequence[Tree],
    encoder: Encoder,
    network: SumOfSoftTrees | None = None,
    drops_unread: bool = True,
) -> Model:
    """Return a model with the teacher's baseline and link."""
    model = teacher.model
    trees = trees or [bare_root(len(encoder.feature_columns), np.zeros(model.n_scores), True)]
    if drops_unread:
        trees, encoder = without_unread(trees, encoder, encoder.first_paired if network else 0)
    model = model.with_member(SumOfTrees([BoostedBag(list(trees))], baseline_of(model)), encoder)
    if network is None:
        return model
    names = [Candidate(name, math.nan, 1.0) for name in ("small trees", "small soft trees")]
    members = [*model.members, network]
    return replace(model, members=members, candidates=names, importances=teacher.importances)


def match_total(model: Model, teacher: Original, ctx: Context) -> Model:
    """If a model predicts means, move its baseline so that it keeps the targets' total."""
    training, learner = teacher.training, teacher.learner
    if not learner.has_counts and learner.parameters.get("loss") != "squared_error":
        return model
    targets, weights = training.targets, training.weights
    means = model.predict_outputs(training.kept_table, ctx.n_threads)
    if learner.has_counts:
        step = np.log(weights @ targets / (weights @ means))
    else:
        step = measure_lacks(means, targets, weights) / weights.sum()
    first, *others = model.members
    return replace(model, members=[cast(SumOfTrees, first).shifted(step), *others])
