"""Reads a table's target as labels or as numbers, and tells which of the two it holds."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from .._core._layout import GREATEST_VALUE
from .._input import Kind
from .._input._written._numbers import Numbers
from .._utils._typing import Array
from ..io._errors import FileError
from ..io._tables import Block, TableFile, as_series, is_text
from ._messages import say

CLASSIFICATION, REGRESSION = TASKS = "classification", "regression"
MAX_CLASSES = 1000
# Up to this many, numbers may well be grades or the codes of classes.
_MOST_NUMERIC_LABELS = 20


def _refuse_rows(table: TableFile, block: Block, is_wrong: Array, problem: str) -> None:
    if count := int(is_wrong.sum()):
        others = f" ({count:,} rows in all)" * (count > 1)
        place = block.places[is_wrong.argmax()]
        raise FileError(f"{table.path}, {table.source.unit} {place}: {problem}{others}.")


def _label_column(table: TableFile, block: Block, name: str) -> pd.Series:
    kind = block.columns[name].type
    if table.source.is_typed and not (is_text(kind) or pa.types.is_nested(kind)):
        return as_series(block.columns[name])
    return table.frame(block, {name: Kind.CATEGORY})[name]


def _holds_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column % 1 > 0).any())


def read_labels(table: TableFile, block: Block, name: str) -> Array:
    """A typed file's labels keep their type, but fractions and a text file's stay as typed."""
    column = _label_column(table, block, name)
    problem = f"the label in column {name!r} is missing"
    _refuse_rows(table, block, column.isna().to_numpy(), problem)
    keeps_type = column.dtype.kind in "biuf" and not _holds_fractions(column)
    return column.to_numpy() if keeps_type else column.astype(str).to_numpy(object)


def read_with_numbers(
    table: TableFile, block: Block, kinds: Mapping[str, Kind | None], name: str
) -> tuple[pd.DataFrame, Array]:
    """Read the columns and a numeric target together, since either may show the decimal mark."""
    stored = block.columns[name].type
    if pa.types.is_temporal(stored) or pa.types.is_binary(stored):
        raise FileError(f"{table.path}: the target {name!r} holds {stored}, not numbers.")
    frame = table.frame(block, {**kinds, name: Kind.NUMBER})
    values = frame.pop(name).to_numpy(np.float64, na_value=np.nan)
    target = f"the target in column {name!r}"
    _refuse_rows(table, block, np.isnan(values), f"{target} is missing")
    _refuse_rows(table, block, np.abs(values) > GREATEST_VALUE, f"{target} is too large")
    return frame, values


def refuse_negative(table: TableFile, block: Block, name: str, values: Array) -> None:
    problem = f"the target in column {name!r} is negative, which the Poisson criterion forbids"
    _refuse_rows(table, block, values < 0, problem)


def read_weights(table: TableFile, block: Block, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = table.frame(block, {name: Kind.NUMBER})[name].to_numpy(np.float64, na_value=np.nan)
    problem = f"the weight in column {name!r} is missing or negative"
    _refuse_rows(table, block, ~(weights >= 0), problem)
    return weights


class Target:
    """A training table's target, before its task is known."""

    def __init__(self, table: TableFile, block: Block, name: str) -> None:
        self.path, self.name = table.path, name
        self.column = _label_column(table, block, name)
        labels = pd.Series(self.column.dropna().unique()).astype(str)
        self.n_labels = len(labels)
        self.n_fractions = int(labels.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").sum())
        self.is_numeric = self.n_labels > 0 and Numbers(table.cells(block, name)).look_numeric()

    def may_be_classes(self) -> bool:
        """The rule is fixed, so that a command which once fitted classes always does."""
        is_few = self.n_labels <= MAX_CLASSES and self.n_fractions <= _MOST_NUMERIC_LABELS
        return is_few and not _holds_fractions(self.column)

    def too_many_classes(self) -> FileError:
        for_numbers = " To predict them as numbers, add --task regression." * self.is_numeric
        return FileError(
            f"{self.path} has {self.n_labels:,} different labels in column {self.name!r}, which "
            "look like ids or measurements: if they are classes, raise --max-classes to that "
            f"number.{for_numbers}"
        )

    def hint_at_regression(self) -> None:
        is_many = self.n_labels > min(_MOST_NUMERIC_LABELS, len(self.column) // 2)
        if self.is_numeric and self.n_labels > 2 and (is_many or self.n_fractions):
            say(
                f"Hint: {self.name!r} is taken as {self.n_labels:,} classes, but looks like a "
                "quantity. Add --task regression to predict a number, or --task classification to "
                "hide this hint."
            )
