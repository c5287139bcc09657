"""Numbers the objects of a whole image, one block at a time.

The blocks are fixed, and each is split together with a halo. Parts that reach across a block's
side are joined afterwards. What is a speck, and whether objects are cut apart at all, is decided
from all the parts of their class.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, sparse

from ..._utils._sequences import spread
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._utils._windows import Window, tiles
from .._input._spacing import Spacing
from ._borders import BACKGROUND, INSIDE
from ._splitting import Parts, split

_PIXELS_PER_BLOCK = 2**22
# In pixels of the finest axis. An object that is longer may be cut otherwise at a block's side.
_HALOS = {2: 192, 3: 32}
_MOST_BLOCKS_FOR_BACKGROUND = 4
# Of the typical part's size.
_LEAST_SIZE_SHARE = 0.1
_LEAST_PIXELS = 4
_LEAST_MEAN_CHANCE = 0.65
# A part's size over that of the largest ball within it. A nucleus has about 1.5.
_LEAST_THINNESS = 5

_PART = np.dtype(
    [("place", "i4"), ("size", "i8"), ("first", "i8"), ("chance", "f8"), ("depth", "f4")]
)


class _Block(NamedTuple):
    window: Window
    # Its parts are numbered from 1.
    numbers: Array
    parts: Array
    # For each part: one that stands for its connected region.
    leaders: Array
    # The same numbers, for the ring of pixels around the window and with 0 within it.
    rim: tuple[Array, Array, Array]


def choose_background(chances: Any, classes: Array, spacing: Spacing) -> int:
    """Return the position of the class with the largest connected region. Label 0 counts double."""
    largest = np.zeros(len(classes))
    blocks = list(tiles(chances.shape[:-1], spacing.sides(_PIXELS_PER_BLOCK)))
    for block in spread(blocks, _MOST_BLOCKS_FOR_BACKGROUND):
        places = np.asarray(chances[block.slices]).argmax(axis=-1)
        for place in range(len(classes)):
            largest[place] += np.bincount(ndimage.label(places == place)[0].ravel())[1:].max(
                initial=0
            )
    return int(np.argmax(largest * np.where(classes == 0, 2, 1)))


def number_objects(
    chances: Any, places: Sequence[int] | None, spacing: Spacing, out: Any, n_threads: int
) -> Array:
    """Write each object's number, and return the position of each one's class.

    `chances` has a last axis of classes, of which `places` are wanted. None says that they are the
    classes of `_borders`. Objects are numbered class by class, and by their first pixels.
    """
    shape = chances.shape[:-1]
    windows = list(tiles(shape, spacing.sides(_PIXELS_PER_BLOCK)))

    def split_block(window: Window) -> _Block:
        return _split_block(chances, places, spacing, window)

    blocks, n_parts = [], 0
    for block in map_in_threads(split_block, windows, min(n_threads, len(windows))):
        out[block.window.slices] = np.where(block.numbers > 0, block.numbers + n_parts, 0)
        blocks.append((block._replace(numbers=np.empty(0)), n_parts))
        n_parts += len(block.parts)
    parts = np.concatenate([block.parts for block, _ in blocks])
    links, region_links = _link_parts(blocks, out)

    objects = _join(n_parts, links)
    if places is not None:
        is_thin = np.isin(parts["place"], _find_thin_classes(_add_up(parts, objects), spacing))
        is_same_class = np.equal(*parts["place"][region_links])
        region_links = region_links[:, is_same_class & is_thin[region_links[0]]]
        objects = _join(n_parts, np.hstack([links, region_links]))
    found = _add_up(parts, objects)
    kept = np.flatnonzero(~_are_specks(found))
    kept = kept[np.lexsort([found["first"][kept], found["place"][kept]])]
    numbers = np.zeros(len(found), np.int32)
    numbers[kept] = np.arange(1, len(kept) + 1)
    numbers = np.append(np.int32(0), numbers[objects])
    for window in windows:
        out[window.slices] = numbers[np.asarray(out[window.slices])]
    return found["place"][kept]


def _split_block(
    chances: Any, places: Sequence[int] | None, spacing: Spacing, window: Window
) -> _Block:
    shape = chances.shape[:-1]
    halo = tuple(math.ceil(_HALOS[spacing.ndim] / ratio) for ratio in spacing.ratios)
    outer = window.grown(halo).within(shape)
    values = np.asarray(chances[outer.slices], np.float32)
    numbers, regions = np.zeros((2, *outer.shape), np.int32)
    depths, own_chances = np.zeros((2, *outer.shape), np.float32)
    classes = np.zeros(outer.shape, np.int32)
    for place in [INSIDE] if places is None else places:
        if places is None:
            of_class, insides = 1 - values[..., BACKGROUND], values[..., INSIDE]
        else:
            others = np.delete(values, place, axis=-1).max(axis=-1, initial=0)
            of_class, insides = values[..., place] / (values[..., place] + others + 1e-12), None
        found: Parts = split(of_class, insides, spacing.ratios)
        is_new = (found.numbers > 0) & (numbers == 0)
        for whole, new in (numbers, found.numbers), (regions, found.regions):
            np.add(new, whole.max(), out=whole, where=is_new)
        for whole, new in (depths, found.depths), (own_chances, of_class), (classes, place):
            np.copyto(whole, new, where=is_new)

    inner = window.relative_to(outer.start).slices
    at = np.nonzero(numbers[inner])
    present, firsts, codes = np.unique(numbers[inner][at], return_index=True, return_inverse=True)
    parts = np.zeros(len(present), _PART)
    parts["place"], parts["size"] = classes[inner][at][firsts], np.bincount(codes)
    parts["first"] = np.ravel_multi_index(
        np.array(at)[:, firsts] + np.c_[list(window.start)], shape
    )
    parts["chance"] = np.bincount(codes, own_chances[inner][at])
    deepest = np.zeros(len(present), np.float32)
    np.maximum.at(deepest, codes, depths[inner][at])
    parts["depth"] = deepest
    own_regions, leaders, region_codes = np.unique(
        regions[inner][at][firsts], return_index=True, return_inverse=True
    )

    # Each pixel beside the window names the part, and the region, that it continues.
    to_part, to_leader = (
        np.zeros(numbers.max() + 1, np.int32),
        np.zeros(regions.max() + 1, np.int32),
    )
    to_part[present], to_leader[own_regions] = np.arange(len(present)) + 1, leaders + 1
    ring = _ring_around(window, shape).relative_to(outer.start).slices
    is_beside = np.zeros(outer.shape, bool)
    is_beside[ring] = regions[ring] > 0
    is_beside[inner] = False
    beside = np.flatnonzero(is_beside[ring])
    rim = beside, to_part[numbers[ring].flat[beside]], to_leader[regions[ring].flat[beside]]
    return _Block(window, to_part[numbers[inner]], parts, leaders[region_codes], rim)


def _ring_around(window: Window, shape: Sequence[int]) -> Window:
    return window.grown((1,) * len(shape)).within(shape)


def _link_parts(blocks: list[tuple[_Block, int]], out: Any) -> tuple[Array, Array]:
    """Return the pairs of parts that are one, and those that share a connected region."""
    links, region_links = [np.empty((2, 0), np.int64)], []
    for block, start in blocks:
        region_links.append(np.array([np.arange(len(block.parts)), block.leaders]) + start)
        beside, *continued = block.rim
        if not len(beside):
            continue
        others = np.asarray(out[_ring_around(block.window, out.shape).slices]).flat[beside]
        for found, numbers in zip((links, region_links), continued, strict=True):
            is_pair = (numbers > 0) & (others > 0)
            found.append(np.unique([numbers[is_pair] + start, others[is_pair]], axis=1) - 1)
    return np.hstack(links), np.hstack(region_links)


def _join(n_parts: int, links: Array) -> Array:
    """Return each part's object."""
    ends = tuple(links.astype(np.int32))  # as SciPy 1.11 needs
    graph = sparse.coo_array((np.ones(links.shape[1], bool), ends), (n_parts, n_parts))
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def _add_up(parts: Array, objects: Array) -> Array:
    found = parts[np.unique(objects, return_index=True)[1]]
    for name in "size", "chance":
        found[name] = np.bincount(objects, parts[name])
    np.minimum.at(found["first"], objects, parts["first"])
    np.maximum.at(found["depth"], objects, parts["depth"])
    return found


