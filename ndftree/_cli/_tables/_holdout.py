"""Chooses the rows of `--holdout`, so that they are as new to the model as later rows will be."""

import numpy as np
import pandas as pd

from ..._input import as_table
from ..._input._copies import merge_copies
from ..._input._targets import hold_out
from ..._utils._typing import Array

# If a row is less likely than this to meet its like by chance, equal rows are copies.
_MOST_CHANCE_OF_TWIN = 0.5
_MOST_DISAGREEMENT = 0.25
_LEAST_ROWS_TO_SHOW_REPEATING = 20
_N_BLOCKS = 20


def _names_rows(column: pd.Series) -> bool:
    """Whether a column is an id, in which even copies differ: a text, or a running number."""
    if not column.is_unique:
        return False
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.dtype.kind in "iuf" and column.sort_values().diff().median() == 1


def _share_targets(y: Array, groups: Array, firsts: Array) -> bool:
    """Whether rows with equal inputs differ in their targets far less often than any two rows."""
    codes = pd.factorize(y)[0]
    shares = np.bincount(codes) / len(codes)
    n_differing, n_repeats = np.sum(codes != codes[firsts][groups]), len(groups) - len(firsts)
    return bool(n_differing <= _MOST_DISAGREEMENT * (1 - shares @ shares) * n_repeats)


def _chance_of_twin(distinct: pd.DataFrame) -> float:
    """Return how many of these rows a new one would equal, if the columns were independent."""
    chance = float(len(distinct))
    for _, column in distinct.items():
        chance *= (column.value_counts(normalize=True, dropna=False) ** 2).sum()
    return chance


def _undo_repeating(groups: Array, y: Array) -> Array | None:
    """If the whole table stands several times over, number each row by its original."""
    rows = pd.DataFrame({"inputs": groups, "target": y}).groupby(["inputs", "target"])
    counts = rows.size().to_numpy()
    n_times = np.gcd.reduce(counts)
    # Equal counts may as well be a design, such as eight sales of each product.
    if n_times == 1 or len(counts) < _LEAST_ROWS_TO_SHOW_REPEATING or counts.max() == n_times:
        return None
    return pd.factorize(rows.ngroup() * len(y) + rows.cumcount() // n_times)[0]


def _group_copies(X: pd.DataFrame, y: Array) -> Array:
    """Number the rows, with one number for all the copies of a row.

    Equal inputs are no copies where new rows would repeat them too: if the columns allow few
    different rows, or if the targets differ, as the salaries within a department do.
    """
    X = X.loc[:, [not _names_rows(column) for _, column in X.items()]]
    if X.empty:
        return np.arange(len(X))
    groups = pd.factorize(pd.util.hash_pandas_object(X, index=False))[0]
    firsts = np.unique(groups, return_index=True)[1]
    if len(firsts) == len(X):
        return groups
    if (originals := _undo_repeating(groups, y)) is not None:
        return originals
    if _share_targets(y, groups, firsts) and _chance_of_twin(X.iloc[firsts]) < _MOST_CHANCE_OF_TWIN:
        return groups
    # The fit takes some rows for copies too, such as those that agree in a fine measurement.
    table, one_class = as_table(X), np.zeros(len(X), int)
    return groups if merge_copies(table, table.kinds(), one_class) else np.arange(len(X))


def _generator(seed: int) -> np.random.Generator:
    """Return other numbers than the seed alone gives, since a column may hold those very ones."""
    return np.random.default_rng([seed, 1])


def hold_out_rows(X: pd.DataFrame, y: Array, strata: Array, share: float, seed: int) -> Array:
    """Mark a share of the rows of each stratum, each with all its copies."""
    rng, groups = _generator(seed), _group_copies(X, y)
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


def hold_out_latest(ranks: Array, share: float) -> Array:
    """Mark the rows of the highest ranks, as near to a share as whole ranks allow."""
    shares_above = 1 - np.bincount(ranks).cumsum()[:-1] / len(ranks)
    return ranks > (np.abs(shares_above - share).argmin() if len(shares_above) else 0)


def hold_out_groups(groups: Array, share: float, seed: int) -> Array:
    """Mark about a share of the rows, in whole groups that are drawn at random."""
    return hold_out_latest(_generator(seed).permutation(groups.max() + 1)[groups], share)


def cut_into_blocks(times: Array) -> Array:
    """Number blocks of time with about equally many rows, for a fit to stop early on."""
    return np.searchsorted(np.sort(times), times) * _N_BLOCKS // len(times)
