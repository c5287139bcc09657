"""Folders of images and masks, of which each file is loaded when it is needed."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._utils._typing import Array, PathLike
from ._errors import FileError
from ._images._masks import Convention, StoredMask
from ._images._reading import MAX_IMAGE_PIXELS, SUFFIXES, read_raster
from ._located import locate
from ._volumes._containers import container_format, list_containers

Paths: TypeAlias = PathLike | Iterable[PathLike]


def is_one_file(paths: Paths) -> bool:
    """Whether it is the path of one file, or of a Zarr image, though that is a folder."""
    if not isinstance(paths, str | os.PathLike):
        return False
    return Path(paths).is_file() or container_format(Path(paths)) is not None


def list_pictures(folder: Path) -> list[Path]:
    """Return the files that may be flat images, in order of name."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_dir())


def list_files(paths: Paths) -> list[Path]:
    """Return the image files of a folder in order of name, or the files that are given."""
    if not isinstance(paths, str | os.PathLike):
        return list(map(Path, paths))
    if is_one_file(paths):
        return [Path(paths)]
    found = list_pictures(Path(paths)) or list_containers(Path(paths))
    if not found:
        raise FileError(f"{paths} holds no image: no name ends in {', '.join(SUFFIXES)}.")
    return found


class ImageFiles(Sequence[Any]):
    """A sequence that reads each image with `read_image` when it is indexed.

    A palette picture that shows only greys is grey or RGB, whichever the other files are.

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
        raster = read_raster(path, self.max_image_pixels)
        if raster.palette is not None and raster.shows_only_greys():
            pixels = raster.palette[raster.pixels, slice(3) if self._n_channels == 3 else 0]
        else:
            pixels = raster.image()
        return locate(pixels, raster.geometry)

    @cached_property
    def _n_channels(self) -> int:
        """Those of the first file that leaves no choice, or else 3 if any palette has a hue."""
        most = 1
        for path in self.paths:
            with suppress(FileError, OSError):  # it is raised when that file's turn comes
                raster = read_raster(path, self.max_image_pixels)
                count = np.atleast_3d(raster.image()).shape[2]
                if not raster.shows_only_greys():
                    return count
                most = max(most, count)
        return most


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
        mask = StoredMask.read(path, self.max_image_pixels)
        return locate(self._convention.labels(mask), mask.geometry)

    def label_of(self, value: int | str | tuple[int, int, int]) -> int:
        """Return the label of a value, or of a colour such as ``(255, 0, 0)`` or ``"black"``."""
        return self._convention.label_of(value)
