"""Reads the table that a model is to learn from, and fits the model to it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from ..._base import model_of
from ..._fit._time_order import find_time_blocks
from ..._format._notes import Notes
from ..._input import Kind, Targets, are_nearly_distinct, as_table
from ..._utils._typing import Array
from ...inspection._text import printable, some_of
from ...io._errors import FileError
from ...io._tables._reading import RowBlock, TableFile
from ...io._tables._spelling import find_slip
from .._messages import say
from .._options import Data, refuse_options
from ._holdout import cut_into_blocks, hold_out_groups, hold_out_latest, hold_out_rows
from ._numbering import numbers_rows
from ._targets import (
    CLASSIFICATION,
    MAX_CLASSES,
    REGRESSION,
    MissingTargets,
    Target,
    read_labels,
    read_times,
    read_weights,
    read_with_numbers,
    refuse_negative,
)
from ._tasks import are_few_and_whole, may_be_codes, order_means_nothing

_MOST_SHOWN = 40
# Any numbers may be classes if there are no more than this.
_FEW_VALUES = 20


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that the options of `fit` name, apart from the target and the weights."""

    left_out: Sequence[str]
    kept: Sequence[str]
    categorical: Sequence[str]
    groups: str | None
    time: str | None


@dataclass(frozen=True)
class LabelledRows:
    X: pd.DataFrame
    y: Array
    weights: Array | None
    # Whether y holds numbers to predict, and not labels.
    has_numbers: bool = False
    # Whether the other task would have suited the target too.
    is_task_open: bool = False
    # The columns that the user named as categorical.
    declared: Sequence[str] = ()
    # A number for each row's group, or its rank among the different times.
    groups: Array | None = None
    times: Array | None = None

    def take(self, rows: Array) -> "LabelledRows":
        arrays = {name: getattr(self, name) for name in ("y", "weights", "groups", "times")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, X=self.X.iloc[rows], **taken)

    def hold_out(self, share: float, seed: int, path: Path) -> Array:
        """Mark the rows of `--holdout`."""
        if self.times is not None:
            is_held, units = hold_out_latest(self.times, share), "different times"
        elif self.groups is not None:
            is_held, units = hold_out_groups(self.groups, share, seed), "groups"
        elif self.has_numbers:
            strata = np.zeros(len(self.y), int)
            is_held, units = hold_out_rows(self.X, self.y, strata, share, seed), "rows"
        else:
            strata = np.unique(self.y, return_inverse=True)[1]
            is_held = hold_out_rows(self.X, self.y, strata, share, seed)
            units = "rows of each class"
        counted = is_held if self.weights is None else is_held[self.weights > 0]
        if counted.all() or not counted.any():
            raise FileError(f"{path} has too few {units} to hold out {share:.0%}.")
        return is_held


def open_table(data: Data) -> TableFile:
    refuse_options("to a table", masks=data.masks, ignore=data.ignore)
    if data.path.is_dir() and not data.parts:
        raise FileError(
            f"{data.path} is a folder with no Parquet files, but a table is needed: images go with "
            "--masks and a segmenter."
        )
    return TableFile(data.path, data)


def find_target(table: TableFile, name: str | None) -> str:
    if name is None:
        raise FileError(
            f"{table.path} needs --target to name the column to predict, such as "
            f"{table.names[-1]!r}."
        )
    return table.find(name)


def read_training_rows(
    data: Data,
    roles: ColumnRoles,
    task: str | None,
    max_classes: int | None,
    only_counts: bool,
    is_quiet: bool,
) -> tuple[LabelledRows, Notes]:
    """Return the rows, and the model's notes on their file. Without a task, the target decides."""
    with open_table(data) as table:
        table.converter.takes_mixed_units = True
        target = find_target(table, data.target)
        if "column 1" in table.source.indices and not is_quiet:
            say(f"{data.path}: its unnamed index is left out, since it only numbers the rows.")
        weights, groups, time = (
            table.find(name) if name else None for name in (data.weights, roles.groups, roles.time)
        )
        if target in (weights, groups, time):
            raise FileError(
                f"{data.path}: the target {target!r} cannot also weigh or part the rows."
            )
        declared, kept = set(table.find_all(roles.categorical)), set(table.find_all(roles.kept))
        others = {target, *table.find_all(roles.left_out)} | ({weights, groups} - kept)
        kinds = {
            name: Kind.CATEGORY if name in declared else None
            for name in table.names
            if name not in others
        }
        if not kinds:
            raise FileError(f"{data.path} has no column to learn from besides {target!r}.")
        block = table.whole({*kinds, target, *filter(None, (weights, groups, time))})
        if target in declared:
            refuse_options("to the target of a regression", categorical=task == REGRESSION)
            task = CLASSIFICATION
        block = _with_targets(table, block, target, task, target in declared)
        rows = _read_for_task(table, block, kinds, target, task, max_classes)
        if not rows.has_numbers and target not in declared:
            _refuse_slips(table, target, rows.y)
        if rows.has_numbers and only_counts:
            refuse_negative(table, block, target, rows.y)
        rows = replace(
            rows,
            X=_without_numbering(rows.X, declared | kept, data.path),
            weights=read_weights(table, block, weights),
            declared=[name for name in kinds if name in declared],
        )
        if rows.weights is not None and not rows.weights.any():
            raise FileError(f"{data.path}: every weight in column {weights!r} is 0.")
        if groups:
            labels = read_labels(table, block, groups)
            rows = replace(rows, groups=pd.factorize(labels, use_na_sentinel=False)[0])
        if time:
            rows = replace(rows, times=read_times(table, block, time))
        return rows, Notes(target, table.converter.learned(), weights=weights)


