"""What the commands do with labelled images and volumes."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._image._input._geometry import check_same_place
from ..._image._input._spacing import Spacing
from ..._image._train._class_counts import ClassCounts, count_classes
from ..._image._train._strokes import LEAST_BLANK_SHARE
from ..._utils._progress import progress_bar
from ..._utils._windows import Sizes, describe_mismatch
from ...inspection._model import has_instances
from ...inspection._text import some_of
from ...io import ImageFiles, MaskFiles, pair_files
from ...io._errors import FileError
from ...io._images._class_names import class_names, convention_of
from ...io._images._masks import TRANSPARENT, Convention
from ...io._pairing import check_sizes, pair_by_name
from ...io._volumes._opening import (
    Frames,
    is_container,
    is_stack,
    list_inputs,
    open_stack,
    peek,
    states_volume,
    stem_of,
)
from ...io._volumes._slices import Slices
from ...io._volumes._stack import Stack
from .._messages import about, say, tell
from .._options import Data, refuse_options
from ._numbered import describe_objects, score_objects, seem_numbered, warn_unless_numbered

_COUNTING_SIDES = {2: (4096, 4096), 3: (64, 512, 512)}


@dataclass(frozen=True)
class Pairs:
    """Images and masks. `X` and `y` are `ImageFiles` and `MaskFiles`, or both `Frames`."""

    X: Any
    y: Any
    ignore_label: int | None
    convention: Convention
    ndim: int
    weights: None = None

    @property
    def paths(self) -> list[Path]:
        return [*self.X.paths, *self.y.paths]

    def take(self, indices: Sequence[int]) -> "Pairs":
        if isinstance(self.X, Frames):
            X, y = (Frames(frames[i] for i in indices) for frames in (self.X, self.y))
            return replace(self, X=X, y=y)
        limit = self.X.max_image_pixels
        images = ImageFiles([self.X.paths[i] for i in indices], max_image_pixels=limit)
        images._n_channels = self.X._n_channels
        masks = MaskFiles([self.y.paths[i] for i in indices], like=self.y, max_image_pixels=limit)
        return replace(self, X=images, y=masks)

    def split(self, share: float, seed: int, path: Path) -> tuple["Pairs", "Pairs"]:
        if len(self.X) < 2:
            raise FileError(f"{path} is one image, but --holdout holds out whole images.")
        order = np.random.default_rng(seed).permutation(len(self.X)).tolist()
        count = min(max(round(share * len(order)), 1), len(order) - 1)
        return self.take(sorted(order[count:])), self.take(sorted(order[:count]))


def read_class(model: Any, text: str | None) -> int | None:
    """Return the label of the class that `--class` names."""
    if text is None:
        return None
    if has_instances(model):
        refuse_options("to a model with instances, which has one kind of object", **{"class": text})
    names = class_names(model)
    with suppress(ValueError):
        if (label := (convention_of(model) or Convention("grey")).label_of(text)) in names:
            return label
    raise ValueError(
        f"--class {text} is none of the model's classes: {some_of(list(names.values()), 12)}."
    )


def open_images(paths: list[Path], data: Data, model: Any) -> ImageFiles:
    files = ImageFiles(paths, max_image_pixels=data.max_image_pixels)
    if model is not None:
        files._n_channels = model.n_channels_in_
    return files


def remember_axes(data: Data, pairs: Pairs) -> dict[str, Any]:
    """Return a model's note of what `--axes` said, for each layout of its training files."""
    if data.axes is None:
        return {}
    paths = {image.stack.path for image in pairs.X}
    layouts = sorted({open_stack(path, data.max_image_pixels).layout for path in paths})
    return {"axes": dict.fromkeys(layouts, data.axes.upper())}


def _remembered_axes(model: Any) -> Mapping[str, str]:
    return {} if model is None else model._notes.axes or {}


def _choose_axes(stack: Stack, data: Data, model: Any) -> str | None:
    """Return `--axes`, or else what it said of the model's training files of this layout."""
    return data.axes or _remembered_axes(model).get(stack.layout)


def open_frames(path: Path, data: Data, model: Any, ndim: int) -> Frames:
    stack = open_stack(path, data.max_image_pixels)
    axes = _choose_axes(stack, data, model)
    return Frames((stack.with_axes(axes) if axes else stack).frames(ndim))


def count_stated_axes(data: Data) -> int:
    """Return 3 if the first file says that it is a volume."""
    if data.axes:
        return 3 if "Z" in data.axes.upper() else 2
    return 3 if states_volume(data.path) else 2


