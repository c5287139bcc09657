"""Merges the copies of a row, so that one cannot vouch for another among the held-out rows."""

import hashlib

import numpy as np
from scipy import sparse

from .._utils._typing import Array
from ._categories import as_category
from ._columns import Kind, as_coded
from ._encoder import choose_origins
from ._table import Table

# Inputs that recur more often, or with other targets, are a cell that many real rows fall into.
_MOST_COPIES = 8
_CELLS_PER_BLOCK = 2**18


def merge_copies(
    table: Table, kinds: Array, values: Array, keys: Array | None = None
) -> tuple[Array, Array]:
    """Return the rows to keep, and the position among them that stands for each row.

    Their order follows from their contents, so a fit does not depend on the table's own order.
    Rows with different `keys` are no copies.
    """
    inputs, values = _hash_rows(table, kinds), values.reshape(len(values), -1)
    if keys is not None:
        inputs += _mix(keys, len(kinds))
    order = np.lexsort((*values.T, inputs)) if _has_ties(inputs) else np.argsort(inputs)
    inputs, values = inputs[order], values[order]
    is_first = np.append(True, inputs[1:] != inputs[:-1])
    firsts, groups = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    sizes = np.diff(firsts, append=len(order))
    are_alike = (values[firsts] == values[firsts + sizes - 1]).all(axis=1)
    is_kept = is_first | ~(are_alike & (sizes <= _MOST_COPIES))[groups]
    positions = np.empty(len(order), np.int32)
    positions[order] = np.cumsum(is_kept) - 1
    return order[is_kept], positions


def _has_ties(keys: Array) -> bool:
    return not np.diff(np.sort(keys)).all()


def _scramble(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ (bits >> np.uint64(29))


def _mix(bits: Array, columns: Array | int) -> Array:
    """Hash 64 bits, differently in each column. Zero stays zero, as in a sparse matrix."""
    odd = _scramble(np.atleast_1d(columns).astype(np.uint64) + np.uint64(1)) | np.uint64(1)
    return _scramble(_scramble(bits) * odd)


def _bits(numbers: Array) -> Array:
    """One pattern for both zeros, and one for every NaN."""
    return np.fmin(numbers.astype(np.float64) + 0.0, np.inf).view(np.uint64)


def _hash_rows(table: Table, kinds: Array) -> Array:
    keys, origins = np.zeros(table.shape[0], np.uint64), choose_origins(table, kinds)
    is_number = kinds != Kind.CATEGORY
    for rows, block in table.blocks(int(_CELLS_PER_BLOCK / max(table.cells_per_row(), 1)) + 1):
        numbers = block.numbers(kinds, origins)
        if sparse.issparse(numbers):
            mixed = _mix(_bits(numbers.data), numbers.indices) * is_number[numbers.indices]
            keys[rows] = np.diff(np.append(np.uint64(0), mixed).cumsum()[numbers.indptr])
        else:
            keys[rows] = _mix(_bits(numbers[:, is_number]), np.flatnonzero(is_number)).sum(axis=1)
    for index in np.flatnonzero(~is_number).tolist():
        column = as_coded(table.column(index))
        texts = (ascii(as_category(value)).encode() for value in column.values)
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        keys += _mix(np.frombuffer(digests + bytes(8), "<u8"), index)[column.codes]
    return keys
