"""A DICOM series, from a folder of files or one file of many frames, in order of place."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from ..._utils._typing import Array
from .._errors import FileError, check_voxels, import_extra
from .._images._dicom import Plane, is_dicom, read_planes
from ._nifti import Scan, orient
from ._stack import read_whole

_MOST_FILES_TO_TRY = 8
# As a share of the distance between slices. Places are often written with few digits.
_MOST_UNEVENNESS = 0.1
# DICOM's x runs to the left and its y to the back, and NIfTI's run the other way.
_TO_NIFTI = np.diag([-1, -1, 1, 1])
_PLACING = ("ImageOrientationPatient", "PixelSpacing", "ImagePositionPatient")


def holds_dicom(folder: Path) -> bool:
    files = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return any(map(is_dicom, islice(files, _MOST_FILES_TO_TRY)))


def find_series(path: Path, limit: int) -> list[list[Plane]]:
    """Return the planes of each series. A scout, which only plans a scan, is left out."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    series = defaultdict(list)
    for file in files:
        if not is_dicom(file) and file.suffix.lower() != ".dcm":
            continue
        for plane in read_planes(file, limit):
            if "LOCALIZER" not in plane.header.get("ImageType", ()):
                series[plane.header.get("SeriesInstanceUID")].append(plane)
    return list(series.values())


def _in_order(path: Path, planes: list[Plane]) -> tuple[list[Plane], Array]:
    """Return the planes by place, and the affine of their columns, rows and slices."""
    for keyword in _PLACING:
        if not all(plane.get(keyword) for plane in planes):
            raise FileError(f"{path} is no volume, since a slice has no {keyword}.")
    turns, steps, places = (
        np.array([list(plane.get(keyword)) for plane in planes], float) for keyword in _PLACING
    )
    sizes = {(plane.header.Rows, plane.header.Columns) for plane in planes}
    are_parallel = np.allclose(turns, turns[0], atol=1e-3)
    if len(sizes) > 1 or not are_parallel or not np.allclose(steps, steps[0], rtol=1e-3):
        raise FileError(f"{path} is no volume, since its slices differ in size or direction.")
    across, down = turns[0].reshape(2, 3)
    normal = np.cross(across, down)
    order = np.argsort(places @ normal, kind="stable")
    planes, places = [planes[at] for at in order], places[order]
    step = normal * float(planes[0].get("SliceThickness") or 1)
    if len(planes) > 1:
        # With a tilted gantry, this is not the normal.
        step = (places[-1] - places[0]) / (len(planes) - 1)
        _check_even(path, planes, np.diff(places, axis=0), step)
    affine = np.eye(4)
    affine[:3] = np.column_stack([across * steps[0, 1], down * steps[0, 0], step, places[0]])
    return planes, _TO_NIFTI @ affine


def _check_even(path: Path, planes: list[Plane], gaps: Array, step: Array) -> None:
    lengths = np.linalg.norm(gaps, axis=1)
    if lengths.min() <= 1e-3 * lengths.max():
        raise FileError(
            f"{path} has several images at the place of {planes[lengths.argmin()].path.name}: "
            "keep each time point or echo in a folder of its own."
        )
    errors = np.linalg.norm(gaps - step, axis=1)
    if errors.max() > _MOST_UNEVENNESS * np.linalg.norm(step):
        raise FileError(
            f"{path} has slices from {lengths.min():.3g} to {lengths.max():.3g} mm apart. Is one "
            f"missing after {planes[errors.argmax()].path.name}?"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(Scan):
    planes: list[Plane]

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        found = find_series(path, limit)
        if len(found) != 1:
            advice = ": keep each in a folder of its own" if found else ""
            raise FileError(f"{path} holds {len(found)} DICOM series of images{advice}.")
        planes, affine = _in_order(path, found[0])
        first = planes[0].decode()
        shape = first.shape[1], first.shape[0], len(planes), *first.shape[2:]
        check_voxels(path, shape, limit, "convert it to a .nii file")
        is_rescaled = any(plane.rescaling != (1, 0) for plane in planes)
        template = import_extra("nibabel", path).Nifti1Image(np.zeros((1, 1, 1), np.uint8), affine)
        template.header.set_xyzt_units("mm")
        template.set_sform(affine, "scanner")
        geometry = orient(path, affine, shape[:3], "mm", "C" if first.ndim == 3 else "")
        dtype = np.float32 if is_rescaled else first.dtype
        return cls(path, shape, dtype, geometry, template=template, planes=planes)

    def decode(self) -> Array:
        values = np.empty(self.shape, self.dtype, order="F")
        for number, plane in enumerate(self.planes):
            values[:, :, number] = plane.decode().swapaxes(0, 1)
        return values

    def read(self, key: tuple[slice, ...]) -> Array:
        return read_whole(self)[key]
