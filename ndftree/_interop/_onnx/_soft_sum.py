"""A soft forest whose leaves hold scores, as operators."""

from functools import reduce

import numpy as np

from ..._core.joint._scorer import EMBEDDING_WIDTH
from ..._model import SoftBag, SumOfSoftTrees
from ..._model._soft_sum import N_MIXES
from ..._utils._typing import Array
from ._blocks import map_blocks
from ._graph import Tensor, concatenate

_ROWS_PER_BLOCK = 256


def score_soft_trees(features: Tensor, member: SumOfSoftTrees) -> Tensor:
    def run(block: Tensor) -> Tensor:
        return reduce(Tensor.__add__, (_score_bag(block, bag) for bag in member.bags))

    total = map_blocks(features, _ROWS_PER_BLOCK, run)
    return total * (member.unit / len(member.bags)) + member.baseline


def _dense(inputs: Tensor, weights: Array) -> Tensor:
    return inputs @ weights[:, :-1].T + weights[:, -1]


def _score_bag(features: Tensor, bag: SoftBag) -> Tensor:
    units = _embed(features, bag) * bag.gains
    for layer in bag.layers:
        sums = _dense(units, layer)
        units = sums * sums.apply("Sigmoid")
    n_trees, n_splits, n_terms = bag.splits.shape
    shares = _dense(units, bag.splits.reshape(-1, n_terms)).apply("Sigmoid")
    shares = shares.reshape(-1, n_trees, n_splits)
    reach, nodes = shares.like(1), np.zeros(1, int)
    while nodes[0] < n_splits:
        share = shares.take(nodes, axis=2)
        reach = concatenate([reach * share, reach * (share.like(1) - share)], axis=2)
        nodes = np.concatenate([2 * nodes + 1, 2 * nodes + 2])
    leaves = reach.take(np.argsort(nodes), axis=2).reshape(-1, n_trees * (n_splits + 1))
    return _dense(leaves, bag.leaves).cast(np.float64)


def _embed(features: Tensor, bag: SoftBag) -> Tensor:
    values = (features.take(bag.numbers, axis=1) - bag.centres) * bag.factors
    values = values.replace(values.is_nan(), 0)
    parts = [values / (values * values / 9 + 1).apply("Sqrt")]
    if n_waved := len(bag.waves):
        waved = parts[0].take(np.arange(n_waved), axis=1).apply("Transpose").reshape(n_waved, -1, 1)
        turns = waved * bag.waves[:, :1] + bag.waves[:, 1:2]
        part = turns - turns.apply("Round")
        parabola = part * (part.apply("Abs") * -16 + 8)
        heights = parabola * (parabola.apply("Abs") * 0.225 + 0.775)
        mixes = (heights @ bag.waves[:, 2:].transpose(0, 2, 1)).apply("Transpose", perm=[1, 0, 2])
        parts.append(mixes.reshape(-1, n_waved * N_MIXES))
    if len(bag.codes):
        levels = features.take(bag.codes, axis=1).cast(np.int64).apply("Min", bag.n_levels - 1)
        rows = features.like(bag.tables).take(levels + (np.cumsum(bag.n_levels) - bag.n_levels))
        parts.append(rows.reshape(-1, len(bag.codes) * EMBEDDING_WIDTH))
    return concatenate(parts, axis=1)
