"""A soft forest's weights, and the pass of a block of rows through them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core._source import FeatureSource
from .._core.joint._dense import BLOCK_MULTIPLE, forward, read_block
from .._core.joint._soft import SoftTrees
from .._format._state import State, get, get_array, require
from .._utils._threads import single_threaded_blas
from .._utils._typing import Array
from ._member import Member
from ._tasks import Task

MAX_DEPTH = 30
_ROWS_PER_BLOCK = 256
# No sum of products can overflow float32 below this, and training stays far from it.
_GREATEST_GAIN = 1e30


@dataclass(frozen=True, eq=False)
class SoftForest(Member):
    """Hidden layers that all trees share, and full trees. A last column of weights is biases."""

    type_name = "soft_forest"

    # The encoded features that are read, and what is subtracted from them.
    features: Array
    means: Array
    # Each has shape (units, inputs + 1).
    layers: tuple[Array, ...]
    # The last layer's units that each tree reads, with shape (trees, inputs).
    indices: Array
    # (trees, splits, inputs + 1). Split i has the children 2i + 1, where its sigmoid leads, and
    # 2i + 2.
    splits: Array
    # (trees, leaves, classes)
    leaves: Array
    # Whether a row takes only its likeliest path. The estimator's `routing` sets it.
    is_hard: bool = False
    # The rows that it was trained on, and the loss on those and on any others after each epoch.
    n_samples: int = 1
    loss_curve: Sequence[float] = ()
    validation_loss_curve: Sequence[float] = ()

    @property
    def depth(self) -> int:
        return self.splits.shape[1].bit_length()

    @property
    def widths(self) -> list[int]:
        return [len(self.features), *map(len, self.layers)]

    @property
    def is_constant(self) -> bool:
        return not self.splits.any()

    def is_bounded(self) -> bool:
        with np.errstate(over="ignore", invalid="ignore"):
            matrices = *self.layers, self.splits
            gains = [np.abs(matrix).sum(axis=-1).max() + 1.0 for matrix in matrices]
            bound = np.prod(gains, dtype=np.float64) * (np.abs(self.means).max() + 1.0)
            return bool(bound < _GREATEST_GAIN)

    def write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        runner = Runner(self, min(len(out), _ROWS_PER_BLOCK), n_threads)
        with single_threaded_blas():
            for part, rows in runner.batches(np.arange(len(out))):
                sums = runner.trees.predict(runner.run_layers(source, rows), self.is_hard)
                out[part] = sums[: part.stop - part.start]
        out /= out.sum(axis=1, keepdims=True)

    def pack(self) -> State:
        return {
            "features": self.features,
            "means": self.means,
            "layers": list(self.layers),
            "indices": self.indices,
            "splits": self.splits,
            "leaves": self.leaves,
            "n_samples": self.n_samples,
            "loss_curve": np.array(self.loss_curve, np.float64),
            "validation_loss_curve": np.array(self.validation_loss_curve, np.float64),
        }

    @classmethod
    def unpack(cls, state: State, task: Task, n_features: int, n_scores: int) -> Self:
        require(not task.has_values, "its outputs are invalid")
        features = get_array(state, "features", np.int32, None)
        require(0 <= features.min() <= features.max() < n_features, "a feature is out of range")
        width, layers = len(features), []
        for layer in get(state, "layers", list):
            layers.append(get_array({"layer": layer}, "layer", np.float32, None, width + 1))
            width = len(layer)
        indices = get_array(state, "indices", np.int32, None, None)
        require(0 <= indices.min() <= indices.max() < width, "a tree's input is out of range")
        splits = get_array(state, "splits", np.float32, len(indices), None, indices.shape[1] + 1)
        n_leaves = splits.shape[1] + 1
        require(n_leaves > 1 and n_leaves.bit_count() == 1, "its trees are not full")
        leaves = get_array(state, "leaves", np.float32, len(indices), n_leaves, n_scores)
        sums = leaves.sum(axis=2, dtype=np.float64)
        require(leaves.min() >= 0 and np.abs(sums - 1).max() < 0.5, "a leaf is no distribution")
        means = get_array(state, "means", np.float32, len(features))
        n_samples = get(state, "n_samples", int)
        require(0 < n_samples < 2**31, "its number of samples is out of range")
        names = "loss_curve", "validation_loss_curve"
        curves = {name: get_array(state, name, np.float64, None).tolist() for name in names}
        weights = features, means, tuple(layers), indices, splits, leaves
        forest = cls(*weights, n_samples=n_samples, **curves)
        require(forest.is_bounded(), "its weights are too large")
        return forest


class Runner:
    """The memory for running one batch after another. It grows with the batch alone."""

    def __init__(self, forest: SoftForest, batch_size: int, n_threads: int) -> None:
        self.forest, self.batch_size, self.n_threads = forest, batch_size, n_threads
        self.width = batch_size + -batch_size % BLOCK_MULTIPLE
        self.blocks = [np.ones((size + 1, self.width), np.float32) for size in forest.widths]
        children = np.arange(1, 2 * forest.splits.shape[1] + 1, dtype=np.int32).reshape(-1, 2)
        ones = np.full((len(forest.indices), 1), forest.widths[-1], np.int32)
        indices = np.hstack([forest.indices, ones])
        splits, leaves = forest.splits, forest.leaves
        self.trees = SoftTrees(children, indices, splits, leaves, self.width, n_threads)

    def batches(self, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Yield each batch's place in `rows`, and its rows with the first repeated to the width."""
        for start in range(0, len(rows), self.batch_size):
            batch = rows[start : start + self.batch_size]
            padded = np.full(self.width, batch[0], np.int32)
            padded[: len(batch)] = batch
            yield slice(start, start + len(batch)), padded

    def run_layers(self, source: FeatureSource, rows: Array, noise: Array | None = None) -> Array:
        """Return the block that the trees read."""
        forest, blocks = self.forest, self.blocks
        read_block(source, forest.features, forest.means, rows, noise, blocks[0], self.n_threads)
        for layer, inputs, outputs in zip(forest.layers, blocks, blocks[1:], strict=False):
            forward(layer, inputs, outputs, self.n_threads)
        return blocks[-1]
