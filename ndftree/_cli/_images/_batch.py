"""Labels files of images or volumes, and writes the results to one folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._image import cascade_of, digest_of, predictor_of
from ..._image._objects._finding import make_room
from ..._image._predict._checkpoint import Checkpoint
from ..._utils._atomic import open_atomically, replace_atomically, writing
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from ..._utils._windows import tiles
from ...inspection import plot_overlay
from ...inspection._model import has_instances
from ...inspection._plots._images import draw_objects
from ...inspection._plots._style import own_figures
from ...io._errors import FileError
from ...io._images._class_names import class_names, convention_of
from ...io._images._masks import Convention
from ...io._images._reading import SUFFIXES
from ...io._images._writing import mask_suffix, narrowest_type, write_mask, write_pixels
from ...io._tables._writing import write_table
from ...io._volumes._hdf5 import holding_file
from ...io._volumes._numpy import Scratch
from ...io._volumes._opening import is_container, list_inputs, open_stack, stem_of
from .._messages import about, explain, say
from .._options import Data
from .._overwriting import IMAGE_RESULT, check_is_file, protect_inputs
from ._labelled import open_frames, open_images, reads_stack
from ._objects import Census
from ._summary import Summary

_LONGEST_OVERLAY_SIDE = 2000
_OVERLAY_INCHES = 6
_ARGMAX_SIDE = 128
_FAILURES = ValueError, OSError, MemoryError

Report = Callable[[float], None]


@dataclass(frozen=True)
class _FileJob:
    path: Path
    # Each kind of output's file. Only the mask is always wanted.
    outputs: dict[str, Path]
    label: Callable[["_FileJob", Report], None]


@dataclass(frozen=True)
class Batch:
    model: Any
    data: Data
    folder: Path
    with_overlays: bool
    with_probabilities: bool
    with_objects: bool
    # The class whose objects are wanted. None is all but the background.
    object_label: int | None
    force: bool

    @cached_property
    def _ndim(self) -> int:
        return len(self.model.spacing_)

    @cached_property
    def _convention(self) -> Convention:
        # The classes of a model with instances are not its training masks' numbers.
        learned = None if has_instances(self.model) else convention_of(self.model)
        return learned or Convention("grey")

    @cached_property
    def _digest(self) -> bytes:
        return digest_of(self.model)

    @cached_property
    def _summary(self) -> Summary:
        return Summary(self.folder, f"{self._digest.hex()} {self.object_label}")

    @property
    def _needs_shares(self) -> bool:
        return self.with_probabilities or self.with_objects

    def _stem(self, path: Path) -> str:
        return stem_of(path) if reads_stack(path, self.data, self.model, self._ndim) else path.stem

    def _plan(self, path: Path) -> _FileJob:
        stem = self._stem(path)
        if reads_stack(path, self.data, self.model, self._ndim):
            stack = open_stack(path, self.data.max_image_pixels)
            suffix = shares_suffix = objects_suffix = stack.suffix
            label = self._label_stack
        else:
            suffix, shares_suffix = mask_suffix(path, self.model.classes_, self._convention), ".npy"
            # A PNG could not number more than 65,535 objects.
            objects_suffix = ".npy" if suffix == ".npy" else ".tif"
            label = self._label_image
        outputs = {"mask": self.folder / f"{stem}{suffix}"}
        for kind, is_wanted, ending in (
            ("overlays", self.with_overlays, ".png"),
            ("probabilities", self.with_probabilities, shares_suffix),
            ("objects", self.with_objects, objects_suffix),
        ):
            if is_wanted:
                outputs[kind] = self.folder / kind / f"{stem}{ending}"
        if self.with_objects:
            outputs["table"] = self.folder / "objects" / f"{stem}.csv"
            outputs["totals"] = self._summary.totals_path(stem)
        return _FileJob(path, outputs, label)

    def _is_done(self, job: _FileJob) -> bool:
        if not all(map(Path.exists, job.outputs.values())):
            return False
        return not self.with_objects or self._summary.is_current(job.outputs["totals"])

    def _check_folder(self, paths: Sequence[Path], outputs: Sequence[Path]) -> None:
        stems = dict[str, Path]()
        for path in paths:
            if (other := stems.setdefault(self._stem(path).casefold(), path)) != path:
                raise FileError(f"{other} and {path} would have one output.")
        first = holding_file(paths[0]).resolve()
        # A folder of slices may lie beside its mask.
        taken = [first] if first.is_dir() and not is_container(first) else [first, first.parent]
        for folder in sorted({self.folder, *(path.parent for path in outputs)}):
            if folder.resolve() in (*taken, self.data.path.resolve()):
                raise FileError(f"{folder} holds the images: choose another folder for the masks.")
        if self.folder.suffix.lower() in (*SUFFIXES, ".gz", ".nii", ".h5", ".zarr"):
            raise FileError(f"{self.folder} is the name of a file, but -o needs a folder.")

    def run(self, model_path: Path, skips_existing: bool, is_quiet: bool) -> int:
        """Label every file, and return the number that failed."""
        paths = list_inputs(self.data.path, self._ndim)
        jobs, errors = [], {}
        for path in paths:
            try:
                jobs.append(self._plan(path))
            except _FAILURES as error:
                errors[path] = _complain(path, error)
        outputs = [path for job in jobs for path in job.outputs.values()]
        summaries = [self._summary.path] if self.with_objects else []
        protect_inputs([*outputs, *summaries], [*paths, model_path])
        self._check_folder(paths, outputs)
        due = [job for job in jobs if not (skips_existing and self._is_done(job))]
        self._check_outputs([*(path for job in due for path in job.outputs.values()), *summaries])
        if due and (head := cascade_of(self.model).head):
            _ = head.embedding.backbone.network  # or every file would fail in the same way
        _remove(summaries)  # after an interruption it would contradict the new tables
        with progress_bar("Labelling", len(due), not is_quiet) as report:
            for done, job in enumerate(due):
                try:
                    self._run_job(job, partial(_report_within, report, done))
                except _FAILURES as error:
                    errors[job.path] = _complain(job.path, error)
                report(done + 1)
        if errors or not is_quiet:
            n_skipped = len(jobs) - len(due)
            n_done = len(paths) - n_skipped - len(errors)
            say(f"{self.folder}: {n_done} labelled, {n_skipped} skipped, {len(errors)} failed.")
        if self.with_objects:
            self._check_outputs(summaries)
            self._summary.write(errors, is_quiet)
            IMAGE_RESULT.stamp(self._summary.path)
        elif has_instances(self.model) and not is_quiet:
            say("  The masks hold the layers of objects. To number the objects, add --objects.")
        return len(errors)

    def _check_outputs(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.suffix != ".zarr":
                check_is_file(path)
            if not self.force:
                IMAGE_RESULT.check_replaceable(path)

    def _run_job(self, job: _FileJob, report: Report) -> None:
        # Someone may have corrected a mask while the earlier images were labelled.
        self._check_outputs(job.outputs.values())
        for path in job.outputs.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        if self.with_objects:
            _remove([job.outputs["totals"]])  # so that an image left half done is not skipped
        with about(job.path), writing(job.outputs["mask"]):
            job.label(job, report)

    def _label_image(self, job: _FileJob, report: Report) -> None:
        model, image = self.model, open_images([job.path], self.data, self.model)[0]
        census, shape = Census(model, self.object_label), image.shape[:2]
        if self._needs_shares:
            with self._room_for_shares(job, (*shape, len(model.classes_))) as shares:
                model.predict_proba(image, out=shares)
                labels = np.empty(shape, model.classes_.dtype)
                _write_likeliest(shares, model.classes_, labels)
                if self.with_objects:
                    objects = np.empty(shape, np.int32)
                    census.add_frame(image, shares, objects)
        else:
            labels = model.predict(image)
        self._write_overlay(job, image, objects if self.with_objects else labels)
        write_mask(labels, job.outputs["mask"], job.path, model.classes_, self._convention)
        IMAGE_RESULT.stamp(job.outputs["mask"])
        if self.with_objects:
            write_pixels(objects.astype(census.dtype), job.outputs["objects"], job.path)
            IMAGE_RESULT.stamp(job.outputs["objects"])
            self._write_tables(job, census)

    @contextmanager
    def _room_for_shares(self, job: _FileJob, shape: tuple[int, ...]) -> Iterator[Array | Scratch]:
        """Yield an array for a flat image's probabilities: their file, if that is wanted."""
        if not self.with_probabilities:
            yield make_room(shape)
            return
        with replace_atomically(job.outputs["probabilities"]) as temporary:
            # Windows can neither rename nor remove a file while it is mapped.
            yield Scratch.keep_or_create(temporary, shape, np.float32)
        IMAGE_RESULT.stamp(job.outputs["probabilities"])

    def _label_stack(self, job: _FileJob, report: Report) -> None:
        """Label a stack into hidden files, from which a run that was interrupted goes on."""
        name = job.outputs["mask"].name
        endings = "labels.npy", "shares.npy", "objects.npy", "checkpoint"
        hidden = [self.folder / f".{name}.{ending}" for ending in endings]
        try:
            self._label_frames(job, hidden, report)
        except _FAILURES:
            _remove(hidden)
            raise
        _remove(hidden)

    def _label_frames(self, job: _FileJob, hidden: Sequence[Path], report: Report) -> None:
        model, classes = self.model, self.model.classes_
        labels_path, shares_path, objects_path, checkpoint_path = hidden
        frames = open_frames(job.path, self.data, model, self._ndim)
        stack = frames[0].stack
        shape = tuple(map(stack.length, "TZYX"))
        # The files have all the axes, and a flat image takes their one slice.
        keys = [(t,) if self._ndim == 3 else (t, 0) for t in range(len(frames))]

        wholes = {"mask": Scratch.keep_or_create(labels_path, (*shape, 1), narrowest_type(classes))}
        outs = masks = [Scratch(labels_path, (*key, ..., 0)) for key in keys]
        if self._needs_shares:
            shares = Scratch.keep_or_create(shares_path, (*shape, len(classes)), np.float32)
            outs = [Scratch(shares_path, key) for key in keys]
            if self.with_probabilities:
                wholes["probabilities"] = shares
        checkpoint = Checkpoint(checkpoint_path, self._digest)
        results = predictor_of(model).label_each(
            frames, outs, self._needs_shares, lambda n: report(n / len(frames)), checkpoint
        )
        for result, mask in zip(list(results), masks, strict=True):
            if self._needs_shares:
                _write_likeliest(result, classes, mask)

        census, shown = Census(model, self.object_label, len(frames)), masks[0]
        if self.with_objects:
            numbers = Scratch.keep_or_create(objects_path, (*shape, 1), "<i4")
            objects = [Scratch(objects_path, (*key, ..., 0)) for key in keys]
            for frame, chances, out in zip(frames, outs, objects, strict=True):
                census.add_frame(frame, chances, out)
            shown = objects[0]
        self._write_overlay(job, frames[0], shown)
        for kind, whole in reversed(wholes.items()):
            stack.write(job.outputs[kind], whole.map())
            IMAGE_RESULT.stamp(job.outputs[kind])
        if self.with_objects:
            # A number's low bytes come first, so a view narrows it without a copy in memory.
            narrow = census.dtype.newbyteorder("<")
            stack.write(job.outputs["objects"], numbers.map().view(narrow)[..., :1])
            IMAGE_RESULT.stamp(job.outputs["objects"])
            self._write_tables(job, census)

    def _write_tables(self, job: _FileJob, census: Census) -> None:
        write_table(census.tables, job.outputs["table"])
        IMAGE_RESULT.stamp(job.outputs["table"])
        self._summary.save_totals(census.totals, job.path, job.outputs["totals"])
        IMAGE_RESULT.stamp(job.outputs["totals"])

    def _write_overlay(self, job: _FileJob, image: Any, labels: Any) -> None:
        """Draw the classes, or the numbered objects if those are wanted."""
        if not self.with_overlays:
            return
        spacing = getattr(image, "spacing", None) or self.model.spacing_
        if self._ndim == 2:
            step = -(-max(labels.shape) // _LONGEST_OVERLAY_SIDE)
            image, labels = image[::step, ::step], labels[::step, ::step]
        style = {"classes": self.model.classes_, "class_names": class_names(self.model)}
        with own_figures():
            axes: Any = (
                draw_objects(image, labels, spacing)
                if self.with_objects
                else plot_overlay(image, labels, spatial_ndim=self._ndim, spacing=spacing, **style)
            )
        with open_atomically(job.outputs["overlays"]) as file:
            dpi = max(min(max(labels.shape), _LONGEST_OVERLAY_SIDE) / _OVERLAY_INCHES, 100)
            axes.figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
        IMAGE_RESULT.stamp(job.outputs["overlays"])


def _write_likeliest(shares: Array | Scratch, classes: Array, mask: Array | Scratch) -> None:
    for tile in tiles(mask.shape, (_ARGMAX_SIDE,) * mask.ndim):
        mask[tile.slices] = classes[shares[tile.slices].argmax(axis=-1)]


def _report_within(report: Report, done: int, share: float) -> None:
    report(done + share)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _complain(path: Path, error: Exception) -> str:
    cause = explain(error).replace("Image 0", "The image")
    say(f"Error: {cause}" if str(path) in cause else f"Error: {path}: {cause}")
    return cause
