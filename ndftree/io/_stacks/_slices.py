"""A folder with a file for each slice."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._utils._typing import Array
from .._errors import FileError
from .._folders import ImageFiles, MaskFiles, list_files
from .._masks import Convention
from .._tiff import open_series
from ._planes import SUFFIXES, Planes, read_scale
from ._stack import Scale

# The plainest first, since a point or a dash is more often a separator.
_NUMBERS = (r"\d+", r"\d+(?:\.\d+)?", r"-?\d+(?:\.\d+)?")


def _in_order(folder: Path, paths: list[Path]) -> list[Path]:
    """The names must differ only in numbers, and one of those must tell all of them apart."""
    stems = [path.stem.casefold() for path in paths]
    for pattern in _NUMBERS if len(paths) > 1 else ():
        if len({tuple(re.split(pattern, stem)) for stem in stems}) > 1:
            continue
        columns = np.array([re.findall(pattern, stem) for stem in stems], float).T
        places = [own for own in columns if len(set(own)) == len(paths)]
        if len({tuple(own.argsort()) for own in places}) != 1:
            continue
        ordered = [paths[at] for at in places[0].argsort()]
        gaps = min((np.diff(np.sort(own)) for own in places), key=lambda own: own.max() / own.min())
        if gaps.max() > 1.5 * gaps.min():
            warnings.warn(
                f"A slice seems to be missing after {ordered[gaps.argmax()]}.", stacklevel=1
            )
        return ordered
    if len(paths) > 1:
        raise FileError(
            f"{folder} is read as slices, but names such as {paths[0].name} and {paths[-1].name} "
            "give no order. They must differ only in the slice's number."
        )
    return paths


def _describe(files: ImageFiles) -> dict[str, Any]:
    shape = len(files), *(first := files[0]).shape
    return {"shape": shape, "dtype": first.dtype, "axes": "ZYXC"[: len(shape)], "files": files}


@dataclass(frozen=True, eq=False, kw_only=True)
class Slices(Planes):
    files: ImageFiles

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        paths, scale = _in_order(path, list_files(path)), Scale()
        if paths[0].suffix.lower() in SUFFIXES:
            with open_series(paths[0]) as (tiff, parts):
                scale = read_scale(tiff, parts[0])
        files = ImageFiles(paths, max_image_pixels=limit)
        return cls(path, scale=scale, **_describe(files))

    def as_mask(self, convention: Convention) -> Self:
        limit = self.files.max_image_pixels
        files = MaskFiles(self.files.paths, like=convention, max_image_pixels=limit)
        return replace(self, **_describe(files))

    def read_part(self, key: tuple[slice, ...]) -> Array:
        planes = []
        for number in range(len(self.files))[key[0]]:
            plane = self.files[number]
            if (plane.shape, plane.dtype) != (self.shape[1:], self.dtype):
                raise FileError(
                    f"{self.files.paths[number]} is {plane.shape} of {plane.dtype}, but the first "
                    f"slice is {self.shape[1:]} of {self.dtype}."
                )
            planes.append(plane[key[1:]].copy())
        return np.array(planes)
