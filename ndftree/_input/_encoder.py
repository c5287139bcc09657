"""The one encoding of a table that both fitting and prediction use."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
from scipy import sparse

from .._core._source import DenseSource, FeatureSource, SparseSource
from .._utils._threads import map_in_threads
from .._utils._typing import Array
from ._categories import CategoryCodes, CategoryPair, fit_categories
from ._columns import Coded, Kind, as_coded, choose_origin
from ._numbers import standardize
from ._scaling import Scaler, fit_scaler
from ._table import Table

_SAMPLE_ROWS = 4096
_CELLS_PER_BLOCK = 2**22
# On shorter columns, threads would only contend for the GIL.
_LEAST_ROWS_FOR_THREADS = 50_000
# Above this share of entries, a sparse matrix is no smaller than its dense encoding.
_DENSE_SHARE = 0.5


@dataclass(frozen=True)
class Encoder:
    """Maps a table's columns to float32 features.

    Feature j comes from column j. After those come a flag for each column that was ever missing in
    training, then the further features of categories, and then those of pairs. NaN stays NaN.
    """

    kinds: Array
    origins: Array
    # Without one, numbers are only rounded to float32.
    scaler: Scaler | None
    flagged: Array
    categories: dict[int, CategoryCodes]
    pairs: tuple[CategoryPair, ...] = ()
    # These columns, and all pairs, have a count among `n_counted` rows and then target statistics.
    counted: tuple[int, ...] = ()
    n_counted: int = 1

    @classmethod
    def identity(cls, n_columns: int) -> "Encoder":
        kinds = np.full(n_columns, Kind.NUMBER, np.uint8)
        return cls(kinds, np.zeros(n_columns), None, np.empty(0, np.intp), {})

    @cached_property
    def feature_columns(self) -> Array:
        """The column that each feature comes from. For a pair it is the first of the two."""
        further = [j for j, codes in self.categories.items() for _ in codes.features.T[1:]]
        paired = [pair.columns[0] for pair in self.pairs for _ in pair.features.T]
        return np.array([*range(len(self.kinds)), *self.flagged, *further, *paired], np.intp)

    @cached_property
    def category_features(self) -> list[list[int]]:
        """The numbers of each categorical column's features, and then of each pair's."""
        free = count(len(self.kinds) + len(self.flagged))
        own = [[j, *islice(free, c.features.shape[1] - 1)] for j, c in self.categories.items()]
        return own + [list(islice(free, pair.features.shape[1])) for pair in self.pairs]

    @cached_property
    def feature_column_pairs(self) -> Array:
        """A row of `feature_columns`, and one that has a pair's second column instead."""
        both = np.tile(self.feature_columns, (2, 1))
        paired = self.category_features[len(self.categories) :]
        for pair, features in zip(self.pairs, paired, strict=True):
            both[1, features] = pair.columns[1]
        return both

    @property
    def first_paired(self) -> int:
        """The number of features that come before those of the pairs."""
        return len(self.feature_columns) - sum(pair.features.shape[1] for pair in self.pairs)

    def sum_by_column(self, amounts: Array) -> Array:
        """Add up an amount for each feature. A pair gives half to each of its columns."""
        firsts, seconds = self.feature_column_pairs
        return (np.bincount(firsts, amounts) + np.bincount(seconds, amounts)) / 2

    @cached_property
    def fingerprint(self) -> str:
        """Equal for encoders that give the same features."""
        arrays = [self.kinds, self.origins, self.flagged]
        if scaler := self.scaler:
            arrays += [scaler.centres, scaler.factors, scaler.offsets, *scaler.knots.values()]
        arrays += [codes.features for codes in self.categories.values()]
        arrays += [array for pair in self.pairs for array in (pair.keys, pair.features)]
        names = ascii([codes.categories for codes in self.categories.values()]).encode()
        return hashlib.sha256(b"".join([names, *(array.tobytes() for array in arrays)])).hexdigest()

    def rows_per_block(self, table: Table) -> int:
        """How many rows to encode at a time, so that temporary arrays stay small."""
        width = table.cells_per_row() + len(self.feature_columns) - len(self.kinds)
        return max(1, int(_CELLS_PER_BLOCK / max(width, 1)))

    def encode(self, table: Table, n_threads: int, by_column: bool = False) -> FeatureSource:
        if table.cells_per_row() < _DENSE_SHARE * table.shape[1]:
            return self._encode_sparse(table)
        shape = table.shape[0], len(self.feature_columns)
        features = np.empty(shape, np.float32, "F" if by_column else "C")
        has_missing = False
        for rows, block in table.blocks(self.rows_per_block(table)):
            out = np.empty(features[rows].shape, np.float32) if by_column else features[rows]
            has_missing |= self._encode_dense(block, out, n_threads)
            if by_column:
                features[rows] = out
        return DenseSource(features, has_missing)

    def _encode_dense(self, table: Table, out: Array, n_threads: int) -> bool:
        values, n_columns = table.numbers(self.kinds, self.origins), len(self.kinds)
        if not isinstance(values, np.ndarray):
            values = values.toarray()
        if self.scaler is None:
            out[:] = values = _round_to_float32(values)
            has_missing, has_infinity = bool(np.isnan(out).any()), bool(np.isinf(out).any())
        else:
            has_missing, has_infinity = self.scaler.scale_dense(
                values, out[:, :n_columns], n_threads
            )
        if has_infinity:
            raise _infinity_error(table, np.isinf(values).any(axis=0).argmax())
        if len(self.flagged):
            out[:, n_columns : n_columns + len(self.flagged)] = np.isnan(values[:, self.flagged])
        for places, features in self._encode_categories(table):
            out[:, places] = features
        return has_missing

    def find_categories(self, table: Table) -> dict[int, Array]:
        """Return each categorical column's rows of its `features`."""
        return {
            j: codes.find(as_coded(table.column(j)), table.describe(j))
            for j, codes in self.categories.items()
        }

    def encode_pair(self, pair: CategoryPair, rows: dict[int, Array]) -> Array:
        first, second = pair.columns
        keys = rows[first] * len(self.categories[second].features) + rows[second]
        return pair.features[pair.find(keys)]

    def _encode_categories(self, table: Table) -> list[tuple[list[int], Array]]:
        """Return `category_features`, each with its values."""
        rows = self.find_categories(table)
        values = [codes.features[rows[j]] for j, codes in self.categories.items()]
        values += [self.encode_pair(pair, rows) for pair in self.pairs]
        return list(zip(self.category_features, values, strict=True))

    def _encode_sparse(self, table: Table) -> FeatureSource:
        values, n_columns = table.numbers(self.kinds, self.origins), len(self.kinds)
        defaults = np.zeros(len(self.feature_columns), np.float32)
        if self.scaler is None:
            entries = checked = _round_to_float32(values.data)
        else:
            entries, checked = self.scaler.scale_entries(values.data, values.indices), values.data
            defaults[:n_columns] = self.scaler.scale_entries(
                np.zeros(n_columns), np.arange(n_columns)
            )
        if np.isinf(checked).any():
            raise _infinity_error(table, values.indices[np.isinf(checked).argmax()])
        features = sparse.csr_array((entries, values.indices, values.indptr), values.shape)
        if len(self.flagged) or self.categories:
            defaults[list(self.categories)] = 0
            features = self._add_sparse_features(table, features.tocoo())
        has_missing = bool(np.isnan(entries).any())
        return SparseSource(features.indptr, features.indices, features.data, defaults, has_missing)

    def _add_sparse_features(self, table: Table, numbers: Any) -> Any:
        kept = self.kinds[numbers.col] != Kind.CATEGORY
        parts = [(numbers.data[kept], numbers.row[kept], numbers.col[kept])]
        missing = np.isnan(numbers.data) & np.isin(numbers.col, self.flagged)
        flags = len(self.kinds) + np.searchsorted(self.flagged, numbers.col[missing])
        parts.append((np.ones(len(flags), np.float32), numbers.row[missing], flags))
        for places, features in self._encode_categories(table):
            rows, columns = np.nonzero(features)
            parts.append((features[rows, columns], rows, np.take(places, columns)))
        entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        shape = table.shape[0], len(self.feature_columns)
        return sparse.csr_array((entries, (rows, columns)), shape).sorted_indices()


