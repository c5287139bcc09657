"""Gradient descent on a soft forest's splits, and the fixed-point update of its leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._core._source import FeatureSource
from ..._core.joint._dense import adam, backward
from ..._model._soft import Runner, SoftForest
from ..._utils._adam import adam_step, rate_share
from ..._utils._typing import Array

# The update is multiplicative, so a share that reached zero could never recover.
LEAST_SHARE = 1e-6
_NOISE_OFFSETS = 2**18


@dataclass(frozen=True)
class DescentSettings:
    """The settings of gradient descent."""

    n_epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    input_noise: float


def _views(flat: Array, like: list[Array]) -> list[Array]:
    parts = np.split(flat, np.cumsum([array.size for array in like[:-1]], dtype=np.intp))
    return [part.reshape(array.shape) for part, array in zip(parts, like, strict=True)]


class SoftTrainer:
    """Changes its own copy of a forest, `forest`, in place."""

    def __init__(
        self,
        forest: SoftForest,
        source: FeatureSource,
        labels: Array,
        weights: Array,
        descent: DescentSettings,
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        self.source, self.labels, self.weights = source, labels, weights.astype(np.float32)
        self.descent, self.rng, self.n_threads, self.n_steps = descent, rng, n_threads, 0
        trained = [*forest.layers, forest.splits]
        self.parameters = np.concatenate([array.ravel() for array in trained])
        self.gradient = np.zeros_like(self.parameters)
        self.moments = np.zeros((2, len(self.parameters)), np.float32)
        *layers, splits = _views(self.parameters, trained)
        *self.layer_gradients, self.split_gradient = _views(self.gradient, trained)
        leaves = forest.leaves.copy()
        self.forest = replace(forest, layers=tuple(layers), splits=splits, leaves=leaves)
        self.runner = Runner(self.forest, descent.batch_size, n_threads)
        self.slopes = [None, *map(np.zeros_like, self.runner.blocks[1:])]
        # Each batch takes a stretch of this, which is far cheaper than drawing its own.
        self.noise = rng.standard_normal(self.runner.blocks[0].size + _NOISE_OFFSETS, np.float32)
        self.noise *= descent.input_noise

    def _batches(self, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        for part, padded in self.runner.batches(rows):
            weights = self.weights[padded]
            weights[part.stop - part.start :] = 0
            yield padded, self.labels[padded], weights

    def differentiate(self, rows: Array, labels: Array, weights: Array) -> None:
        """Fill `gradient` with that of the log loss, summed over the rows and the trees."""
        noise = self.noise[self.rng.integers(_NOISE_OFFSETS) :]
        blocks, slopes = self.runner.blocks, self.slopes
        last = self.runner.run_layers(self.source, rows, noise)
        self.runner.trees.differentiate(last, labels, weights, self.split_gradient, slopes[-1])
        for at in reversed(range(len(self.forest.layers))):
            layer, gradient = self.forest.layers[at], self.layer_gradients[at]
            inputs, outputs = blocks[at : at + 2]
            backward(layer, inputs, outputs, slopes[at + 1], gradient, slopes[at], self.n_threads)

    def descend(self, rows: Array, report: Callable[[float], None] = lambda epochs: None) -> None:
        """Take a step for each batch of one epoch."""
        descent = self.descent
        per_epoch = -(-len(rows) // descent.batch_size)
        for batch in self._batches(self.rng.permutation(rows)):
            self.differentiate(*batch)
            self.n_steps += 1
            share = rate_share((self.n_steps - 0.5) / (per_epoch * descent.n_epochs))
            step = adam_step(self.n_steps, descent.learning_rate * share, descent.weight_decay)
            adam(step, self.gradient, self.moments, self.parameters, self.n_threads)
            report(self.n_steps / per_epoch)

    def update_leaves(self, rows: Array) -> float:
        """Make one fixed-point update, and return the trees' mean log loss before it."""
        leaves = self.forest.leaves
        sums, losses = np.zeros(leaves.shape), np.zeros(len(leaves))
        for padded, labels, weights in self._batches(rows):
            block = self.runner.run_layers(self.source, padded)
            self.runner.trees.count(block, labels, weights, sums, losses)
        sums *= leaves
        totals = sums.sum(axis=2)
        is_reached = totals > 0
        leaves[is_reached] = np.maximum(sums[is_reached] / totals[is_reached, None], LEAST_SHARE)
        return float(losses.mean() / self.weights[rows].sum(dtype=np.float64))
