"""Reads the user's monotonic constraints."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._input import Columns
from .._input._blocks import DerivedBlock
from .._utils._typing import Array


def read_constraints(monotonic_cst: Any, names: Array | None, n_columns: int) -> Array:
    """Return 1, -1 or 0 for each column."""
    if monotonic_cst is None:
        return np.zeros(n_columns, np.int8)
    known = [] if names is None else list(names)
    keys = list(monotonic_cst.keys()) if hasattr(monotonic_cst, "iloc") else []
    if any(isinstance(key, str) for key in keys) and keys != known:
        raise ValueError("monotonic_cst is a Series in another order than X. Give it as a dict.")
    if isinstance(monotonic_cst, Mapping):
        if unknown := [name for name in monotonic_cst if name not in known]:
            raise ValueError(f"monotonic_cst names {unknown}, which X does not have.")
        monotonic_cst = [monotonic_cst.get(name, 0) for name in known] or [0] * n_columns
    given = np.asarray(monotonic_cst)
    if given.shape != (n_columns,) or not np.isin(given, [-1, 0, 1]).all():
        raise ValueError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {n_columns} columns of X, but "
            f"it is {monotonic_cst!r:.200}."
        )
    return given.astype(np.int8)


def read_directions(monotonic_cst: Any, columns: Columns) -> Array | None:
    """Return 1, -1 or 0 for each feature, or None if none is constrained."""
    encoder, titles = columns.encoder, columns.titles
    given = read_constraints(monotonic_cst, columns.names, len(titles))
    if not given.any():
        return None
    if unordered := [titles[j] for j in encoder.categories if given[j]]:
        raise ValueError(
            f"monotonic_cst constrains {unordered[0]!r}, whose categories have no order."
        )
    if any(given[b.sources].any() for b in encoder.blocks if isinstance(b, DerivedBlock)):
        raise ValueError("monotonic_cst constrains a column that was free in the first fit.")
    directions = np.zeros(len(encoder.feature_columns), np.int8)
    directions[: len(titles)] = given
    return directions
