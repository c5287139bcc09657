"""What every format says of its array, and one frame of that array in the segmenter's order."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from ..._image._input._geometry import IDLE, ORDER, UNNAMED, Geometry
from ..._utils._sequences import advise_ndim
from ..._utils._typing import Array
from ..._utils._windows import Sizes
from .._errors import FileError, decoding, option

SOFTWARE = "ndftree"


@dataclass(frozen=True, eq=False)
class Stack(ABC):
    path: Path
    shape: Sizes
    dtype: Any
    geometry: Geometry
    # The endings that a result may have, the usual one first.
    suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read(self, key: tuple[slice, ...]) -> Array:
        """Read part of the stored array. Any thread may call it."""

    @abstractmethod
    def write(self, path: Path, result: Array) -> None:
        """Write a file that lies on this one. `result` has all the axes of ORDER."""

    @property
    def suffix(self) -> str:
        """The ending that suits a result of this file."""
        return self.suffixes[0]

    @property
    def axes(self) -> str:
        return self.geometry.axes

    @property
    def is_unnamed(self) -> bool:
        return set(self.axes) == {UNNAMED}

    @property
    def layout(self) -> str:
        """What the file says of its axes. Files of one layout need the same correction."""
        return self.axes if self.is_unnamed else f"{type(self).__name__.lower()} {self.axes}"

    def as_mask(self) -> Self:
        """Return a stack that reads the values as labels."""
        return self

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def with_axes(self, axes: str) -> Self:
        """Name the stored axes. A C too many is dropped, since a mask lacks its image's."""
        letters = axes.upper()
        if len(letters) == len(self.shape) + 1:
            letters = letters.replace("C", "")
        if len(letters) != len(self.shape) or len(set(letters) & set(ORDER)) != len(letters):
            raise FileError(
                f"{self.path} has shape {self.shape}, so {option('axes')} needs "
                f"{len(self.shape)} different letters of {ORDER}, not {axes!r}."
            )
        return replace(self, geometry=self.geometry.with_axes(letters))

    def with_axes_of(self, image: "Stack") -> Self:
        """Give a mask that names no axis those of its image, if its shape allows that."""
        if not self.is_unnamed:
            return self
        for left_out in ("", "C", "C" + IDLE, "CT" + IDLE):
            axes = "".join(axis for axis in image.axes if axis not in left_out)
            lengths = tuple(1 if axis in ("C", IDLE) else image.length(axis) for axis in axes)
            if lengths != self.shape:
                continue
            if image.geometry.is_oriented and lengths == lengths[::-1]:
                raise FileError(
                    f"{self.path} does not name its axes, and fits {image.path} both as it is "
                    "stored and as Z, Y and X. Save the mask as NIfTI, with its scan's affine."
                )
            return replace(self, geometry=self.geometry.with_axes(axes))
        return self

    def name_axes(self, ndim: int) -> Self:
        """Name the axes that leave no choice, given how many axes of space there are."""
        unknown = [at for at, axis in enumerate(self.axes) if axis == UNNAMED]
        lacking = [axis for axis in "ZYX"[-ndim:] if axis not in self.axes]
        if len(unknown) > len(lacking):
            unknown = [at for at in unknown if self.shape[at] > 1]
        if len(unknown) > len(lacking) or 0 < len(unknown) < len(lacking):
            advice = f" {advise_ndim(ndim)}" if len(self.shape) == 5 - ndim else ""
            raise FileError(
                f"{self.path} has shape {self.shape}, and does not say what its axes are: set "
                f"{option('axes')}, such as CZYX or TYX.{advice}"
            )
        names = dict(zip(unknown, lacking, strict=False))
        axes = "".join(names.get(at, axis) for at, axis in enumerate(self.axes))
        return replace(self, geometry=self.geometry.with_axes(axes.replace(UNNAMED, IDLE)))

    def frames(self, ndim: int) -> list["Volume"]:
        stack = self.name_axes(ndim)
        letters = stack.axes.replace(IDLE, "")
        about = f"{self.path} has shape {self.shape} and the axes {stack.axes}"
        if len(set(letters)) < len(letters) or not {"Y", "X"} <= set(letters) or 0 in self.shape:
            raise FileError(
                f"{about}, which make no image. If they are wrong, set {option('axes')}."
            )
        has_depth = "Z" in letters or "Z" in stack.geometry.steps
        if stack.length("Z") > 1 if ndim == 2 else not has_depth:
            advice = f"If the axes are wrong, set {option('axes')}."
            raise FileError(f"{about}. {advise_ndim(ndim)} {advice}")
        return [Volume(stack, frame, ndim, self) for frame in range(stack.length("T"))]

    def arrange(self, result: Array, axes: str) -> Array:
        """Return a view of a result with these axes, in the stored directions."""
        result = np.flip(result, tuple(map(ORDER.index, self.geometry.flipped)))
        others = [at for at, axis in enumerate(ORDER) if axis not in axes]
        return result.transpose([*others, *map(ORDER.index, axes)])[(0,) * len(others)]

    def axes_for(self, result: Array) -> str:
        """The stored axes, and then one for any channels that this file lacks."""
        axes = self.axes.replace(IDLE, "")
        return axes + "C" if result.shape[-1] > 1 and "C" not in axes else axes


