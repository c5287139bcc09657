"""Folders of images and masks: pairs them by name, and loads each file when it is needed."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from .._utils._typing import Array, PathLike
from ._errors import FileError
from ._images import MAX_IMAGE_PIXELS, SUFFIXES, read_image
from ._masks import Convention, StoredMask

Paths: TypeAlias = PathLike | Iterable[PathLike]
Words: TypeAlias = tuple[str, ...]

_SPLITS = {
    "train": 0,
    "training": 0,
    "val": 1,
    "valid": 1,
    "validation": 1,
    "test": 2,
    "testing": 2,
}


def list_files(paths: Paths) -> list[Path]:
    """Return the image files of a folder in order of name, or the files that are given."""
    if not isinstance(paths, str | os.PathLike):
        return list(map(Path, paths))
    if Path(paths).is_file():
        return [Path(paths)]
    found = sorted(
        path
        for path in Path(paths).iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    )
    if not found:
        raise FileError(f"{paths} holds no PNG, JPEG, GIF, BMP, PPM, TIFF or .npy file.")
    return found


class ImageFiles(Sequence[Any]):
    """A sequence that reads each image with `read_image` when it is indexed.

    Parameters
    ----------
    paths : a folder, a file or a list of files
    max_image_pixels : int, default=10**9

    Attributes
    ----------
    paths : list of Path
    """

    def __init__(self, paths: Paths, *, max_image_pixels: int = MAX_IMAGE_PIXELS) -> None:
        self.paths, self.max_image_pixels = list_files(paths), max_image_pixels
        self.names = list(map(str, self.paths))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._read(path) for path in self.paths[index]]
        return self._read(self.paths[index])

    def _read(self, path: Path) -> Array:
        return read_image(path, max_image_pixels=self.max_image_pixels)


class MaskFiles(ImageFiles):
    """A sequence that reads each mask as an array of labels when it is indexed.

    Grey masks give their values, 1-bit masks 0 and 1, and palette masks their indices. Colour masks
    give the numbers 0xRRGGBB, and -1 where they are transparent. So do sets that mix these styles,
    or whose palettes disagree. To find that out, each file is read once at the start.

    Parameters
    ----------
    paths, max_image_pixels
        As for `ImageFiles`.
    like : MaskFiles, default=None
        Other masks, such as the training set's, whose labels these are to share.
    """

    def __init__(
        self, paths: Paths, *, like: Any = None, max_image_pixels: int = MAX_IMAGE_PIXELS
    ) -> None:
        super().__init__(paths, max_image_pixels=max_image_pixels)
        stored = (StoredMask.read(path, max_image_pixels) for path in self.paths)
        self._convention: Convention = getattr(like, "_convention", like) or Convention.of(stored)

    def _read(self, path: Path) -> Array:
        return self._convention.labels(StoredMask.read(path, self.max_image_pixels))

    def label_of(self, value: int | str | tuple[int, int, int]) -> int:
        """Return the label of a value, or of a colour such as ``(255, 0, 0)`` or ``"black"``."""
        return self._convention.label_of(value)


def _words(path: Path) -> Words:
    return tuple(re.findall(r"[^\W\d_]+|\d+", path.stem.casefold()))


def _with_roles(images: list[Path], masks: list[Path]) -> dict[Path, list[Path]]:
    """Match `a_mask` and `mask_a` to `a`, unless a longer name of an image fits."""
    by_stem, found = defaultdict(list), defaultdict(list)
    for image in images:
        by_stem[image.stem.casefold()].append(image)
    for mask in masks:
        stem = mask.stem.casefold()
        cuts = [match.start() for match in re.finditer(r"[-_. ]", stem)]
        parts = [(stem[:at], stem[at + 1 :]) for at in cuts] + [
            (stem[at + 1 :], stem[:at]) for at in cuts
        ]
        stems = [
            own for own, role in [(stem, "same"), *parts] if own in by_stem and role[:1].isalpha()
        ]
        for image in by_stem[max(stems, key=len)] if stems else []:
            found[image].append(mask)
    return found


def _without_roles(images: list[Path], masks: list[Path]) -> dict[Path, list[Path]]:
    """Match `07_training` to `07_manual1`: drop the parts that all names of only one side have."""

    def parts(path: Path) -> list[str]:
        return re.split(r"[-_. ]+", path.stem.casefold())

    found: dict[Path, list[Path]] = {}
    for split in (parts, _words):
        shared = [set.intersection(*(set(split(path)) for path in own)) for own in (images, masks)]
        roles = {word for word in shared[0] ^ shared[1] if not word.isdigit()}
        by_key = defaultdict(list)
        for mask in masks:
            by_key[tuple(word for word in split(mask) if word not in roles)].append(mask)
        by_key.pop((), None)
        keys = (tuple(word for word in split(image) if word not in roles) for image in images)
        own = {image: by_key[key] for image, key in zip(images, keys, strict=True) if key in by_key}
        found = max(found, own, key=len)
    return found


def pair_files(images: Paths, masks: Paths) -> tuple[list[Path], list[Path]]:
    """Return the images' paths, and those of their masks in the same order.

    A mask has its image's name, also with a word added (``a_mask.png`` for ``a.jpg``) or exchanged
    (``07_manual1.gif`` for ``07_training.tif``). Two single files are a pair whatever their names.

    Raises
    ------
    ValueError
        If an image has no mask, or the pairing is ambiguous. A mask without an image is a warning.
    """
    are_files = all(
        isinstance(own, str | os.PathLike) and Path(own).is_file() for own in (images, masks)
    )
    images, masks = list_files(images), list_files(masks)
    if both := {path.resolve() for path in images} & {path.resolve() for path in masks}:
        raise FileError(
            f"{min(both)} is given as an image and as a mask: keep them in two folders."
        )
    if are_files:
        return images, masks
    found = max(_with_roles(images, masks), _without_roles(images, masks), key=len)
    owners: dict[Path, Path] = {}
    for image in images:
        own = found.get(image)
        if not own:
            raise FileError(f"{image} has no mask of a like name in {masks[0].parent}.")
        splits = [
            {_SPLITS[word] for word in _words(path) if word in _SPLITS} for path in (image, own[0])
        ]
        if all(splits) and splits[0] != splits[1]:
            raise FileError(f"{image} and {own[0]} seem to be of different splits, not a pair.")
        if len(own) > 1:
            raise FileError(f"{image} could have either {own[0]} or {own[1]} as its mask.")
        if owners.setdefault(own[0], image) != image:
            raise FileError(f"{own[0]} could be the mask of either {owners[own[0]]} or {image}.")
    if spare := [mask for mask in masks if mask not in owners]:
        warnings.warn(f"{len(spare)} mask(s) have no image, such as {spare[0]}.", stacklevel=2)
    return images, list(owners)
