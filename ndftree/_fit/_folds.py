"""Reads the groups and the splits by which the user says which rows are held out together."""

from typing import Any

import numpy as np

from .._input._categories import number_categories
from .._input._columns import as_coded, code_objects
from .._input._frames import as_array
from .._utils._typing import Array

# The rows to train on, and those held out.
Fold = tuple[Array, Array]


def read_groups(groups: Any, n_rows: int, kept: Array) -> Array:
    """Return a number for each kept row's group. Missing groups count as one."""
    groups = as_array(groups, "groups")
    if groups.shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows.")
    groups = groups[kept]
    coded = code_objects(groups, "groups") if groups.dtype == object else as_coded(groups)
    return number_categories(coded)[1]


def holding_keys(splits: list[Any] | None, groups: Any, positions: Array) -> Array | None:
    """Return a key for each row of positive weight. Rows of one key are held out together."""
    if splits is None and groups is None:
        return None
    kept = np.flatnonzero(positions >= 0)
    keys = np.zeros(len(kept), np.uint64)
    if groups is not None:
        keys[:] = read_groups(groups, len(positions), kept)
    for train, held in [] if splits is None else given_folds(splits, positions):
        keys *= np.uint64(3)
        keys[train] += np.uint64(1)
        keys[held] += np.uint64(2)
    return keys


def units_of(folds: list[Fold], groups: Array | None, n_rows: int) -> Array:
    """Number the rows that are held out in the same folds alike. Each other keeps to its group."""
    keys = np.zeros(n_rows, np.intp)
    is_held = np.zeros(n_rows, bool)
    for _, held in folds:
        keys *= 2
        keys[held] += 1
        keys, is_held[held] = np.unique(keys, return_inverse=True)[1], True
    others = np.arange(n_rows) if groups is None else groups
    return np.unique(np.where(is_held, -1 - keys, others), return_inverse=True)[1]


def given_folds(splits: list[Any], positions: Array) -> list[Fold]:
    """Turn the user's splits into rows of the training set. Rows of zero weight are dropped."""
    folds = []
    for number, split in enumerate(splits):
        try:
            train, held = (np.setdiff1d(positions[rows], [-1]) for rows in map(np.asarray, split))
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {number} of cv is not two lists of X's rows: {error}"
            ) from None
        if not len(train) or not len(held) or len(np.intersect1d(train, held)):
            raise ValueError(
                f"Split {number} of cv must have rows to train on and other rows to hold out, "
                "with weights above 0."
            )
        folds.append((train, held))
    if not folds:
        raise ValueError("cv gives no splits. A generator can be used only once: pass a list.")
    return folds