def _find_masks(data: Data, paths: list[Path], masks: Path, ndim: int) -> list[Path]:
    others = list_inputs(masks, ndim)
    if set(map(Path.resolve, paths)) & set(map(Path.resolve, others)):
        raise FileError(f"{masks} is given as images and as masks: keep them apart.")
    if others != [masks]:
        return pair_by_name(*({p: stem_of(p).casefold() for p in side} for side in (paths, others)))
    if len(paths) > 1:
        raise FileError(f"{masks} is one mask, or its slices, but {data.path} holds {len(paths)}.")
    return others


def _open_masks(data: Data, paths: list[Path], like: Any) -> tuple[list[Stack], Convention]:
    limit = data.max_image_pixels
    stacks = [open_stack(path, limit) for path in paths]
    slices = [path for stack in stacks if isinstance(stack, Slices) for path in stack.files.paths]
    convention = MaskFiles(slices, like=like, max_image_pixels=limit)._convention
    return [
        stack.with_convention(convention) if isinstance(stack, Slices) else stack.as_mask()
        for stack in stacks
    ], convention


def _read_frames(
    data: Data, paths: list[Path], masks: list[Path], model: Any, like: Any, ndim: int
) -> Pairs:
    stacks, convention = _open_masks(data, masks, like)
    X, y = Frames(), Frames()
    for path, other, stack in zip(paths, masks, stacks, strict=True):
        opened = open_stack(path, data.max_image_pixels)
        axes = _choose_axes(opened, data, model)
        frames = (opened.with_axes(axes) if axes else opened).frames(ndim)
        # What was said of an image holds for a mask of its format, unless only that names its axes.
        if axes and type(stack) is type(opened) and stack.is_unnamed == opened.is_unnamed:
            stack = stack.with_axes(axes)
        stack = stack.with_axes_of(frames[0].stack)
        labelled = stack.frames(ndim)
        image, mask = frames[0], labelled[0]
        if len(frames) != len(labelled):
            raise FileError(
                f"{path} has {len(frames)} time point(s), but {other} has {len(labelled)}. If that "
                f"axis holds channels, say so with --axes."
            )
        if image.shape[:ndim] != mask.shape[:ndim]:
            shapes = image.shape[:ndim], mask.shape[:ndim]
            raise FileError(describe_mismatch(str(path), shapes[0], f"mask {other}", shapes[1]))
        check_same_place(image, mask, f"{path} and {other}")
        X += frames
        y += labelled
    return Pairs(X, y, None, convention, ndim)


def read_pairs(data: Data, model: Any, ndim: int = 2, are_numbered: bool = False) -> Pairs:
    """Pair images with masks. For a fitted model they are read as its training files were.

    But masks that number objects owe nothing to the style or the blank of a model's strokes.
    """
    refuse_options("to images", target=data.target, weights=data.weights)
    if data.masks is None:
        raise FileError(f"{data.path} needs --masks to name the folder of its masks.")
    like = ignored = None
    if model:
        ndim, like, ignored = len(model.spacing_), convention_of(model), model.ignore_label
        # An object's number means nothing in another file, so only an ignored label needs a style.
        if ignored is None if has_instances(model) else are_numbered:
            like = ignored = None
    paths = list_inputs(data.path, ndim)
    if reads_stack(paths[0], data, model, ndim) and not _has_picture_masks(data, paths[0], ndim):
        masks = _find_masks(data, paths, data.masks, ndim)
        pairs = _read_frames(data, paths, masks, model, like, ndim)
    else:
        images, masks = pair_files(data.path, data.masks)
        check_sizes(images, masks)
        files = MaskFiles(masks, like=like, max_image_pixels=data.max_image_pixels)
        pairs = Pairs(open_images(images, data, model), files, None, files._convention, ndim)
    if data.ignore is None:
        return replace(pairs, ignore_label=ignored)
    with about(data.masks):
        return replace(pairs, ignore_label=pairs.convention.label_of(data.ignore))


def _has_picture_masks(data: Data, first: Path, ndim: int) -> bool:
    """Whether flat images in containers, such as OME-Zarr, have masks such as PNG files."""
    if ndim == 3 or data.axes or data.masks is None or not is_container(first):
        return False
    mask = list_inputs(data.masks, ndim)[0]
    return not is_container(mask) and peek(mask) is None


def reads_stack(path: Path, data: Data, model: Any, ndim: int) -> bool:
    if ndim == 3 or data.axes is not None or is_stack(path):
        return True
    layouts = _remembered_axes(model)
    return bool(layouts and (stack := peek(path)) and stack.layout in layouts)


