"""Recognises a model's training table, so that its rows never pass for new ones.

A model keeps a checksum of the table's first rows, and one of all its targets. Those say nothing of
any one row, so a shuffled copy or a sample is not recognised.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..._format._notes import Fingerprint
from ..._input import as_table
from ..._utils._typing import Array
from ...inspection._explain._cells import cells_of, spell
from ...io._tables._spelling import loosely

FIRST_ROWS = 32
_MOST_COLUMNS = 100


def spell_rows(X: pd.DataFrame, y: Array) -> list[str]:
    """Spell the first rows in a way that does not depend on the kind of file."""
    some = X.iloc[:FIRST_ROWS, :: X.shape[1] // _MOST_COLUMNS + 1]
    pairs = zip(cells_of(as_table(some)), y.tolist(), strict=False)
    return [",".join(loosely(spell(cell)) for cell in (*row, target)) for row, target in pairs]


def _checksum(values: Iterable[Any]) -> int:
    return zlib.crc32("\n".join(map(str, values)).encode())


def take_fingerprint(X: pd.DataFrame, y: Array, is_held: Array) -> Fingerprint:
    held_out = np.packbits(is_held).tobytes().hex() if is_held.any() else ""
    return Fingerprint(len(y), _checksum(spell_rows(X, y)), _checksum(y.tolist()), held_out)


def find_unseen(known: Fingerprint | None, first_rows: list[str], y: Array) -> Array | None:
    """If a table starts as the training table did, mark the rows that were held out or added."""
    if not known or _checksum(first_rows[: min(known.n_rows, FIRST_ROWS)]) != known.first_rows:
        return None
    if len(y) < known.n_rows or _checksum(y[: known.n_rows].tolist()) != known.targets:
        return np.zeros(len(y), bool)  # it was edited, so any row may have been seen
    bits = np.frombuffer(bytes.fromhex(known.held_out), np.uint8)
    is_unseen = np.arange(len(y)) >= known.n_rows
    is_unseen[np.flatnonzero(np.unpackbits(bits)[: known.n_rows])] = True
    return is_unseen
