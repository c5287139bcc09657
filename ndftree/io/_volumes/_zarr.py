"""The finest level of an OME-Zarr image, or a plain Zarr array."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..._image._input._geometry import ORDER, SPACE, UNNAMED, Geometry, metres_in
from ..._utils._atomic import replace_folder
from ..._utils._typing import Array
from .._errors import FileError, import_extra
from ._stack import SOFTWARE, Stack

_MARKERS = ("zarr.json", ".zarray", ".zgroup")
_TYPES = {"T": "time", "C": "channel", **dict.fromkeys(SPACE, "space")}
_VERSIONS = {2: "0.4", 3: "0.5"}
_CHUNK_SIDES = {"T": 1, "C": 1, "Z": 64, "Y": 256, "X": 256}


class _Axis(NamedTuple):
    name: str = ""
    type: str | None = None
    unit: str | None = None
    scale: float = 1.0
    translation: float = 0.0


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in _MARKERS)


def _open(path: Path) -> Any:
    return import_extra("zarr", path).open(path, mode="r")


def _metadata(node: Any) -> Any:
    """Return the OME metadata, which from version 0.5 on lie under one key."""
    return node.attrs.get("ome", node.attrs)


def _list_levels(folder: Path) -> list[Path]:
    """Return the arrays of an OME-Zarr image, the finest first. Any other folder has none."""
    multiscales = _metadata(_open(folder)).get("multiscales") if is_zarr(folder) else None
    return [folder / level["path"] for level in multiscales[0]["datasets"]] if multiscales else []


def _find_array(path: Path) -> Path:
    node = _open(path)
    if hasattr(node, "shape"):
        return path
    if levels := _list_levels(path):
        return levels[0]
    if "plate" in _metadata(node):
        wells = [well["path"] for well in _metadata(node)["plate"].get("wells", [])] or ["A/1"]
        raise FileError(
            f"{path} is a plate, and no single image: name a field of one well, as in "
            f"{path / wells[0] / '0'}."
        )
    if "bioformats2raw.layout" in _metadata(node) and "0" in node and "1" not in node:
        return _find_array(path / "0")
    example = f", as in {path / min(node)}" if len(node) else ""
    raise FileError(f"{path} is a group, and no single image: name one in it{example}.")


def _open_array(path: Path) -> Any:
    """Open an array. Before version 0.4, chunks lay in nested folders without saying so."""
    zarr, data = import_extra("zarr", path), _open(path)
    chunk = next(path.glob("[0-9]*"), None)
    if data.metadata.zarr_format != 2 or chunk is None:
        return data
    metadata = replace(data.metadata, dimension_separator="/" if chunk.is_dir() else ".")
    return zarr.Array(zarr.AsyncArray(metadata, data.store_path))


def _describe_level(folder: Path, level: int) -> list[_Axis]:
    image = import_extra("ngff_zarr", folder).from_ngff_zarr(str(folder)).images[level]
    units, types = image.axes_units or {}, image.axes_types or {}
    axes = [
        _Axis(name, types.get(name), units.get(name), image.scale[name], image.translation[name])
        for name in image.dims
    ]
    # ngff-zarr leaves out the transformations that all levels share. From version 0.6 on, those
    # lead to other systems of coordinates.
    multiscale = _metadata(_open(folder))["multiscales"][0]
    shared = multiscale.get("coordinateTransformations") or []
    for step in [] if "coordinateSystems" in multiscale else shared:
        factors = step.get("scale", [1] * len(axes))
        shifts = step.get("translation", [0] * len(axes))
        axes = [
            axis._replace(scale=axis.scale * factor, translation=axis.translation * factor + shift)
            for axis, factor, shift in zip(axes, factors, shifts, strict=True)
        ]
    return axes


def _describe_axes(path: Path, data: Any) -> list[_Axis]:
    """Describe an array's axes, by its image's metadata if it is a level of one."""
    for folder in path.absolute().parents[:3]:
        if path.absolute() in (levels := _list_levels(folder)):
            return _describe_level(folder, levels.index(path.absolute()))
    names = getattr(data.metadata, "dimension_names", None) or data.attrs.get("_ARRAY_DIMENSIONS")
    return [_Axis(name or "") for name in names or [""] * data.ndim]


def _name_axes(described: list[_Axis]) -> str:
    """Return a letter for each axis. Those of space with odd names take the spare ones."""
    letters = []
    for axis in described:
        letter = {"time": "T", "channel": "C"}.get(axis.type or "", axis.name.upper())
        letters.append(letter if letter in tuple(ORDER) else UNNAMED)
    spare = [letter for letter in SPACE if letter not in letters]
    for at, axis in reversed(list(enumerate(described))):
        if letters[at] == UNNAMED and spare and (axis.type == "space" or metres_in(axis.unit)):
            letters[at] = spare.pop()
    return "".join(letters)


@dataclass(frozen=True, eq=False, kw_only=True)
class Zarr(Stack):
    suffixes = (".zarr",)

    data: Any
    # Each stored axis in the file's own unit, which results keep.
    described: list[_Axis]

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        array = _find_array(path)
        data = _open_array(array)
        described = _describe_axes(array, data)
        axes = _name_axes(described)
        if len(axes) != data.ndim:
            raise FileError(f"{path} has shape {data.shape}, but names the axes {axes}.")
        space = {a: axis for a, axis in zip(axes, described, strict=True) if a in SPACE}
        sizes = {a: (axis.scale, axis.unit) for a, axis in space.items()}
        origins = {a: axis.translation for a, axis in space.items()}
        # A scale is required, so 1 without a unit only says that it is unknown.
        if set(sizes.values()) == {(1, None)}:
            sizes = {}
        geometry = Geometry.of(axes, sizes, origins if sizes or any(origins.values()) else None)
        return cls(path, data.shape, data.dtype, geometry, data=data, described=described)

    @property
    def suffix(self) -> str:
        return ".ome.zarr" if self.path.name.lower().endswith(".ome.zarr") else ".zarr"

    def read(self, key: tuple[slice, ...]) -> Array:
        return self.data[key]

    def write(self, path: Path, result: Array) -> None:
        # The axes of space keep their order, by which a viewer lays one array on another.
        # ngff-zarr would write no order but z, y, x.
        axes = "".join(sorted(self.axes_for(result), key="TC".__contains__, reverse=True))
        axes = axes.replace("CT", "TC")
        stored = self.arrange(result, axes)
        described = dict(zip(self.axes, self.described, strict=True))
        each = [described.get(letter, _Axis()) for letter in axes]
        steps = [
            {"type": "scale", "scale": [axis.scale for axis in each]},
            {"type": "translation", "translation": [axis.translation for axis in each]},
        ]
        multiscale: dict[str, Any] = {
            "axes": [
                {"name": letter.lower(), "type": _TYPES[letter]}
                | ({"unit": axis.unit} if axis.unit else {})
                for letter, axis in zip(axes, each, strict=True)
            ],
            "datasets": [{"path": "0", "coordinateTransformations": steps}],
        }
        metadata: dict[str, Any] = {"multiscales": [multiscale]}
        if result.shape[-1] == 1:
            metadata["image-label"] = {}
        form, options = self.data.metadata.zarr_format, dict[str, Any]()
        if form == 2:
            multiscale["version"] = _VERSIONS[form]
            options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
        else:
            metadata = {"ome": metadata | {"version": _VERSIONS[form]}}
            options["dimension_names"] = list(axes.lower())
        chunks = tuple(min(_CHUNK_SIDES[a], n) for a, n in zip(axes, stored.shape, strict=True))
        with replace_folder(path) as temporary:
            attributes = metadata | {"software": SOFTWARE}
            group = import_extra("zarr", path).create_group(
                temporary, zarr_format=form, attributes=attributes
            )
            data = group.create_array(
                "0", shape=stored.shape, dtype=stored.dtype, chunks=chunks, **options
            )
            data[...] = stored


def is_foreign_folder(path: Path) -> bool:
    """Whether a folder is anything but a Zarr image that ndftree wrote."""
    with suppress(OSError, ValueError):
        return bool(_open(path).attrs.get("software") != SOFTWARE)
    return True
