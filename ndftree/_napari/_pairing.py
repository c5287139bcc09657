"""Which of the viewer's layers belong together, and which of them are being painted."""

from collections.abc import Mapping
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from napari.layers import Image, Labels, Layer

from ._seen import channels_around, seen_instead
from ._selection import Selection


class Pairing:
    """Groups layers by identity, never by name, into selections. The `results` are left out."""

    def __init__(self, viewer: Any, results: Mapping[str, Layer]) -> None:
        self._viewer, self._results = viewer, results
        self.selections: list[Selection] = []
        self.current: Selection | None = None
        self._arrivals: WeakKeyDictionary[Layer, int] = WeakKeyDictionary()
        self._counter = count()

    def layers(self, kind: type) -> list[Any]:
        of_kind = [layer for layer in self._viewer.layers if isinstance(layer, kind)]
        return [layer for layer in of_kind if layer not in self._results.values()]

    def _others(self) -> list[Selection]:
        return [selection for selection in self.selections if selection is not self.current]

    def _unpainted_images(self) -> list[Image]:
        painted = [selection for selection in self.selections if selection.strokes is not None]
        taken = [layer for selection in painted for layer in selection.images]
        return [layer for layer in self.layers(Image) if layer not in taken]

    def image_choices(self) -> list[Image]:
        further = [layer for selection in self.selections for layer in selection.images[1:]]
        return [layer for layer in self.layers(Image) if layer not in further]

    def channel_choices(self) -> list[Image]:
        if self.current is None:
            return []
        first, *chosen = self.current.images
        free = [layer for layer in self._unpainted_images() if layer not in self.current.images]
        return chosen + [layer for layer in free if layer.data.shape == first.data.shape]

    def strokes_choices(self) -> list[Labels]:
        taken = [other.strokes for other in self._others()]
        return [layer for layer in self.layers(Labels) if layer not in taken]

    def choose_image(self, image: Image) -> None:
        self.current = next((known for known in self.selections if image in known.images), None)
        if self.current is None:
            choices = self.image_choices()
            free = [layer for layer in self._unpainted_images() if layer in choices]
            self.current = Selection(self._viewer, [])
            self.selections.append(self.current)
            self.set_images(channels_around(image, free))

    def choose_channels(self, further: list[Image]) -> None:
        """Set the further channels, in their file's order however they are ticked or moved."""
        assert self.current is not None
        self.set_images(sorted([self.current.images[0], *further], key=self._arrivals.__getitem__))

    def set_images(self, images: list[Image]) -> None:
        assert self.current is not None
        self.current.images = images
        for other in self._others():
            if not set(other.images).isdisjoint(images):
                self.selections.remove(other)

    def meet(self, layer: Layer) -> None:
        self._arrivals.setdefault(layer, next(self._counter))

    def forget(self, layer: Layer) -> None:
        self.selections = [known for known in self.selections if layer not in known.images]
        for selection in self.selections:
            if selection.strokes is layer:
                selection.strokes = None
        if self.current not in self.selections:
            self.current = None

    def follow_view(self) -> None:
        """Choose the image that is seen, so that no stroke trains on a hidden one."""
        images, active = self.layers(Image), self._viewer.layers.selection.active
        chosen = self.current.images if self.current else []
        painted = [other for other in self._others() if other.strokes is not None]
        resumed = [other for other in painted if other.strokes is active]
        if chosen and resumed and active.visible:
            self.current = resumed[0]
            self.show_only_current()
        elif seen := seen_instead(chosen, images, self._viewer):
            self.choose_image(seen)
            self._show_only_current_strokes()
        elif images and not chosen:
            self.choose_image(painted[-1].images[0] if painted else images[-1])
            self.show_only_current()

    def show_only_current(self) -> None:
        """Hide the other images and strokes, since the user must see the one that is painted."""
        assert self.current is not None
        for layer in self.layers(Image):
            layer.visible = layer in self.current.images
        self._show_only_current_strokes()
        self._viewer.layers.selection.active = self.current.strokes or self.current.images[0]

    def _show_only_current_strokes(self) -> None:
        for selection in self.selections:
            if selection.strokes is not None:
                selection.strokes.visible = selection is self.current
