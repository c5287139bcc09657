"""Estimates the Shapley values of members that have no grown trees, from orders of the columns."""

from collections.abc import Sequence

import numpy as np

from ..._core._source import DenseSource
from ..._input import Encoder
from ..._model import Member
from ..._utils._typing import Array

_LEAST_PAIRS = 2


class OrderSampler:
    """Puts a row's columns into each background row, in random orders and in their reverses."""

    def __init__(
        self,
        members: Sequence[Member],
        n_scores: int,
        encoder: Encoder,
        references: Array,
        n_pairs: int,
        seed: int,
    ) -> None:
        self.members, self.n_scores, self.references = members, n_scores, references
        self.sources, self.first_paired = encoder.feature_column_pairs, encoder.first_paired
        shape = len(references), max(n_pairs, _LEAST_PAIRS), len(encoder.kinds)
        # For each game, pair, direction and column: its place in the order.
        ranks = np.random.default_rng(seed).random(shape).argsort(axis=-1)
        self.ranks = np.stack([ranks, shape[-1] - 1 - ranks], axis=2)

    def explain(self, row: Array, crossed: Array) -> Array:
        """Return the sums over the games of the values and their variances, by column and score."""
        crossed = crossed.reshape(len(self.references), -1, 2)
        sums = np.zeros((2, self.ranks.shape[-1], self.n_scores))
        for reference, mixes, ranks in zip(self.references, crossed, self.ranks, strict=True):
            steps = np.diff(self._score_steps(row, reference, mixes, ranks), axis=2)
            by_pair = np.take_along_axis(steps, ranks[..., None], axis=2).mean(axis=1)
            sums += by_pair.mean(axis=0), by_pair.var(axis=0, ddof=1) / len(by_pair)
        return sums

    def _score_steps(self, row: Array, reference: Array, mixes: Array, ranks: Array) -> Array:
        """Return the scores before and after each column of each order joins."""
        n_joined = np.arange(ranks.shape[-1] + 1)[:, None]
        firsts, seconds = (ranks[..., None, columns] < n_joined for columns in self.sources)
        features = np.where(firsts, row, reference)
        paired = np.s_[..., self.first_paired :]
        mixed = np.where(firsts[paired], mixes[:, 0], mixes[:, 1])
        features[paired] = np.where(firsts[paired] == seconds[paired], features[paired], mixed)
        source = DenseSource(features.reshape(-1, len(row)), True)
        total, scores = np.zeros((2, source.n_samples, self.n_scores))
        for member in self.members:
            member.write_scores(source, scores, 1)
            total += member.weight * scores
        return total.reshape(*features.shape[:-1], -1)
