"""Counts and checks the labels in the training masks."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._utils._sequences import index_labels, name_of, read_mask, spread
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, tiles
from .._input._pictures import Lighting

_USUAL_MOST_CLASSES = 100
_LEAST_BLENDED_LABELS = 4
_DENSE_SHARE = 0.5
_MOST_PATCHES_TO_JUDGE = 8


class Patch(NamedTuple):
    """A tile of a training image that has labelled pixels."""

    image: int
    window: Window
    is_mirrored: bool = False
    lighting: Lighting | None = None


@dataclass(frozen=True)
class ClassCounts:
    classes: Array
    patches: list[Patch]
    # The pixels of each class (column) in each patch (row).
    counts: Array
    # Whether the labels cover their images, as strokes do not.
    is_dense: bool

    @property
    def images(self) -> list[int]:
        return sorted({patch.image for patch in self.patches})

    @property
    def totals(self) -> Array:
        return self.counts.sum(axis=0)

    def windows_to_sample(self, image: int) -> list[Window]:
        """Return some labelled parts of a volume, or for a flat image [], which means all."""
        if len(self.patches[0].window.shape) == 2:
            return []
        windows = sorted({patch.window for patch in self.patches if patch.image == image})
        return spread(windows, _MOST_PATCHES_TO_JUDGE) if windows else [Window.whole((1, 1, 1))]

    def window_of_labels(self, mask: Any, within: Window) -> Window:
        """Return the smallest window that holds all the labelled pixels of a part of a mask."""
        labelled = np.argwhere(np.isin(mask[within.slices], self.classes))
        return Window.around(labelled.T).moved(within.start)

    def select(self, chosen: Sequence[int]) -> "ClassCounts":
        patches = [self.patches[i] for i in chosen]
        return replace(self, patches=patches, counts=self.counts[list(chosen)])

    def with_copies(self, count: int, change: Callable[[Patch], Patch]) -> "ClassCounts":
        """Follow each patch by some changed copies of it."""
        patches = [
            change(patch) if n else patch for patch in self.patches for n in range(count + 1)
        ]
        return replace(self, patches=patches, counts=np.repeat(self.counts, count + 1, axis=0))


def count_classes(
    masks: Sequence[Any], ignore_label: int | None, max_classes: int | None, sides: Sizes
) -> ClassCounts:
    patches: list[Patch] = []
    by_patch, dtypes, areas = [], set(), {}
    totals: Counter[Any] = Counter()
    inner: Counter[Any] = Counter()
    for index in range(len(masks)):
        mask, name = read_mask(masks, index, len(sides)), name_of(masks, index, "Mask")
        dtypes.add(mask.dtype)
        for window in tiles(mask.shape, sides):
            values, codes = index_labels(mask[window.slices], name)
            is_used = np.array([value != ignore_label for value in values.tolist()])
            if not is_used.any():
                continue
            labels, counts = values[is_used].tolist(), np.bincount(codes.ravel())[is_used].tolist()
            by_patch.append(dict(zip(labels, counts, strict=True)))
            totals.update(by_patch[-1])
            _check_class_count(len(totals), max_classes, name)
            inner.update(dict(zip(labels, _count_inner(codes, is_used).tolist(), strict=True)))
            patches.append(Patch(index, window))
            areas[index] = math.prod(mask.shape)
    if not patches:
        raise ValueError(f"The masks have no labelled pixel: ignore_label is {ignore_label}.")
    if max_classes is None:
        _refuse_blended_edges(totals, inner)

    classes = np.array(sorted(totals), np.result_type(*dtypes).newbyteorder("="))
    is_dense = totals.total() >= _DENSE_SHARE * sum(areas.values())
    table = np.array([[found.get(label, 0) for label in classes.tolist()] for found in by_patch])
    return ClassCounts(classes, patches, table, is_dense)


def _check_class_count(count: int, max_classes: int | None, name: str) -> None:
    limit = max_classes or _USUAL_MOST_CLASSES
    if count > limit:
        raise ValueError(
            f"{name} brings the number of labels to {count}, which is over {limit}. If it numbers "
            "objects, set instances=True. Was it saved as a JPEG? If these are classes, raise "
            "max_classes."
        )


def _count_inner(codes: Array, is_used: Array) -> Array:
    """Count each label's pixels that meet no other label to their right or below."""
    here, is_free = codes[..., :-1, :-1], ~is_used[codes]
    is_inner = (here == codes[..., 1:, :-1]) | is_free[..., 1:, :-1]
    is_inner &= (here == codes[..., :-1, 1:]) | is_free[..., :-1, 1:]
    return np.bincount(here[is_inner], minlength=len(is_used))[is_used]


def _refuse_blended_edges(totals: Counter[Any], inner: Counter[Any]) -> None:
    rims = sorted(label for label, total in totals.items() if inner[label] <= total / 10)
    solid = totals.keys() - rims
    has_regions = inner.total() > totals.total() / 3 and len(solid) > 1
    if has_regions and len(rims) >= max(_LEAST_BLENDED_LABELS, len(solid)):
        raise ValueError(
            f"The masks seem to have blended edges: {len(rims)} labels, such as {rims[0]} and "
            f"{rims[-1]}, fill no region. Were they resized smoothly, or saved as JPEG? If these "
            "are classes, set max_classes."
        )
