"""Labels the pixels beside strokes, by the image's own contrast.

Nobody paints the pixels beside a vessel or between two nuclei. To wide boxes those look like the
thing itself, which then comes out too wide. A class *stands out* if its strokes are nearly always
darker than their surroundings, or brighter, or of another colour. Near its strokes, the pixels that
have that contrast join it, and those that lack it are its *flanks*, and join the class around it.

Where the other classes' strokes also cross things of that contrast, it does not tell the class.
Then only flanks are added, and few, so that they do not drown out those strokes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from ..._utils._sequences import Computed, spread
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window
from ._class_counts import count_classes
from ._drawing import TrainingImages

# The surroundings are the median colour within this many pixels.
_RADIUS = 21
_DISC = (
    np.argwhere(np.hypot(*np.indices((2 * _RADIUS + 1,) * 2) - _RADIUS) <= _RADIUS)[::15] - _RADIUS
)
_BLUR = 0.7
_LEAST_AGREEMENT, _LEAST_PAINTED = 0.75, 30
_MOST_PATCHES, _MOST_ANCHORS, _MOST_ADDED = 16, 1500, 30_000
_N_NEIGHBOURS = 5
# Of the other classes' painted pixels, for a contrast that tells the class.
_MOST_LOOKALIKES = 0.08
_FLANKS_PER_PAINTED_IF_AMBIGUOUS = 0.5
# In pixels from the outside, for three in four painted pixels.
_MOST_THIN_DEPTH = 2.5


class _Margins(NamedTuple):
    # How far from a stroke pixels are labelled, and how far flanks keep from the class.
    reach: int
    gap: int
    # As shares of the stroke's contrast.
    most_for_flank: float
    least_for_class: float


# A thin line is hard to tell from noise. The rim of a solid thing fades out, and is left open.
_IF_THIN, _IF_SOLID = _Margins(6, 0, 0.3, 1.0), _Margins(12, 2, 0.2, 0.5)


@dataclass(frozen=True)
class _Paint:
    """Some of the pixels that one class has in one patch: its *anchors*."""

    image: int
    # The part of the image that the arrays cover.
    window: Window
    colours: Array
    mask: Array
    anchors: tuple[Array, ...]
    surroundings: Array

    @property
    def contrasts(self) -> Array:
        return self.colours[self.anchors] - self.surroundings


def with_flanks(training: TrainingImages, ignore_label: int | None, sides: Sizes) -> TrainingImages:
    """Return the training images with more labels, if they are flat and have strokes."""
    counted = training.counted
    if ignore_label is None or counted.is_dense or training.spacing.ndim != 2:
        return training
    paints: dict[int, list[_Paint]] = {}
    for label, paint in _read_paints(training):
        paints.setdefault(label, []).append(paint)
    directions = _find_directions(paints)
    # Where several stand out, none is known to be what surrounds another.
    if len(directions) != 1 or len(paints) < 2:
        return training
    ((label, direction),) = directions.items()
    own_paints = paints.pop(label)
    is_telling = _measure_lookalikes(own_paints, paints, direction) <= _MOST_LOOKALIKES

    name_surroundings, found = _ColourVote(paints), [np.empty((0, 4), np.intp)]
    for paint, (is_own, is_flank, nearest) in _divide(own_paints, direction):
        is_flank &= paint.colours @ direction < _find_ceiling(paint, paints, direction)
        labels = np.where(is_flank, name_surroundings(paint.surroundings)[nearest], -1)
        labels[is_own] = label if is_telling else -1
        places = np.argwhere((labels >= 0) & (paint.mask == ignore_label))
        images = np.full(len(places), paint.image)
        found.append(np.column_stack([images, places + paint.window.start, labels[*places.T]]))
    added = np.vstack(found)
    n_added = _MOST_ADDED
    if not is_telling:
        n_added = min(n_added, int(_FLANKS_PER_PAINTED_IF_AMBIGUOUS * counted.totals.sum()))
    added = added[np.random.default_rng(0).permutation(len(added))[:n_added]]

    training = replace(training, added=added)
    masks = Computed(lambda index: training.load(index)[1], len(training.masks))
    more = count_classes(masks, ignore_label, len(counted.classes), sides)
    return replace(training, counted=replace(more, is_dense=False))


def _read_paints(training: TrainingImages) -> Iterator[tuple[int, _Paint]]:
    """Yield the position of a class, and its paint in one patch."""
    for patch in spread(training.counted.patches, _MOST_PATCHES):
        picture, whole_mask = training.load(patch.image)
        window = training.counted.window_of_labels(whole_mask, patch.window)
        window = window.grown((_RADIUS, _RADIUS)).within(picture.shape)
        mask = np.asarray(whole_mask[window.slices])
        colours = ndimage.gaussian_filter(
            picture.read(window).astype(np.float32), (_BLUR, _BLUR, 0)
        )
        for label, value in enumerate(training.counted.classes):
            places = np.argwhere(mask == value)
            if len(places):
                places = places[:: len(places) // _MOST_ANCHORS + 1]
                around = (places[:, None] + _DISC).clip(0, np.subtract(mask.shape, 1))
                medians = np.median(colours[around[..., 0], around[..., 1]], axis=1)
                parts = colours, mask, tuple(places.T), medians
                yield label, _Paint(patch.image, window, *parts)


def _find_directions(paints: dict[int, list[_Paint]]) -> dict[int, Array]:
    """Return the direction of the contrast of each class that stands out."""
    directions = {}
    for label, some in paints.items():
        contrasts = np.vstack([paint.contrasts for paint in some])
        mean = contrasts.mean(axis=0, dtype=np.float64)
        if len(contrasts) >= _LEAST_PAINTED and np.mean(contrasts @ mean > 0) >= _LEAST_AGREEMENT:
            directions[label] = mean / np.abs(mean).max()
    return directions


def _measure_lookalikes(
    own: list[_Paint], plain: dict[int, list[_Paint]], direction: Array
) -> float:
    """Return the share of the other classes' anchors that have half of a class's contrast."""
    usual = np.median(np.vstack([paint.contrasts for paint in own]) @ direction)
    others = np.vstack([paint.contrasts for some in plain.values() for paint in some])
    return float(np.mean(others @ direction > usual / 2))


def _divide(
    paints: list[_Paint], direction: Array
) -> Iterator[tuple[_Paint, tuple[Array, Array, Array]]]:
    """Yield which pixels join the class, which are its flanks, and each one's nearest anchor."""
    measured, depths = [], []
    for paint in paints:
        usual = float(np.median(paint.contrasts @ direction))
        if usual <= 0:
            continue
        numbers = np.full(paint.mask.shape, -1)
        numbers[paint.anchors] = np.arange(len(paint.surroundings))
        distances, places = ndimage.distance_transform_edt(numbers < 0, return_indices=True)
        nearest = numbers[*places]
        contrasts = paint.colours @ direction - (paint.surroundings @ direction)[nearest]
        # A stroke may stray to the rim, so it has the best contrast that it reaches nearby.
        peaks = ndimage.maximum_filter(np.where(numbers < 0, 0, contrasts), 5)[*places]
        peaks = np.maximum(peaks, usual / 3)
        depths.append(ndimage.distance_transform_edt(contrasts > peaks / 2)[paint.anchors])
        measured.append((paint, usual, distances, nearest, contrasts, peaks))
    is_thin = bool(depths) and np.quantile(np.hstack(depths), 0.75) <= _MOST_THIN_DEPTH
    margins = _IF_THIN if is_thin else _IF_SOLID
    for paint, usual, distances, nearest, contrasts, peaks in measured:
        is_own = contrasts > margins.least_for_class * np.maximum(peaks, usual * is_thin)
        is_flank = contrasts < margins.most_for_flank * np.minimum(peaks, usual)
        if margins.gap:
            is_flank &= ~ndimage.binary_dilation(is_own | (distances == 0), iterations=margins.gap)
        is_near = distances <= margins.reach
        yield paint, (is_own & is_near, is_flank & is_near, nearest)


