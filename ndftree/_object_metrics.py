"""Measures numbered objects, and compares them with true ones."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import ndimage

from ._utils._parameters import LABEL, NONE, check_parameters, integer
from ._utils._sequences import (
    as_array,
    as_sequence,
    check_same_length,
    index_labels,
    name_of,
    read_mask,
)
from ._utils._typing import Array, Images
from ._utils._windows import Window, tiles

TILE_SIDES = {2: (2048, 2048), 3: (64, 256, 256)}


def measure_objects(
    objects: Any, image: Any = None, *, spacing: Sequence[float] | None = None
) -> dict[str, Array]:
    """Return the columns of a table with a row for each numbered object.

    Parameters
    ----------
    objects : array of shape (Y, X) or (Z, Y, X)
        0, or an object's number, as ``predict_objects`` gives. It is read tile by tile.
    image : array, default=None
        Of the same shape, perhaps with a last axis of channels.
    spacing : sequence of float, default=None
        A pixel's size along each axis. None is what the image's file states, or else 1.

    Returns
    -------
    columns : dict of ndarray
        ``object``; ``pixels`` and ``area``, or ``voxels`` and ``volume``; ``centroid_y`` and the
        like; ``major_axis`` and ``minor_axis``, of the ellipse with the object's moments; in a flat
        image ``perimeter`` and ``solidity``; ``touches_edge``; and with an image
        ``mean_intensity``, ``std_intensity`` and ``max_intensity``, which end in a channel's number
        if it has several. Oblong pixels give no perimeter, but NaN.

    Examples
    --------
    >>> import numpy as np
    >>> measure_objects(np.array([[1, 1, 0, 2], [1, 1, 0, 0]]), spacing=(0.5, 0.5))["area"]
    array([1.  , 0.25])
    """
    objects = as_array(objects, "objects")
    _refuse_booleans([objects], "objects")
    image, ndim = None if image is None else as_array(image, "image"), objects.ndim
    if ndim not in TILE_SIDES or (image is not None and image.shape[:ndim] != objects.shape):
        raise ValueError(
            f"objects must have two or three axes, and image the same ones, but their shapes are "
            f"{objects.shape} and {getattr(image, 'shape', None)}."
        )
    stated = getattr(image, "spacing", None) if spacing is None else spacing
    sizes = np.ones(ndim) if stated is None else np.array(stated, float)
    if sizes.shape != (ndim,) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise ValueError(f"spacing needs a positive number for each of {ndim} axes: {stated}.")

    numbers, boxes = _find_boxes(objects)
    counts, centres, covariances, intensities = _add_up(objects, image, numbers, boxes[:, 0])
    variances = np.linalg.eigvalsh(covariances * np.outer(sizes, sizes)).clip(0)
    axes = 2 * np.sqrt((ndim + 2) * variances)
    return {
        "object": numbers,
        "pixels" if ndim == 2 else "voxels": counts,
        "area" if ndim == 2 else "volume": counts * sizes.prod(),
        **{f"centroid_{a}": at for a, at in zip("zyx"[-ndim:], (centres * sizes).T, strict=True)},
        "major_axis": axes[:, -1],
        "minor_axis": axes[:, 0],
        **(_measure_outlines(objects, numbers, boxes, sizes) if ndim == 2 else {}),
        "touches_edge": ((boxes[:, 0] == 0) | (boxes[:, 1] == objects.shape)).any(axis=1),
        **intensities,
    }


def _find_boxes(objects: Any) -> tuple[Array, Array]:
    """Return the numbers that occur, and the start and the stop of each one's box."""
    found: dict[int, list[Window]] = {}
    for tile in tiles(objects.shape, TILE_SIDES[objects.ndim]):
        numbers, codes = index_labels(objects[tile.slices], "objects")
        if numbers[0] < 0:
            raise ValueError(f"objects holds {numbers[0]}, but no number may be negative.")
        boxes = ndimage.find_objects(codes.astype(np.intp) + 1)
        for number, box in zip(numbers.tolist(), boxes, strict=True):
            if number:
                window = Window(tuple(s.start for s in box), tuple(s.stop for s in box))
                found.setdefault(number, []).append(window.moved(tile.start))
    corners = [np.array(found[number]) for number in sorted(found)]
    ends = [[parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)] for parts in corners]
    return np.array(sorted(found), np.int64), np.reshape(ends, (-1, 2, objects.ndim)).astype(int)


