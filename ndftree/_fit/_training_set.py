"""The rows that a fit learns from."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._core._source import FeatureSource, RowSubset
from .._input import Columns, CrossFitter, Grouping, Table
from .._model import Link, Member, Model, Task
from .._model._links import plain_link
from .._utils._typing import Array, TableLike
from ._folds import Fold


@dataclass(frozen=True)
class Labelled:
    """Encoded rows. A target is a class's position, or a row of values."""

    source: FeatureSource
    targets: Array
    weights: Array
    # For each row: what is added to its scores before the link.
    offsets: Array | None = field(default=None, kw_only=True)

    def outputs_of(self, model: Model, n_threads: int) -> Array:
        scores = model.scores_of(self.source, n_threads)
        return model.link(scores if self.offsets is None else scores + self.offsets)

    def take(self, rows: Array) -> "Labelled":
        offsets = None if self.offsets is None else self.offsets[rows]
        source = RowSubset(self.source, rows)
        return Labelled(source, self.targets[rows], self.weights[rows], offsets=offsets)

    def bare(self) -> "Labelled":
        """Return the rows without the user's tables, which a cluster would be sent."""
        return Labelled(self.source, self.targets, self.weights, offsets=self.offsets)


class GivenRows(NamedTuple):
    """Rows as the user gave them, which is how a scorer takes them."""

    X: TableLike
    targets: Array
    weights: Array | None
    # For each: the encoded row that stands for it, or -1.
    positions: Array


@dataclass(frozen=True)
class Validation(Labelled):
    """The rows that the user gave to stop on."""

    table: Table
    given: GivenRows | None = None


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
    # Only a fit with a scorer keeps them.
    given: GivenRows | None = None
    offset_columns: tuple[int, ...] = ()

    @property
    def kept_table(self) -> Table:
        return self.table.take(self.kept)

    def for_each_row(self, scores: Array) -> Array:
        """Spread the kept rows' scores over all the user's rows. Those of zero weight get NaN."""
        return np.vstack([scores, np.full_like(scores[:1], np.nan)])[self.positions]

    def model_with(self, *members: Member, link: Link | None = None) -> Model:
        """Return a model of these columns and this task. One without members can read more rows."""
        link = link or plain_link(self.task)
        encoder, names = self.columns.encoder, self.columns.names
        return Model(encoder, members, link, self.task, names, self.offset_columns)