def _round_to_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _infinity_error(table: Table, column: Any) -> ValueError:
    return ValueError(
        f"{table.describe(column)} contains infinity or a value too large. "
        "Use NaN for a missing value."
    )


def choose_origins(table: Table, kinds: Array) -> Array:
    origins = np.zeros(table.shape[1])
    for index in table.wide_columns():
        column = table.column(index)
        if kinds[index] != Kind.CATEGORY and not isinstance(column, Coded):
            origins[index] = choose_origin(column)
    return origins


def fit_encoder(
    table: Table, kinds: Array, targets: Array, weights: Array, n_threads: int = 1
) -> Encoder:
    """Choose the encoding from the training rows. It involves no random state.

    `targets` has a class for each row, or a row of values.
    """
    (n_rows, n_columns), origins = table.shape, choose_origins(table, kinds)
    lows, highs = np.full((2, n_columns), np.nan)
    has_missing = np.zeros(n_columns, bool)
    for _, block in table.blocks(max(1, int(_CELLS_PER_BLOCK / max(table.cells_per_row(), 1)))):
        low, high, missing = _column_ranges(block.numbers(kinds, origins))
        lows, highs, has_missing = np.fmin(lows, low), np.fmax(highs, high), has_missing | missing
    for infinite in np.flatnonzero(np.isinf(lows) | np.isinf(highs)):
        raise _infinity_error(table, infinite)

    sample = table
    if n_rows > _SAMPLE_ROWS:
        sample = table.take(np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, False)))
    scaler = fit_scaler(sample.numbers(kinds, origins), lows, highs, n_threads)
    if targets.ndim == 2 and (kinds == Kind.CATEGORY).any():
        targets = standardize(targets, weights)
    indices = np.flatnonzero(kinds == Kind.CATEGORY).tolist()
    fitted = map_in_threads(
        lambda index: fit_categories(as_coded(table.column(index)), targets, weights),
        indices,
        n_threads if n_rows >= _LEAST_ROWS_FOR_THREADS else 1,
    )
    categories = dict(zip(indices, fitted, strict=True))
    flagged = np.flatnonzero(has_missing & (kinds != Kind.CATEGORY))
    return Encoder(kinds, origins, scaler, flagged, categories)


def _column_ranges(values: Any) -> tuple[Array, Array, Array]:
    """Return each column's least and greatest value, and whether it holds NaN."""
    if sparse.issparse(values):
        n_rows, n_columns = values.shape
        has_zeros = np.bincount(values.indices, minlength=n_columns) < n_rows
        low, high = np.where(has_zeros, 0, np.nan), np.where(has_zeros, 0, np.nan)
        np.fmin.at(low, values.indices, values.data)
        np.fmax.at(high, values.indices, values.data)
        return low, high, np.bincount(values.indices, np.isnan(values.data), n_columns) > 0
    low, high = values.min(axis=0), values.max(axis=0)
    missing = np.isnan(low)
    if missing.any():
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return low, high, missing