def _typical(values: Array, sizes: Array) -> float:
    """Return the median over the pixels, so that specks hardly count."""
    order = np.argsort(values)
    return float(values[order[np.searchsorted(sizes[order].cumsum(), sizes.sum() / 2)]])


def _find_thin_classes(found: Array, spacing: Spacing) -> list[int]:
    """Return the classes whose parts are long and narrow, as those of vessels are."""
    unit_ball = math.pi if spacing.ndim == 2 else 4 * math.pi / 3
    thinness = (
        found["size"] * math.prod(spacing.ratios) / (unit_ball * found["depth"] ** spacing.ndim)
    )
    members = {place: found["place"] == place for place in np.unique(found["place"]).tolist()}
    return [
        place
        for place, rows in members.items()
        if _typical(thinness[rows], found["size"][rows]) >= _LEAST_THINNESS
    ]


def _are_specks(found: Array) -> Array:
    sizes = found["size"]
    are_specks: Array = (sizes < _LEAST_PIXELS) | (found["chance"] < _LEAST_MEAN_CHANCE * sizes)
    for place in np.unique(found["place"][~are_specks]):
        rows = (found["place"] == place) & ~are_specks
        are_specks[rows] = sizes[rows] < _LEAST_SIZE_SHARE * _typical(sizes[rows], sizes[rows])
    return are_specks
