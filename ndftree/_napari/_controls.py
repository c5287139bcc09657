"""magicgui's widgets, fitted to show what the controller holds and to report only the user's acts.

Each `offer` is cheap when nothing has changed, so the panel calls them all whenever it looks.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, Label, LineEdit, PushButton, Table
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy

# Each cell is an object of Qt's, and they are made anew at each count.
_MOST_ROWS = 200
_GROWS = QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred


def group(*widgets: Any, label: str = "") -> Any:
    container = Container(widgets=widgets, layout="horizontal", labels=False, label=label)
    container.margins = 0, 0, 0, 0
    return container


def plain_label(colour: str = "") -> Label:
    label = Label()
    label.native.setTextFormat(Qt.TextFormat.PlainText)  # names may look like HTML
    label.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.native.setWordWrap(True)
    label.native.setSizePolicy(*_GROWS)  # or a long path would widen the panel
    label.native.setStyleSheet(colour and f"color: {colour}")
    return label


def show_lines(label: Label, *lines: str) -> None:
    label.value = "\n".join(dict.fromkeys(filter(None, lines)))
    label.visible = bool(label.value)


class Choice(ComboBox):
    """Chooses one of several named things."""

    def __init__(self, label: str, choose: Callable[[Any], None], tooltip: str = "") -> None:
        super().__init__(label=label, tooltip=tooltip)
        self._things: list[Any] = []
        self._texts: list[str] = []
        self.native.setSizePolicy(*_GROWS)
        self.native.activated.connect(lambda index: choose(self._things[index]))

    def offer(self, names: Mapping[Any, str], chosen: Any) -> None:
        self._things = list(names)
        if list(names.values()) != self._texts:
            self._texts = list(names.values())
            # `choices` would keep the earlier order, and merge equal names.
            self.native.clear()
            self.native.addItems(self._texts)
        self.native.setCurrentIndex(self._things.index(chosen) if chosen in names else -1)


class Ticks(Container[Any]):
    """Ticks any number of named things."""

    def __init__(self, label: str, choose: Callable[[list[Any]], None]) -> None:
        super().__init__(label=label, labels=False)
        self.margins = 0, 0, 0, 0
        self._choose = choose
        self._names: Mapping[Any, str] = {}

    def _on_ticked(self) -> None:
        self._choose([thing for thing, box in zip(self._names, self, strict=True) if box.value])

    def offer(self, names: Mapping[Any, str], chosen: Sequence[Any]) -> None:
        if list(names.items()) != list(self._names.items()):
            self._names = names
            self.clear()
            for name in names.values():
                self.append(box := CheckBox(text=name.replace("&", "&&")))  # or it is a shortcut
                box.native.setSizePolicy(*_GROWS)
                box.native.clicked.connect(self._on_ticked)
        for thing, box in zip(names, self, strict=True):
            box.value = thing in chosen
        self.visible = bool(names)


class ClassList(Container[Any]):
    """A row for each class: a button in its colour that picks its brush, and its name."""

    def __init__(self, pick: Callable[[int], None], rename: Callable[[int, str], None]) -> None:
        super().__init__(label="Classes", labels=False)
        self.margins = 0, 0, 0, 0
        self._pick, self._rename = pick, rename
        self.rows: dict[int, Any] = {}

    def _add_row(self, position: int, label: int) -> None:
        button, name = PushButton(text=str(label), tooltip="Paint this class"), LineEdit()
        button.min_width = 36
        button.clicked.connect(lambda: self._pick(label))
        name.native.setPlaceholderText("name")
        name.native.editingFinished.connect(partial(self._on_typed, label, name.native))
        self.rows[label] = group(button, name)
        self.insert(position, self.rows[label])

    def _on_typed(self, label: int, field: Any) -> None:
        if field.isModified():
            field.setModified(False)
            self._rename(label, field.text())

    def offer(self, names: Mapping[int, str], strokes: Any) -> None:
        """Show the names, with the colours and the brush of a layer if there is one."""
        for label in self.rows.keys() - names.keys():
            self.remove(self.rows.pop(label))
        for position, label in enumerate(names):
            if label not in self.rows:
                self._add_row(position, label)
            button, name = self.rows[label]
            if not name.native.isModified():  # or it would undo what is being typed
                name.value = names[label]
            style = ""
            if strokes is not None:
                red, green, blue, _ = (255 * strokes.colormap.map(label)).astype(int)
                ink = "black" if red + 2 * green + blue > 500 else "white"
                edge = "gold" if label == strokes.selected_label else "transparent"
                style = f"background: rgb({red}, {green}, {blue}); color: {ink}; "
                style = f"QPushButton {{{style}border: 2px solid {edge}}}"
            if style != button.native.styleSheet():
                button.native.setStyleSheet(style)


class Measurements(Table):
    """The first rows of a table of objects."""

    def __init__(self) -> None:
        super().__init__(tooltip=f"At most {_MOST_ROWS:,} rows are shown. Save it to get all.")
        self.read_only, self.min_height = True, 150
        self.native.verticalHeader().hide()
        self.native.verticalHeader().setDefaultSectionSize(self.native.fontMetrics().height() + 8)
        self._columns: Mapping[str, Any] | None = None

    def offer(self, columns: Mapping[str, Any] | None) -> None:
        if columns is not self._columns and columns is not None:
            self.value = {title: cells[:_MOST_ROWS].tolist() for title, cells in columns.items()}
            self.native.resizeColumnsToContents()
        self._columns = columns
        self.enabled = columns is not None
