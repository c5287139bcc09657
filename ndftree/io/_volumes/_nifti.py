"""NIfTI scans, turned so that X runs to the right, Y to the front and Z to the head."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..._image._input._geometry import UNNAMED, Geometry
from ..._utils._atomic import open_atomically
from ..._utils._typing import Array
from ..._utils._windows import Sizes
from .._errors import FileError, check_voxels, import_extra
from ._stack import SOFTWARE, Stack, read_whole

SUFFIXES = (".nii", ".nii.gz")
# The two files of a pair, of which either stands for both.
HEADER_SUFFIXES, DATA_SUFFIXES = (".hdr", ".hdr.gz"), (".img", ".img.gz")
_FLOAT32_ERROR = 1e-6


def orient(path: Path, affine: Array, shape: Sizes, unit: str, other_axes: str) -> Geometry:
    """Return the geometry of an array whose first axes an affine takes to x, y and z."""
    nibabel = import_extra("nibabel", path)
    turns = nibabel.io_orientation(affine)
    if np.isnan(turns).any():
        raise FileError(f"{path} has an affine that gives its voxels no size.")
    space = "".join("XYZ"[int(axis)] for axis in turns[:, 0])
    flipped = "".join(axis for axis, sign in zip(space, turns[:, 1], strict=True) if sign < 0)
    axes = space[: len(shape)] + other_axes
    turned = affine @ nibabel.orientations.inv_ornt_aff(turns, (*shape, 1)[:3])
    # A header's numbers have six good digits.
    steps = [f"{step:.6g}" for step in nibabel.affines.voxel_sizes(turned)]
    sizes = {axis: (step, unit) for axis, step in zip("XYZ", steps, strict=True) if axis in axes}
    zyx = np.ix_([2, 1, 0, 3], [2, 1, 0, 3])
    return replace(Geometry.of(axes, sizes), affine=turned[zyx], is_oriented=True, flipped=flipped)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Stack):
    """A stack whose affine names its axes of space. Its results are NIfTI files."""

    suffixes = ".nii.gz", ".nii"

    # An image of nibabel's, whose header the results get.
    template: Any

    @property
    def layout(self) -> str:
        return f"scan XYZ{self.axes[3:]}"

    def with_axes(self, axes: str) -> Self:
        """Name the axes of time and channels. The affine alone says what those of space are."""
        space = self.geometry.stored_space
        others = super().with_axes(axes).axes[len(space) :]
        return replace(self, geometry=replace(self.geometry, axes=space + others))

    def write(self, path: Path, result: Array) -> None:
        n_frames, *_, n_channels = result.shape
        axes = self.geometry.stored_space
        if n_frames > 1 or n_channels > 1:  # these come after all three axes of space
            axes += "".join(axis for axis in "XYZ" if axis not in axes)
            axes += "TC" if n_channels > 1 else "T"
        stored = self.arrange(result, axes)
        header = self.template.header.copy()
        header.extensions.clear()
        header.set_data_dtype(stored.dtype)
        header.set_intent("label" if n_channels == 1 else "vector")
        header["descrip"], header["cal_min"], header["cal_max"] = SOFTWARE, 0, 0
        # Without an affine of its own, it keeps both of the header's, and their codes.
        image = type(self.template)(stored, None, header)
        with open_atomically(path) as file:
            if not _is_gzipped(path):
                image.to_stream(file)
                return
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                image.to_stream(packed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Nifti(Scan):
    proxy: Any
    is_mask: bool = False

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        nibabel = import_extra("nibabel", path)
        image = nibabel.load(path)
        shape, proxy = image.shape, image.dataobj
        if _is_gzipped(path):
            check_voxels(path, shape, limit, "unpack it")
        if not isinstance(image, nibabel.Nifti1Image):  # a pair, whose result is one file
            is_wide = isinstance(image, nibabel.Nifti2Pair)
            image = (nibabel.Nifti2Image if is_wide else nibabel.Nifti1Image).from_image(image)
        # The standard keeps the fourth axis for time, and the fifth for a voxel's channels.
        others = "TC".ljust(len(shape), UNNAMED)[: max(len(shape) - 3, 0)]
        colours = proxy.dtype.names
        unit = image.header.get_xyzt_units()[0]
        geometry = orient(path, image.affine, shape, unit, others + "C" if colours else others)
        dtype = proxy.dtype if (proxy.slope, proxy.inter) == (1, 0) else np.float32
        if colours:
            shape, dtype = (*shape, len(colours)), np.uint8
        return cls(path, shape, dtype, geometry, template=image, proxy=proxy)

    @property
    def suffix(self) -> str:
        return ".nii.gz" if _is_gzipped(self.path) else ".nii"

    def as_mask(self) -> Self:
        is_scaled = (self.proxy.slope, self.proxy.inter) != (1, 0)
        return replace(self, is_mask=True) if is_scaled and not self.is_mask else self

    def decode(self) -> Array:
        if self.proxy.dtype.names:  # the standard does not scale colours
            return structured_to_unstructured(self.proxy.get_unscaled())
        return np.asarray(self.proxy).astype(self.dtype, copy=False)

    def read(self, key: tuple[slice, ...]) -> Array:
        is_read_whole = _is_gzipped(self.path) or self.proxy.dtype.names
        values = (read_whole(self) if is_read_whole else self.proxy)[key]
        if not self.is_mask:
            return values
        # Labels that were scaled to fill an integer type come back up to half a step off. With
        # steps of 1 or more, they cannot be told from their neighbours.
        step, nearest = abs(self.proxy.slope), values.round()
        error = _FLOAT32_ERROR * (np.abs(values) + abs(self.proxy.inter))
        return np.where(np.abs(values - nearest) <= error + (step < 1) * step / 2, nearest, values)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
