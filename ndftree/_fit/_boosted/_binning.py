"""Cuts a feature into bins of about equally many rows."""

import numpy as np

from ..._core.grow._bins import find_bins
from ..._utils._typing import Array

# A feature's edges, and each row's bin.
Binned = tuple[Array, Array]


def choose_edges(values: Array, max_bins: int) -> Array:
    """Return the greatest value of each bin. They lie between values, and the last is infinity."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    lasts = np.arange(len(distinct) - 1)
    if len(distinct) > max_bins:
        # A value that would fill several bins takes only one.
        totals = np.minimum(counts, counts.sum() / max_bins).cumsum()
        lasts = np.searchsorted(totals, totals[-1] * np.arange(1, max_bins) / max_bins)
        lasts = np.unique(lasts.clip(max=len(distinct) - 2))
    below, above = distinct[lasts], distinct[lasts + 1]
    middles = below / 2 + above / 2
    return np.append(np.where(middles < above, middles, below), [np.inf]).astype(np.float32)


def bin_values(values: Array, edges: Array) -> Binned:
    return edges, find_bins(values, edges[:-1])
