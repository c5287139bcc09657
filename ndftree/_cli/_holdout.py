"""Chooses the rows of `--holdout`, so that no row is scored whose copy was learned from."""

import numpy as np
import pandas as pd

from .._input import as_table
from .._input._copies import merge_copies
from .._input._targets import hold_out
from .._utils._typing import Array

# If a row is less likely than this to meet its like by chance, equal rows are copies.
_MOST_CHANCE_OF_TWIN = 0.5


def _group_copies(X: pd.DataFrame) -> Array:
    """Number the rows, with one number for all the copies of a row.

    Where the columns allow few different rows, equal ones are no copies: new rows repeat them too.
    """
    codes = np.column_stack([pd.factorize(column)[0] + 1 for _, column in X.items()])
    distinct, groups = np.unique(codes, axis=0, return_inverse=True)
    if len(distinct) < len(X):
        shares = (np.bincount(column) / len(distinct) for column in distinct.T)
        chance_of_twin = len(distinct) * np.prod([share @ share for share in shares])
        table = as_table(X)
        if chance_of_twin < _MOST_CHANCE_OF_TWIN or merge_copies(
            table, table.kinds(), np.zeros(len(X))
        ):
            return groups.ravel()
    return np.arange(len(X))


def hold_out_rows(X: pd.DataFrame, strata: Array, share: float, seed: int) -> Array:
    """Mark a share of the rows of each stratum, each with all its copies."""
    rng, groups = np.random.default_rng(seed), _group_copies(X)
    _, held = hold_out(strata, share, rng)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(sizes) == len(X):
        return np.isin(groups, held)
    # Whole groups are drawn instead, until they fill the same number of rows.
    room, is_held = (
        np.bincount(strata[held], minlength=strata.max() + 1),
        np.zeros(len(sizes), bool),
    )
    for group in rng.permutation(len(sizes)).tolist():
        stratum = strata[firsts[group]]
        if sizes[group] <= room[stratum]:
            room[stratum] -= sizes[group]
            is_held[group] = True
    return is_held[groups]
