"""Reads the training pixels' features, one patch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._core._source import FeatureSource
from ..._core.pixels._boxes import GROUP_SIZE, BoxSource, PooledSource
from ..._fit._grown._sampling import Sampler, sort_samples
from ..._input._targets import to_unit_mean
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window
from .._cascade import N_FOLDS, Cascade, Stage
from .._features._probes import Probes
from ._drawing import Drawn, TrainingImages, class_shares

_BLOCKS_PER_SIDE = 4


@dataclass(frozen=True)
class Folds:
    """Holds out whole images, or large blocks where images are few.

    Neighbouring pixels are so alike that holding out single ones would show nothing.
    """

    images: list[int]

    def __call__(self, image: int, shape: Sizes, rows: Array, columns: Array) -> Array:
        """Return some pixels' folds. In a volume, a block runs through all the slices."""
        rank = np.searchsorted(self.images, image)
        if len(self.images) >= N_FOLDS:
            return np.full(np.broadcast_shapes(rows.shape, columns.shape), rank % N_FOLDS)
        down, across = rows * _BLOCKS_PER_SIDE // shape[-2], columns * _BLOCKS_PER_SIDE // shape[-1]
        return (rank + down + across) % N_FOLDS

    def of(self, drawn: Drawn, places: Array) -> Array:
        (rows, columns), shape = places[-2:], drawn.picture.shape
        if drawn.picture.is_mirrored:
            columns = shape[-1] - 1 - columns
        return self(drawn.image, shape, rows, columns)


@dataclass(frozen=True)
class Pixels:
    """The training pixels' features, the core's samples sorted by class, and their folds."""

    source: FeatureSource
    samples: Array
    folds: Array

    def sampler(self, share: float, held_out: int | None = None) -> Sampler:
        """Draw a share of the samples for each tree, but none from one fold."""
        samples = self.samples if held_out is None else self.samples[self.folds != held_out]
        if not len(samples):
            samples = self.samples
        return Sampler(samples, max(1, round(share * len(samples))) if share < 1 else None)


def read_drawn(
    training: TrainingImages,
    quotas: Array,
    read: Callable[[Drawn], None],
    report: Callable[[float], None],
) -> tuple[Array, Array, Array]:
    """Draw pixels, and `read` each patch's on a thread. Return their labels, weights and folds."""
    n_samples, fold_map = int(quotas.sum()), Folds(training.counted.images)
    labels, folds = np.empty(n_samples, np.int32), np.empty(n_samples, np.uint8)

    def work(draw: Callable[[], Drawn]) -> int:
        drawn = draw()
        labels[drawn.rows], folds[drawn.rows] = drawn.labels, fold_map.of(drawn, drawn.places)
        read(drawn)
        return drawn.rows.stop

    for n_read in map_in_threads(work, training.draw(quotas), training.n_threads):
        report(n_read / n_samples)
    # Weights make up for the classes that had too few pixels to fill their share.
    shares = class_shares(training.counted.totals, training.class_balance)
    return labels, shares[labels] / quotas.sum(axis=0)[labels], folds


def read_pixels(
    training: TrainingImages,
    cascade: Cascade,
    stage: Stage,
    n_pixels: int,
    report: Callable[[float], None],
) -> Pixels:
    """Draw pixels and read the probes of the stage that is to follow those of `cascade`."""
    quotas = training.draw_quotas(n_pixels)
    n_samples, fold_map = int(quotas.sum()), Folds(training.counted.images)
    is_pooled = stage.group_size > 1
    try:
        levels = np.empty((len(stage.probes) if is_pooled else 0, n_samples, GROUP_SIZE), np.int16)
    except MemoryError as error:
        raise MemoryError(
            f"{len(stage.probes):,} boxes for each of {n_samples:,} pixels do not fit in memory. "
            "Lower n_boxes or max_pixels."
        ) from error
    integrals: dict[int, tuple[Array, Array]] = {}

    def read(drawn: Drawn) -> None:
        window, folds_at = Window.around(drawn.places), partial(fold_map.of, drawn)
        pyramid, _ = cascade.prepare(len(cascade.stages), stage, drawn.picture, window, 1, folds_at)
        if is_pooled:
            pyramid.boxes(drawn.places).pool(levels[:, drawn.rows], 1)
        else:
            integrals[drawn.start] = pyramid.integrals[0], pyramid.locate(drawn.places)[0]

    labels, weights, folds = read_drawn(training, quotas, read, report)
    samples = sort_samples(labels, to_unit_mean(weights))
    parts = [integrals.pop(start) for start in sorted(integrals)]
    source = PooledSource(levels) if is_pooled else _stack(parts, stage.probes)
    return Pixels(source, samples, folds[samples["row"]])


def blank_channels(levels: Array, probes: Probes, channels: Sequence[int]) -> None:
    """Set some channels to 0 in a table of pooled levels, so that no tree learns from them."""
    levels *= ~np.isin(probes.channels[:, None, None] + np.arange(GROUP_SIZE), channels)


def _stack(parts: list[tuple[Array, Array]], probes: Array) -> FeatureSource:
    """Put integral images one below the other, freeing each on the way."""
    tops = np.cumsum([0, *(len(sums) for sums, _ in parts)])
    places = np.hstack(
        [np.add(at, [[top], [0]]) for top, (_, at) in zip(tops, parts, strict=False)]
    )
    width, depth = max(sums.shape[1] for sums, _ in parts), parts[0][0].shape[2]
    stack = np.zeros((tops[-1], width, depth), np.uint32)
    while parts:
        sums = parts.pop()[0]
        stack[tops[len(parts)] : tops[len(parts) + 1], : sums.shape[1]] = sums
    return BoxSource(stack, places, probes)
