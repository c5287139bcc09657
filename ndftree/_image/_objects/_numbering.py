"""Numbers the objects of a whole image, one block at a time.

The blocks are fixed, and each is split together with a halo. Parts that reach across a block's
side are joined afterwards. What is a speck, and whether objects are cut apart at all, is decided
from all the objects of their class.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._utils._windows import Window, tiles
from .._input._spacing import Spacing
from ._borders import BACKGROUND, CORE, estimate_depths
from ._splitting import Parts, connect, measure_thinness, split_by_layers, split_by_shape

_PIXELS_PER_BLOCK = 2**22
# In pixels of the finest axis. An object that is longer may be cut otherwise at a block's side.
_HALOS = {2: 192, 3: 32}
# Of the typical object's size.
_LEAST_SIZE_SHARE = 0.1
_LEAST_PIXELS, _LEAST_PIXELS_IF_THIN = 4, 20
_LEAST_MEAN_CHANCE = 0.7
# A class is thin if its connected regions are, and also their parts. The parts of a sheet of cells
# are round, and a clump of nuclei is a compact region.
_LEAST_THINNESS_OF_REGIONS, _LEAST_THINNESS_OF_PARTS = 10, 2.5

_PART = np.dtype(
    [
        ("place", "i4"),  # of its class
        ("size", "i8"),
        ("first", "i8"),  # pixel
        ("chance", "f8"),  # in all
        ("depth", "f4"),  # the greatest
        ("thinness", "f4"),  # of its connected region
    ]
)


class _Block(NamedTuple):
    # Its parts are numbered from 1.
    numbers: Array
    parts: Array
    # The pixels beside the block that continue a part, as places in `_with_rim`, and those parts.
    rim: tuple[Array, Array]


@dataclass(frozen=True)
class Numberer:
    """`chances` has a last axis of classes, and is read a block at a time."""

    chances: Any
    spacing: Spacing
    n_threads: int

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self.chances.shape[:-1])

    @property
    def _windows(self) -> list[Window]:
        return list(tiles(self._shape, self.spacing.sides(_PIXELS_PER_BLOCK)))

    def number(self, places: Sequence[int] | None, out: Any) -> Array:
        """Write each object's number, and return the position of each one's class.

        `places` are the wanted classes, or None if they are those of `_borders`. Objects are
        numbered class by class, and by their first pixels.
        """
        objects, found = self._write_parts(places, (), out)
        thin = [] if places is None else _find_thin_classes(found, self.spacing)
        if thin:
            objects, found = self._write_parts(places, thin, out)
        kept = np.flatnonzero(~_are_specks(found, thin))
        kept = kept[np.lexsort([found["first"][kept], found["place"][kept]])]
        numbers = np.zeros(len(found), np.int32)
        numbers[kept] = np.arange(1, len(kept) + 1)
        numbers = np.append(np.int32(0), numbers[objects])
        for window in self._windows:
            out[window.slices] = numbers[np.asarray(out[window.slices], np.intp)]
        return found["place"][kept]

    def _write_parts(
        self, places: Sequence[int] | None, thin: Collection[int], out: Any
    ) -> tuple[Array, Array]:
        """Write each part's number. Return the object of each, and the objects as `_PART`s."""
        windows, parts, rims, n_parts = self._windows, [], [], 0
        blocks = map_in_threads(
            lambda window: self._split_block(window, places, thin),
            windows,
            min(self.n_threads, len(windows)),
        )
        for window, (numbers, new_parts, (beside, continued)) in zip(windows, blocks, strict=True):
            out[window.slices] = np.where(numbers > 0, numbers + n_parts, 0)
            parts.append(new_parts)
            rims.append((window, beside, continued + n_parts))
            n_parts += len(new_parts)

        links = [np.empty((2, 0), np.int32)]
        for window, beside, continued in rims:
            if len(beside):
                others = np.asarray(out[self._with_rim(window).slices], np.int32).flat[beside]
                links.append(np.unique(np.array([continued, others])[:, others > 0], axis=1) - 1)
        ends = np.hstack(links).astype(np.int32)  # as SciPy 1.11 needs
        graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n_parts, n_parts))
        objects = sparse.csgraph.connected_components(graph, directed=False)[1]
        return objects, _add_up(np.concatenate(parts), objects)

    def _with_rim(self, window: Window) -> Window:
        return window.grown((1,) * self.spacing.ndim).within(self._shape)

    def _split_block(
        self, window: Window, places: Sequence[int] | None, thin: Collection[int]
    ) -> _Block:
        halo = tuple(math.ceil(_HALOS[self.spacing.ndim] / ratio) for ratio in self.spacing.ratios)
        outer = window.grown(halo).within(self._shape)
        values = np.asarray(self.chances[outer.slices], np.float32)
        inner = window.relative_to(outer.start).slices
        numbers, n_numbers, pixels = np.zeros(outer.shape, np.int32), 0, []
        for place in [CORE] if places is None else places:
            chances, found = self._split_class(values, None if places is None else place, thin)
            is_new = (found.numbers > 0) & (numbers == 0)
            np.add(found.numbers, n_numbers, out=numbers, where=is_new)
            n_numbers += int(found.numbers.max())
            at = np.nonzero(is_new[inner])
            each = np.empty(len(at[0]), _PART)
            each["place"], each["size"], each["chance"] = place, 1, chances[inner][at]
            each["first"] = np.ravel_multi_index(np.add(at, np.c_[list(window.start)]), self._shape)
            for name, measured in ("depth", found.depths), ("thinness", found.thinness):
                each[name] = np.broadcast_to(measured, outer.shape)[inner][at]
            pixels.append((each, numbers[inner][at]))
        each, owners = map(np.concatenate, zip(*pixels, strict=True))
        present, codes = np.unique(owners, return_inverse=True)

        renumbered = np.zeros(n_numbers + 1, np.int32)
        renumbered[present] = np.arange(len(present)) + 1
        rim = self._with_rim(window)
        around = renumbered[numbers[rim.relative_to(outer.start).slices]]
        own = around[window.relative_to(rim.start).slices].copy()
        around[window.relative_to(rim.start).slices] = 0
        beside = np.flatnonzero(around)
        return _Block(own, _add_up(each, codes), (beside, around.flat[beside]))

    def _split_class(
        self, values: Array, place: int | None, thin: Collection[int]
    ) -> tuple[Array, Parts]:
        """Return each pixel's chance of belonging to an object, and the parts."""
        if place is None:
            chances = 1 - values[..., BACKGROUND]
            return chances, split_by_layers(chances, estimate_depths(values), self.spacing.ratios)
        # Against the strongest rival alone, so that one half means the likeliest class.
        rivals = np.delete(values, place, axis=-1).max(axis=-1, initial=0)
        chances = values[..., place] / (values[..., place] + rivals + 1e-12)
        if place in thin:
            return chances, connect(chances)
        return chances, split_by_shape(chances, self.spacing.ratios)