def _add_up(
    objects: Any, image: Any, numbers: Array, starts: Array
) -> tuple[Array, Array, Array, dict[str, Array]]:
    """Return the objects' sizes, centroids and covariances, and the columns of intensities."""
    n, ndim = len(numbers), objects.ndim
    n_channels = 0 if image is None else math.prod(image.shape[ndim:])
    counts, firsts, seconds = np.zeros(n, np.int64), np.zeros((n, ndim)), np.zeros((n, ndim, ndim))
    levels, totals, squares = np.zeros((3, n_channels, n))
    peaks = np.full((n_channels, n), -np.inf)
    for tile in tiles(objects.shape, TILE_SIDES[ndim]):
        block = np.asarray(objects[tile.slices])
        places = np.nonzero(block)
        rows = np.searchsorted(numbers, block[places].astype(np.int64))
        is_new = counts[rows] == 0
        # From the box's corner, and from one of the object's values, so that squares keep digits.
        steps = np.transpose(places) + tile.start - starts[rows]
        counts += np.bincount(rows, minlength=n)
        for axis in range(ndim):
            firsts[:, axis] += np.bincount(rows, steps[:, axis], n)
        for a, b in combinations_with_replacement(range(ndim), 2):
            seconds[:, b, a] += np.bincount(rows, steps[:, a] * steps[:, b], n)
        if image is not None and len(rows):
            values = np.reshape(image[tile.slices], (*tile.shape, -1))[places].astype(np.float64)
            levels[:, rows[is_new]] = values[is_new].T
            for channel, column in enumerate(values.T):
                rises = column - levels[channel, rows]
                totals[channel] += np.bincount(rows, rises, n)
                squares[channel] += np.bincount(rows, rises**2, n)
                with np.errstate(invalid="ignore"):  # a NaN is passed on
                    np.maximum.at(peaks[channel], rows, column)

    centres, means = firsts / counts[:, None], totals / counts
    covariances = seconds / counts[:, None, None] - centres[:, :, None] * centres[:, None]
    deviations = np.sqrt((squares / counts - means**2).clip(0))
    figures = {"mean": levels + means, "std": deviations, "max": peaks}
    intensities = {
        f"{name}_intensity" + (f"_{channel}" if n_channels > 1 else ""): column
        for name, columns in figures.items()
        for channel, column in enumerate(columns)
    }
    return counts, centres + starts, covariances, intensities


def _measure_outlines(objects: Any, numbers: Array, boxes: Array, sizes: Array) -> dict[str, Array]:
    from skimage.measure import perimeter_crofton
    from skimage.morphology import convex_hull_image

    perimeters, solidities = np.zeros((2, len(numbers)))
    for row, (number, (start, stop)) in enumerate(zip(numbers, boxes.tolist(), strict=True)):
        is_own = np.asarray(objects[Window(start, stop).slices]) == number
        perimeters[row] = perimeter_crofton(is_own)
        solidities[row] = is_own.sum() / convex_hull_image(is_own).sum()
    # Crofton's formula takes square pixels.
    side = sizes[0] if math.isclose(*sizes, rel_tol=0.01) else math.nan
    return {"perimeter": perimeters * side, "solidity": solidities}


@dataclass(frozen=True)
class ObjectScores:
    """How well predicted objects match true ones. A pair matches if it shares over half its union.

    Attributes
    ----------
    n_true, n_predicted, n_matched : int
        In all the images together.
    count_error : float
        The mean over the images of the error in the count, as a share of the true count.
    """

    n_true: int
    n_predicted: int
    n_matched: int
    count_error: float

    @property
    def f1(self) -> float:
        """Twice the matches, over the true and the predicted objects together. 1 without any."""
        n_objects = self.n_true + self.n_predicted
        return 2 * self.n_matched / n_objects if n_objects else 1.0


