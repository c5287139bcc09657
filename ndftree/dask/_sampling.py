"""Draws samples of bounded size across all the partitions of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed
from scipy import sparse

from .._input._numbers import read_numbers
from .._input._targets import as_weights, read_labels, share_out
from .._utils._typing import Array
from ._printed import restore_objects

_LEAST_ROWS_PER_CLASS = 32
# Dask runs several tasks on each worker, so a task takes one thread.
N_THREADS = 1


class Part(NamedTuple):
    X: Any
    y: Any
    weights: Any


# How many rows of each stratum to take from one partition, and the seed that chooses them.
Request = tuple[Array, int]


def row_blocks(X: Any, name: str) -> Any:
    """Return a frame as it is, and an array with whole rows in each block."""
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise TypeError(f"{name} must be a Dask DataFrame, or a Dask array of rows by columns.")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def partitions(X: Any, y: Any, weights: Any, has_numbers: bool) -> list[Part]:
    """Return each partition's rows, targets and weights, all delayed."""
    X, others = row_blocks(X, "X"), {"y": y, "sample_weight": weights}
    for name, own in others.items():
        names = own if isinstance(own, list) else [own]
        if isinstance(X, dd.DataFrame) and names and all(isinstance(each, str) for each in names):
            if absent := [each for each in names if each not in X.columns]:
                raise ValueError(f"{name} names {absent[0]!r}, but X has no such column.")
            others[name], X = X[own], X.drop(columns=own)

    def blocks(name: str, own: Any) -> list[Any]:
        if own is None and name != "y":
            return [None] * X.npartitions
        if name == "y" and isinstance(own, da.Array | dd.DataFrame) and own.ndim == 2:
            if not has_numbers:
                raise TypeError(
                    "y must be a Dask Series or an array of one axis: ndftree.dask.fit takes "
                    "several outputs only for a regressor."
                )
            own = row_blocks(own, name)
        elif not isinstance(own, da.Array | dd.Series) or own.ndim != 1:
            raise TypeError(
                f"{name} must be a Dask Series, a Dask array of one axis, or a column's name."
            )
        if isinstance(own, da.Array) and isinstance(X, da.Array) and own.shape[0] == X.shape[0]:
            own = own.rechunk({0: X.chunks[0]})
        if own.npartitions != X.npartitions:
            raise ValueError(f"X has {X.npartitions} partitions, but {name} has {own.npartitions}.")
        return _delayed(own)

    columns = _delayed(X), *map(blocks, others, others.values())
    return [Part(*own) for own in zip(*columns, strict=True)]


def _delayed(collection: Any) -> list[Any]:
    # Optimised apart, X and y would each get their own shuffle, or their own grouping of files.
    blocks = collection.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def _read_strata(y: Any, n_rows: int, has_numbers: bool) -> tuple[Array, Array, Array]:
    """Return the targets, the sorted strata, and each row's position among those.

    A stratum is a class, or the sign of a number. So no sample lacks the rare counts among zeros,
    or the negative value that the Poisson criterion must refuse.
    """
    if not has_numbers:
        classes, positions = read_labels(y, n_rows)
        return classes[positions], classes, positions
    values = read_numbers(y, n_rows)
    signs = np.where((values < 0).any(axis=1), -1, (values > 0).any(axis=1))
    return values, *np.unique(signs, return_inverse=True)


def _count_strata(y: Any, partition: int, has_numbers: bool) -> tuple[Array, Array] | None:
    if not len(y):
        return None
    try:
        _, strata, positions = _read_strata(y, len(y), has_numbers)
    except ValueError as error:
        raise ValueError(f"In partition {partition}: {error}") from error
    return strata, np.bincount(positions)


@dataclass(frozen=True)
class PartitionCounts:
    strata: Array
    # The rows of each stratum (column) in each partition (row).
    counts: Array

    @classmethod
    def of(cls, counted: Sequence[tuple[Array, Array] | None]) -> "PartitionCounts":
        if not any(counted):
            raise ValueError("X has no rows.")
        labels = [own[0] for own in counted if own]
        if len({own.dtype.kind in "OUS" for own in labels}) > 1:
            raise ValueError("y holds text in some partitions, and numbers in others.")
        strata = np.unique(np.concatenate(labels))
        counts = np.zeros((len(counted), len(strata)), np.int64)
        for row, own in zip(counts, counted, strict=True):
            if own:
                row[np.searchsorted(strata, own[0])] = own[1]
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


