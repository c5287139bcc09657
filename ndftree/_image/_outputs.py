"""Checks the arrays that a user gives for predictions to be written to."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils._typing import Array
from ._pictures import Picture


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
    for out in (outs[index] for index in range(len(outs))):
        if isinstance(out, np.ndarray) and any(np.may_share_memory(out, own) for own in arrays):
            raise ValueError("out shares its memory with an image, which would be lost.")
