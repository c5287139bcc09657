"""Finds the copies of a row that are no observations of their own.

Equal rows usually are: a product is sold again at its price, and new rows will repeat the old ones
too. But detailed rows that agree were copied, by a join or by oversampling. One would then vouch
for another among the held-out rows, so they become one row.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .._utils._typing import Array
from ._blocks._numbers import choose_origins
from ._categories import number_categories
from ._columns import Coded, as_coded, is_numeric
from ._reading import are_nearly_distinct
from ._table import Table

_CELLS_PER_BLOCK = 2**18
_MOST_JUDGED_ROWS = 1000
_MOST_JUDGED_COLUMNS = 200
_MOST_MEASUREMENTS = 4
# Rows are detailed if chance would give a twin to at most this share of them.
_MOST_SHARE_BY_CHANCE = 0.05
_LEAST_DISTINCT_ROWS = 50
# A whole table was copied if nearly every row stands a few times.
_MOST_SINGLE_SHARE = 0.1
_MOST_COPIES_OF_TABLE = 4
_LEAST_OVERSAMPLED_SHARE = 0.25


def merge_copies(
    table: Table, kinds: Array, targets: Array, keys: Array | None = None
) -> tuple[Array, Array] | None:
    """Return the rows to keep and each row's position among them, or None to keep all.

    Rows with different `keys` are no copies.
    """
    originals = _find_originals(table, kinds, targets.reshape(len(targets), -1), keys)
    every = np.arange(len(originals))
    if (originals == every).all():
        return None
    originals = np.where(
        _mark_copied(table, kinds, targets, originals)[originals], originals, every
    )
    is_kept = originals == every
    return None if is_kept.all() else (every[is_kept], (is_kept.cumsum() - 1)[originals])


def _find_originals(table: Table, kinds: Array, values: Array, keys: Array | None) -> Array:
    """Return the first copy of each row. Inputs that also occur with another target have none."""
    originals = np.arange(table.shape[0])
    suspects = np.flatnonzero(_have_twins(_weigh_numbers(table, kinds)))
    if not len(suspects):
        return originals
    hashes = _hash_rows(table.take(suspects), kinds)
    if keys is not None:
        hashes += _mix(keys[suspects], len(kinds))
    _, firsts, twins = np.unique(hashes, return_index=True, return_inverse=True)
    candidates = suspects[firsts][twins]
    differs = (values[suspects] != values[candidates]).any(axis=1)
    is_copy = np.bincount(twins, differs)[twins] == 0
    originals[suspects[is_copy]] = candidates[is_copy]
    return originals


def _mark_copied(table: Table, kinds: Array, targets: Array, originals: Array) -> Array:
    """Mark the original rows that are too detailed to have been observed again."""
    distinct, n_copies = np.unique(originals, return_counts=True)
    sample = table.take(distinct[:: -(-len(distinct) // _MOST_JUDGED_ROWS)])
    n_rows = sample.shape[0]
    measurements = []
    chance_of_twin = float(len(distinct))
    is_copied = np.zeros(len(originals), bool)
    numeric, others = np.flatnonzero(is_numeric(kinds)), np.flatnonzero(~is_numeric(kinds))
    for column in [*others, *numeric[:: len(numeric) // _MOST_JUDGED_COLUMNS + 1]]:
        counts = np.bincount(as_coded(sample.column(column)).codes + 1)
        if is_numeric(kinds[column]):
            if are_nearly_distinct(int(np.count_nonzero(counts)), n_rows - counts[0]):
                measurements.append(column)
        elif 2 * np.count_nonzero(counts) > n_rows:
            return is_copied  # each row describes a thing with a name, which can occur again
        chance_of_twin *= float(counts @ counts) / n_rows**2
    if chance_of_twin > _MOST_SHARE_BY_CHANCE or len(distinct) < _LEAST_DISTINCT_ROWS:
        return is_copied
    if targets.ndim == 1 and _is_oversampled(targets[distinct], n_copies):
        return ~is_copied
    if np.median(n_copies) > _MOST_COPIES_OF_TABLE:
        return is_copied  # a catalogue, of which each item was observed many times
    if np.mean(n_copies == 1) <= _MOST_SINGLE_SHARE:
        return ~is_copied
    repeated = distinct[n_copies > 1]
    rows = table.take(repeated)
    for column in measurements[:_MOST_MEASUREMENTS]:
        is_copied[repeated] |= _are_measured(as_coded(rows.column(column)))
    return is_copied


def _is_oversampled(labels: Array, n_copies: Array) -> bool:
    """Whether the rows of one class hardly ever repeat, while those of another often do."""
    counts = np.bincount(labels)
    shares = np.bincount(labels, n_copies > 1) / np.maximum(counts, 1)
    is_single = (counts >= _LEAST_DISTINCT_ROWS / 2) & (shares <= _MOST_SHARE_BY_CHANCE)
    return bool(is_single.any() and shares.max() >= _LEAST_OVERSAMPLED_SHARE)


def _are_measured(column: Coded) -> Array:
    """Mark the cells that are neither missing nor 0, in which rows agree for good reasons."""
    is_zero = [isinstance(value, Real) and value == 0 for value in column.values]
    return ~np.array([*is_zero, True])[column.codes]


def _have_twins(keys: Array) -> Array:
    ordered = np.sort(keys)
    return np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]) | np.isnan(keys)


def _numbers_by_block(table: Table, kinds: Array) -> Iterator[tuple[slice, Any]]:
    origins = choose_origins(table, kinds)
    for rows, block in table.blocks(int(_CELLS_PER_BLOCK / max(table.cells_per_row(), 1)) + 1):
        yield rows, block.numbers(kinds, origins)


def _weigh_numbers(table: Table, kinds: Array) -> Array:
    """Return a weighted sum of each row's numbers. It is far quicker than a hash."""
    factors = np.random.default_rng(0).random(len(kinds)) * is_numeric(kinds)
    sums = np.empty(table.shape[0])
    for rows, numbers in _numbers_by_block(table, kinds):
        # Not by BLAS, which may round two equal rows differently.
        is_sparse = sparse.issparse(numbers)
        sums[rows] = numbers @ factors if is_sparse else np.einsum("ij,j->i", numbers, factors)
    return sums


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ (bits >> np.uint64(29))


def _mix(bits: Array, columns: Array | int) -> Array:
    """Hash 64 bits, differently in each column. Zero stays zero, as in a sparse matrix."""
    odd = _scramble(np.atleast_1d(columns).astype(np.uint64) + np.uint64(1)) | np.uint64(1)
    return _scramble(_scramble(bits) * odd)


def _bits(numbers: Array) -> Array:
    """Return the numbers' bits, with one pattern for both zeros and one for every NaN."""
    return np.fmin(numbers.astype(np.float64) + 0.0, np.inf).view(np.uint64)


def _hash_rows(table: Table, kinds: Array) -> Array:
    keys = np.zeros(table.shape[0], np.uint64)
    is_number = is_numeric(kinds)
    for rows, numbers in _numbers_by_block(table, kinds):
        if sparse.issparse(numbers):
            mixed = _mix(_bits(numbers.data), numbers.indices) * is_number[numbers.indices]
            keys[rows] = np.diff(np.append(np.uint64(0), mixed).cumsum()[numbers.indptr])
        else:
            keys[rows] = _mix(_bits(numbers[:, is_number]), np.flatnonzero(is_number)).sum(axis=1)
    for index in np.flatnonzero(~is_number).tolist():
        values, codes = number_categories(as_coded(table.column(index)))
        keys += _mix(np.arange(1, len(values) + 2, dtype=np.uint64), index)[codes]
    return keys
