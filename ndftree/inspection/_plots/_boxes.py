"""Pictures of where around a pixel a segmenter looks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._image._input._pictures import Picture, read_picture
from ..._image._input._spacing import Spacing
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window
from .._importances import offset_importances
from .._model import segmenter_view
from .._node import get_node
from .._text import some_of
from ._sections import Sections
from ._style import LEGEND_BESIDE, Axes, axes_or_new, class_colours, label

_MOST_BOXES = 10


class _Surroundings(Sections):
    """The sections of a window around a pixel, which lies at the origin of the axes."""

    def __init__(self, reach: Sizes, spacing: Spacing) -> None:
        super().__init__(tuple(2 * n + 1 for n in reach), spacing)
        top, left = (-(np.add(reach, 0.5) * spacing.ratios))[-2:]
        self.reach, self.corner = reach, (left, top)

    def locate(self, box: Sequence[float]) -> list[Array]:
        start, stop = np.reshape(box, (2, -1)) + self.reach
        return [sides + np.repeat(self.corner, 2) for sides in self.rectangles(start, stop)]

    def crop(self, picture: Picture, pixel: Sizes) -> Picture:
        """Cut out the window around a pixel. Beyond the image its edge repeats, as for boxes."""
        window = Window.whole((1,) * picture.ndim).moved(pixel).grown(self.reach)
        inside = window.within(picture.shape)
        if min(inside.shape) < 1:
            raise ValueError(f"pixel is {pixel}, which lies outside the shape {picture.shape}.")
        margins = window.margins_around(inside)
        if picture.pixels.ndim > picture.ndim:
            margins.append((0, 0))  # for the channels
        return replace(picture, pixels=np.pad(picture.pixels[inside.slices], margins, "edge"))

    def label(self, ax: Axes, title: str) -> None:
        if len(self.reach) == 2:
            ax.set(xlabel="columns from the pixel", ylabel="rows from the pixel")
        else:
            ax.set(xticks=[], yticks=[], xlabel="columns, then slices", ylabel="slices, then rows")
            ax.set_frame_on(False)
        left, top = self.corner
        ax.set(xlim=(left, left + self.width), ylim=(top + self.height, top))
        ax.set(aspect="equal", title=title)


def plot_boxes(
    model: Any,
    node: int = 0,
    *,
    tree: int = 0,
    image: Any = None,
    pixel: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the boxes whose means a node reads, as in the paper's Fig. 4.

    With an `image`, they are drawn around its `pixel` (row, column), by default the centre. Of
    more than ten boxes, the strongest are drawn. A volume's `pixel` starts with its slice, and its
    cuboids are drawn from three sides.
    """
    from matplotlib.patches import Rectangle
    from matplotlib.patheffects import withStroke

    spacing = segmenter_view(model).cascade.spacing
    split = get_node(model, node, tree=tree)
    if split.kind == "leaf":
        raise ValueError(f"Node {node} is a leaf, and reads no boxes.")
    meaning = split._view.feature_meaning
    sources = meaning.feature_sources[split._features]
    channels = defaultdict(list)
    for i in np.argsort(-split.influence, kind="stable"):
        channels[split.boxes[i]].append(meaning.sources[sources[i]])
    boxes = list(channels)[:_MOST_BOXES]
    farthest = 1.15 * (np.abs(boxes) * np.tile(spacing.ratios, 2)).max() + 3
    around = _Surroundings(tuple(int(np.ceil(farthest / r)) for r in spacing.ratios), spacing)
    ax = axes_or_new(ax, 8.5, 5)
    if image is not None:
        picture = read_picture([image], 0, spacing.ndim)
        centre = Sections(picture.shape, spacing, pixel).pixel
        around.draw(ax, around.colours(around.crop(picture, centre)), around.corner, alpha=0.7)
    outline = [withStroke(linewidth=3.5, foreground="0.15")]
    patches = []
    for box, colour in zip(boxes, class_colours(len(boxes)), strict=True):
        for left, right, bottom, top in around.locate(box):
            patch = Rectangle((left, top), right - left, bottom - top, fill=False, color=colour)
            patch.set(linewidth=2, path_effects=outline)
            ax.add_patch(patch)
        patches.append(patch)
    xs, _, ys, _ = np.transpose(around.locate([0.5] * 2 * spacing.ndim))
    ax.plot(xs, ys, "+", color="white", markersize=9, path_effects=outline)
    names = [some_of([label(name, 30) for name in channels[box]], 1) for box in boxes]
    ax.legend(patches, names, fontsize=8, **LEGEND_BESIDE)
    part = f"{len(boxes)} of {len(channels)} boxes" if len(boxes) < len(channels) else "Boxes"
    around.label(ax, f"{part} of node {node}")
    return ax


def plot_offset_importances(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw where around a pixel a segmenter looks: each box's importance, spread over its area.

    For a volume, these are three slices through the voxel.
    """
    from matplotlib.colors import LogNorm

    view = segmenter_view(model)
    heat = offset_importances(view)
    around = _Surroundings(tuple(n // 2 for n in heat.shape), view.cascade.spacing)
    top = heat.max() or 1
    ax = axes_or_new(ax, 6, 4.8)
    panels = around.read(lambda window: heat[window.slices].clip(top / 1e5))
    shown = around.draw(ax, panels, around.corner, cmap="viridis", norm=LogNorm(top / 1e5, top))
    ax.figure.colorbar(shown, ax=ax, label="share of the entropy removed, for each pixel")
    around.label(ax, "Importance by offset")
    return ax
