"""From a stroke to the updated view in the napari plugin, without napari's drawing."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .data import FOLDER, sized
from .features import require
from .image_data import CLASSES, IGNORED, as_strokes, generated, read_split
from .images import SETS


def read_painted(name: str) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return an image of 512 by 512 pixels, its mask, and strokes of napari's default width.

    Both count classes from 1, and have 0 for the rest.
    """
    is_real = FOLDER and name in CLASSES
    sets = read_split(FOLDER / name, "train", CLASSES[name]) if is_real else generated(range(1))
    side = math.isqrt(sized(512**2))

    def square(array: NDArray[Any]) -> NDArray[Any]:
        margins = [(0, side)] * 2 + [(0, 0)] * (array.ndim - 2)
        return np.pad(array, margins, "symmetric")[:side, :side].copy()

    image, mask = square(sets[0][0]), square(sets[1][0])
    lines = as_strokes(mask, np.random.default_rng(0)) != IGNORED
    mask = np.where(mask == IGNORED, 0, mask + 1).astype(np.uint8)
    return image, mask, mask * ndimage.binary_dilation(lines, iterations=4)


class Stroke:
    params = (SETS,)
    param_names = ("data",)
    number, repeat, warmup_time, timeout = 1, 5, 0, 300

    def setup(self, name: str) -> None:
        require("ndftree._napari._worker:PredictionWorker")
        examples, worker = require("ndftree._napari._examples"), require("ndftree._napari._worker")
        pixels, _, self.strokes = read_painted(name)
        source = examples.LayerSource(name, pixels, -1 if pixels.ndim == 3 else None)
        image = examples.ChannelStack([source])
        self.job = worker.PredictionJob((examples.LiveExample(image, self.strokes, name),), image)
        self.worker = worker.PredictionWorker()
        self.worker.submit(self.job)
        self._wait(math.inf)

    def teardown(self, name: str) -> None:
        if hasattr(self, "worker"):
            self.worker.close()

    def _wait(self, n_written: float) -> None:
        while self.worker.is_busy and self.worker.status.n_written < n_written:
            time.sleep(0.002)
        if error := self.worker.status.error:
            raise RuntimeError(error)

    def _paint(self) -> None:
        self.strokes[:4, :4] = 1 + (self.strokes[0, 0] == 1)
        self.worker.submit(self.job)

    def time_to_draft(self, name: str) -> None:
        n_written = self.worker.status.n_written
        self._paint()
        self._wait(n_written + 1)

    def time_to_final(self, name: str) -> None:
        self._paint()
        self._wait(math.inf)
