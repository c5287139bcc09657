"""Finds, opens and writes volumes, whatever their format."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..._image._input._geometry import UNNAMED
from ..._utils._sequences import advise_ndim, as_sequence, spread
from ..._utils._typing import Images, PathLike
from .._errors import FileError, decoding
from .._folders import list_files, list_pictures
from .._images import _tiff
from .._images._dicom import is_dicom
from .._images._reading import MAX_IMAGE_PIXELS, SUFFIXES
from .._images._writing import narrowest_type
from . import _containers, _hdf5, _planes
from ._containers import container_format, list_containers
from ._numpy import Numpy
from ._series import Series, find_series, holds_dicom
from ._slices import Slices
from ._stack import Stack, Volume
from ._zarr import is_foreign_folder, is_zarr

_FORMATS = {**dict.fromkeys(_tiff.SUFFIXES, _planes.Tiff), ".npy": Numpy}
_NO_LIMIT = np.iinfo(np.int64).max


def _format_of(path: Path) -> Any:
    if kind := container_format(path):
        return kind
    if path.is_dir():
        return Series if holds_dicom(path) else None
    return _FORMATS.get(path.suffix.lower()) or (Series if is_dicom(path) else None)


def is_container(path: Path) -> bool:
    """Whether it is a Zarr, NIfTI or HDF5 file."""
    return container_format(path) is not None


def stem_of(path: Path) -> str:
    """Return a name without its endings. An array within a container is named after both."""
    path = path.absolute()
    inside = (up for up in path.parents if up.suffix.lower() == ".zarr" and is_zarr(up))
    outer = next(inside, _hdf5.holding_file(path))
    name = outer.name
    if outer.is_dir() and not is_zarr(outer):
        return name
    for suffixes in ((".gz",), (*_containers.SUFFIXES, *SUFFIXES, ".zarr"), (".ome",)):
        name = next((name[: -len(end)] for end in suffixes if name.lower().endswith(end)), name)
    return "_".join([name, *path.relative_to(outer).parts])


def open_stack(path: Path, limit: int) -> Stack:
    with decoding(path, "a volume"):
        if kind := _format_of(path) or (Slices if path.is_dir() else None):
            return kind.open(path, limit)
    path.stat()
    raise FileError(
        f"{path} is no NIfTI, DICOM, TIFF, Zarr, HDF5 or .npy file, nor a folder of slices."
    )


def peek(path: Path) -> Stack | None:
    """Open a file as a stack, if it is one."""
    with suppress(FileError, OSError):  # it is raised when the file is read
        if _format_of(path):
            stack = open_stack(path, _NO_LIMIT)
            return None if isinstance(stack, _planes.Tiff) and stack.is_one_plane else stack
    return None


def states_volume(path: Path) -> bool:
    """Whether a file, or the first of the commonest kind in a folder, says that it is a volume."""
    if _format_of(path) is Series:
        with decoding(path, "a volume"):
            return any(len(planes) > 1 for planes in find_series(path, _NO_LIMIT))
    if path.is_dir() and not is_zarr(path):
        folders, plain, containers = _entries(path)
        files = max(plain, containers, key=len) or list(filter(holds_dicom, folders))
        return any(map(states_volume, files[:1]))
    stack = peek(path)
    if stack and is_container(path) and stack.axes == UNNAMED * 3:
        return True
    return stack is not None and stack.length("Z") > 1


def is_stack(path: Path) -> bool:
    """Whether a segmenter of flat images needs this module to read it."""
    if path.suffix.lower() not in _tiff.SUFFIXES:
        return is_container(path)
    return (stack := peek(path)) is not None and stack.length("T") * stack.length("Z") > 1


def _is_deep(path: Path) -> bool:
    stack = peek(path)
    if isinstance(stack, Numpy):
        return len(stack.shape) > 2
    return stack is not None and bool({UNNAMED, "Z", "T"} & set(stack.axes))


def _entries(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Return its subfolders, its files that may be flat images, and its containers."""
    folders = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
    return folders, list_pictures(folder), list_containers(folder)


