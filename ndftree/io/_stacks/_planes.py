"""Stacks that are stored plane by plane: TIFF files, and folders of slices."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import tifffile

from ..._utils._atomic import open_atomically
from ..._utils._typing import Array
from .._errors import FileError
from .._folders import ImageFiles, MaskFiles, list_files
from .._raster import Header
from .._tiff import check_data, open_series
from .._writing import is_foreign_mask
from ._stack import IDLE, ORDER, SOFTWARE, UNNAMED, Scale, Stack, read_whole

SUFFIXES = (".tif", ".tiff")
_MOST_KEPT_BYTES, _MOST_IMAGEJ_BYTES = 2**28, 2**31
_LETTERS = {**{axis: axis for axis in ORDER}, "S": "C", "Q": UNNAMED, "I": UNNAMED}
_IMAGEJ_TYPES = (np.uint8, np.uint16, np.float32)
_IMAGEJ_UNITS = {"µm": "um", "Å": "angstrom"}


@dataclass(frozen=True, eq=False)
class _Planes(Stack):
    """Results are one TIFF, in ImageJ's layout if that can hold them."""

    is_ome: bool = False

    @abstractmethod
    def read_part(self, key: tuple[slice, ...]) -> Array: ...

    @property
    def suffix(self) -> str:
        return ".ome.tif" if ".ome." in self.path.name.lower() else ".tif"

    def decode(self) -> Array:
        return self.read_part((slice(None),) * len(self.shape))

    def read(self, key: tuple[slice, ...]) -> Array:
        is_small = math.prod(self.shape) * np.dtype(self.dtype).itemsize <= _MOST_KEPT_BYTES
        return read_whole(self)[key] if is_small else self.read_part(key)

    def write(self, path: Path, result: Array) -> None:
        stored, steps, unit = self.arrange(result, "TZCYX"), self.scale.steps, self.scale.unit
        metadata, options = dict[str, Any](axes="TZCYX"), dict[str, Any]()
        if self.is_ome or stored.dtype not in _IMAGEJ_TYPES or stored.nbytes > _MOST_IMAGEJ_BYTES:
            options |= {"ome": True, "bigtiff": stored.nbytes > _MOST_IMAGEJ_BYTES}
            for axis, step in steps.items():
                metadata[f"PhysicalSize{axis}"] = step
                metadata[f"PhysicalSize{axis}Unit"] = unit or "pixel"
        else:
            options["imagej"] = True
            if steps:
                metadata["unit"] = _IMAGEJ_UNITS.get(unit, unit or "unit")
                options["resolution"] = 1 / steps.get("X", 1), 1 / steps.get("Y", 1)
            if "Z" in steps:
                metadata["spacing"] = steps["Z"]
            for axis, place in self.scale.origins.items():
                metadata[f"{axis.lower()}origin"] = -place / steps.get(axis, 1)
        planes = (np.ascontiguousarray(stored[at]) for at in np.ndindex(stored.shape[:3]))
        options |= {"photometric": "minisblack", "compression": "zlib", "software": SOFTWARE}
        with open_atomically(path) as file:
            tifffile.imwrite(
                file, planes, shape=stored.shape, dtype=stored.dtype, metadata=metadata, **options
            )

    def is_foreign(self, path: Path) -> bool:
        return is_foreign_mask(path)


def _read_scale(tiff: Any, series: Any) -> Scale:
    if tiff.is_ome:
        every = ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels")
        width = str(series.keyframe.imagewidth)
        own = next((one.attrib for one in every if one.get("SizeX") == width), {})
        sizes = {a: own.get(f"PhysicalSize{a}") for a in "ZYX"}
        return Scale.of({a: (n, own.get(f"PhysicalSize{a}Unit", "µm")) for a, n in sizes.items()})
    notes = tiff.imagej_metadata or {}
    if notes.get("unit", "pixel") in ("pixel", "pixels") and "spacing" not in notes:
        return Scale()
    steps = {}
    for axis in "YX":
        count, length = series.keyframe.tags.valueof(f"{axis}Resolution", (1, 1))
        steps[axis] = count and length / count
    if "spacing" in notes or "slices" in notes:  # ImageJ leaves out a spacing of 1
        steps["Z"] = abs(notes.get("spacing", 1))
    origins = {a: -notes[k] * n for a, n in steps.items() if (k := f"{a.lower()}origin") in notes}
    units = {a: notes.get(f"{a.lower()}unit", notes.get("unit")) for a in steps}
    return Scale.of({a: (n, units[a]) for a, n in steps.items()}, origins)


@dataclass(frozen=True, eq=False)
class Tiff(_Planes):
    is_spread_over_files: bool = False
    is_lossy: bool = False

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        with open_series(path) as (tiff, parts):
            series, page = parts[0], parts[0].keyframe
            Header(page.imagelength, page.imagewidth).check_size(path, limit)
            for own in parts:
                check_data(path, tiff, list(own))
            shape, codes = series.shape, series.axes
            if len(parts) > 1:
                shape, codes = (len(parts), *shape), f"I{codes}"
            if strange := [
                a for a, n in zip(codes, shape, strict=True) if a not in _LETTERS and n > 1
            ]:
                name = tifffile.TIFF.AXES_NAMES.get(strange[0], strange[0])
                raise FileError(f"{path} has an axis of {name}s: save each as a file of its own.")
            axes = "".join(_LETTERS.get(code, IDLE) for code in codes)
            # tifffile stores an array of 3 or 4 planes as colours, unless it is told otherwise.
            if series.kind == "shaped" and codes == "SYX":
                axes = f"{UNNAMED}YX"
            details = tiff.is_ome, series.is_multifile, page.compression in (6, 7)
            return cls(path, shape, series.dtype, axes, _read_scale(tiff, series), "", *details)

    def read_part(self, key: tuple[slice, ...]) -> Array:
        with open_series(self.path) as (tiff, parts):
            series = parts[0]
            if len(parts) == 1 and series.dataoffset is not None and not series.is_multifile:
                dtype = series.dtype.newbyteorder(tiff.byteorder)
                return np.array(
                    np.memmap(self.path, dtype, "r", series.dataoffset, self.shape)[key]
                )
            n_outer = len(self.shape) - series.keyframe.ndim
            numbers = np.arange(math.prod(self.shape[:n_outer])).reshape(self.shape[:n_outer])
            numbers = numbers[key[:n_outer]]

            def crop() -> Iterator[Array]:
                for part, number in np.transpose(
                    np.divmod(np.ravel(numbers), len(series))
                ).tolist():
                    plane = parts[part].asarray(key=number).reshape(self.shape[n_outer:])
                    yield plane[key[n_outer:]].copy()

            planes = np.array(list(crop()))
            return planes.reshape(*np.shape(numbers), *planes.shape[1:])


def _by_number(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(own) if own.isdecimal() else own for own in parts]


@dataclass(frozen=True, eq=False, kw_only=True)
class Slices(_Planes):
    files: ImageFiles

    @classmethod
    def open(cls, path: Path, limit: int, are_masks: bool) -> Self:
        paths, scale = sorted(list_files(path), key=_by_number), Scale()
        if paths[0].suffix.lower() in SUFFIXES:
            with open_series(paths[0]) as (tiff, parts):
                scale = _read_scale(tiff, parts[0])
        files = (MaskFiles if are_masks else ImageFiles)(paths, max_image_pixels=limit)
        first = files[0]
        shape = len(paths), *first.shape
        return cls(path, shape, first.dtype, "ZYXC"[: len(shape)], scale, files=files)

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
