"""Integral images at several resolutions, so that a volume's far boxes take little memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core._source import FeatureSource
from ..._core.pixels._boxes import (
    GROUP_SIZE,
    Boxes,
    BoxSource,
    PooledSource,
    empty_integral,
    integrate,
)
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window
from ._probes import Probes, count_groups


class Channels(NamedTuple):
    """Some channels' levels over a window within a picture."""

    levels: Array
    window: Window

    def at(self, places: Array) -> Array:
        """Return a row with the levels for each of some pixels."""
        return self.levels[:, *(places - np.transpose([self.window.start]))].T

    def in_cells(self, part: Window, sides: Sizes) -> Array:
        """Return the means over cells. The part holds whole ones, but at the picture's edge."""
        levels = self.levels[:, *part.relative_to(self.window.start).slices]
        for axis, side in enumerate(sides, 1):
            for _ in range(side.bit_length() - 1):
                levels = _halved(levels, axis)
        return levels


def _halved(levels: Array, axis: int) -> Array:
    """Average pairs, shifting first to stay within 16 bits. An odd last one counts twice."""
    before = (slice(None),) * axis
    means, seconds = (levels[*before, first::2] >> 1 for first in (0, 1))
    n_pairs = seconds.shape[axis]
    means[*before, :n_pairs] += seconds
    means[*before, n_pairs:] *= 2
    return means


@dataclass(frozen=True)
class Pyramid:
    """All that some probes can read from the pixels of a window."""

    probes: Probes
    group_size: int
    # For each size of cell: an integral image, and its first cell, perhaps outside the picture.
    integrals: list[Array]
    origins: list[Sizes]

    @classmethod
    def build(
        cls,
        probes: Probes,
        group_size: int,
        parts: Sequence[Channels],
        window: Window,
        shape: Sizes,
    ) -> "Pyramid":
        depth = sum(len(part.levels) for part in parts)
        integrals, origins = [], []
        if group_size > 1:
            depth = count_groups(depth) * GROUP_SIZE
        for sides, reach in probes.resolutions:
            cells = window.in_cells(sides).grown(reach)
            inside = cells.in_pixels(sides).within(shape)
            means = [part.in_cells(inside, sides) for part in parts]
            integrals.append(empty_integral(cells.shape, depth))
            origins.append(cells.start)
            start = inside.in_cells(sides).relative_to(cells.start).start
            integrate(np.concatenate(means) if means[1:] else means[0], start, integrals[-1])
        return cls(probes, group_size, integrals, origins)

    def locate(self, places: Array) -> list[Array]:
        """Return where some pixels lie in each integral image."""
        located = []
        for (sides, _), origin in zip(self.probes.resolutions, self.origins, strict=True):
            cells = places if max(sides) == 1 else places >> np.log2([sides]).T.astype(int)
            located.append(cells - np.transpose([origin]))
        return located

    def boxes(self, places: Array) -> Boxes:
        return Boxes(self.integrals, self.locate(places), self.probes.table, self.probes.levels)

    def source(self, places: Array, n_threads: int) -> FeatureSource:
        if self.group_size == 1:
            return BoxSource(self.integrals[0], self.locate(places)[0], self.probes.table)
        levels = np.empty((len(self.probes.table), places.shape[1], GROUP_SIZE), np.int16)
        self.boxes(places).pool(levels, n_threads)
        return PooledSource(levels)
