"""An image and its strokes, apart from the layers that show them."""

import hashlib
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._utils._typing import Array

_VALUES_PER_READ = 2**22


def _read_in_parts(array: Any) -> Iterator[Array]:
    """Yield flat copies, since the array may be larger than memory, or be painted meanwhile."""
    step = max(_VALUES_PER_READ // max(math.prod(array.shape[1:]), 1), 1)
    for start in range(0, array.shape[0], step):
        yield np.array(array[start : start + step], order="C").ravel()


class LayerSource(NamedTuple):
    """An image layer's name and data at one level, and which end of its axes holds channels."""

    name: str
    array: Any
    channel_axis: int | None
    level: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.array.shape)
        if self.channel_axis is not None:
            del shape[self.channel_axis]
        return tuple(shape)

    @property
    def n_channels(self) -> int:
        return 1 if self.channel_axis is None else self.array.shape[self.channel_axis]

    def read(self, region: tuple[slice | int, ...]) -> Array:
        if self.channel_axis == 0:
            return np.moveaxis(np.asarray(self.array[:, *region]), 0, -1)
        values = np.asarray(self.array[region])
        return values[..., None] if self.channel_axis is None else values


# By the `id` of each living array, since arrays cannot be hashed.
_DIGESTS: dict[int, str] = {}


def digest(source: LayerSource) -> str:
    """Identify an image by the values that it first had, so that its name does not matter."""
    array = source.array
    if id(array) in _DIGESTS:
        return _DIGESTS[id(array)]
    total = hashlib.sha256(repr(tuple(map(int, array.shape))).encode())
    for part in _read_in_parts(array):
        total.update(part.astype(part.dtype.newbyteorder("<"), copy=False).data)
    with suppress(TypeError):  # some arrays allow no weak reference
        weakref.finalize(array, _DIGESTS.pop, id(array), None)
        _DIGESTS[id(array)] = total.hexdigest()
    return total.hexdigest()


class ChannelStack:
    """Several sources as one array with a last axis of channels, read a region at a time.

    The segmenter reads `spacing` and `unit`. If it `has_frames`, its first axis is time.
    """

    def __init__(
        self,
        sources: Sequence[LayerSource],
        spacing: tuple[float, ...] | None = None,
        unit: str = "",
        has_frames: bool = False,
    ) -> None:
        self.sources, self.name = tuple(sources), sources[0].name
        self.spacing, self.unit, self.has_frames = spacing, unit, has_frames
        self.labels_shape = sources[0].shape
        self.n_space_axes = len(self.labels_shape) - has_frames
        self.n_frames = self.labels_shape[0] if has_frames else 1
        self.shape = (*self.labels_shape, sum(source.n_channels for source in sources))
        self.ndim = len(self.shape)
        self.dtype = np.result_type(*(source.array.dtype for source in sources))

    @property
    def axes(self) -> str:
        """The letters of the first source's axes."""
        space, at = (
            "T" * self.has_frames + "ZYX"[-self.n_space_axes :],
            self.sources[0].channel_axis,
        )
        return {None: space, 0: f"C{space}", -1: f"{space}C"}[at]

    def __getitem__(self, region: tuple[slice | int, ...]) -> Array:
        parts = [source.read(region) for source in self.sources]
        return np.concatenate(parts, axis=-1, dtype=self.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChannelStack) and self._identity() == other._identity()

    def _identity(self) -> tuple[object, ...]:
        arrays = [(id(source.array), source.channel_axis) for source in self.sources]
        return arrays, self.spacing, self.unit, self.has_frames


class Frame:
    """One time point as the segmenter reads it, which it stops doing when `check` raises.

    An image that is no series is its own frame 0.
    """

    def __init__(
        self, image: ChannelStack, index: int, check: Callable[[], None] = lambda: None
    ) -> None:
        self._image, self._check = image, check
        self.key = (index,) if image.has_frames else ()
        self.name = f"{image.name}, frame {index}" if image.has_frames else image.name
        self.shape, self.dtype = image.shape[len(self.key) :], image.dtype
        self.ndim, self.spacing, self.unit = len(self.shape), image.spacing, image.unit

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        self._check()
        return self._image[*self.key, *region]


class LiveExample(NamedTuple):
    """An image, and the data of the labels layer that the user goes on painting."""

    image: ChannelStack
    labels: Any
    labels_name: str
    # What the user has said that the image's first axis holds.
    first_axis: str | None = None
    class_names: tuple[tuple[int, str], ...] = ()


@dataclass(frozen=True)
class Strokes:
    """A copy of a labels array. It is run-length encoded, since most of the array is 0."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    values: bytes = field(repr=False)
    lengths: bytes = field(repr=False)
    classes: frozenset[int]

    @classmethod
    def read(cls, labels: Any) -> "Strokes":
        values, lengths = [], []
        for part in _read_in_parts(labels):
            starts = np.append(0, np.flatnonzero(part[1:] != part[:-1]) + 1)
            values.append(part[starts])
            lengths.append(np.diff(starts, append=len(part)))
        runs, counts = np.concatenate(values), np.concatenate(lengths, dtype=np.intp)
        classes = frozenset(np.unique(runs).tolist()) - {0}
        return cls(tuple(labels.shape), runs.dtype, runs.tobytes(), counts.tobytes(), classes)

    def runs(self) -> tuple[Array, Array]:
        return np.frombuffer(self.values, self.dtype), np.frombuffer(self.lengths, np.intp)

    def to_array(self) -> Array:
        return np.repeat(*self.runs()).reshape(self.shape)
