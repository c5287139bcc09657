"""Ties each layer of strokes to its backup, for as long as the layer lasts."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import platformdirs
from napari.layers import Image, Labels

from ._backups import Backup
from ._examples import LiveExample
from ._selection import Selection, list_levels

# Undo and redo have no event but the redrawing, which "reload" is if that is async.
PAINT_EVENTS = ("paint", "set_data", "reload")


class _BackupLink:
    """Backs up a layer whenever it is painted. It holds no layer, and so keeps none alive."""

    def __init__(self, layer: Labels, example: LiveExample, folder: Path) -> None:
        self.example, self.backup = example, Backup(folder)
        self._awaits_pixels = False
        layer.events.labels_update.connect(self._on_pixels)
        for name in PAINT_EVENTS:
            getattr(layer.events, name).connect(self._on_painted)

    def _on_pixels(self, event: Any) -> None:
        """Save again: napari announces a fill or a dab before it writes it, and a drag after."""
        if self._awaits_pixels:
            self._on_painted(event)

    def _on_painted(self, event: Any) -> None:
        self._awaits_pixels = event.type == "paint"
        layer = event.source
        if layer.data.shape == self.example.labels.shape:
            self.example = self.example._replace(labels=layer.data, labels_name=layer.name)
            self.backup.save(self.example)


# Strokes are still saved once their layer no longer trains, and once the panel is closed.
_LINKS: WeakKeyDictionary[Labels, _BackupLink] = WeakKeyDictionary()


class Keeper:
    """The backups of one viewer's layers."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.folder = platformdirs.user_data_path("ndftree", appauthor=False) / "strokes"

    def keep(self, layer: Labels, example: LiveExample) -> None:
        if layer not in _LINKS:
            _LINKS[layer] = _BackupLink(layer, example, self.folder)
        _LINKS[layer].example = example
        _LINKS[layer].backup.save(example)

    def _links(self) -> dict[Labels, _BackupLink]:
        return {layer: _LINKS[layer] for layer in self._viewer.layers if layer in _LINKS}

    @property
    def is_busy(self) -> bool:
        return any(link.backup.is_busy for link in self._links().values())

    @property
    def errors(self) -> list[str]:
        return [link.backup.error for link in self._links().values()]

    @property
    def class_names(self) -> dict[int, str]:
        return dict(pair for link in self._links().values() for pair in link.example.class_names)

    def mend(self) -> None:
        for link in self._links().values():
            if link.backup.is_missing:
                link.backup.save(link.example)

    def not_open(self, paths: list[Path]) -> list[Path]:
        """Leave out the files of this viewer's layers, and those that newer ones have replaced."""
        in_use = {path for link in self._links().values() for path in link.backup.paths}
        return [path for path in paths if path not in in_use and path.exists()]

    def earlier_selections(self, images: list[Image]) -> list[Selection]:
        """Pair strokes with their images as a panel did that has been closed."""
        selections = {}
        levels = zip(*list_levels(images), strict=True)
        layer_of = {id(source.array): layer for layer, source in reversed(list(levels))}
        for strokes, link in self._links().items():
            sources, first_axis = link.example.image.sources, link.example.first_axis
            if all(id(source.array) in layer_of for source in sources):
                layers = [layer_of[id(source.array)] for source in sources]
                level = sources[0].level
                selections[layers[0]] = Selection(self._viewer, layers, first_axis, strokes, level)
        return list(selections.values())
