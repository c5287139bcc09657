"""The finest level of an OME-Zarr image, or a plain Zarr array."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._utils._atomic import replace_folder
from ..._utils._typing import Array
from .._errors import FileError
from ._stack import ORDER, SOFTWARE, UNNAMED, Scale, Stack, import_extra

_MARKERS = ("zarr.json", ".zarray", ".zgroup")
_OME_ORDER = "TCZYX"
_TYPES = {"T": "time", "C": "channel", **dict.fromkeys("ZYX", "space")}
_VERSIONS = {2: "0.4", 3: "0.5"}
_CHUNK_SIDES = {"T": 1, "C": 1, "Z": 64, "Y": 256, "X": 256}


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in _MARKERS)


def _metadata(node: Any) -> Any:
    """From version 0.5 on, they lie under one key."""
    return node.attrs.get("ome", node.attrs)


def _letter(axis: dict[str, Any]) -> str:
    named = str(axis["name"]).upper()
    by_type = {"time": "T", "channel": "C"}.get(axis.get("type", ""))
    return by_type or (named if named in tuple(ORDER) else UNNAMED)


def _describe_axes(multiscale: Any) -> list[dict[str, Any]]:
    """Return each axis's own metadata, with the scale and the translation of the finest level."""
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    listed = multiscale.get("axes", list(_OME_ORDER.lower()))
    axes = [{"name": own} if isinstance(own, str) else own for own in listed]
    key, scales, shifts = "coordinateTransformations", np.ones(len(axes)), np.zeros(len(axes))
    for step in [*multiscale["datasets"][0].get(key, []), *multiscale.get(key, [])]:
        if step["type"] == "scale":
            scales, shifts = scales * step["scale"], shifts * step["scale"]
        elif step["type"] != "identity":
            shifts = shifts + step["translation"]
    numbers = zip(axes, scales.tolist(), shifts.tolist(), strict=True)
    return [{"axis": axis, "scale": scale, "translation": shift} for axis, scale, shift in numbers]


@dataclass(frozen=True, eq=False, kw_only=True)
class Zarr(Stack):
    data: Any
    # For each axis, what `_describe_axes` gives.
    described: list[dict[str, Any]]

    @classmethod
    def open(cls, path: Path, limit: int) -> Self:
        zarr = import_extra("zarr", path)
        node = zarr.open(path, mode="r")
        if "bioformats2raw.layout" in _metadata(node) and "1" not in node:
            node = node["0"]
        if isinstance(node, zarr.Array):
            names = getattr(node.metadata, "dimension_names", None)
            names = names or node.attrs.get("_ARRAY_DIMENSIONS") or [""] * node.ndim
            multiscale = {"axes": [own or "" for own in names], "datasets": [{}]}
        elif "multiscales" in _metadata(node):
            multiscale = _metadata(node)["multiscales"][0]
            if "coordinateSystems" in multiscale:
                raise FileError(f"{path} is of an OME-Zarr version after 0.5, which is not read.")
            node = node[multiscale["datasets"][0]["path"]]
        else:
            example = f", as in {path / min(node)}" if len(node) else ""
            raise FileError(f"{path} is a group, and no single image: name one in it{example}.")
        described = _describe_axes(multiscale)
        axes = "".join(_letter(own["axis"]) for own in described)
        if len(axes) != node.ndim:
            raise FileError(f"{path} has shape {node.shape}, but names the axes {axes}.")
        space = {a: own for a, own in zip(axes, described, strict=True) if a in "ZYX"}
        steps = {a: (own["scale"], own["axis"].get("unit")) for a, own in space.items()}
        origins = {a: own["translation"] for a, own in space.items()}
        # A scale is required, so 1 without a unit only says that it is unknown.
        scale = Scale.of({} if set(steps.values()) == {(1, None)} else steps, origins)
        return cls(path, node.shape, node.dtype, axes, scale, data=node, described=described)

    @property
    def suffix(self) -> str:
        return ".ome.zarr" if self.path.name.lower().endswith(".ome.zarr") else ".zarr"

    def read(self, key: tuple[slice, ...]) -> Array:
        return self.data[key]

    def write(self, path: Path, result: Array) -> None:
        # The axes of space keep their order, by which a viewer lays one array on another.
        axes = "".join(sorted(self.axes_for(result), key="TC".__contains__, reverse=True))
        axes = axes.replace("CT", "TC")
        stored, own = self.arrange(result, axes), dict(zip(self.axes, self.described, strict=True))
        each = [own.get(axis, {"axis": {}, "scale": 1.0, "translation": 0.0}) for axis in axes]
        steps = [{"type": k, k: [one[k] for one in each]} for k in ("scale", "translation")]
        multiscale: dict[str, Any] = {
            "axes": [
                one["axis"] | {"name": axis.lower(), "type": _TYPES[axis]}
                for axis, one in zip(axes, each, strict=True)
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
        attributes = import_extra("zarr", path).open(path, mode="r").attrs
        return bool(attributes.get("software") != SOFTWARE)
    return True
