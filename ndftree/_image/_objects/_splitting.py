"""Cuts the pixels of one class into parts, by a watershed.

Each summit of a *relief* starts a basin. Two basins are one part, unless the pass between them lies
well below the lower summit. That is a ratio, so it suits objects of any size.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._utils._typing import Array

# In pixels of the finest axis.
_BLUR_OF_CHANCES, _BLUR_OF_RELIEF = 1.0, 1.5
# Blurring mends ragged rims, but must not wipe out a thin line or a narrow gap.
_SURE_IN, _SURE_OUT = 0.6, 0.1
_MOST_HOLE_PIXELS = 1000
# The most that a pass between two objects may have of the lower summit's height.
_PASS_OF_DEPTHS, _PASS_OF_LAYERS = 0.88, 0.8
# A smaller drop from a summit is noise.
_LEAST_DROP = 0.05


class Parts(NamedTuple):
    # For each pixel: 0, or the number of its part.
    numbers: Array
    # Its distance from the outside, if that was measured.
    depths: Array | float = 1.0
    # The `measure_thinness` of its connected region, likewise.
    thinness: Array | float = 0.0


def measure_thinness(sizes: Array, depths: Array, ratios: tuple[float, ...]) -> Array:
    """Return the size of some shapes over that of the largest ball within each."""
    balls = (np.pi if len(ratios) == 2 else 4 * np.pi / 3) * depths ** len(ratios)
    return sizes * np.prod(ratios) / balls


def connect(chances: Array) -> Parts:
    """Return the connected regions. Pixels that share a corner touch."""
    return Parts(_label(chances > 0.5))


def split_by_shape(chances: Array, ratios: tuple[float, ...]) -> Parts:
    """Cut at necks, given each pixel's probability of the class."""
    is_in = _find_pixels(chances, ratios)
    if is_in.all():  # there is no outside to measure from
        return Parts(is_in.astype(np.int32), max(is_in.shape))
    depths = ndimage.distance_transform_edt(is_in, ratios).astype(np.float32)
    regions = _label(is_in)
    deepest = np.ones(regions.max() + 1, np.float32)
    np.maximum.at(deepest, regions[is_in], depths[is_in])
    thinness = measure_thinness(np.bincount(regions.ravel()), deepest, ratios).astype(np.float32)
    return Parts(_split(is_in, depths, ratios, _PASS_OF_DEPTHS), depths, thinness[regions])


def split_by_layers(chances: Array, depths: Array, ratios: tuple[float, ...]) -> Parts:
    """Cut at borders, given also each pixel's learned depth in its object."""
    return Parts(_split(_find_pixels(chances, ratios), depths, ratios, _PASS_OF_LAYERS))


def _label(is_in: Array) -> Array:
    return ndimage.label(is_in, np.ones((3,) * is_in.ndim))[0]


def _blur(values: Array, sigma: float, ratios: tuple[float, ...]) -> Array:
    return ndimage.gaussian_filter(values, np.divide(sigma, ratios), mode="nearest")


def _find_pixels(chances: Array, ratios: tuple[float, ...]) -> Array:
    is_blurred_in = _blur(chances, _BLUR_OF_CHANCES, ratios) > 0.5
    is_in = (is_blurred_in & (chances > _SURE_OUT)) | (chances > _SURE_IN)
    # A hole in a dim object would cut it up. The gap between several objects is a sure background.
    gaps = ndimage.label(~is_in)[0]
    is_hole = np.bincount(gaps.ravel()) < _MOST_HOLE_PIXELS
    is_hole[gaps[chances <= _SURE_OUT]] = False
    return is_in | is_hole[gaps]


def _split(is_in: Array, heights: Array, ratios: tuple[float, ...], most_pass: float) -> Array:
    from skimage.morphology import local_maxima
    from skimage.segmentation import watershed

    relief = np.where(is_in, _blur(heights, _BLUR_OF_RELIEF, ratios), -1)
    summits = _label(local_maxima(relief) & is_in)
    if not summits.any():  # all is level
        return is_in.astype(np.int32)
    basins = watershed(-relief, summits, connectivity=is_in.ndim, mask=is_in)
    return _merge_basins(basins, relief, most_pass)[basins]


def _merge_basins(basins: Array, relief: Array, most_pass: float) -> Array:
    """Return each basin's part. The highest passes are crossed first."""
    heights = np.zeros(basins.max() + 1)
    np.maximum.at(heights, basins.ravel(), relief.ravel().astype(np.float64))
    parents = list(range(len(heights)))

    def root_of(basin: int) -> int:
        while parents[basin] != basin:
            parents[basin] = parents[parents[basin]]
            basin = parents[basin]
        return basin

    for first, second, height in _find_passes(basins, relief):
        lower, higher = sorted(map(root_of, (first, second)), key=lambda root: heights[root])
        if height > min(most_pass * heights[lower], heights[lower] - _LEAST_DROP):
            parents[lower] = higher
    return np.array(list(map(root_of, range(len(heights)))), np.int32)


def _find_passes(basins: Array, relief: Array) -> list[tuple[int, int, float]]:
    """Return each pair of basins that share a side, and their highest pass, from the top down."""
    pairs, heights = [], []
    for axis in range(basins.ndim):
        numbers, values = np.moveaxis(basins, axis, 0), np.moveaxis(relief, axis, 0)
        meet = (numbers[:-1] != numbers[1:]) & (numbers[:-1] > 0) & (numbers[1:] > 0)
        pairs.append(np.sort([numbers[:-1][meet], numbers[1:][meet]], axis=0))
        heights.append(np.minimum(values[:-1][meet], values[1:][meet]))
    (firsts, seconds), levels = np.hstack(pairs), np.hstack(heights)
    order = np.argsort(-levels, kind="stable")
    keys = (firsts.astype(np.int64) << 32 | seconds)[order]
    tops = order[np.sort(np.unique(keys, return_index=True)[1])]
    return list(zip(*(part[tops].tolist() for part in (firsts, seconds, levels)), strict=True))
