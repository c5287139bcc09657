"""Draws samples of bounded size across all the partitions of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse

from .._input._targets import read_labels, share_out
from .._utils._typing import Array

_LEAST_ROWS_PER_CLASS = 32


class Part(NamedTuple):
    X: Any
    y: Any
    weights: Any


def row_blocks(X: Any, name: str) -> Any:
    """Return a frame as it is, and an array with whole rows in each block."""
    if not isinstance(X, da.Array | dd.DataFrame) or X.ndim != 2:
        raise TypeError(f"{name} must be a Dask DataFrame, or a Dask array of rows by columns.")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def partitions(X: Any, y: Any, weights: Any) -> list[Part]:
    """Return each partition's rows, labels and weights, all delayed."""
    X, others = row_blocks(X, "X"), {"y": y, "sample_weight": weights}
    for name, own in others.items():
        if isinstance(own, str) and isinstance(X, dd.DataFrame):
            if own not in X.columns:
                raise ValueError(f"{name} is {own!r}, but X has no such column.")
            others[name], X = X[own], X.drop(columns=own)

    def blocks(name: str, own: Any) -> list[Any]:
        if own is None and name != "y":
            return [None] * X.npartitions
        if not isinstance(own, da.Array | dd.Series) or own.ndim != 1:
            raise TypeError(
                f"{name} must be a Dask Series, a Dask array of one axis, or a column's name."
            )
        if isinstance(own, da.Array) and isinstance(X, da.Array) and own.shape[0] == X.shape[0]:
            own = own.rechunk(X.chunks[:1])
        if own.npartitions != X.npartitions:
            raise ValueError(f"X has {X.npartitions} partitions, but {name} has {own.npartitions}.")
        return _delayed(own)

    columns = _delayed(X), *map(blocks, others, others.values())
    return [Part(*own) for own in zip(*columns, strict=True)]


def _delayed(collection: Any) -> list[Any]:
    # Optimised apart, X and y would each get their own shuffle, or their own grouping of files.
    blocks = collection.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def count_labels(y: Any) -> tuple[Array, Array] | None:
    if not len(y):
        return None
    classes, positions = read_labels(y, len(y))
    return classes, np.bincount(positions)


@dataclass(frozen=True)
class PartitionCounts:
    classes: Array
    # The rows of each class (column) in each partition (row).
    counts: Array

    @classmethod
    def of(cls, counted: Sequence[tuple[Array, Array] | None]) -> "PartitionCounts":
        if not any(counted):
            raise ValueError("X has no rows.")
        labels = [own[0] for own in counted if own]
        if len({own.dtype.kind in "OUS" for own in labels}) > 1:
            raise ValueError("y holds text in some partitions, and numbers in others.")
        classes = np.unique(np.concatenate(labels))
        counts = np.zeros((len(counted), len(classes)), np.int64)
        for row, own in zip(counts, counted, strict=True):
            if own:
                row[np.searchsorted(classes, own[0])] = own[1]
        return cls(classes, counts)

    def quotas(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return how many rows of each class to take from each partition, and each class's weight.

        A rare class gets more than its share, and less weight to make up for that.
        """
        totals = self.counts.sum(axis=0)
        least = np.minimum(totals, max(min(_LEAST_ROWS_PER_CLASS, n_rows // len(totals)), 1))
        share = np.clip((n_rows - least.sum()) / max((totals - least).sum(), 1), 0, 1)
        wanted = least + (share * (totals - least)).astype(np.int64)
        return share_out(wanted, self.counts, rng), totals / wanted


def draw(
    X: Any, y: Any, weights: Any, classes: Array, quotas: Array, factors: Array, seed: int
) -> Part:
    own, positions = read_labels(y, X.shape[0])
    labels, rng = np.searchsorted(classes, own)[positions], np.random.default_rng(seed)
    if weights is not None and len(weights) != len(labels):
        raise ValueError(f"A partition has {len(labels)} rows, but {len(weights)} weights.")
    chosen = [
        rng.choice(np.flatnonzero(labels == c), quotas[c], replace=False)
        for c in np.flatnonzero(quotas)
    ]
    rows = np.sort(np.concatenate(chosen))
    X = X.tocsr() if not isinstance(X, pd.DataFrame) and hasattr(X, "tocsr") else X
    X = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    given = 1 if weights is None else np.asarray(weights, np.float64)[rows]
    return Part(X, classes[labels[rows]], given * factors[labels[rows]])


def join(parts: Sequence[Part]) -> Part:
    blocks, labels, weights = zip(*parts, strict=True)
    if isinstance(blocks[0], pd.DataFrame):
        # Partitions whose categories differ would lose the type.
        categorical = dict.fromkeys(blocks[0].select_dtypes("category"), "category")
        X = pd.concat(blocks, ignore_index=True).astype(categorical)
    else:
        X = sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)
    return Part(X, np.concatenate(labels), np.concatenate(weights))
