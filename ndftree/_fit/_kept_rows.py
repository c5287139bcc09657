"""A training set before it is encoded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._input import Grouping, Table, Targets
from .._input._offsets import read_offsets
from .._input._targets import to_unit_mean
from .._model import Task
from .._utils._typing import Array
from ._folds import Fold, given_folds, read_groups, units_of
from ._time_order import find_time_blocks

# No exposures differ by a factor of e to this power.
_WIDEST_LOGARITHMS = 50


@dataclass(frozen=True)
class KeptRows:
    whole_table: Table
    all_targets: Array
    kept: Array
    positions: Array
    # Of the kept rows alone.
    table: Table
    weights: Array
    offset_columns: tuple[int, ...] = ()
    # Whether a score is the logarithm of a prediction.
    has_log_link: bool = False

    @cached_property
    def offsets(self) -> Array | None:
        if not self.offset_columns:
            return None
        offsets = read_offsets(self.table, self.offset_columns)
        if self.has_log_link and np.abs(offsets).max() > _WIDEST_LOGARITHMS:
            raise ValueError(
                f"{self.table.describe(self.offset_columns[0])} is the offset, which for this "
                f"loss is a logarithm, but it reaches {np.abs(offsets).max():g}. Give the "
                "logarithm of the exposure or of the other model's prediction."
            )
        return offsets

    def targets(self, task: Task) -> Targets:
        """Return what the encoder learns from, which for numbers is what the offsets leave."""
        targets, weights = self.all_targets[self.kept], self.weights
        if self.offsets is None or task.classes:
            return Targets(targets, weights, task.width)
        if not self.has_log_link:
            return Targets(targets - self.offsets, weights, 1)
        exposures = np.exp(self.offsets)
        return Targets(targets / exposures, to_unit_mean(weights * exposures[:, 0]), 1)

    def group(
        self, kinds: Array, task: Task, groups: Any, splits: list[Any] | None
    ) -> tuple[Grouping, list[Fold] | None]:
        """Return which rows are held out together, and the user's splits as folds."""
        codes = None if groups is None else read_groups(groups, len(self.positions), self.kept)
        if splits is not None:
            folds = given_folds(splits, self.positions)
            return Grouping(codes, by_splits=units_of(folds, codes, len(self.kept))), folds
        if codes is not None:
            return Grouping(codes), None
        return Grouping(time_blocks=find_time_blocks(self.table, kinds, self.targets(task))), None
