"""Predicts an image in tiles. The result does not depend on how it is tiled."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from .._core._upsample import upsample
from .._utils._sequences import Window, tiles
from .._utils._threads import map_in_threads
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


class Request(NamedTuple):
    """A window to predict, and perhaps an array of its size to write to."""

    picture: Picture
    window: Window
    out: Array | None = None


class _Tile(NamedTuple):
    picture: Picture
    place: Window
    # Its result goes to a part of an array.
    out: Array
    part: Window
    share: float
    is_last: bool


@dataclass(frozen=True)
class Labeller:
    cascade: Cascade
    # Multiplies the forest's probabilities, to undo some of the sampling's balance.
    class_factors: Array
    grid_step: int
    # Above 0, the step is halved again and again. A new point is interpolated, unless its label
    # would lead by less than this times the new step.
    # At 0, all pixels are predicted whose cell of the grid has different labels at its corners.
    least_lead: float
    n_threads: int

    def fill(
        self,
        requests: Iterable[Request],
        classes: Array | None,
        tile_size: int | None = None,
        report: Callable[[float], None] = lambda done: None,
    ) -> Iterator[Array]:
        """Yield each request's labels, or without `classes` its probabilities.

        The threads take a tile each. If there are too few, they share the tiles' pixels instead.
        """
        waiting = self._cut(requests, classes, tile_size or self.cascade.tile_side())
        first = list(islice(waiting, self.n_threads))

        def work(tile: _Tile) -> tuple[_Tile, Array]:
            n_threads = self.n_threads // len(first)
            result = self.predict(tile.picture, tile.place, classes is None, n_threads)
            return tile, result if classes is None else classes[result]

        done = 0.0
        for tile, result in map_in_threads(work, chain(first, waiting), len(first)):
            tile.out[tile.part.slices] = result
            report(done := done + tile.share)
            if tile.is_last:
                yield tile.out

    def _cut(
        self, requests: Iterable[Request], classes: Array | None, side: int
    ) -> Iterator[_Tile]:
        for picture, window, out in requests:
            if out is None and classes is not None:
                out = np.empty(window.shape, classes.dtype)
            elif out is None:
                out = np.empty((*window.shape, self.cascade.n_classes), np.float32)
            parts = list(tiles(window.shape, side))
            for part in parts:
                place = part.moved(*window[:2])
                own = picture.copied(place.grown(self.cascade.halo + self.grid_step))
                yield _Tile(own, place, out, part, 1 / len(parts), part is parts[-1])

    def predict(
        self, picture: Picture, tile: Window, with_probabilities: bool, n_threads: int
    ) -> Array:
        """Return the pixels' probabilities, or the positions of their most probable classes."""
        if self.least_lead or self.grid_step == 1:
            grid = self._refine_by_halves(picture, tile, n_threads)
            return grid if with_probabilities else grid.argmax(axis=2)
        return self._refine_cells(picture, tile, with_probabilities, n_threads)

    def _refine_by_halves(self, picture: Picture, tile: Window, n_threads: int) -> Array:
        """The grid goes on past the picture, where it repeats the last row and column."""
        step = self.grid_step
        top, left = (start - start % step for start in tile[:2])

        def lines(step: int) -> list[Array]:
            ends = (end - 1 + -(end - 1) % self.grid_step for end in tile[2:])
            spans = zip((top, left), ends, picture.shape, strict=True)
            return [np.minimum(np.arange(a, b + 1, step), length - 1) for a, b, length in spans]

        rows, columns = lines(step)
        integral, grid = self.predict_grid(picture, rows, columns, n_threads)
        while step := step // 2:
            rows, columns = lines(step)
            grid, in_doubt = upsample(grid, self.least_lead * step)
            down, across = np.nonzero(in_doubt)
            grid[down, across] = self._evaluate(integral, rows[down], columns[across], n_threads)
        return grid[tile.moved(-top, -left).slices]

    def _refine_cells(
        self, picture: Picture, tile: Window, with_probabilities: bool, n_threads: int
    ) -> Array:
        down, across = (
            _Axis.cover(span, length, self.grid_step)
            for span, length in zip(tile.slices, picture.shape, strict=True)
        )
        integral, grid = self.predict_grid(picture, down.lines, across.lines, n_threads)
        labels = grid.argmax(axis=2)
        first, *others = (
            labels[side][:, edge]
            for side in (down.before, down.after)
            for edge in (across.before, across.after)
        )
        rows, columns = np.nonzero(np.any([other != first for other in others], axis=0))
        exact = self._evaluate(integral, rows + tile.top, columns + tile.left, n_threads)
        out = _interpolate(grid, down, across) if with_probabilities else first
        out[rows, columns] = exact if with_probabilities else exact.argmax(axis=1)
        return out

    def predict_grid(
        self, picture: Picture, rows: Array, columns: Array, n_threads: int
    ) -> tuple[Integral, Array]:
        """Return the probabilities where some rows and columns cross, after their integral."""
        last = len(self.cascade.stages) - 1
        stage, window = self.cascade.stages[last], bounds(rows, columns)
        integral = self.cascade.integral(last, stage, picture, window, n_threads)
        every = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
        grid = self._evaluate(integral, *every, n_threads)
        return integral, grid.reshape(len(rows), len(columns), -1)

    def _evaluate(self, integral: Integral, rows: Array, columns: Array, n_threads: int) -> Array:
        last = len(self.cascade.stages) - 1
        votes = self.cascade.probabilities(last, integral, rows, columns, n_threads)
        if (self.class_factors != 1).any():
            votes *= self.class_factors
            votes /= reduce(np.add, votes.T)[:, None]  # in a fixed order, unlike NumPy's sum
        return votes


def _interpolate(grid: Array, down: _Axis, across: _Axis) -> Array:
    share = across.share[:, None]
    wide = grid[:, across.before] * (1 - share) + grid[:, across.after] * share
    share = down.share[:, None, None]
    return wide[down.before] * (1 - share) + wide[down.after] * share
