"""Trains a grown forest's splits and leaves together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._core._tree import Tree
from ..._core.joint._trainer import JointTrainer, train_batch
from ..._format._leaves import tree_with_leaves
from ..._utils._adam import adam_step, rate_share
from ..._utils._threads import map_in_threads
from ..._view import TreeView
from .._context import Context
from .._distillation import Dataset
from ._monotonic import LeafOrder, in_order
from ._rounding import BITS_IN_HALF, round_to
from ._splits import SplitAlgebra, with_arrays

_BATCH_SIZE, _LEAST_BATCH_SIZE = 2048, 16
_MOST_CELLS_PER_BATCH = 2**24
_MOST_PATHS_PER_BATCH = 2**17
# With fewer, a thread would mostly wait, which on a busy machine takes a whole time slice.
_LEAST_PATHS_PER_THREAD = 1024
_N_EPOCHS = 10
_FEWEST_STEPS = 250
_MOST_STEPS = 600
# A split of more samples is steeper, or every sample would reach most of the tree.
_STEEPNESS_POWER = 0.1
_USUAL_NODE_SAMPLES = 16
# About the slope from one sample. It keeps Adam from moving a split on next to no evidence.
_ADAM_EPSILON = 0.01
_LEAST_SHARE_OF_LARGEST = 1 / 256
_STEPS_PER_ORDERING = 4


@dataclass(frozen=True)
class Schedule:
    # How steep a split is at the start and at the end, in logits for each standard deviation.
    sharpness: tuple[float, float]
    n_steps: int = _FEWEST_STEPS
    rate: float = 0.04
    # Above 1, each tree answers more for its own errors, so it cannot fit the others' noise.
    variance_weight: float = 2.0


def count_steps(n_samples: int) -> int:
    return min(max(_N_EPOCHS * n_samples // _BATCH_SIZE, _FEWEST_STEPS), _MOST_STEPS)


class SoftenedTree:
    """A tree in training. Its splits read inputs that are standardised over their own samples."""

    def __init__(self, tree: Tree, dataset: Dataset) -> None:
        self.splits = splits = SplitAlgebra(tree)
        moments = dataset.moments(splits)
        # In float32 already, so that folding them back in undoes exactly what the kernels did.
        self.means = moments.means.astype(np.float32)
        self.factors = np.clip(1 / moments.deviations, 1e-37, 1e37).astype(np.float32)
        weights = splits.shifted(splits.weights, self.means) / splits.by_weight(self.factors, 1)
        sizes = 1 + moments.n_node_samples[splits.nodes] / _USUAL_NODE_SAMPLES
        gains = sizes**_STEEPNESS_POWER / moments.logits
        is_last = splits.is_output[splits.unit_of_weight]
        with np.errstate(over="ignore"):
            weights = weights * np.where(is_last, gains[splits.split_of_weight], 1)
            self.weights = weights.astype(np.float32)
        self.dataset, view = dataset, TreeView(tree)
        self.leaves, self.totals = view.leaf_table(), view.leaf_totals()
        if scale := dataset.scale:
            self.leaves = scale.standardize(self.leaves).astype(np.float32)
            self.bounds = scale.standardize(np.array([scale.lows, scale.highs])).astype(np.float32)
        self.order = None if dataset.directions is None else LeafOrder(view, dataset.directions)
        masses = (moments.n_node_samples[view.is_leaf] + 0.5).astype(np.float32)
        parts = self.means, self.factors, self.weights, self.leaves
        self.trainer = JointTrainer(tree, *parts, masses)

    def bound_leaves(self, step: int) -> None:
        """Keep values in range and leaves in order. The trainer does so only for probabilities."""
        if self.dataset.scale:
            np.clip(self.leaves, self.bounds[0], self.bounds[1], out=self.leaves)
        if self.order and step % _STEPS_PER_ORDERING == 0:
            self.leaves[:, -1] = self.order.restore(self.leaves[:, -1])
            self.leaves[:, :-1] = 1 - self.leaves[:, -1:]  # the first of two classes

    def harden(self) -> Tree:
        splits, tree = self.splits, self.splits.tree
        weights = self.weights.astype(np.float64) * splits.by_weight(self.factors, 1)
        arrays = splits.arrays_with(splits.shifted(weights, -self.means))
        if scale := self.dataset.scale:
            return with_arrays(tree, **arrays | {"leaf_values": scale.restore(self.leaves)})
        least_shares = _LEAST_SHARE_OF_LARGEST * self.dataset.fineness
        is_kept = self.leaves >= least_shares * self.leaves.max(axis=1, keepdims=True)
        table = round_to(self.leaves * is_kept * self.totals[:, None], 1e-200, BITS_IN_HALF)
        return tree_with_leaves(tree.n_features, arrays, table, arrays["leaf_n_samples"])


def train_jointly(
    trees: Sequence[Tree], dataset: Dataset, schedule: Schedule, ctx: Context
) -> list[Tree]:
    """Return trees of the same shape, whose leaves keep their old counts and total weights."""
    softened = list(map_in_threads(lambda tree: SoftenedTree(tree, dataset), trees, ctx.n_threads))
    trainers, n = tuple(tree.trainer for tree in softened), len(dataset.weights)
    most = min(_MOST_CELLS_PER_BATCH // dataset.width, _MOST_PATHS_PER_BATCH) // len(trees)
    size = min(_BATCH_SIZE, max(most, _LEAST_BATCH_SIZE), n)
    n_threads = min(ctx.n_threads, len(trees), -(-size * len(trees) // _LEAST_PATHS_PER_THREAD))
    waiting, (first, last) = np.arange(0), schedule.sharpness
    for step in ctx.each("Training the trees together", range(schedule.n_steps)):
        if len(waiting) < size:
            waiting = np.append(waiting, ctx.rng.permutation(n))
        rows, waiting = np.sort(waiting[:size]).astype(np.int32), waiting[size:]
        progress = (step + 0.5) / schedule.n_steps
        share = rate_share(progress)
        pace = {
            "sharpness": first * (last / first) ** progress,
            "leaf_memory": math.exp(-share * size / len(dataset.subsample)),
            "variance_weight": schedule.variance_weight,
        }
        adam = adam_step(step + 1, schedule.rate * share, epsilon=_ADAM_EPSILON)
        targets, weights = dataset.target_rows(rows), dataset.weights[rows].astype(np.float32)
        train_batch(trainers, dataset.source, rows, targets, weights, pace, adam, n_threads)
        for tree in softened:
            tree.bound_leaves(step)
    hardened = map_in_threads(SoftenedTree.harden, softened, ctx.n_threads)
    return [in_order(tree, dataset.directions) for tree in hardened]
