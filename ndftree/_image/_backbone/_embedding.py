"""A backbone's features of a picture, in windows that follow from the picture's shape alone."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window
from .._input._intensities import Intensities
from .._input._pictures import Picture
from .._predict._checkpoint import digest
from ._pretrained import Backbone

# In the network's pixels: a window's longest side, and the rim that only gives context to the rest.
_WINDOW_SIDE, _RIM = 728, 56
_CACHE_BYTES = 2**30


class Cache:
    """Keeps the most recently used arrays. Threads that want the same one compute it once."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes, self.n_bytes, self.lock = most_bytes, 0, threading.Lock()
        self.done: OrderedDict[bytes, Array] = OrderedDict()
        self.pending: dict[bytes, Future[None]] = {}

    def get(self, key: bytes, compute: Callable[[], Array]) -> Array:
        mine: Future[None] = Future()
        while True:
            with self.lock:
                if key in self.done:
                    self.done.move_to_end(key)
                    return self.done[key]
                if (other := self.pending.setdefault(key, mine)) is mine:
                    break
            other.result()
        try:
            self._add(key, array := compute())
            return array
        finally:
            del self.pending[key]
            mine.set_result(None)

    def _add(self, key: bytes, array: Array) -> None:
        with self.lock:
            self.done[key], self.n_bytes = array, self.n_bytes + array.nbytes
            while self.n_bytes > self.most_bytes:
                self.n_bytes -= self.done.popitem(last=False)[1].nbytes


# By the pixels' values, so that it serves every model, and never goes stale.
FEATURES = Cache(_CACHE_BYTES)


class CellWindow(NamedTuple):
    """In cells: what the network sees at once, and the middle whose features are used."""

    seen: Window
    used: Window


def _spans(length: int, most: int, rim: int, wanted: slice) -> Iterator[tuple[int, int, int, int]]:
    count = 1 if length <= most else -(-length // max(most - 2 * rim, 1))
    for start, stop in pairwise(length * i // count for i in range(count + 1)):
        if start < wanted.stop and wanted.start < stop:
            yield max(start - rim, 0), min(stop + rim, length), start, stop


@dataclass(frozen=True)
class Embedding:
    """Runs a backbone over a picture. In a volume, cells and windows are one slice thick."""

    backbone: Backbone
    intensities: Intensities
    ndim: int

    def _sizes(self, in_plane: int, across: int) -> Sizes:
        return (across, in_plane, in_plane)[-self.ndim :]

    @property
    def strides(self) -> Sizes:
        return self._sizes(self.backbone.stride, 1)

    @property
    def halo(self) -> Sizes:
        return self._sizes(_WINDOW_SIDE // self.backbone.zoom + 3 * self.backbone.stride, 0)

    def cells(self, shape: Sizes, window: Window) -> Window:
        """Return the cells that a window's pixels are interpolated from, and their neighbours."""
        grid = Window.whole(shape).in_cells(self.strides).shape
        return window.in_cells(self.strides).grown(self._sizes(2, 0)).within(grid)

    def parts(self, shape: Sizes, cells: Window) -> list[CellWindow]:
        stride = self.backbone.stride * self.backbone.zoom
        grid = Window.whole(shape).in_cells(self.strides).shape
        limits = self._sizes(_WINDOW_SIDE // stride, 1), self._sizes(-(-_RIM // stride), 0)
        corners = (
            list(zip(*spans, strict=True))
            for spans in product(*map(_spans, grid, *limits, cells.slices))
        )
        return [CellWindow(Window(*ends[:2]), Window(*ends[2:])) for ends in corners]

    def extent(self, shape: Sizes, window: Window) -> Window:
        """Return the pixels that the features of a window depend on."""
        parts = self.parts(shape, self.cells(shape, window))
        return Window(parts[0].seen.start, parts[-1].seen.stop).in_pixels(self.strides)

    def read(self, picture: Picture, part: CellWindow) -> tuple[bytes, Callable[[], Array]]:
        """Return a key for the features of a part's used cells, and what returns them."""
        # A relit or mirrored copy shares the features of its original.
        original = replace(picture, lighting=None, is_mirrored=False)
        planes = self.intensities.read(original, part.seen.in_pixels(self.strides))
        colours = _to_colours(planes.reshape(-1, *planes.shape[-2:])).clip(0, 1)
        backbone, used = self.backbone, part.used.relative_to(part.seen.start)
        # Where the weights lie makes no difference.
        key = digest(replace(backbone, name="", revision=""), used, colours)

        def compute() -> Array:
            return backbone.run(colours).reshape(*part.seen.shape, -1)[used.slices].copy()

        return key, lambda: FEATURES.get(key, compute)


def is_small(shape: Sizes) -> bool:
    """Whether a picture would fit one window at twice its size."""
    return 2 * max(shape[-2:]) <= _WINDOW_SIDE


def _to_colours(planes: Array) -> Array:
    """Return three planes: the means of thirds of many, or one or two with their mean."""
    if len(planes) >= 3:
        return np.stack([third.mean(axis=0) for third in np.array_split(planes, 3)])
    return np.stack([planes[0], planes[-1], planes.mean(axis=0)])
