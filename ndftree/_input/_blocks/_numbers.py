"""The block of all numeric columns, dates and durations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._format._state import State, get, get_array, require
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from .._columns import Coded, Kind, choose_origin, is_numeric
from .._spelling import Spelling
from .._table import Table
from ._base import Block, Levels, Titles
from ._scaling import Scaler, fit_scaler

SAMPLE_ROWS = 4096
_CELLS_PER_BLOCK = 2**20


@dataclass(frozen=True)
class NumberBlock(Block):
    """A scaled feature for each of its columns, and then a flag for each that was ever missing.

    NaN stays NaN. The arrays have an entry for every column of the table, categorical ones too, so
    that a matrix is scaled in one pass. The later blocks write over what that leaves in theirs.
    """

    kinds: Array
    origins: Array
    # Without one, numbers are only rounded to float32.
    scaler: Scaler | None
    flagged: Array
    # By column, for those that held times, or text with a decimal mark or a unit.
    spellings: Mapping[int, Spelling] = field(default_factory=dict)

    type_name = "numbers"

    @classmethod
    def fit(cls, table: Table, kinds: Array, n_threads: int, unread: Sequence[int] = ()) -> Self:
        origins = choose_origins(table, kinds)
        n_rows = table.shape[0]
        lows, highs, has_missing = _measure_ranges(table, kinds, origins, n_threads)
        if n_rows > SAMPLE_ROWS:
            rows = np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False)
            table = table.take(np.sort(rows))
        scaler = fit_scaler(table.numbers(kinds, origins), lows, highs, n_threads)
        flagged = np.flatnonzero(has_missing & is_numeric(kinds))
        return cls(kinds, origins, scaler.silenced(list(unread)), flagged, table.spellings)

    def widened(self, table: Table, unread: Sequence[int]) -> Self:
        """Return a block whose range also covers some more training rows."""
        if self.scaler is None:
            return self
        lows, highs, _ = _measure_ranges(table, self.kinds, self.origins, 1)
        scaler = self.scaler.widened(lows, highs)
        return replace(self, scaler=scaler.silenced(list(unread)) if unread else scaler)

    @cached_property
    def columns(self) -> Array:
        """The columns that it reads. Each of the others has a block that leads it."""
        return np.flatnonzero(is_numeric(self.kinds))

    @property
    def sources(self) -> Array:
        return np.tile(np.concatenate([self.columns, self.flagged]), (2, 1))

    @property
    def n_leading(self) -> int:
        return len(self.columns)

    def name(self, feature: int, titles: Titles) -> str:
        if feature < len(self.columns):
            return titles[self.columns[feature]]
        return f"{titles[self.flagged[feature - len(self.columns)]]} is missing"

    def write(
        self, table: Table, levels: Levels, out: Array, places: Array, n_threads: int
    ) -> bool:
        values = table.numbers(self.kinds, self.origins)
        scaled = out[:, : len(self.kinds)]
        if not isinstance(values, np.ndarray):
            values = values.toarray()
        if self.scaler is None:
            scaled[:] = values = _round_to_float32(values)
            has_missing, has_infinity = bool(np.isnan(values).any()), bool(np.isinf(values).any())
        else:
            has_missing, has_infinity = self.scaler.scale_dense(values, scaled, n_threads)
        if has_infinity:
            raise _infinity_error(table, np.isinf(values).any(axis=0).argmax())
        if len(self.flagged):
            out[:, places[len(self.columns) :]] = np.isnan(values[:, self.flagged])
        return has_missing

    def scale_sparse(self, table: Table) -> tuple[Any, Array]:
        """Return a sparse table's scaled entries in CSR form, and each column's scaled zero."""
        values = table.numbers(self.kinds, self.origins)
        n_columns = len(self.kinds)
        if self.scaler is None:
            entries = checked = _round_to_float32(values.data)
            zeros = np.zeros(n_columns, np.float32)
        else:
            entries, checked = self.scaler.scale_entries(values.data, values.indices), values.data
            zeros = self.scaler.scale_entries(np.zeros(n_columns), np.arange(n_columns))
        if np.isinf(checked).any():
            raise _infinity_error(table, values.indices[np.isinf(checked).argmax()])
        return sparse.csr_array((entries, values.indices, values.indptr), values.shape), zeros

    def pack(self) -> State:
        return {
            "kinds": self.kinds,
            "origins": self.origins,
            "flagged": self.flagged.astype(np.int32),
            "scaler": self.scaler and self.scaler.pack(),
            "spellings": [
                {"column": column, **spelling.pack()} for column, spelling in self.spellings.items()
            ],
        }

    @classmethod
    def unpack(cls, state: State, earlier: Sequence[Block]) -> Self:
        require(not earlier, "its blocks are out of order")
        kinds = get_array(state, "kinds", np.uint8, None)
        require(len(kinds) and kinds.max() <= max(Kind), "its columns' kinds are invalid")
        flagged = get_array(state, "flagged", np.int32, None).astype(np.intp)
        require((np.diff([-1, *flagged, len(kinds)]) > 0).all(), "a flag's column is out of range")
        scaler = None if state["scaler"] is None else Scaler.unpack(state["scaler"], len(kinds))
        require(scaler or not (kinds.any() or len(flagged)), "it lacks its scaling")
        origins = get_array(state, "origins", np.float64, len(kinds))
        return cls(kinds, origins, scaler, flagged, _unpack_spellings(state, kinds))


def _unpack_spellings(state: State, kinds: Array) -> dict[int, Spelling]:
    spellings = {}
    for packed in get(state, "spellings", list):
        column, spelling = get(packed, "column", int), Spelling.unpack(packed)
        require(0 <= column < len(kinds), "a spelling's column is out of range")
        require(kinds[column] in (spelling.kind, Kind.CATEGORY), "a spelling has the wrong kind")
        spellings[column] = spelling
    return spellings


def choose_origins(table: Table, kinds: Array) -> Array:
    origins = np.zeros(table.shape[1])
    for index in table.wide_columns():
        column = table.column(index)
        if is_numeric(kinds[index]) and not isinstance(column, Coded):
            origins[index] = choose_origin(column)
    return origins


def _round_to_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _infinity_error(table: Table, column: Any) -> ValueError:
    return ValueError(
        f"{table.describe(column)} contains infinity or a value too large. "
        "Use NaN for a missing value."
    )


def _measure_ranges(
    table: Table, kinds: Array, origins: Array, n_threads: int
) -> tuple[Array, Array, Array]:
    """Return each column's least and greatest value, and whether it holds NaN."""
    lows, highs = np.full((2, table.shape[1]), np.nan)
    has_missing = np.zeros(table.shape[1], bool)
    n_rows = max(1, int(_CELLS_PER_BLOCK / max(table.cells_per_row(), 1)))
    for low, high, missing in map_in_threads(
        lambda block: _column_ranges(block[1].numbers(kinds, origins)),
        table.blocks(n_rows),
        min(n_threads, table.shape[0] // n_rows + 1),
    ):
        lows, highs, has_missing = np.fmin(lows, low), np.fmax(highs, high), has_missing | missing
    is_infinite = np.isinf(lows) | np.isinf(highs)
    if is_infinite.any():
        raise _infinity_error(table, is_infinite.argmax())
    return lows, highs, has_missing


def _column_ranges(values: Any) -> tuple[Array, Array, Array]:
    if sparse.issparse(values):
        n_rows, n_columns = values.shape
        has_zeros = np.bincount(values.indices, minlength=n_columns) < n_rows
        low, high = np.where(has_zeros, 0, np.nan), np.where(has_zeros, 0, np.nan)
        entries = values.data.astype(np.float64)  # or `at` is twenty times as slow
        np.fmin.at(low, values.indices, entries)
        np.fmax.at(high, values.indices, entries)
        return low, high, np.bincount(values.indices, np.isnan(values.data), n_columns) > 0
    low, high = values.min(axis=0), values.max(axis=0)
    missing = np.isnan(low)
    if missing.any():
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return low, high, missing
