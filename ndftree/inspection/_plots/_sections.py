"""What is drawn of an image or a volume: all of an image, and three slices of a volume."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._image._input._intensities import robust_range, without_no_data
from ..._image._input._pictures import Picture
from ..._image._input._spacing import Spacing
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, name_place
from ._style import Axes, axes_or_new

# The axes that run down and across each slice, and the one that it cuts.
_PLANES = ((1, 2, 0), (1, 0, 2), (0, 2, 1))
_GAP = 0.03


class Sections:
    """Slices through one voxel, at their true proportions. Two that meet share an axis."""

    def __init__(self, shape: Sizes, spacing: Spacing, pixel: Sequence[int] | None = None) -> None:
        self.pixel = tuple(n // 2 for n in shape) if pixel is None else tuple(pixel)
        self.ratios = spacing.ratios
        lengths = np.multiply(shape, spacing.ratios)
        if len(self.pixel) != len(shape):
            raise ValueError(f"pixel needs {len(shape)} numbers, but is {pixel}.")
        self.height, self.width = lengths[-2:]
        self.windows = [Window.whole(shape)]
        self.axes = [(0, 1)]
        self.corners = [(0.0, 0.0)]
        if len(shape) == 3:
            if not all(0 <= at < n for at, n in zip(self.pixel, shape, strict=True)):
                raise ValueError(f"pixel is {pixel}, which lies outside the shape {shape}.")
            gap = _GAP * lengths.max()
            self.windows = []
            for *_, cut in _PLANES:
                start, stop = [0, 0, 0], list(shape)
                start[cut], stop[cut] = self.pixel[cut], self.pixel[cut] + 1
                self.windows.append(Window(tuple(start), tuple(stop)))
            self.axes = [plane[:2] for plane in _PLANES]
            self.corners += [(0, self.width + gap), (self.height + gap, 0)]
            self.height, self.width = lengths[1:] + lengths[0] + gap

    def read(self, source: Callable[[Window], Array]) -> list[Array]:
        """Return each section with its rows first. Any axis of channels stays last."""
        panels = [np.asarray(source(window)) for window in self.windows]
        if len(panels) == 1:
            return panels
        pairs = zip(panels, _PLANES, strict=True)
        return [np.moveaxis(panel, plane, (0, 1, 2))[:, :, 0] for panel, plane in pairs]

    def colours(self, picture: Picture) -> list[Array]:
        """Return RGB from 0 to 1. Any other number of channels is averaged to grey."""
        panels = list(map(np.atleast_3d, self.read(lambda window: picture.pixels[window.slices])))
        if picture.n_channels == 3 or picture.looks_like_opaque_rgba(self.windows):
            panels = [panel[..., :3].astype(np.float64) for panel in panels]
        else:
            panels = [panel.mean(2, np.float64, keepdims=True).repeat(3, 2) for panel in panels]
        if picture.pixel_type == "uint8":
            return [panel / 255 for panel in panels]
        sample = np.concatenate([panel[::4, ::4].ravel() for panel in panels])
        low, high = robust_range(without_no_data(np.nan_to_num(sample)[:, None]))
        return [np.nan_to_num((panel - low) / (high - low)).clip(0, 1) for panel in panels]

    def rectangles(self, start: Sequence[float], stop: Sequence[float]) -> list[Array]:
        """Return a box's left, right, bottom and top in each section."""
        ends = np.multiply([start, stop], self.ratios)
        return [
            np.concatenate([left + ends[:, across], top + ends[::-1, down]])
            for (down, across), (top, left) in zip(self.axes, self.corners, strict=True)
        ]

    def draw(
        self,
        ax: Axes,
        panels: Sequence[Array],
        corner: tuple[float, float] = (0, 0),
        scale: float = 1,
        **style: Any,
    ) -> Any:
        """Draw the sections, with their left and top at `corner`."""
        shape = np.max([window.stop for window in self.windows], axis=0)
        for panel, extent in zip(panels, self.rectangles(0 * shape, shape), strict=True):
            shown = ax.imshow(panel, extent=tuple(scale * extent + np.repeat(corner, 2)), **style)
        left, top = corner
        ax.set(xlim=(left, left + scale * self.width), ylim=(top + scale * self.height, top))
        return shown

    def show(self, ax: Axes | None, panels: Sequence[Array], **style: Any) -> tuple[Axes, Any]:
        """Draw them alone on some axes. An image's coordinates there are its columns and rows."""
        ax = axes_or_new(ax, 7.5, float(np.clip(6 * self.height / self.width, 2, 9)) + 0.4)
        shown = self.draw(ax, panels, (-0.5, -0.5), **style)
        ax.set(xticks=[], yticks=[])
        if len(panels) > 1:
            ax.set_frame_on(False)
            ax.set_xlabel(f"through {name_place(self.pixel)}")
        return ax, shown
