"""Finds out whether rows are in order of time, and cuts them into blocks to be held out whole.

They are if a row's target is nearer to that of the next row in time than to that of one a part of a
block away. A row that is held out alone would then be judged by its neighbours' targets.
"""

from collections.abc import Iterator

import numpy as np

from .._input import Kind, Table, Targets
from .._input._blocks._calendar import as_doubles
from .._input._columns import Coded
from .._input._text._ridge import choose_axes
from .._utils._typing import Array

_N_BLOCKS = 20
_LEAST_ROWS = 3 * _N_BLOCKS
# Neighbours must have at most this share of the others' squared differences.
_MOST_NEAR_SHARE = 0.9
_LEAST_EVIDENCE = 4
_MOST_JUDGED_ROWS = 100_000
_MOST_JUDGED_SCORES = 8
_MOST_JUDGED_TIMES, _MOST_KEYS = 4, 8


def find_time_blocks(table: Table, kinds: Array, targets: Targets) -> Array | None:
    """Return each row's block, if the targets follow a column of times."""
    columns = np.flatnonzero(kinds == Kind.TIME)[:_MOST_JUDGED_TIMES].tolist()
    if not columns:
        return None
    values = targets.project(choose_axes(targets)[:, :_MOST_JUDGED_SCORES])
    rng = np.random.default_rng(0)
    some = rng.permutation(len(values))[:_MOST_JUDGED_ROWS]
    keys = list(_series_keys(table.take(some), kinds))
    least_share, found = _MOST_NEAR_SHARE, None
    for column in columns:
        times = as_doubles(table, column)
        # Equal times are in random order, since that of the rows may follow the target.
        order = np.argsort(times[some], kind="stable")[: np.count_nonzero(~np.isnan(times[some]))]
        if np.count_nonzero(np.diff(times[some[order]])) < _N_BLOCKS:
            continue
        for key in keys:
            share = _compare_neighbours(values[some[order]], key[order], rng)
            if share < least_share:
                least_share, found = share, times
    return None if found is None else _cut(found, rng)


def _series_keys(table: Table, kinds: Array) -> Iterator[Array]:
    """Yield ways to part the rows into series: not at all, by one column, and by several."""
    n_rows = table.shape[0]
    keys: list[Array] = []
    for index in np.flatnonzero((kinds == Kind.CATEGORY) | (kinds == Kind.NUMBER)).tolist():
        column = table.column(index)
        cells = column.codes if isinstance(column, Coded) else np.asarray(column)
        if cells.dtype.kind in "iu" and len(keys) < _MOST_KEYS:
            keys.append(np.unique(cells, return_inverse=True)[1])
    keys = [key for key in keys if 0 < key.max() < n_rows / _LEAST_ROWS]
    joint = np.zeros(n_rows, np.intp)
    yield joint
    for key in sorted(keys, key=np.max, reverse=True):
        yield key
        finer = np.unique(joint * (key.max() + 1) + key, return_inverse=True)[1]
        if finer.max() < n_rows / _LEAST_ROWS:
            if joint.any():
                yield finer
            joint = finer


def _compare_neighbours(values: Array, series: Array, rng: np.random.Generator) -> float:
    """Return the squared differences of neighbours over those of rows further apart, or else 1.

    The rows are in order of time, and only those of one series are compared.
    """
    order, sizes = np.argsort(series, kind="stable"), np.bincount(series)
    values, series = values[order], series[order]
    lags = np.ceil(sizes[series] / _N_BLOCKS * rng.uniform(0.25, 1, len(series))).astype(np.intp)
    further = np.arange(len(series)) + np.maximum(lags, 2)
    rows = np.flatnonzero(further < np.cumsum(sizes)[series])
    near = np.sum((values[rows] - values[rows + 1]) ** 2, axis=1)
    far = np.sum((values[rows] - values[further[rows]]) ** 2, axis=1)
    if np.sum(far - near) <= _LEAST_EVIDENCE * np.sqrt(np.sum((far - near) ** 2)):
        return 1.0
    return float(near.sum() / far.sum())


def _cut(times: Array, rng: np.random.Generator) -> Array:
    """Number blocks of about equally many rows. A row without a time joins any."""
    is_missing = np.isnan(times)
    edges = np.quantile(times[~is_missing], np.arange(1, _N_BLOCKS) / _N_BLOCKS, method="lower")
    blocks = np.searchsorted(edges, times)
    blocks[is_missing] = rng.choice(blocks[~is_missing], np.count_nonzero(is_missing))
    return np.unique(blocks, return_inverse=True)[1].astype(np.int32)
