"""Draws the picture of objects.md, from that page's own examples."""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image

from ndftree.inspection import plot_overlay
from ndftree.inspection._plots._images import draw_objects

folder = Path(__file__).resolve().parent
blocks = re.findall("```python\n(.*?)```", (folder / "objects.md").read_text("utf-8"), re.DOTALL)
page = {}
with TemporaryDirectory() as scratch, chdir(scratch):
    for block in blocks:
        if "summary.csv" not in block:  # which only the commands write
            exec(block, page)
    painted, other = page["images"][:2]

figure, (left, right) = plt.subplots(1, 2, figsize=(8.6, 4), layout="constrained")
names = {1: "background", 2: "nucleus"}
plot_overlay(painted, page["strokes"], class_names=names, ignore_label=0, alpha=1, ax=left)
draw_objects(other, page["objects"], (1, 1), ax=right)
left.set_title("Strokes on one image")
right.set_title(f"{page['objects'].max()} nuclei in another")
figure.canvas.draw()
picture = Image.frombuffer("RGBA", figure.canvas.get_width_height(), figure.canvas.buffer_rgba())
picture.convert("RGB").quantize().save(folder / "pictures/objects.png", optimize=True)
