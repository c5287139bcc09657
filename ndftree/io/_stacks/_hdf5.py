"""A dataset in an HDF5 file, with the attributes that ilastik and Fiji give it."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..._utils._atomic import replace_atomically
from ..._utils._typing import Array
from .._errors import FileError
from ._stack import ORDER, SOFTWARE, UNNAMED, Scale, Stack, import_extra

SUFFIXES = (".h5", ".hdf5", ".hdf")
_TYPE_FLAGS = {"C": 1, "Z": 2, "Y": 2, "X": 2, "T": 8}


def holding_file(path: Path) -> Path:
    """Return the file that a path such as scan.h5/raw leads into, or else the path."""
    inside = (own for own in path.parents if own.suffix.lower() in SUFFIXES and own.is_file())
    return next(inside, path)


def _only_image(path: Path, group: Any) -> Any:
    names: list[str] = []
    group.visititems(lambda name, own: names.append(name) if getattr(own, "ndim", 0) > 1 else None)
    if len(names) != 1:
        advice = f": name one, as in {path / names[0]}" if names else ""
        raise FileError(f"{path} holds {len(names)} arrays that could be images{advice}.")
    return group[names[0]]


class _DeferringFile(io.FileIO):
    """Holds back the error of a full disk, since HDF5 crashes the process after a failed write."""

    _error: OSError | None = None

    def write(self, data: Any, /) -> int:
        whole = rest = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        return 0 if self._error else super().truncate(size)

    def check(self) -> None:
        if self._error:
            raise self._error

    def __exit__(self, *error: object) -> None:
        self.close()
        self.check()


@dataclass(frozen=True, eq=False, kw_only=True)
class Hdf5(Stack):
    file: Path
    name: str
    # Fiji's attribute, which has a size for each of Z, Y and X.
    element_size: Any

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        h5py, outer = import_extra("h5py", path), holding_file(path)
        with h5py.File(outer) as file:
            data = file.get(path.relative_to(outer).as_posix())
            if data is None:
                raise FileError(f"{outer} has no dataset {path.relative_to(outer)}.")
            data = _only_image(path, data) if isinstance(data, h5py.Group) else data
            tags = json.loads(data.attrs["axistags"])["axes"] if "axistags" in data.attrs else []
            names = [own["key"] for own in tags] or [own.label for own in data.dims]
            axes = "".join(own.upper() if own.upper() in tuple(ORDER) else UNNAMED for own in names)
            if len(axes) != data.ndim:
                raise FileError(f"{path} has shape {data.shape}, but its axistags are {axes}.")
            steps = {a: (own.get("resolution"), "") for a, own in zip(axes, tags, strict=False)}
            if (sizes := data.attrs.get("element_size_um")) is not None:
                steps = {a: (n, "µm") for a, n in zip("XYZ", sizes[::-1], strict=False)}
            scale = Scale.of({axis: own for axis, own in steps.items() if axis in "ZYX"})
            details = {"file": outer, "name": data.name, "element_size": sizes}
            return cls(path, data.shape, data.dtype, axes, scale, **details)

    @property
    def suffix(self) -> str:
        return ".h5"

    def read(self, key: tuple[slice, ...]) -> Array:
        with import_extra("h5py", self.path).File(self.file) as file:
            return file[self.name][key]

    def write(self, path: Path, result: Array) -> None:
        h5py, axes = import_extra("h5py", path), self.axes_for(result)
        stored, steps = self.arrange(result, axes), self.scale.steps
        tags = [
            {"key": a.lower(), "typeFlags": _TYPE_FLAGS[a], "resolution": steps.get(a, 0)}
            | {"description": ""}
            for a in axes
        ]
        with (
            replace_atomically(path) as temporary,
            _DeferringFile(temporary, "w+") as raw,
            h5py.File(raw, "w") as file,
        ):
            name = "labels" if result.shape[-1] == 1 else "probabilities"
            data = file.create_dataset(name, stored.shape, stored.dtype, compression="gzip")
            for key in data.iter_chunks():
                data[key] = stored[key]
                raw.check()
            for dimension, axis in zip(data.dims, axes, strict=True):
                dimension.label = axis.lower()
            file.attrs["software"], data.attrs["axistags"] = SOFTWARE, json.dumps({"axes": tags})
            if self.element_size is not None:
                data.attrs["element_size_um"] = self.element_size
