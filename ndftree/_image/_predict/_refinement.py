"""Fills in the pixels between the lines of a coarse grid of predictions."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._core.pixels._upsample import upsample
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, crossings

# Takes places, and gives a row of probabilities for each.
Evaluate: TypeAlias = Callable[[Array], Array]


def enclose(tile: Window, steps: Sizes) -> Window:
    """Widen a tile to the grid's lines, which go on past the picture."""
    start = (at - at % step for at, step in zip(tile.start, steps, strict=True))
    stop = (at + -(at - 1) % step for at, step in zip(tile.stop, steps, strict=True))
    return Window(tuple(start), tuple(stop))


def _lines(window: Window, shape: Sizes, steps: Sizes) -> list[Array]:
    """Return the grid's lines along each axis. One past the picture repeats its edge."""
    spans = zip(*window, steps, shape, strict=True)
    return [np.minimum(np.arange(*span), length - 1) for *span, length in spans]


def on_grid(evaluate: Evaluate, lines: Sequence[Array]) -> Array:
    return evaluate(crossings(lines)).reshape(*map(len, lines), -1)


def refine_by_halves(
    evaluate: Evaluate, tile: Window, shape: Sizes, steps: Sizes, least_lead: float
) -> Array:
    """Halve the longest steps again and again, and return the tile's probabilities.

    A new point is interpolated, unless its label would lead by less than `least_lead` times the new
    step.
    """
    window = enclose(tile, steps)
    grid, step = on_grid(evaluate, _lines(window, shape, steps)), max(steps)
    while step := step // 2:
        grid, in_doubt = upsample(grid, [side > step for side in steps], least_lead * step)
        steps, points = tuple(min(side, step) for side in steps), np.nonzero(in_doubt)
        grid[points] = evaluate(np.array([*map(np.take, _lines(window, shape, steps), points)]))
    return grid[tile.relative_to(window.start).slices]


class _Between(NamedTuple):
    """For each pixel of an axis: the lines at or before it and at or after it, and its place."""

    before: Array
    after: Array
    share: Array

    @classmethod
    def of(cls, span: slice, lines: Array) -> "_Between":
        places = np.mgrid[span]
        before, after = np.searchsorted(lines, places, "right") - 1, np.searchsorted(lines, places)
        share = (places - lines[before]) / np.maximum(lines[after] - lines[before], 1)
        return cls(before, after, share.astype(np.float32))


def refine_cells(
    evaluate: Evaluate, tile: Window, shape: Sizes, steps: Sizes, with_probabilities: bool
) -> Array:
    """Predict all the pixels of each cell whose corners have different labels."""
    lines = _lines(enclose(tile, steps), shape, steps)
    grid, axes = on_grid(evaluate, lines), list(map(_Between.of, tile.slices, lines))
    corners = (
        _take(grid.argmax(axis=-1), corner) for corner in product(*(axis[:2] for axis in axes))
    )
    first, is_mixed = next(corners), np.zeros(tile.shape, bool)
    for other in corners:
        is_mixed |= other != first
    points = np.nonzero(is_mixed)
    exact = evaluate(np.add(points, np.transpose([tile.start])))
    out = _interpolate(grid, axes) if with_probabilities else first
    out[points] = exact if with_probabilities else exact.argmax(axis=1)
    return out


def _take(grid: Array, lines: Sequence[Array]) -> Array:
    for axis in reversed(range(len(lines))):
        grid = grid.take(lines[axis], axis)
    return grid


def _interpolate(grid: Array, axes: Sequence[_Between]) -> Array:
    for axis, (before, after, share) in reversed(list(enumerate(axes))):
        share = share.reshape(-1, *(1,) * (len(axes) - axis))
        grid = grid.take(before, axis) * (1 - share) + grid.take(after, axis) * share
    return grid
