"""The formats that hold nothing but named arrays, whether those are flat or volumes."""

from pathlib import Path

from ._hdf5 import SUFFIXES as HDF5_SUFFIXES
from ._hdf5 import Hdf5, holding_file
from ._nifti import DATA_SUFFIXES, HEADER_SUFFIXES, Nifti
from ._nifti import SUFFIXES as NIFTI_SUFFIXES
from ._zarr import Zarr, is_zarr

SUFFIXES = (*NIFTI_SUFFIXES, *HEADER_SUFFIXES, *DATA_SUFFIXES, *HDF5_SUFFIXES)


def container_format(path: Path) -> type[Hdf5 | Nifti | Zarr] | None:
    if path.is_dir():
        return Zarr if is_zarr(path) else None
    name = holding_file(path).name.lower()
    if name.endswith(HDF5_SUFFIXES):
        return Hdf5
    return Nifti if name.endswith(SUFFIXES) else None


def list_containers(folder: Path) -> list[Path]:
    """Return a folder's containers. A header stands for its pair, and is left out if alone."""
    paths = sorted(folder.glob("[!.]*"))
    names = {path.name.lower() for path in paths}

    def is_listed(path: Path) -> bool:
        name = path.name.lower()
        if name.endswith(HEADER_SUFFIXES):
            return ".img".join(name.rsplit(".hdr", 1)) in names
        return not name.endswith(DATA_SUFFIXES) and container_format(path) is not None

    return list(filter(is_listed, paths))
