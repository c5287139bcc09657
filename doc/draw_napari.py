"""Take the screenshot of napari.md: xvfb-run -a -s "-screen 0 1280x900x24" python draw_napari.py"""

import runpy
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import matplotlib
import napari
from PIL import Image
from qtpy.QtWidgets import QApplication

HERE = Path(__file__).parent

matplotlib.use("agg")
example = runpy.run_path(str(HERE / "draw_strokes.py"))

viewer = napari.Viewer()
viewer.window.resize(1280, 760)
folder = TemporaryDirectory()  # or the plugin would keep these strokes among the user's
with patch("platformdirs.user_data_path", return_value=Path(folder.name)):
    _, panel = viewer.window.add_plugin_dock_widget("ndftree")
panel.controller.choose_image(viewer.add_image(example["image"], name="tissue"))
panel.controller.add_strokes()
strokes = viewer.layers["tissue strokes"]
strokes.colormap = {None: "transparent", 1: "magenta", 2: "lime", 3: "dodgerblue"}
strokes.data = example["strokes"] + 1  # its unlabelled 255 wraps round to 0
while panel.is_busy:
    QApplication.processEvents()
    time.sleep(0.01)
viewer.reset_view()
screenshot = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
screenshot.convert("RGB").save(HERE / "pictures" / "napari.jpg", quality=80)
viewer.close()
