"""What the commands do with folders of images."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._format._state import reading
from .._image._class_counts import count_classes
from .._utils._atomic import open_atomically, replace_atomically
from .._utils._progress import progress_bar
from .._utils._typing import Array
from .._view import view_of
from ..inspection import plot_overlay
from ..inspection._style import own_figures
from ..inspection._text import some_of
from ..io import ImageFiles, MaskFiles, pair_files
from ..io._errors import FileError
from ..io._folders import list_files
from ..io._images import SUFFIXES
from ..io._masks import Convention
from ..io._pairing import check_sizes
from ..io._writing import is_foreign_mask, mask_suffix, write_mask
from ._messages import about, explain, say, tell
from ._options import Data, check_outputs, refuse_options

_COUNTING_SIDE = 4096
_LONGEST_OVERLAY_SIDE = 2000
_OVERLAY_INCHES = 6


@dataclass(frozen=True)
class Pairs:
    X: ImageFiles
    y: MaskFiles
    ignore_label: int | None
    weights: None = None

    @property
    def paths(self) -> list[Path]:
        return [*self.X.paths, *self.y.paths]

    def take(self, indices: Sequence[int]) -> "Pairs":
        limit = self.X.max_image_pixels
        images = ImageFiles([self.X.paths[i] for i in indices], max_image_pixels=limit)
        images._n_channels = self.X._n_channels
        masks = MaskFiles([self.y.paths[i] for i in indices], like=self.y, max_image_pixels=limit)
        return Pairs(images, masks, self.ignore_label)

    def split(self, share: float, seed: int, path: Path) -> tuple["Pairs", "Pairs"]:
        if len(self.X) < 2:
            raise FileError(f"{path} is one image, but --holdout holds out whole images.")
        order = np.random.default_rng(seed).permutation(len(self.X)).tolist()
        count = min(max(round(share * len(order)), 1), len(order) - 1)
        return self.take(sorted(order[count:])), self.take(sorted(order[:count]))


def convention_of(model: Any) -> Convention | None:
    with reading("The model's file"):
        return Convention.unpack(model._notes["masks"]) if "masks" in model._notes else None


def class_names(model: Any) -> dict[Any, str]:
    convention = convention_of(model) or Convention("grey")
    return {label: convention.name_of(label) for label in model.classes_.tolist()}


def open_images(paths: list[Path], data: Data, model: Any) -> ImageFiles:
    files = ImageFiles(paths, max_image_pixels=data.max_image_pixels)
    if model is not None:
        intensities = view_of(model).inputs.filter_bank.intensities
        files._n_channels = intensities.n_channels
        files._applies_display_tables = intensities.has_display_colours
    return files


def read_pairs(data: Data, model: Any = None) -> Pairs:
    """With a fitted model, the files are read as those that it learned from were."""
    refuse_options("to images", target=data.target, weights=data.weights)
    if data.masks is None:
        raise FileError(f"{data.path} needs --masks to name the folder of its masks.")
    images, masks = pair_files(data.path, data.masks)
    check_sizes(images, masks)
    like, limit = model and convention_of(model), data.max_image_pixels
    files = MaskFiles(masks, like=like, max_image_pixels=limit)
    ignored = model and model.ignore_label
    if data.ignore is not None:
        with about(data.masks):
            ignored = files.label_of(data.ignore)
    return Pairs(open_images(images, data, model), files, ignored)


def summarise(pairs: Pairs, data: Data, max_classes: int | None, is_quiet: bool) -> None:
    counted = count_classes(pairs.y, pairs.ignore_label, max_classes, _COUNTING_SIDE)
    convention = pairs.y._convention
    shapes = [mask.shape for mask in pairs.y]
    counts, total = counted.totals, sum(height * width for height, width in shapes)
    if data.ignore is not None and counts.sum() == total:
        warnings.warn(
            f"No mask in {data.masks} has the value {data.ignore} to ignore.", stacklevel=1
        )
    if is_quiet:
        return
    first = np.atleast_3d(pairs.X[0])
    sizes = [f"{width} x {height} ({n})" for (height, width), n in Counter(shapes).most_common()]
    title = f"{data.path}: {len(shapes):,} image(s), {first.shape[2]} channel(s) of {first.dtype}"
    first_pair = f"{pairs.X.paths[0].name} and {pairs.y.paths[0].name}"
    tell(title, [["sizes", some_of(sizes, 4)], ["first pair", first_pair]])
    named = [*zip(map(convention.name_of, counted.classes.tolist()), counts.tolist(), strict=True)]
    named += [("ignored", int(total - counts.sum()))] * (counts.sum() < total).item()
    lines = [[name, f"{count:>13,} pixels", f"{count / total:6.1%}"] for name, count in named]
    tell(f"{data.masks}: {convention.style} masks, {len(counts)} classes", lines)


def score(model: Any, pairs: Pairs, is_quiet: bool) -> dict[str, Any]:
    model.ignore_label = pairs.ignore_label
    with progress_bar("Scoring", len(pairs.X), not is_quiet) as report:
        found = model._scores(pairs.X, pairs.y, report)
    name_of, totals = pairs.y._convention.name_of, found.confusion.sum(axis=1)
    if strange := list(map(name_of, np.setdiff1d(found.classes, model.classes_).tolist())):
        folder = pairs.y.paths[0].parent
        problem = f"{folder} has labels that the model does not know: {some_of(strange, 5)}"
        if len(strange) == np.count_nonzero(totals):
            raise FileError(f"{problem}.")
        warnings.warn(f"{problem}. Their pixels count as wrong.", stacklevel=1)
    columns = found.classes, totals, found.accuracy_per_class, found.jaccard_per_class
    return {
        "global": found.global_accuracy,
        "class_average": found.class_average,
        "jaccard": found.jaccard,
        "images": len(pairs.X),
        "classes": {
            name_of(label): {"pixels": total, "accuracy": accuracy, "jaccard": jaccard}
            for label, total, accuracy, jaccard in zip(
                *(own.tolist() for own in columns), strict=True
            )
            if total
        },
    }


@dataclass(frozen=True)
class Batch:
    """Labels image files, and writes the results to one folder."""

    model: Any
    data: Data
    folder: Path
    with_overlays: bool
    with_probabilities: bool

    def outputs(self, image: Path) -> dict[str, Path]:
        convention = convention_of(self.model) or Convention("grey")
        paths = {
            "mask": self.folder
            / f"{image.stem}{mask_suffix(image, self.model.classes_, convention)}"
        }
        if self.with_overlays:
            paths["overlay"] = self.folder / "overlays" / f"{image.stem}.png"
        if self.with_probabilities:
            paths["probabilities"] = self.folder / "probabilities" / f"{image.stem}.npy"
        return paths

    def run(self, model_path: Path, skips_existing: bool, is_quiet: bool) -> int:
        """Return the number of images that failed."""
        images, stems = list_files(self.data.path), dict[str, Path]()
        for image in images:
            if stems.setdefault(image.stem.casefold(), image) != image:
                raise FileError(
                    f"{stems[image.stem.casefold()]} and {image} would have one output."
                )
        outputs = {image: self.outputs(image) for image in images}
        check_outputs(
            (path for own in outputs.values() for path in own.values()), [*images, model_path]
        )
        if self.folder.exists() and self.folder.samefile(images[0].parent):
            raise FileError(f"{self.folder} holds the images: choose another folder for the masks.")
        due = [
            i for i in images if not (skips_existing and all(map(Path.exists, outputs[i].values())))
        ]
        if self.folder.suffix.lower() in SUFFIXES:
            raise FileError(f"{self.folder} is the name of a file, but -o needs a folder.")
        for mask in filter(is_foreign_mask, (outputs[image]["mask"] for image in due)):
            raise FileError(
                f"{mask} was not written by ndftree, and is kept: choose another folder."
            )
        for path in outputs[images[0]].values():
            path.parent.mkdir(parents=True, exist_ok=True)
        n_failed = 0
        with progress_bar("Labelling", len(due), not is_quiet) as report:
            for done, image in enumerate(due, 1):
                try:
                    with about(image):
                        self._label(image, outputs[image])
                except (ValueError, OSError, MemoryError) as error:
                    cause = explain(error).replace("Image 0", "The image")
                    say(f"Error: {cause}" if str(image) in cause else f"Error: {image}: {cause}")
                    n_failed += 1
                report(done)
        if n_failed or not is_quiet:
            say(
                f"{self.folder}: {len(due) - n_failed} labelled, {len(images) - len(due)} skipped, "
                f"{n_failed} failed."
            )
        return n_failed

    def _label(self, path: Path, outputs: dict[str, Path]) -> None:
        model, image = self.model, open_images([path], self.data, self.model)[0]
        if self.with_probabilities:
            with replace_atomically(outputs["probabilities"]) as temporary:
                shares = np.lib.format.open_memmap(
                    temporary, "w+", np.float32, (*image.shape[:2], len(model.classes_))
                )
                rows = model.predict_proba(image, out=shares)
                labels = np.array([model.classes_[row.argmax(axis=1)] for row in rows])
                shares.flush()
        else:
            labels = model.predict(image)
        if self.with_overlays:
            self._write_overlay(image, labels, outputs["overlay"])
        convention = convention_of(model) or Convention("grey")
        write_mask(labels, outputs["mask"], path, model.classes_, convention)

    def _write_overlay(self, image: Array, labels: Array, path: Path) -> None:
        step = -(-max(labels.shape) // _LONGEST_OVERLAY_SIDE)
        image, labels = image[::step, ::step], labels[::step, ::step]
        with own_figures():
            axes: Any = plot_overlay(
                image, labels, classes=self.model.classes_, class_names=class_names(self.model)
            )
        with open_atomically(path) as file:
            dpi = max(max(labels.shape) / _OVERLAY_INCHES, 100)
            axes.figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
