"""What leaves the panel once there is a model: its file, its table, and a labelled folder."""

from functools import partial
from pathlib import Path

import numpy as np

from ndftree import NeuralDecisionForestSegmenter, save

from ..io._tables._writing import write_table
from ._controller import Controller
from ._examples import ChannelStack
from ._folder import FolderRun


class Outputs:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.folder_run: FolderRun | None = None

    def _named_model(self) -> NeuralDecisionForestSegmenter:
        if (model := self._controller.status.model) is None:
            raise ValueError("There is no model of the present strokes yet.")
        return self._controller.class_names.put_in(model)

    def save_model(self, path: Path) -> None:
        self._controller.save(partial(save, self._named_model(), path), path)

    @property
    def is_counted(self) -> bool:
        image = self._controller.job.image
        return image is not None and len(self._controller.status.tables) == image.n_frames

    def save_table(self, path: Path) -> None:
        controller, job = self._controller, self._controller.job
        if job.image is None or not self.is_counted:
            raise ValueError("The objects of the present strokes are not all counted yet.")
        name, blocks = controller.counted_name, []
        for frame, columns in sorted(controller.status.tables.items()):
            n_objects = len(columns["object"])
            block = {"frame": np.full(n_objects, frame)} if job.image.has_frames else {}
            blocks.append({**block, "class": np.full(n_objects, name, object), **columns})
        controller.save(partial(write_table, blocks, path), path)

    def label_folder(self, images: Path, place: Path) -> None:
        """Write for each image what the panel shows."""
        job, status, options = self._controller.job, self._controller.status, []
        if status.model is not job.opened:
            for example in job.examples:
                _check_pixel_size(example.image)
        model = self._named_model()
        if job.counted in status.classes:
            name = self._controller.counted_name
            options += ["--objects"] if model.instances else ["--objects", f"--class={name}"]
        if job.shaded in status.classes:
            options += ["--proba"]
        image = job.image
        axes = image.axes if image and image.has_frames and len(image.sources) == 1 else ""
        self.folder_run = FolderRun(model, images, place, options, axes)

    def stop(self) -> None:
        if self.folder_run is not None:
            self.folder_run.stop()


def _check_pixel_size(image: ChannelStack) -> None:
    if (level := image.sources[0].level) and not image.unit:
        raise ValueError(
            f"{image.name!r} is painted at level {level} and has no unit, so files cannot be "
            "brought to that resolution. Give the layer its scale and units, or pick level 0."
        )
