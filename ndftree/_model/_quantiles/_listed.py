"""The quantiles of regressors that were saved in format 3, which lists training targets.

A new row's neighbours are the held-out rows that share its leaf, or else the nearest node above it
that has enough. No fit makes these any more. The arithmetic is part of that format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.predict._predict import apply
from ..._format._state import State, get_array, require
from ..._utils._typing import Array
from ..._view import TreeView, starts

_CELLS_PER_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class ListedQuantiles:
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
    # For each output, the neighbours that a tree gives, and the shift of their targets.
    settings: Array
    _windows: dict[int, list[Array]] = field(default_factory=dict)

    def predict(self, source: FeatureSource, means: Array, levels: Array, n_threads: int) -> Array:
        """Given rows and their predictions, return an array of rows by outputs by levels."""
        leaves = np.empty((len(means), len(self.trees)), np.intp)
        apply(list(self.trees), source, leaves, n_threads)
        out = np.empty((*means.shape, len(levels)))
        for output, (count, shift) in enumerate(self.settings.tolist()):
            for part in self._blocks(len(leaves), int(count)):
                rows, weights = self._neighbours(leaves[part], int(count))
                values = self._values(rows, output, means[part, output], shift)
                out[part, output] = _weighted_quantiles(
                    values, weights, _count(rows, weights), levels
                )
        return out

    def _blocks(self, n_rows: int, count: int) -> list[slice]:
        step = max(_CELLS_PER_BLOCK // (count * len(self.trees)), 1)
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def _values(self, rows: Array, output: int, means: Array, shift: float) -> Array:
        """Move each neighbour's target by a share of the gap between the two predictions."""
        targets = self.targets[:, output]
        gaps = means[:, None] - (targets - self.residuals[:, output])[rows]
        return np.clip(targets[rows] + shift * gaps, targets.min(), targets.max())

    def _neighbours(self, leaves: Array, count: int) -> tuple[Array, Array]:
        """Return `count` rows from each tree, and their weights."""
        firsts, ends = starts(self.lengths)[:-1], starts(self.lengths)[1:]
        if count not in self._windows:
            each = zip(self.trees, np.split(self.leaves, ends[:-1]), strict=True)
            self._windows[count] = [_windows(TreeView(tree), held, count) for tree, held in each]
        offsets = [
            windows[nodes] for windows, nodes in zip(self._windows[count], leaves.T, strict=True)
        ]
        places = (np.transpose(offsets) + firsts)[..., None] + np.arange(count)
        is_real = places < ends[:, None]
        rows = self.rows[places * is_real].reshape(len(leaves), -1)
        return rows, self.weights[rows] * is_real.reshape(rows.shape)

    def pack(self) -> State:
        names = "targets", "residuals", "weights", "rows", "leaves", "lengths", "settings"
        return {"kind": "listed"} | {name: getattr(self, name) for name in names}

    @classmethod
    def unpack(
        cls, state: State, trees: Sequence[Tree], n_features: int, n_outputs: int
    ) -> "ListedQuantiles":
        require(trees, "its quantiles need a mean of trees")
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
        return cls(trees, targets, residuals, weights, rows, leaves, lengths, settings)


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
    rows, weights = np.take_along_axis(rows, order, 1), np.take_along_axis(weights, order, 1)
    is_first = np.diff(rows, axis=1, prepend=-1) != 0
    totals = np.add.reduceat(weights.ravel().astype(np.float64), np.flatnonzero(is_first))
    squares = np.bincount(np.nonzero(is_first)[0], totals**2, len(rows))
    return np.maximum(weights.sum(axis=1, dtype=np.float64) ** 2 / np.maximum(squares, 1e-300), 1)


def _weighted_quantiles(values: Array, weights: Array, counts: Array, levels: Array) -> Array:
    """Return each row's quantiles. A new value is below the i-th of n with chance i / (n + 1)."""
    order = np.argsort(np.where(weights > 0, values, np.inf), axis=1)
    totals = np.take_along_axis(weights, order, 1).cumsum(axis=1, dtype=np.float64)
    shares = np.clip((levels * (counts[:, None] + 1) - 0.5) / counts[:, None], 0, 1)
    places = np.column_stack(
        [(totals < wanted[:, None]).sum(axis=1) for wanted in shares.T * totals[:, -1]]
    )
    return np.take_along_axis(values, np.take_along_axis(order, places, 1), 1)
