"""Cuts the pixels of one class into parts, by a watershed.

Each summit of a *relief* starts a basin. Two basins are one part, unless the pass between them lies
well below the lower summit. That is a ratio, so it suits objects of any size.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._utils._typing import Array

P = dict(s=1.0, t=0.5, rs=1.0, ratio=0.9, least=0.1, w=0.0)


class Parts(NamedTuple):
    # For each pixel: 0, or the number of its part, and of its connected region.
    numbers: Array
    regions: Array
    # Each pixel's distance from the outside, in pixels of the finest axis.
    depths: Array


def split(chances: Array, insides: Array | None, ratios: tuple[float, ...]) -> Parts:
    """Take each pixel's probability of the class, and of being inside an object if that is known."""
    from skimage.morphology import local_maxima
    from skimage.segmentation import watershed

    def blur(values: Array, sigma: float) -> Array:
        return ndimage.gaussian_filter(values, np.divide(sigma, ratios), mode="nearest")

    all_around = np.ones((3,) * chances.ndim, bool)
    is_in = chances > P["t"]
    regions = ndimage.label(is_in, all_around)[0]
    if is_in.all() or not is_in.any():
        return Parts(regions, regions, np.ones(is_in.shape, np.float32))
    depths = ndimage.distance_transform_edt(is_in, ratios).astype(np.float32)
    relief = np.where(is_in, blur(depths if insides is None else insides, P["rs"]), -1)
    summits = ndimage.label(local_maxima(relief) & is_in, all_around)[0]
    basins = watershed(-relief, summits, connectivity=all_around, mask=is_in)
    return Parts(_merge_basins(basins, relief)[basins], regions, depths)


def _merge_basins(basins: Array, relief: Array) -> Array:
    """Return each basin's part. The highest passes are crossed first."""
    heights = np.zeros(basins.max() + 1)
    np.maximum.at(heights, basins.ravel(), relief.ravel().astype(np.float64))
    parents = list(range(len(heights)))

    def root_of(basin: int) -> int:
        while parents[basin] != basin:
            parents[basin] = basin = parents[parents[basin]]
        return basin

    for first, second, height in _find_passes(basins, relief):
        lower, higher = sorted(map(root_of, (first, second)), key=lambda root: heights[root])
        if height > P["ratio"] * heights[lower] or heights[lower] - height < P["least"]:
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
