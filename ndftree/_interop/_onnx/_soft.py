"""A soft forest as operators."""

import numpy as np

from ..._model._soft import SoftForest
from ._blocks import map_blocks, rows_per_block
from ._graph import Tensor, concatenate
from ._networks import sigmoid


def sum_of_soft_trees(features: Tensor, forest: SoftForest) -> Tensor:
    """Return the sum of the trees' probabilities."""
    route = _follow_paths if forest.is_hard else _weigh_leaves
    n_trees, n_splits, n_terms = forest.splits.shape

    def run(block: Tensor) -> Tensor:
        units = block.take(forest.features, axis=1)
        units = units.replace(units.is_nan(), 0) - forest.means
        for layer in forest.layers:
            units = (units @ layer[:, :-1].T + layer[:, -1]).apply("Relu")
        read = units.take(forest.indices, axis=1).apply("Transpose", perm=[1, 0, 2])
        read = read.apply("Pad", [0, 0, 0, 0, 0, 1], read.like(1))
        return route(read, forest).cast(np.float64).ordered_sum()

    widest = max(n_terms, forest.leaves.shape[2], 1 if forest.is_hard else n_splits)
    return map_blocks(features, rows_per_block(n_trees, n_trees * widest + max(forest.widths)), run)


def _weigh_leaves(read: Tensor, forest: SoftForest) -> Tensor:
    """Mix each tree's leaves, from (trees, rows, inputs + 1) to (trees, rows, classes)."""
    reach, nodes = read.like(1), np.zeros(1, int)
    for _ in range(forest.depth):
        share = sigmoid(read @ forest.splits[:, nodes].transpose(0, 2, 1))
        reach = concatenate([reach * share, reach * (share.like(1) - share)], axis=2)
        nodes = np.concatenate([2 * nodes + 1, 2 * nodes + 2])
    return reach @ forest.leaves[:, nodes - forest.splits.shape[1]]


def _follow_paths(read: Tensor, forest: SoftForest) -> Tensor:
    n_trees, n_splits, n_terms = forest.splits.shape
    splits, trees = read.like(forest.splits.reshape(-1, n_terms)), np.arange(n_trees)[:, None]
    nodes = read.graph.constant(0, np.int64)
    for _ in range(forest.depth):
        logits = (splits.take(nodes + trees * n_splits) * read).apply("ReduceSum", [2], keepdims=0)
        nodes = nodes * 2 + 1 + (logits < 0).cast(np.int64)
    leaves = read.like(forest.leaves.reshape(n_trees * (n_splits + 1), -1))
    return leaves.take(nodes + (trees * (n_splits + 1) - n_splits))
