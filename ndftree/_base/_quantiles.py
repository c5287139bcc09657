"""Conditional quantiles, from training rows that the trees did not grow on.

A new row's neighbours are the held-out rows that share its leaf, or else the nearest node above it
that has enough. Their errors are those of new rows, as the errors of a leaf's own rows are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from .._core._tree import Tree
from .._format._state import State, get_array, require
from .._utils._typing import Array
from .._view import TreeView, starts

# For each tree. A single tree takes more, so that there are always about this many in all.
_NEIGHBOUR_COUNTS, _LEAST_NEIGHBOURS = (6, 12, 24, 48), 100
_SHIFTS = (1.0, 0.5, 0.0)
_JUDGED_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_MOST_JUDGED_ROWS = 1500
_CELLS_PER_BLOCK = 2**21


def read_levels(quantiles: ArrayLike) -> Array:
    levels = np.asarray(quantiles)
    if levels.dtype.kind not in "iuf" or levels.ndim > 1 or not levels.size:
        raise ValueError(f"quantiles must be a number or a list of them, not {quantiles!r:.60}.")
    for level in levels[~((levels >= 0) & (levels <= 1))].ravel():
        raise ValueError(f"A quantile must lie from 0 to 1, but one is {level}.")
    return levels.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Quantiles:
    trees: Sequence[Tree]
    # A row for each training row that some tree held out. A residual is a target less its
    # prediction by such trees.
    targets: Array
    residuals: Array
    weights: Array
    # Tree after tree: its held-out rows in the order of their leaves, and those leaves.
    rows: Array
    leaves: Array
    lengths: Array
    _windows: dict[int, list[Array]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        reached: Sequence[tuple[Array, Array]],
        targets: Array,
        residuals: Array,
        weights: Array,
    ) -> "Quantiles":
        """`reached` has each tree's held-out rows and their leaves. Other rows are dropped."""
        # Sorting one key is many times faster than a stable argsort.
        keys = np.concatenate([np.sort(own.astype(np.int64) << 32 | at) for at, own in reached])
        leaves, rows = keys >> 32, keys & (2**32 - 1)
        is_used = np.bincount(rows, minlength=len(targets)) > 0
        rows = (np.cumsum(is_used) - 1)[rows]
        lengths = np.array([len(own) for own, _ in reached], np.int64)
        kept = targets[is_used], residuals[is_used], weights[is_used].astype(np.float32)
        return cls(trees, *kept, rows.astype(np.int32), leaves.astype(np.int32), lengths)

    def predict(self, leaves: Array, means: Array, levels: Array) -> Array:
        """Given rows' leaves and predictions, return an array of rows by outputs by levels."""
        out = np.empty((*means.shape, len(levels)))
        for output, (count, shift) in enumerate(self.settings.tolist()):
            for part in self._blocks(len(leaves), int(count)):
                rows, weights = self._neighbours(leaves[part], int(count))
                values = self._values(rows, output, means[part, output], shift)
                out[part, output] = _weighted_quantiles(
                    values, weights, _count(rows, weights), levels
                )
        return out

    @cached_property
    def settings(self) -> Array:
        """For each output, the neighbours a tree and the shift that give the least pinball loss.

        Each held-out row is judged by its neighbours in the trees that held it out.
        """
        step = -(-len(self.targets) // _MOST_JUDGED_ROWS)
        judged, is_judged = np.arange(0, len(self.targets), step), self.rows % step == 0
        leaves = np.full((len(judged), len(self.trees)), -1)
        trees = np.repeat(np.arange(len(self.trees)), self.lengths)
        leaves[self.rows[is_judged] // step, trees[is_judged]] = self.leaves[is_judged]
        least = -(-_LEAST_NEIGHBOURS // len(self.trees))
        counts = sorted({max(count, least) for count in _NEIGHBOUR_COUNTS})
        losses = np.zeros((self.targets.shape[1], len(counts), len(_SHIFTS)))
        for c, count in enumerate(counts):
            for part in self._blocks(len(judged), count):
                losses[:, c] += self._losses(judged[part], leaves[part], count)
        best = losses.reshape(len(losses), -1).argmin(axis=1)
        return np.array(list(product(counts, _SHIFTS)))[best]

    def _losses(self, judged: Array, leaves: Array, count: int) -> Array:
        rows, weights = self._neighbours(leaves, count)
        weights[rows == judged[:, None]] = 0
        # Most trees grew on the row, so their empty places are dropped before the sorting.
        order = np.argsort(weights == 0, kind="stable")[
            :, : max((weights > 0).sum(axis=1).max(), 1)
        ]
        rows, weights = (np.take_along_axis(own, order, 1) for own in (rows, weights))
        sizes, losses = _count(rows, weights), np.empty((self.targets.shape[1], len(_SHIFTS)))
        for output, s in np.ndindex(losses.shape):
            truth = self.targets[judged, output]
            values = self._values(rows, output, truth - self.residuals[judged, output], _SHIFTS[s])
            errors = truth[:, None] - _weighted_quantiles(values, weights, sizes, _JUDGED_LEVELS)
            pinball = (errors * (_JUDGED_LEVELS - (errors < 0))).sum(axis=1)
            losses[output, s] = pinball @ (self.weights[judged] * weights.any(axis=1))
        return losses

    def _blocks(self, n_rows: int, count: int) -> list[slice]:
        step = max(_CELLS_PER_BLOCK // (count * len(self.trees)), 1)
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def _values(self, rows: Array, output: int, means: Array, shift: float) -> Array:
        """Move each neighbour's target by a share of the gap between the two predictions."""
        targets = self.targets[:, output]
        gaps = means[:, None] - (targets - self.residuals[:, output])[rows]
        return np.clip(targets[rows] + shift * gaps, targets.min(), targets.max())

    def _neighbours(self, leaves: Array, count: int) -> tuple[Array, Array]:
        """Return `count` rows from each tree, and their weights. A leaf of -1 gives none."""
        firsts, ends = starts(self.lengths)[:-1], starts(self.lengths)[1:]
        if count not in self._windows:
            each = zip(self.trees, np.split(self.leaves, ends[:-1]), strict=True)
            self._windows[count] = [_windows(TreeView(tree), own, count) for tree, own in each]
        offsets = [own[nodes] for own, nodes in zip(self._windows[count], leaves.T, strict=True)]
        places = (np.transpose(offsets) + firsts)[..., None] + np.arange(count)
        is_real = (places < ends[:, None]) & (leaves >= 0)[..., None]
        rows = self.rows[places * is_real].reshape(len(leaves), -1)
        return rows, self.weights[rows] * is_real.reshape(rows.shape)

    def pack(self) -> State:
        names = "targets", "residuals", "weights", "rows", "leaves", "lengths", "settings"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def unpack(cls, state: State, trees: Sequence[Tree], n_outputs: int) -> "Quantiles":
        targets = get_array(state, "targets", np.float64, None, n_outputs)
        residuals = get_array(state, "residuals", np.float64, *targets.shape)
        weights = get_array(state, "weights", np.float32, len(targets))
        rows = get_array(state, "rows", np.int32, None)
        leaves = get_array(state, "leaves", np.int32, len(rows))
        lengths = get_array(state, "lengths", np.int64, len(trees))
        settings = get_array(state, "settings", np.float64, n_outputs, 2)
        require(
            0 <= rows.min() <= rows.max() < len(targets)
            and 0 <= lengths.min() <= lengths.max() <= lengths.sum() == len(rows)
            and weights.min() > 0
            and 1 <= settings[:, 0].min() <= settings.max() <= 2**16,
            "its held-out rows are invalid",
        )
        quantiles = cls(trees, targets, residuals, weights, rows, leaves, lengths)
        vars(quantiles)["settings"] = settings
        return quantiles


def _windows(view: TreeView, leaves: Array, count: int) -> Array:
    """Return where each node's `count` neighbours start among the rows with these sorted leaves."""
    nodes = np.arange(view.tree.node_count)
    lows = np.searchsorted(leaves, nodes)
    highs = np.searchsorted(leaves, _follow(np.where(view.is_leaf, nodes, view.right)), "right")
    above = _follow(np.where(highs - lows < count, view.parents.clip(0), nodes))
    return np.maximum(np.minimum((lows + highs - count) // 2, highs[above] - count), lows[above])


def _follow(links: Array) -> Array:
    """Return where each chain of links ends, at one that links to itself."""
    while not np.array_equal(further := links[links], links):
        links = further
    return links


def _count(rows: Array, weights: Array) -> Array:
    """Return Kish's effective number of neighbours. Several trees may name the same one."""
    order = np.argsort(rows, axis=1)
    rows, weights = (np.take_along_axis(own, order, 1) for own in (rows, weights))
    is_first = np.diff(rows, axis=1, prepend=-1) != 0
    totals = np.add.reduceat(weights.ravel().astype(np.float64), np.flatnonzero(is_first))
    squares = np.bincount(np.nonzero(is_first)[0], totals**2, len(rows))
    return np.maximum(weights.sum(axis=1, dtype=np.float64) ** 2 / np.maximum(squares, 1e-300), 1)


def _weighted_quantiles(values: Array, weights: Array, counts: Array, levels: Array) -> Array:
    """A new value falls below the i-th of n with chance i / (n + 1), so levels move outwards."""
    order = np.argsort(np.where(weights > 0, values, np.inf), axis=1)
    totals = np.take_along_axis(weights, order, 1).cumsum(axis=1, dtype=np.float64)
    shares = np.clip((levels * (counts[:, None] + 1) - 0.5) / counts[:, None], 0, 1)
    places = np.column_stack(
        [(totals < own[:, None]).sum(axis=1) for own in shares.T * totals[:, -1]]
    )
    return np.take_along_axis(values, np.take_along_axis(order, places, 1), 1)