def summarise(pairs: Pairs, data: Data, model: Any, is_quiet: bool) -> None:
    """Check the training masks, and say what they and the images hold."""
    masks = pairs.y, pairs.ignore_label, pairs.ndim
    shapes = [mask.shape for mask in pairs.y]
    if model.instances:
        warn_unless_numbered(*masks)
        contents, n_ignored, lines = describe_objects(*masks)
    else:
        contents, n_ignored, lines = _describe_classes(pairs, shapes, model.max_classes)
    if data.ignore is not None and not n_ignored:
        warnings.warn(
            f"No mask in {data.masks} has the value {data.ignore} to ignore.", stacklevel=1
        )
    if is_quiet:
        return
    _describe_images(pairs, data, shapes)
    tell(f"{data.masks}: {pairs.convention.style} masks, {contents}", lines)
    if not model.instances and seem_numbered(*masks):
        say("  If these number objects and are no classes, add --set instances=True.")


def _describe_classes(
    pairs: Pairs, shapes: list[Sizes], max_classes: int | None
) -> tuple[str, int, list[list[str]]]:
    counted = count_classes(pairs.y, pairs.ignore_label, max_classes, _COUNTING_SIDES[pairs.ndim])
    counts, total = counted.totals, sum(map(math.prod, shapes))
    if max_classes is None and pairs.ignore_label is not None:
        _refuse_transparent_canvas(pairs, counted, total)
    names = map(pairs.convention.name_of, counted.classes.tolist())
    named = list(zip(names, counts.tolist(), strict=True))
    if n_ignored := int(total - counts.sum()):
        named.append(("ignored", n_ignored))
    lines = [[name, f"{count:>13,} pixels", f"{count / total:6.1%}"] for name, count in named]
    return f"{len(counts)} classes", n_ignored, lines


def _refuse_transparent_canvas(pairs: Pairs, counted: ClassCounts, n_pixels: int) -> None:
    """On a transparent layer, `--ignore 0` would drop the black strokes and learn the canvas."""
    n_transparent = counted.totals[counted.classes == TRANSPARENT].sum()
    if pairs.convention.style == "colour" and n_transparent >= LEAST_BLANK_SHARE * n_pixels:
        raise ValueError(
            f"{n_transparent / n_pixels:.0%} of the masks is transparent, but another label is "
            "ignored. If transparent means unlabelled, give --ignore transparent. If it is a "
            f"class, give --max-classes {len(counted.classes)}."
        )


def _describe_images(pairs: Pairs, data: Data, shapes: list[Sizes]) -> None:
    first, kind = pairs.X[0], "image" if pairs.ndim == 2 else "volume"
    sizes = [
        f"{' x '.join(map(str, shape[::-1]))} ({n})" for shape, n in Counter(shapes).most_common()
    ]
    n_channels = math.prod(first.shape[pairs.ndim :])
    title = f"{data.path}: {len(shapes):,} {kind}(s), {n_channels} channel(s) of {first.dtype}"
    lines = [["sizes", some_of(sizes, 4)]]
    axes = ", ".join("ZYX"[-pairs.ndim :])
    stated = Spacing.stated_by(first)
    lines.append([f"spacing in {axes}", str(stated or "not stated")])
    tell(title, [*lines, ["first pair", f"{pairs.X.paths[0].name} and {pairs.y.paths[0].name}"]])


def score(
    model: Any, pairs: Pairs, is_quiet: bool, by_objects: bool = False, label: int | None = None
) -> dict[str, Any]:
    if by_objects or has_instances(model):
        warn_unless_numbered(pairs.y, pairs.ignore_label, pairs.ndim)
        return score_objects(model, pairs, label, is_quiet)
    model.ignore_label = pairs.ignore_label
    with progress_bar("Scoring", len(pairs.X), not is_quiet) as report:
        found = model._scores(pairs.X, pairs.y, report)
    name_of, totals = pairs.convention.name_of, found.confusion.sum(axis=1)
    if strange := list(map(name_of, np.setdiff1d(found.classes, model.classes_).tolist())):
        folder = pairs.y.paths[0].parent
        problem = f"{folder} has labels that the model does not know: {some_of(strange, 5)}"
        if len(strange) == np.count_nonzero(totals):
            raise FileError(f"{problem}.")
        advice = "If they number objects, add --objects."
        warnings.warn(f"{problem}. Their pixels count as wrong. {advice}", stacklevel=1)
    accuracy, jaccard, dice = (
        found.accuracy_per_class,
        found.jaccard_per_class,
        found.dice_per_class,
    )
    columns = {"pixels": totals, "accuracy": accuracy, "jaccard": jaccard, "dice": dice}
    by_class = {
        name_of(found.classes[at].item()): {key: row[at].item() for key, row in columns.items()}
        for at in np.flatnonzero(totals)
    }
    return {
        "global": found.global_accuracy,
        "class_average": found.class_average,
        "jaccard": found.jaccard,
        "dice": found.dice,
        "images": len(pairs.X),
        "classes": by_class,
    }
