"""Finds the pairs of numeric columns that nearly agree, so that what matters is how they differ.

Two such columns lie along a diagonal. Thresholds on either cannot tell which side of it a row is
on, and a network's inputs are scaled too coarsely for that.
"""

import numpy as np
from scipy.stats import rankdata

from .._utils._threads import single_threaded_blas
from .._utils._typing import Array
from ._blocks._calendar import as_doubles
from ._blocks._differences import compare
from ._statistics import Targets
from ._table import Table

_LEAST_ROWS, _MOST_JUDGED_ROWS = 200, 4096
_MOST_COLUMNS = 200
_LEAST_VALUES = 20
_LEAST_CORRELATION = 0.7
_N_BINS = 16
# How many times as much as either column a comparison must tell, and by how many standard errors.
_LEAST_LEAD, _LEAST_EVIDENCE = 1.5, 5
_MOST_PAIRS = 16


def find_related(
    table: Table, columns: list[int], targets: Targets, only_telling: bool
) -> list[tuple[int, int]]:
    """Pair each column with the one whose ranks agree best. The most telling pairs come first."""
    if not 1 < len(columns) <= _MOST_COLUMNS or table.shape[0] < _LEAST_ROWS:
        return []
    rows = np.sort(np.random.default_rng(0).permutation(table.shape[0])[:_MOST_JUDGED_ROWS])
    table = table.take(rows)
    values = np.array([as_doubles(table, column) for column in columns])
    is_varied = np.count_nonzero(np.diff(np.sort(values)) > 0, axis=1) >= _LEAST_VALUES
    values, kept = values[is_varied], np.compress(is_varied, columns).tolist()
    if len(kept) < 2 or not len(pairs := _nearest_pairs(values)):
        return []
    sample = Targets(targets.given[rows], targets.weights[rows], targets.width)
    alone = {at: _measure_evidence(values[at], sample) for at in np.unique(pairs).tolist()}
    found = []
    for first, second in pairs.tolist():
        measures = compare(values[first, :, None], values[second, :, None], True)
        evidence = max(_measure_evidence(measure, sample) for measure in measures.T)
        lead = evidence - _LEAST_LEAD * max(alone[first], alone[second], 0)
        if lead > _LEAST_EVIDENCE or not only_telling:
            found.append((-lead, kept[first], kept[second]))
    most = _MOST_PAIRS if only_telling else 3 * _MOST_PAIRS
    return [(first, second) for _, first, second in sorted(found)[:most]]


def _nearest_pairs(values: Array) -> Array:
    ranks = rankdata(np.where(np.isnan(values), np.inf, values), axis=1)
    with single_threaded_blas():
        closeness = np.abs(np.corrcoef(ranks)).round(9) - np.eye(len(ranks))
    pairs = np.column_stack([np.arange(len(ranks)), closeness.argmax(axis=1)])
    return np.unique(np.sort(pairs[closeness.max(axis=1) >= _LEAST_CORRELATION]), axis=0)


def _measure_evidence(values: Array, targets: Targets) -> float:
    """Return the standard errors by which the targets differ among some bins of the values."""
    ordered = np.sort(values)
    edges = ordered[len(values) * np.arange(1, _N_BINS) // _N_BINS]
    # A common value, such as a difference of 0, gets a bin of its own.
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    variances = np.bincount(bins, targets.weights**2, 2 * _N_BINS)
    squares = np.sum(targets.sums(bins, 2 * _N_BINS) ** 2, axis=1)[variances > 0]
    freedom = max((len(squares) - 1) * targets.rank, 1)
    return float((np.sum(squares / variances[variances > 0]) - freedom) / np.sqrt(2 * freedom))
