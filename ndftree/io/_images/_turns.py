"""Finds masks that were drawn on a photograph as it is stored, and not as EXIF turns it."""

import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..._utils._typing import Array
from .._errors import FileError
from ._masks import StoredMask
from ._raster import Header
from ._reading import MAX_IMAGE_PIXELS, read_header, read_raster

_MOST_SIDE = 512
# By this factor one way of laying a mask must explain more of the image than the other.
_CLEAR_LEAD = 2
# The orientations that undo the two quarter turns. Each of the others undoes itself.
_UNDOING = {6: 8, 8: 6}


def _as_stored(pixels: Array, header: Header) -> Array:
    return header._replace(orientation=_UNDOING.get(header.turn, header.turn)).upright(pixels)


def _explained(image: Array, labels: Array) -> float:
    """Return the variance of the image that its labels account for. It is 0 if they do not fit."""
    if image.shape[:2] != labels.shape:
        return 0.0
    step = -(-max(labels.shape) // _MOST_SIDE)
    codes = np.unique(labels[::step, ::step], return_inverse=True)[1].ravel()
    channels = image[::step, ::step].reshape(len(codes), -1).T
    classes = np.arange(codes.max() + 1)
    return float(sum(ndimage.mean(values, codes, classes)[codes].var() for values in channels))


def _compare_ways(image: Path, mask: Path) -> tuple[float, float] | None:
    """Return how well a mask fits its image upright and as both are stored, if that is in doubt."""
    with suppress(FileError, OSError):  # it is raised when the file is read
        first, second = read_header(image), read_header(mask)
        is_shown_by_shape = first.shape == second.shape and first[:2] != second[:2]
        could_pair = sorted(first.shape) == sorted(second.shape)
        if first.turn != second.turn and could_pair and not is_shown_by_shape:
            pixels = read_raster(image, MAX_IMAGE_PIXELS).image()
            labels = StoredMask.read(mask, MAX_IMAGE_PIXELS).values
            stored = _as_stored(pixels, first), _as_stored(labels, second)
            return _explained(pixels, labels), _explained(*stored)
    return None


def check_turns(images: list[Path], masks: list[Path]) -> None:
    """Refuse masks from tools that show a photograph as it is stored. Warn if in doubt."""
    doubtful = []
    for image, mask in zip(images, masks, strict=True):
        fits = _compare_ways(image, mask)
        if fits is None or fits[0] > _CLEAR_LEAD * fits[1]:
            continue
        turns = f"{image} has {read_header(image).turn}, and {mask} has {read_header(mask).turn}"
        if fits[1] > _CLEAR_LEAD * fits[0]:
            raise FileError(
                f"A mask fits its image only if their EXIF orientations are ignored: {turns}. "
                "Turn the mask upright, or give both files one orientation."
            )
        doubtful.append(turns)
    if doubtful:
        warnings.warn(
            f"{len(doubtful)} image(s) have another EXIF orientation than their masks: "
            f"{doubtful[0]}. Each file is turned by its own, so check that the masks were drawn "
            "on the upright images.",
            stacklevel=3,
        )
