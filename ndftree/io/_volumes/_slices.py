"""A folder with a file for each slice."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._image._input._geometry import Geometry
from ..._utils._typing import Array
from .._errors import FileError
from .._folders import ImageFiles, MaskFiles, list_files
from .._images._masks import Convention
from ._containers import container_format
from ._planes import PlaneStack

# The plainest first, since a point or a dash is more often a separator.
_NUMBERS = (r"\d+", r"\d+(?:\.\d+)?", r"-?\d+(?:\.\d+)?")


def _in_order(folder: Path, paths: list[Path]) -> list[Path]:
    """Sort slices by the one number in their names that tells all of them apart."""
    if len(paths) == 1:
        return paths
    stems = [path.stem.casefold() for path in paths]
    for pattern in _NUMBERS:
        if len({tuple(re.split(pattern, stem)) for stem in stems}) > 1:
            continue
        columns = np.array([re.findall(pattern, stem) for stem in stems], float).T
        places = [column for column in columns if len(set(column)) == len(paths)]
        if len({tuple(column.argsort()) for column in places}) != 1:
            continue
        ordered = [paths[at] for at in places[0].argsort()]
        gaps = min(
            (np.diff(np.sort(column)) for column in places),
            key=lambda column: column.max() / column.min(),
        )
        if gaps.max() > 1.5 * gaps.min():
            raise FileError(
                f"A slice seems to be missing after {ordered[gaps.argmax()]}. If none is, number "
                "the files evenly."
            )
        return ordered
    raise FileError(
        f"{folder} is read as slices, but names such as {paths[0].name} and {paths[-1].name} "
        "give no order. They must differ only in the slice's number."
    )


def _describe(files: ImageFiles) -> dict[str, Any]:
    first = files[0]
    shape = len(files), *first.shape
    geometry = replace(getattr(first, "geometry", Geometry()), axes="ZYXC"[: len(shape)])
    if geometry.affine is not None and geometry.affine.diagonal().min() <= 0:
        geometry = replace(geometry, affine=None)  # a map's, which the result could not keep
    return {"shape": shape, "dtype": first.dtype, "geometry": geometry, "files": files}


@dataclass(frozen=True, eq=False, kw_only=True)
class Slices(PlaneStack):
    files: ImageFiles

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        paths = list_files(path)
        if container_format(paths[0]):
            raise FileError(f"{path} holds no slices: name one file, such as {paths[0].name}.")
        paths = _in_order(path, paths)
        return cls(path, **_describe(ImageFiles(paths, max_image_pixels=limit)))

    def with_convention(self, convention: Convention) -> Self:
        """Return a stack that reads the files as masks of this style."""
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
