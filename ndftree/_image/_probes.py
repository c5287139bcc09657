"""Random boxes around a pixel."""

import numpy as np

from .._core._boxes import GROUP_SIZE
from .._utils._typing import Array

MAX_RADIUS = 1024
_GREATEST_HALF_SIDE = 127
_N_SINGLE_PROBES = 2**16
_CENTRED_SHARE = 0.2


def count_groups(n_channels: int) -> int:
    return -(-n_channels // GROUP_SIZE)


def reach_of(probes: Array) -> int:
    """How many pixels away the probes read."""
    return int(max(0, -probes[:, :2].min(), probes[:, 2:4].max() - 1))


def _around(centres: Array, halves: Array, channels: Array) -> Array:
    halves = np.minimum(halves, _GREATEST_HALF_SIDE)
    return np.column_stack([centres - halves, centres + halves + 1, channels]).astype(np.int32)


def draw_pool(n_boxes: int, radius: int, n_channels: int, rng: np.random.Generator) -> Array:
    """Draw probes that each read a group of channels, and first the pixel itself in each group.

    Near boxes are small and many, and far ones large and few.
    """
    n_groups = count_groups(n_channels)
    n_drawn = max(n_boxes - n_groups, n_groups) if radius else 0
    # Even steps in distance and golden steps in angle leave no gap, as pure chance would.
    steps = (np.arange(n_drawn) + rng.random(n_drawn)) / max(n_drawn, 1)
    extents = radius * steps**1.5
    angles = 2 * np.pi * (rng.random() + 0.381966 * np.arange(n_drawn))
    distances = extents * (rng.random(n_drawn) > _CENTRED_SHARE)
    centres = np.rint(distances[:, None] * np.column_stack([np.sin(angles), np.cos(angles)]))
    halves = np.rint((0.8 * extents[:, None] + 1) * rng.random((n_drawn, 2)))
    groups = rng.permuted(np.tile(np.arange(n_groups), (n_drawn // n_groups + 1, 1)), axis=1)
    own = np.zeros((n_groups, 2))
    drawn = _around(centres, halves, GROUP_SIZE * groups.ravel()[:n_drawn])
    return np.vstack([_around(own, own, GROUP_SIZE * np.arange(n_groups)), drawn])


def draw_singles(radius: int, n_channels: int, rng: np.random.Generator) -> Array:
    """Draw so many probes of one channel each that every node meets new ones, as in the paper."""
    size = _N_SINGLE_PROBES, 2
    limits = radius * rng.random((_N_SINGLE_PROBES, 1))
    centres = np.rint(limits * rng.uniform(-1, 1, size))
    halves = np.rint((limits / 2 + min(radius, 1)) * rng.random(size))
    return _around(centres, halves, rng.integers(n_channels, size=_N_SINGLE_PROBES))
