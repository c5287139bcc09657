"""A dataset in an HDF5 file, with the attributes that ilastik and Fiji give it."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..._image._input._geometry import ORDER, SPACE, UNNAMED, Geometry
from ..._image._input._spacing import METRES
from ..._utils._atomic import replace_atomically
from ..._utils._typing import Array
from .._errors import FileError, import_extra
from ._stack import SOFTWARE, Stack

SUFFIXES = (".h5", ".hdf5", ".hdf")
_TYPE_FLAGS = {"C": 1, "Z": 2, "Y": 2, "X": 2, "T": 8}


def holding_file(path: Path) -> Path:
    """Return the file that a path such as scan.h5/raw leads into, or else the path."""
    inside = (up for up in path.parents if up.suffix.lower() in SUFFIXES and up.is_file())
    return next(inside, path)


def _only_image(path: Path, group: Any) -> Any:
    names: list[str] = []
    group.visititems(
        lambda name, node: names.append(name) if getattr(node, "ndim", 0) > 1 else None
    )
    if len(names) != 1:
        advice = f": name one, as in {path / names[0]}" if names else ""
        raise FileError(f"{path} holds {len(names)} arrays that could be images{advice}.")
    return group[names[0]]


def _read_units(data: Any, names: list[str]) -> dict[str, str]:
    """Return each axis's unit, from ilastik's JSON object or another program's list."""
    units = data.attrs.get("axis_units", "{}")
    if isinstance(units, str | bytes):
        units = json.loads(units)
    if isinstance(units, dict):
        return units
    texts = [unit.decode() if isinstance(unit, bytes) else unit for unit in units]
    return dict(zip(names, texts, strict=False))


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
    suffixes = SUFFIXES

    file: Path
    name: str
    # ilastik's step and unit for the axis of time.
    timing: tuple[float, str]

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        h5py, outer = import_extra("h5py", path), holding_file(path)
        with h5py.File(outer) as file:
            data = file.get(path.relative_to(outer).as_posix())
            if data is None:
                raise FileError(f"{outer} has no dataset {path.relative_to(outer)}.")
            data = _only_image(path, data) if isinstance(data, h5py.Group) else data
            tags = json.loads(data.attrs["axistags"])["axes"] if "axistags" in data.attrs else []
            names = [tag["key"] for tag in tags] or [dimension.label for dimension in data.dims]
            axes = "".join(n.upper() if n.upper() in tuple(ORDER) else UNNAMED for n in names)
            if len(axes) != data.ndim:
                raise FileError(f"{path} has shape {data.shape}, but its axistags are {axes}.")
            units = _read_units(data, names)
            sizes = {
                axis: (tag.get("resolution", 0), units.get(tag["key"], ""))
                for axis, tag in zip(axes, tags, strict=False)
            }
            timing = sizes.get("T", (0, ""))
            has_units = any(unit for axis, (_, unit) in sizes.items() if axis in SPACE)
            if not has_units and (steps := data.attrs.get("element_size_um")) is not None:
                sizes = {axis: (n, "µm") for axis, n in zip("XYZ", steps[::-1], strict=False)}
            geometry = Geometry.of(axes, sizes)
            return cls(
                path, data.shape, data.dtype, geometry, file=outer, name=data.name, timing=timing
            )

    def read(self, key: tuple[slice, ...]) -> Array:
        with import_extra("h5py", self.path).File(self.file) as file:
            return file[self.name][key]

    def write(self, path: Path, result: Array) -> None:
        h5py, axes = import_extra("h5py", path), self.axes_for(result)
        stored, unit = self.arrange(result, axes), self.geometry.unit
        steps = {**self.geometry.steps, "T": self.timing[0]}
        units = {**dict.fromkeys(self.geometry.steps, unit), "T": self.timing[1]}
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
            data.attrs["axis_units"] = json.dumps({a.lower(): units.get(a, "") for a in axes})
            if unit:
                factor = METRES[unit] / METRES["µm"]
                sizes = [steps[axis] * factor for axis in SPACE if axis in steps]
                data.attrs["element_size_um"] = sizes