def _without_numbering(X: pd.DataFrame, kept: Collection[str], path: Path) -> pd.DataFrame:
    names = [name for name in X.columns if name not in kept and numbers_rows(X[name])]
    if len(names) == X.shape[1]:
        return X
    for name in names:
        say(f"{path}: {name!r} is left out, since it only numbers the rows. --keep overrules that.")
    return X.drop(columns=names)


def _with_targets(
    table: TableFile, block: RowBlock, name: str, task: str | None, is_declared: bool
) -> RowBlock:
    """Leave out the rows that have no target."""
    labels: Collection[str] | None = None
    if is_declared:
        labels = table.cells(block, name).texts.to_pylist()
    elif task == REGRESSION or (task is None and Target(table, block, name).may_be_quantity):
        labels = ()
    missing = MissingTargets(table, name, labels)
    block = missing.drop(block)
    missing.report()
    return block


def _refuse_slips(table: TableFile, name: str, labels: Array) -> None:
    if slip := find_slip(list(map(str, pd.unique(labels)))):
        raise FileError(
            f"{table.path}: the target {name!r} has {slip}. Spell them alike, or if they are two "
            "classes, name the target in --categorical."
        )


def _read_for_task(
    table: TableFile,
    block: RowBlock,
    kinds: dict[str, Kind | None],
    name: str,
    task: str | None,
    max_classes: int | None,
) -> LabelledRows:
    """Read the rows with a target of numbers or of labels. Without a task, the target decides."""
    if task == REGRESSION:
        return LabelledRows(*read_with_numbers(table, block, kinds, name), None, True)
    target, X = Target(table, block, name), None
    if task is None and target.may_be_quantity:
        X, values = read_with_numbers(table, block, kinds, name)
        is_few = are_few_and_whole(values)
        is_open = target.n_labels <= MAX_CLASSES and (is_few or may_be_codes(values))
        if target.has_unit or not is_open or not (is_few or order_means_nothing(values, X)):
            return LabelledRows(X, values, None, True, is_open or target.n_labels <= _FEW_VALUES)
    if target.n_labels > (max_classes or MAX_CLASSES):
        raise target.too_many_classes()
    if task is None and are_nearly_distinct(target.n_labels, len(block.places)):
        raise target.too_few_repeats()
    is_open = task is None and target.is_numeric and target.n_labels > 2
    X = table.frame(block, kinds) if X is None else X
    return LabelledRows(X, read_labels(table, block, name), None, False, is_open)


def find_order_of_time(rows: LabelledRows) -> Array | None:
    """Return the blocks of time that a fit would find by itself, if any."""
    table, weights = as_table(rows.X), np.ones(len(rows.y))
    if rows.has_numbers:
        targets = Targets(rows.y[:, None], weights, 1)
    else:
        codes, classes = pd.factorize(rows.y)
        targets = Targets(codes.astype(np.int32), weights, len(classes))
    return find_time_blocks(table, table.kinds(), targets)


def _blocks_to_give(rows: LabelledRows, times: Array) -> Array | None:
    """Return blocks of time, unless a fit finds them itself and so suits its bags to them."""
    found = find_order_of_time(rows)
    is_found = found is not None and (np.diff(found[times.argsort()]) >= 0).all()
    return None if is_found else cut_into_blocks(times)


def fit(model: Any, rows: LabelledRows) -> None:
    if rows.declared and model.categorical_features is None:
        model.set_params(categorical_features=list(rows.declared))
    groups = rows.groups if rows.times is None else _blocks_to_give(rows, rows.times)
    if groups is not None and has_fit_parameter(model, "groups"):
        model.fit(rows.X, rows.y, rows.weights, groups=groups)
    else:
        model.fit(rows.X, rows.y, rows.weights)
    if model.verbose and (texts := model_of(model).encoder.texts):
        names = [printable(rows.X.columns[column], 32) for column in texts]
        say(f"Read as free text too: {some_of(names, _MOST_SHOWN)}")
