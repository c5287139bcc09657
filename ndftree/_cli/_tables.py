"""Reads and summarises the table that a model is to learn from."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._input import Kind, as_table
from .._input._targets import hold_out
from .._utils._typing import Array
from ..inspection._text import printable, some_of
from ..io._errors import FileError
from ..io._source import Options
from ..io._spelling import check_slips
from ..io._tables import Block, TableFile
from ._messages import tell
from ._options import Data, refuse_options
from ._targets import (
    CLASSIFICATION,
    MAX_CLASSES,
    REGRESSION,
    Target,
    read_labels,
    read_weights,
    read_with_numbers,
    refuse_negative,
)

_MOST_SHOWN = 40
_KIND_NAMES = ("number", "date", "duration", "category")


@dataclass(frozen=True)
class Rows:
    X: pd.DataFrame
    y: Array
    weights: Array | None
    # Whether y holds numbers to predict, and not labels.
    has_numbers: bool = False

    def take(self, rows: Array) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], weights=weights)

    def with_labels_of(self, model: Any, path: Path) -> "Rows":
        """Give the labels the type of the model's."""
        if self.has_numbers:
            return self
        if strange := sorted(map(repr, set(self.y.tolist()) - set(model.classes_.tolist()))):
            raise FileError(
                f"{path} has labels that the model does not know: {some_of(strange, 5)}."
            )
        return Rows(self.X, self.y.astype(model.classes_.dtype), self.weights)

    def split(self, share: float, seed: int, path: Path) -> tuple["Rows", "Rows"]:
        targets = self.y[:, None] if self.has_numbers else np.unique(self.y, return_inverse=True)[1]
        seen, held = hold_out(targets, share, np.random.default_rng(seed))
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
    options = {own.name: getattr(data, own.name) for own in fields(Options)}
    return TableFile(data.path, Options(**options))


def find_target(table: TableFile, name: str | None) -> str:
    if name is None:
        raise FileError(
            f"{table.path} needs --target to name the column to predict, such as "
            f"{table.names[-1]!r}."
        )
    return table.find(str(name))


def read_training_rows(
    data: Data,
    left_out: Sequence[str],
    categorical: Sequence[str],
    task: str | None,
    max_classes: int | None,
    only_counts: bool,
) -> tuple[Rows, dict[str, Any]]:
    """Also return the model's notes on the file. Without a task, the target decides."""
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
        X, y, has_numbers = _read_for_task(table, block, kinds, target, task, max_classes)
        if has_numbers and only_counts:
            refuse_negative(table, block, target, y)
        rows = Rows(X, y, read_weights(table, block, weights), has_numbers)
        return rows, {"target": target, "spelling": table.converter.learned().pack()}


def _read_for_task(
    table: TableFile,
    block: Block,
    kinds: dict[str, Kind | None],
    name: str,
    task: str | None,
    max_classes: int | None,
) -> tuple[pd.DataFrame, Array, bool]:
    """Return the columns, the target, and whether that holds numbers."""
    if task == REGRESSION:
        return *read_with_numbers(table, block, kinds, name), True
    target = Target(table, block, name)
    if task is None and not target.may_be_classes():
        if target.is_numeric:
            X, y = read_with_numbers(table, block, kinds, name)
            if (y % 1).any():
                return X, y, True
        raise target.too_many_classes()
    y = read_labels(table, block, name)
    if target.n_labels > (max_classes or MAX_CLASSES):
        raise target.too_many_classes()
    if task is None:
        target.hint_at_regression()
    check_slips(f"{table.path}: the target {name!r}", list(map(str, pd.unique(y))))
    return table.frame(block, kinds), y, False


def fit(model: Any, rows: Rows) -> None:
    with warnings.catch_warnings():
        # The reader has warned of such a column, unless the user asked for categories.
        warnings.filterwarnings("ignore", ".* is read as categories, though")
        model.fit(rows.X, rows.y, rows.weights)


def summarise(rows: Rows, path: Path, target: str) -> None:
    kinds, lines = as_table(rows.X).kinds(), []
    for (name, column), kind in zip(rows.X.iloc[:, :_MOST_SHOWN].items(), kinds, strict=False):
        known = column.dropna()
        if kind == Kind.CATEGORY:
            values = f"{known.nunique():,} values"
        else:
            ends = (known.min(), known.max()) if len(known) else ()
            values = " to ".join(
                f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends
            )
        missing = len(column) - len(known)
        lines.append(
            [printable(name, 32), _KIND_NAMES[kind], values, f"{missing:,} missing" * bool(missing)]
        )
    for kind, count in sorted(Counter(kinds[_MOST_SHOWN:].tolist()).items()):
        lines.append([f"and {count:,} more", _KIND_NAMES[kind], "", ""])
    tell(f"{path}: {len(rows.y):,} rows, {len(kinds):,} columns to learn from", lines)
    if rows.has_numbers:
        spread = f"{rows.y.min():.6g} to {rows.y.max():.6g}, mean {rows.y.mean():.6g}"
        tell(f"{target}: a number to predict (regression)", [[spread]])
        return
    counts = [
        f"{printable(label, 20)} ({n:,})" for label, n in Counter(rows.y.tolist()).most_common()
    ]
    tell(f"{target}: {len(counts):,} classes", [[some_of(counts, 8)]])
