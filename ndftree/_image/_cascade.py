"""A fitted segmenter's stages, and the class probabilities that they give to pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core._tree import Tree
from .._core.pixels._boxes import GROUP_SIZE, quantize
from .._core.pixels._packed import PackedTrees, can_pack
from .._core.predict._predict import predict_mean
from .._utils._typing import Array, PathLike
from .._utils._windows import Sizes, Window, added
from .._view import TreeView
from ._backbone._embedding import Cache
from ._backbone._head import LEVELS_OF_CERTAINTY, FoldMap, Head
from ._features._channels import FilterBank
from ._features._probes import Probes, count_groups
from ._features._pyramid import Channels, Pyramid
from ._input._pictures import Picture
from ._input._spacing import Spacing

MAX_STAGES = 16
MAX_STEP = 64
N_FOLDS = 3
# A volume's tiles are larger, since more of each is spent on its halo.
_CELLS_PER_TILE = {2: 2**24, 3: 2**25}
# A wide halo shrinks them again, but only so far, since the time would then grow steeply.
_BYTES_PER_VOLUME_TILE = 360e6
_TILE_SHARES = (1, 0.8, 0.6, 0.45, 0.35, 0.25)
_PIXELS_PER_THREAD, _PACKED_PIXELS_PER_THREAD = 6144, 2**15
# Pixels are taken block by block, since neighbours share most of their paths.
_BLOCK_BITS = {2: (5, 5), 3: (3, 3, 4)}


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
    def boxes(self) -> Probes:
        return Probes(self.probes)

    def predict(
        self,
        pyramid: Pyramid,
        places: Array,
        fold: int | None,
        n_threads: int,
        settle_by: Array | None = None,
    ) -> Array:
        """Return the mean probabilities of all trees, or of those that never saw a fold.

        `settle_by` has a factor for each class, and lets a pixel with a clear label skip trees.
        """
        trees = list(self.trees if fold is None else self.trees[fold::N_FOLDS])
        votes = np.empty((places.shape[1], trees[0].n_classes), np.float32)
        if fold not in self._packed:
            is_packed = self.group_size > 1 and can_pack(trees)
            self._packed[fold] = PackedTrees(trees) if is_packed else None
        if packed := self._packed[fold]:
            order, size = _by_block(places), _PACKED_PIXELS_PER_THREAD * n_threads
            for start in range(0, len(order), size):
                chosen = order[start : start + size]
                boxes = pyramid.boxes(places.take(chosen, axis=1))
                votes[chosen] = packed.predict(boxes, n_threads, settle_by)
            return votes
        for start in range(0, len(votes), _PIXELS_PER_THREAD * n_threads):
            part = slice(start, start + _PIXELS_PER_THREAD * n_threads)
            means = np.empty(votes[part].shape)
            predict_mean(trees, pyramid.source(places[:, part], n_threads), means, n_threads)
            votes[part] = means
        return votes

    def __reduce__(self) -> tuple[Any, ...]:
        return Stage, (self.probes, self.group_size, self.trees)


def _by_block(places: Array) -> Array:
    """Order pixels by 16 bits of their block's number, which NumPy sorts by radix."""
    blocks = np.zeros(places.shape[1], np.uint16)
    for line, bits in zip(places, _BLOCK_BITS[len(places)], strict=True):
        blocks = (blocks << 16 // len(places)) + (line >> bits).astype(np.uint16)
    return np.argsort(blocks, kind="stable")


@dataclass(frozen=True)
class Cascade:
    """Stages, of which each after the first also reads the probabilities of the one before."""

    filter_bank: FilterBank
    n_classes: int
    # Those probabilities are computed at one pixel of each square or cube of this side.
    context_step: int
    stages: tuple[Stage, ...] = ()
    # Its channels follow the filter bank's.
    head: Head | None = None

    @property
    def spacing(self) -> Spacing:
        return self.filter_bank.spacing

    @property
    def head_channels(self) -> range:
        return range(len(self.filter_bank.names), self.n_channels(0))

    def n_channels(self, stage: int) -> int:
        return len(self.filter_bank.names) + self.n_classes * (bool(self.head) + (stage > 0))

    def with_weights_in(self, folder: PathLike) -> "Cascade":
        """Return one that looks for its backbone's weights in a folder."""
        if not self.head:
            return self
        embedding = self.head.embedding
        embedding = replace(embedding, backbone=embedding.backbone.in_folder(folder))
        return replace(self, head=replace(self.head, embedding=embedding))

    def keeping_logits(self, most_bytes: float = math.inf) -> "Cascade":
        """Return one that runs its backbone only once on a window, however often that is read."""
        return replace(self, head=self.head and replace(self.head, kept=Cache(most_bytes)))

    def _reaches(self, stages: Sequence[Stage]) -> list[Sizes]:
        return [added(stage.boxes.reach, self.spacing.steps(self.context_step)) for stage in stages]

    @property
    def halo(self) -> Sizes:
        """How far from a pixel the image can matter to it."""
        margins = self.filter_bank.margins
        if self.head:
            margins = tuple(map(max, margins, self.head.embedding.halo))
        return added(margins, *self._reaches(self.stages))

    def extent(self, shape: Sizes, window: Window) -> Window:
        """Return the pixels that can matter to a window. They lie within its halo."""
        read = window.grown(added(*self._reaches(self.stages))).within(shape)
        corners = [*read.grown(self.filter_bank.margins)]
        if self.head:
            corners += self.head.embedding.extent(shape, read)
        return Window(tuple(map(min, *corners)), tuple(map(max, *corners)))

    def tile_sides(self, shape: Sizes) -> Sizes:
        """Return the sides of a tile whose channels and probabilities take bounded memory."""
        n_pixels = _CELLS_PER_TILE[len(shape)] / max(self.n_channels(1), 32)
        for share in _TILE_SHARES:
            sides = self.spacing.sides(share * n_pixels)
            if len(shape) == 2 or self._count_bytes(sides, shape) <= _BYTES_PER_VOLUME_TILE:
                break
        return sides

    def _count_bytes(self, sides: Sizes, shape: Sizes) -> int:
        """Estimate the most that a tile holds: its channels, and one stage's finest integral."""
        most, reaches = 0, self._reaches(self.stages)
        for number, stage in enumerate(self.stages):
            inside = np.minimum(added(sides, *2 * reaches[number + 1 :]), shape)
            n_cells = np.prod(inside + 2 * np.array(stage.boxes.resolutions[0][1]))
            most = max(most, n_cells * 4 * GROUP_SIZE * count_groups(self.n_channels(number)))
        return most + 2 * self.n_channels(0) * np.minimum(added(sides, *2 * reaches), shape).prod()

    def prepare(
        self,
        number: int,
        stage: Stage,
        picture: Picture,
        window: Window,
        n_threads: int,
        folds: FoldMap | None = None,
    ) -> tuple[Pyramid, Channels]:
        """Integrate all that a stage's probes can read from the pixels of a window.

        Also return the last channels, which are the head's if there is one. With `folds`, a pixel's
        earlier probabilities come from trees and weights that never saw its fold.
        """
        widest = window.grown(added(stage.boxes.reach, *self._reaches(self.stages[:number])))
        widest = widest.within(picture.shape)
        parts = [Channels(self.filter_bank.levels(picture, widest), widest)]
        if self.head:
            parts.append(Channels(self.head.levels(picture, widest, n_threads, folds), widest))
        stages, steps = (*self.stages[:number], stage), self.spacing.steps(self.context_step)
        passes = _Passes(parts, picture.shape, steps, folds, n_threads)
        return passes.pyramid(stages, window), parts[-1]


@dataclass(frozen=True)
class _Passes:
    """The stages' passes over one part of a picture, whose channels they all read."""

    channels: Sequence[Channels]
    shape: Sizes
    steps: Sizes
    folds: FoldMap | None
    n_threads: int

    def pyramid(self, stages: Sequence[Stage], window: Window) -> Pyramid:
        """Return the last stage's pyramid, having run the earlier stages."""
        *earlier, stage = stages
        parts = list(self.channels)
        if earlier:
            parts.append(self._context(earlier, window.grown(stage.boxes.reach).within(self.shape)))
        return Pyramid.build(stage.boxes, stage.group_size, parts, window, self.shape)

    def _context(self, stages: Sequence[Stage], window: Window) -> Channels:
        cells = window.in_cells(self.steps)
        places = cells.centres(self.steps, self.shape)
        coarse = self._predict(stages[-1], self.pyramid(stages, Window.around(places)), places)
        levels = np.empty((coarse.shape[1], *cells.shape), np.int16)
        quantize(coarse.T.copy(), 0.0, LEVELS_OF_CERTAINTY, levels.reshape(len(levels), -1))
        for axis in range(len(self.steps), 0, -1):
            levels = levels.repeat(self.steps[axis - 1], axis)
        return Channels(levels, cells.in_pixels(self.steps))

    def _predict(self, stage: Stage, pyramid: Pyramid, places: Array) -> Array:
        if not self.folds:
            return stage.predict(pyramid, places, None, self.n_threads)
        folds = self.folds(places)
        out = np.empty((len(folds), stage.trees[0].n_classes), np.float32)
        for fold in np.unique(folds).tolist():
            in_fold = folds == fold
            out[in_fold] = stage.predict(pyramid, places[:, in_fold], fold, self.n_threads)
        return out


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
        trees.append(Tree(len(used) * size, tree.n_classes, arrays, tree.smoothing))
    return Stage(stage.probes[used], size, tuple(trees))
