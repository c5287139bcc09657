"""The layers that make up one image and its strokes, and what their axes hold."""

from dataclasses import dataclass
from typing import Any

from napari.layers import Image, Labels

from .._utils._typing import Array
from ._examples import ChannelStack, LayerSource, LiveExample
from ._geometry import pixel_size, redraw_on_grid, region_in_view, transform_of
from ._regions import Region

_ROLES_BY_NAME = {
    **dict.fromkeys(["t", "time", "times", "timepoint", "frame", "frames"], "time"),
    **dict.fromkeys(["c", "ch", "channel", "channels"], "channels"),
}


def source_of(layer: Image, first_axis_holds_channels: bool = False) -> LayerSource:
    if layer.multiscale:
        raise ValueError(
            f"{layer.name!r} is multiscale. Add one of its levels as an image of its own, such as "
            f"with viewer.add_image(viewer.layers[{layer.name!r}].data[0])."
        )
    if layer.rgb and first_axis_holds_channels:
        raise ValueError(f"{layer.name!r} is RGB, so its first axis cannot hold channels too.")
    axis = -1 if layer.rgb else 0 if first_axis_holds_channels else None
    return LayerSource(layer.name, layer.data, axis)


@dataclass(eq=False)
class Selection:
    """An image and its strokes. The first of `images` gives the geometry, and the rest channels."""

    viewer: Any
    images: list[Image]
    # What the user says that the first axis holds: "depth", "time" or "channels".
    first_axis: str | None = None
    strokes: Labels | None = None

    def roles(self) -> list[str]:
        """Say what each axis but the last two holds, from its name and its unit."""
        layer, viewer = self.images[0], self.viewer
        roles = []
        for axis in range(-layer.ndim, -2):
            names = [layer.axis_labels[axis]]
            # A slider's name counts, unless it has that from another layer.
            if viewer.dims.axis_labels[axis:][:1] != viewer.layers.axis_labels[axis:][:1]:
                names += viewer.dims.axis_labels[axis:][:1]
            named = [_ROLES_BY_NAME.get(name.strip().lower()) for name in names]
            by_unit = "time" if layer.units[axis].is_compatible_with("s") else "depth"
            roles.append(next(filter(None, named), by_unit))
        if roles and self.first_axis:
            roles[0] = self.first_axis
        return roles

    @property
    def _axes(self) -> slice:
        """The axes that the strokes have too."""
        return slice(1 if self.roles()[:1] == ["channels"] else 0, None)

    def channels(self) -> ChannelStack:
        n_skipped = self._axes.start
        first, *others = (source_of(layer, n_skipped > 0) for layer in self.images)
        roles = self.roles()[n_skipped:]
        has_frames = roles[:1] == ["time"]
        _check_space(first.name, roles[has_frames:])
        for other in others:
            _check_shape(other.name, other.shape, first)
        spacing, unit = pixel_size(self.images[0], slice(n_skipped + has_frames, None))
        return ChannelStack([first, *others], spacing, unit, has_frames)

    def example(self) -> LiveExample | None:
        image = self.channels()
        if self.strokes is None:
            return None
        if self.strokes.multiscale:
            raise ValueError(f"{self.strokes.name!r} is multiscale, and cannot be painted.")
        _check_shape(self.strokes.name, tuple(self.strokes.data.shape), image.sources[0])
        return LiveExample(image, self.strokes.data, self.strokes.name, self.first_axis)

    def transform(self) -> dict[str, Any]:
        """Return the attributes that put a layer without channels on top of the image."""
        return transform_of(self.images[0], self._axes)

    def view(self) -> Region:
        return region_in_view(self.images[0], self.viewer)[self._axes]

    def redraw(self, strokes: Labels) -> Array | None:
        """Return strokes that were painted on another grid as they lie on this image's."""
        return redraw_on_grid(strokes, self.images[0], self._axes, self.viewer.dims.units)


def _check_space(name: str, roles: list[str]) -> None:
    if "channels" in roles:
        raise ValueError(
            f"{name!r} has channels on another axis than its first. Split them into layers, as "
            "with viewer.add_image(data, channel_axis=1)."
        )
    if "time" in roles:
        raise ValueError(f"{name!r} has an axis of time after another. Put time first.")
    if len(roles) > 1:
        raise ValueError(
            f"{name!r} has {len(roles) + 2} axes of space, but only 2 or 3 can be labelled. Say "
            "what its first axis holds, or split another axis of channels into layers."
        )


def _check_shape(name: str, shape: tuple[int, ...], image: LayerSource) -> None:
    if shape != image.shape:
        raise ValueError(f"{name!r} has the shape {shape}, but {image.name!r} has {image.shape}.")
