"""The layers that make up one image and its strokes, and what their geometry says."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from ._examples import Channels, Example, Source
from ._regions import Region

TRANSFORM_EVENTS = ("scale", "translate", "rotate", "shear", "affine", "units")


def source_of(layer: Image, first_axis_holds_channels: bool = False) -> Source:
    if layer.multiscale:
        raise ValueError(
            f"{layer.name!r} is multiscale. Add one of its levels as an image of its own, such as "
            f"with viewer.add_image(viewer.layers[{layer.name!r}].data[0])."
        )
    if layer.rgb and first_axis_holds_channels:
        raise ValueError(f"{layer.name!r} is RGB, so its first axis cannot hold channels too.")
    axis = -1 if layer.rgb else 0 if first_axis_holds_channels else None
    return Source(layer.name, layer.data, axis)


def transform_of(layer: Layer, axes: slice = slice(None)) -> dict[str, Any]:
    shear = np.eye(layer.ndim)
    if np.ndim(layer.shear) == 2:
        shear = layer.shear
    else:
        shear[np.triu_indices(layer.ndim, 1)] = layer.shear
    return {
        "scale": layer.scale[axes],
        "translate": layer.translate[axes],
        "rotate": layer.rotate[axes, axes],
        "shear": shear[axes, axes],
        "affine": layer.affine.affine_matrix[axes, axes],
        "units": layer.units[axes],
    }


@dataclass(eq=False)
class Selection:
    """The first of `images` is the one that the user picked. The rest are further channels."""

    images: list[Image]
    first_axis_holds_channels: bool = False
    strokes: Labels | None = None

    def channels(self) -> Channels:
        first, *others = (source_of(own, self.first_axis_holds_channels) for own in self.images)
        if len(first.shape) not in (2, 3):
            raise ValueError(
                f"{first.name!r} has {len(first.shape)} axes of space, but only 2 or 3 can be "
                "labelled. Say whether its first axis holds channels, split another axis of "
                "channels into layers, or add one time point as an image of its own."
            )
        for other in others:
            _check_shape(other.name, other.shape, first)
        return Channels([first, *others])

    def example(self) -> Example | None:
        image = self.channels()
        if self.strokes is None:
            return None
        if self.strokes.multiscale:
            raise ValueError(f"{self.strokes.name!r} is multiscale, and cannot be painted.")
        _check_shape(self.strokes.name, tuple(self.strokes.data.shape), image.sources[0])
        return Example(image, self._spacing(), self.strokes.data, self.strokes.name)

    @property
    def _axes(self) -> slice:
        return slice(int(self.first_axis_holds_channels), None)

    def _spacing(self) -> tuple[float, ...]:
        """Measure a pixel in the world, since some readers put the scale into the affine."""
        layer = self.images[0]
        origin, units = layer.data_to_world(np.zeros(layer.ndim)), layer.units
        # Each axis may have a unit of its own.
        factors = [
            (1 * unit).to(units[-1]).magnitude if unit.is_compatible_with(units[-1]) else 1
            for unit in units
        ]
        steps = [np.subtract(layer.data_to_world(step), origin) for step in np.eye(layer.ndim)]
        lengths = np.linalg.norm(np.multiply(steps, factors), axis=1)[self._axes]
        return tuple(float(f"{length:.6g}") for length in lengths)  # without rounding errors

    def transform(self) -> dict[str, Any]:
        """Return the attributes that put a layer without channels on top of the image."""
        return transform_of(self.images[0], self._axes)

    def view(self, dims: Any) -> Region:
        """Return the pixels on the screen, or the nearest ones if the image is off it."""
        layer = self.images[0]
        shape = np.array(layer.data.shape[: layer.ndim])
        corners = np.rint([layer.world_to_data(dims.point)] * 2)
        shown = [axis - dims.ndim for axis in dims.displayed if dims.ndim - axis <= layer.ndim]
        # In three dimensions, napari's corners ignore the camera's angle.
        extent = layer.corner_pixels if dims.ndisplay == 2 else np.array([0 * shape, shape])
        corners[:, shown] = extent[:, shown]
        first, last = corners.clip(0, shape - 1).astype(int)
        return tuple(map(slice, first.tolist(), (last + 1).tolist()))[self._axes]


def _check_shape(name: str, shape: tuple[int, ...], image: Source) -> None:
    if shape != image.shape:
        raise ValueError(f"{name!r} has the shape {shape}, but {image.name!r} has {image.shape}.")
