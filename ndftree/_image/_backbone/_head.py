"""The linear layer that turns a backbone's features into a channel for each class."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce

import numpy as np
from scipy import ndimage

from ..._core.pixels._boxes import quantize
from ..._utils._threads import map_in_threads, single_threaded_blas
from ..._utils._typing import Array
from ..._utils._windows import Window
from .._input._pictures import Picture
from ._embedding import Cache, Embedding

LEVELS_OF_CERTAINTY = 2**13
# Takes places, and gives each one's fold.
FoldMap = Callable[[Array], Array]

# Added to both probabilities in a product, so that neither alone rules a class out.
_LEAST_PROBABILITY = np.float32(1e-3)
# A cell's logits are noisy, so those of its neighbours are mixed in.
_SMOOTHING = (0.125, 0.75, 0.125)


@dataclass(frozen=True)
class Head:
    embedding: Embedding
    # Sets of weights: for prediction, and perhaps for each fold one that never saw it. A set has a
    # row for each feature and then the biases, and a column for each class.
    weights: Array
    # The forest's probabilities are multiplied by the head's to this power.
    power: float
    # A fit keeps the logits, which are far smaller than the features, for all its stages.
    kept: Cache = field(default_factory=partial(Cache, 0), compare=False)

    @cached_property
    def _factors(self) -> Array:
        shares = np.arange(LEVELS_OF_CERTAINTY + 1) / LEVELS_OF_CERTAINTY
        return ((shares + _LEAST_PROBABILITY) ** self.power).astype(np.float32)

    def multiply(self, votes: Array, levels: Array) -> Array:
        """Combine the forest's probabilities with the head's. They no longer sum to 1."""
        return (votes + _LEAST_PROBABILITY) * self._factors[levels]

    def levels(
        self, picture: Picture, window: Window, n_threads: int, folds: FoldMap | None = None
    ) -> Array:
        """Return a plane of each class's probability, over a window within the picture."""
        stored, stride = picture.as_stored(window), self.embedding.backbone.stride
        cells = self.embedding.cells(picture.shape, stored)
        sets = self._logits(picture, cells, n_threads)
        for axis in (-1, -2):
            sets = ndimage.correlate1d(sets, _SMOOTHING, axis, mode="nearest")
        logits, *by_fold = sets
        if folds and by_fold:
            centres = cells.centres(self.embedding.strides, picture.shape)
            if picture.is_mirrored:
                centres[-1] = picture.shape[-1] - 1 - centres[-1]
            logits = np.choose(folds(centres).reshape(cells.shape), by_fold)
        for axis in (-1, -2):
            before, share = between(np.mgrid[stored.slices[axis]], stride, cells, axis)
            steps = np.diff(logits, axis=axis, append=logits.take([-1], axis)).take(before, axis)
            steps *= share.reshape(-1, *(1,) * (-1 - axis))
            logits = logits.take(before, axis)
            logits += steps
        logits -= logits.max(axis=0)
        shares = np.exp(logits, out=logits).reshape(len(logits), -1)
        shares /= reduce(np.add, shares)  # in a fixed order, unlike NumPy's sum
        out = np.empty(logits.shape, np.int16)
        quantize(shares, 0.0, LEVELS_OF_CERTAINTY, out.reshape(shares.shape))
        return out[..., ::-1].copy() if picture.is_mirrored else out

    def _logits(self, picture: Picture, cells: Window, n_threads: int) -> Array:
        """Return the cells' logits, with the shape (sets of weights, classes, *cells)."""
        parts = self.embedding.parts(picture.shape, cells)
        whole = Window(parts[0].used.start, parts[-1].used.stop)
        out = np.empty((*self.weights.shape[::2], *whole.shape), np.float32)
        reads = (self.embedding.read(picture, part) for part in parts)
        with single_threaded_blas():
            by_part = map_in_threads(self._apply, reads, min(n_threads, len(parts)))
            for part, logits in zip(parts, by_part, strict=True):
                place = part.used.relative_to(whole.start)
                out[:, :, *place.slices] = logits.reshape(*logits.shape[:2], *place.shape)
        return out[:, :, *cells.relative_to(whole.start).slices]

    def _apply(self, read: tuple[bytes, Callable[[], Array]]) -> Array:
        key, features = read

        def compute() -> Array:
            rows = features().reshape(-1, self.embedding.backbone.width).astype(np.float32)
            return (rows @ self.weights[:, :-1] + self.weights[:, -1:]).swapaxes(1, 2)

        return self.kept.get(key, compute)


def between(pixels: Array, stride: int, cells: Window, axis: int) -> tuple[Array, Array]:
    """Return the cell whose centre comes before each pixel, and the share of the next cell."""
    before, share = np.divmod(2 * pixels + 1 - stride, 2 * stride)
    before, last = before - cells.start[axis], cells.shape[axis] - 1
    share = np.where((before < 0) | (before >= last), 0, share / (2 * stride))
    return before.clip(0, last), share.astype(np.float32)