def list_inputs(path: Path, ndim: int) -> list[Path]:
    """Return the images or the volumes that a path stands for."""
    if not path.is_dir() or is_zarr(path):
        if ndim == 3 and path.suffix.lower() in SUFFIXES and not _format_of(path):
            raise FileError(f"{path} is one flat image. {advise_ndim(ndim)}")
        return [path]
    if ndim == 2:
        return list_files(path)
    folders, plain, containers = _entries(path)
    dicom = list(filter(is_dicom, sorted(path.glob("[!.]*"))))
    if len(dicom) > len(containers):  # the slices of one series, unless each file is a volume
        return dicom if states_volume(dicom[0]) else [path]
    stacks = list(filter(_format_of, plain))
    are_deep = any(map(_is_deep, spread(stacks, min(len(stacks), 3))))
    found = sorted(containers + stacks) if are_deep else containers
    n_flat = len(set(plain) - set(found))
    if n_flat > len(found) > 0:
        raise FileError(
            f"{path} holds {n_flat} flat images, and volumes such as {found[0].name}: keep slices "
            "in a folder of their own."
        )
    found = found or ([path] if plain else folders)
    if not found:
        raise FileError(f"{path} holds no volume, no slices and no folder of slices.")
    return found


class Frames(list[Volume]):
    @property
    def names(self) -> list[str]:
        return [frame.name for frame in self]

    @property
    def paths(self) -> list[Path]:
        return [_hdf5.holding_file(frame.stack.path) for frame in self]


def read_volume(
    path: PathLike, *, axes: str | None = None, max_image_pixels: int = MAX_IMAGE_PIXELS
) -> Any:
    """Open a NIfTI, TIFF, OME-Zarr, HDF5 or .npy volume, a DICOM series or a folder of slices.

    Parameters
    ----------
    path : str or path
        A dataset within an HDF5 file may follow the file's name, as in ``"scan.h5/raw"``.
    axes : str, default=None
        What the stored axes are, such as ``"CZYX"``, if the file does not say or says it wrongly.
    max_image_pixels : int, default=10**9
        The limit on what is unpacked at once: a TIFF's plane, or all of a gzipped NIfTI file or
        a DICOM series.

    Returns
    -------
    volume : array-like of shape (Z, Y, X) or (Z, Y, X, channels), or a list of them
        It is read when it is sliced, or by `numpy.asarray`. Its `spacing` is None if the file
        states none, and is in its `unit`. A time series is a list, with a volume for each frame.
    """
    stack = open_stack(Path(path), max_image_pixels)
    frames = (stack if axes is None else stack.with_axes(axes)).frames(3)
    return frames[0] if len(frames) == 1 else Frames(frames)


def write_volume(path: PathLike, labels: Images, *, like: Any) -> None:
    """Write labels or probabilities so that they lie on their scan in a viewer.

    Parameters
    ----------
    path : str or path
        Its ending must be that of the scan's format. For a folder of slices it is a TIFF's, and
        for DICOM or a .hdr and .img pair it is .nii or .nii.gz.
    labels : array of shape (Z, Y, X) or (Z, Y, X, classes), or a list of them
    like : what `read_volume` returned for the scan
        The file gets its format, axes, spacing and orientation.
    """
    frames: Sequence[Any] = as_sequence(like, "like")
    if not isinstance(frames[0], Volume):
        raise TypeError(f"like must come from read_volume, but is a {type(like).__name__}.")
    path, stack, arrays = Path(path), frames[0].stack, as_sequence(labels, "labels")
    result = np.asarray(arrays[0])[None] if len(arrays) == 1 else np.stack(list(arrays))
    shape = tuple(map(stack.length, "TZYX"))
    if result.shape[:4] != shape or result.ndim > 5:
        raise ValueError(
            f"{stack.path} has {shape[0]} frame(s) of shape {shape[1:]}, but labels has "
            f"{len(result)} of {result.shape[1:]}."
        )
    if not path.name.lower().endswith(stack.suffixes):
        raise ValueError(f"{path} must end in {stack.suffix}, to have the format of {stack.path}.")
    source = _hdf5.holding_file(stack.path).resolve()
    if source.is_relative_to(path.resolve()) or (path.is_dir() and is_foreign_folder(path)):
        raise ValueError(f"{path} holds other data, and is not written over.")
    if result.ndim == 4:
        result = result.astype(narrowest_type(np.array([result.min(), result.max()])), copy=False)
    stack.write(path, result.reshape(*shape, -1))
