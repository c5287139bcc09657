"""Copies of the training images: mirrored, or under other lighting if they differ much in it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._input._pictures import Lighting
from ._class_counts import ClassCounts, Patch
from ._drawing import TrainingImages

_ENOUGH_IMAGES = 160
_MOST_COPIES = 3
_LEAST_PIXELS, _LEAST_IMAGES = 16, 3
_LEAST_JITTER, _MOST_JITTER = 0.1, 0.25
# It keeps the logarithm of a dark background from magnifying its noise.
_BLACK_LEVEL = 0.05
_TINT_SHARE = 1 / 3


def count_copies(counted: ClassCounts) -> int:
    return min((_ENOUGH_IMAGES - 1) // len(counted.images), _MOST_COPIES)


def measure_jitter(training: TrainingImages, indices: Sequence[int]) -> float:
    """Return how much a class's log brightness differs between images, or 0 if it is little."""
    intensities, by_class = training.intensities, defaultdict(list)
    for index in indices:
        picture, mask = training.load(index)
        values, labels = picture.sample_with(mask, training.counted.windows_to_sample(index))
        blacks, whites = intensities.range_of(picture)
        greys = ((values[..., : len(blacks)] - blacks) / (whites - blacks)).mean(axis=-1)
        for label in training.counted.classes.tolist():
            of_class = greys[(labels == label) & np.isfinite(greys)]
            if len(of_class) >= _LEAST_PIXELS:
                by_class[label].append(np.log(max(np.median(of_class), 0) + _BLACK_LEVEL))
    spreads = [np.std(logs, ddof=1) for logs in by_class.values() if len(logs) >= _LEAST_IMAGES]
    jitter = float(np.median(spreads)) if spreads else 0.0
    return min(jitter, _MOST_JITTER) if jitter >= _LEAST_JITTER else 0.0


def with_copies(training: TrainingImages, jitter: float, mirror: bool) -> TrainingImages:
    """Add the relit and the mirrored copies that pixels are also drawn from."""
    counted, rng = training.counted, training.rng

    def relit(patch: Patch) -> Patch:
        tints = rng.normal(0, _TINT_SHARE * jitter, training.intensities.n_channels)
        power, *gains = np.exp([rng.normal(0, jitter), *(rng.normal(0, jitter) + tints)]).tolist()
        return patch._replace(lighting=Lighting(power, tuple(gains)))

    if jitter:
        counted = counted.with_copies(max(count_copies(counted), 1), relit)
    if mirror:
        counted = counted.with_copies(1, lambda patch: patch._replace(is_mirrored=True))
    return replace(training, counted=counted)
