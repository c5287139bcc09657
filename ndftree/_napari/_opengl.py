"""Keeps napari from crashing when a layer is removed.

napari then frees the layer's buffers in whichever OpenGL context is current, and after a repaint
that is Qt's and not the canvas's. Mesa goes on using them in the canvas's, and crashes at the next
drawing that has no image. Any viewer can do so, but one with hidden images gets there sooner.
"""

from typing import Any

from qtpy.QtCore import QObject
from qtpy.QtOpenGLWidgets import QOpenGLWidget


class _ContextGuard(QObject):
    """Makes the canvas current. As its child it outlasts the panel, as the plugin's layers do."""

    def make_current(self) -> None:
        canvas: Any = self.parent()
        canvas.makeCurrent()


def guard_removals(viewer: Any) -> None:
    central = viewer.window.main_menu.window().centralWidget()
    for canvas in central.findChildren(QOpenGLWidget):
        if canvas.findChild(_ContextGuard) is None:
            viewer.layers.events.removing.connect(_ContextGuard(canvas).make_current)
