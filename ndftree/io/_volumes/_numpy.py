"""Arrays in .npy files, which are mapped only while they are read or written."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, Self

import numpy as np

from ..._image._input._geometry import UNNAMED, Geometry
from ..._utils._atomic import open_atomically
from ..._utils._typing import Array
from ._stack import Stack


def save_array(file: BinaryIO, array: Array) -> None:
    """Write a .npy file. Given a real file, NumPy would overlook that its last write failed."""
    np.save(SimpleNamespace(write=file.write), array)


@dataclass(frozen=True, eq=False)
class Numpy(Stack):
    suffixes = (".npy",)

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        data = np.load(path, mmap_mode="r")
        return cls(path, data.shape, data.dtype, Geometry(UNNAMED * data.ndim))

    def name_axes(self, ndim: int) -> Self:
        """Name the axes, with any channels last, as for an array in Python."""
        if self.axes == UNNAMED * (ndim + 1):
            return self.with_axes("ZYXC"[-ndim - 1 :])
        return super().name_axes(ndim)

    def read(self, key: tuple[slice, ...]) -> Array:
        return np.load(self.path, mmap_mode="r")[key]

    def write(self, path: Path, result: Array) -> None:
        axes = self.axes_for(result)
        if result.shape[-1] == 1:
            axes = axes.replace("C", "")
        with open_atomically(path) as file:
            save_array(file, self.arrange(result, axes))


class Scratch:
    """Part of an array in a file. A lasting map would count all that it touched as used memory."""

    def __init__(self, path: Path, part: tuple[Any, ...] = ()) -> None:
        self.path, self.part = path, part
        mapped = self.map()
        self.shape, self.ndim, self.dtype = mapped.shape, mapped.ndim, mapped.dtype

    @classmethod
    def keep_or_create(cls, path: Path, shape: tuple[int, ...], dtype: Any) -> Self:
        with suppress(OSError, ValueError, EOFError):
            # Mapped for writing, a file that was cut short would be filled up with holes.
            kept = np.load(path, mmap_mode="r")
            if (kept.shape, kept.dtype) == (shape, dtype):
                return cls(path)
            del kept  # Windows cannot write over a mapped file
        # Every byte is written, since a map of a file with holes kills the process on a full disk.
        with open(path, "wb") as file:
            save_array(file, np.broadcast_to(np.zeros((), dtype), shape))
        return cls(path)

    def map(self) -> Array:
        return np.load(self.path, mmap_mode="r+")[self.part]

    def __getitem__(self, key: Any) -> Array:
        return np.array(self.map()[key])

    def __setitem__(self, key: Any, values: Array) -> None:
        self.map()[key] = values
