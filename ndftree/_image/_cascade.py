"""A fitted segmenter's stages, and the class probabilities that they give to pixels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._core._boxes import (
    GROUP_SIZE,
    BoxSource,
    PooledSource,
    empty_integral,
    integrate,
    pool,
    quantize,
)
from .._core._packed import PackedTrees, can_pack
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
    _packed: dict[int | None, PackedTrees | None] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def reach(self) -> int:
        return reach_of(self.probes)

    def predict(
        self, integral: "Integral", rows: Array, columns: Array, fold: int | None, n_threads: int
    ) -> Array:
        """Return the mean probabilities of all trees, or of those that never saw a fold."""
        trees = list(self.trees if fold is None else self.trees[fold::N_FOLDS])
        if fold not in self._packed:
            is_packed = self.group_size > 1 and can_pack(trees)
            self._packed[fold] = PackedTrees(trees) if is_packed else None
        if (packed := self._packed[fold]) and len(rows):
            top, left, _, _ = integral.window
            return packed.predict(integral.sums, rows - top, columns - left, self.probes, n_threads)
        votes, size = np.empty((len(rows), trees[0].n_classes)), _PIXELS_PER_THREAD * n_threads
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            source = integral.source(self, rows[part], columns[part], n_threads)
            predict_mean(trees, source, votes[part], n_threads)
        return votes.astype(np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stage, (self.probes, self.group_size, self.trees)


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
class Filtered:
    """The filter bank's levels over a window within a picture. Every stage reads them."""

    levels: Array
    window: Window
    picture_shape: tuple[int, int]

    def over(self, part: Window) -> Array:
        return self.levels[:, *part.moved(-self.window.top, -self.window.left).slices]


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

    def _context(
        self, stage: int, filtered: Filtered, window: Window, n_threads: int, folds: FoldMap | None
    ) -> Array:
        """Return the levels of a stage's probabilities over a window within the picture."""
        step = self.context_step
        squares = [np.mgrid[span] // step for span in window.slices]
        rows, columns = (
            np.minimum(np.arange(own[0], own[-1] + 1) * step + step // 2, length - 1)
            for own, length in zip(squares, filtered.picture_shape, strict=True)
        )
        grid = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
        area = bounds(*grid)
        integral = self._integrate(stage, self.stages[stage], filtered, area, n_threads, folds)
        coarse = self.probabilities(stage, integral, *grid, n_threads, folds)
        levels = np.empty((self.n_classes, len(rows), len(columns)), np.int16)
        quantize(coarse.T.copy(), 0.0, LEVELS_OF_CERTAINTY, levels.reshape(self.n_classes, -1))
        return levels.take(squares[1] - squares[1][0], 2).take(squares[0] - squares[0][0], 1)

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
        earlier = sum(own.reach + self.context_step for own in self.stages[:number])
        widest = window.grown(stage.reach + earlier).within(picture.shape)
        levels = np.empty((self.n_channels(0), *widest.shape), np.int16)
        self.filter_bank.write_levels(picture, widest, levels)
        filtered = Filtered(levels, widest, picture.shape)
        return self._integrate(number, stage, filtered, window, n_threads, folds)

    def _integrate(
        self,
        number: int,
        stage: Stage,
        filtered: Filtered,
        window: Window,
        n_threads: int,
        folds: FoldMap | None,
    ) -> Integral:
        window = window.grown(stage.reach)
        inside, depth = window.within(filtered.picture_shape), self.n_channels(number)
        if stage.group_size > 1:
            depth = count_groups(depth) * GROUP_SIZE
        levels = filtered.over(inside)
        if number:
            context = self._context(number - 1, filtered, inside, n_threads, folds)
            levels = np.concatenate([levels, context])
        sums = empty_integral(*window.shape, depth)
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
        stage = self.stages[number]
        if not folds:
            return stage.predict(integral, rows, columns, None, n_threads)
        out, each_fold = np.empty((len(rows), self.n_classes), np.float32), folds(rows, columns)
        for fold in np.unique(each_fold).tolist():
            own = each_fold == fold
            out[own] = stage.predict(integral, rows[own], columns[own], fold, n_threads)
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
