"""Which rows each tree grows on."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.grow._criterion import SAMPLE
from ..._input._targets import balance, to_unit_mean
from ..._model._draws import Draws, Fingerprint, count_draws, hold_blocks
from ..._utils._typing import Array


def sort_samples(targets: Array, weights: Array) -> Array:
    """Return the rows as the core's samples. Rows of values all get the label 0."""
    labels = targets if targets.ndim == 1 else np.zeros(len(targets), np.int32)
    rows = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
    samples = np.empty(len(rows), SAMPLE)
    samples["row"], samples["label"], samples["weight"] = rows, labels[rows], weights[rows]
    return samples


@dataclass(frozen=True)
class Sampler:
    """Draws each tree's samples from its seed."""

    # All rows, sorted by label.
    samples: Array
    # How many to draw, or None to take each once.
    n_drawn: int | None = None
    with_replacement: bool = False
    # Whether the classes are reweighted after the draw, and whether each gets an equal part of it.
    balances_weights: bool = False
    balances_draw: bool = False
    # The most rows that judge a tree, or None for all that it did not draw.
    n_held_out: int | None = None
    # Each row's block of time. A tree drops some blocks from its draw, and only those judge it.
    time_blocks: Array | None = None

    @property
    def strata(self) -> Array:
        sizes = (
            np.bincount(self.samples["label"])
            if self.balances_draw
            else np.array([len(self.samples)])
        )
        return sizes[sizes > 0]

    def counts(self, seed: int) -> Array:
        if self.n_drawn is None:
            return np.ones(len(self.samples), np.intp)
        counts = count_draws(seed, self.strata, self.n_drawn, self.with_replacement)
        counts = counts if self.balances_draw else counts.take(self._ranks)
        return counts if self.time_blocks is None else counts * ~self._in_held_blocks(seed)

    def _in_held_blocks(self, seed: int) -> Array:
        assert self.time_blocks is not None
        return hold_blocks(seed, self.time_blocks)[self.samples["row"]]

    @cached_property
    def _ranks(self) -> Array:
        """The samples' places in the order of their rows. A record of these tells no label."""
        ranks = np.empty(len(self.samples), np.intp)
        ranks[np.argsort(self.samples["row"], kind="stable")] = np.arange(len(ranks))
        return ranks

    @cached_property
    def _has_unit_weights(self) -> bool:
        return bool((self.samples["weight"] == 1).all())

    @property
    def has_judges(self) -> bool:
        return self.n_drawn is not None and self.n_held_out != 0

    def held_out(self, seed: int) -> Array:
        """Return the rows that judge a tree."""
        if not self.has_judges:
            return np.empty(0, np.int32)
        is_held = self.counts(seed) == 0 if self.time_blocks is None else self._in_held_blocks(seed)
        rows = self.samples["row"].take(np.flatnonzero(is_held))
        if self.n_held_out is None or self.n_held_out >= len(rows):
            return rows
        chances = np.random.default_rng([seed, 2]).random(len(rows))
        return rows[chances < self.n_held_out / len(rows)]

    def __call__(self, seed: int) -> Array:
        if self.n_drawn is None and not self.balances_weights:
            return self.samples.copy()
        counts = self.counts(seed)
        drawn = np.flatnonzero(counts > 0)
        samples = self.samples.take(drawn)
        if self._has_unit_weights and not (self.with_replacement or self.balances_weights):
            return samples
        weights = samples["weight"].astype(np.float64) * counts[drawn]
        if self.balances_weights:
            weights = balance(samples["label"], weights)
        samples["weight"] = to_unit_mean(weights)
        return samples

    def fingerprint(self) -> Fingerprint:
        """Return a value that is equal for samplers which draw the same rows."""
        start = int(self.samples["label"].any())
        if self.balances_draw:
            start = zlib.crc32(self.strata.astype("<i8").tobytes())
        return zlib.crc32(self.samples["row"].tobytes(), start), self.n_drawn, self.with_replacement

    def record(self, positions: Array) -> "Draws":
        """Return a record of the draws, given each of the user's rows' training row, or -1."""
        if self.n_drawn is None:
            return Draws(np.minimum(positions, 0), np.ones(1, np.int64), 1, False)
        places = np.full(len(self.samples) + 1, -1, np.int32)
        places[self.samples["row"]] = (
            np.arange(len(self.samples)) if self.balances_draw else self._ranks
        )
        strata = self.strata.astype(np.int64)
        blocks = self.time_blocks
        if blocks is not None and self.balances_draw:
            blocks = blocks[self.samples["row"]]
        return Draws(places[positions], strata, self.n_drawn, self.with_replacement, blocks)
