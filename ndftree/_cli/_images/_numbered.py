"""What the commands do with masks that number objects."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._image import predictor_of
from ..._object_metrics import TILE_SIDES
from ..._utils._progress import progress_bar
from ..._utils._sequences import Computed, index_labels, name_of, read_mask, spread
from ..._utils._typing import Array
from ..._utils._windows import tiles
from ...inspection._text import counted
from ...metrics import object_scores

_MOST_MASKS_TO_JUDGE = 4
_LEAST_NUMBERS = 8
# An object may be in pieces, where another hides its middle.
_MOST_REGIONS_PER_NUMBER = 1.5


def _sample(masks: Sequence[Any], ndim: int) -> list[Array]:
    """Return the middle tile of a few masks."""
    parts = []
    for index in spread(range(len(masks)), _MOST_MASKS_TO_JUDGE):
        mask = read_mask(masks, index, ndim)
        windows = list(tiles(mask.shape, TILE_SIDES[ndim]))
        parts.append(np.asarray(mask[windows[len(windows) // 2].slices]))
    return parts


def _count_regions(parts: Sequence[Array], ignore_label: int | None) -> tuple[int, int]:
    """Count each part's labels but 0, and their connected regions."""
    from skimage.measure import label

    n_labels = n_regions = 0
    for part in parts:
        values, codes = np.unique(part, return_inverse=True)
        is_used = (values != 0) & (values != ignore_label)
        n_labels += int(is_used.sum())
        n_regions += label(np.where(is_used[codes], codes + 1, 0).reshape(part.shape)).max()
    return n_labels, n_regions


def seem_numbered(masks: Sequence[Any], ignore_label: int | None, ndim: int) -> bool:
    """Whether there are many labels, and each fills about one region, as an object's does."""
    parts = _sample(masks, ndim)
    n_labels, n_regions = _count_regions(parts, ignore_label)
    are_many = n_labels >= _LEAST_NUMBERS * len(parts)
    return are_many and n_regions <= _MOST_REGIONS_PER_NUMBER * n_labels


def warn_unless_numbered(masks: Sequence[Any], ignore_label: int | None, ndim: int) -> None:
    parts = _sample(masks, ndim)
    n_labels, n_regions = _count_regions(parts, ignore_label)
    if n_regions > _MOST_REGIONS_PER_NUMBER * n_labels + 1:
        warnings.warn(
            f"The masks seem to hold classes: a value fills {n_regions / n_labels:.1f} separate "
            "regions on average, which count as one object. Give each object its own number.",
            stacklevel=1,
        )
    if all(((part != 0) & (part != ignore_label)).all() for part in parts):
        warnings.warn("The masks seem to lack a background, which is 0 or black.", stacklevel=1)


def describe_objects(
    masks: Sequence[Any], ignore_label: int | None, ndim: int
) -> tuple[str, int, list[list[str]]]:
    """Return what the masks hold, the number of ignored pixels, and lines with the details."""
    counts, sizes, n_pixels, n_ignored = [], list[int](), 0, 0
    for index in range(len(masks)):
        mask, found = read_mask(masks, index, ndim), Counter[Any]()
        for tile in tiles(mask.shape, TILE_SIDES[ndim]):
            values, codes = index_labels(mask[tile.slices], name_of(masks, index, "Mask"))
            found.update(dict(zip(values.tolist(), np.bincount(codes.ravel()), strict=True)))
        n_pixels += math.prod(mask.shape)
        n_ignored += found.pop(ignore_label, 0)
        del found[0]
        counts.append(len(found))
        sizes += found.values()
    lines = [["in a mask", _describe_spread(counts)]]
    if sizes:
        lines.append(["pixels in an object", _describe_spread(sizes)])
    lines.append(["covered", f"{sum(sizes) / n_pixels:.1%}"])
    if n_ignored:
        lines.append(["ignored", f"{n_ignored / n_pixels:.1%}"])
    return counted(len(sizes), "numbered object"), n_ignored, lines


def _describe_spread(values: Sequence[int]) -> str:
    return f"{min(values):,} to {max(values):,}, median {np.median(values):,.0f}"


def score_objects(model: Any, pairs: Any, label: int | None, is_quiet: bool) -> dict[str, Any]:
    n_images = len(pairs.X)
    with progress_bar("Scoring", n_images, not is_quiet) as report:
        results = predictor_of(model).find_each(pairs.X, [None] * n_images, label, report)
        predictions = Computed(lambda index: next(results), n_images)  # which are read in order
        found = object_scores(
            pairs.y, predictions, ignore_label=pairs.ignore_label, spatial_ndim=pairs.ndim
        )
    return {
        "object_f1": found.f1,
        "count_error": found.count_error,
        "true_objects": found.n_true,
        "predicted_objects": found.n_predicted,
        "matched_objects": found.n_matched,
        "images": n_images,
    }
