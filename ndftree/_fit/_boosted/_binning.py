"""Cuts features into bins of about equally many rows.

A feature is *sparse* if nearly all rows have one value. Only the others are then listed, so that
time and memory follow their number. That depends on the values alone, and not on how they are held.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._core._source import FeatureSource, SparseSource
from ..._core.boost._bins import MOST_BINS_IF_SPARSE, find_bins
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array

_MOST_UNCOMMON_SHARE = 0.1
# Listing a row's entries takes as long as several dense features do.
_LEAST_SPARSE_FEATURES = 64
_ENTRIES_PER_BIN = 8
_CUTS_OF_WHOLE_FEATURE = 8


class DenseBins(NamedTuple):
    feature: int
    # The greatest value of each bin.
    edges: Array
    codes: Array


class _Entries(NamedTuple):
    """The uncommon values of some sparse features."""

    rows: Array
    features: Array
    values: Array


class SparseBins(NamedTuple):
    # A row for each feature: its number, its bins, its common bin, and whether it is ever NaN.
    fields: Array = np.empty((0, 4), np.int64)
    # Those of one feature after another.
    edges: Array = np.empty(0, np.float32)
    # Each row's cells, as in a CSR matrix. A feature has a cell for each uncommon bin, and for NaN.
    row_starts: Array = np.zeros(1, np.int64)
    entries: Array = np.empty(0, np.int32)


@dataclass(frozen=True)
class BinnedFeatures:
    dense: list[DenseBins]
    sparse: SparseBins

    def __len__(self) -> int:
        return len(self.dense) + len(self.sparse.fields)

    @property
    def width(self) -> float:
        """The number of features, in which one that has few cuts to choose from counts in part."""
        n_bins = np.append([len(bins.edges) for bins in self.dense], self.sparse.fields[:, 1])
        return float(np.minimum((n_bins - 1) / _CUTS_OF_WHOLE_FEATURE, 1).sum())

    def reread(self, source: FeatureSource, features: Iterable[int]) -> Self:
        """Take some dense features from another source, with the same edges."""
        changed = set(features)
        dense = list(self.dense)
        for place, (feature, edges, _) in enumerate(dense):
            if feature in changed:
                dense[place] = _bin_column(feature, _read_column(source, feature), edges)
        return replace(self, dense=dense)


def bin_features(
    source: FeatureSource,
    features: Array,
    always_dense: Array,
    max_bins: int,
    least_rows: int,
    n_threads: int,
) -> BinnedFeatures:
    """Bin some varying features. A sparse one needs `least_rows` with uncommon values."""
    commons = np.full(source.n_features, np.nan, np.float32)
    may_be_sparse = np.zeros(source.n_features, bool)
    if max_bins >= MOST_BINS_IF_SPARSE and len(features) >= _LEAST_SPARSE_FEATURES:
        may_be_sparse[np.setdiff1d(features, always_dense)] = True
    most_uncommon = _MOST_UNCOMMON_SHARE * source.n_samples
    listed = []
    if isinstance(source, SparseSource):
        listed.append(_take_stored_entries(source, may_be_sparse, most_uncommon, commons))

    def read(j: int) -> DenseBins | _Entries:
        values = _read_column(source, j)
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if may_be_sparse[j] and len(values) - counts.max(initial=0) <= most_uncommon:
            commons[j] = distinct[counts.argmax()]
            rows = np.flatnonzero(values != commons[j])
            return _Entries(rows, np.full(len(rows), j), values[rows])
        return _bin_column(j, values, _choose_edges(distinct, counts, max_bins))

    found = list(map_in_threads(read, features[np.isnan(commons[features])].tolist(), n_threads))
    dense = [bins for bins in found if isinstance(bins, DenseBins)]
    if len(dense) == len(features):
        return BinnedFeatures(dense, SparseBins())
    if len(features) - len(dense) < _LEAST_SPARSE_FEATURES:
        return bin_features(source, features, features, max_bins, least_rows, n_threads)
    listed += [entries for entries in found if isinstance(entries, _Entries)]
    entries = _Entries(*map(np.concatenate, zip(*listed, strict=True)))
    is_kept = (np.bincount(entries.features) >= least_rows)[entries.features]
    if not is_kept.any():
        return BinnedFeatures(dense, SparseBins())
    entries = _Entries(*(part[is_kept] for part in entries))
    return BinnedFeatures(dense, _bin_entries(entries, commons, source.n_samples))


def _read_column(source: FeatureSource, feature: int) -> Array:
    return source.read([feature], np.arange(source.n_samples, dtype=np.int32))[:, 0]


def _bin_column(feature: int, values: Array, edges: Array) -> DenseBins:
    return DenseBins(feature, edges, find_bins(values, edges[:-1]))


def _choose_edges(distinct: Array, counts: Array, max_bins: int) -> Array:
    """Return the greatest value of each bin. They lie between values, and the last is infinity."""
    lasts = np.arange(len(distinct) - 1)
    if len(distinct) > max_bins:
        # A value that would fill several bins takes only one.
        totals = np.minimum(counts, counts.sum() / max_bins).cumsum()
        lasts = np.searchsorted(totals, totals[-1] * np.arange(1, max_bins) / max_bins)
        lasts = np.unique(lasts.clip(max=len(distinct) - 2))
    return np.append(_between(distinct[lasts], distinct[lasts + 1]), np.float32("inf"))


def _between(below: Array, above: Array) -> Array:
    middles = below / 2 + above / 2
    return np.where(middles < above, middles, below)


def _take_stored_entries(
    source: SparseSource, may_be_sparse: Array, most_uncommon: float, commons: Array
) -> _Entries:
    """Return the entries of the features that are sparse as stored, and write their `commons`."""
    row_starts, features, values, defaults = source.arrays
    is_sparse = may_be_sparse & (np.bincount(features, minlength=len(defaults)) <= most_uncommon)
    commons[is_sparse] = defaults[is_sparse]
    taken = np.flatnonzero(is_sparse[features] & (values != defaults[features]))
    rows = np.repeat(np.arange(source.n_samples, dtype=np.int32), np.diff(row_starts))
    return _Entries(rows[taken], features[taken], values[taken])


def _sort_keys(features: Array, values: Array) -> Array:
    """Return integers that sort by feature and then by value, with NaN last."""
    bits = np.where(np.isnan(values), np.float32("nan"), values + np.float32(0)).view(np.int32)
    return features.astype(np.int64) << 32 | (bits ^ (bits >> 31 | -(2**31))).view(np.uint32)


def _bin_entries(entries: _Entries, commons: Array, n_rows: int) -> SparseBins:
    """Cut all sparse features at once. The common value and NaN get bins of their own."""
    is_present = np.bincount(entries.features) > 0
    numbers = np.flatnonzero(is_present)
    places = (np.cumsum(is_present) - 1)[np.concatenate([entries.features, numbers])]
    values = np.concatenate([entries.values, commons[numbers]])
    keys, inverse, counts = np.unique(
        _sort_keys(places, values), return_inverse=True, return_counts=True
    )
    # From here on, an array has an item for each distinct value of each feature.
    owners, distinct = keys >> 32, np.empty(len(keys), np.float32)
    distinct[inverse] = values
    at_commons, is_missing = inverse[len(entries.values) :], np.isnan(distinct)
    counts[at_commons] = counts[is_missing] = 0
    totals = np.bincount(owners, counts).astype(np.int64)
    before = np.cumsum(counts) - counts - (np.cumsum(totals) - totals)[owners]
    n_groups = np.clip(totals // _ENTRIES_PER_BIN, 1, MOST_BINS_IF_SPARSE - 2)[owners]
    groups = np.minimum(before * n_groups // np.maximum(totals, 1)[owners], n_groups - 1)
    is_alone = is_missing.copy()
    is_alone[at_commons] = True

    is_last = np.append(owners[1:] != owners[:-1], True)
    ends_bin = is_last | is_alone | np.roll(is_alone, -1) | (groups != np.roll(groups, -1))
    is_top = is_last | np.roll(is_missing, -1)
    edges = np.where(is_top, np.float32("inf"), _between(distinct, np.roll(distinct, -1)))
    has_edge = ends_bin & ~is_missing
    n_bins = np.bincount(owners[has_edge])
    common_bins = np.cumsum(has_edge)[at_commons] - 1 - (np.cumsum(n_bins) - n_bins)
    fields = np.column_stack([numbers, n_bins, common_bins, np.bincount(owners, is_missing) > 0])

    ends_cell = ends_bin.copy()
    ends_cell[at_commons] = False
    cells = (np.cumsum(ends_cell) - ends_cell)[inverse[: len(entries.values)]]
    matrix = sparse.csr_array(
        (np.ones(len(cells), bool), (entries.rows, cells)), (n_rows, ends_cell.sum())
    )
    row_starts, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return SparseBins(fields.astype(np.int64), edges[has_edge], row_starts, indices)
