"""A user of the panel, and an image to paint on."""

import time

import napari
import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

in_window = pytest.mark.parametrize("viewer", ["hidden"], indirect=True)
on_screen = pytest.mark.parametrize("viewer", ["shown"], indirect=True)

TRUTH = 1 + np.indices((48, 64))[1] // 32


def noisy(truth=TRUTH, seed=0):
    return np.random.default_rng(seed).normal(60 * truth, 12).clip(0, 255).astype(np.uint8)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.002)


class User:
    """Works the panel through its controls."""

    def __init__(self, viewer, monkeypatch):
        self.viewer, self.monkeypatch = viewer, monkeypatch
        self.open_panel()

    def open_panel(self):
        if isinstance(self.viewer, napari.Viewer):
            self.dock, self.panel = self.viewer.window.add_plugin_dock_widget("ndftree")
        else:
            from ndftree._napari import _widget  # napari warns as it loads, so not at collection

            self.monkeypatch.setattr(_widget, "guard_removals", lambda viewer: None)
            self.dock, self.panel = QWidget(), _widget.SegmenterWidget(self.viewer)
            self.panel.setParent(self.dock)

    def close_panel(self):
        if isinstance(self.viewer, napari.Viewer):
            self.viewer.window.remove_dock_widget(self.dock)
        else:
            self.panel.setParent(None)

    def restart(self):
        self.close_panel()
        self.viewer.layers.clear()
        self.open_panel()

    def wait(self):
        wait_until(lambda: not self.panel.is_busy)

    def choose(self, box, text):
        self.wait()
        box.native.setCurrentIndex(index := box.native.findText(text))
        assert index >= 0
        box.native.activated.emit(index)
        self.wait()

    def click(self, text, path=None):
        self.wait()
        self.monkeypatch.setattr(QFileDialog, "exec", lambda dialog: 1)
        self.monkeypatch.setattr(QFileDialog, "selectedFiles", lambda dialog: [str(path)])
        self.panel.buttons[text].native.click()
        self.wait()

    def new_strokes(self):
        self.click("New")
        return self.viewer.layers.selection.active

    def paint_both(self, *index):
        strokes = self.new_strokes()
        strokes.brush_size = 5
        for row in (8, 24, 40):
            for column, label in [(8, 1), (26, 1), (38, 2), (56, 2)]:
                strokes.paint((*index, row, column), label)
        return strokes

    def say_first_axis(self, role):
        self.choose(self.panel.first_axis, role)

    def tick(self, name):
        self.wait()
        (box,) = (box for box in self.panel.channels if box.text == name)
        box.native.click()

    def name_class(self, label, text):
        self.wait()
        field = self.panel.classes.rows[label][1].native
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.wait()

    @property
    def names(self):
        self.wait()
        return {label: name.value for label, (_, name) in self.panel.classes.rows.items()}

    def start_folder(self, images, place):
        self.wait()
        answers = iter([str(images), str(place)])
        self.monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: next(answers))
        self.panel.buttons["Label a folder…"].native.click()

    def hasten_backups(self):
        self.panel._backup_timer.setInterval(200)

    def look(self):
        """Let the window draw itself."""
        self.wait()
        self.viewer.window._qt_window.repaint()
        QTest.qWait(100)

    @property
    def image(self):
        self.wait()
        return self.panel.image.native.currentText()

    @property
    def offer(self):
        self.wait()
        return self.panel.offer.value

    def type_backbone(self, text):
        self.panel.backbone.native.lineEdit().clear()
        QTest.keyClicks(self.panel.backbone.native, text)
        QTest.keyClick(self.panel.backbone.native, Qt.Key.Key_Return)

    @property
    def prediction(self):
        self.wait()
        assert self.error == ""
        return self.viewer.layers["prediction"].data

    @property
    def error(self):
        self.wait()
        return self.panel.error.value

    @property
    def folder_error(self):
        self.wait()
        return self.panel.folder_error.value

    @property
    def model(self):
        self.wait()
        return self.panel.controller.status.model
