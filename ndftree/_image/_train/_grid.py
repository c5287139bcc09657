"""Chooses how coarse a grid of predictions the training images allow."""

from collections.abc import Iterator
from itertools import groupby, product

import numpy as np

from ..._utils._sequences import read_mask, spread
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, added, tiles
from .._input._pictures import Picture
from .._predict._labelling import Labeller
from .._predict._refinement import enclose, on_grid, refine_by_halves
from ._drawing import TrainingImages

# Between the grid's points, a label is in doubt if its probability leads by less than this for
# each pixel of distance.
LEAST_LEAD = 0.07

_STEPS = (1, 2, 4)
_PIXELS_PER_TILE = {2: 160**2, 3: 40**3}
_N_SPREAD_TILES, _MOST_THIN_TILES = 6, 10
# Of the mean Jaccard score, and of any class's that has enough pixels to judge it.
_MOST_MEAN_LOSS, _MOST_CLASS_LOSS, _LEAST_PIXELS = 0.003, 0.02, 50
# Of a class with fewer pixels in the tiles, the grid must miss less than this in all the masks.
_MOST_MISSED_SHARE = 0.01

# An image's number, and a window in it.
ImageTile = tuple[int, Window]


def choose_grid_step(training: TrainingImages, labeller: Labeller) -> int:
    """Return the largest step that labels some tiles about as well as predicting every pixel."""
    classes = training.counted.classes
    chosen, missed = _choose_tiles(training)
    each_steps = list(map(training.spacing.steps, _STEPS))
    margin = added(labeller.cascade.halo, each_steps[-1])

    def load() -> Iterator[tuple[Picture, Window, Array]]:
        for index, places in groupby(chosen, lambda place: place[0]):
            picture, mask = training.load(index)
            for _, tile in places:
                yield picture.copied(tile.grown(margin)), tile, np.array(mask[tile.slices])

    def count(item: tuple[Picture, Window, Array]) -> list[Array]:
        picture, tile, mask = item
        window = enclose(tile, each_steps[-1]).within(picture.shape)
        exact = on_grid(labeller.prepare(picture, window, 1), list(map(np.arange, *window)))

        def look_up(places: Array) -> Array:
            return exact[*(places - np.transpose([window.start]))]

        grids = (
            refine_by_halves(look_up, tile, picture.shape, steps, labeller.least_lead)
            for steps in each_steps
        )
        return [_count(mask, grid.argmax(axis=-1), classes) for grid in grids]

    counts = np.sum(list(map_in_threads(count, load(), labeller.n_threads)), axis=0)
    is_judged = counts[0, 1] >= _LEAST_PIXELS
    if (missed[~is_judged] >= _MOST_MISSED_SHARE).any():
        return 1
    hits, sizes, said = np.moveaxis(counts[..., is_judged], 1, 0)
    scores = hits / (sizes + said - hits)
    losses = scores[0] - scores
    is_safe = losses.sum(axis=1) <= _MOST_MEAN_LOSS * losses.shape[1]
    is_safe &= (losses <= _MOST_CLASS_LOSS).all(axis=1)
    return _STEPS[np.cumprod(is_safe).sum() - 1]


def _count(mask: Array, positions: Array, classes: Array) -> Array:
    """Count for each class the pixels that rightly get it, that have it, and that get it."""
    is_labelled = np.isin(mask, classes)
    truth, said = np.searchsorted(classes, mask[is_labelled]), positions[is_labelled]
    parts = truth[truth == said], truth, said
    return np.array([np.bincount(part, minlength=len(classes)) for part in parts])


def _choose_tiles(training: TrainingImages) -> tuple[list[ImageTile], Array]:
    """Return tiles from all over, and those in which the grid misses most of each class.

    Also return the share of each class that the coarsest grid misses in all the masks.
    """
    counted, spacing = training.counted, training.spacing
    places, missed = [], []
    sides, steps = spacing.sides(_PIXELS_PER_TILE[spacing.ndim]), spacing.steps(_STEPS[-1])
    for index, patches in groupby(counted.patches, lambda patch: patch.image):
        mask = read_mask(training.masks, index, spacing.ndim)
        for patch in patches:
            for part in tiles(patch.window.shape, sides):
                tile = part.moved(patch.window.start)
                places.append((index, tile))
                labels = np.asarray(mask[tile.slices])
                missed.append(_count_missed(labels, counted.classes, steps))
    shares = np.sum(missed, axis=0) / np.maximum(counted.totals, 1)
    thinnest = np.argsort(-shares, kind="stable")[:_MOST_THIN_TILES]
    worst = np.argmax(missed, axis=0)[thinnest[shares[thinnest] > 0]]
    return sorted({*spread(places, _N_SPREAD_TILES), *(places[at] for at in worst)}), shares


def _count_missed(mask: Array, classes: Array, steps: Sizes) -> Array:
    """Count each class's pixels whose class is at none of the corners of their cell of the grid."""
    grid = mask[tuple(slice(None, None, step) for step in steps)]
    for axis, step in enumerate(steps):
        grid = grid.repeat(step, axis)
    ends = [(0, step) if step > 1 else (0,) for step in steps]
    whole = Window.whole([n - pair[-1] for n, pair in zip(grid.shape, ends, strict=True)])
    inner, is_missed = mask[whole.slices], np.ones(whole.shape, bool)
    for corner in product(*ends):
        is_missed &= inner != grid[whole.moved(corner).slices]
    labels = inner[is_missed]
    places = np.searchsorted(classes, labels[np.isin(labels, classes)])
    return np.bincount(places, minlength=len(classes))
