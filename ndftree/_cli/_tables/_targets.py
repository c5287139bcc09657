"""Reads a table's target, as labels or as numbers, and its weights and times."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._core._layout import GREATEST_VALUE
from ..._input import Kind
from ..._input._written._cells import Cells
from ..._input._written._numbers import Numbers
from ..._utils._typing import Array
from ...io._errors import FileError
from ...io._tables._reading import RowBlock, TableFile, as_series, is_text
from .._messages import say

CLASSIFICATION, REGRESSION = "classification", "regression"
TASKS = CLASSIFICATION, REGRESSION
MAX_CLASSES = 1000
# Among words, a mark such as NA in more of the rows than this is a class.
_MOST_SHARE_OF_MARKS = 0.05
_BOOLEAN_OR_NUMBER = r"(?i)true|false|-?(0|[1-9]\d*)([.,]\d+)?"


def _refuse_rows(table: TableFile, block: RowBlock, is_wrong: Array, problem: str) -> None:
    if count := int(is_wrong.sum()):
        others = f" ({count:,} rows in all)" if count > 1 else ""
        place = block.places[is_wrong.argmax()]
        raise FileError(f"{table.path}, {table.source.unit} {place}: {problem}{others}.")


def _label_column(table: TableFile, block: RowBlock, name: str) -> pd.Series:
    if table.source.is_typed and not is_text(block.columns[name].type):
        return as_series(block.columns[name])
    return table.frame(block, {name: Kind.CATEGORY})[name]


def _holds_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column % 1 > 0).any())


def _marks_among_labels(cells: Cells) -> Array:
    """Mark the texts such as NA that stand for a missing label, and not for Namibia."""
    is_mark = ~cells.is_known & ~cells.matches("")
    if cells.are_all(cells.matches(_BOOLEAN_OR_NUMBER)) and cells.is_known.any():
        return is_mark
    is_mark &= ~cells.matches("(?i)none")
    if cells.matches(r"\++").any():
        is_mark &= ~cells.matches("-")
    if (cells.is_known & cells.matches("[A-Z]{2}")).any():
        is_mark &= ~cells.matches("NA")
    return is_mark & (is_mark[cells.codes].mean() <= _MOST_SHARE_OF_MARKS)


class MissingTargets:
    """Leaves out the rows that have no target, and counts them.

    A mark such as NA is missing unless it is in `labels`. With None, the other cells decide.
    """

    def __init__(self, table: TableFile, name: str, labels: Collection[str] | None) -> None:
        self._table, self._name, self._labels = table, name, labels
        self._first_place = self._n_missing = self._n_kept = 0

    def _find(self, block: RowBlock) -> Array:
        stored = self._table.single_values(block, self._name)
        if not is_text(stored.type):
            return as_series(stored).isna().to_numpy()
        cells = self._table.cells(block, self._name)
        if self._labels is None:
            is_mark = _marks_among_labels(cells)
        else:
            is_mark = ~cells.is_known & ~np.isin(cells.texts.to_pylist(), list(self._labels))
        return (is_mark | cells.matches(""))[cells.codes]

    def drop(self, block: RowBlock) -> RowBlock:
        is_missing = self._find(block)
        self._n_kept += int(np.sum(~is_missing))
        if not is_missing.any():
            return block
        self._first_place = self._first_place or block.places[is_missing.argmax()]
        self._n_missing += int(is_missing.sum())
        return block.filter(~is_missing)

    def report(self) -> None:
        table = self._table
        if not self._n_kept:
            raise FileError(f"{table.path}: column {self._name!r} is missing in every row.")
        if self._n_missing:
            rows = "1 row is" if self._n_missing == 1 else f"{self._n_missing:,} rows are"
            say(
                f"{table.path}: {rows} left out, since {self._name!r} is missing (first in "
                f"{table.source.unit} {self._first_place})."
            )


def read_labels(table: TableFile, block: RowBlock, name: str) -> Array:
    """Return the labels as text, unless a typed file holds whole numbers or booleans."""
    column = _label_column(table, block, name)
    keeps_type = column.dtype.kind in "biuf" and not _holds_fractions(column)
    return column.to_numpy() if keeps_type else column.astype(str).to_numpy(object)


def read_with_numbers(
    table: TableFile, block: RowBlock, kinds: Mapping[str, Kind | None], name: str
) -> tuple[pd.DataFrame, Array]:
    """Read the columns and a numeric target together, since either may show the decimal mark."""
    stored = block.columns[name].type
    if pa.types.is_temporal(stored) or pa.types.is_binary(stored):
        raise FileError(f"{table.path}: the target {name!r} holds {stored}, not numbers.")
    frame = table.frame(block, {**kinds, name: Kind.NUMBER})
    values = frame.pop(name).to_numpy(np.float64, na_value=np.nan)
    target = f"the target in column {name!r}"
    _refuse_rows(table, block, np.isnan(values), f"{target} is no number")
    _refuse_rows(table, block, np.abs(values) > GREATEST_VALUE, f"{target} is too large")
    return frame, values


def refuse_negative(table: TableFile, block: RowBlock, name: str, values: Array) -> None:
    problem = f"the target in column {name!r} is negative, which this loss or criterion forbids"
    _refuse_rows(table, block, values < 0, problem)


def read_weights(table: TableFile, block: RowBlock, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = table.frame(block, {name: Kind.NUMBER})[name].to_numpy(np.float64, na_value=np.nan)
    problem = f"the weight in column {name!r} is missing or negative"
    _refuse_rows(table, block, ~(weights >= 0), problem)
    return weights


def read_times(table: TableFile, block: RowBlock, name: str) -> Array:
    """Return each row's rank among the different dates or numbers of a column."""
    column = table.frame(block, {name: None})[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise FileError(
            f"{table.path}: --time needs dates or numbers, but {name!r} has categories."
        )
    _refuse_rows(table, block, column.isna().to_numpy(), f"the time in column {name!r} is missing")
    return pd.factorize(column, sort=True)[0]


class Target:
    """How a training table's target is written."""

    def __init__(self, table: TableFile, block: RowBlock, name: str) -> None:
        self.path, self.name = table.path, name
        column, stored = _label_column(table, block, name), block.columns[name].type
        self.n_labels = column.nunique()
        self.is_numeric = self.has_unit = self.may_be_quantity = False
        if self.n_labels and not (pa.types.is_binary(stored) or pa.types.is_temporal(stored)):
            cells = table.cells(block, name)
            self.is_numeric = Numbers(cells).look_numeric() and bool(cells.is_known.any())
            is_bare = cells.matches(r"[-+\d.,\s]+")
            self.has_unit = not cells.are_mostly(is_bare)
            # A word among a few numbers, such as 1, 2 and "other", is one more class.
            has_words = (
                not cells.are_all(cells.matches(r".*\d.*")) or cells.matches(r".*\d\+").any()
            )
            is_coded = cells.matches(r"0\d+").any() or name in table.source.categorical
            self.may_be_quantity = (
                self.is_numeric
                and (cells.is_known.sum() > 2 or _holds_fractions(column))
                and not (is_coded or (has_words and not cells.are_many(cells.is_known)))
            )

    def too_few_repeats(self) -> FileError:
        return FileError(
            f"{self.path}: nearly every row has its own label in column {self.name!r}. To predict "
            "a date or another quantity, write it as a number. If they are classes, add --task "
            "classification."
        )

    def too_many_classes(self) -> FileError:
        advice = " To predict them as numbers, add --task regression." if self.is_numeric else ""
        return FileError(
            f"{self.path} has {self.n_labels:,} different labels in column {self.name!r}, which "
            "look like ids or measurements: if they are classes, raise --max-classes to that "
            f"number.{advice}"
        )
