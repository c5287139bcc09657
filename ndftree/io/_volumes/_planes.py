"""Stacks that are stored plane by plane, as in a TIFF."""

import math
from abc import abstractmethod
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile

from ..._image._input._geometry import IDLE, ORDER, SPACE, UNNAMED
from ..._utils._atomic import open_atomically
from ..._utils._typing import Array
from .._errors import FileError, option
from .._images._raster import Header
from .._images._tiff import check_data, map_tags, open_series
from .._images._tiff_geometry import ome_metadata, read_geometry, read_notes
from ._stack import SOFTWARE, Stack, read_whole

_MOST_KEPT_BYTES, _MOST_IMAGEJ_BYTES = 2**28, 2**31
_LETTERS = {**{axis: axis for axis in ORDER}, "S": "C", "Q": UNNAMED, "I": UNNAMED}
_IMAGEJ_TYPES = (np.uint8, np.uint16, np.float32)
_TIMING = ("finterval", "tunit", "TimeIncrement", "TimeIncrementUnit")
_IMAGEJ_UNITS = {"µm": "um", "Å": "angstrom", "": "unit"}


@dataclass(frozen=True, eq=False)
class PlaneStack(Stack):
    """A stack whose results are one TIFF, in ImageJ's layout if that can hold them."""

    suffixes = ".tif", ".tiff"

    is_ome: bool = False
    # The metadata on the time between frames.
    timing: dict[str, Any] = field(default_factory=dict)
    # A GeoTIFF's own tags, which also name its projection.
    map_tags: list[Any] = field(default_factory=list)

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
        stored, geometry = self.arrange(result, "TZCYX"), self.geometry
        steps, unit = geometry.steps, geometry.unit
        metadata, options = {"axes": "TZCYX", **self.timing}, dict[str, Any]()
        if self.is_ome or stored.dtype not in _IMAGEJ_TYPES or stored.nbytes > _MOST_IMAGEJ_BYTES:
            options |= {"ome": True, "bigtiff": stored.nbytes > _MOST_IMAGEJ_BYTES}
            metadata |= ome_metadata(geometry)
        else:
            options["imagej"] = True
            if steps:
                metadata["unit"] = _IMAGEJ_UNITS.get(unit, unit)
                options["resolution"] = 1 / steps.get("X", 1), 1 / steps.get("Y", 1)
            if "Z" in steps:
                metadata["spacing"] = steps["Z"]
            elif steps and self.length("Z") > 1:  # or the slices would be one unit apart
                metadata["zunit"] = "pixel"
            if geometry.affine is not None:
                origin = np.linalg.inv(geometry.affine)[:3, 3].tolist()
                for axis, place in zip(SPACE, origin, strict=True):
                    metadata[f"{axis.lower()}origin"] = place
        options["extratags"] = self.map_tags
        planes = (np.ascontiguousarray(stored[at]) for at in np.ndindex(stored.shape[:3]))
        options |= {"photometric": "minisblack", "compression": "zlib", "software": SOFTWARE}
        with open_atomically(path) as file:
            tifffile.imwrite(
                file, planes, shape=stored.shape, dtype=stored.dtype, metadata=metadata, **options
            )


@dataclass(frozen=True, eq=False)
class Tiff(PlaneStack):
    # Whether the other slices or frames are in other files.
    is_one_plane: bool = False
    is_lossy: bool = False

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        with open_series(path) as (tiff, parts):
            series, page = parts[0], parts[0].keyframe
            Header(page.imagelength, page.imagewidth).check_size(path, limit)
            for part in parts:
                check_data(path, tiff, list(part))
            shape, codes = series.shape, series.axes
            if len(parts) > 1:
                shape, codes = (len(parts), *shape), f"I{codes}"
            strange = [a for a, n in zip(codes, shape, strict=True) if a not in _LETTERS and n > 1]
            if strange:
                name = tifffile.TIFF.AXES_NAMES.get(strange[0], strange[0])
                raise FileError(f"{path} has an axis of {name}s: save each as a file of its own.")
            axes = "".join(_LETTERS.get(code, IDLE) for code in codes)
            # tifffile stores an array of 3 or 4 planes as colours, unless it is told otherwise.
            if series.kind == "shaped" and codes == "SYX":
                axes = f"{UNNAMED}YX"
            timing = {key: note for key, note in read_notes(tiff, page).items() if key in _TIMING}
            is_one_plane = series.is_multifile and len(tiff.pages) <= series.sizes.get("channel", 1)
            return cls(
                path,
                shape,
                series.dtype,
                read_geometry(tiff, page, axes),
                is_ome=tiff.is_ome,
                timing=timing,
                map_tags=map_tags(page),
                is_one_plane=is_one_plane,
                is_lossy=page.compression in (6, 7),
            )

    def with_axes(self, axes: str) -> Self:
        other = super().with_axes(axes)
        if any(other.axes.find(axis) != self.axes.find(axis) for axis in "YX"):
            raise FileError(
                f"{self.path} has the axes {self.axes}. A TIFF's rows and columns are Y and X, and "
                f"{option('axes')} cannot move them."
            )
        return other

    def as_mask(self) -> Self:
        if self.is_lossy:
            raise FileError(f"{self.path} is a JPEG, which blurs labels: save the original again.")
        return self

    def read_part(self, key: tuple[slice, ...]) -> Array:
        with open_series(self.path) as (tiff, parts):
            series = parts[0]
            if len(parts) == 1 and series.dataoffset is not None and not series.is_multifile:
                dtype = series.dtype.newbyteorder(tiff.byteorder)
                mapped = np.memmap(self.path, dtype, "r", series.dataoffset, self.shape)
                return np.array(mapped[key])
            n_outer = len(self.shape) - series.keyframe.ndim
            numbers = np.arange(math.prod(self.shape[:n_outer])).reshape(self.shape[:n_outer])
            numbers = numbers[key[:n_outer]]

            def crop(number: int) -> Array:
                page = parts[number // len(series)][number % len(series)]
                with nullcontext() if page.parent is tiff else closing(page.parent.filehandle):
                    page.parent.filehandle.open()  # the other files of a set are left closed
                    plane = page.asarray()
                return plane.reshape(self.shape[n_outer:])[key[n_outer:]].copy()

            planes = np.array(list(map(crop, np.ravel(numbers).tolist())))
            return planes.reshape(*np.shape(numbers), *planes.shape[1:])