def _choose(labels: Array, quotas: Array, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    chosen = [
        rng.choice(np.flatnonzero(labels == c), quotas[c], replace=False)
        for c in np.flatnonzero(quotas)
    ]
    return np.sort(np.concatenate(chosen))


def _draw(
    X: Any,
    y: Any,
    weights: Any,
    has_numbers: bool,
    strata: Array,
    factors: Array,
    wanted: Request,
    avoided: Request | None,
) -> Part:
    targets, own, positions = _read_strata(y, X.shape[0], has_numbers)
    labels = np.searchsorted(strata, own)[positions]
    if weights is not None and len(weights) != len(labels):
        raise ValueError(f"A partition has {len(labels)} rows, but {len(weights)} weights.")
    if avoided:
        labels[_choose(labels, *avoided)] = -1
    rows = _choose(labels, *wanted)
    X = X.tocsr() if not isinstance(X, pd.DataFrame) and hasattr(X, "tocsr") else X
    X = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    given = 1 if weights is None else as_weights(weights)[rows]
    # The strata have the one type that suits the labels of every partition.
    y = targets[rows] if has_numbers else strata[labels[rows]]
    return Part(X, y, given * factors[labels[rows]])


def _join(parts: Sequence[Part], categorical_features: Any) -> Part:
    blocks, targets, weights = zip(*parts, strict=True)
    if isinstance(blocks[0], pd.DataFrame):
        # Partitions whose categories differ would lose the type.
        categorical = dict.fromkeys(blocks[0].select_dtypes("category"), "category")
        X = pd.concat(blocks, ignore_index=True).astype(categorical)
        restore_objects(X, categorical_features)
    else:
        X = sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)
    return Part(X, np.concatenate(targets), np.concatenate(weights))


def _requests(quotas: Array, rng: np.random.Generator) -> dict[int, Request]:
    return {at: (own, int(rng.integers(2**31))) for at, own in enumerate(quotas) if own.any()}


class Population:
    """The rows that samples are drawn from. Each sample is a delayed `Part`."""

    def __init__(
        self, parts: list[Part], has_numbers: bool, categorical_features: Any = None
    ) -> None:
        self.parts, self.has_numbers = parts, has_numbers
        self._categorical_features = categorical_features
        counting = (delayed(_count_strata)(own.y, at, has_numbers) for at, own in enumerate(parts))
        self.counted = PartitionCounts.of(compute(*counting))
        self._strata = delayed(self.counted.strata)
        self._held_out: dict[int, Request] = {}

    def __len__(self) -> int:
        return int(self.counted.counts.sum())

    def sample(self, n_rows: int, seed: int, is_balanced: bool) -> Any:
        rng = np.random.default_rng([seed, 1])
        # A row alone in its leaf sets the value whatever its weight, so extra rows bias a total.
        floor = 1 if self.has_numbers else _LEAST_ROWS_PER_CLASS
        quotas, factors = self.counted.quotas(n_rows, floor, rng, is_balanced)
        return self._gather(_requests(quotas, rng), factors)

    def hold_out(self, n_rows: int, seed: int) -> Any:
        """Return an even sample that no later one overlaps, or None if it would be empty."""
        rng, counts = np.random.default_rng([seed, 2]), self.counted.counts
        quotas = share_out(counts.sum(axis=0) * n_rows // len(self), counts, rng)
        if not (requests := _requests(quotas, rng)):
            return None
        held = self._gather(requests, np.ones(counts.shape[1]))
        self._held_out, self.counted = requests, replace(self.counted, counts=counts - quotas)
        return held

    def _gather(self, requests: dict[int, Request], factors: Array) -> Any:
        shared = self.has_numbers, self._strata, factors
        drawn = [
            delayed(_draw)(*self.parts[at], *shared, request, self._held_out.get(at))
            for at, request in requests.items()
        ]
        return delayed(_join)(drawn, self._categorical_features)
