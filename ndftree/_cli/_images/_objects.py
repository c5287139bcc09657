"""The table of connected objects that `predict --objects` writes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._image._input._geometry import Geometry
from ...metrics import measure_objects


def _choose_geometry(image: Any, model: Any) -> tuple[Geometry, str]:
    """Return the file's geometry and unit, or the model's spacing if the file states none."""
    if getattr(image, "spacing", None):
        return image.geometry, image.unit
    axes = "ZYX"[-len(model.spacing_) :]
    geometry = Geometry(axes, dict(zip(axes, model.spacing_, strict=True)))
    return geometry, "pixel" if set(model.spacing_) == {1} else ""


def tabulate_objects(
    model: Any, images: Sequence[Any], masks: Sequence[Any], names: Mapping[Any, str]
) -> Iterator[dict[str, Any]]:
    """Yield each frame's rows."""
    ndim = len(model.spacing_)
    for frame, (image, mask) in enumerate(zip(images, masks, strict=True)):
        geometry, unit = _choose_geometry(image, model)
        found = measure_objects(mask, image, model.classes_)
        count, means = len(found.labels), found.intensities
        places = geometry.locate(found.centroids)
        titles = ["mean_intensity"]
        if len(means) > 1:
            titles = [f"mean_intensity_{c}" for c in range(len(means))]
        yield {
            **({"frame": np.full(count, frame)} if len(images) > 1 else {}),
            "class": np.array([names[label] for label in found.labels.tolist()], object),
            "object": np.arange(count) - np.searchsorted(found.labels, found.labels) + 1,
            "pixels" if ndim == 2 else "voxels": found.sizes,
            "area" if ndim == 2 else "volume": found.sizes * geometry.pixel_size(ndim),
            **{f"centroid_{a}": place for a, place in zip("zyx"[-ndim:], places, strict=True)},
            "unit": np.full(count, unit, object),
            **dict(zip(titles, means, strict=True)),
        }
