"""Chooses the probe radius and the use of position, by pilot trees on held-out images or blocks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._core._source import RowSubset
from ..._core.grow._likelihood import Likelihood
from ..._core.pixels._boxes import GROUP_SIZE, PooledSource
from ..._fit._grown._growth import GrowthJob, core_settings
from ..._fit._grown._pilots import forest_losses
from ..._utils._sequences import spread
from .._cascade import N_FOLDS, Cascade, Stage
from .._features._channels import POSITION
from .._features._probes import Probes, draw_pool
from .._input._spacing import Spacing
from ._defaults import measure_size_factor
from ._drawing import TrainingImages
from ._samples import Pixels, blank_channels, read_pixels

_RADII = (4, 8, 16, 32, 64, 128)
_MOST_PATCHES = 48
# A tile's halo grows as the cube of the radius. This is the greatest radius in cubic voxels.
_MOST_VOLUME_RADIUS = 20
_PILOT_PIXELS = 8_000, 48_000
_PILOT_BOXES = 24
_PILOTS_PER_FOLD = 4
_PILOT_PARAMETERS = {
    "topology": "perceptron",
    "n_steps": 4,
    "n_draws": 1,
    "init": "means",
    "whiten": "diagonal",
    "max_node_samples": 512,
    "min_samples_split": 48,
    "leaf_smoothing": 10.0,
}


def candidate_radii(longest_side: float, size_factor: float, spacing: Spacing) -> list[int]:
    """Return the radii that are worth trying.

    Far probes memorise where a few strokes are, and beyond the image they see only its edge.
    """
    radii = _RADII[:4] if size_factor < 0.5 else _RADII[1:]
    limit = longest_side / 3
    if spacing.ndim == 3:
        limit = min(limit, _MOST_VOLUME_RADIUS * np.cbrt(np.prod(spacing.ratios)))
    return [radius for radius in radii if radius <= limit] or [max(1, int(longest_side // 6))]


def search(
    training: TrainingImages,
    cascade: Cascade,
    radii: Sequence[int],
    positions: Sequence[bool],
    parameters: Mapping[str, Any],
    report: Callable[[float], None],
) -> tuple[int, bool, float]:
    """Return the best radius and use of position, and a typical pilot's Brier score.

    If the use of position may be True, `cascade` must have it.
    """
    counted, n_threads = training.counted, training.n_threads
    size_factor = measure_size_factor(int(counted.counts.sum()))
    if len(counted.patches) > _MOST_PATCHES:
        chosen = spread(range(len(counted.patches)), _MOST_PATCHES)
        training = replace(training, counted=counted.select(chosen))
    # One pattern of boxes and one set of seeds for all, so that chance favours none.
    pattern, *seeds = training.rng.integers(2**31, size=1 + _PILOTS_PER_FOLD).tolist()
    n_channels, spacing = cascade.n_channels(0), cascade.spacing
    pools = [
        draw_pool(_PILOT_BOXES, radius, n_channels, spacing, np.random.default_rng(pattern))
        for radius in radii
    ]
    stage = Stage(np.vstack(pools), GROUP_SIZE, ())
    n_pixels = min(int(np.interp(size_factor, [0, 1], _PILOT_PIXELS)), parameters["max_pixels"])
    pixels = read_pixels(training, cascade, stage, n_pixels, lambda done: report(done / 3))
    pilot = {**parameters, **_PILOT_PARAMETERS, "max_features": GROUP_SIZE * round(1 + size_factor)}
    settings = core_settings(pilot, len(pixels.samples), GROUP_SIZE)
    of_position = [k for k, name in enumerate(cascade.filter_bank.names) if name in POSITION]

    losses = np.empty((len(radii), len(positions)))
    for i, table in enumerate(np.split(pixels.source.levels, len(radii))):
        for j, position in reversed(list(enumerate(positions))):
            if position != positions[-1]:
                blank_channels(table, Probes(pools[i]), of_position)
            trial = replace(pixels, source=PooledSource(table))
            losses[i, j] = _held_out_loss(trial, settings, cascade.n_classes, seeds, n_threads)
        report((1 + 2 * (i + 1) / len(radii)) / 3)

    # Neighbouring radii do about equally well, so their losses steady one another.
    padded = np.pad(losses, [(1, 1), (0, 0)], "edge")
    i, j = divmod(int(np.argmin(padded[:-2] + 2 * losses + padded[2:])), len(positions))
    # The real forest has many times the pilots' pixels, and can use wider surroundings.
    if min(counted.counts.sum(), parameters["max_pixels"]) > 5 * _PILOT_PIXELS[1]:
        i = min(i + 1, len(radii) - 1)
    return radii[i], positions[j], float(losses[:, 0].mean())


def _held_out_loss(
    pixels: Pixels, settings: dict[str, Any], n_classes: int, seeds: list[int], n_threads: int
) -> float:
    """Return the Brier score of each fold under a large forest grown on the others."""
    total = 0.0
    for fold in range(N_FOLDS):
        held = pixels.samples[pixels.folds == fold]
        if 0 < len(held) < len(pixels.samples):
            job = GrowthJob(settings, pixels.source, Likelihood(n_classes), pixels.sampler(1, fold))
            trees, source = job.grow(seeds, n_threads), RowSubset(pixels.source, held["row"])
            total += forest_losses(trees, source, held, n_threads).sum()
    return total / len(pixels.samples)
