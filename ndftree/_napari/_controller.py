"""Follows the viewer's layers, and tells the worker and the archive of what changes."""

import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer

from ndftree import NeuralDecisionForestSegmenter, load, save

from ._archive import Archive, Record
from ._examples import Channels, Example
from ._messages import describe, reporting_warnings
from ._results import ResultLayers
from ._selection import TRANSFORM_EVENTS, Selection, source_of
from ._worker import Job, Status, Worker

# Redrawing a volume is slow, so what is out of view is shown only so often.
_REDRAW_SECONDS = 0.5


class Controller:
    """Runs on the window's thread. It calls `changed` when there is something new to show.

    While it `is_busy`, its owner must call `poll`. Layers are known by identity, never by name.
    """

    def __init__(self, viewer: Any, changed: Callable[[], None]) -> None:
        self.viewer, self._changed = viewer, changed
        self.current: Selection | None = None
        self.worker, self.status = Worker(), Status()
        # What is wrong with the chosen layers, and how the last button's action ended.
        self.layer_error = self.action_error = self.note = ""
        self._selections: list[Selection] = []
        self._job, self._results, self._next_redraw = Job(), ResultLayers(viewer), 0.0
        self._in_use: dict[Hashable, Example] = {}
        self._archive, self._files = Archive(), ThreadPoolExecutor(1, "ndftree-files")
        self._tasks: deque[tuple[Future[Any], Callable[[Any], None]]] = deque()
        self._shown = Status()
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        for layer in viewer.layers:
            self._watch(layer, "connect")

    def close(self) -> None:
        self.worker.close()
        self._files.shutdown(wait=False)
        self.viewer.layers.events.inserted.disconnect(self._on_inserted)
        self.viewer.layers.events.removed.disconnect(self._on_removed)
        for layer in self.viewer.layers:
            self._watch(layer, "disconnect")

    def _layers(self, kind: type) -> list[Any]:
        results = self._results.layers.values()
        return [own for own in self.viewer.layers if isinstance(own, kind) and own not in results]

    def image_choices(self) -> list[Image]:
        further = [layer for own in self._selections for layer in own.images[1:]]
        return [layer for layer in self._layers(Image) if layer not in further]

    def channel_choices(self) -> list[Image]:
        if self.current is None:
            return []
        first, *chosen = self.current.images
        taken = [layer for own in self._selections if own.strokes for layer in own.images]
        free = (own for own in self._layers(Image) if own is not first and own not in taken)
        shape = first.data.shape
        return chosen + [own for own in free if own not in chosen and own.data.shape == shape]

    def strokes_choices(self) -> list[Labels]:
        taken = [own.strokes for own in self._selections if own is not self.current]
        return [layer for layer in self._layers(Labels) if layer not in taken]

    def choose_image(self, image: Image) -> None:
        self.current = next((own for own in self._selections if own.images[0] is image), None)
        if self.current is None:
            self.current = Selection([image])
            self._selections.append(self.current)
            # This is how napari's channel_axis leaves the channels after the first.
            layers, free = self._layers(Image), self.channel_choices()
            later = layers[layers.index(image) + 1 :]
            self.choose_channels(
                list(takewhile(lambda own: own in free and own.blending == "additive", later))
            )
        self._realign()

    def show_only_current(self) -> None:
        """Images lie on top of each other, and the user must see the one that is painted."""
        assert self.current is not None
        for layer in self._layers(Image):
            layer.visible = layer in self.current.images
        for own in self._selections:
            if own.strokes is not None:
                own.strokes.visible = own is self.current
        self.viewer.layers.selection.active = self.current.strokes or self.current.images[0]

    def choose_channels(self, further: list[Image]) -> None:
        assert self.current is not None
        self.current.images[1:] = further
        self._selections = [
            own for own in self._selections if own is self.current or own.images[0] not in further
        ]
        self.update()

    def choose_channel_axis(self, is_first: bool) -> None:
        assert self.current is not None
        self.current.first_axis_holds_channels = is_first
        self._realign()

    def choose_strokes(self, strokes: Labels | None) -> None:
        assert self.current is not None
        self.current.strokes = strokes
        self._realign()

    def choose_backbone(self, text: str) -> None:
        # A model file keeps the folder's path, and may be loaded from any other folder.
        with suppress(OSError, RuntimeError):
            if text and Path(text).expanduser().is_dir():
                text = str(Path(text).expanduser().resolve())
        self._job = self._job._replace(backbone=text or None)
        self.update()

    def add_strokes(self) -> None:
        assert self.current is not None
        empty = np.zeros(self.current.channels().spatial_shape, np.uint8)
        self._add_labels(empty, f"{self.current.images[0].name} strokes").mode = "paint"

    def _add_labels(self, labels: Any, name: str) -> Labels:
        assert self.current is not None
        layer = self.viewer.add_labels(labels, name=name, opacity=1, **self.current.transform())
        self.choose_strokes(layer)
        return layer

    def _watch(self, layer: Layer, action: str) -> None:
        handlers: dict[str, Callable[..., None]] = {"name": self.update, "data": self.update}
        if isinstance(layer, Image):
            handlers |= dict.fromkeys(TRANSFORM_EVENTS, self._on_appearance)
        elif isinstance(layer, Labels):
            # Undo and redo have no event but the redrawing, which "reload" is if that is async.
            handlers |= dict.fromkeys(["paint", "set_data", "reload"], self._on_painted)
            handlers |= {"labels_update": self._on_painting, "colormap": self._on_appearance}
        if isinstance(layer, Image | Labels) and layer not in self._results.layers.values():
            for name, handler in handlers.items():
                getattr(getattr(layer.events, name), action)(handler)

    def _on_inserted(self, event: Any) -> None:
        self._watch(event.value, "connect")
        if self._archive.waiting and event.value in self._layers(Image):
            self._match()
        self._changed()

    def _on_removed(self, event: Any) -> None:
        layer = event.value
        self._watch(layer, "disconnect")
        self._selections = [own for own in self._selections if layer not in own.images]
        for own in self._selections:
            if own.strokes is layer:
                own.strokes = None
        if self.current not in self._selections:
            self.current = None
        self.update()

    def _on_painting(self) -> None:
        self.worker.postpone()

    def _on_painted(self, event: Any) -> None:
        if event.source.unique_id in self._in_use:
            self._submit()

    def _on_appearance(self, event: Any) -> None:
        if self.current and event.source in (self.current.images[0], self.current.strokes):
            self._realign()
        elif any(event.source is own.images[0] for own in self._selections):
            self.update()

    def _realign(self) -> None:
        self.update()
        if self.current is not None and self._job.image is not None:
            self._results.align(self.current)

    def update(self) -> None:
        """Read the layers again."""
        in_use: dict[Hashable, Example] = {}
        image: Channels | None = None
        self.layer_error = ""
        for own in self._selections:
            try:
                if own.strokes is not None and (example := own.example()):
                    in_use[own.strokes.unique_id] = example
                if own is self.current:
                    image = own.channels()
            except ValueError as error:
                self.layer_error = str(error)
        for key in self._in_use.keys() - in_use.keys():
            self._start(partial(self._archive.keep, key, self._in_use[key]))
        self._in_use = in_use
        self._job = self._job._replace(examples=tuple(in_use.values()), image=image)
        self._submit()

    def _submit(self) -> None:
        self._send_view()
        self.worker.submit(self._job)
        self._changed()

    def _send_view(self) -> None:
        if self.current is not None and self._job.image is not None:
            self.worker.set_view(self._job.image, self.current.view(self.viewer.dims))

    @property
    def is_busy(self) -> bool:
        return self.worker.is_busy or bool(self._tasks) or self._shown is not self.worker.status

    def poll(self) -> None:
        self._send_view()
        while self._tasks and self._tasks[0][0].done():
            future, then = self._tasks.popleft()
            try:
                then(future.result())
            except Exception as error:
                self.note, self.action_error = "", describe(error)
        self.status = status = self.worker.status
        is_due = not self.worker.is_busy or time.monotonic() >= self._next_redraw
        if is_due or status.n_written_in_view != self._shown.n_written_in_view:
            before, self._shown = self._shown, status
            if status.result is None:
                self._results.clear()
            elif status.n_written != before.n_written and status.result.image == self._job.image:
                assert self.current is not None
                self._results.show(status.result, self.current)
                self._next_redraw = time.monotonic() + _REDRAW_SECONDS

    def _start(self, work: Callable[[], Any], then: Callable[[Any], None] = lambda _: None) -> None:
        """Do some work on the thread for files, and hand its result to `then` on this one."""

        def run() -> Any:
            with reporting_warnings(self.worker.warn):
                return work()

        self._tasks.append((self._files.submit(run), then))
        self._changed()

    def _tell(self, note: str) -> None:
        self.note, self.action_error = note, ""

    def save_strokes(self, path: Path) -> None:
        self._tell(f"Saving {path.name}…")
        work = partial(self._archive.save, path, self._in_use)
        self._start(work, lambda _: self._tell(f"Saved {path.name}."))

    def open_strokes(self, path: Path) -> None:
        self._tell(f"Opening {path.name}…")
        self._start(partial(self._archive.open, path, self._in_use), lambda _: self._match())

    def _match(self) -> None:
        layers = [layer for layer in self._layers(Image) if not layer.multiscale]
        work = partial(self._archive.match, list(map(source_of, layers)))
        self._start(work, partial(self._restore, layers))

    def _restore(self, layers: list[Image], matches: list[tuple[Record, list[int]]]) -> None:
        """Opened strokes get new layers, and so overwrite nothing."""
        n_waiting = len(self._archive.waiting)
        for record, positions in matches:
            first, *further = images = [layers[position] for position in positions]
            is_waiting = any(own is record for own in self._archive.waiting)
            if is_waiting and all(layer in self.viewer.layers for layer in images):
                self.choose_image(first)
                self.choose_channels(further)
                self.choose_channel_axis(record.first_axis_holds_channels)
                layer = self._add_labels(record.strokes.to_array(), record.name)
                self._archive.assign(record, layer.unique_id)
        if len(self._archive.waiting) < n_waiting:
            self.show_only_current()
        names = ", ".join(repr(name) for own in self._archive.waiting for name in own.image_names)
        self._tell(f"Open these images to see their strokes: {names}." if names else "Opened.")

    def save_model(self, path: Path) -> None:
        if (model := self.worker.status.model) is None:
            raise ValueError("There is no model of the present strokes yet.")
        self._tell(f"Saving {path.name}…")
        self._start(partial(save, model, path), lambda _: self._tell(f"Saved {path.name}."))

    def open_model(self, path: Path) -> None:
        def use(model: object) -> None:
            if not isinstance(model, NeuralDecisionForestSegmenter):
                raise ValueError(f"{path} holds a {type(model).__name__}, and not a segmenter.")
            self._job = self._job._replace(opened=model)
            self._tell(f"Opened {path.name}.")
            self.update()

        self._tell(f"Opening {path.name}…")
        self._start(partial(load, path), use)
