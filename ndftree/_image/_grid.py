"""Chooses how coarse a grid of predictions the training masks allow."""

from itertools import groupby

import numpy as np

from .._utils._sequences import index_labels, read_mask
from .._utils._typing import Array
from ._drawing import TrainingImages

_STEPS = (2, 3, 4)
_MOST_MISSED_SHARE = 0.01


def choose_grid_step(training: TrainingImages) -> int:
    """Return the largest step whose grid would miss under 1% of every class."""
    counted = training.counted
    counts = np.zeros((len(_STEPS), 2, len(counted.classes)))
    for index, patches in groupby(counted.patches, lambda patch: patch.image):
        mask = read_mask(training.masks, index)
        for patch in patches:
            own = np.asarray(mask[patch.window.slices])
            counts += [_count_missed(own, counted.classes, step) for step in _STEPS]
    is_safe = (counts[:, 0] < _MOST_MISSED_SHARE * counts[:, 1]).all(axis=1)
    return (1, *_STEPS)[np.cumprod(is_safe).sum()]


def _count_missed(mask: Array, classes: Array, step: int) -> Array:
    """Count each class's pixels in the middle of the grid's cells: those whose class is at none
    of the four corners, and all of them."""
    grid = mask[::step, ::step]
    middles = mask[step // 2 :: step, step // 2 :: step][: len(grid) - 1, : grid.shape[1] - 1]
    corners = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    is_missed = np.all([corner != middles for corner in corners], axis=0)
    values, codes = index_labels(middles, "A mask") if middles.size else (classes[:0], middles)
    is_class, counts = np.isin(values, classes), np.zeros((2, len(classes)))
    for out, own in zip(counts, (codes[is_missed], codes.ravel()), strict=True):
        found = np.bincount(own.astype(np.intp), minlength=len(values))
        out[np.searchsorted(classes, values[is_class])] = found[is_class]
    return counts
