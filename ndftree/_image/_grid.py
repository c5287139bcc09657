"""Chooses how coarse a grid of predictions the training masks allow."""

import numpy as np

from .._sequences import read_mask, spread
from .._typing import Array
from ._masks import TrainingImages

_STEPS = (2, 3, 4)
_MOST_PATCHES = 16
_MOST_MISSED_SHARE = 0.01


def choose_grid_step(training: TrainingImages) -> int:
    """Return the largest step whose grid would miss under 1% of every class."""
    census = training.census
    numbers = {*spread(range(len(census.patches)), _MOST_PATCHES), *census.counts.argmax(axis=0)}
    counts = np.zeros((len(_STEPS), 2, len(census.classes)))
    for patch in (census.patches[number] for number in sorted(numbers)):
        mask = np.asarray(read_mask(training.masks, patch.image)[patch.window.slices])
        counts += [_count_missed(mask, census.classes, step) for step in _STEPS]
    is_safe = (counts[:, 0] < _MOST_MISSED_SHARE * counts[:, 1]).all(axis=1)
    return (1, *_STEPS)[np.cumprod(is_safe).sum()]


def _count_missed(mask: Array, classes: Array, step: int) -> list[Array]:
    """Count each class's pixels in the middle of the grid's cells: those whose class is at none
    of the four corners, and all of them."""
    grid = mask[::step, ::step]
    middles = mask[step // 2 :: step, step // 2 :: step][: len(grid) - 1, : grid.shape[1] - 1]
    corners = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    is_missed = np.all([corner != middles for corner in corners], axis=0)
    return [
        np.bincount(np.searchsorted(classes, own[np.isin(own, classes)]), minlength=len(classes))
        for own in (middles[is_missed], middles)
    ]
