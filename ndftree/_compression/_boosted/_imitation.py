"""Grows and refits the trees of a student, whose scores should be those of a boosted teacher."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.boost._losses import MultinomialLogLoss, SquaredLoss
from ..._core.predict._predict import predict_sum
from ..._fit import Labelled
from ..._fit._boosted._job import BoostingJob, boosting_defaults
from ..._fit._monotonic import read_directions
from ..._fit._objectives import Objective
from ..._format._leaves import value_leaf_arrays
from ..._input import CrossFitter, Encoder
from ..._input._blocks import CodeBlock
from ..._input._targets import to_unit_mean
from ..._model import BoostedBag, Exp, Identity, Logistic, Softmax, SumOfTrees
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._view import TreeView
from .._context import Context
from .._distillation import Dataset, blend
from .._original import Original
from .._trees._monotonic import LeafOrder
from .._trees._rounding import power_of_two, round_splits, round_to
from .._trees._shrinking import leaves_reached
from .._trees._splits import SplitAlgebra, with_arrays

# A leaf moves as if it also held this many rows that are content with its value.
_DAMPING_ROWS = 5
_GREATEST_LOG_STEP = 1.0
_LEAST_HESSIAN = 1e-4
# What the rounding of all leaves may add to a score, as a share of the student's error.
_ROUNDING_SHARE = 0.2
_LEAST_ERROR_SHARE = 0.02
_BITS_IN_LEAF = 11


class Imitation:
    """Real and blended rows, with the teacher's scores. A student shares its baseline and link."""

    def __init__(
        self, teacher: Original, encoder: Encoder, real: FeatureSource, n_blends: int, ctx: Context
    ) -> None:
        members, training = cast(list[SumOfTrees], teacher.model.members), teacher.training
        self.baseline = np.sum([member.weight * member.baseline for member in members], axis=0)
        self.link, self.ctx = teacher.model.link, ctx
        self.source, parents = blend(real, encoder, n_blends, len(self.baseline), ctx)
        self.weights, self.n_real = to_unit_mean(training.weights[parents]), real.n_samples
        monotonic_cst = teacher.learner.parameters["monotonic_cst"]
        self.directions = read_directions(monotonic_cst, training.columns)
        bare = replace(teacher.model, members=[m.shifted(-m.baseline) for m in members])
        self.wanted = bare.scores_of(self.source, ctx.n_threads)
        # A category's level has no order, and changes when others are forgotten.
        self.features = np.delete(np.arange(real.n_features), encoder.features_of(CodeBlock))
        self.targets, self.hessians = self._outputs(self.wanted)
        self.spread = self._distance(np.zeros_like(self.wanted))
        self.dataset = Dataset(self.source, self.wanted, self.weights, len(self.baseline))

    def sums(self, trees: Sequence[Tree]) -> Array:
        """Return the scores without the baseline, which could swamp their digits."""
        sums = np.zeros((len(self.weights), len(self.baseline)))
        if trees:
            predict_sum(list(trees), self.source, sums, self.ctx.n_threads)
        return sums

    def _outputs(self, sums: Array) -> tuple[Array, Array]:
        """Return what should equal the teacher's, and its slope in each score."""
        if self.link == Identity():
            return sums, np.ones_like(sums)
        if self.link == Exp():
            return (means := np.exp(sums)), means
        shares = self.link(sums + self.baseline)[:, -sums.shape[1] :]
        # All classes' scores move at once, so each alone would overshoot.
        caution = 1 if self.link == Logistic() else 1.5
        return shares, caution * shares * (1 - shares) + _LEAST_HESSIAN

    def _distance(self, sums: Array) -> float:
        """Return about how far these scores are from the teacher's, where that matters."""
        outputs, hessians = self._outputs(sums)
        hessians = (hessians + self.hessians) / 2
        squares = self.weights @ ((outputs - self.targets) ** 2 / hessians)
        return math.sqrt(squares.sum() / (self.weights @ hessians).sum())

    def grow(self, trees: list[Tree], count: int, parameters: Mapping[str, Any]) -> list[Tree]:
        """Return the trees that so many more rounds of boosting add."""
        n, baseline = len(self.weights), self.baseline
        if self.link == Softmax():  # the loss takes classes, so each row draws one
            draws = self.ctx.rng.random((n, 1))
            targets = (self.targets.cumsum(axis=1)[:, :-1] < draws).sum(axis=1)
            weights, loss = self.weights, MultinomialLogLoss
            objective = Objective(lambda: loss(len(baseline)), Softmax(), baseline, baseline)
        else:
            hessians = self.hessians + self._outputs(self.sums(trees))[1]
            targets, weights = self.wanted, to_unit_mean(self.weights * hessians[:, 0])
            unit = self.spread or 1.0
            objective = Objective(SquaredLoss, Identity(), np.zeros(1), scale=unit, y_unit=unit)
        given = {**parameters, "max_iter": len(trees) + count}
        training = Labelled(self.source, targets, weights)
        job = BoostingJob(
            parameters=boosting_defaults(given, training, objective, 1, False),
            objective=objective,
            training=training,
            validation=None,
            folds=[(np.arange(n), np.arange(0))],
            seeds=self.ctx.seeds(1),
            cross_fitter=CrossFitter(self.source),
            directions=self.directions,
            features=self.features if len(self.features) < self.source.n_features else None,
        )
        earlier = BoostedBag(trees, len(trees))
        (result,) = job.run([0], [earlier], self.ctx.n_threads)
        return result.bag.trees[len(trees) :]

    def round_splits(self, trees: Sequence[Tree]) -> list[Tree]:
        def work(tree: Tree) -> Tree:
            splits = SplitAlgebra(tree)
            return round_splits(splits, self.dataset.moments(splits))

        return list(map_in_threads(work, trees, self.ctx.n_threads))

    def refit(self, trees: Sequence[Tree], n_planned: float, moves: bool = True) -> list[Tree]:
        """Give each tree's leaves in turn a Newton step, and round them for so many trees.

        So each tree makes up for the rounding of those before it, and for any that were dropped.
        Without `moves` the leaves are only rounded, as finely as they ever are.
        """
        sums, weights, refitted = self.sums(trees), self.weights[:, None], []
        error = max(moves * self._distance(sums), _LEAST_ERROR_SHARE * self.spread, 1e-300)
        grid = power_of_two(_ROUNDING_SHARE * error * math.sqrt(12 / n_planned))
        damping = _DAMPING_ROWS * self.hessians.mean()
        for tree in trees:
            view = TreeView(tree)
            leaves, old = leaves_reached(view, self.source), view.leaf_table()
            outputs, hessians = self._outputs(sums)
            slopes, curvatures = (
                np.column_stack([np.bincount(leaves, row, len(old)) for row in (weights * part).T])
                for part in (self.targets - outputs, hessians)
            )
            steps = moves * slopes / (curvatures + damping)
            if self.link != Identity():
                steps = steps.clip(-_GREATEST_LOG_STEP, _GREATEST_LOG_STEP)
            values = old + steps
            if self.link == Softmax():  # only differences matter, and zeros are cheap
                values -= np.sort(values, axis=1)[:, values.shape[1] // 2, None]
            if self.directions is not None:
                values[:, 0] = LeafOrder(view, self.directions).restore(values[:, 0])
            values = round_to(values, grid, _BITS_IN_LEAF)
            sums += (values - old)[leaves]
            counts = np.bincount(leaves, minlength=len(old)) * (self.n_real / len(leaves))
            counts = power_of_two(np.sqrt(np.maximum(counts, 1))) ** 2
            arrays = value_leaf_arrays(values, counts, np.zeros(len(old)), counts)
            refitted.append(with_arrays(tree, **arrays))
        return refitted
