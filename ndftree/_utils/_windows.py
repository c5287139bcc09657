"""Parts of an image or a volume."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias

import numpy as np

from ._typing import Array

# A whole number for each axis.
Sizes: TypeAlias = tuple[int, ...]
AXIS_NAMES = ("slice", "row", "column")


def added(*terms: Iterable[int]) -> Sizes:
    return tuple(map(sum, zip(*terms, strict=True)))


def name_place(place: Sequence[int]) -> str:
    return ", ".join(f"{a} {n}" for a, n in zip(AXIS_NAMES[-len(place) :], place, strict=True))


def describe_mismatch(image: str, shape: Sizes, mask: str, mask_shape: Sizes) -> str:
    def listed(items: Sequence[str]) -> str:
        return f"{', '.join(items[:-1])} and {items[-1]}"

    sizes = [f"{n:,} {axis}s" for n, axis in zip(shape, AXIS_NAMES[-len(shape) :], strict=True)]
    return f"{image} has {listed(sizes)}, but {mask} has {listed([f'{n:,}' for n in mask_shape])}."


class Window(NamedTuple):
    """A rectangle or a cuboid of pixels. Its `stop` lies outside it."""

    start: Sizes
    stop: Sizes

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "Window":
        return cls((0,) * len(shape), tuple(shape))

    @classmethod
    def around(cls, places: Array) -> "Window":
        """The smallest that holds some pixels. `places` has a row for each axis."""
        return cls(tuple(places.min(axis=1).tolist()), tuple((places.max(axis=1) + 1).tolist()))

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    @property
    def shape(self) -> Sizes:
        return tuple(map(operator.sub, self.stop, self.start))

    def grown(self, margins: Sizes) -> "Window":
        return Window(tuple(map(operator.sub, self.start, margins)), added(self.stop, margins))

    def moved(self, offsets: Sizes) -> "Window":
        return Window(added(self.start, offsets), added(self.stop, offsets))

    def relative_to(self, origin: Sizes) -> "Window":
        return self.moved(tuple(map(operator.neg, origin)))

    def within(self, shape: Sequence[int]) -> "Window":
        return Window(tuple(max(at, 0) for at in self.start), tuple(map(min, self.stop, shape)))

    def margins_around(self, inner: "Window") -> list[tuple[int, int]]:
        """Return its margins before and after `inner` on each axis, as `np.pad` takes them."""
        return [(c - a, b - d) for a, b, c, d in zip(*self, *inner, strict=True)]

    def in_cells(self, sides: Sizes) -> "Window":
        """The cells of a coarser grid that cover it."""
        stop = (-(-at // side) for at, side in zip(self.stop, sides, strict=True))
        return Window(tuple(map(operator.floordiv, self.start, sides)), tuple(stop))

    def centres(self, sides: Sizes, shape: Sizes) -> Array:
        """Return the places in the middle of these cells, or the nearest within a shape."""
        spans = zip(self.slices, sides, shape, strict=True)
        return crossings([np.minimum(np.mgrid[s] * k + k // 2, n - 1) for s, k, n in spans])

    def in_pixels(self, sides: Sizes) -> "Window":
        return Window(*(tuple(map(operator.mul, corner, sides)) for corner in self))


def tiles(shape: Sequence[int], sides: Sizes) -> Iterator[Window]:
    """Cover a shape with windows of nearly equal size, none longer than `sides`."""
    counts = Window.whole(shape).in_cells(sides).stop
    edges = ([n * i // k for i in range(k + 1)] for n, k in zip(shape, counts, strict=True))
    for spans in product(*map(pairwise, edges)):
        yield Window(*zip(*spans, strict=True))


def crossings(lines: Sequence[Array]) -> Array:
    """Return the places where lines cross, with a row for each axis."""
    grids = np.meshgrid(*lines, indexing="ij", copy=False)
    return np.array(grids, np.int32).reshape(len(lines), -1)
