"""NIfTI scans, turned so that X runs to the right, Y to the front and Z to the head."""

import gzip
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._utils._atomic import open_atomically
from ..._utils._typing import Array
from .._errors import FileError, option
from .._masks import Convention
from ._stack import SOFTWARE, UNNAMED, Scale, Stack, import_extra, read_whole

SUFFIXES = (".nii", ".nii.gz")
_COARSEST_SLOPE = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Nifti(Stack):
    image: Any
    turned_affine: Array
    is_mask: bool = False

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        nibabel = import_extra("nibabel", path)
        image = nibabel.load(path)
        shape, proxy = image.shape, image.dataobj
        if _is_gzipped(path) and math.prod(shape) > limit:
            raise FileError(
                f"{path} has {math.prod(shape):,} voxels, which is over the limit of {limit:,}: "
                f"unpack it, or raise {option('max_image_pixels')}."
            )
        turns = nibabel.io_orientation(image.affine)
        if np.isnan(turns).any():
            raise FileError(f"{path} has an affine that gives its voxels no size.")
        space = "".join("XYZ"[int(own)] for own in turns[:, 0])
        flipped = "".join(axis for axis, sign in zip(space, turns[:, 1], strict=True) if sign < 0)
        # The standard keeps the fourth axis for time, and the fifth for a voxel's channels.
        axes = (space + "TC").ljust(len(shape), UNNAMED)[: len(shape)]
        turned = image.affine @ nibabel.orientations.inv_ornt_aff(turns, (*shape, 1)[:3])
        sizes, unit = nibabel.affines.voxel_sizes(turned).round(6), image.header.get_xyzt_units()[0]
        scale = Scale.of({a: (n, unit) for a, n in zip("XYZ", sizes, strict=True) if a in axes})
        dtype = proxy.dtype if (proxy.slope, proxy.inter) == (1, 0) else np.float32
        affine = turned[[2, 1, 0, 3]][:, [2, 1, 0, 3]]
        return cls(path, shape, dtype, axes, scale, flipped, image=image, turned_affine=affine)

    @property
    def suffix(self) -> str:
        return SUFFIXES[_is_gzipped(self.path)]

    @property
    def affine(self) -> Array:
        return self.turned_affine

    @property
    def is_turned(self) -> bool:
        return bool(self.flipped) or not "XYZ".startswith(self.axes[:3])

    def as_mask(self, convention: Convention) -> Self:
        return replace(self, is_mask=True)

    def with_axes(self, axes: str) -> Self:
        """The affine alone says what the first three are."""
        return replace(self, axes=self.axes[:3] + super().with_axes(axes).axes[3:])

    def decode(self) -> Array:
        return np.asarray(self.image.dataobj).astype(self.dtype, copy=False)

    def read(self, key: tuple[slice, ...]) -> Array:
        proxy = self.image.dataobj
        values = (read_whole(self) if _is_gzipped(self.path) else proxy)[key]
        # Labels that were scaled to fill an integer type come back a little off.
        if self.is_mask and abs(proxy.slope) < _COARSEST_SLOPE:
            return np.where(
                np.abs(values - values.round()) <= abs(proxy.slope), values.round(), values
            )
        return values

    def write(self, path: Path, result: Array) -> None:
        n_frames, *_, n_channels = result.shape
        more = "TC" if n_channels > 1 else "T" * (n_frames > 1)
        space = "".join(dict.fromkeys(self.axes[:3] + "XYZ" * bool(more)))
        stored = self.arrange(result, space + more)
        header = self.image.header.copy()
        header.extensions.clear()
        header.set_data_dtype(stored.dtype)
        header.set_intent("label" if n_channels == 1 else "vector")
        header["descrip"], header["cal_min"], header["cal_max"] = SOFTWARE, 0, 0
        # Without an affine of its own, it keeps both of the header's, and their codes.
        image = type(self.image)(stored, None, header)
        with open_atomically(path) as file:
            if not _is_gzipped(path):
                image.to_stream(file)
                return
            with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
                image.to_stream(packed)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
