"""Follows the viewer's layers, and tells the worker and the archive of what changes."""

import time
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Labels, Layer

from ndftree import NeuralDecisionForestSegmenter, load

from ._archive import Archive, Record
from ._backups import find_backups, read_backups
from ._classes import ClassNames
from ._examples import ChannelStack, LiveExample, Strokes
from ._geometry import TRANSFORM_EVENTS, set_transform
from ._keeper import PAINT_EVENTS, Keeper
from ._messages import describe, run_reporting_warnings
from ._pairing import Pairing
from ._results import ResultLayers
from ._selection import Selection, list_levels
from ._worker import PredictionJob, PredictionWorker, Status

# Redrawing a volume is slow, so what is out of view is shown only so often.
_REDRAW_SECONDS = 0.5


class Controller:
    """Carries out what the panel asks, and calls `changed` when there is something new to show.

    It runs on the window's thread. While it `is_busy`, its owner must call `poll`.
    """

    def __init__(self, viewer: Any, changed: Callable[[], None]) -> None:
        self.viewer, self._changed = viewer, changed
        self.worker = PredictionWorker()
        self.status = self._shown = Status()
        # What is wrong with the chosen layers, and how the last button's action ended.
        self.layer_error = self.action_error = self.note = ""
        self.keeper = Keeper(viewer)
        self._backups_found: dict[Path, int] = {}
        self.job = PredictionJob()
        self._names, self._opened_names = ClassNames(self.keeper.class_names), ClassNames()
        # The layer that each copy on another grid was made from.
        self._originals: WeakValueDictionary[Strokes, Labels] = WeakValueDictionary()
        self._results = ResultLayers(viewer)
        self._next_redraw = 0.0
        self._in_use: dict[Hashable, LiveExample] = {}
        self._archive = Archive()
        self._files = ThreadPoolExecutor(1, "ndftree-files")
        self._tasks: deque[tuple[Future[Any], Callable[[Any], None]]] = deque()
        self.pairing = Pairing(viewer, self._results.layers)
        self.pairing.selections = self.keeper.earlier_selections(self.pairing.layers(Image))
        # What the next `poll` must catch up with.
        self._may_see_another = True
        self._are_axes_stale = self._was_painted = False
        self._is_aligning = False
        self._watch_viewer("connect")

    def close(self) -> None:
        self.worker.close()
        self._files.shutdown(wait=False)
        self._watch_viewer("disconnect")

    @property
    def current(self) -> Selection | None:
        return self.pairing.current

    @property
    def frame_in_view(self) -> int:
        is_series = self.job.image is not None and self.job.image.has_frames
        return self.current.view()[0].start if self.current and is_series else 0

    def choose_image(self, image: Image) -> None:
        self.pairing.choose_image(image)
        self._on_chosen()

    def _follow_view(self) -> None:
        before = self.current
        self.pairing.follow_view()
        self._may_see_another = False
        if self.current is not before:
            self._on_chosen()

    def _on_chosen(self) -> None:
        self._realign()
        self._backups_found = {}
        self._look_for_backups()

    def choose_channels(self, further: list[Image]) -> None:
        self.pairing.choose_channels(further)
        self._on_chosen()

    def choose_first_axis(self, role: str) -> None:
        assert self.current is not None
        self.current.first_axis = role
        self._realign()

    def choose_level(self, level: int) -> None:
        """Go on at another level with a copy of the strokes, since a coarser one loses detail."""
        assert self.current is not None
        if level == self.current.level:
            return
        self.current.check_level(level)
        strokes, self.current.strokes = self.current.strokes, None
        self.current.chosen_level = level
        self._realign()
        if strokes is None:
            return
        if (painted := Strokes.read(strokes.data)).classes:
            # A copy that has not been painted on is no better than its original.
            original = self._originals.get(painted)
            self.choose_strokes(original if original in self.viewer.layers else strokes)
        else:
            self.add_strokes()
        strokes.visible = False
        self.pick_brush(strokes.selected_label)

    def choose_strokes(self, strokes: Labels | None) -> None:
        assert self.current is not None
        if strokes is not None and (redrawn := self.current.redraw(strokes)) is not None:
            image = self.current.images[0]
            name = self._strokes_name() if image.multiscale else f"{strokes.name} on {image.name}"
            self._add_labels(redrawn, name).colormap = strokes.colormap
            self._originals[Strokes.read(redrawn)] = strokes
            strokes.visible = False
        else:
            self.current.strokes = strokes
            self._realign()

    def choose_backbone(self, text: str) -> None:
        # A model file keeps the folder's path, and may be loaded from any other folder.
        with suppress(OSError, RuntimeError):
            if text and Path(text).expanduser().is_dir():
                text = str(Path(text).expanduser().resolve())
        self.ask(backbone=text or None)

    def ask(self, **changes: Any) -> None:
        """Change some of the job's settings."""
        self.job = self.job._replace(**changes)
        self.update()

    @property
    def class_names(self) -> ClassNames:
        """The names of the labels that are shown. An opened model's may mean other things."""
        is_opened = self.status.model is not None and self.status.model is self.job.opened
        return self._opened_names if is_opened else self._names

    @property
    def counted_name(self) -> str:
        has_one_kind = self.status.model is not None and self.status.model.instances
        return "object" if has_one_kind else self.class_names[self.job.counted or 0]

    def name_class(self, label: int, text: str) -> None:
        self.class_names.rename(label, text)
        self.update()

    def pick_brush(self, label: int) -> None:
        if self.current is None or self.current.strokes is None:
            self.add_strokes()
        assert self.current is not None
        assert self.current.strokes is not None
        strokes = self.viewer.layers.selection.active = self.current.strokes
        if label > np.iinfo(strokes.data.dtype).max:
            raise ValueError(f"{strokes.name!r} holds {strokes.data.dtype}, so not label {label}.")
        strokes.visible, strokes.selected_label, strokes.mode = True, label, "paint"

    def add_strokes(self) -> None:
        self._follow_view()
        if self.current is None:
            raise ValueError("Open an image first.")
        if not any(layer.visible for layer in self.current.images):
            self.pairing.show_only_current()
        empty = np.zeros(self.current.channels().labels_shape, np.uint8)
        self._add_labels(empty, self._strokes_name()).mode = "paint"

    def _strokes_name(self) -> str:
        assert self.current is not None
        image = self.current.images[0]
        return f"{image.name} strokes" + (
            f", level {self.current.level}" if image.multiscale else ""
        )

    def _add_labels(self, labels: Any, name: str) -> Labels:
        assert self.current is not None
        layer = self.viewer.add_labels(labels, name=name, opacity=1, **self.current.transform())
        self.current.strokes = layer
        self._realign()
        return layer

    def _watch_viewer(self, action: str) -> None:
        layers = self.viewer.layers
        for event, handler in [
            (layers.events.inserted, self._on_inserted),
            (layers.events.removed, self._on_removed),
            (layers.events.reordered, self._on_view),
            (layers.selection.events.active, self._on_view),
            (self.viewer.canvas.grid.events.enabled, self._on_view),
            (self.viewer.dims.events.axis_labels, self._on_axis_names),
            (self.viewer.dims.events.current_step, self._on_step),
        ]:
            getattr(event, action)(handler)
        for layer in layers:
            self._watch(layer, action)

    def _watch(self, layer: Layer, action: str) -> None:
        self.pairing.meet(layer)
        handlers: dict[str, Callable[..., None]] = {"name": self.update, "data": self.update}
        handlers |= dict.fromkeys(TRANSFORM_EVENTS, self._on_appearance)
        handlers |= dict.fromkeys(["visible", "opacity", "blending"], self._on_view)
        if isinstance(layer, Image):
            handlers["axis_labels"] = self._on_axis_names
        elif isinstance(layer, Labels):
            handlers |= dict.fromkeys(PAINT_EVENTS, self._on_painted)
            handlers |= {"labels_update": self.worker.postpone, "colormap": self._on_appearance}
            handlers["selected_label"] = self._on_step
        if isinstance(layer, Image | Labels) and layer not in self._results.layers.values():
            for name, handler in handlers.items():
                getattr(getattr(layer.events, name), action)(handler)

    def _on_inserted(self, event: Any) -> None:
        self._watch(event.value, "connect")
        if self._archive.waiting and event.value in self.pairing.layers(Image):
            self._match()
        self._on_view()

    def _on_removed(self, event: Any) -> None:
        layer = event.value
        self._watch(layer, "disconnect")
        self.pairing.forget(layer)
        self._on_view()
        self.update()

    def _on_view(self) -> None:
        # This waits for `poll`, by when all of an image's channels have been added.
        self._may_see_another = True
        self._changed()

    def _on_step(self) -> None:
        self._changed()

    def _on_axis_names(self) -> None:
        # Sliders are also renamed while napari is halfway through adding or removing a layer.
        self._are_axes_stale = True
        self._changed()

    def _on_painted(self, event: Any) -> None:
        if event.source.unique_id in self._in_use:
            # napari may not have written the pixels yet, so the worker is told by `poll`.
            self._was_painted = True
            self._changed()

    def _on_appearance(self, event: Any) -> None:
        pairs = [(selection.images[0], selection.strokes) for selection in self.pairing.selections]
        if any(event.source in pair for pair in pairs) and not self._is_aligning:
            self._realign()
        self._on_view()

    def _realign(self) -> None:
        """Put the strokes that train, and the results, on top of their image."""
        self.update()
        self._is_aligning = True
        try:
            for selection in self.pairing.selections:
                if selection.strokes is not None and selection.strokes.unique_id in self._in_use:
                    set_transform(selection.strokes, selection.transform())
        finally:
            self._is_aligning = False
        if self.current is not None and self.job.image is not None:
            self._results.align(self.current)

    def update(self) -> None:
        """Read the layers again."""
        in_use: dict[Hashable, LiveExample] = {}
        image: ChannelStack | None = None
        self.layer_error = ""
        for selection in self.pairing.selections:
            try:
                if selection.strokes is not None and (example := selection.example(self._names)):
                    in_use[selection.strokes.unique_id] = example
                    self.keeper.keep(selection.strokes, example)
                if selection is self.current:
                    image = selection.channels()
            except ValueError as error:
                self.layer_error = str(error)
        for key in self._in_use.keys() - in_use.keys():
            self._start(partial(self._archive.keep, key, self._in_use[key]))
        self._in_use = in_use
        self.job = self.job._replace(examples=tuple(in_use.values()), image=image)
        self._submit()

    def _submit(self) -> None:
        self._send_view()
        self.worker.submit(self.job)
        self._changed()

    def _send_view(self) -> None:
        if self.current is not None and self.job.image is not None:
            self.worker.set_view(self.job.image, self.current.view())

    @property
    def is_busy(self) -> bool:
        is_working = self.worker.is_busy or self.keeper.is_busy or bool(self._tasks)
        is_stale = self._may_see_another or self._are_axes_stale or self._was_painted
        return is_working or is_stale or self._shown is not self.worker.status

    def poll(self) -> None:
        if self._are_axes_stale:
            self._are_axes_stale = False
            self._realign()
        if self._may_see_another:
            self._follow_view()
        if self._was_painted:
            self._was_painted = False
            self._submit()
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
            elif status.result is not before.result and status.result.image == self.job.image:
                assert self.current is not None
                self._results.show(status.result, self.current)
                self._next_redraw = time.monotonic() + _REDRAW_SECONDS

    def _start(self, work: Callable[[], Any], then: Callable[[Any], None] = lambda _: None) -> None:
        """Do some work on the thread for files, and hand its result to `then` on this one."""
        future = self._files.submit(run_reporting_warnings, work, self.worker.warn)
        self._tasks.append((future, then))

    def _tell(self, note: str) -> None:
        self.note, self.action_error = note, ""
        self._changed()

    def save(self, work: Callable[[], None], path: Path) -> None:
        self._tell(f"Saving {path.name}…")
        self._start(work, lambda _: self._tell(f"Saved {path.name}."))

    def save_strokes(self, path: Path) -> None:
        self.save(partial(self._archive.save, path, self._in_use), path)

    def open_strokes(self, path: Path) -> None:
        self._tell(f"Opening {path.name}…")
        self._start(partial(self._archive.open, path, self._in_use), lambda _: self._match())

    def _match(self) -> None:
        layers, sources = list_levels(self.pairing.layers(Image))
        self._start(partial(self._archive.match, sources), partial(self._restore, layers))
        self._changed()

    def _restore(self, layers: list[Image], matches: list[tuple[Record, list[int]]]) -> None:
        n_waiting = len(self._archive.waiting)
        conflicts = self._adopt_names(matches)
        for record, positions in matches:
            images = [layers[position] for position in positions]
            is_waiting = any(other is record for other in self._archive.waiting)
            if is_waiting and all(layer in self.viewer.layers for layer in images):
                level = positions[0] - layers.index(images[0])
                self._archive.assign(record, self._add_record(record, images, level).unique_id)
        if len(self._archive.waiting) < n_waiting:
            self.pairing.show_only_current()
        missing = [name for record in self._archive.waiting for name in record.image_names]
        names = ", ".join(map(repr, missing))
        self._tell(f"Open these images to see their strokes: {names}." if names else "Opened.")
        self.action_error = "\n".join(conflicts)

    def _adopt_names(self, matches: list[tuple[Record, list[int]]]) -> list[str]:
        """Take the records' names, of which the last ones count, and return any disagreements."""
        return self._names.adopt(dict(pair for record, _ in matches for pair in record.class_names))

    def _add_record(self, record: Record, images: list[Image], level: int) -> Labels:
        """Give opened strokes a new layer, so that they overwrite nothing."""
        self.choose_image(images[0])
        assert self.current is not None
        self.pairing.set_images(images)
        self.current.first_axis = record.first_axis
        self.current.chosen_level = level
        return self._add_labels(record.strokes.to_array(), record.name)

    @property
    def offered(self) -> list[Path]:
        """The files of the current image's strokes that have no layer here."""
        return self.keeper.not_open(list(self._backups_found)) if self.current else []

    def check_backups(self) -> None:
        """Catch up with what other viewers did in the folder. The owner calls this now and then."""
        self.keeper.mend()
        if not self._tasks:
            self._look_for_backups()

    def _look_for_backups(self) -> None:
        def offer(paths: dict[Path, int]) -> None:
            if self.current is selection:
                self._backups_found = paths

        if (selection := self.current) is not None:
            _, levels = list_levels(selection.images[:1])
            self._start(partial(find_backups, self.keeper.folder, levels), offer)

    def restore_backups(self) -> None:
        def add(found: tuple[list[tuple[Record, list[int]]], list[str]]) -> None:
            matches, errors = found
            self.note, self.action_error = "", "\n".join(errors + self._adopt_names(matches))
            for record, positions in matches:
                images = [layers[position] for position in positions]
                if all(layer in self.viewer.layers for layer in images):
                    self._add_record(record, images, positions[0])
                    self.pairing.show_only_current()

        assert self.current is not None
        # Of equal images, the current one gets the strokes.
        first = self.current.images[0]
        others = [layer for layer in self.pairing.layers(Image) if layer is not first]
        layers, sources = list_levels([first, *others])
        levels = {path: self._backups_found[path] for path in self.offered}
        self._start(partial(read_backups, levels, sources), add)
        self._backups_found = {}

    def open_model(self, path: Path) -> None:
        def use(model: object) -> None:
            if not isinstance(model, NeuralDecisionForestSegmenter):
                raise ValueError(f"{path} holds a {type(model).__name__}, and not a segmenter.")
            self._opened_names = ClassNames.of(model)
            self._tell(f"Opened {path.name}.")
            self.ask(opened=model)

        self._tell(f"Opening {path.name}…")
        self._start(partial(load, path), use)
