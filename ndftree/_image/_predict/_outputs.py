"""Checks which part of an image a user wants predicted, and the arrays to write it to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._utils._typing import Array
from ..._utils._windows import Window
from .._input._pictures import Picture


def read_region(region: Any, picture: Picture) -> Window:
    if region is None:
        return Window.whole(picture.shape)
    are_slices = isinstance(region, tuple | list) and all(isinstance(s, slice) for s in region)
    if not are_slices or len(region) != picture.ndim or {s.step for s in region} - {None, 1}:
        raise ValueError(
            f"region must be {picture.ndim} slices without steps, but it is {region!r}."
        )
    starts, stops, _ = zip(*map(slice.indices, region, picture.shape), strict=True)
    if min((window := Window(starts, stops)).shape) < 1:
        raise ValueError(
            f"{picture.name} has shape {picture.shape}, and no pixel in the region {region!r}."
        )
    return window


def check_output(out: Any, picture: Picture, shape: tuple[int, ...], labels: Array | None) -> None:
    if getattr(out, "shape", None) != shape:
        raise ValueError(
            f"{picture.name} needs an output array of shape {shape}, but out has "
            f"{getattr(out, 'shape', 'no shape')}."
        )
    if labels is None and out.dtype.kind != "f":
        raise ValueError(f"out must hold floats for probabilities, but it holds {out.dtype}.")
    with np.errstate(all="ignore"):
        if labels is not None and labels.astype(out.dtype).tolist() != labels.tolist():
            raise ValueError(f"out holds {out.dtype}, which cannot hold {labels.tolist()}.")
    check_no_overlap([out], [picture.pixels])


def check_no_overlap(outs: Sequence[Any], images: Sequence[Any]) -> None:
    arrays = [image for image in images if isinstance(image, np.ndarray)]
    for index in range(len(outs)):
        out = outs[index]
        if isinstance(out, np.ndarray) and any(np.may_share_memory(out, array) for array in arrays):
            raise ValueError("out shares its memory with an image, which would be lost.")
