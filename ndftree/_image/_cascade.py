"""A fitted segmenter's stages, and the class probabilities that they give to pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core._boxes import GROUP_SIZE, BoxSource, PooledSource, integrate, pool, quantize
from .._core._predict import predict_mean
from .._core._source import FeatureSource
from .._core._tree import Tree, make_tree
from .._utils._sequences import Window
from .._utils._typing import Array
from .._view import TreeView
from ._channels import FilterBank
from ._filters import margin_for
from ._pictures import Picture
from ._probes import count_groups, reach_of

MAX_STAGES, MAX_STEP = 16, 64
N_FOLDS = 3
# Takes rows and columns, and gives each pixel's fold.
FoldMap = Callable[[Array, Array], Array]

LEVELS_OF_CERTAINTY = 2**13
_CELLS_PER_TILE = 2**24
_PIXELS_PER_THREAD = 6144


@dataclass(frozen=True)
class Stage:
    """A forest, and the probes that its features are numbered by."""

    probes: Array
    # The channels that one probe reads: GROUP_SIZE, or 1.
    group_size: int
    trees: tuple[Tree, ...]

    @cached_property
    def reach(self) -> int:
        return reach_of(self.probes)


@dataclass(frozen=True)
class Integral:
    """The channels' integral image over a window, which may reach beyond the picture."""

    sums: Array
    window: Window

    def source(self, stage: Stage, rows: Array, columns: Array, n_threads: int) -> FeatureSource:
        if stage.group_size == 1:
            rows, columns = rows - self.window.top, columns - self.window.left
            return BoxSource(self.sums, rows, columns, stage.probes)
        levels = np.empty((len(stage.probes), len(rows), GROUP_SIZE), np.int16)
        self.pool(stage.probes, rows, columns, levels, n_threads)
        return PooledSource(levels)

    def pool(self, probes: Array, rows: Array, columns: Array, out: Array, n_threads: int) -> None:
        pool(self.sums, rows - self.window.top, columns - self.window.left, probes, out, n_threads)


@dataclass(frozen=True)
class Cascade:
    """Stages, of which each after the first also reads the probabilities of the one before."""

    filter_bank: FilterBank
    n_classes: int
    # Those probabilities are computed at one pixel of each square of this side.
    context_step: int
    stages: tuple[Stage, ...] = ()

    def n_channels(self, stage: int) -> int:
        return len(self.filter_bank.names) + (self.n_classes if stage else 0)

    @property
    def halo(self) -> int:
        """How far from a pixel the image can matter to it."""
        filters = margin_for(max(channel.scale for channel in self.filter_bank.channels))
        return filters + sum(stage.reach + self.context_step for stage in self.stages)

    def tile_side(self) -> int:
        """The side of a tile whose channels and probabilities take bounded memory."""
        return max(64, int(np.sqrt(_CELLS_PER_TILE / max(self.n_channels(1), 32))))

    def levels(
        self, stage: int, picture: Picture, window: Window, n_threads: int, folds: FoldMap | None
    ) -> Array:
        """Return a stage's channels over a window within the picture."""
        levels = np.empty((self.n_channels(stage), *window.shape), np.int16)
        self.filter_bank.write_levels(picture, window, levels)
        if stage:
            context = self._context(stage - 1, picture, window, n_threads, folds)
            for plane, out in zip(context, levels[len(self.filter_bank.names) :], strict=True):
                quantize(plane, 0.0, LEVELS_OF_CERTAINTY, out)
        return levels

    def _context(
        self, stage: int, picture: Picture, window: Window, n_threads: int, folds: FoldMap | None
    ) -> Array:
        step = self.context_step
        squares = [np.mgrid[span] // step for span in window.slices]
        rows, columns = (
            np.minimum(np.arange(own[0], own[-1] + 1) * step + step // 2, length - 1)
            for own, length in zip(squares, picture.shape, strict=True)
        )
        grid = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
        area = bounds(*grid)
        integral = self.integral(stage, self.stages[stage], picture, area, n_threads, folds)
        coarse = self.probabilities(stage, integral, *grid, n_threads, folds)
        planes = coarse.T.reshape(self.n_classes, len(rows), len(columns))
        return planes.take(squares[1] - squares[1][0], 2).take(squares[0] - squares[0][0], 1)

    def integral(
        self,
        number: int,
        stage: Stage,
        picture: Picture,
        window: Window,
        n_threads: int,
        folds: FoldMap | None = None,
    ) -> Integral:
        """Integrate all that a stage's probes can read from the pixels of a window."""
        window = window.grown(stage.reach)
        inside, depth = window.within(picture.shape), self.n_channels(number)
        if stage.group_size > 1:
            depth = count_groups(depth) * GROUP_SIZE
        sums = np.empty((window.shape[0] + 1, window.shape[1] + 1, depth), np.uint32)
        levels = self.levels(number, picture, inside, n_threads, folds)
        integrate(levels, inside.top - window.top, inside.left - window.left, sums)
        return Integral(sums, window)

    def probabilities(
        self,
        number: int,
        integral: Integral,
        rows: Array,
        columns: Array,
        n_threads: int,
        folds: FoldMap | None = None,
    ) -> Array:
        """Return a row for each pixel. With folds, it comes from trees that never saw its fold."""
        stage, out = self.stages[number], np.empty((len(rows), self.n_classes), np.float32)
        jobs: list[tuple[Sequence[Tree], Array]] = [(stage.trees, np.arange(len(rows)))]
        if folds:
            own = folds(rows, columns)
            jobs = [(stage.trees[f::N_FOLDS], np.flatnonzero(own == f)) for f in range(N_FOLDS)]
        size = _PIXELS_PER_THREAD * n_threads
        for trees, pixels in jobs:
            for start in range(0, len(pixels), size):
                part = pixels[start : start + size]
                source = integral.source(stage, rows[part], columns[part], n_threads)
                votes = np.empty((len(part), self.n_classes))
                predict_mean(list(trees), source, votes, n_threads)
                out[part] = votes
        return out


def bounds(rows: Array, columns: Array) -> Window:
    """The smallest window that holds these pixels."""
    return Window(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)


def without_unused_probes(stage: Stage) -> Stage:
    size, names = stage.group_size, ("threshold_inputs", "network_inputs")
    views = list(map(TreeView, stage.trees))
    inputs = np.concatenate([view.arrays[name] for view in views for name in names])
    used = np.unique(inputs // size) if len(inputs) else np.zeros(1, np.intp)
    if len(used) == len(stage.probes):
        return stage
    trees = []
    for view in views:
        tree, arrays = view.tree, dict(view.arrays)
        for name in names:
            probes, channels = np.divmod(arrays[name], size)
            arrays[name] = (np.searchsorted(used, probes) * size + channels).astype(np.int32)
        trees.append(make_tree(len(used) * size, tree.n_classes, arrays, tree.smoothing))
    return Stage(stage.probes[used], size, tuple(trees))
