"""The rows that a fit learns from."""

from dataclasses import dataclass

import numpy as np

from .._core._source import FeatureSource
from .._input import Columns, CrossFitter, Grouping, Table
from .._model import Link, Member, Model, Task
from .._model._links import plain_link
from .._utils._typing import Array
from ._folds import Fold


@dataclass(frozen=True)
class Labelled:
    """Encoded rows. A target is a class's position, or a row of values."""

    source: FeatureSource
    targets: Array
    weights: Array


@dataclass(frozen=True)
class Validation(Labelled):
    """The rows that the user gave to stop on."""

    table: Table


@dataclass(frozen=True)
class TrainingSet(Labelled):
    """The rows of positive weight, without accidental copies, and the table that they came from.

    Their scores of text are out of fold already. The `cross_fitter` does that for categories.
    """

    columns: Columns
    task: Task
    cross_fitter: CrossFitter
    grouping: Grouping
    # All the user's rows, and their targets.
    table: Table
    all_targets: Array
    # The table's rows that are kept.
    kept: Array
    # For each of the table's rows: the kept one that stands for it, or -1.
    positions: Array
    # What the user said of the rows to stop on.
    folds: list[Fold] | None = None
    validation: Validation | None = None

    @property
    def kept_table(self) -> Table:
        return self.table.take(self.kept)

    def for_each_row(self, scores: Array) -> Array:
        """Spread the kept rows' scores over all the user's rows. Those of zero weight get NaN."""
        return np.vstack([scores, np.full_like(scores[:1], np.nan)])[self.positions]

    def model_with(self, *members: Member, link: Link | None = None) -> Model:
        """Return a model of these columns and this task. One without members can read more rows."""
        link = link or plain_link(self.task)
        return Model(self.columns.encoder, members, link, self.task, self.columns.names)
