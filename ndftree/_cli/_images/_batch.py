"""Labels files of images or volumes, and writes the results to one folder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._image._segmenter import cascade_of, open_checkpoint, predict_each
from ..._utils._atomic import open_atomically, replace_atomically, writing
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from ..._utils._windows import tiles
from ...inspection import plot_overlay
from ...inspection._plots._style import own_figures
from ...io._errors import FileError
from ...io._images._masks import Convention
from ...io._images._reading import SUFFIXES
from ...io._images._writing import mask_suffix, narrowest_type, write_mask
from ...io._tables._writing import write_table
from ...io._volumes._hdf5 import holding_file
from ...io._volumes._numpy import Scratch
from ...io._volumes._opening import is_container, list_inputs, open_stack, stem_of
from .._messages import about, explain, say
from .._options import Data
from .._overwriting import IMAGE_RESULT, check_is_file, protect_inputs
from ._labelled import class_names, convention_of, open_frames, open_images, reads_stack
from ._objects import tabulate_objects

_LONGEST_OVERLAY_SIDE = 2000
_OVERLAY_INCHES = 6
_ARGMAX_SIDE = 128
_FAILURES = ValueError, OSError, MemoryError

Report = Callable[[float], None]


@dataclass(frozen=True)
class _FileJob:
    path: Path
    # Each kind of output's file. Overlays and objects are left out unless they are wanted.
    outputs: dict[str, Path]
    label: Callable[["_FileJob", Report], None]

    def is_done(self) -> bool:
        return all(map(Path.exists, self.outputs.values()))


@dataclass(frozen=True)
class Batch:
    model: Any
    data: Data
    folder: Path
    with_overlays: bool
    with_probabilities: bool
    with_objects: bool
    force: bool

    @cached_property
    def _ndim(self) -> int:
        return len(self.model.spacing_)

    @cached_property
    def _convention(self) -> Convention:
        return convention_of(self.model) or Convention("grey")

    def _stem(self, path: Path) -> str:
        return stem_of(path) if reads_stack(path, self.data, self.model, self._ndim) else path.stem

    def _plan(self, path: Path) -> _FileJob:
        stem = self._stem(path)
        if reads_stack(path, self.data, self.model, self._ndim):
            stack = open_stack(path, self.data.max_image_pixels)
            suffix = shares_suffix = stack.suffix
            label = self._label_stack
        else:
            suffix, shares_suffix = mask_suffix(path, self.model.classes_, self._convention), ".npy"
            label = self._label_image
        outputs = {"mask": self.folder / f"{stem}{suffix}"}
        for kind, is_wanted, ending in (
            ("overlays", self.with_overlays, ".png"),
            ("probabilities", self.with_probabilities, shares_suffix),
            ("objects", self.with_objects, ".csv"),
        ):
            if is_wanted:
                outputs[kind] = self.folder / kind / f"{stem}{ending}"
        return _FileJob(path, outputs, label)

    def _check_folder(self, paths: Sequence[Path]) -> None:
        stems = dict[str, Path]()
        for path in paths:
            if (other := stems.setdefault(self._stem(path).casefold(), path)) != path:
                raise FileError(f"{other} and {path} would have one output.")
        first = holding_file(paths[0]).resolve()
        # A folder of slices may lie beside its mask.
        taken = [first] if first.is_dir() and not is_container(first) else [first, first.parent]
        if self.folder.resolve() in (*taken, self.data.path.resolve()):
            raise FileError(f"{self.folder} holds the images: choose another folder for the masks.")
        if self.folder.suffix.lower() in (*SUFFIXES, ".gz", ".nii", ".h5", ".zarr"):
            raise FileError(f"{self.folder} is the name of a file, but -o needs a folder.")

    def run(self, model_path: Path, skips_existing: bool, is_quiet: bool) -> int:
        """Label every file, and return the number that failed."""
        paths = list_inputs(self.data.path, self._ndim)
        jobs, n_failed = [], 0
        for path in paths:
            try:
                jobs.append(self._plan(path))
            except _FAILURES as error:
                n_failed += _complain(path, error)
        outputs = [path for job in jobs for path in job.outputs.values()]
        protect_inputs(outputs, [*paths, model_path])
        self._check_folder(paths)
        due = [job for job in jobs if not (skips_existing and job.is_done())]
        for job in due:
            self._check_outputs(job)
        n_skipped = len(jobs) - len(due)
        if due and (head := cascade_of(self.model).head):
            _ = head.embedding.backbone.network  # or every file would fail in the same way
        with progress_bar("Labelling", len(due), not is_quiet) as report:
            for done, job in enumerate(due):
                try:
                    self._run_job(job, partial(_report_within, report, done))
                except _FAILURES as error:
                    n_failed += _complain(job.path, error)
                report(done + 1)
        if n_failed or not is_quiet:
            n_done = len(paths) - n_skipped - n_failed
            say(f"{self.folder}: {n_done} labelled, {n_skipped} skipped, {n_failed} failed.")
        return n_failed

    def _check_outputs(self, job: _FileJob) -> None:
        for path in job.outputs.values():
            if path.suffix != ".zarr":
                check_is_file(path)
            if not self.force:
                IMAGE_RESULT.check_replaceable(path)

    def _run_job(self, job: _FileJob, report: Report) -> None:
        # Someone may have corrected a mask while the earlier images were labelled.
        self._check_outputs(job)
        for path in job.outputs.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        with about(job.path), writing(job.outputs["mask"]):
            job.label(job, report)

    def _label_image(self, job: _FileJob, report: Report) -> None:
        model, image = self.model, open_images([job.path], self.data, self.model)[0]
        if self.with_probabilities:
            with replace_atomically(job.outputs["probabilities"]) as temporary:
                # Windows can neither rename nor remove a file while it is mapped.
                shape = *image.shape[:2], len(model.classes_)
                shares = Scratch.keep_or_create(temporary, shape, np.float32)
                model.predict_proba(image, out=shares)
                labels = np.empty(shape[:2], model.classes_.dtype)
                _write_likeliest(shares, model.classes_, labels)
            IMAGE_RESULT.stamp(job.outputs["probabilities"])
        else:
            labels = model.predict(image)
        self._write_extras(job, [image], [labels])
        write_mask(labels, job.outputs["mask"], job.path, model.classes_, self._convention)
        IMAGE_RESULT.stamp(job.outputs["mask"])

    def _label_stack(self, job: _FileJob, report: Report) -> None:
        """Label a stack into hidden files, from which a run that was interrupted goes on."""
        name = job.outputs["mask"].name
        hidden = [
            self.folder / f".{name}.{end}" for end in ("labels.npy", "shares.npy", "checkpoint")
        ]
        try:
            self._label_frames(job, hidden, report)
        except _FAILURES:
            _remove(hidden)
            raise
        _remove(hidden)

    def _label_frames(self, job: _FileJob, hidden: Sequence[Path], report: Report) -> None:
        model, classes = self.model, self.model.classes_
        labels_path, shares_path, checkpoint_path = hidden
        frames = open_frames(job.path, self.data, model, self._ndim)
        stack = frames[0].stack
        shape = tuple(map(stack.length, "TZYX"))
        # The files have all the axes, and a flat image takes their one slice.
        keys = [(t,) if self._ndim == 3 else (t, 0) for t in range(len(frames))]

        wholes = {"mask": Scratch.keep_or_create(labels_path, (*shape, 1), narrowest_type(classes))}
        outs = masks = [Scratch(labels_path, (*key, ..., 0)) for key in keys]
        if self.with_probabilities:
            wholes["probabilities"] = Scratch.keep_or_create(
                shares_path, (*shape, len(classes)), np.float32
            )
            outs = [Scratch(shares_path, key) for key in keys]
        checkpoint = open_checkpoint(model, checkpoint_path)
        results = predict_each(
            model,
            frames,
            outs,
            self.with_probabilities,
            lambda n: report(n / len(frames)),
            checkpoint,
        )
        for result, mask in zip(list(results), masks, strict=True):
            if self.with_probabilities:
                _write_likeliest(result, classes, mask)
        self._write_extras(job, frames, masks)
        for kind, whole in reversed(wholes.items()):
            stack.write(job.outputs[kind], whole.map())
            IMAGE_RESULT.stamp(job.outputs[kind])

    def _write_extras(self, job: _FileJob, images: Sequence[Any], masks: Sequence[Any]) -> None:
        if self.with_objects:
            blocks = tabulate_objects(self.model, images, masks, class_names(self.model))
            write_table(blocks, job.outputs["objects"])
            IMAGE_RESULT.stamp(job.outputs["objects"])
        if self.with_overlays:
            self._write_overlay(images[0], masks[0], job.outputs["overlays"])
            IMAGE_RESULT.stamp(job.outputs["overlays"])

    def _write_overlay(self, image: Any, labels: Any, path: Path) -> None:
        spacing = getattr(image, "spacing", None) or self.model.spacing_
        if self._ndim == 2:
            step = -(-max(labels.shape) // _LONGEST_OVERLAY_SIDE)
            image, labels = image[::step, ::step], labels[::step, ::step]
        style = {"classes": self.model.classes_, "class_names": class_names(self.model)}
        with own_figures():
            axes: Any = plot_overlay(
                image, labels, spatial_ndim=self._ndim, spacing=spacing, **style
            )
        with open_atomically(path) as file:
            dpi = max(min(max(labels.shape), _LONGEST_OVERLAY_SIDE) / _OVERLAY_INCHES, 100)
            axes.figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")


def _write_likeliest(shares: Array | Scratch, classes: Array, mask: Array | Scratch) -> None:
    for tile in tiles(mask.shape, (_ARGMAX_SIDE,) * mask.ndim):
        mask[tile.slices] = classes[shares[tile.slices].argmax(axis=-1)]


def _report_within(report: Report, done: int, share: float) -> None:
    report(done + share)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _complain(path: Path, error: Exception) -> int:
    cause = explain(error).replace("Image 0", "The image")
    say(f"Error: {cause}" if str(path) in cause else f"Error: {path}: {cause}")
    return 1
