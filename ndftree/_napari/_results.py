"""The two layers that show the worker's result."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import Colormap

from ._selection import Selection, transform_of
from ._worker import Result

# Clear where the model is sure, so that the image shows through.
_UNCERTAINTY_COLOURS = [(1, 1, 0, 0), (1, 1, 0, 0), (1, 1, 0, 1)]
_UNCERTAINTY_STOPS = [0, 0.7, 1]


class ResultLayers:
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layers: dict[str, Layer] = {}

    def show(self, result: Result, selection: Selection) -> None:
        is_new = False
        for name, data in [("prediction", result.labels), ("uncertainty", result.uncertainty)]:
            layer = self.layers.get(name)
            if layer is None or layer not in self._viewer.layers or layer.ndim != data.ndim:
                self._add(name, data, selection)
                is_new = True
            elif layer.data is not data:
                layer.data, is_new = data, True
            else:
                layer.refresh(extent=False)
        if is_new:
            self._place(selection)

    def clear(self) -> None:
        for name in list(self.layers):
            self._remove(name)

    def align(self, selection: Selection) -> None:
        """Give the results and the strokes the image's transform, and both the same colours."""
        transform, strokes = selection.transform(), selection.strokes
        shape = selection.channels().spatial_shape
        for layer in [*self.layers.values(), strokes]:
            if layer is not None and layer.data.shape == shape:
                own = transform_of(layer)
                for name, value in transform.items():
                    if not np.array_equal(own[name], value):  # each change redraws the layer
                        setattr(layer, name, value)
        prediction = self.layers.get("prediction")
        if strokes and prediction and prediction.colormap is not strokes.colormap:
            prediction.colormap = strokes.colormap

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
        # A new layer becomes the active one, which would take the brush from the user.
        selected = list(layers.selection)
        layers.append(layer)
        layers.selection = selected

    def _place(self, selection: Selection) -> None:
        """Put the results just above their image, and so below its strokes."""
        layers, selected = self._viewer.layers, list(self._viewer.layers.selection)
        above = max(map(layers.index, selection.images)) + 1
        layers.move_multiple([layers.index(own) for own in self.layers.values()], above)
        layers.selection = selected
        self.align(selection)


def _forbid_painting(event: Any) -> None:
    """The next prediction would overwrite it, and napari allows it again whenever data change."""
    event.source.editable = False
