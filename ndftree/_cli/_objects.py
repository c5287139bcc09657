"""The table of connected objects that `predict --objects` writes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._image._objects import measure_objects
from ..io._stacks._stack import Volume


def tabulate_objects(
    model: Any,
    images: Sequence[Any],
    masks: Sequence[Any],
    located: Volume | None,
    names: Mapping[Any, str],
) -> Iterator[dict[str, Any]]:
    """Yield each frame's rows. If `located` does not know the spacing, it is the model's."""
    ndim = len(model.spacing_)
    spacing, unit = model.spacing_, "pixel" if set(model.spacing_) == {1} else ""
    if located and located.spacing:
        spacing, unit = located.spacing, located.unit
    for frame, (image, mask) in enumerate(zip(images, masks, strict=True)):
        found = measure_objects(mask, image, model.classes_)
        count, means = len(found.labels), found.intensities
        places = (found.centroids.T * spacing).T
        if located and located.spacing:
            places = located.locate(found.centroids)
        titles = (
            ["mean_intensity"]
            if len(means) == 1
            else [f"mean_intensity_{c}" for c in range(len(means))]
        )
        yield {
            **({"frame": np.full(count, frame)} if len(images) > 1 else {}),
            "class": np.array([names[own] for own in found.labels.tolist()], object),
            "object": np.arange(count) - np.searchsorted(found.labels, found.labels) + 1,
            "pixels" if ndim == 2 else "voxels": found.sizes,
            "area" if ndim == 2 else "volume": found.sizes * math.prod(spacing),
            **{f"centroid_{a}": own for a, own in zip("zyx"[-ndim:], places, strict=True)},
            "unit": np.full(count, unit, object),
            **dict(zip(titles, means, strict=True)),
        }