def object_scores(
    masks: Images, predictions: Images, *, ignore_label: int | None = None, spatial_ndim: int = 2
) -> ObjectScores:
    """Compare images of numbered objects with true ones.

    Parameters
    ----------
    masks, predictions : array of shape (height, width), or a sequence of them
        0 for the background, and a number for each object.
    ignore_label : int, default=None
        Pixels with this true label do not count, nor does an object that lies mostly on those.
    spatial_ndim : {2, 3}, default=2

    Examples
    --------
    >>> import numpy as np
    >>> object_scores(np.array([[1, 1, 2, 2, 0, 3]]), np.array([[5, 5, 5, 5, 0, 7]])).f1
    0.4
    """
    _refuse_booleans(masks, "masks")
    _refuse_booleans(predictions, "predictions")
    overlaps = count_overlaps(masks, predictions, ignore_label, spatial_ndim)
    counts = [_match(of_image, ignore_label) for of_image in overlaps]
    n_true, n_predicted, n_matched = np.transpose(counts)
    error = float(np.mean(np.abs(n_predicted - n_true) / np.maximum(n_true, 1)))
    return ObjectScores(int(n_true.sum()), int(n_predicted.sum()), int(n_matched.sum()), error)


def _refuse_booleans(images: Images, name: str) -> None:
    arrays = images if isinstance(images, list | tuple) else [images]
    if any(getattr(array, "dtype", None) == np.bool_ for array in arrays):
        raise ValueError(
            f"{name} must give each object a number, but booleans would make them all one. "
            "Number them with predict_objects, or with scipy.ndimage.label."
        )


def count_overlaps(
    masks: Images, predictions: Images, ignore_label: int | None, ndim: int
) -> Iterator[Counter[tuple[Any, Any]]]:
    """Yield for each image the number of pixels that have each true and predicted label."""
    check_parameters({"ignore_label": ignore_label}, {"ignore_label": [NONE, LABEL]})
    check_parameters({"spatial_ndim": ndim}, {"spatial_ndim": [integer(2, 3)]})
    masks, predictions = as_sequence(masks, "masks"), as_sequence(predictions, "predictions")
    check_same_length(masks, predictions, "masks and predictions")
    for index in range(len(masks)):
        mask, name = read_mask(masks, index, ndim), name_of(masks, index, "Mask")
        prediction = read_mask(predictions, index, ndim, "Prediction")
        if mask.shape != prediction.shape:
            raise ValueError(
                f"{name} has shape {mask.shape}, but its prediction {prediction.shape}."
            )
        overlaps: Counter[tuple[Any, Any]] = Counter()
        for tile in tiles(mask.shape, TILE_SIDES[ndim]):
            true, rows = index_labels(mask[tile.slices], name)
            said, columns = index_labels(prediction[tile.slices], f"The prediction for {name}")
            keys, sizes = np.unique(rows.astype(np.int64) * len(said) + columns, return_counts=True)
            pairs = zip(
                true[keys // len(said)].tolist(), said[keys % len(said)].tolist(), strict=True
            )
            overlaps.update(dict(zip(pairs, sizes.tolist(), strict=True)))
        yield overlaps


def _match(overlaps: Counter[tuple[Any, Any]], ignore_label: int | None) -> tuple[int, int, int]:
    """Count the true, predicted and matched objects, given the pixels of each pair of numbers."""
    true_sizes: Counter[Any] = Counter()
    sizes: Counter[int] = Counter()
    for (true, said), size in overlaps.items():
        if true != ignore_label:
            true_sizes[true] += size
            sizes[said] += size
    objects = {said for said in sizes if said and sizes[said] >= overlaps[ignore_label, said]}
    n_matched = sum(
        3 * size > true_sizes[true] + sizes[said]
        for (true, said), size in overlaps.items()
        if true not in (0, ignore_label) and said in objects
    )
    return len(true_sizes.keys() - {0}), len(objects), n_matched
