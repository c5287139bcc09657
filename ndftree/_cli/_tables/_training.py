"""Reads and summarises the table that a model is to learn from."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._base import model_of
from ..._format._notes import Notes
from ..._input import Kind, are_nearly_distinct, as_table
from ..._utils._typing import Array
from ...inspection._text import printable, some_of
from ...io._errors import FileError
from ...io._tables._reading import RowBlock, TableFile
from ...io._tables._spelling import find_slip
from .._messages import say, tell
from .._options import Data, refuse_options
from ._holdout import hold_out_rows
from ._targets import (
    CLASSIFICATION,
    MAX_CLASSES,
    REGRESSION,
    MissingTargets,
    Target,
    read_labels,
    read_weights,
    read_with_numbers,
    refuse_negative,
)
from ._tasks import are_few_and_whole, may_be_codes, order_means_nothing

_MOST_SHOWN = 40
# Any numbers may be classes if there are no more than this.
_FEW_VALUES = 20
_KIND_NAMES = ("number", "date", "duration", "category")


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

    def take(self, rows: Array) -> "LabelledRows":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], weights=weights)

    def split(self, share: float, seed: int, path: Path) -> tuple["LabelledRows", "LabelledRows"]:
        strata = (
            np.zeros(len(self.y), int)
            if self.has_numbers
            else np.unique(self.y, return_inverse=True)[1]
        )
        is_held = hold_out_rows(self.X, self.y, strata, share, seed)
        seen, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        if not len(held):
            rows = "rows" if self.has_numbers else "rows of each class"
            raise FileError(f"{path} has too few {rows} to hold out {share:.0%}.")
        return self.take(seen), self.take(held)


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
    left_out: Sequence[str],
    categorical: Sequence[str],
    task: str | None,
    max_classes: int | None,
    only_counts: bool,
) -> tuple[LabelledRows, Notes]:
    """Return the rows, and the model's notes on their file. Without a task, the target decides."""
    with open_table(data) as table:
        target = find_target(table, data.target)
        weights = data.weights and table.find(data.weights)
        others = {target, weights, *map(table.find, left_out)}
        declared = set(map(table.find, categorical))
        kinds = {
            name: Kind.CATEGORY if name in declared else None
            for name in table.names
            if name not in others
        }
        if not kinds:
            raise FileError(f"{data.path} has no column to learn from besides {target!r}.")
        block = table.whole({*kinds, target, weights or target})
        if target in declared:
            refuse_options("to the target of a regression", categorical=task == REGRESSION)
            task = CLASSIFICATION
        block = _with_targets(table, block, target, task, target in declared)
        rows = _read_for_task(table, block, kinds, target, task, max_classes)
        if not rows.has_numbers and target not in declared:
            _refuse_slips(table, target, rows.y)
        if rows.has_numbers and only_counts:
            refuse_negative(table, block, target, rows.y)
        weighed = read_weights(table, block, weights)
        rows = replace(rows, weights=weighed, declared=[name for name in kinds if name in declared])
        return rows, Notes(target, table.converter.learned())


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


def fit(model: Any, rows: LabelledRows) -> None:
    if rows.declared and model.categorical_features is None:
        model.set_params(categorical_features=list(rows.declared))
    model.fit(rows.X, rows.y, rows.weights)
    if model.verbose and (texts := model_of(model).encoder.texts):
        names = [printable(rows.X.columns[column], 32) for column in texts]
        say(f"Read as free text too: {some_of(names, _MOST_SHOWN)}")


def _describe_column(column: pd.Series, kind: int) -> list[str]:
    known = column.dropna()
    if kind == Kind.CATEGORY:
        values = f"{known.nunique():,} values"
    else:
        ends = (known.min(), known.max()) if len(known) else ()
        values = " to ".join(f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends)
    missing = f"{len(column) - len(known):,} missing" if len(known) < len(column) else ""
    return [printable(column.name, 32), _KIND_NAMES[kind], values, missing]


def summarise(rows: LabelledRows, path: Path, target: str) -> None:
    """Say how each column and the target were understood."""
    kinds = as_table(rows.X).kinds().tolist()
    lines = [
        _describe_column(rows.X.iloc[:, at], kind) for at, kind in enumerate(kinds[:_MOST_SHOWN])
    ]
    for kind, count in sorted(Counter(kinds[_MOST_SHOWN:]).items()):
        lines.append([f"and {count:,} more", _KIND_NAMES[kind], "", ""])
    tell(f"{path}: {len(rows.y):,} rows, {len(kinds):,} columns to learn from", lines)
    if rows.has_numbers:
        title = "a number to predict (regression)"
        values = f"{rows.y.min():.6g} to {rows.y.max():.6g}, mean {rows.y.mean():.6g}"
        advice = "If its values are classes, add --task classification."
    else:
        counts = Counter(rows.y.tolist()).most_common()
        title = f"{len(counts):,} classes (classification)"
        values = some_of([f"{printable(label, 20)} ({n:,})" for label, n in counts], 8)
        advice = "To predict it as a number, add --task regression."
    tell(f"{target}: {title}", [[values], [advice]] if rows.is_task_open else [[values]])
