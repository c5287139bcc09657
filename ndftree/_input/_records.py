"""Reads a list of records, each of which maps the columns' names to one row's values."""

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, TypeGuard

from ._columns import read_objects
from ._table import ColumnTable

Records = Sequence[Mapping[Any, Any]]


def are_records(X: Any) -> TypeGuard[Records]:
    return (
        isinstance(X, list | tuple)
        and len(X) > 0
        and (isinstance(X[0], Mapping) or isinstance(X[-1], Mapping))
    )


def read_records(records: Records, names: Sequence[Any] | None = None) -> ColumnTable:
    """Return the columns with these names, or else with every name that a record has."""
    try:
        if names is None:
            names = list(dict.fromkeys(chain.from_iterable(records)))
        rows = list(map(itemgetter(*names), records))
    except (LookupError, TypeError):
        raise _explain_failure(records, names or []) from None
    cells = zip(*rows, strict=True) if len(names) > 1 else [rows]
    columns = [
        read_objects(values, f"Column {name!r} of X")
        for name, values in zip(names, cells, strict=True)
    ]
    return ColumnTable(columns, names)


def _explain_failure(records: Records, names: Sequence[Any]) -> Exception:
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            return TypeError(f"Record {number} of X is a {type(record).__name__}, not a dict.")
        if lacking := [name for name in names if name not in record]:
            return ValueError(
                f"Record {number} of X lacks {lacking!r:.200}. Give None for a missing value."
            )
    return ValueError("The records of X are empty.")