@lru_cache(maxsize=2)
def read_whole(stack: Any) -> Array:
    """Decode a file that is slow to read in parts. An image and its mask are kept."""
    return stack.decode()


class Volume:
    """One frame of a file, read when it is sliced. Its axes are Z, Y, X and any channels."""

    def __init__(self, stack: Stack, frame: int, spatial_ndim: int, as_opened: Stack) -> None:
        self.stack, self.frame, self.spatial_ndim = stack, frame, spatial_ndim
        # The stack before any of its axes got a name by default.
        self._as_opened = as_opened
        self._axes = "ZYX"[-spatial_ndim:] + ("C" if stack.length("C") > 1 else "")
        self.shape, self.ndim = tuple(map(stack.length, self._axes)), len(self._axes)
        self.dtype = np.dtype(stack.dtype).newbyteorder("=")
        self.geometry = stack.geometry
        self.spacing = self.geometry.spacing(spatial_ndim)
        self.unit = self.geometry.unit if self.spacing else ""
        self.name = f"{stack.path}, frame {frame}" if stack.length("T") > 1 else str(stack.path)

    def __repr__(self) -> str:
        return f"<Volume {self.name}: {self.shape} of {self.dtype}, spacing {self.spacing}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        if len(key) > self.ndim or not all(isinstance(part, slice | int) for part in key):
            return self[()][key]
        key += (slice(None),) * (self.ndim - len(key))
        spans = [range(n)[part] for n, part in zip(self.shape, key, strict=True)]
        values = self._read([range(at, at + 1) if isinstance(at, int) else at for at in spans])
        return values[tuple(0 if isinstance(span, int) else slice(None) for span in spans)]

    def _read(self, spans: list[range]) -> Array:
        stack, shape = self.stack, tuple(map(len, spans))
        if not all(shape):
            return np.empty(shape, self.dtype)
        wanted = dict(zip(self._axes, spans, strict=True), T=range(self.frame, self.frame + 1))
        key, backwards = [], []
        for at, (axis, length) in enumerate(zip(stack.axes, stack.shape, strict=True)):
            span = wanted.get(axis, range(1))
            if axis in self.geometry.flipped:
                span = range(length - 1 - span.start, length - 1 - span.stop, -span.step)
            key.append(slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1, abs(span.step)))
            if span.step < 0:
                backwards.append(at)
        with decoding(stack.path, "a volume"):
            values = np.flip(stack.read(tuple(key)), tuple(backwards))
        order = np.argsort([ORDER.find(axis) for axis in stack.axes], kind="stable")
        return np.array(values.transpose(order), self.dtype, order="C").reshape(shape)

    @cached_property
    def as_labels(self) -> "Volume":
        """This frame, read as a mask."""
        return Volume(self.stack.as_mask(), self.frame, self.spatial_ndim, self._as_opened)

    def laid_on(self, image: Any) -> "Volume":
        """Return this mask with the axes of its image's file, if its own file names none."""
        if not isinstance(image, Volume):
            return self
        stack = self._as_opened.with_axes_of(image.stack)
        return self if stack is self._as_opened else stack.frames(self.spatial_ndim)[self.frame]
