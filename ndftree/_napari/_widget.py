"""The panel in napari's window."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, ProgressBar, PushButton
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QFileDialog, QScrollArea

from ._archive import FIRST_AXES
from ._controller import Controller
from ._controls import Choice, ClassList, Measurements, Ticks, group, plain_label, show_lines
from ._messages import count_of, describe
from ._opengl import guard_removals
from ._outputs import Outputs
from ._training import MOST_CLASSES

_POLL_MILLISECONDS = 15
_BACKUP_MILLISECONDS = 2000
_AMBER, _RED = "#d08a00", "#f0564a"
_NO_BACKBONE = "off"
_BACKBONES = [_NO_BACKBONE, "facebook/dinov2-small"]
_FILTERS = {"npz": "Strokes (*.npz)", "ndf": "Models (*.ndf)", "csv": "Tables (*.csv)"}


def _by_name(layers: Iterable[Any]) -> dict[Any, str]:
    return {layer: layer.name for layer in layers}


class SegmenterWidget(QScrollArea):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        # napari's proxy swaps the warning filters at every access, which is unsafe among threads.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        guard_removals(viewer)
        self.controller = controller = Controller(viewer, self._wake)
        self.outputs = outputs = Outputs(controller)
        self.destroyed.connect(lambda: controller.close())
        self.destroyed.connect(lambda: outputs.stop())
        self._backup_timer = QTimer(self)
        self._backup_timer.timeout.connect(self._check_backups)
        self._backup_timer.start(_BACKUP_MILLISECONDS)

        self.buttons: dict[str, PushButton] = {}
        self._parts = Container(widgets=self._build(), labels=False)
        # The table takes the spare height, when it is shown.
        self._parts.native.layout().setStretchFactor(self.table.native, 100)
        self._parts.native.layout().addStretch(1)
        self.setWidget(self._parts.native)
        self.setWidgetResizable(True)
        self.setMinimumWidth(320)
        self._wake()
        self._poll()

    def _build(self) -> list[Any]:
        controller, outputs, attempt = self.controller, self.outputs, self._attempting
        self.image = Choice("Image", self._choose_image)
        self.level = Choice("Level", attempt(controller.choose_level), "The resolution to paint at")
        self.channels = Ticks("More channels", controller.choose_channels)
        self.first_axis = Choice("First axis", controller.choose_first_axis)
        self.strokes = Choice("Strokes", attempt(controller.choose_strokes))
        self.classes = ClassList(attempt(controller.pick_brush), attempt(controller.name_class))
        self.backbone = ComboBox(label="Backbone", choices=_BACKBONES)
        self.backbone.tooltip = "A pretrained network: its name on Hugging Face, or its folder"
        self.backbone.native.setEditable(True)
        self.backbone.native.setCompleter(None)  # it would finish a name that begins like another
        self.backbone.native.activated.connect(self._choose_backbone)
        self.backbone.native.lineEdit().editingFinished.connect(self._choose_backbone)
        self.probability = Choice("Probability of", lambda label: controller.ask(shaded=label))
        self.counted = Choice("Count", lambda label: controller.ask(counted=label))
        self.pause = CheckBox(text="Pause", tooltip="Paint without training after each stroke")
        self.pause.changed.connect(lambda is_paused: controller.ask(is_paused=is_paused))
        self.offer, self.status, self.count = plain_label(), plain_label(), plain_label()
        self.warnings, self.error = plain_label(_AMBER), plain_label(_RED)
        self.folder_status, self.folder_error = plain_label(), plain_label(_RED)
        self.table, self.progress = Measurements(), ProgressBar()
        self.progress.native.setFormat("%v of %m images")

        strokes = group(self.strokes, self._button("New", controller.add_strokes), label="Strokes")
        rows = [self.image, self.level, self.channels, self.first_axis, strokes, self.classes]
        form = Container[Any]()
        form.extend([*rows, self.backbone, self.probability, self.counted])  # which aligns them
        self.buttons["New"].max_width = 60
        form.margins = 0, 0, 0, 0
        return [
            self.offer,
            self._button("Restore strokes", controller.restore_backups),
            form,
            self.pause,
            self.status,
            self.warnings,
            self.error,
            self.count,
            self.table,
            self._file_button("Save table…", "csv", outputs.save_table),
            group(
                self._file_button("Open strokes…", "npz", controller.open_strokes),
                self._file_button("Save strokes…", "npz", controller.save_strokes),
            ),
            group(
                self._file_button("Open model…", "ndf", controller.open_model),
                self._file_button("Save model…", "ndf", outputs.save_model),
            ),
            self._button("Label a folder…", self._label_folder),
            self.progress,
            self._button("Stop labelling", outputs.stop),
            self.folder_status,
            self.folder_error,
        ]

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    def changeEvent(self, event: Any) -> None:
        # napari closes a panel by taking it out of its dock.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.controller.close()
            self.outputs.stop()
            self._timer.stop()
            self._backup_timer.stop()
            self.deleteLater()
        super().changeEvent(event)

    def _attempting(self, action: Callable[..., None]) -> Callable[..., None]:
        """Return the action in a form that shows its error in the panel."""

        def attempt(*arguments: Any) -> None:
            self.controller.action_error = ""
            try:
                action(*arguments)
            except (ValueError, MemoryError) as error:
                self.controller.action_error = describe(error)
            self._wake()

        return attempt

    def _button(self, text: str, action: Callable[[], None]) -> PushButton:
        self.buttons[text] = button = PushButton(text=text)
        # On macOS a click takes no focus, so a name that is being typed would not count yet.
        button.clicked.connect(lambda: button.native.setFocus())
        button.clicked.connect(lambda: self._attempting(action)())
        return button

    def _file_button(self, text: str, suffix: str, action: Callable[[Path], None]) -> PushButton:
        return self._button(text, partial(self._ask_for_file, text, suffix, action))

    def _ask_for_file(self, title: str, suffix: str, action: Callable[[Path], None]) -> None:
        dialog = QFileDialog(self, title, "", _FILTERS[suffix])
        if title.startswith("Save"):
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix(suffix)  # added before it asks about replacing a file
        else:
            dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        if dialog.exec():
            action(Path(dialog.selectedFiles()[0]))
        dialog.deleteLater()

    def _label_folder(self) -> None:
        if images := QFileDialog.getExistingDirectory(self, "The folder of images to label"):
            title, beside = "Where to make a new folder for the results", str(Path(images).parent)
            if place := QFileDialog.getExistingDirectory(self, title, beside):
                self.outputs.label_folder(Path(images), Path(place))

    def _choose_image(self, image: Any) -> None:
        self.controller.choose_image(image)
        self.controller.pairing.show_only_current()

    def _choose_backbone(self) -> None:
        text = self.backbone.native.currentText().strip()
        self.controller.choose_backbone("" if text == _NO_BACKBONE else text)

    def _check_backups(self) -> None:
        self.controller.check_backups()
        self._timer.start()

    def _wake(self) -> None:
        self._are_choices_stale = True
        if not self._timer.isActive():
            self._timer.start()

    def _poll(self) -> None:
        controller, before = self.controller, self.controller.status
        controller.poll()
        # This is read first, so that the last news are shown.
        run = self.outputs.folder_run
        is_busy = controller.is_busy or bool(run and run.is_busy)
        if self._are_choices_stale or controller.status is not before:
            self._show_classes()
            self._show_objects()
        if self._are_choices_stale:
            self._are_choices_stale = False
            self._show_layers()
        self._show_news()
        if not is_busy:
            self._timer.stop()

    def _show_news(self) -> None:
        controller = self.controller
        status, run, n_offered = controller.status, self.outputs.folder_run, len(controller.offered)
        progress = status.text if controller.current else "Open an image."
        errors = [controller.layer_error, status.error, controller.action_error]
        offer = f"This image has {count_of(n_offered, 'layer')} of strokes from before."
        show_lines(self.status, progress, controller.note)
        show_lines(self.offer, offer if n_offered else "")
        show_lines(self.warnings, *status.warnings)
        show_lines(self.error, *errors, *controller.keeper.errors)
        show_lines(self.folder_status, run.text if run else "")
        show_lines(self.folder_error, run.error if run else "")
        self.buttons["Restore strokes"].visible = n_offered > 0
        is_labelling = bool(run and run.is_busy)
        self.buttons["Save model…"].enabled = status.model is not None
        self.buttons["Label a folder…"].enabled = status.model is not None and not is_labelling
        self.progress.visible = self.buttons["Stop labelling"].visible = is_labelling
        if run:
            self.progress.native.setMaximum(run.n_images)
            self.progress.native.setValue(run.n_done)

    def _show_layers(self) -> None:
        pairing, current = self.controller.pairing, self.controller.current
        first, *further = current.images if current else [None]
        self.image.offer(_by_name(pairing.image_choices()), first)
        shapes = first.level_shapes.tolist() if first else []
        levels = {i: f"{i}: {' x '.join(map(str, shape))}" for i, shape in enumerate(shapes)}
        self.level.offer(levels, current and current.level)
        self.level.visible = len(levels) > 1
        self.channels.offer(_by_name(pairing.channel_choices()), further)
        roles = current.roles() if current else []
        self.first_axis.offer({role: role for role in FIRST_AXES}, roles[0] if roles else None)
        self.first_axis.visible = bool(roles)
        strokes = {None: "none", **_by_name(pairing.strokes_choices())}
        self.strokes.offer(strokes, current and current.strokes)
        self.strokes.enabled = self.buttons["New"].enabled = current is not None

    def _show_classes(self) -> None:
        controller = self.controller
        names, classes, job = controller.class_names, controller.status.classes, controller.job
        labels = {1, *classes[:MOST_CLASSES], *names}
        labels.add(min(set(range(1, len(labels) + 2)) - labels))  # a row for one more class
        strokes = controller.current and controller.current.strokes
        self.classes.offer({label: names.get(label, "") for label in sorted(labels)}, strokes)
        choices = {None: "nothing"} | {label: names[label] for label in classes[:MOST_CLASSES]}
        self.probability.offer(choices, job.shaded if job.shaded in choices else None)
        if controller.status.model is not None and controller.status.model.instances:
            # It has one kind of object, whichever of its classes is named.
            choices = {None: "nothing", job.counted if job.counted in classes else 1: "objects"}
        self.counted.offer(choices, job.counted if job.counted in choices else None)

    def _show_objects(self) -> None:
        controller = self.controller
        status, image, counted = controller.status, controller.job.image, controller.job.counted
        is_wanted = image is not None and counted in status.classes
        frame, text, columns = controller.frame_in_view, "", None
        if image is not None and is_wanted:
            name, columns = controller.counted_name, status.tables.get(frame)
            text = f"{name}, frame {frame}: " if image.has_frames else f"{name}: "
            if columns is None:
                text += "not counted yet"
            else:
                text += count_of(len(columns["object"]), "object")
                text += f", {columns['touches_edge'].sum():,} at the edge"
        show_lines(self.count, text)
        self.table.offer(columns)
        self.table.visible = self.buttons["Save table…"].visible = is_wanted
        self.buttons["Save table…"].enabled = self.outputs.is_counted
