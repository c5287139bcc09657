"""Grows and refits the trees of a student, whose scores should be those of a teacher."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._core._source import DenseSource
from ..._core._tree import Tree
from ..._core.boost._losses import SoftmaxImitationLoss, SquaredLoss
from ..._core.predict._predict import predict_sum
from ..._fit import Labelled
from ..._fit._bagging import Common
from ..._fit._boosted._binning import BinnedFeatures
from ..._fit._boosted._defaults import boosting_defaults
from ..._fit._boosted._job import BoostingJob
from ..._fit._monotonic import read_directions
from ..._fit._objectives import Objective
from ..._format._leaves import value_leaf_arrays
from ..._input import Columns, CrossFitter, Encoder
from ..._input._targets import to_unit_mean
from ..._model import (
    BoostedBag,
    Exp,
    Identity,
    Logistic,
    Softmax,
    SumOfSoftTrees,
)
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._view import TreeView
from .._context import Context
from .._trees._monotonic import LeafOrder
from .._trees._rounding import power_of_two, round_splits, round_to
from .._trees._shrinking import leaves_reached
from .._trees._splits import SplitAlgebra, feature_variances, measure_moments, with_arrays
from ._lesson import Lesson

# A leaf moves as if it also held this many rows that are content with its value.
_DAMPING_ROWS = 5
_GREATEST_LOG_STEP = 1.0
_LEAST_HESSIAN = 1e-4
# What the rounding of all leaves may add to a score, as a share of the student's error.
_ROUNDING_SHARE = 0.2
_LEAST_ERROR_SHARE = 0.02
_BITS_IN_LEAF = 11
_ROWS_FOR_MOMENTS = 8192
# Between two exact computations of the slopes, they are moved along their tangents.
_TANGENTS_PER_PASS = 12


class Placed(NamedTuple):
    tree: Tree
    # The one that each row reaches.
    leaves: Array


def trees_of(placed: Sequence[Placed]) -> list[Tree]:
    return [tree for tree, _ in placed]


class Imitation:
    """Some of a lesson's rows, as a student's encoder reads them. It shares the teacher's link."""

    def __init__(self, lesson: Lesson, encoder: Encoder, rows: Array, ctx: Context) -> None:
        teacher, training = lesson.teacher, lesson.teacher.training
        self.baseline, self.link, self.ctx = lesson.baseline, teacher.model.link, ctx
        self.source = lesson.blends.of(encoder.encode(training.kept_table, ctx.n_threads), encoder)
        if len(rows) < self.source.n_samples:
            values = self.source.read(np.arange(self.source.n_features), rows)
            self.source = DenseSource(np.ascontiguousarray(values), self.source.has_missing)
        self.weights = to_unit_mean(training.weights[lesson.blends.origins[rows]])
        self.wanted, self.n_real = lesson.scores[rows], len(training.weights)
        # The scores of a network that the trees add to.
        self.head_start: Array | float = 0.0
        monotonic_cst = teacher.learner.parameters["monotonic_cst"]
        self.directions = read_directions(monotonic_cst, Columns(encoder, teacher.model.names))
        self.targets, self.hessians = self._outputs(self.wanted)
        self.spread = self._distance(np.zeros_like(self.wanted))
        self._sample = np.random.default_rng(0).permutation(len(rows))[:_ROWS_FOR_MOMENTS]
        self._variances = feature_variances(self.source, self._sample)
        self._binned: BinnedFeatures | None = None

    def start_from(self, network: SumOfSoftTrees) -> None:
        self.head_start = np.empty_like(self.wanted)
        network.write_scores(self.source, self.head_start, 1)

    def sums(self, trees: Sequence[Tree]) -> Array:
        """Return the scores without the baseline, which could swamp their digits."""
        sums = np.zeros((len(self.weights), len(self.baseline)))
        if trees:
            predict_sum(list(trees), self.source, sums, self.ctx.n_threads)
        return sums + self.head_start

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

    def errors(self, sums: Array) -> Array:
        """Return about twice what each row's loss would rise by, were the teacher right."""
        outputs, hessians = self._outputs(sums)
        squares = 2 * (outputs - self.targets) ** 2 / (hessians + self.hessians)
        return self.weights * squares.sum(axis=1)

    def _distance(self, sums: Array) -> float:
        """Return about how far these scores are from the teacher's, where that matters."""
        hessians = (self._outputs(sums)[1] + self.hessians) / 2
        return math.sqrt(self.errors(sums).sum() / (self.weights @ hessians).sum())

    def lay_out(self, trees: Sequence[Tree]) -> Common:
        """Return the task of learning what the head start and these trees leave."""
        n, baseline, offsets = len(self.weights), self.baseline, None
        if self.link == Softmax():
            targets, weights = np.arange(n, dtype=float)[:, None], self.weights
            loss = partial(SoftmaxImitationLoss, self.targets)
            objective = Objective(loss, Softmax(), baseline, baseline)
            offsets = np.broadcast_to(self.head_start, self.wanted.shape)
        else:
            hessians = self.hessians + self._outputs(self.sums(trees))[1]
            targets = self.wanted - self.head_start
            weights, unit = to_unit_mean(self.weights * hessians[:, 0]), self.spread or 1.0
            objective = Objective(SquaredLoss, Identity(), np.zeros(1), scale=unit, y_unit=unit)
        training = Labelled(self.source, targets, weights, offsets=offsets)
        folds = [(np.arange(n), np.arange(0))]
        return Common(objective, training, None, folds, CrossFitter(self.source))

    def grow(self, trees: list[Tree], count: int, parameters: Mapping[str, Any]) -> list[Tree]:
        """Return the trees that so many more rounds of boosting add."""
        common, given = self.lay_out(trees), {**parameters, "max_iter": len(trees) + count}
        chosen = boosting_defaults(given, common.training, common.objective, 1, False)
        job = BoostingJob(
            *common,
            self.ctx.seeds(1),
            chosen,
            self.directions,
            bins=self._binned,
        )
        job = replace(job, bins=job.bin_features(self.ctx.n_threads))
        self._binned = job.bins
        earlier = BoostedBag(trees, len(trees))
        (result,) = job.run([0], [earlier], self.ctx.n_threads)
        return result.bag.trees[len(trees) :]

    def round_splits(self, trees: Sequence[Tree]) -> list[Tree]:
        def work(tree: Tree) -> Tree:
            splits = SplitAlgebra(tree)
            return round_splits(
                splits, measure_moments(splits, self.source, self._sample, self._variances)
            )

        return list(map_in_threads(work, trees, self.ctx.n_threads))

    def place(self, trees: Sequence[Tree]) -> list[Placed]:
        def work(tree: Tree) -> Placed:
            leaves = leaves_reached(TreeView(tree), self.source)
            return Placed(tree, leaves.astype(np.min_scalar_type(tree.n_leaves)))

        return list(map_in_threads(work, trees, self.ctx.n_threads))

    def refit(self, placed: Sequence[Placed], n_planned: float, moves: bool = True) -> list[Placed]:
        """Give each tree's leaves in turn a Newton step, and round them for so many trees.

        So each tree makes up for the rounding of those before it, and for any that were dropped.
        Without `moves` the leaves are only rounded, as finely as they ever are.
        """
        sums, refitted = self.sums(trees_of(placed)), []
        error = max(moves * self._distance(sums), _LEAST_ERROR_SHARE * self.spread, 1e-300)
        grid = power_of_two(_ROUNDING_SHARE * error * math.sqrt(12 / n_planned))
        damping = _DAMPING_ROWS * self.hessians.mean()
        for number, (tree, narrow_leaves) in enumerate(placed):
            if number % (len(placed) // _TANGENTS_PER_PASS + 1) == 0:
                outputs, hessians = self._outputs(sums)
                slopes = (self.targets - outputs).T * self.weights
                curvatures = hessians.T * self.weights
            view, leaves = TreeView(tree), narrow_leaves.astype(np.intp)
            old = view.leaf_table()
            slope, curvature = (
                np.column_stack([np.bincount(leaves, row, len(old)) for row in rows])
                for rows in (slopes, curvatures)
            )
            values = self._round_leaves(view, moves * slope / (curvature + damping), grid)
            changes = (values - old).take(leaves, axis=0)
            sums += changes
            slopes -= curvatures * changes.T
            counts = np.bincount(leaves, minlength=len(old)) * (self.n_real / len(leaves))
            counts = power_of_two(np.sqrt(np.maximum(counts, 1))) ** 2
            arrays = value_leaf_arrays(values, counts, np.zeros(len(old)), counts)
            refitted.append(Placed(with_arrays(tree, **arrays), narrow_leaves))
        return refitted

    def _round_leaves(self, view: TreeView, steps: Array, grid: Array) -> Array:
        if self.link != Identity():
            steps = steps.clip(-_GREATEST_LOG_STEP, _GREATEST_LOG_STEP)
        values = view.leaf_table() + steps
        if self.link == Softmax():  # only differences matter, and zeros are cheap
            values -= np.sort(values, axis=1)[:, values.shape[1] // 2, None]
        if self.directions is not None:
            values[:, 0] = LeafOrder(view, self.directions).restore(values[:, 0])
        return round_to(values, grid, _BITS_IN_LEAF)
