"""Chooses how coarse a grid of predictions the training images allow."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from .._utils._sequences import Window, read_mask, spread, tiles
from .._utils._threads import map_in_threads
from .._utils._typing import Array
from ._drawing import TrainingImages
from ._labelling import Labeller
from ._pictures import Picture

# Between the grid's points, a label is in doubt if its probability leads by less than this for
# each pixel of distance.
LEAST_LEAD = 0.07

_STEPS = (1, 2, 4)
_TILE_SIDE = 160
_N_SPREAD_TILES, _MOST_THIN_TILES = 6, 10
# Of the mean Jaccard score, and of any class's that has enough pixels to judge it.
_MOST_MEAN_LOSS, _MOST_CLASS_LOSS, _LEAST_PIXELS = 0.003, 0.02, 50

# An image's number, and a window in it.
Place = tuple[int, Window]


def choose_grid_step(training: TrainingImages, labeller: Labeller) -> int:
    """Return the largest step that labels some tiles about as well as predicting every pixel."""
    classes = training.counted.classes

    def load() -> Iterator[tuple[Picture, Window, Array]]:
        for index, places in groupby(_choose_tiles(training), lambda place: place[0]):
            picture, mask = training.load(index)
            yield from ((picture, tile, np.asarray(mask[tile.slices])) for _, tile in places)

    def count(item: tuple[Picture, Window, Array]) -> list[Array]:
        picture, tile, mask = item
        each = (replace(labeller, grid_step=step) for step in _STEPS)
        return [_count(mask, own.predict(picture, tile, False, 1), classes) for own in each]

    counts = np.sum(list(map_in_threads(count, load(), labeller.n_threads)), axis=0)
    hits, sizes, said = np.moveaxis(counts[..., counts[0, 1] >= _LEAST_PIXELS], 1, 0)
    scores = hits / (sizes + said - hits)
    losses = scores[0] - scores
    is_safe = (losses.sum(axis=1) <= _MOST_MEAN_LOSS * losses.shape[1]) & (
        losses <= _MOST_CLASS_LOSS
    ).all(axis=1)
    return _STEPS[np.cumprod(is_safe).sum() - 1]


def _count(mask: Array, positions: Array, classes: Array) -> Array:
    """For each class: the pixels that are rightly given it, that have it, and that are given it."""
    is_labelled = np.isin(mask, classes)
    truth, said = np.searchsorted(classes, mask[is_labelled]), positions[is_labelled]
    parts = truth[truth == said], truth, said
    return np.array([np.bincount(own, minlength=len(classes)) for own in parts])


def _choose_tiles(training: TrainingImages) -> list[Place]:
    """Return tiles from all over, and those in which the grid misses most of each class."""
    counted, places, missed = training.counted, [], []
    for index, patches in groupby(counted.patches, lambda patch: patch.image):
        mask = read_mask(training.masks, index)
        for patch in patches:
            for part in tiles(patch.window.shape, _TILE_SIDE):
                tile = part.moved(*patch.window[:2])
                places.append((index, tile))
                missed.append(_count_missed(np.asarray(mask[tile.slices]), counted.classes))
    totals = np.sum(missed, axis=0)
    thinnest = np.argsort(-totals / np.maximum(counted.totals, 1), kind="stable")[:_MOST_THIN_TILES]
    worst = np.argmax(missed, axis=0)[thinnest[totals[thinnest] > 0]]
    return sorted({*spread(places, _N_SPREAD_TILES), *(places[at] for at in worst)})


def _count_missed(mask: Array, classes: Array) -> Array:
    """Count each class's pixels within the coarsest cells whose class is at none of the corners."""
    step = _STEPS[-1]
    grid = mask[::step, ::step]
    corners = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    missed = []
    for offset in range(1, step):
        inner = mask[offset::step, offset::step][: len(grid) - 1, : grid.shape[1] - 1]
        missed.append(inner[np.all([corner != inner for corner in corners], axis=0)])
    labels = np.concatenate(missed)
    places = np.searchsorted(classes, labels[np.isin(labels, classes)])
    return np.bincount(places, minlength=len(classes))
