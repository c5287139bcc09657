"""Checks the arrays that a user gives for predictions to be written to."""

from typing import Any

import numpy as np

from .._typing import Array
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
    if _overlap(out, picture.pixels):
        raise ValueError(f"out shares its memory with the input. {picture.name} would be lost.")


def _overlap(first: Any, second: Any) -> bool:
    both = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return both and bool(np.may_share_memory(first, second))
