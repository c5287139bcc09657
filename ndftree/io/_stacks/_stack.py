"""What every format says of its array, and one frame of that array in the segmenter's order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..._image._spacing import METRES
from ..._utils._sequences import advise_ndim
from ..._utils._typing import Array
from ..._utils._windows import Sizes
from .._errors import FileError, decoding, option
from .._masks import Convention

ORDER = "TZYXC"
# An axis without a name, and one of a single entry whose meaning does not matter.
UNNAMED, IDLE = "?", "-"
SOFTWARE = "ndftree"
_UNITS = {
    **{symbol.casefold(): symbol for symbol in METRES},
    **dict.fromkeys(("um", "micron", "micrometer", "micrometre", "\\u00b5m"), "µm"),
    **{f"{name}meter": f"{name[:1]}m" for name in ("nano", "milli", "centi", "")},
    "angstrom": "Å",
    "in": "inch",
}


def import_extra(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise FileError(
            f"{path} needs {name}. Install it with: pip install 'ndftree[volumes]'"
        ) from None


@dataclass(frozen=True)
class Scale:
    """For some of the axes Z, Y and X: the distance between pixels, and where the first lies."""

    steps: Mapping[str, float] = field(default_factory=dict)
    unit: str = ""
    origins: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, steps: Mapping[str, tuple[Any, Any]], origins: Mapping[str, float] | None = None
    ) -> "Scale":
        """Take a number and a unit's name for each axis, and bring all to the unit of X."""
        sizes = {a: float(n) for a, (n, _) in steps.items() if n and 0 < float(n) < math.inf}
        units = {a: _UNITS.get(str(steps[a][1]).casefold().removesuffix("s"), "") for a in sizes}
        unit = units.get("X", "") if all(units.values()) else ""
        factors = {a: METRES[own] / METRES[unit] if unit else 1 for a, own in units.items()}
        places = {a: at * factors.get(a, 1) for a, at in (origins or {}).items()}
        return cls({a: sizes[a] * factors[a] for a in sizes}, unit, places)


@dataclass(frozen=True, eq=False)
class Stack(ABC):
    path: Path
    shape: Sizes
    dtype: Any
    # For each axis of the stored array: a letter of ORDER, UNNAMED or IDLE.
    axes: str
    scale: Scale = field(default_factory=Scale)
    # The axes that are stored back to front.
    flipped: str = ""

    @abstractmethod
    def read(self, key: tuple[slice, ...]) -> Array:
        """Read part of the stored array. Any thread may call it."""

    @abstractmethod
    def write(self, path: Path, result: Array) -> None:
        """Write a file that lies on this one. `result` has all the axes of ORDER."""

    @property
    @abstractmethod
    def suffix(self) -> str:
        """The ending of what `write` writes."""

    @property
    def affine(self) -> Array | None:
        """It takes (z, y, x, 1) to that order in space, where a file may be turned or mirrored."""
        return None

    @property
    def is_turned(self) -> bool:
        """Whether its affine reorders or reverses the voxels."""
        return False

    def as_mask(self, convention: Convention) -> Self:
        return self

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def with_axes(self, axes: str) -> Self:
        """A mask lacks its image's axis of channels."""
        letters = axes.upper()
        if len(letters) == len(self.shape) + 1:
            letters = letters.replace("C", "")
        if len(letters) != len(self.shape) or len(set(letters) & set(ORDER)) != len(letters):
            raise FileError(
                f"{self.path} has shape {self.shape}, so {option('axes')} needs "
                f"{len(self.shape)} different letters of {ORDER}, not {axes!r}."
            )
        return replace(self, axes=letters)

    def name_axes(self, ndim: int) -> Self:
        """Name those that leave no choice, given how many axes of space there are."""
        unknown = [at for at, axis in enumerate(self.axes) if axis == UNNAMED]
        lacking = [axis for axis in "ZYX"[-ndim:] if axis not in self.axes]
        if len(unknown) > len(lacking):
            unknown = [at for at in unknown if self.shape[at] > 1]
        if len(unknown) > len(lacking) or 0 < len(unknown) < len(lacking):
            raise FileError(
                f"{self.path} has shape {self.shape}, and does not say what its axes are: set "
                f"{option('axes')}, such as CZYX or TYX."
                + f" {advise_ndim(ndim)}"
                * (len(self.shape) == 5 - ndim)
            )
        names = dict(zip(unknown, lacking, strict=False))
        axes = "".join(names.get(at, axis) for at, axis in enumerate(self.axes))
        return replace(self, axes=axes.replace(UNNAMED, IDLE))

    def frames(self, ndim: int) -> list["Volume"]:
        stack = self.name_axes(ndim)
        letters = stack.axes.replace(IDLE, "")
        about = f"{self.path} has shape {self.shape} and the axes {stack.axes}"
        if len(set(letters)) < len(letters) or not {"Y", "X"} <= set(letters) or 0 in self.shape:
            raise FileError(
                f"{about}, which make no image. If they are wrong, set {option('axes')}."
            )
        has_depth = "Z" in letters or "Z" in stack.scale.steps
        if stack.length("Z") > 1 if ndim == 2 else not has_depth:
            advice = f"If the axes are wrong, set {option('axes')}."
            raise FileError(f"{about}. {advise_ndim(ndim)} {advice}")
        return [Volume(stack, frame, ndim) for frame in range(stack.length("T"))]

    def arrange(self, result: Array, axes: str) -> Array:
        """Return a view of a result with these axes, in the stored directions."""
        result = np.flip(result, tuple(map(ORDER.index, self.flipped)))
        others = [at for at, axis in enumerate(ORDER) if axis not in axes]
        return result.transpose([*others, *map(ORDER.index, axes)])[(0,) * len(others)]

    def axes_for(self, result: Array) -> str:
        """The stored axes, and then one for any channels that this file lacks."""
        axes = self.axes.replace(IDLE, "")
        return axes + "C" * (result.shape[-1] > 1 and "C" not in axes)


