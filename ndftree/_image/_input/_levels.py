"""A few grey levels that sum up how an image is exposed, whatever share of it its objects fill."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window
from ._pictures import Picture, coarse_grid

LOW, MIDDLE, SHOULDER, HIGH = range(4)
_LOW_QUANTILE = 0.01
# Of the bright pixels, each weighed by the square of its lead over the median and the noise.
_BRIGHT_QUANTILES = 0.15, 0.75
_GRAINS_OF_NOISE = 1.5
# The other differences between neighbours may be edges.
_SMOOTH_SHARE = 0.75
_MOST_HOT_PIXELS = 3
# A grid over a larger image would touch every chunk of its file, so only some blocks are read.
_MOST_PIXELS_FOR_ONE_GRID = 2**26
_BLOCKS_PER_SIDE, _BLOCK_SIDES = {2: 12, 3: 5}, {2: 8, 3: 7}


class GreyLevels(NamedTuple):
    """How one image is exposed. Each array has a last axis of channels."""

    # A row for each of LOW, MIDDLE, SHOULDER and HIGH.
    greys: Array
    # The usual difference between neighbouring pixels.
    grain: Array

    @classmethod
    def of(cls, pairs: Array) -> "GreyLevels":
        """Measure what `sample_pairs` returns."""
        if not pairs.shape[1]:
            return cls(np.zeros((4, pairs.shape[2])), np.zeros(pairs.shape[2]))
        greys, grains = zip(*map(_measure_channel, pairs.transpose(2, 0, 1)), strict=True)
        return cls(np.transpose(greys), np.array(grains))

    @property
    def contrast(self) -> Array:
        return self.greys[HIGH] - self.greys[LOW]


def sampling_grids(shape: Sizes) -> list[tuple[slice, ...]]:
    """Return the grids that `sample_pairs` reads. Each is followed by that of its neighbours."""
    ndim, has_neighbours = len(shape), shape[-1] > 1
    inner = (*shape[:-1], shape[-1] - has_neighbours)
    grids = [coarse_grid(Window.whole(inner))]
    if math.prod(shape) > _MOST_PIXELS_FOR_ONE_GRID:
        count, side = _BLOCKS_PER_SIDE[ndim], _BLOCK_SIDES[ndim]
        starts = [sorted({n * (2 * i + 1) // (2 * count) for i in range(count)}) for n in inner]
        blocks = (Window.whole((side,) * ndim).moved(start) for start in product(*starts))
        grids = [block.within(inner).slices for block in blocks]
    paired = []
    for *others, columns in grids:
        beside = slice(columns.start + has_neighbours, columns.stop + has_neighbours, columns.step)
        paired += [(*others, columns), (*others, beside)]
    return paired


def sample_pairs(picture: Picture) -> Array:
    """Return some finite pixels and their neighbours, with the shape (2, pixels, channels)."""
    grids = sampling_grids(picture.shape)
    parts = [np.asarray(picture.pixels[grid], np.float64).ravel() for grid in grids]
    pairs = np.array([np.concatenate(parts[0::2]), np.concatenate(parts[1::2])])
    pairs = pairs.reshape(2, -1, picture.n_channels)
    return pairs[:, np.isfinite(pairs).all(axis=(0, 2))]


def _measure_channel(pairs: Array) -> tuple[list[float], float]:
    # A blank around a scan does not count. Nor does the black of a clipped background.
    is_inner = (pairs != 0).any(axis=0)
    if is_inner.any():
        pairs = pairs[:, is_inner]
    values = np.sort(pairs[0])
    values = values[: max(len(values) - _MOST_HOT_PIXELS, 1)]
    low, middle = values[int(_LOW_QUANTILE * len(values))], values[len(values) // 2]
    bright = values[len(values) // 2 :]
    steps = np.sort(np.abs(pairs[0] - pairs[1]))
    grain = float(steps[: math.ceil(_SMOOTH_SHARE * len(steps))].mean())
    leads = np.maximum(bright - middle - _GRAINS_OF_NOISE * grain, 0)
    totals = np.cumsum((leads / (leads[-1] or 1)) ** 2)
    shoulder, high = bright[np.searchsorted(totals, np.multiply(_BRIGHT_QUANTILES, totals[-1]))]
    return [low, middle, shoulder, high], grain
