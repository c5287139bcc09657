"""The layers that make up one image and its strokes, and what their axes hold."""

import math
from collections.abc import Mapping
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
# Strokes and results lie in memory. These are the pixels of a first level, and of the largest.
_FIRST_LEVEL_PIXELS = 2**24
_MOST_LEVEL_PIXELS = 500_000_000


def _source_of(layer: Image, level: int, first_axis_holds_channels: bool = False) -> LayerSource:
    levels = layer.data if layer.multiscale else [layer.data]
    level = min(level, len(levels) - 1)
    if layer.rgb and first_axis_holds_channels:
        raise ValueError(f"{layer.name!r} is RGB, so its first axis cannot hold channels too.")
    axis = -1 if layer.rgb else 0 if first_axis_holds_channels else None
    return LayerSource(layer.name, levels[level], axis, level)


def list_levels(layers: list[Image]) -> tuple[list[Image], list[LayerSource]]:
    """Return a layer and a source for each level of each layer. No pixel is read."""
    levels = [(layer, level) for layer in layers for level in range(len(layer.level_shapes))]
    return [layer for layer, _ in levels], [_source_of(*pair) for pair in levels]


@dataclass(eq=False)
class Selection:
    """An image and its strokes. The first of `images` gives the geometry, and the rest channels."""

    viewer: Any
    images: list[Image]
    # What the user says that the first axis holds: "depth", "time" or "channels".
    first_axis: str | None = None
    strokes: Labels | None = None
    # The level of a multiscale image that the user has picked, or that its strokes have.
    chosen_level: int | None = None

    @property
    def level(self) -> int:
        sizes = list(map(math.prod, self.images[0].level_shapes.tolist()))
        n_large = sum(size > _FIRST_LEVEL_PIXELS for size in sizes)
        return min(n_large if self.chosen_level is None else self.chosen_level, len(sizes) - 1)

    def check_level(self, level: int) -> None:
        layer = self.images[0]
        n_pixels = math.prod(layer.level_shapes[level][self._axes].tolist())
        if layer.multiscale and n_pixels > _MOST_LEVEL_PIXELS:
            raise ValueError(
                f"Level {level} of {layer.name!r} has {n_pixels:,} pixels, but at most "
                f"{_MOST_LEVEL_PIXELS:,} can be painted. Pick a coarser level, or open a part."
            )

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
        n_skipped, level = self._axes.start, self.level
        self.check_level(level)
        first, *others = (_source_of(layer, level, n_skipped > 0) for layer in self.images)
        roles = self.roles()[n_skipped:]
        has_frames = roles[:1] == ["time"]
        _check_space(first.name, roles[has_frames:])
        for other in others:
            _check_shape(other.name, other.shape, first)
        spacing, unit = pixel_size(self.images[0], slice(n_skipped + has_frames, None), level)
        return ChannelStack([first, *others], spacing, unit, has_frames)

    def example(self, class_names: Mapping[int, str]) -> LiveExample | None:
        image = self.channels()
        if self.strokes is None:
            return None
        if self.strokes.multiscale:
            raise ValueError(f"{self.strokes.name!r} is multiscale, and cannot be painted.")
        _check_shape(self.strokes.name, tuple(self.strokes.data.shape), image.sources[0])
        names = tuple(sorted(class_names.items()))
        return LiveExample(image, self.strokes.data, self.strokes.name, self.first_axis, names)

    def transform(self) -> dict[str, Any]:
        """Return the attributes that put a layer without channels on top of the image."""
        return transform_of(self.images[0], self._axes, self.level)

    def view(self) -> Region:
        return region_in_view(self.images[0], self.viewer, self.level)[self._axes]

    def redraw(self, strokes: Labels) -> Array | None:
        """Return strokes that were painted on another grid as they lie on this image's."""
        units = self.viewer.dims.units
        return redraw_on_grid(strokes, self.images[0], self._axes, self.level, units)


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
