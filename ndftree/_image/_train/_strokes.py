"""Tells strokes on a blank canvas from dense masks of thin things on a background.

Both are mostly one label, with thin shapes of the others. But a thing differs from what lies beside
it, while at least one class of strokes is painted in the middle of a region of its own kind.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from ..._utils._sequences import spread
from ..._utils._typing import Array
from .._input._spacing import Spacing
from ._class_counts import ClassCounts
from ._drawing import read_pair

LEAST_BLANK_SHARE = 0.75
_MOST_PATCHES_TO_JUDGE = 8
# The squared perimeter over the area: 16 for a square, and 29 for a stroke of 5 by 1.
_LEAST_ELONGATION = 28
# A voxel's faces towards the blank along one axis: 2 for paint on a single slice.
_LEAST_FACES = 1.5
# In pixels. It reaches past a blurred edge.
_REACH = 2
# How much more often a class is brighter than the blank beside it than darker, or the reverse.
_LEAST_CONTRAST = 0.2
# The same for how often its border is the steeper step, as for poles against sky and walls.
_LEAST_EDGE = 0.1
# A class with a smaller share of the comparisons could lack contrast by chance.
_LEAST_CLASS_SHARE = 0.1


def refuse_strokes(
    images: Sequence[Any], masks: Sequence[Any], spacing: Spacing, counted: ClassCounts
) -> None:
    """Ask what the commonest label means, if it looks like the canvas around strokes."""
    totals = counted.totals
    blank, share = int(totals.argmax()), totals.max() / totals.sum()
    if len(totals) < 3 or share < LEAST_BLANK_SHARE:
        return
    painted = np.flatnonzero(counted.counts.sum(axis=1) > counted.counts[:, blank])
    patches = spread(counted.select(painted.tolist()).patches, _MOST_PATCHES_TO_JUDGE)
    paints, comparisons = [], []
    for patch in patches:
        picture, mask = read_pair(images, masks, patch.image, spacing)
        codes = np.searchsorted(counted.classes, mask[patch.window.slices])
        paints.append(codes != blank)
        pixels = picture.resampled().read(patch.window)
        comparisons.append(_compare(pixels, codes, blank, len(totals)))
    if not (_are_elongated(paints) if spacing.ndim == 2 else _are_flat(paints)):
        return
    # Grey images may stand beside RGB ones.
    width = min(signs.shape[1] for signs, _ in comparisons)
    signs = np.sum([signs[:, -width:] for signs, _ in comparisons], axis=0)
    counts = np.sum([counts for _, counts in comparisons], axis=0)
    is_unseen = np.abs(signs[:, :-1]).max(axis=1) < _LEAST_CONTRAST * counts
    is_unseen &= signs[:, -1] < _LEAST_EDGE * counts
    if (is_unseen & (counts >= _LEAST_CLASS_SHARE * counts.sum())).any():
        label = int(counted.classes[blank])
        raise ValueError(
            f"What does the label {label} mean? It fills {share:.0%} of the masks, and the rest "
            f"looks like strokes. If it means unlabelled, set ignore_label={label}. If it is a "
            f"class, set max_classes={len(totals)}."
        )


def _compare(pixels: Array, codes: Array, blank: int, n_classes: int) -> tuple[Array, Array]:
    """Compare painted pixels with the blank ones beside them.

    Return each class's sums of signs, and its count. There is a sign for the difference in each
    channel, and a last one for whether that step is steeper than the next one into the blank.
    """
    signs, counts = np.zeros((n_classes, pixels.shape[-1] + 1)), np.zeros(n_classes)
    for axis, direction in product(range(codes.ndim), (1, -1)):
        values, labels = (np.moveaxis(array, axis, 0)[::direction] for array in (pixels, codes))
        is_edge = (labels[:-_REACH] != blank) & (labels[_REACH:] == blank)
        places, *others = np.nonzero(is_edge)
        inside, beside, beyond = (
            values[np.minimum(places + n * _REACH, len(values) - 1), *others].astype(float)
            for n in range(3)
        )
        steepening = np.abs(inside - beside).sum(axis=1) - np.abs(beside - beyond).sum(axis=1)
        steepening[places + 2 * _REACH >= len(values)] = 0  # the image ends before the next step
        classes = labels[places, *others]
        np.add.at(signs, classes, np.sign(np.column_stack([inside - beside, steepening])))
        counts += np.bincount(classes, minlength=n_classes)
    return signs, counts


def _are_elongated(paints: list[Array]) -> bool:
    area = perimeter = n_strokes = 0
    for paint in paints:
        padded = np.pad(paint, 1)
        area += int(paint.sum())
        perimeter += sum(int(np.diff(padded, axis=axis).sum()) for axis in (0, 1))
        n_strokes += ndimage.label(paint, np.ones((3, 3)))[1]
    return perimeter**2 >= _LEAST_ELONGATION * area * n_strokes


def _are_flat(paints: list[Array]) -> bool:
    """Whether most are one voxel thick, as what is painted on single slices is."""
    n_faces = max(
        sum(int(np.diff(paint, axis=axis).sum()) for paint in paints) for axis in range(3)
    )
    return n_faces > _LEAST_FACES * sum(int(paint.sum()) for paint in paints)
