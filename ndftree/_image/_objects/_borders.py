"""Turns masks of numbered objects into classes: the background, and three layers of each object.

The layers are thirds of the object's depth, so their probabilities give each pixel's likely depth.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..._utils._sequences import Computed, index_labels, name_of, read_mask
from ..._utils._typing import Array
from .._input._spacing import Spacing

# The middle layer comes last, since the smallest objects have none.
BACKGROUND, CORE, BORDER, MIDDLE = range(4)
CLASS_NAMES = {BACKGROUND: "background", CORE: "core", BORDER: "border", MIDDLE: "middle"}
# Each class's mean depth, as a share of its object's greatest.
_DEPTHS = np.array([0, 5 / 6, 1 / 6, 1 / 2], np.float32)


class _BorderMask(np.ndarray):
    """It keeps the geometry of the mask's file, which is checked against the image's."""

    geometry: Any = None


def as_border_masks(masks: Sequence[Any], ignore_label: int | None, spacing: Spacing) -> Computed:
    """Return masks that are converted as they are read. They keep `ignore_label`."""
    if ignore_label in CLASS_NAMES:
        raise ValueError(
            f"With instances=True, 0 is the background and objects are numbered from 1, so "
            f"ignore_label cannot be {ignore_label}. Use a value that no object has, such as -1."
        )

    def convert(index: int) -> Array:
        mask = read_mask(masks, index, spacing.ndim)
        numbers, codes = index_labels(
            mask[(slice(None),) * mask.ndim], name_of(masks, index, "Mask")
        )
        is_ignored = np.array([number == ignore_label for number in numbers.tolist()])
        objects = np.where((numbers != 0) & ~is_ignored, np.arange(len(numbers)) + 1, 0)[codes]
        classes = _mark_borders(objects, spacing)
        if ignore_label is not None:
            classes = np.where(is_ignored[codes], np.int64(ignore_label), classes.astype(np.int64))
        converted = classes.view(_BorderMask)
        converted.geometry = getattr(mask, "geometry", None)
        return converted

    converted: Any = Computed(convert, len(masks))
    converted.names = getattr(masks, "names", None)
    return converted


def _mark_borders(objects: Array, spacing: Spacing) -> Array:
    classes = np.zeros(objects.shape, np.uint8)
    for number, box in enumerate(ndimage.find_objects(objects), 1):
        if box is None:
            continue
        # The image's edge is no border, since the object goes on beyond it.
        box = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)
        is_own = objects[box] == number
        depths = ndimage.distance_transform_edt(is_own, spacing.ratios)[is_own]
        third = depths.max() / 3
        is_core, is_border = depths > 2 * third, depths <= max(third, 1)
        classes[box][is_own] = np.select([is_core, is_border], [CORE, BORDER], MIDDLE)
    return classes


def estimate_depths(chances: Array) -> Array:
    """Return each pixel's expected depth in its object, given a last axis of these classes."""
    depths = np.zeros(chances.shape[:-1], np.float32)
    for layer in range(CORE, chances.shape[-1]):  # in a fixed order, unlike a matrix product
        depths += _DEPTHS[layer] * chances[..., layer]
    return depths


def are_layers(classes: Array) -> bool:
    """Whether these sorted classes are enough to part objects by."""
    return classes.tolist() in ([BACKGROUND, CORE, BORDER], list(CLASS_NAMES))


def measure_diameter(masks: Iterable[Array], spacing: Spacing) -> float:
    """Return about that of the mean object in some border masks, in pixels of the finest axis."""
    n_pixels = n_objects = 0
    for mask in masks:
        n_pixels += int(np.count_nonzero(np.isin(mask, [CORE, MIDDLE, BORDER])))
        n_objects += ndimage.label(mask == CORE, np.ones((3,) * mask.ndim))[1]
    size = n_pixels * math.prod(spacing.ratios) / max(n_objects, 1)
    return float((size / (math.pi / 4 if spacing.ndim == 2 else math.pi / 6)) ** (1 / spacing.ndim))
