"""The one encoding of a table that both fitting and prediction use."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from .._core._source import DenseSource, FeatureSource, SparseSource
from .._format._state import State, get, require
from .._utils._threads import map_in_threads
from .._utils._typing import Array
from ._blocks import (
    BLOCKS,
    Block,
    CategoryBlock,
    DifferenceBlock,
    LevelBlock,
    NumberBlock,
    PairBlock,
    TextBlock,
)
from ._blocks._base import Levels
from ._blocks._levels import LevelTable
from ._columns import Kind
from ._interpreting import conform
from ._statistics import CrossFitter, Targets
from ._table import ColumnTable, Table

_CELLS_PER_BLOCK = 2**20
_LEAST_BLOCKS_FOR_THREADS = 4
# Above this share of entries, a sparse matrix is no smaller than its dense encoding.
_DENSE_SHARE = 0.5
_SECONDS_PER_YEAR = 365.2425 * 24 * 3600
# Python puts a year of two digits between 1969 and 2068.
_PYTHON_MIDDLE_YEAR = 2019


@dataclass(frozen=True)
class Encoder:
    """Maps a table's columns to float32 features.

    Feature j is the first that column j gives. The others follow, in the order of their blocks.
    """

    blocks: tuple[Block, ...]

    @classmethod
    def identity(cls, n_columns: int) -> "Encoder":
        kinds = np.full(n_columns, Kind.NUMBER, np.uint8)
        return cls((NumberBlock(kinds, np.zeros(n_columns), None, np.empty(0, np.intp)),))

    @cached_property
    def numbers(self) -> NumberBlock:
        return next(block for block in self.blocks if isinstance(block, NumberBlock))

    @cached_property
    def categories(self) -> dict[int, CategoryBlock]:
        return {block.column: block for block in self.blocks if isinstance(block, CategoryBlock)}

    @cached_property
    def _categorical_columns(self) -> Array:
        return np.array(list(self.categories), np.intp)

    @cached_property
    def _level_table(self) -> LevelTable:
        return LevelTable.of(self.level_blocks())

    @cached_property
    def _measured_blocks(self) -> list[tuple[Block, Array]]:
        return [(block, at) for block, at in self.placed() if not isinstance(block, LevelBlock)]

    @cached_property
    def pairs(self) -> list[PairBlock]:
        return [block for block in self.blocks if isinstance(block, PairBlock)]

    @cached_property
    def texts(self) -> dict[int, TextBlock]:
        return {block.column: block for block in self.blocks if isinstance(block, TextBlock)}

    def features_of(self, kind: type[Block]) -> Array:
        """Return the numbers of the features that one kind of block gives."""
        found = (places for block, places in self.placed() if isinstance(block, kind))
        return np.concatenate([np.empty(0, np.intp), *found])

    @cached_property
    def paired(self) -> list[DifferenceBlock | PairBlock]:
        return [block for block in self.blocks if isinstance(block, DifferenceBlock | PairBlock)]

    @property
    def kinds(self) -> Array:
        return self.numbers.kinds

    @cached_property
    def places(self) -> list[Array]:
        """For each block, the numbers of its features."""
        places = []
        start = len(self.kinds)
        for block in self.blocks:
            end = start + block.width - block.n_leading
            places.append(np.append(block.sources[0, : block.n_leading], np.arange(start, end)))
            start = end
        return places

    def placed(self) -> Iterator[tuple[Block, Array]]:
        """Yield each block with the numbers of its features."""
        return zip(self.blocks, self.places, strict=True)

    def level_blocks(self) -> list[tuple[LevelBlock, Array]]:
        """Return each block of categories or of pairs with the numbers of its features."""
        return [(block, at) for block, at in self.placed() if isinstance(block, LevelBlock)]

    @cached_property
    def feature_column_pairs(self) -> Array:
        """A column for each feature, with the two columns that it reads, or with one twice."""
        sources = np.hstack([block.sources for block in self.blocks]).astype(np.intp)
        return np.ascontiguousarray(sources[:, np.argsort(np.concatenate(self.places))])

    @cached_property
    def feature_columns(self) -> Array:
        """The column that each feature comes from. For a pair it is the first of the two."""
        return self.feature_column_pairs[0]

    @property
    def first_paired(self) -> int:
        """The number of features that come before those of the paired blocks."""
        return len(self.feature_columns) - sum(block.width for block in self.paired)

    def sum_by_column(self, amounts: Array) -> Array:
        """Add up an amount for each feature. A pair gives half to each of its columns."""
        firsts, seconds = self.feature_column_pairs
        return (np.bincount(firsts, amounts) + np.bincount(seconds, amounts)) / 2

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for encoders that give the same features."""
        digest = hashlib.sha256()
        text = json.dumps(self.pack(), default=lambda array: digest.update(array.tobytes()))
        digest.update(text.encode())
        return digest.hexdigest()

    @cached_property
    def _value_kinds(self) -> dict[int, Kind]:
        """What the categorical columns held, where that was not text."""
        kinds = {}
        for column, block in self.categories.items():
            if column in self.numbers.spellings:
                kinds[column] = self.numbers.spellings[column].kind
            elif block.vocabulary.contents == "numbers":
                kinds[column] = Kind.NUMBER
        return kinds

    @cached_property
    def middle_years(self) -> dict[int, int]:
        """For each column of dates, the middle of its training years, which places a year "55"."""
        columns = np.flatnonzero(self.kinds == Kind.TIME).tolist()
        return {column: _find_middle_year(self.numbers, column) for column in columns}

    def conform(self, table: Table) -> Table:
        """Read a table's text as the training table's was. The other methods need this done."""
        if not isinstance(table, ColumnTable):
            return table
        return conform(
            table, self.kinds, self._value_kinds, self.numbers.spellings, self.middle_years
        )

    def widened(self, table: Table, unread: Sequence[int] = ()) -> "Encoder":
        """Return an encoder whose numbers' range also covers some more training rows."""
        wider = Encoder((self.numbers.widened(table, unread), *self.blocks[1:]))
        return self if wider.fingerprint == self.fingerprint else wider

    def rows_per_block(self, table: Table) -> int:
        """How many rows to encode at a time, so that temporary arrays stay small."""
        width = table.cells_per_row() + len(self.feature_columns) - len(self.kinds)
        return max(1, int(_CELLS_PER_BLOCK / max(width, 1)))

    def find_levels(self, table: Table) -> dict[int, Array]:
        if (known := table.known_levels(self)) is not None:
            levels = known[:, self._categorical_columns].T.astype(np.intp)
            return dict(zip(self.categories, levels, strict=True))
        return {column: block.read(table) for column, block in self.categories.items()}

    def encode(
        self,
        table: Table,
        n_threads: int,
        by_column: bool = False,
        texts: Mapping[int, Array] | None = None,
    ) -> FeatureSource:
        """Return the rows' features. `texts` has, by column, those to take for a `TextBlock`'s."""
        if table.cells_per_row() < _DENSE_SHARE * table.shape[1]:
            return self._encode_sparse(table)
        shape = table.shape[0], len(self.feature_columns)
        features = np.empty(shape, np.float32, "F" if by_column else "C")
        n_rows = self.rows_per_block(table)
        # The blocks of a long table take a thread each.
        n_outer = n_threads if table.shape[0] > n_rows * _LEAST_BLOCKS_FOR_THREADS else 1

        def write(item: tuple[slice, Table]) -> bool:
            rows, part = item
            out = np.empty(features[rows].shape, np.float32) if by_column else features[rows]
            levels, has_missing = self.find_levels(part), False
            for block, places in self._measured_blocks:
                if texts and isinstance(block, TextBlock):
                    out[:, places] = texts[block.column][rows]
                    has_missing |= bool(np.isnan(out[:, places]).any())
                else:
                    has_missing |= block.write(part, levels, out, places, n_threads // n_outer)
            self._level_table.write(levels, out)
            if by_column:
                features[rows] = out
            return has_missing

        if table.shape[0] <= n_rows:
            return DenseSource(features, write((slice(None), table)))
        return DenseSource(features, max(map_in_threads(write, table.blocks(n_rows), n_outer)))

    def _encode_sparse(self, table: Table) -> FeatureSource:
        features, zeros = self.numbers.scale_sparse(table)
        has_missing = bool(np.isnan(features.data).any())
        defaults = np.zeros(len(self.feature_columns), np.float32)
        defaults[self.numbers.columns] = zeros[self.numbers.columns]
        if len(self.numbers.flagged) or len(self.blocks) > 1:
            features = self._add_sparse_features(table, features.tocoo())
            has_missing |= bool(np.isnan(features.data).any())
        return SparseSource(features.indptr, features.indices, features.data, defaults, has_missing)

    def _add_sparse_features(self, table: Table, numbers: Any) -> Any:
        kept = np.isin(numbers.col, self.numbers.columns)
        flagged = self.numbers.flagged
        parts = [(numbers.data[kept], numbers.row[kept], numbers.col[kept])]
        missing = np.isnan(numbers.data) & np.isin(numbers.col, flagged)
        flags = len(self.kinds) + np.searchsorted(flagged, numbers.col[missing])
        parts.append((np.ones(len(flags), np.float32), numbers.row[missing], flags))
        levels = self.find_levels(table)
        for block, places in islice(self.placed(), 1, None):
            features = np.empty((table.shape[0], block.width), np.float32)
            block.write(table, levels, features, np.arange(block.width), 1)
            rows, columns = np.nonzero(features)
            parts.append((features[rows, columns], rows, places[columns]))
        entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        shape = table.shape[0], len(self.feature_columns)
        return sparse.csr_array((entries, (rows, columns)), shape).sorted_indices()

    def cross_fitter(
        self,
        table: Table,
        source: FeatureSource,
        targets: Targets,
        groups: Array | None,
        levels: Levels | None = None,
    ) -> CrossFitter:
        """Prepare out-of-fold features for training rows, which `source` holds encoded."""
        blocks = [(block, places) for block, places in self.level_blocks() if block.statistic]
        if not blocks:
            return CrossFitter(source)
        levels = levels or self.find_levels(table)
        found = [block.learned(levels, targets, groups, len(blocks), at) for block, at in blocks]
        learned = [features for features in found if features]
        return CrossFitter(source, learned, targets.weights.astype(np.float32), groups)

    def pack(self) -> State:
        return {"blocks": [{"type": block.type_name, **block.pack()} for block in self.blocks]}

    @classmethod
    def unpack(cls, state: State) -> "Encoder":
        blocks: list[Block] = []
        for packed in get(state, "blocks", list):
            require(packed["type"] in BLOCKS, "one of its blocks needs a newer ndftree")
            blocks.append(BLOCKS[packed["type"]].unpack(packed, blocks))
        require(blocks and isinstance(blocks[0], NumberBlock), "its blocks are out of order")
        encoder = cls(tuple(blocks))
        encoder._check_layout()
        return encoder

    def _check_layout(self) -> None:
        n_columns = len(self.kinds)
        are_pairs = [block.is_paired for block in self.blocks]
        require(are_pairs == sorted(are_pairs), "its blocks are out of order")
        led = [j for block in self.blocks[1:] for j in block.sources[0, : block.n_leading]]
        others = np.setdiff1d(np.arange(n_columns), self.numbers.columns, assume_unique=True)
        require(led == others.tolist(), "it has the wrong number of categorical columns")
        sources = self.feature_column_pairs
        require(0 <= sources.min() <= sources.max() < n_columns, "a block's column is out of range")


def _find_middle_year(numbers: NumberBlock, column: int) -> int:
    scaler = numbers.scaler
    if scaler is None or scaler.limits is None:
        return _PYTHON_MIDDLE_YEAR  # as in the fit of such a stored model
    first, last = (scaler.unscale(column, end) for end in scaler.limits[:, column].tolist())
    # The origin is the median, which a far date such as 9999-12-31 does not move.
    seconds = numbers.origins[column]
    if last - first < 100 * _SECONDS_PER_YEAR:
        seconds += (first + last) / 2
    return 1970 + round(seconds / _SECONDS_PER_YEAR)
