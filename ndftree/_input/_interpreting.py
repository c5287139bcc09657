"""Decides what a training table's columns hold, and reads later tables in the same way.

Text is read as a file's is. So the model gets numbers and times, however they were written.
"""

import datetime
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils._typing import Array
from ._codes import holds_codes
from ._columns import (
    Coded,
    Column,
    Instants,
    Kind,
    has_zone,
    is_numeric,
    kind_of,
    measure_from,
    unbox,
)
from ._reading import find_declared
from ._spelling import Spelling
from ._statistics import Targets
from ._table import CONTENTS, ColumnTable, Table
from ._text._finding import find_texts, warn_of_ids

_SIGN_OF_QUANTITY = re.compile(r"\d|true|false", re.IGNORECASE)


def interpret(
    table: Table, categorical_features: Any, text_features: Any, kept: Array, targets: Targets
) -> tuple[Table, Array, list[int]]:
    """Return a training table whose text is read as what it spells, and each column's `Kind`.

    Last come the categorical columns that are also free text. `targets` are those of `kept` rows.
    """
    is_text = find_declared(table, text_features, "text_features")
    is_declared = find_declared(table, categorical_features) | is_text
    is_code = np.zeros_like(is_declared)
    if isinstance(table, ColumnTable):
        for index, column in enumerate(table.columns):
            if table.names is not None and isinstance(column, Coded) and not column.is_declared:
                is_code[index] = holds_codes(column[kept], targets)
        table = _read_training_columns(table, is_declared | is_code)
    kinds, texts = table.kinds(), np.flatnonzero(is_text).tolist()
    for index in texts:
        _check_text(table, index)
    undeclared = np.flatnonzero(~is_declared & (kinds == Kind.CATEGORY)).tolist()
    if undeclared and isinstance(text_features, str):
        texts = find_texts(table.take(kept), undeclared, targets)
        for index in sorted({*undeclared} - {*texts}):
            warn_of_ids(table, index)
    kinds[is_declared] = Kind.CATEGORY
    return table, kinds, texts


def _check_text(table: Table, index: int) -> None:
    column = table.column(index)
    if not isinstance(column, Coded) and not np.isnan(measure_from(0.0, column)).all():
        raise ValueError(
            f"{table.describe(index)} is named in text_features, but it holds "
            f"{CONTENTS[kind_of(column)]}."
        )


def _read_training_columns(table: ColumnTable, is_declared: Array) -> ColumnTable:
    columns = list(table.columns)
    spellings = {}
    texts = {
        index: column
        for index, column in enumerate(columns)
        if isinstance(column, Coded) and not (is_declared[index] or column.is_declared)
    }
    if candidates := {j: column for j, column in texts.items() if _may_be_quantities(column)}:
        from ._written._frames import read_training_texts

        for index, (column, spelling) in read_training_texts(table, candidates).items():
            columns[index] = column
            if spelling != Spelling(Kind.NUMBER):
                spellings[index] = spelling
    for index, column in enumerate(columns):
        if index in texts and table.names is None and isinstance(column, Coded):
            _refuse_words(table, index, column)
        if index not in spellings and (of_times := _spelling_of_times(column)):
            spellings[index] = of_times
    return ColumnTable(columns, table.names, spellings)


def _may_be_quantities(column: Coded) -> bool:
    """Whether any value has a digit or a boolean. Plain words are spared the slow reading."""
    return any(_SIGN_OF_QUANTITY.search(str(value)) for value in column.values)


def _refuse_words(table: Table, index: int, column: Coded) -> None:
    """Refuse text in an array, which has no types for its columns and must declare categories."""
    word = next((value for value in column.values if isinstance(value, str)), column.values[0])
    raise ValueError(
        f"{table.describe(index)} must hold numbers, but it has text such as {word!r:.40}. If it "
        "holds categories, name it in categorical_features, and if free text, in text_features."
    )


def _spelling_of_times(column: Column) -> Spelling | None:
    """Return the spelling of a column of only dates or only durations, and else None."""
    if isinstance(column, Coded):
        types = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
        if not (column.values and isinstance(column.values[0], types)):
            return None
        column = unbox(column)
    if isinstance(column, Coded) or (kind := kind_of(column)) == Kind.NUMBER:
        return None
    if kind == Kind.DURATION or np.isnat(column).all():
        return Spelling(kind)
    return Spelling(kind, has_zone=isinstance(column, Instants))


def conform(
    table: ColumnTable,
    kinds: Array,
    value_kinds: Mapping[int, Kind],
    spellings: Mapping[int, Spelling],
    middle_years: Mapping[int, int],
) -> Table:
    """Read a table as the training table was, whose columns had these kinds and spellings.

    `value_kinds` has the categorical columns whose categories were not text.
    """
    columns = list(table.columns)
    for index, column in enumerate(columns):
        if not isinstance(column, Coded):
            continue
        if is_numeric(kinds.item(index)):
            kind = Kind(kinds.item(index))
            column = unbox(column, table.describe(index))
        elif index in value_kinds and _is_text(column):
            kind = value_kinds[index]
        else:
            continue
        if isinstance(column, Coded):
            from ._written._frames import read_later_text

            spelling = spellings.get(index, Spelling(kind))
            column = read_later_text(table, index, column, spelling, middle_years.get(index))
        columns[index] = column
    for index, spelling in spellings.items():
        if spelling.has_zone is not None:
            _check_zone(table, index, columns[index], spelling.has_zone)
    return ColumnTable(columns, table.names, spellings)


def _is_text(column: Coded) -> bool:
    return bool(column.values) and all(isinstance(value, str) for value in column.values)


def _check_zone(table: Table, index: int, column: Column, had_zone: bool) -> None:
    """Refuse times with a zone if training had none, or the reverse: they cannot be compared."""
    if isinstance(column, Coded):
        times = [v for v in column.values if isinstance(v, datetime.date | np.datetime64)]
        is_same = all(has_zone(time) == had_zone for time in times)
    elif kind_of(column) == Kind.TIME:
        is_same = isinstance(column, Instants) == had_zone or bool(np.isnat(column).all())
    else:
        return
    if is_same:
        return
    if had_zone:
        found, fitted = "without", "had one"
        remedy = "Give them the zone that they are in."
    else:
        found, fitted = "with", "had none"
        remedy = "Convert them to the clock of the training times, and drop the zone."
    raise ValueError(
        f"{table.describe(index)} holds times {found} a time zone, but they {fitted} when the "
        f"model was fitted. {remedy}"
    )
