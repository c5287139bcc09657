"""Labels a folder with `ndftree predict`.

The command has a process of its own, so that it can be stopped at once, and no file can crash
napari. It writes to a new folder, so it replaces nothing and never mixes two models' results.
"""

import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from ndftree import NeuralDecisionForestSegmenter, save

from ..io._volumes._opening import list_inputs, peek, stem_of
from ._messages import describe

_POLL_SECONDS = 0.25
_MOST_PROBLEMS = 3


def _make_folder(wanted: Path) -> Path:
    for number in count(1):
        with suppress(FileExistsError):
            folder = wanted.with_name(f"{wanted.name}_{number}") if number > 1 else wanted
            folder.mkdir()
            break
    return folder


class FolderRun:
    """One run of the command, followed by a thread. Nothing calls back: the window reads it.

    `axes` are those of the painted series. Many files of a series do not say that they are one.
    """

    def __init__(
        self,
        model: NeuralDecisionForestSegmenter,
        images: Path,
        place: Path,
        options: Sequence[str],
        axes: str,
    ) -> None:
        self.text, self.error = f"Labelling {images.name}…", ""
        self.n_done = self.n_images = 0
        self.is_busy = True
        self._stopped = threading.Event()
        self._model, self._images, self._options = model, images.absolute(), options
        self._axes = axes
        self._wanted = place.absolute() / f"{images.name}_labels"
        threading.Thread(target=self._run, name="ndftree-folder", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        try:
            self._label()
        except Exception as error:
            self.text, self.error = "", describe(error)
        self.is_busy = False

    def _label(self) -> None:
        paths = list_inputs(self._images, len(self._model.spacing_))
        stems, self.n_images = set(map(stem_of, paths)), len(paths)
        folder = _make_folder(self._wanted)
        model, log = folder / "model.ndf", folder / "log.txt"
        save(self._model, model)
        # Without -P, Python would import the user's scripts from the working folder.
        command = [sys.executable, "-P", "-m", "ndftree", "predict", str(model), str(self._images)]
        command += ["-o", str(folder), "--quiet", *self._options]
        if self._axes and (first := peek(paths[0])) and len(first.shape) == len(self._axes):
            command += ["--axes", self._axes]
        with log.open("wb") as file, subprocess.Popen(command, stderr=file) as process:
            while process.returncode is None:
                if self._stopped.wait(_POLL_SECONDS):
                    process.kill()
                process.poll()
                masks = (path for path in folder.iterdir() if path not in (model, log))
                self.n_done = len(set(map(stem_of, masks)) & stems)
        outcome = "Stopped after" if self._stopped.is_set() else "Labelled"
        self.text = f"{outcome} {self.n_done} of {self.n_images} images. See {folder}."
        problems = log.read_text("utf-8", "replace").splitlines()
        problems = [line for line in problems if not line.startswith(f"{folder}: ")]  # the totals
        if len(problems) > _MOST_PROBLEMS:
            problems[_MOST_PROBLEMS:] = [f"The rest is in {log.name}."]
        if process.returncode and not problems and not self._stopped.is_set():
            problems = [f"The labelling ended with the status {process.returncode}."]
        self.error = "\n".join(problems)
