"""Finds an image's objects for a fitted model."""

import math
import tempfile
from typing import Any

import numpy as np

from ..._utils._typing import Array
from .._input._spacing import Spacing
from .._model import PixelModel
from ._numbering import Numberer

_MOST_CELLS_IN_MEMORY = 2**27


def make_room(shape: tuple[int, ...]) -> Array:
    """Return an array for probabilities. A large one lies in a temporary file."""
    if math.prod(shape) <= _MOST_CELLS_IN_MEMORY:
        return np.empty(shape, np.float32)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def check_label(model: PixelModel, label: Any) -> None:
    if len(model.classes) < 2:
        raise ValueError(
            f"The model knows only the class {model.classes[0]}, so it can find no objects. Mark "
            "some background too, and fit it again."
        )
    if label is None:
        return
    if model.has_instances:
        raise ValueError("A model with instances=True has one kind of object, so give no label.")
    if np.ndim(label) or label not in model.classes.tolist():
        raise ValueError(f"label must be one of {model.classes.tolist()}, but it is {label!r}.")


def find_objects(
    model: PixelModel, image: Any, chances: Any, label: Any, out: Any, n_threads: int
) -> Array:
    """Number the objects of a class, or of all but the background. Return each one's label.

    `chances` are the image's probabilities. They and `out` are used a block at a time.
    """
    check_label(model, label)
    spacing, classes = model.cascade.spacing, model.classes
    if (stated := Spacing.stated_by(image)) and stated.ndim == spacing.ndim and spacing.is_known:
        spacing = spacing if stated.lacks_depth else stated
    places = None
    if label is not None:
        places = [classes.tolist().index(label)]
    elif not model.has_instances:
        places = [place for place in range(len(classes)) if place != model.background]
    return classes[Numberer(chances, spacing, n_threads).number(places, out)]
