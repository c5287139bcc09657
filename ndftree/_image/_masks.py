"""Counts the labels in the training masks, and draws pixels from them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._sequences import Window, index_labels, name_of, read_mask, tiles
from .._typing import Array
from ._pictures import Intensities, Lighting, Picture, read_picture

_USUAL_MOST_CLASSES = 100
_LEAST_BLENDED_LABELS = 4


class Patch(NamedTuple):
    """A tile of a training image that has labelled pixels."""

    image: int
    window: Window
    is_mirrored: bool = False
    lighting: Lighting | None = None


@dataclass(frozen=True)
class Census:
    classes: Array
    patches: list[Patch]
    # The pixels of each class (column) in each patch (row).
    counts: Array

    @property
    def images(self) -> list[int]:
        return sorted({patch.image for patch in self.patches})

    def select(self, chosen: Sequence[int]) -> "Census":
        return Census(self.classes, [self.patches[i] for i in chosen], self.counts[list(chosen)])

    def with_mirror_images(self) -> "Census":
        patches = [
            patch._replace(is_mirrored=way) for patch in self.patches for way in (False, True)
        ]
        return Census(self.classes, patches, np.repeat(self.counts, 2, axis=0))


def take_census(
    masks: Sequence[Any], ignore_label: int | None, max_classes: int | None, tile_side: int
) -> Census:
    patches: list[Patch] = []
    entries, dtypes = [], set()
    totals: Counter[Any] = Counter()
    inner: Counter[Any] = Counter()
    for index in range(len(masks)):
        mask, name = read_mask(masks, index), name_of(masks, index, "Mask")
        dtypes.add(mask.dtype)
        for window in tiles(mask.shape, tile_side):
            values, codes = index_labels(mask[window.slices], name)
            is_used = np.array([value != ignore_label for value in values.tolist()])
            if not is_used.any():
                continue
            labels, counts = values[is_used].tolist(), np.bincount(codes.ravel())[is_used].tolist()
            totals.update(dict(zip(labels, counts, strict=True)))
            _check_class_count(len(totals), max_classes, name)
            inner.update(dict(zip(labels, _count_inner(codes, is_used).tolist(), strict=True)))
            entries += [
                (count, len(patches), label) for label, count in zip(labels, counts, strict=True)
            ]
            patches.append(Patch(index, window))
    if not patches:
        raise ValueError(f"The masks have no labelled pixel: ignore_label is {ignore_label}.")
    if max_classes is None:
        _refuse_blended_edges(totals, inner)

    classes = np.array(sorted(totals), np.result_type(*dtypes).newbyteorder("="))
    counts, rows, labels = map(list, zip(*entries, strict=True))
    columns = np.searchsorted(classes, np.array(labels, classes.dtype))
    return Census(classes, patches, sparse.coo_array((counts, (rows, columns))).toarray())


def _check_class_count(count: int, max_classes: int | None, name: str) -> None:
    limit = max_classes or _USUAL_MOST_CLASSES
    if count > limit:
        raise ValueError(
            f"{name} brings the number of labels to {count}, which is over {limit}. Does it number "
            "objects, or was it saved as a JPEG? If these are classes, raise max_classes."
        )


def _count_inner(codes: Array, is_used: Array) -> Array:
    """Count each label's pixels that meet no other label to their right or below."""
    own, is_free = codes[:-1, :-1], ~is_used[codes]
    is_inner = ((own == codes[1:, :-1]) | is_free[1:, :-1]) & (
        (own == codes[:-1, 1:]) | is_free[:-1, 1:]
    )
    return np.bincount(own[is_inner], minlength=len(is_used))[is_used]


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


def class_shares(totals: Array, balance: float) -> Array:
    """Each class's share of the training weight. A balance of 1 makes them equal."""
    shares = np.where(totals > 0, totals.astype(np.float64) ** (1 - balance), 0)
    return shares / shares.sum()


def draw_quotas(census: Census, n_pixels: int, balance: float, rng: np.random.Generator) -> Array:
    """Return how many pixels of each class to take from each patch."""
    totals = census.counts.sum(axis=0)
    shares, quotas = class_shares(totals, balance), totals.copy()
    # What a small class cannot supply goes to the larger ones.
    for c in sorted(np.flatnonzero(totals), key=lambda c: totals[c]):
        quotas[c] = min(totals[c], max(1, round(n_pixels * shares[c] / shares.sum())))
        n_pixels, shares[c] = n_pixels - int(quotas[c]), 0
    drawn = np.zeros_like(census.counts)
    for c in np.flatnonzero(totals):
        steps = np.cumsum(census.counts[:, c]).astype(object) * int(quotas[c])
        drawn[:, c] = np.diff((steps + int(rng.integers(totals[c]))) // int(totals[c]), prepend=0)
    return drawn


class Drawn(NamedTuple):
    """Pixels drawn from one patch, which are the training samples from `start` on."""

    image: int
    picture: Picture
    rows: Array
    columns: Array
    labels: Array
    start: int


@dataclass(frozen=True)
class TrainingImages:
    images: Sequence[Any]
    masks: Sequence[Any]
    intensities: Intensities
    census: Census
    check_scale: bool

    def load(self, index: int) -> tuple[Picture, Array]:
        picture, mask = read_picture(self.images, index), read_mask(self.masks, index)
        if picture.shape != mask.shape:
            raise ValueError(
                f"{picture.name} has {picture.shape[0]} rows and {picture.shape[1]} columns, but "
                f"{name_of(self.masks, index, 'mask')} has {mask.shape[0]} and {mask.shape[1]}."
            )
        self.intensities.check(picture, self.check_scale)
        return picture, mask

    def draw(self, quotas: Array, seed: int) -> Iterator[Callable[[], Drawn]]:
        """Load each image once, and yield a job for each of its patches that draws the pixels."""
        starts = np.concatenate([[0], np.cumsum(quotas.sum(axis=1))])
        patches = self.census.patches
        for index, numbers in groupby(range(len(patches)), lambda number: patches[number].image):
            picture, mask = self.load(index)
            for number in filter(lambda number: quotas[number].any(), numbers):
                labels = np.asarray(mask[patches[number].window.slices])
                rng = np.random.default_rng([seed, number])
                yield partial(
                    self._draw, number, picture, labels, quotas[number], starts[number], rng
                )

    def _draw(
        self,
        number: int,
        picture: Picture,
        mask: Array,
        quota: Array,
        start: int,
        rng: np.random.Generator,
    ) -> Drawn:
        patch, chosen = self.census.patches[number], []
        for c in np.flatnonzero(quota):
            places = np.flatnonzero(mask == self.census.classes[c])
            if len(places) != self.census.counts[number, c]:
                raise ValueError(
                    f"{name_of(self.masks, patch.image, 'Mask')} changed during the fit."
                )
            chosen.append(np.sort(rng.choice(places, quota[c], replace=False)))
        rows, columns = np.divmod(np.concatenate(chosen), mask.shape[1])
        rows, columns = rows + patch.window.top, columns + patch.window.left
        picture = replace(picture, lighting=patch.lighting)
        if patch.is_mirrored:
            picture, columns = picture.mirrored(), picture.shape[1] - 1 - columns
        return Drawn(
            patch.image, picture, rows, columns, np.repeat(np.arange(len(quota)), quota), start
        )
