"""The two layers that show the worker's result."""

from typing import Any

from napari.layers import Image, Labels, Layer
from napari.utils import Colormap

from ._selection import Selection
from ._worker import Result

# Clear where the model is sure, so that the image shows through.
_UNCERTAINTY_COLOURS = [(1, 1, 0, 0), (1, 1, 0, 0), (1, 1, 0, 1)]
_UNCERTAINTY_STOPS = [0, 0.7, 1]


class ResultLayers:
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layers: dict[str, Layer] = {}

    def show(self, result: Result, selection: Selection) -> None:
        for name, data in [("prediction", result.labels), ("uncertainty", result.uncertainty)]:
            layer = self.layers.get(name)
            if layer is None or layer not in self._viewer.layers or layer.ndim != data.ndim:
                self._add(name, data, selection)
            elif layer.data is data:
                layer.refresh(extent=False)
            else:
                layer.data = data
                self.align(selection)

    def clear(self) -> None:
        for name in list(self.layers):
            self._remove(name)

    def align(self, selection: Selection) -> None:
        """Give the results and the strokes the image's transform, and both the same colours."""
        transform, strokes = selection.transform(), selection.strokes
        shape = selection.channels().spatial_shape
        for layer in [*self.layers.values(), strokes]:
            if layer is not None and layer.data.shape == shape:
                for name, value in transform.items():
                    setattr(layer, name, value)
        if strokes is not None and "prediction" in self.layers:
            self.layers["prediction"].colormap = strokes.colormap

    def _remove(self, name: str) -> None:
        if name in self.layers and (layer := self.layers.pop(name)) in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _add(self, name: str, data: Any, selection: Selection) -> None:
        self._remove(name)
        layers, options = self._viewer.layers, {"name": name, **selection.transform()}
        if name == "prediction":
            layer = Labels(data, opacity=0.4, **options)
            layer.events.editable.connect(_forbid_painting)
            layer.editable = False
        else:
            colours = Colormap(_UNCERTAINTY_COLOURS, name=name, controls=_UNCERTAINTY_STOPS)
            options |= {"colormap": colours, "contrast_limits": (0, 1), "opacity": 0.7}
            layer = Image(data, rgb=False, **options)
        self.layers[name] = layer
        images = (i for i, own in enumerate(layers) if isinstance(own, Image))
        above = [*images, *(i for i, own in enumerate(layers) if own in self.layers.values())]
        # A new layer becomes the active one, which would take the brush from the user.
        selected = list(layers.selection)
        layers.insert(max(above) + 1, layer)
        layers.selection = selected
        self.align(selection)


def _forbid_painting(event: Any) -> None:
    """The next prediction would overwrite it, and napari allows it again whenever data change."""
    event.source.editable = False
