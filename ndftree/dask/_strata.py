"""Sorts a partitioned table's rows into *strata*, each of which gets its share of every sample.

A stratum is a class, or the numbers of one sign and about one size. So no sample lacks the few huge
targets that make up a total, or the negative value that the Poisson criterion must refuse.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from .._input._numbers import read_numbers
from .._input._targets import read_labels, share_out
from .._utils._typing import Array


def read_strata(y: Any, n_rows: int, units: Array | None) -> tuple[Array, Array, Array]:
    """Return the targets, the sorted strata, and each row's position among those.

    `units` has each output's mean size, or is None for classes. Numbers below twice that share a
    stratum, and each doubling starts another.
    """
    if units is None:
        classes, positions = read_labels(y, n_rows)
        return classes[positions], classes, positions
    values = read_numbers(y, n_rows)
    signs = np.where((values < 0).any(axis=1), -1, (values > 0).any(axis=1))
    _, doublings = np.frexp(np.maximum((np.abs(values) / units).max(axis=1), 1))
    return values, *np.unique(signs * doublings, return_inverse=True)


@contextmanager
def _naming(partition: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In partition {partition}: {error}") from error


def _sum_sizes(y: Any, partition: int) -> tuple[Array | float, int]:
    with _naming(partition):
        return np.abs(read_numbers(y, len(y))).sum(axis=0) if len(y) else 0.0, len(y)


def measure_units(targets: Sequence[Any]) -> Array:
    """Return each output's mean size, given each partition's delayed numbers."""
    summing = (delayed(_sum_sizes)(y, at) for at, y in enumerate(targets))
    sums, counts = zip(*compute(*summing), strict=True)
    means = sum(sums) / max(sum(counts), 1)
    return np.where(means > 0, means, 1)


def _count_strata(y: Any, partition: int, units: Array | None) -> tuple[Array, Array] | None:
    if not len(y):
        return None
    with _naming(partition):
        _, strata, positions = read_strata(y, len(y), units)
    return strata, np.bincount(positions)


@dataclass(frozen=True)
class PartitionCounts:
    strata: Array
    # The rows of each stratum (column) in each partition (row).
    counts: Array

    @classmethod
    def of(cls, targets: Sequence[Any], units: Array | None) -> "PartitionCounts":
        """Count each partition's delayed targets."""
        counted = compute(*(delayed(_count_strata)(y, at, units) for at, y in enumerate(targets)))
        if not any(counted):
            raise ValueError("X has no rows.")
        labels = [found[0] for found in counted if found]
        if len({each.dtype.kind in "OUS" for each in labels}) > 1:
            raise ValueError("y holds text in some partitions, and numbers in others.")
        strata = np.unique(np.concatenate(labels))
        counts = np.zeros((len(counted), len(strata)), np.int64)
        for row, found in zip(counts, counted, strict=True):
            if found:
                row[np.searchsorted(strata, found[0])] = found[1]
        return cls(strata, counts)

    def quotas(
        self, n_rows: int, floor: int, rng: np.random.Generator, is_balanced: bool
    ) -> tuple[Array, Array]:
        """Return how many rows of each stratum to take from each partition, and its weight.

        A rare stratum gets `floor` rows, and less weight to make up for that. For a balanced
        bootstrap the shares are equal, and weights would only undo the balance.
        """
        totals = self.counts.sum(axis=0)
        if is_balanced and totals.sum() > n_rows:
            wanted = np.minimum(totals, n_rows // len(totals))
            return share_out(wanted, self.counts, rng), np.ones(len(totals))
        least = np.minimum(totals, max(min(floor, n_rows // len(totals)), 1))
        share = np.clip((n_rows - least.sum()) / max((totals - least).sum(), 1), 0, 1)
        wanted = least + (share * (totals - least)).astype(np.int64)
        return share_out(wanted, self.counts, rng), totals / wanted

    def even_quotas(self, n_rows: int, rng: np.random.Generator) -> Array:
        """Like `quotas`, but every row has the same chance. Each stratum keeps one row back."""
        totals = self.counts.sum(axis=0)
        wanted = share_out(np.array([n_rows]), totals[:, None], rng)[:, 0]
        return share_out(np.minimum(wanted, totals - 1), self.counts, rng)
