"""Chooses the class that is no object: the one with the largest connected region.

The fit chooses it, so that a crowded or an empty image has the same classes counted as any other.
"""

import math

import numpy as np
from scipy import ndimage

from ..._utils._sequences import spread
from ..._utils._typing import Array
from .._predict._labelling import Labeller
from .._predict._refinement import on_grid
from ._class_counts import Patch
from ._drawing import TrainingImages

# So that this stays a small part of the fit.
_SHARE_OF_PATCHES, _MOST_PATCHES = 1 / 3, 4
_POINTS_PER_PATCH = 2**14
# Label 0 is the background by custom.
_WEIGHT_OF_ZERO = 2


def choose_background(training: TrainingImages, labeller: Labeller) -> int:
    """Return the position of the background among the classes."""
    classes, patches = training.counted.classes, training.counted.patches
    n_patches = min(math.ceil(_SHARE_OF_PATCHES * len(patches)), _MOST_PATCHES)
    largest = np.zeros(len(classes))
    for patch in spread(patches, n_patches):
        labels = _label_coarsely(training, labeller, patch)
        for position, label in enumerate(classes):
            regions = ndimage.label(labels == label)[0]
            largest[position] += np.bincount(regions.ravel())[1:].max(initial=0) / labels.size
    return int(np.argmax(largest * np.where(classes == 0, _WEIGHT_OF_ZERO, 1)))


def _label_coarsely(training: TrainingImages, labeller: Labeller, patch: Patch) -> Array:
    """Return a patch's labels on a grid. For strokes, they are the forest's."""
    picture, mask = training.load(patch.image)
    window = patch.window
    if training.counted.is_dense:
        return np.asarray(mask[window.slices])
    if head := labeller.cascade.head:
        # The backbone is slow, so it must not run where nothing is painted.
        cells = head.embedding.cells(picture.shape, window)
        if len(head.embedding.parts(picture.shape, cells)) > 1:
            window = training.counted.window_of_labels(mask, window)
    step = max(round((math.prod(window.shape) / _POINTS_PER_PATCH) ** (1 / picture.ndim)), 1)
    lines = [np.arange(start, stop, step) for start, stop in zip(*window, strict=True)]
    probabilities = on_grid(labeller.prepare(picture, window, labeller.n_threads), lines)
    return training.counted.classes[probabilities.argmax(axis=-1)]
