"""The time from a stroke in real napari to the drawn view."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import napari
import numpy as np
from benchmarks.images import SETS
from benchmarks.painting import read_painted
from qtpy.QtWidgets import QApplication

from ndftree.metrics import segmentation_scores

from ._markdown import print_header, print_row


def wait_until(condition: Callable[[], bool]) -> float:
    """Wait for a condition, and return the longest time for which the window did not respond."""
    longest = 0.0
    while not condition():
        start = time.perf_counter()
        QApplication.processEvents()
        longest = max(longest, time.perf_counter() - start)
        time.sleep(0.002)
    return longest


def measure(viewer: napari.Viewer, name: str, backbone: str, n_strokes: int) -> None:
    image, mask, painted = read_painted(name)
    dock, panel = viewer.window.add_plugin_dock_widget("ndftree")
    controller = panel.controller
    controller.choose_backbone(backbone)
    controller.choose_image(viewer.add_image(image))
    controller.choose_strokes(strokes := viewer.add_labels(painted))
    wait_until(lambda: not panel.is_busy)
    if panel.error.value:
        raise SystemExit(panel.error.value)
    prediction = viewer.layers["prediction"]
    redraws, rows = [], []
    prediction.events.set_data.connect(lambda event: redraws.append(event))

    def score() -> float:
        return 100 * segmentation_scores(mask, prediction.data, ignore_label=0).jaccard

    unpainted = np.argwhere((mask > 0) & (painted == 0))
    for place in np.random.default_rng(0).choice(unpainted, n_strokes):
        redraws.clear()
        start = time.perf_counter()
        strokes.paint(place, mask[*place])
        busy = wait_until(lambda: bool(redraws))
        in_layer = time.perf_counter() - start
        QApplication.processEvents()  # draws the canvas
        drawn, draft_score = time.perf_counter() - start, score()
        busy = max(busy, wait_until(lambda: not panel.is_busy))
        rows.append([in_layer, drawn, time.perf_counter() - start, busy, draft_score, score()])
    seconds = (f"{value:.2f}" for value in np.median(rows, axis=0)[:4])
    scores = (f"{value:.1f}" for value in np.mean(rows, axis=0)[4:])
    print_row(name, f"{np.count_nonzero(painted):,}", *seconds, *scores)
    viewer.window.remove_dock_widget(dock)
    viewer.layers.clear()


def run(sets: Sequence[str], backbone: str, strokes: int) -> None:
    if not set(sets) <= set(SETS):
        raise click.UsageError(f"--sets must be among {', '.join(SETS)}.")
    viewer = napari.Viewer()
    viewer.window.resize(1200, 800)
    times = "draft in its layer", "draft drawn", "final", "longest pause of the window"
    scores = "draft's Jaccard", "final Jaccard"
    print_header("data", "painted pixels", *(f"{title} (s)" for title in times), *scores)
    # The plugin would keep these strokes among the user's.
    with TemporaryDirectory() as folder, patch("platformdirs.user_data_path") as data_folder:
        data_folder.return_value = Path(folder)
        for name in sets or SETS:
            measure(viewer, name, backbone, strokes)
    viewer.close()
