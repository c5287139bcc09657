"""Draws samples of bounded size across all the partitions of a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from scipy import sparse

from .._fit import Learner, TrainingSet
from .._fit._bagging import match_total
from .._input import as_table
from .._input._targets import as_weights
from .._model import Model
from .._utils._typing import Array
from ._printed import restore_objects
from ._strata import PartitionCounts, measure_units, read_strata

_LEAST_ROWS_PER_CLASS = 32
# In ordinary rows; and as a share of the sample, for all classes together.
_LEAST_WEIGHT_OF_CLASS, _MOST_ADDED_WEIGHT = 5, 0.05
# Enough to learn what marks them. A row alone in its leaf sets the value whatever its weight, so
# more would bias the predictions.
_LEAST_ROWS_PER_SIZE = 5
# Of a sample for totals, the share that goes to all strata equally.
_EXTRA_SHARE_FOR_TOTALS = 0.25
# Dask runs several tasks on each worker, so a task takes one thread.
N_THREADS = 1


class Part(NamedTuple):
    X: Any
    y: Any
    weights: Any

    def read(self, learner: Learner, model: Model | None = None) -> TrainingSet:
        """Encode a sample with a model's encoder, or else with a new one."""
        # Its numbers are always in columns, of which boosting would warn.
        y = self.y[:, 0] if self.y.shape[1:] == (1,) else self.y
        if model is None:
            return learner.read(self.X, y, self.weights, N_THREADS)
        table = model.encoder.conform(as_table(self.X))
        training = learner.read_for(model, table, y, self.weights, N_THREADS)
        return learner.with_given(training, self.X, self.weights)


def plan_on_sample(learner: Learner, first: Part) -> Any:
    """Make the plan of a local fit on the first sample, which also sets the encoder."""
    return learner.plan(first.read(learner), N_THREADS)


def match_whole_total(learner: Learner, model: Model, sample: Part) -> Model:
    """Match the whole table's total, since bags keep only those of their samples."""
    return match_total(model, sample.read(learner, model), N_THREADS)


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
    for name, given in others.items():
        names = given if isinstance(given, list) else [given]
        if isinstance(X, dd.DataFrame) and names and all(isinstance(each, str) for each in names):
            if absent := [each for each in names if each not in X.columns]:
                raise ValueError(f"{name} names {absent[0]!r}, but X has no such column.")
            others[name], X = X[given], X.drop(columns=given)

    def blocks(name: str, given: Any) -> list[Any]:
        if given is None and name != "y":
            return [None] * X.npartitions
        if name == "y" and isinstance(given, da.Array | dd.DataFrame) and given.ndim == 2:
            if not has_numbers:
                raise TypeError(
                    "y must be a Dask Series or an array of one axis: ndftree.dask.fit takes "
                    "several outputs only for a regressor."
                )
            given = row_blocks(given, name)
        elif not isinstance(given, da.Array | dd.Series) or given.ndim != 1:
            raise TypeError(
                f"{name} must be a Dask Series, a Dask array of one axis, or a column's name."
            )
        if isinstance(given, da.Array) and isinstance(X, da.Array) and given.shape[0] == X.shape[0]:
            given = given.rechunk({0: X.chunks[0]})
        if given.npartitions != X.npartitions:
            raise ValueError(
                f"X has {X.npartitions} partitions, but {name} has {given.npartitions}."
            )
        return _delayed(given)

    columns = _delayed(X), *map(blocks, others, others.values())
    return [Part(*part) for part in zip(*columns, strict=True)]


def _delayed(collection: Any) -> list[Any]:
    # Optimised apart, X and y would each get another shuffle, or another grouping of files.
    blocks = collection.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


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
    units: Array | None,
    strata: Array,
    factors: Array,
    wanted: Request,
    avoided: Request | None,
) -> Part:
    targets, present, positions = read_strata(y, X.shape[0], units)
    labels = np.searchsorted(strata, present)[positions]
    if weights is not None and len(weights) != len(labels):
        raise ValueError(f"A partition has {len(labels)} rows, but {len(weights)} weights.")
    if avoided:
        labels[_choose(labels, *avoided)] = -1
    rows = _choose(labels, *wanted)
    X = X.tocsr() if not isinstance(X, pd.DataFrame) and hasattr(X, "tocsr") else X
    X = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    given = 1 if weights is None else as_weights(weights)[rows]
    # The strata have the one type that suits the labels of every partition.
    y = strata[labels[rows]] if units is None else targets[rows]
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
    return {at: (row, int(rng.integers(2**31))) for at, row in enumerate(quotas) if row.any()}


def _spare_tiny_classes(sizes: Array, factors: Array) -> Array:
    """Let a class weigh as much as a few ordinary rows, since smoothing would erase less."""
    least = min(_LEAST_WEIGHT_OF_CLASS, _MOST_ADDED_WEIGHT * sizes.sum() / len(sizes))
    return np.maximum(factors, factors.max() * np.minimum(least / sizes, 1))


class Population:
    """The rows that samples are drawn from. Each sample is a delayed `Part`."""

    def __init__(
        self, parts: list[Part], has_numbers: bool, categorical_features: Any = None
    ) -> None:
        self.parts, self.has_numbers = parts, has_numbers
        self._categorical_features = categorical_features
        targets = [part.y for part in parts]
        self._units = measure_units(targets) if has_numbers else None
        self.counted = PartitionCounts.of(targets, self._units)
        self._strata = delayed(self.counted.strata)
        self._held_out: dict[int, Request] = {}

    def __len__(self) -> int:
        return int(self.counted.counts.sum())

    def sample(self, n_rows: int, seed: int, is_balanced: bool) -> Any:
        """Return a sample to train on."""
        rng = np.random.default_rng([seed, 1])
        floor = _LEAST_ROWS_PER_SIZE if self.has_numbers else _LEAST_ROWS_PER_CLASS
        quotas, factors = self.counted.quotas(n_rows, floor, rng, is_balanced)
        if not (self.has_numbers or is_balanced):
            factors = _spare_tiny_classes(quotas.sum(axis=0), factors)
        return self._gather(_requests(quotas, rng), factors)

    def sample_for_totals(self, n_rows: int, seed: int) -> Any:
        """Return a sample whose weighted sums are near those of all rows, even on heavy tails."""
        rng = np.random.default_rng([seed, 3])
        floor = int(_EXTRA_SHARE_FOR_TOTALS * n_rows / len(self.counted.strata))
        quotas, factors = self.counted.quotas(n_rows, floor, rng, False)
        return self._gather(_requests(quotas, rng), factors)

    def hold_out(self, n_rows: int, seed: int) -> Any:
        """Return an even sample that no later one overlaps, or None if it would be empty."""
        rng, counts = np.random.default_rng([seed, 2]), self.counted.counts
        quotas = self.counted.even_quotas(n_rows, rng)
        if not (requests := _requests(quotas, rng)):
            return None
        held = self._gather(requests, np.ones(counts.shape[1]))
        self._held_out, self.counted = requests, replace(self.counted, counts=counts - quotas)
        return held

    def _gather(self, requests: dict[int, Request], factors: Array) -> Any:
        shared = self._units, self._strata, factors
        drawn = [
            delayed(_draw)(*self.parts[at], *shared, request, self._held_out.get(at))
            for at, request in requests.items()
        ]
        return delayed(_join)(drawn, self._categorical_features)
