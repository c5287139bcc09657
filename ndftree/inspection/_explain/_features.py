"""Rows as a model's features, in which a column can be taken from another row."""

from dataclasses import dataclass

import numpy as np

from ..._input import Encoder, Table
from ..._input._blocks import DifferenceBlock
from ..._utils._typing import Array


@dataclass(frozen=True)
class EncodedRows:
    encoder: Encoder
    features: Array
    # What paired blocks read of each row, by column: a level, a time or a number.
    readings: dict[int, Array]

    @classmethod
    def of(cls, encoder: Encoder, table: Table) -> "EncodedRows":
        source = encoder.encode(table, 1)
        features = source.read(np.arange(source.n_features), np.arange(source.n_samples))
        readings = encoder.find_levels(table)
        for block in encoder.paired:
            if isinstance(block, DifferenceBlock):
                readings |= block.read(table)
        return cls(encoder, np.ascontiguousarray(features), readings)

    def crossed(self, row: int, others: "EncodedRows") -> Array:
        """Return the pairs' features where only the first column, or the second, is this row's.

        The shape is (others, features, 2).
        """
        one = {column: values[row : row + 1] for column, values in self.readings.items()}
        parts = [
            np.dstack([block.mix(one, others.readings), block.mix(others.readings, one)])
            for block in self.encoder.paired
        ]
        return np.hstack([np.empty((len(others.features), 0, 2), np.float32), *parts])

    def shuffled(self, column: int, order: Array) -> tuple[Array, Array]:
        """Return the features that a column feeds, and their values if it is put in this order."""
        encoder = self.encoder
        fed = np.flatnonzero((encoder.feature_column_pairs == column).any(axis=0))
        parts = [self.features[:, fed[fed < encoder.first_paired]][order]]
        for block in encoder.paired:
            if (is_fed := (block.sources == column).any(axis=0)).any():
                moved = self.readings | {column: self.readings[column][order]}
                parts.append(block.mix(moved, moved)[:, is_fed])
        return fed, np.hstack(parts)
