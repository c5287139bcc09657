"""Predicts an image in tiles. The result does not depend on how it is tiled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from .._utils._sequences import Window, tiles
from .._utils._typing import Array
from ._cascade import Cascade, Integral, bounds
from ._pictures import Picture


class _Axis(NamedTuple):
    """The grid lines that surround a tile's rows or columns."""

    lines: Array
    # For each row or column: the lines at or before it and at or after it, and its place between.
    before: Array
    after: Array
    share: Array

    @classmethod
    def cover(cls, span: slice, length: int, step: int) -> "_Axis":
        places = np.mgrid[span]
        lines = np.arange(span.start - span.start % step, span.stop - 1 + step, step)
        lines = np.minimum(lines, length - 1)
        before, after = np.searchsorted(lines, places, "right") - 1, np.searchsorted(lines, places)
        share = (places - lines[before]) / np.maximum(lines[after] - lines[before], 1)
        return cls(lines, before, after, share.astype(np.float32))


@dataclass(frozen=True)
class Labeller:
    cascade: Cascade
    # Multiplies the forest's probabilities, to undo some of the sampling's balance.
    class_factors: Array
    grid_step: int
    n_threads: int

    def fill(
        self,
        picture: Picture,
        window: Window,
        classes: Array | None,
        out: Array | None = None,
        tile_size: int | None = None,
        report: Callable[[float], None] = lambda share: None,
    ) -> Array:
        """Write a window's labels tile by tile, or without `classes` its probabilities."""
        if out is None and classes is not None:
            out = np.empty(window.shape, classes.dtype)
        elif out is None:
            out = np.empty((*window.shape, self.cascade.n_classes), np.float32)
        parts = list(tiles(window.shape, tile_size or self.cascade.tile_side()))
        for done, part in enumerate(parts, 1):
            tile = Window(*map(add, part, 2 * window[:2]))
            result = self.predict(picture, tile, with_probabilities=classes is None)
            out[part.slices] = result if classes is None else classes[result]
            report(done / len(parts))
        return out

    def predict(self, picture: Picture, tile: Window, with_probabilities: bool) -> Array:
        """Return the pixels' probabilities, or the positions of their most probable classes."""
        down, across = (
            _Axis.cover(span, length, self.grid_step)
            for span, length in zip(tile.slices, picture.shape, strict=True)
        )
        integral, grid = self.predict_grid(picture, down.lines, across.lines)
        if self.grid_step == 1:
            return grid if with_probabilities else grid.argmax(axis=2)

        labels = grid.argmax(axis=2)
        first, *others = (
            labels[side][:, edge]
            for side in (down.before, down.after)
            for edge in (across.before, across.after)
        )
        rows, columns = np.nonzero(np.any([other != first for other in others], axis=0))
        exact = self._evaluate(integral, rows + tile.top, columns + tile.left)
        out = _interpolate(grid, down, across) if with_probabilities else first
        out[rows, columns] = exact if with_probabilities else exact.argmax(axis=1)
        return out

    def predict_grid(self, picture: Picture, rows: Array, columns: Array) -> tuple[Integral, Array]:
        """Return the probabilities where some rows and columns cross, after their integral."""
        last = len(self.cascade.stages) - 1
        stage, window = self.cascade.stages[last], bounds(rows, columns)
        integral = self.cascade.integral(last, stage, picture, window, self.n_threads)
        grid = self._evaluate(integral, np.repeat(rows, len(columns)), np.tile(columns, len(rows)))
        return integral, grid.reshape(len(rows), len(columns), -1)

    def _evaluate(self, integral: Integral, rows: Array, columns: Array) -> Array:
        last = len(self.cascade.stages) - 1
        votes = self.cascade.probabilities(last, integral, rows, columns, self.n_threads)
        if (self.class_factors != 1).any():
            votes *= self.class_factors
            votes /= reduce(np.add, votes.T)[:, None]  # in a fixed order, unlike NumPy's sum
        return votes


def _interpolate(grid: Array, down: _Axis, across: _Axis) -> Array:
    share = across.share[:, None]
    wide = grid[:, across.before] * (1 - share) + grid[:, across.after] * share
    share = down.share[:, None, None]
    return wide[down.before] * (1 - share) + wide[down.after] * share
