"""Predicts an image in tiles. The result does not depend on how it is tiled."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, added, tiles
from .._cascade import Cascade
from .._features._pyramid import Channels, Pyramid
from .._input._pictures import Picture
from .._input._resampling import Resampling
from ._checkpoint import Checkpoint
from ._refinement import Evaluate, enclose, refine_by_halves, refine_cells

# A finer image gets larger tiles, so that their halos are no more work, up to this many times.
_MOST_TILE_GROWTH = 2


class Region(NamedTuple):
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
    # Its name in a checkpoint, and whether the array holds its result already.
    key: bytes = b""
    is_done: bool = False


@dataclass(frozen=True)
class Labeller:
    cascade: Cascade
    # Multiplies the forest's probabilities, to undo some of the sampling's balance.
    class_factors: Array
    grid_step: int
    # Above 0 the grid is refined by halves, and at 0 cell by cell.
    least_lead: float
    n_threads: int

    @property
    def steps(self) -> Sizes:
        return self.cascade.spacing.steps(self.grid_step)

    def fill(
        self,
        regions: Iterable[Region],
        classes: Array | None,
        tile_size: int | None = None,
        report: Callable[[float], None] = lambda done: None,
        checkpoint: Checkpoint | None = None,
    ) -> Iterator[Array]:
        """Yield each region's labels, or without `classes` its probabilities.

        The threads take a tile each. If there are too few, they share the tiles' pixels instead.
        """
        waiting = self._cut(regions, classes, tile_size)
        if checkpoint:
            waiting = map(partial(_look_up, checkpoint), waiting)
        first = list(islice(waiting, self.n_threads))

        def work(tile: _Tile) -> tuple[_Tile, Array | None]:
            if tile.is_done:
                return tile, None
            n_threads = self.n_threads // len(first)
            predict = self._predict_resampled if tile.picture.model_shape else self.predict
            result = predict(tile.picture, tile.place, classes is None, n_threads)
            return tile, result if classes is None else classes[result]

        done = 0.0
        for tile, result in map_in_threads(work, chain(first, waiting), len(first)):
            if result is not None:
                tile.out[tile.part.slices] = result
                if checkpoint:
                    checkpoint.add(tile.key, result.astype(tile.out.dtype, copy=False))
            report(done := done + tile.share)
            if tile.is_last:
                yield tile.out

    def _cut(
        self, regions: Iterable[Region], classes: Array | None, side: int | None
    ) -> Iterator[_Tile]:
        for picture, window, out in regions:
            if out is None and classes is not None:
                out = np.empty(window.shape, classes.dtype)
            elif out is None:
                out = np.empty((*window.shape, self.cascade.n_classes), np.float32)
            sides = (side,) * picture.ndim if side else self._tile_sides(picture)
            parts = list(tiles(window.shape, sides))
            for part in parts:
                place = part.moved(window.start)
                excerpt = picture.copied(self._extent(picture, place))
                yield _Tile(excerpt, place, out, part, 1 / len(parts), part is parts[-1])

    def _tile_sides(self, picture: Picture) -> Sizes:
        shape = picture.model_shape or picture.shape
        fineness = np.divide(picture.shape, shape).clip(max=_MOST_TILE_GROWTH)
        return tuple(np.ceil(fineness * self.cascade.tile_sides(shape)).astype(int).tolist())

    def _extent(self, picture: Picture, tile: Window) -> Window:
        """Return the pixels that can matter to a tile."""
        shape = picture.model_shape
        if shape is None:
            return self.cascade.extent(picture.shape, tile.grown(self.steps))
        predicted = Resampling(shape, picture.shape, tile.slices).source
        extent = self.cascade.extent(shape, predicted.grown(self.steps)).within(shape)
        return Resampling(picture.shape, shape, extent.slices).source

    def halo_of(self, picture: Picture) -> Sizes:
        """Return how far from a pixel a picture can matter to it, in its own pixels."""
        halo = added(self.cascade.halo, self.steps)
        if picture.model_shape is None:
            return halo
        fineness = np.divide(picture.shape, picture.model_shape)
        return tuple(np.ceil(np.add(halo, 2) * fineness + 2).astype(int).tolist())

    def _predict_resampled(
        self, picture: Picture, tile: Window, with_probabilities: bool, n_threads: int
    ) -> Array:
        """Predict at the model's pixel size, and bring the probabilities to the picture's."""
        resampled = picture.resampled()
        back = Resampling(resampled.shape, picture.shape, tile.slices)
        probabilities = back.apply(self.predict(resampled, back.source, True, n_threads))
        return probabilities if with_probabilities else probabilities.argmax(axis=-1)

    def predict(
        self, picture: Picture, tile: Window, with_probabilities: bool, n_threads: int
    ) -> Array:
        """Return the pixels' probabilities, or the positions of their most probable classes."""
        shape, steps = picture.shape, self.steps
        evaluate = self.prepare(picture, enclose(tile, steps).within(shape), n_threads)
        if self.least_lead or self.grid_step == 1:
            grid = refine_by_halves(evaluate, tile, shape, steps, self.least_lead)
            return grid if with_probabilities else grid.argmax(axis=-1)
        return refine_cells(evaluate, tile, shape, steps, with_probabilities)

    def prepare(self, picture: Picture, window: Window, n_threads: int) -> Evaluate:
        """Return what predicts any pixels of a window."""
        *earlier, last = self.cascade.stages
        read = self.cascade.prepare(len(earlier), last, picture, window, n_threads)
        return partial(self._evaluate, *read, n_threads)

    def _evaluate(self, pyramid: Pyramid, scores: Channels, n_threads: int, places: Array) -> Array:
        # In volumes, skipping trees costs more accuracy and saves less time.
        may_skip = self.least_lead > 0 and self.grid_step > 1 and len(places) == 2
        settle_by = self.class_factors if may_skip else None
        votes = self.cascade.stages[-1].predict(pyramid, places, None, n_threads, settle_by)
        head = self.cascade.head
        if head and head.power:
            votes = head.multiply(votes, scores.at(places))
        if (head and head.power) or (self.class_factors != 1).any():
            votes *= self.class_factors
            votes /= reduce(np.add, votes.T)[:, None]  # in a fixed order, unlike NumPy's sum
        return votes


def _look_up(checkpoint: Checkpoint, tile: _Tile) -> _Tile:
    key = checkpoint.key(tile.place, tile.out.shape, *tile.picture.contents())
    return tile._replace(key=key, is_done=checkpoint.has(key, tile.out, tile.part.slices))
