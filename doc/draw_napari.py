"""Take the screenshot of napari.md: xvfb-run -a -s "-screen 0 1280x900x24" python draw_napari.py"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication
from skimage import data, draw

HERE = Path(__file__).parent
LINES = {  # each from one row and column to another
    "table": [(12, 10, 10, 280), (88, 15, 88, 370), (160, 20, 160, 300), (232, 90, 226, 310)],
    "coin": [(54, 28, 54, 62), (125, 252, 115, 290), (180, 335, 205, 362), (250, 30, 275, 62)],
}

viewer = napari.Viewer()
viewer.window.resize(1280, 860)
folder = TemporaryDirectory()  # or the plugin would keep these strokes among the user's
with patch("platformdirs.user_data_path", return_value=Path(folder.name)):
    _, panel = viewer.window.add_plugin_dock_widget("ndftree")
panel.controller.choose_image(viewer.add_image(data.coins(), name="coins"))
panel.controller.add_strokes()
strokes = viewer.layers["coins strokes"]
strokes.brush_size = 5
for label, (name, lines) in enumerate(LINES.items(), 1):
    panel.controller.name_class(label, name)
    for line in lines:
        for point in zip(*draw.line(*line), strict=True):
            strokes.paint(point, label)
panel.controller.ask(counted=2)
while panel.is_busy:
    QApplication.processEvents()
    time.sleep(0.01)
viewer.reset_view()
screenshot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
screenshot.convert("RGB").save(HERE / "pictures" / "napari.jpg", quality=80)
viewer.close()
