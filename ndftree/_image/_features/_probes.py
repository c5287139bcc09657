"""Random boxes around a pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.pixels._boxes import GROUP_SIZE
from ..._utils._typing import Array
from ..._utils._windows import Sizes
from .._input._spacing import Spacing

MAX_RADIUS = 1024
_GREATEST_HALF_SIDE = 127
_N_SINGLE_PROBES = 2**16
_CENTRED_SHARE = 0.2
# Of a box's distance. Smaller cuboids do as well, and need less of a halo.
_HALF_SIDE_SHARES = {2: 0.8, 3: 0.5}
# The paper bounds a box's offset, but not its size. Networks gain from the context of wide ones.
_SINGLE_HALF_SIDE_SHARE = 2
# A cuboid that reaches this many cells from its voxel is read from cells of twice the size.
_MOST_CELLS = 8


@dataclass(frozen=True)
class Probes:
    """A table with a row for each box: its start and stop on each axis, and its first channel.

    A cuboid's row goes on with the sides of its cells, which its start and stop then count.
    """

    table: Array

    @property
    def ndim(self) -> int:
        return 2 if self.table.shape[1] == 5 else 3

    @property
    def starts(self) -> Array:
        return self.table[:, : self.ndim]

    @property
    def stops(self) -> Array:
        return self.table[:, self.ndim : 2 * self.ndim]

    @property
    def channels(self) -> Array:
        return self.table[:, 2 * self.ndim]

    @property
    def cells(self) -> Array:
        return np.ones_like(self.starts) if self.ndim == 2 else self.table[:, -self.ndim :]

    @cached_property
    def corners(self) -> Array:
        """Each box's start and stop in pixels, as seen from the middle of the pixel's cell."""
        corners = [ends * self.cells - self.cells // 2 for ends in (self.starts, self.stops)]
        return np.hstack(corners)

    @cached_property
    def levels(self) -> Array:
        """Each probe's position in `resolutions`."""
        return np.unique(self.cells, axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def resolutions(self) -> list[tuple[Sizes, Sizes]]:
        """The sides of each size of cell, and how many such cells away its probes read."""
        reaches = np.maximum(-self.starts, self.stops - 1).clip(0)
        return [
            (tuple(self.cells[rows][0].tolist()), tuple(reaches[rows].max(axis=0).tolist()))
            for rows in np.arange(self.levels.max() + 1)[:, None] == self.levels
        ]

    @cached_property
    def reach(self) -> Sizes:
        """How many pixels away the probes read."""
        sides, reaches = np.swapaxes(self.resolutions, 0, 1)
        return tuple(((reaches + 1) * sides - 1).max(axis=0).tolist())


def count_groups(n_channels: int) -> int:
    return -(-n_channels // GROUP_SIZE)


def _around(centres: Array, halves: Array, channels: Array, spacing: Spacing) -> Array:
    """Return the table of boxes with these centres and half sides, as distances in space."""
    cells = np.ones(centres.shape, int)
    if spacing.ndim == 3:
        reaches = (np.abs(centres) + halves).max(axis=1)
        cells[:] = [spacing.steps(1 << int(far // _MOST_CELLS).bit_length()) for far in reaches]
    centres, halves = (np.rint(lengths / spacing.ratios / cells) for lengths in (centres, halves))
    halves = np.minimum(halves, _GREATEST_HALF_SIDE)
    columns = [centres - halves, centres + halves + 1, channels]
    if spacing.ndim == 3:
        columns.append(cells)
    return np.column_stack(columns).astype(np.int32)


def _directions(count: int, ndim: int, rng: np.random.Generator) -> Array:
    """Draw unit vectors by irrational steps, which leave no gaps as pure chance would."""
    angles = 2 * np.pi * (rng.random() + 0.381966 * np.arange(count))
    circle = np.column_stack([np.sin(angles), np.cos(angles)])
    if ndim == 2:
        return circle
    heights = 2 * ((rng.random() + 0.414214 * np.arange(count)) % 1) - 1
    return np.column_stack([heights, np.sqrt(1 - heights**2)[:, None] * circle])


def draw_pool(
    n_boxes: int, radius: int, n_channels: int, spacing: Spacing, rng: np.random.Generator
) -> Array:
    """Draw probes that each read a group of channels, and first the pixel itself in each group.

    Near boxes are small and many, and far ones large and few.
    """
    n_groups, ndim = count_groups(n_channels), spacing.ndim
    n_drawn = max(n_boxes - n_groups, n_groups) if radius else 0
    steps = (np.arange(n_drawn) + rng.random(n_drawn)) / max(n_drawn, 1)
    extents, directions = radius * steps[:, None] ** 1.5, _directions(n_drawn, ndim, rng)
    centres = extents * (rng.random((n_drawn, 1)) > _CENTRED_SHARE) * directions
    halves = (_HALF_SIDE_SHARES[ndim] * extents + 1) * rng.random((n_drawn, ndim))
    groups = rng.permuted(np.tile(np.arange(n_groups), (n_drawn // n_groups + 1, 1)), axis=1)
    zeros = np.zeros((n_groups, ndim))
    channels = GROUP_SIZE * np.concatenate([np.arange(n_groups), groups.ravel()[:n_drawn]])
    return _around(np.vstack([zeros, centres]), np.vstack([zeros, halves]), channels, spacing)


def draw_singles(radius: int, n_channels: int, spacing: Spacing, rng: np.random.Generator) -> Array:
    """Draw so many probes of one channel each that every node meets new ones, as in the paper."""
    size = _N_SINGLE_PROBES, 2
    limits = radius * rng.random((_N_SINGLE_PROBES, 1))
    centres = limits * rng.uniform(-1, 1, size)
    halves = (_SINGLE_HALF_SIDE_SHARE * limits + min(radius, 1)) * rng.random(size)
    return _around(centres, halves, rng.integers(n_channels, size=_N_SINGLE_PROBES), spacing)
