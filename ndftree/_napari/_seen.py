"""Finds the image that the user sees, among layers that lie on top of each other."""

from collections.abc import Sequence
from typing import Any

from napari.layers import Image

from ._geometry import footprint


def _is_opaque(layer: Image) -> bool:
    is_solid = layer.rgb or layer.colormap.colors[:, 3].min() == 1
    covers = layer.blending in ("opaque", "translucent", "translucent_no_depth")
    return bool(covers and is_solid and layer.opacity > 0.5)


def _overlap(first: Image, second: Image, viewer: Any) -> bool:
    if viewer.canvas.grid.enabled:
        return False
    one, other = (footprint(layer, viewer.dims.units)[:, -2:] for layer in (first, second))
    return bool((one[0] < other[1]).all() and (other[0] < one[1]).all())


def seen_instead(chosen: Sequence[Image], images: Sequence[Image], viewer: Any) -> Image | None:
    """Return the image that is seen in place of the `chosen` layers, if there is one.

    `images` are in the viewer's order, from the bottom.
    """
    visible = [layer for layer in images if layer.visible]
    if shown := [layer for layer in visible if layer in chosen]:
        above = visible[visible.index(shown[-1]) + 1 :]
        rivals = [top for top in above if _is_opaque(top) and _overlap(top, shown[-1], viewer)]
    else:
        rivals = [layer for layer in visible if _is_opaque(layer)] or visible
    return rivals[-1] if rivals else None


def channels_around(layer: Image, images: Sequence[Image]) -> list[Image]:
    """Return the layers that napari's `channel_axis` made with this one, in their order."""

    def continues(position: int) -> bool:
        below, above = images[position - 1], images[position]
        return above.blending == "additive" and above.data.shape == below.data.shape

    start = images.index(layer)
    stop = start + 1
    while start > 0 and continues(start):
        start -= 1
    while stop < len(images) and continues(stop):
        stop += 1
    return list(images[start:stop])
