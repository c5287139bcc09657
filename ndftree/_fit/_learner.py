"""What every way of fitting shares: reading the rows, and the three steps."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._input import (
    Columns,
    Detail,
    Grouping,
    Roles,
    Table,
    Targets,
    as_table,
    fit_encoder,
    header_of,
    interpret,
)
from .._input._copies import merge_copies
from .._input._numbers import check_counts
from .._input._offsets import find_offsets, read_offsets
from .._input._records import are_records
from .._input._targets import as_weights, read_weights, split_outputs, to_unit_mean
from .._model import Classes, Member, Model, Numbers, Task
from .._utils._typing import Array, TableLike
from ._folds import holding_keys
from ._kept_rows import KeptRows
from ._monotonic import read_constraints
from ._training_set import GivenRows, TrainingSet, Validation


class Plan(ABC):
    """A fit with every choice made. It can be pickled and run elsewhere."""

    @abstractmethod
    def run(self, n_threads: int) -> Any: ...

    @abstractmethod
    def assemble(self, results: Any, n_threads: int) -> Model:
        """Return the model, given what `run` returned."""


@dataclass(frozen=True)
class Learner(ABC):
    """Fits one kind of model, with an estimator's checked parameters."""

    # The kinds that its models may hold. Inspection goes by the first.
    member_types: ClassVar[tuple[type[Member], ...]]
    takes_several_outputs: ClassVar[bool] = False
    trains_by_column: ClassVar[bool] = False
    # Whether the first rows set a baseline, so that later counts may all be 0.
    has_baseline: ClassVar[bool] = False

    parameters: Mapping[str, Any]
    task_type: type[Task]
    # When the fit began, by `time.time`.
    started: float = field(default_factory=time.time, compare=False)

    @abstractmethod
    def plan(self, training: TrainingSet, n_threads: int, earlier: Model | None = None) -> Plan:
        """Lay out a fit. For a warm start, `earlier` is the model to go on from."""

    def fit(self, training: TrainingSet, n_threads: int, earlier: Model | None = None) -> Model:
        plan = self.plan(training, n_threads, earlier)
        return plan.assemble(plan.run(n_threads), n_threads)

    def with_parameters(self, **changes: Any) -> Self:
        return replace(self, parameters={**self.parameters, **changes})

    def for_part(self, model: Model, n_rows: int, n_all_rows: int) -> Self:
        """Return the learner that gives a model like this one from part of its rows."""
        return self

    @property
    def detail(self) -> Detail:
        return Detail()

    @property
    def merges_copies(self) -> bool:
        """Whether it holds rows out, so that an accidental copy of a row would mislead it."""
        return True

    @property
    def has_counts(self) -> bool:
        """Whether it fits by a deviance that takes no negative target."""
        return self._loss in ("poisson", "tweedie", "gamma")

    @property
    def _loss(self) -> Any:
        return self.parameters.get("criterion", self.parameters.get("loss"))

    def read(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        n_threads: int,
        groups: ArrayLike | None = None,
        splits: list[Any] | None = None,
    ) -> TrainingSet:
        """Read the user's rows, and fit an encoder to them."""
        table = as_table(X)
        names = _read_names(X, table)
        weights = read_weights(sample_weight, table.shape[0])
        task, all_targets, weights = self._read_targets(y, weights, None)
        kept = np.flatnonzero(weights)
        targets = Targets(all_targets[kept], to_unit_mean(weights[kept]), task.width)
        declared = self.parameters["categorical_features"], self.parameters["text_features"]
        table, kinds, texts = interpret(table, *declared, kept, targets)

        offsets = find_offsets(table, kinds, self.parameters.get("offset"), task.width)

        rows = self._keep_rows(table, kinds, all_targets, weights, offsets, groups, splits)
        grouping, folds = rows.group(kinds, task, groups, splits)
        training = self._fit_columns(rows, kinds, texts, names, task, grouping, n_threads)
        return self.with_given(replace(training, folds=folds), X, sample_weight)

    def read_for(
        self,
        model: Model,
        table: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        n_threads: int,
        groups: ArrayLike | None = None,
        splits: list[Any] | None = None,
        is_held: bool = False,
    ) -> TrainingSet:
        """Read more rows with a model's encoder and task. The encoder has conformed the table.

        Rows that are only held out get the scores of text that any new row would.
        """
        kinds, offsets = model.encoder.kinds, model.offset_columns
        weights = read_weights(sample_weight, table.shape[0])
        _, all_targets, weights = self._read_targets(y, weights, model.task)
        rows = self._keep_rows(table, kinds, all_targets, weights, offsets, groups, splits)
        if is_held:
            return self._encode(rows, model.columns, model.task, Grouping(), {}, n_threads)
        grouping, folds = rows.group(kinds, model.task, groups, splits)
        targets = rows.targets(model.task)
        texts = {
            column: block.out_of_fold(rows.table, targets, grouping.units, n_threads)
            for column, block in model.encoder.texts.items()
        }
        training = self._encode(rows, model.columns, model.task, grouping, texts, n_threads)
        return replace(training, folds=folds)

    def with_given(self, training: TrainingSet, X: TableLike, sample_weight: Any) -> TrainingSet:
        given = self._as_given(X, training.all_targets, sample_weight, training.positions)
        return replace(training, given=given)

    def _as_given(
        self, X: TableLike, targets: Array, sample_weight: Any, positions: Array
    ) -> GivenRows | None:
        if self.parameters.get("scoring", "loss") == "loss":
            return None
        if sample_weight is not None:
            sample_weight = np.broadcast_to(as_weights(sample_weight), len(targets))
        return GivenRows(X, targets, sample_weight, positions)

    def read_validation(
        self, model: Model, X: TableLike, table: Table, y: Any, sample_weight: Any, n_threads: int
    ) -> Validation:
        """Read rows that only judge a fit. Copies stay, since nothing is held out of these."""
        weights = read_weights(sample_weight, table.shape[0])
        _, targets, weights = self._read_targets(y, weights, model.task)
        given = self._as_given(X, targets, sample_weight, _positions_of(weights))
        kept = np.flatnonzero(weights)
        table = table.take(kept)
        rows = model.encoder.encode(table, n_threads), targets[kept], to_unit_mean(weights[kept])
        offsets = read_offsets(table, model.offset_columns) if model.offset_columns else None
        return Validation(*rows, table, given, offsets=offsets)

    def part_of(
        self, training: TrainingSet, rows: Array, n_threads: int, refits_encoder: bool
    ) -> TrainingSet:
        """Return some of the rows: to train on with a new encoder, or else to hold out."""
        table, every = training.table.take(training.kept[rows]), np.arange(len(rows), dtype="i4")
        weights = to_unit_mean(training.weights[rows])
        part = KeptRows(table, training.targets[rows], every, every, table, weights)
        columns, task = training.columns, training.task
        if not refits_encoder:
            return self._encode(part, columns, task, Grouping(), {}, n_threads)
        kinds, texts = columns.encoder.kinds, list(columns.encoder.texts)
        grouping, _ = part.group(kinds, task, None, None)
        return self._fit_columns(part, kinds, texts, columns.names, task, grouping, n_threads)

    def _read_targets(
        self, y: Any, weights: Array, known: Task | None
    ) -> tuple[Task, Array, Array]:
        """Return the task, the targets and the final weights."""
        if self.task_type is Classes:
            outputs = split_outputs(y) if self.takes_several_outputs else [y]
            return Classes.read(outputs, weights, self.parameters["class_weight"], known)
        task, values = Numbers.read(y, len(weights), known)
        self._check_numbers(y, values)
        if self.has_counts:
            check_counts(
                values, weights, self._loss, may_be_zeros=bool(known) and self.has_baseline
            )
        return task, values, weights

    def _check_numbers(self, y: Any, values: Array) -> None:  # noqa: B027
        """Refuse targets that this kind of member cannot learn."""

    def _keep_rows(
        self,
        table: Table,
        kinds: Array,
        targets: Array,
        weights: Array,
        offset_columns: tuple[int, ...],
        groups: ArrayLike | None,
        splits: list[Any] | None,
    ) -> KeptRows:
        """Drop the rows of zero weight, and merge accidental copies that are held out alike."""
        kept, positions = np.flatnonzero(weights), _positions_of(weights)
        keys = holding_keys(splits, groups, positions) if self.merges_copies else None
        rows = table if len(kept) == len(weights) else table.take(kept)
        weights = weights[kept]
        if self.merges_copies and (merged := merge_copies(rows, kinds, targets[kept], keys)):
            chosen, positions[kept] = merged
            kept, weights = kept[chosen], np.bincount(merged[1], weights)
            rows = table.take(kept)
        weights = to_unit_mean(weights)
        return KeptRows(
            table, targets, kept, positions, rows, weights, offset_columns, self.has_counts
        )

    def _fit_columns(
        self,
        rows: KeptRows,
        kinds: Array,
        texts: list[int],
        names: Array | None,
        task: Task,
        grouping: Grouping,
        n_threads: int,
    ) -> TrainingSet:
        signs = read_constraints(self.parameters.get("monotonic_cst"), names, len(kinds))
        roles = Roles(kinds, texts, np.flatnonzero(signs).tolist(), rows.offset_columns)
        encoder, features = fit_encoder(
            rows.table, roles, rows.targets(task), grouping, self.detail, n_threads
        )
        return self._encode(rows, Columns(encoder, names), task, grouping, features, n_threads)

    def _encode(
        self,
        rows: KeptRows,
        columns: Columns,
        task: Task,
        grouping: Grouping,
        texts: Mapping[int, Array],
        n_threads: int,
    ) -> TrainingSet:
        source = columns.encoder.encode(rows.table, n_threads, self.trains_by_column, texts)
        return TrainingSet(
            source=source,
            targets=rows.all_targets[rows.kept],
            weights=rows.weights,
            columns=columns,
            task=task,
            cross_fitter=columns.encoder.cross_fitter(
                rows.table, source, rows.targets(task), grouping.groups
            ),
            grouping=grouping,
            table=rows.whole_table,
            all_targets=rows.all_targets,
            kept=rows.kept,
            positions=rows.positions,
            offsets=rows.offsets,
            offset_columns=rows.offset_columns,
        )


def _positions_of(weights: Array) -> Array:
    """Return each row's place among those of positive weight, or -1."""
    return np.where(weights > 0, np.cumsum(weights > 0) - 1, -1).astype(np.int32)


def _read_names(X: TableLike, table: Table) -> Array | None:
    """Return the columns' names by scikit-learn's rules, which it applies only to an estimator."""
    if are_records(X):
        if not all(type(name) is str for name in table.names or []):
            raise TypeError("The names in the records of X must all be text.")
        return np.array(table.names, object)
    stand_in = BaseEstimator()
    validate_data(stand_in, header_of(X), skip_check_array=True)
    return getattr(stand_in, "feature_names_in_", None)