def _add_up(parts: Array, objects: Array) -> Array:
    found = parts[np.unique(objects, return_index=True)[1]]
    for name in "size", "chance":
        found[name] = np.bincount(objects, parts[name])
    for name, reduce in ("first", np.minimum), ("depth", np.maximum):
        extremes = found[name].copy()  # `at` is slow on a field
        reduce.at(extremes, objects, parts[name].copy())
        found[name] = extremes
    return found


def _typical(values: Array, weights: Array) -> float:
    """Return the weighted median."""
    order = np.argsort(values)
    return float(values[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]])


def _find_thin_classes(found: Array, spacing: Spacing) -> list[int]:
    """Return the classes whose things are long and narrow, as vessels are."""
    thin = []
    for place in np.unique(found["place"]).tolist():
        parts = found[found["place"] == place]
        of_parts = measure_thinness(parts["size"], parts["depth"], spacing.ratios)
        if (
            _typical(parts["thinness"], parts["size"]) >= _LEAST_THINNESS_OF_REGIONS
            and _typical(of_parts, parts["size"]) >= _LEAST_THINNESS_OF_PARTS
        ):
            thin.append(place)
    return thin


def _are_specks(found: Array, thin: Sequence[int]) -> Array:
    """Mark the small objects and the doubtful ones. A thin class has no typical size."""
    are_specks = np.zeros(len(found), bool)
    for place in np.unique(found["place"]).tolist():
        rows = found["place"] == place
        sizes, chances = found["size"][rows], found["chance"][rows] / found["size"][rows]
        if place in thin:
            are_specks[rows] = sizes < _LEAST_PIXELS_IF_THIN
            continue
        is_sure = chances >= _LEAST_MEAN_CHANCE
        # By their widths, so that neither many specks nor one large blot decide.
        least = _LEAST_SIZE_SHARE * _typical(sizes, np.sqrt(sizes) * is_sure)
        are_specks[rows] = ~is_sure | (sizes < max(least, _LEAST_PIXELS))
    return are_specks
