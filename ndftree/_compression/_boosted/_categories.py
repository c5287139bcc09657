"""Makes an encoder smaller, by rounding its categories' features and forgetting some categories."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ..._core._tree import Tree, make_tree
from ..._format._container import encode
from ..._input import Encoder, Table
from ..._input._categories import CategoryPair
from ..._input._columns import as_coded
from ..._input._storage import pack_encoder
from ..._utils._typing import Array
from ..._view import ModelView, TreeView
from .._rounding import BITS_IN_HALF, power_of_two, round_to

# What an entry takes in a file, roughly. Only the ratios matter.
_BYTES_PER_CHARACTER, _BYTES_PER_KEY, _BYTES_PER_FEATURE = 0.5, 1.5, 0.7
# Trees tell a few categories apart one by one, so those keep more digits.
_MOST_EXACT_LEVELS, _STEPS_PER_DEVIATION = 30, 8
_N_BISECTIONS = 14


def encoder_bytes(encoder: Encoder) -> int:
    return len(encode(pack_encoder(encoder)))


class _Levels:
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
    """Its encoders number the features as the model's does, so the model's trees can read them."""

    def __init__(self, view: ModelView[Any], table: Table, weights: Array) -> None:
        self.encoder: Encoder = view.inputs.encoder
        categories, pairs = self.encoder.categories, self.encoder.pairs
        gains = sum(tree.feature_gains() for tree in view.trees) if categories else 0
        gains = np.asarray(gains) / (np.sum(gains) or 1)
        own_gains = (gains[places] for places in self.encoder.category_features)
        self.columns, self.pairs, rows = {}, [], {}
        for j, codes in categories.items():
            rows[j] = codes.find(as_coded(table.column(j)), table.describe(j))
            self.columns[j] = _Levels(codes.features, rows[j], weights, next(own_gains))
        for pair in pairs:
            first, second = pair.columns
            found = pair.find(rows[first] * len(categories[second].features) + rows[second])
            self.pairs.append(_Levels(pair.features, found, weights, next(own_gains)))

    def _members(self, pair: CategoryPair) -> tuple[Array, Array]:
        """Return the rows of each key's two categories."""
        return np.divmod(pair.keys, len(self.encoder.categories[pair.columns[1]].features))

    def prune(self, price: float) -> Encoder:
        """Keep what is worth this price for each byte. A category is also worth its pairs."""
        old, surplus, pair_surplus = self.encoder, {}, []
        for j, codes in old.categories.items():
            sizes = _BYTES_PER_CHARACTER * np.array([len(str(c)) + 2 for c in codes.categories])
            sizes += _BYTES_PER_FEATURE * codes.features.shape[1]
            surplus[j] = np.append(self.columns[j].worth - price * sizes, 0)
        for pair, levels in zip(old.pairs, self.pairs, strict=True):
            size = _BYTES_PER_KEY + _BYTES_PER_FEATURE * pair.features.shape[1]
            pair_surplus.append(levels.worth - price * size)
            for j, rows in zip(pair.columns, self._members(pair), strict=True):
                surplus[j] += np.bincount(rows, pair_surplus[-1].clip(0) / 2, len(surplus[j]))

        categories, new_rows, pairs = {}, {}, []
        for j, codes in old.categories.items():
            is_kept = surplus[j][:-1] >= 0
            names = list(compress(codes.categories, is_kept))
            features = self.columns[j].keep(np.flatnonzero(is_kept))
            categories[j] = replace(codes, categories=names, features=features)
            new_rows[j] = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), len(names))
        for pair, levels, own in zip(old.pairs, self.pairs, pair_surplus, strict=True):
            first, second = (
                new_rows[j][rows] for j, rows in zip(pair.columns, self._members(pair), strict=True)
            )
            kept = np.flatnonzero((own >= 0) & (first >= 0) & (second >= 0))
            keys = first[kept] * len(categories[pair.columns[1]].features) + second[kept]
            features = levels.keep(kept)
            if not len(kept):  # a pair needs a key, so one gets the features of all the others
                keys, features = np.zeros(1), np.tile(features, (2, 1))
            pairs.append(CategoryPair(pair.columns, keys.astype(np.int64), features))
        return replace(old, categories=categories, pairs=tuple(pairs))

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


def without_unread(trees: Sequence[Tree], encoder: Encoder) -> tuple[list[Tree], Encoder]:
    """Drop the pairs, and the columns' categories, that no tree reads. No prediction changes."""
    if not encoder.categories:
        return list(trees), encoder
    names, each = ("threshold_inputs", "network_inputs"), [TreeView(tree) for tree in trees]
    is_read = np.zeros(len(encoder.feature_columns), bool)
    is_read[np.concatenate([view.arrays[name] for view in each for name in names])] = True
    is_kept, pairs, n_columns = np.ones_like(is_read), [], len(encoder.categories)
    for pair, places in zip(encoder.pairs, encoder.category_features[n_columns:], strict=True):
        is_kept[places] = is_read[places].any()
        if is_read[places].any():
            pairs.append(pair)
    paired, categories = {j for pair in pairs for j in pair.columns}, dict(encoder.categories)
    for (j, codes), places in zip(categories.items(), encoder.category_features, strict=False):
        if j not in paired and not is_read[places].any():
            categories[j] = replace(
                codes, categories=[], features=np.zeros_like(codes.features[:1])
            )
    if not is_kept.all():
        numbers = (is_kept.cumsum() - 1).astype(np.int32)
        changed = [v.arrays | {name: numbers[v.arrays[name]] for name in names} for v in each]
        trees = [make_tree(int(is_kept.sum()), each[0].width, arrays) for arrays in changed]
    return list(trees), replace(encoder, categories=categories, pairs=tuple(pairs))
