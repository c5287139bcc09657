"""Chooses the rows of `--holdout`, so that no row is scored whose copy was learned from."""

import numpy as np
import pandas as pd

from .._input import as_table
from .._input._copies import merge_copies
from .._input._targets import hold_out
from .._utils._typing import Array

# If a row is less likely than this to meet its like by chance, equal rows are copies.
_MOST_CHANCE_OF_TWIN = 0.5


def _names_rows(column: pd.Series) -> bool:
    """Whether a column is an id, in which even copies differ: a text, or a running number."""
    if not column.is_unique:
        return False
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.dtype.kind in "iuf" and column.sort_values().diff().median() == 1


def _group_copies(X: pd.DataFrame) -> Array:
    """Number the rows, with one number for all the copies of a row.

    Where the columns allow few different rows, equal ones are no copies: new rows repeat them too.
    """
    X = X.loc[:, [not _names_rows(column) for _, column in X.items()]]
    if X.empty:
        return np.arange(len(X))
    hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    if len(firsts) < len(X):
        chance_of_twin = float(len(firsts))
        for _, column in X.iloc[firsts].items():
            chance_of_twin *= (column.value_counts(normalize=True, dropna=False) ** 2).sum()
        table = as_table(X)
        if chance_of_twin < _MOST_CHANCE_OF_TWIN or merge_copies(
            table, table.kinds(), np.zeros(len(X))
        ):
            return groups
    return np.arange(len(X))


def hold_out_rows(X: pd.DataFrame, strata: Array, share: float, seed: int) -> Array:
    """Mark a share of the rows of each stratum, each with all its copies."""
    rng, groups = np.random.default_rng(seed), _group_copies(X)
    _, held = hold_out(strata, share, rng)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(sizes) == len(X):
        return np.isin(groups, held)
    # Whole groups are drawn instead, until they fill the same number of rows.
    room = np.bincount(strata[held], minlength=strata.max() + 1)
    is_held = np.zeros(len(sizes), bool)
    for group in rng.permutation(len(sizes)).tolist():
        stratum = strata[firsts[group]]
        if sizes[group] <= room[stratum]:
            room[stratum] -= sizes[group]
            is_held[group] = True
    return is_held[groups]
