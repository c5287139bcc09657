"""Makes an encoder smaller, by forgetting the terms of text that matter least."""

import numpy as np

from .._format._container import encode
from .._input import Encoder, Table
from .._input._blocks import TextBlock
from .._input._text._lexicon import Texts
from .._utils._typing import Array

# Of what a term does for a score, this much counts for a topic.
_WORTH_OF_TOPICS = 0.05
_BYTES_PER_TERM = 8
_MOST_ATTEMPTS = 6


def text_bytes(encoder: Encoder) -> int:
    return sum(len(encode(block.pack())) for block in encoder.texts.values())


def prune_terms(encoder: Encoder, table: Table, n_bytes: float) -> Encoder:
    """Return an encoder with the same features, whose blocks of text take about so many bytes."""
    if text_bytes(encoder) <= n_bytes:
        return encoder
    worths = {column: _measure_worths(block, table) for column, block in encoder.texts.items()}
    ranked = np.sort(np.concatenate([*worths.values(), [np.inf]]))[::-1]

    def keep(count: int) -> Encoder:
        least = ranked[min(count, len(ranked) - 1)]
        blocks = [
            block.prune(worths[block.column] >= least, table)
            if isinstance(block, TextBlock)
            else block
            for block in encoder.blocks
        ]
        return Encoder(tuple(blocks))

    best = keep(0)
    fixed = text_bytes(best)
    count = int((n_bytes - fixed) / _BYTES_PER_TERM)
    for _ in range(_MOST_ATTEMPTS):
        if count < 1:
            break
        size = text_bytes(pruned := keep(count))
        best = pruned if size <= n_bytes else best
        if size <= n_bytes and (size >= 0.9 * n_bytes or count >= len(ranked)):
            break
        count = int(0.97 * count * (n_bytes - fixed) / max(size - fixed, 1))
    return best


def _measure_worths(block: TextBlock, table: Table) -> Array:
    """Return each term's part in the mean square of the scores, which are in standard units."""
    texts, lexicon = Texts.of(table.column(block.column)), block.lexicon
    energies = np.bincount(texts.codes) @ lexicon.weigh(texts.values).power(2)
    squares = (block.weights * block.units / lexicon.rarities.clip(1)[:, None]) ** 2
    squares[:, block.n_scores :] *= _WORTH_OF_TOPICS
    return energies * squares.sum(axis=1)
