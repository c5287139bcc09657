"""The order in which an image is predicted: what is in view, and then outwards from there."""

from typing import TypeAlias

import numpy as np

from .._utils._typing import Array

Region: TypeAlias = tuple[slice, ...]

# A prediction cannot be cancelled within a region, so regions are kept small.
_BLOCK_SIDES = {2: (512, 512), 3: (32, 128, 128)}
# A slice needs the filters of all the slices around it, so it is best not cut into small parts.
_SLICE_SIDE = 512


def _bounds(region: Region) -> Array:
    return np.array([[span.start for span in region], [span.stop for span in region]])


def _cut(bounds: Array, sides: tuple[int, ...]) -> Array:
    """Return the start and stop of each part, in an array of shape (parts, 2, axes)."""
    counts = -((bounds[0] - bounds[1]) // sides)
    starts = bounds[0] + np.indices(counts).reshape(len(sides), -1).T * sides
    return np.stack([starts, np.minimum(starts + sides, bounds[1])], axis=1)


def _are_inside(parts: Array, bounds: Array) -> Array:
    return ((parts[:, 0] >= bounds[0]) & (parts[:, 1] <= bounds[1])).all(axis=1)


def _nearest_first(parts: Array, view: Region) -> Array:
    distances = np.square(parts.sum(axis=1) - _bounds(view).sum(axis=0)).sum(axis=1)
    return parts[distances.argsort(kind="stable")]


class Regions:
    """Keeps track of what one model has yet to predict. The view may move at any time."""

    def __init__(self, shape: tuple[int, ...], has_frames: bool = False) -> None:
        # No region spans two frames.
        frame = (1,) if has_frames else ()
        n_space_axes = len(shape) - len(frame)
        self._space = slice(-n_space_axes, None)
        self._sides = frame + _BLOCK_SIDES[n_space_axes]
        self._slice_sides = frame + (_SLICE_SIDE,) * n_space_axes
        self._blocks = _cut(np.array([[0] * len(shape), shape]), self._sides)
        self._n_blocks = len(self._blocks)
        self._finished: list[Array] = []

    @property
    def share_done(self) -> float:
        return 1 - len(self._blocks) / self._n_blocks

    def next_in_view(self, view: Region) -> Region | None:
        bounds = _bounds(view)
        is_slice = (bounds[1] - bounds[0])[self._space].min() == 1
        parts = _cut(bounds, self._slice_sides if is_slice else self._sides)
        for finished in self._finished:
            parts = parts[~_are_inside(parts, finished)]
        for start, stop in _nearest_first(parts, view):
            if ((self._blocks[:, 0] < stop) & (self._blocks[:, 1] > start)).all(axis=1).any():
                return tuple(map(slice, start.tolist(), stop.tolist()))
        return None

    def next_block(self, view: Region) -> Region | None:
        if not len(self._blocks):
            return None
        return tuple(map(slice, *_nearest_first(self._blocks, view)[0].tolist()))

    def finish(self, region: Region) -> None:
        self._finished.append(_bounds(region))
        self._blocks = self._blocks[~_are_inside(self._blocks, self._finished[-1])]
