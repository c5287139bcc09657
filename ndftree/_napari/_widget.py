"""The panel in napari's window."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QWidget,
)

from ._archive import FIRST_AXES
from ._controller import Controller
from ._messages import describe
from ._opengl import guard_removals

_POLL_MILLISECONDS = 15
_BACKUP_MILLISECONDS = 2000
_NO_BACKBONE = "off"
_BACKBONES = [_NO_BACKBONE, "facebook/dinov2-small"]
_FILTERS = {"npz": "Strokes (*.npz)", "ndf": "Models (*.ndf)"}


def _plain_label(style: str = "") -> QLabel:
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)  # names of layers and files may look like HTML
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setMinimumWidth(1)  # or a long path would widen the panel
    label.setStyleSheet(style)
    return label


def _row(*widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def _describe_offer(n_layers: int) -> str:
    if not n_layers:
        return ""
    layers = "layers" if n_layers > 1 else "layer"
    return f"This image has {n_layers} {layers} of strokes from before."


class _LayerBox(QComboBox):
    """Chooses a layer, or None."""

    def __init__(self, choose: Callable[[Any], None]) -> None:
        super().__init__()
        self._layers: Sequence[Any] = []
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(12)
        self.activated.connect(lambda index: choose(self._layers[index]))

    def offer(self, layers: Sequence[Any], chosen: Any) -> None:
        names = ["none" if layer is None else layer.name for layer in layers]
        if names != [self.itemText(index) for index in range(self.count())]:
            self.clear()
            self.addItems(names)
        self._layers = layers
        self.setCurrentIndex(layers.index(chosen) if chosen in layers else -1)


class _LayerList(QListWidget):
    """Ticks any number of layers."""

    def __init__(self, choose: Callable[[list[Any]], None]) -> None:
        super().__init__()
        self._choose = choose
        self._entries: list[tuple[Any, str, bool]] = []
        self.setMaximumHeight(80)
        self.itemChanged.connect(self._on_ticked)

    def _on_ticked(self) -> None:
        ticked = Qt.CheckState.Checked
        rows = ((entry[0], self.item(index)) for index, entry in enumerate(self._entries))
        self._choose([layer for layer, item in rows if item and item.checkState() == ticked])

    def offer(self, layers: Sequence[Any], chosen: Sequence[Any]) -> None:
        entries = [(layer, layer.name, layer in chosen) for layer in layers]
        if entries != self._entries:
            self._entries = entries
            self.clear()
            for _, name, is_chosen in entries:
                item = QListWidgetItem(name)
                item.setCheckState(Qt.CheckState.Checked if is_chosen else Qt.CheckState.Unchecked)
                self.addItem(item)


class SegmenterWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        # napari's proxy swaps the warning filters at every access, which is unsafe among threads.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        guard_removals(viewer)
        self.controller = controller = Controller(viewer, self._wake)
        self.destroyed.connect(lambda: controller.close())
        self._backup_timer = QTimer(self)
        self._backup_timer.timeout.connect(self._check_backups)
        self._backup_timer.start(_BACKUP_MILLISECONDS)

        self.image = _LayerBox(self._choose_image)
        self.channels = _LayerList(controller.choose_channels)
        self._channels_label = QLabel("More channels")
        self.first_axis = QComboBox()
        self.first_axis.addItems(FIRST_AXES)
        self.first_axis.textActivated.connect(controller.choose_first_axis)
        self._first_axis_label = QLabel("First axis")
        self.strokes = _LayerBox(partial(self._attempt, controller.choose_strokes))
        self.offer = _plain_label()
        self.backbone = QComboBox()
        self.backbone.setLineEdit(typed := QLineEdit())
        self.backbone.setCompleter(None)  # it would finish a name that begins like another
        self.backbone.addItems(_BACKBONES)
        self.backbone.setToolTip("A pretrained network: its name on Hugging Face, or its folder")
        self.backbone.activated.connect(self._choose_backbone)
        typed.editingFinished.connect(self._choose_backbone)
        self.buttons: dict[str, QPushButton] = {}
        self.status, self.warnings = _plain_label(), _plain_label("color: #d08a00")
        self.error = _plain_label("color: #f0564a")

        form = QFormLayout(self)
        form.addRow("Image", self.image)
        form.addRow(self._channels_label, self.channels)
        form.addRow(self._first_axis_label, self.first_axis)
        form.addRow("Strokes", _row(self.strokes, self._button("New", controller.add_strokes)))
        form.addRow(self.offer)
        form.addRow(self._button("Restore strokes", controller.restore_backups))
        form.addRow("Backbone", self.backbone)
        form.addRow(self._files("strokes", "npz", controller.open_strokes, controller.save_strokes))
        form.addRow(self._files("model", "ndf", controller.open_model, controller.save_model))
        for label in (self.status, self.warnings, self.error):
            form.addRow(label)
        self._wake()
        self._poll()

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive()

    def changeEvent(self, event: Any) -> None:
        # napari closes a panel by taking it out of its dock.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.controller.close()
            self._timer.stop()
            self._backup_timer.stop()
            self.deleteLater()
        super().changeEvent(event)

    def _attempt(self, action: Callable[..., None], *arguments: Any) -> None:
        self.controller.action_error = ""
        try:
            action(*arguments)
        except (ValueError, MemoryError) as error:
            self.controller.action_error = describe(error)
        self._wake()

    def _button(self, text: str, action: Callable[[], None]) -> QPushButton:
        self.buttons[text] = button = QPushButton(text)
        button.clicked.connect(lambda: self._attempt(action))
        return button

    def _files(
        self, what: str, suffix: str, read: Callable[[Path], None], write: Callable[[Path], None]
    ) -> QHBoxLayout:
        def ask(title: str, action: Callable[[Path], None]) -> None:
            dialog = QFileDialog(self, title, "", _FILTERS[suffix])
            if action is write:
                dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
                dialog.setDefaultSuffix(suffix)  # added before it asks about replacing a file
            else:
                dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
            if dialog.exec():
                action(Path(dialog.selectedFiles()[0]))
            dialog.deleteLater()

        actions = {f"Open {what}…": read, f"Save {what}…": write}
        return _row(*(self._button(text, partial(ask, text, actions[text])) for text in actions))

    def _choose_image(self, image: Any) -> None:
        self.controller.choose_image(image)
        self.controller.pairing.show_only_current()

    def _choose_backbone(self) -> None:
        text = self.backbone.currentText().strip()
        self.controller.choose_backbone("" if text == _NO_BACKBONE else text)

    def _check_backups(self) -> None:
        self.controller.check_backups()
        self._timer.start()

    def _wake(self) -> None:
        self._are_choices_stale = True
        if not self._timer.isActive():
            self._timer.start()

    def _poll(self) -> None:
        controller = self.controller
        controller.poll()
        is_busy = controller.is_busy  # read first, so that the last news are shown
        if self._are_choices_stale:
            self._are_choices_stale = False
            self._show_choices()
        status, n_offered = controller.status, len(controller.offered)
        errors = [controller.layer_error, status.error, controller.action_error]
        progress = status.text if controller.current else "Open an image."
        for label, lines in [
            (self.status, [progress, controller.note]),
            (self.offer, [_describe_offer(n_offered)]),
            (self.warnings, list(status.warnings)),
            (self.error, [*errors, *controller.keeper.errors]),
        ]:
            label.setText("\n".join(dict.fromkeys(filter(None, lines))))
        self.buttons["Save model…"].setEnabled(status.model is not None)
        for widget in (self.offer, self.buttons["Restore strokes"]):
            widget.setVisible(n_offered > 0)
        if not is_busy:
            self._timer.stop()

    def _show_choices(self) -> None:
        pairing, current = self.controller.pairing, self.controller.current
        first, *further = current.images if current else [None]
        self.image.offer(pairing.image_choices(), first)
        self.channels.offer(choices := pairing.channel_choices(), further)
        for widget in (self.channels, self._channels_label):
            widget.setVisible(bool(choices))
        roles = current.roles() if current else []
        if roles:
            self.first_axis.setCurrentText(roles[0])
        for part in (self.first_axis, self._first_axis_label):
            part.setVisible(bool(roles))
        self.strokes.offer([None, *pairing.strokes_choices()], current and current.strokes)
        for control in (self.strokes, self.buttons["New"]):
            control.setEnabled(current is not None)
