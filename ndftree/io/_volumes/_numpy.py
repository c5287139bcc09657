"""Arrays in .npy files, which are mapped only while they are read or written."""

import math
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, Self

import numpy as np

from ..._image._input._geometry import UNNAMED, Geometry
from ..._utils._atomic import open_atomically
from ..._utils._typing import Array
from ._stack import Stack

_BYTES_AT_ONCE = 2**20


def save_array(file: BinaryIO, array: Array) -> None:
    """Write a .npy file. Given a real file, NumPy would overlook that its last write failed."""
    np.save(SimpleNamespace(write=file.write), array)


@dataclass(frozen=True, eq=False)
class Numpy(Stack):
    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        data = np.load(path, mmap_mode="r")
        return cls(path, data.shape, data.dtype, Geometry(UNNAMED * data.ndim))

    @property
    def suffix(self) -> str:
        return ".npy"

    def name_axes(self, ndim: int) -> Self:
        """As in Python, any channels come last."""
        if self.axes == UNNAMED * (ndim + 1):
            return self.with_axes("ZYXC"[-ndim - 1 :])
        return super().name_axes(ndim)

    def read(self, key: tuple[slice, ...]) -> Array:
        return np.load(self.path, mmap_mode="r")[key]

    def write(self, path: Path, result: Array) -> None:
        axes = self.axes_for(result)
        with open_atomically(path) as file:
            save_array(
                file, self.arrange(result, axes if result.shape[-1] > 1 else axes.replace("C", ""))
            )


@dataclass(frozen=True)
class Scratch:
    """Part of an array in a file. A lasting map would count all that it touched as used memory."""

    path: Path
    part: tuple[Any, ...] = ()

    @classmethod
    def keep_or_create(cls, path: Path, shape: tuple[int, ...], dtype: Any) -> Self:
        try:
            kept = np.load(path, mmap_mode="r")
            is_kept = (kept.shape, kept.dtype) == (shape, dtype)
            del kept  # Windows cannot write over a mapped file
        except (OSError, ValueError, EOFError):
            is_kept = False
        if not is_kept:
            _write_zeros(path, shape, np.dtype(dtype))
        return cls(path)

    def map(self) -> Array:
        return np.load(self.path, mmap_mode="r+")[self.part]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.map().shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.map().dtype

    def __getitem__(self, key: Any) -> Array:
        return np.array(self.map()[key])

    def __setitem__(self, key: Any, values: Array) -> None:
        self.map()[key] = values


def _write_zeros(path: Path, shape: tuple[int, ...], dtype: Any) -> None:
    """Write every byte of an array. A map of a file with holes kills the process on a full disk."""
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    size, zeros = math.prod(shape) * dtype.itemsize, bytes(_BYTES_AT_ONCE)
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, size, _BYTES_AT_ONCE):
            file.write(zeros[: size - start])