def _find_ceiling(paint: _Paint, plain: dict[int, list[_Paint]], direction: Array) -> float:
    """Return the colour from which a pixel is too like a class to be its flank.

    The middle of a wide thing has no contrast either, since the thing fills its surroundings.
    """
    every = [other for some in plain.values() for other in some]
    near = [other for other in every if other.image == paint.image] or every
    others = np.vstack([other.colours[other.anchors] for other in near]) @ direction
    middle = (np.median(others) + np.median(paint.colours[paint.anchors] @ direction)) / 2
    return float(max(middle, np.quantile(others, 0.9)))


class _ColourVote:
    """Names the class of a colour, or gives -1 if the painted pixels nearest to it disagree."""

    def __init__(self, paints: dict[int, list[_Paint]]) -> None:
        colours = [(label, p.colours[p.anchors]) for label, some in paints.items() for p in some]
        self.labels = np.concatenate([np.full(len(rows), label) for label, rows in colours])
        self.tree = spatial.KDTree(np.vstack([rows for _, rows in colours]))

    def __call__(self, colours: Array) -> Array:
        if not np.ptp(self.labels):
            return np.full(len(colours), self.labels[0])
        ranks = np.arange(min(_N_NEIGHBOURS, len(self.labels))) + 1
        votes = self.labels[self.tree.query(colours, ranks)[1]]
        return np.where(np.ptp(votes, axis=1) == 0, votes[:, 0], -1)
