"""An image and its strokes, apart from the layers that show them."""

import hashlib
import math
from collections.abc import Iterator, Sequence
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


def digest(array: Any) -> str:
    """Identify an array by its values, so that its layer's name does not matter."""
    total = hashlib.sha256(repr(tuple(map(int, array.shape))).encode())
    for part in _read_in_parts(array):
        total.update(part.astype(part.dtype.newbyteorder("<"), copy=False).data)
    return total.hexdigest()


class Source(NamedTuple):
    """An image layer's name and data, and which end of the data's axes holds channels."""

    name: str
    array: Any
    channel_axis: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        shape = tuple(self.array.shape)
        return {None: shape, 0: shape[1:], -1: shape[:-1]}[self.channel_axis]

    @property
    def n_channels(self) -> int:
        return 1 if self.channel_axis is None else self.array.shape[self.channel_axis]

    def read(self, region: tuple[slice, ...]) -> Array:
        if self.channel_axis == 0:
            return np.moveaxis(np.asarray(self.array[:, *region]), 0, -1)
        values = np.asarray(self.array[region])
        return values[..., None] if self.channel_axis is None else values


class Channels:
    """Several sources as one array with a last axis of channels, read a region at a time."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.name = tuple(sources), sources[0].name
        self.spatial_shape = sources[0].shape
        self.shape = (*self.spatial_shape, sum(source.n_channels for source in sources))
        self.ndim = len(self.shape)
        self.dtype = np.result_type(*(source.array.dtype for source in sources))

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        parts = [source.read(region) for source in self.sources]
        return np.concatenate(parts, axis=-1, dtype=self.dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Channels) and self._identity() == other._identity()

    def _identity(self) -> list[tuple[int, int | None]]:
        return [(id(source.array), source.channel_axis) for source in self.sources]


class Example(NamedTuple):
    """An image, and the data of the labels layer that the user goes on painting."""

    image: Channels
    spacing: tuple[float, ...]
    labels: Any
    labels_name: str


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

    def to_array(self) -> Array:
        values = np.frombuffer(self.values, self.dtype)
        return values.repeat(np.frombuffer(self.lengths, np.intp)).reshape(self.shape)
