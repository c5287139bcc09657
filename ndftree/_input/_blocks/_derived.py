"""What the blocks of texts, calendars and differences share: they measure, and then scale."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._format._state import require
from ..._utils._typing import Array
from .._columns import Kind
from .._table import Table
from ._base import Block, Levels
from ._numbers import SAMPLE_ROWS, NumberBlock
from ._scaling import Scaler, fit_scaler


@dataclass(frozen=True, kw_only=True)
class DerivedBlock(Block):
    """Its features are numbers derived from columns that other blocks lead."""

    scaler: Scaler

    @abstractmethod
    def measure(self, table: Table) -> Array:
        """Return a row of unscaled float64 for each row."""

    def scale(self, measures: Array) -> Array:
        features = np.empty(measures.shape, np.float32)
        self.scaler.scale_dense(measures, features, 1)
        return features

    def write(
        self, table: Table, levels: Levels, out: Array, places: Array, n_threads: int
    ) -> bool:
        out[:, places] = features = self.scale(self.measure(table))
        return bool(np.isnan(features).any())

    def may_be_missing(self, feature: int, numbers: NumberBlock) -> bool:
        """Whether training rows may have lacked a feature."""
        return bool(np.isin(self.sources[:, feature], numbers.flagged).any())

    def spell_bound(self, feature: int, bound: float) -> str:
        """Write the greatest measure that goes left at a split, for users."""
        return f"{bound:.4g}"


def scaler_for(measures: Array) -> Scaler:
    sample = measures[np.random.default_rng(0).permutation(len(measures))[:SAMPLE_ROWS]]
    return fit_scaler(sample, np.fmin.reduce(measures), np.fmax.reduce(measures), 1)


def check_kind(earlier: Sequence[Block], column: int, kind: Kind) -> int:
    """Return a stored block's column, which must be of a kind."""
    kinds = next(iter(block.kinds for block in earlier if isinstance(block, NumberBlock)), ())
    require(0 <= column < len(kinds) and kinds[column] == kind, "a block's column is unsuitable")
    return column
