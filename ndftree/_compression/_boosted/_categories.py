"""Makes an encoder smaller, by rounding its categories' features and forgetting some categories."""

from collections.abc import Sequence

import numpy as np

from ..._core._tree import Tree
from ..._format._container import encode
from ..._input import Encoder, Table
from ..._input._blocks import Block, CategoryBlock, CodeBlock, NumberBlock, PairBlock
from ..._model import Model
from ..._utils._typing import Array
from ..._view import TreeView
from .._original import JUDGED_TREES
from .._trees._rounding import BITS_IN_HALF, power_of_two, round_to

# What an entry takes in a file, roughly. Only the ratios matter.
_BYTES_PER_CHARACTER, _BYTES_PER_KEY, _BYTES_PER_FEATURE = 0.5, 1.5, 0.7
# Trees tell a few categories apart one by one, so those keep more digits.
_MOST_EXACT_LEVELS = 30
_STEPS_PER_DEVIATION = 8
_N_BISECTIONS = 14


def encoder_bytes(encoder: Encoder) -> int:
    return len(encode(encoder.pack()))


class _LevelWorths:
    """The categories of one column or pair. The last row of `features` is for all others."""

    def __init__(self, features: Array, rows: Array, weights: Array, gains: Array) -> None:
        self.features = features.astype(np.float64)
        self.totals = np.bincount(rows, weights, len(features)) / weights.sum() + 1e-12
        squares = (self.features - self.totals @ self.features) ** 2
        variances = np.maximum(self.totals @ squares, 1e-12)
        # Each category's part in what the trees gained from these features.
        self.worth = (self.totals * (squares @ (gains / variances)))[:-1]
        self.steps = power_of_two(np.sqrt(variances) / _STEPS_PER_DEVIATION)
        if len(features) <= _MOST_EXACT_LEVELS + 1:
            self.steps /= 2**BITS_IN_HALF

    def keep(self, kept: Array) -> Array:
        """Return these rows, and then the mean of the others."""
        others = np.delete(np.arange(len(self.totals)), kept)
        rest = np.average(self.features[others], 0, self.totals[others])
        rows = np.vstack([self.features[kept], rest])
        return round_to(rows, np.maximum(self.steps, 2.0**-24), BITS_IN_HALF).astype(np.float32)


class CategoryPruner:
    """Its encoders number a boosted model's features as before, so that its trees can read them."""

    def __init__(self, model: Model, table: Table, weights: Array) -> None:
        self.encoder = model.encoder
        gains = model.feature_gains(JUDGED_TREES) if self.encoder.categories else np.zeros(0)
        gains, levels = gains / (gains.sum() or 1), self.encoder.find_levels(table)
        each = [
            _LevelWorths(block.features, block.find(levels), weights, gains[places])
            for block, places in self.encoder.level_blocks()
        ]
        self.columns = dict(zip(self.encoder.categories, each, strict=False))
        self.pairs = each[len(self.columns) :]

    def prune(self, price: float) -> Encoder:
        """Keep what is worth this price for each byte. A category is also worth its pairs."""
        old, surplus, pair_surplus = self.encoder, {}, []
        for j, block in old.categories.items():
            lengths = np.array([len(str(name)) + 2 for name in block.vocabulary.categories])
            sizes = _BYTES_PER_CHARACTER * lengths + _BYTES_PER_FEATURE * block.width
            surplus[j] = np.append(self.columns[j].worth - price * sizes, 0)
        for pair, levels in zip(old.pairs, self.pairs, strict=True):
            size = _BYTES_PER_KEY + _BYTES_PER_FEATURE * pair.width
            pair_surplus.append(levels.worth - price * size)
            for j, rows in zip(pair.columns, pair.members(), strict=True):
                surplus[j] += np.bincount(rows, pair_surplus[-1].clip(0) / 2, len(surplus[j]))

        blocks: list[Block] = [old.numbers]
        new_levels = {}
        for j, block in old.categories.items():
            is_kept = surplus[j][:-1] >= 0
            blocks.append(block.prune(is_kept, self.columns[j].keep(np.flatnonzero(is_kept))))
            new_levels[j] = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), is_kept.sum())
        pairs = []
        for pair, levels, excess in zip(old.pairs, self.pairs, pair_surplus, strict=True):
            first, second = (
                new_levels[j][rows] for j, rows in zip(pair.columns, pair.members(), strict=True)
            )
            kept = np.flatnonzero((excess >= 0) & (first >= 0) & (second >= 0))
            stride = int(new_levels[pair.columns[1]][-1]) + 1
            pairs.append(pair.prune((first[kept], second[kept]), stride, levels.keep(kept)))
        for later in old.blocks[len(blocks) :]:
            if not isinstance(later, CodeBlock):  # only an ensemble's own networks read it
                blocks.append(pairs.pop(0) if isinstance(later, PairBlock) else later)
        return Encoder(tuple(blocks))

    def prune_to_fit(self, n_bytes: float) -> Encoder:
        """Return the least pruned encoder within so many bytes, or else one without categories."""
        if encoder_bytes(best := self.prune(0)) <= n_bytes:
            return best
        low, high, best = np.log(1e-10), 0.0, self.prune(np.inf)
        for _ in range(_N_BISECTIONS):
            middle = (low + high) / 2
            if encoder_bytes(pruned := self.prune(np.exp(middle))) <= n_bytes:
                high, best = middle, pruned
            else:
                low = middle
        return best


def without_unread(
    trees: Sequence[Tree], encoder: Encoder, n_spared: int = 0
) -> tuple[list[Tree], Encoder]:
    """Drop the blocks, and the columns' categories, that no tree reads. No prediction changes.

    The first `n_spared` features stay as they are.
    """
    if len(encoder.blocks) == 1:
        return list(trees), encoder
    names, each = ("threshold_inputs", "network_inputs"), [TreeView(tree) for tree in trees]
    is_read = np.arange(len(encoder.feature_columns)) < n_spared
    is_read[np.concatenate([view.arrays[name] for view in each for name in names])] = True
    read = [block for block, places in encoder.placed() if is_read[places].any()]
    paired = {j for block in read if isinstance(block, PairBlock) for j in block.columns}
    is_kept = np.ones_like(is_read)
    blocks: list[Block] = []
    for block, places in encoder.placed():
        is_needed = is_read[places].any()
        if isinstance(block, CategoryBlock) and not is_needed and block.column not in paired:
            nothing = np.zeros(block.vocabulary.unknown, bool)
            blocks.append(block.prune(nothing, np.zeros_like(block.features[:1])))
        elif is_needed or isinstance(block, NumberBlock | CategoryBlock):
            blocks.append(block)
        else:
            is_kept[places] = False
    if not is_kept.all():
        numbers = (is_kept.cumsum() - 1).astype(np.int32)
        changed = [v.arrays | {name: numbers[v.arrays[name]] for name in names} for v in each]
        trees = [Tree(int(is_kept.sum()), each[0].width, arrays) for arrays in changed]
    return list(trees), Encoder(tuple(blocks))
