"""The layers that show the worker's result."""

from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Labels, Layer
from napari.utils import Colormap

from ._geometry import set_transform
from ._selection import Selection
from ._worker import PredictedImage

# Low values are clear, so that the image shows through.
_SHADES = {
    "uncertainty": Colormap(
        [(1, 1, 0, 0), (1, 1, 0, 0), (1, 1, 0, 1)], name="uncertainty", controls=[0, 0.7, 1]
    ),
    "probability": Colormap([(0, 1, 0, 0), (0, 1, 0, 1)], name="probability"),
}
# A panel takes over the results of one that was closed, and must not take them for images.
_ROLES: WeakKeyDictionary[Layer, str] = WeakKeyDictionary()


class ResultLayers:
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layers = {_ROLES[layer]: layer for layer in viewer.layers if layer in _ROLES}
        self._versions: Mapping[str, int] = {}

    def show(self, result: PredictedImage, selection: Selection) -> None:
        is_new = False
        was_shaded, is_shaded = "probability" in self.layers, "probability" in result.arrays
        self.clear(but=result.arrays)
        for name, data in result.arrays.items():
            layer = self.layers.get(name)
            if layer is None or layer not in self._viewer.layers or layer.ndim != data.ndim:
                self._add(name, data, selection)
                is_new = True
            elif layer.data is not data:
                layer.data = data
                is_new = True
            elif result.versions[name] != self._versions.get(name):  # outlines are slow to draw
                layer.refresh(extent=False)
        self._versions = result.versions
        if is_shaded != was_shaded:  # their colours would mix
            self.layers["prediction"].visible = not is_shaded
        if is_new:
            self._place(selection)

    def clear(self, but: Iterable[str] = ()) -> None:
        for name in self.layers.keys() - but:
            self._remove(name)

    def align(self, selection: Selection) -> None:
        """Give the results the image's transform and the colours of its strokes."""
        shape, strokes = selection.channels().labels_shape, selection.strokes
        for layer in self.layers.values():
            if layer.data.shape == shape:
                set_transform(layer, selection.transform())
        prediction = self.layers.get("prediction")
        if strokes and prediction and prediction.colormap is not strokes.colormap:
            prediction.colormap = strokes.colormap

    def _remove(self, name: str) -> None:
        if name in self.layers and (layer := self.layers.pop(name)) in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _add(self, name: str, data: Any, selection: Selection) -> None:
        self._remove(name)
        layers = self._viewer.layers
        options = {"name": name, **selection.transform()}
        if name in _SHADES:
            options |= {"colormap": _SHADES[name], "contrast_limits": (0, 1), "opacity": 0.7}
            layer = Image(data, rgb=False, **options)
        else:
            layer = Labels(data, opacity=1 if name == "objects" else 0.4, **options)
            layer.contour = 2 if name == "objects" else 0  # so that each can be checked by eye
            layer.events.editable.connect(_forbid_painting)
            layer.editable = False
        self.layers[name], _ROLES[layer] = layer, name
        # A new layer becomes the active one, which would take the brush from the user.
        selected = list(layers.selection)
        layers.append(layer)
        layers.selection = selected

    def _place(self, selection: Selection) -> None:
        """Put the results just above their image, and so below its strokes."""
        layers, selected = self._viewer.layers, list(self._viewer.layers.selection)
        above = max(map(layers.index, selection.images)) + 1
        layers.move_multiple(list(map(layers.index, self.layers.values())), above)
        layers.selection = selected
        self.align(selection)


def _forbid_painting(event: Any) -> None:
    """Lock a result, which is overwritten. napari unlocks it whenever its data change."""
    event.source.editable = False
