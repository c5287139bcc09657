"""A record of the rows that a forest's trees drew, from which their seeds draw them again."""

import zlib
from dataclasses import dataclass

import numpy as np

from .._format._state import State, get, get_array, require
from .._utils._typing import Array

# A checksum of the rows, how many are drawn, and whether with replacement.
Fingerprint = tuple[int, int | None, bool]
HELD_SHARE_OF_BLOCKS = 0.2


def count_draws(seed: int, strata: Array, n_drawn: int, with_replacement: bool) -> Array:
    """Draw equally many from each stratum, and return how often each sample came."""
    rng = np.random.default_rng(seed)
    n_each = n_drawn // len(strata)
    ends = np.cumsum(strata)
    drawn = [
        end - n + rng.choice(n, n_each, with_replacement)
        for n, end in zip(strata, ends, strict=True)
    ]
    if with_replacement:
        return np.bincount(np.concatenate(drawn), minlength=ends[-1])
    # Bytes stay in the cache while they are put in another order.
    counts = np.zeros(ends[-1], np.int8)
    counts[np.concatenate(drawn)] = 1
    return counts


def hold_blocks(seed: int, blocks: Array) -> Array:
    """Mark the samples in the blocks of time that a tree does not see."""
    n_blocks = blocks.max() + 1
    order = np.random.default_rng([seed, 3]).permutation(n_blocks)
    return (order < max(round(HELD_SHARE_OF_BLOCKS * n_blocks), 1))[blocks]


@dataclass(frozen=True, eq=False)
class Draws:
    # Each of the user's rows' place among the samples, or -1.
    places: Array
    strata: Array
    n_drawn: int
    with_replacement: bool
    # Each sample's block, if they are in order of time.
    blocks: Array | None = None

    def counts(self, seed: int) -> Array:
        """Return how often the tree of this seed drew each of the user's rows."""
        counts = count_draws(seed, self.strata, self.n_drawn, self.with_replacement)
        if self.blocks is not None:
            counts[hold_blocks(seed, self.blocks)] = 0
        return np.append(counts, [0])[self.places]

    def _checksum(self) -> int:
        return zlib.crc32(self.counts(0).astype("<i4").tobytes())

    def pack(self) -> State:
        shown = {name: value for name, value in vars(self).items() if value is not None}
        return shown | {"checksum": self._checksum()}

    @classmethod
    def unpack(cls, state: State) -> "Draws | None":
        """Return None under a NumPy that would draw other rows from the same seeds."""
        places = get_array(state, "places", np.int32, None)
        strata, n_drawn = get_array(state, "strata", np.int64, None), get(state, "n_drawn", int)
        require(
            0 < strata.min() <= strata.max() <= len(places)
            and -1 <= places.min() <= places.max() < strata.sum() <= len(places)
            and 0 < n_drawn <= strata.sum(),
            "its record of the drawn rows is invalid",
        )
        blocks = None
        if "blocks" in state:
            blocks = get_array(state, "blocks", np.int32, int(strata.sum()))
            require(0 <= blocks.min() <= blocks.max() < len(blocks), "its blocks are invalid")
        draws = cls(places, strata, n_drawn, get(state, "with_replacement", bool), blocks)
        return draws if draws._checksum() == state["checksum"] else None
