"""Finds and measures the connected objects of a mask, a slab at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, sparse

from ..._utils._typing import Array
from ..._utils._windows import tiles

_PIXELS_PER_SLAB = 2**23


class Objects(NamedTuple):
    """Arrays with an entry or a column for each object, by class and then by first pixel."""

    labels: Array
    sizes: Array
    # A row for each axis, in pixels.
    centroids: Array
    # A row for each channel.
    intensities: Array


def _number_parts(labels: Array, classes: Array) -> tuple[Array, Array]:
    """Return each pixel's connected part, and each part's position among the classes."""
    parts, counts = np.full(labels.shape, -1, np.int32), list[int]()
    for label in classes:
        numbers, count = ndimage.label(is_class := labels == label)
        np.add(numbers, sum(counts) - 1, out=parts, where=is_class)
        counts.append(count)
    return parts, np.repeat(np.arange(len(classes)), counts)


def measure_objects(mask: Any, image: Any, classes: Array) -> Objects:
    """Measure each class's objects, whose pixels share sides, or whose voxels share faces."""
    _, *others = shape = mask.shape
    kinds, sums, links = [], [], [np.empty((2, 0), np.int64)]
    n_parts, last_labels, last_parts = 0, None, np.empty(0)
    for slab in tiles(shape, (max(_PIXELS_PER_SLAB // math.prod(others), 1), *others)):
        labels = np.asarray(mask[slab.slices])
        parts, part_kinds = _number_parts(labels, classes)
        values = np.reshape(image[slab.slices], (*slab.shape, -1))
        terms: list[Any] = [1, *np.ogrid[slab.slices], *np.moveaxis(values, -1, 0)]
        weights = (np.broadcast_to(term, slab.shape).ravel() for term in terms)
        sums.append([np.bincount(parts.ravel(), term) for term in weights])
        first, last = (parts[at].astype(np.int64) + n_parts for at in (0, -1))
        if last_labels is not None:
            is_joined = last_labels == labels[0]
            pairs = np.unique(last_parts[is_joined] << 31 | first[is_joined] - n_parts)
            links.append(np.array([pairs >> 31, (pairs & 2**31 - 1) + n_parts]))
        kinds.append(part_kinds)
        n_parts, last_labels, last_parts = n_parts + len(part_kinds), labels[-1], last

    ends = np.hstack(links).astype(np.int32)  # as SciPy 1.11 needs
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (n_parts, n_parts))
    _, objects = sparse.csgraph.connected_components(graph, directed=False)
    kind = np.concatenate(kinds)[np.unique(objects, return_index=True)[1]]
    order = np.argsort(kind, kind="stable")
    sizes, *totals = (np.bincount(objects, row)[order] for row in np.hstack(sums))
    means = np.divide(totals, sizes)
    return Objects(classes[kind[order]], sizes.astype(np.int64), *np.split(means, [len(shape)]))