@lru_cache(maxsize=2)
def read_whole(stack: Any) -> Array:
    """For files that are slow to read in parts. An image and its mask are kept."""
    return stack.decode()


class Volume:
    """One frame of a file, read when it is sliced. Its axes are Z, Y, X and any channels."""

    def __init__(self, stack: Stack, frame: int, spatial_ndim: int) -> None:
        self.stack, self.frame, self.spatial_ndim = stack, frame, spatial_ndim
        space, steps = "ZYX"[-spatial_ndim:], stack.scale.steps
        self._axes = space + "C" * (stack.length("C") > 1)
        self.shape, self.ndim = tuple(map(stack.length, self._axes)), len(self._axes)
        self.dtype, self.affine = np.dtype(stack.dtype).newbyteorder("="), stack.affine
        self.spacing = tuple(steps[axis] for axis in space) if set(space) <= set(steps) else None
        self.unit = stack.scale.unit if self.spacing else ""
        self.name = f"{stack.path}, frame {frame}" if stack.length("T") > 1 else str(stack.path)

    def __repr__(self) -> str:
        return f"<Volume {self.name}: {self.shape} of {self.dtype}, spacing {self.spacing}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        if len(key) > self.ndim or not all(isinstance(own, slice | int) for own in key):
            return self[()][key]
        key += (slice(None),) * (self.ndim - len(key))
        spans = [range(n)[own] for n, own in zip(self.shape, key, strict=True)]
        values = self._read([range(own, own + 1) if isinstance(own, int) else own for own in spans])
        return values[tuple(0 if isinstance(own, int) else slice(None) for own in spans)]

    def _read(self, spans: list[range]) -> Array:
        stack, shape = self.stack, tuple(map(len, spans))
        if not all(shape):
            return np.empty(shape, self.dtype)
        wanted = dict(zip(self._axes, spans, strict=True), T=range(self.frame, self.frame + 1))
        key, backwards = [], []
        for at, (axis, length) in enumerate(zip(stack.axes, stack.shape, strict=True)):
            own = wanted.get(axis, range(1))
            if axis in stack.flipped:
                own = range(length - 1 - own.start, length - 1 - own.stop, -own.step)
            key.append(slice(min(own[0], own[-1]), max(own[0], own[-1]) + 1, abs(own.step)))
            backwards += [at] * (own.step < 0)
        with decoding(stack.path, "a volume"):
            values = np.flip(stack.read(tuple(key)), tuple(backwards))
        order = np.argsort([ORDER.find(axis) for axis in stack.axes], kind="stable")
        return np.array(values.transpose(order), self.dtype, order="C").reshape(shape)

    def locate(self, places: Array) -> Array:
        """Return where some pixels lie in space. `places` has a row for each axis."""
        if self.affine is not None:
            places = np.pad(places, [(3 - len(places), 0), (0, 0)])
            return (self.affine[:3, :3] @ places + self.affine[:3, 3:])[-self.spatial_ndim :]
        origins = [self.stack.scale.origins.get(axis, 0) for axis in "ZYX"[-self.spatial_ndim :]]
        return (places.T * (self.spacing or 1) + origins).T
