"""Says how a training table was understood."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ..._format._notes import Notes
from ..._input import Kind, as_table
from ...inspection._text import printable, some_of
from .._messages import say, tell
from ._training import LabelledRows

_MOST_SHOWN = 40
_KIND_NAMES = ("number", "date", "duration", "category")


def _describe_column(column: pd.Series, kind: int) -> list[str]:
    known = column.dropna()
    if kind == Kind.CATEGORY:
        values = f"{known.nunique():,} values"
    else:
        ends = (known.min(), known.max()) if len(known) else ()
        values = " to ".join(f"{end:.6g}" if isinstance(end, float) else str(end) for end in ends)
    missing = f"{len(column) - len(known):,} missing" if len(known) < len(column) else ""
    return [printable(column.name, 32), _KIND_NAMES[kind], values, missing]


def summarise(rows: LabelledRows, path: Path, notes: Notes) -> None:
    """Say how each column and the target were understood."""
    kinds = as_table(rows.X).kinds().tolist()
    lines = [
        _describe_column(rows.X.iloc[:, at], kind) for at, kind in enumerate(kinds[:_MOST_SHOWN])
    ]
    for kind, count in sorted(Counter(kinds[_MOST_SHOWN:]).items()):
        lines.append([f"and {count:,} more", _KIND_NAMES[kind], "", ""])
    tell(f"{path}: {len(rows.y):,} rows, {len(kinds):,} columns to learn from", lines)
    if rows.weights is not None:
        say(f"Weights: {notes.weights}, {rows.weights.min():.6g} to {rows.weights.max():.6g}")
    if rows.groups is not None:
        say(f"Groups: {rows.groups.max() + 1:,}, of which each is held out whole")
    if rows.has_numbers:
        title = "a number to predict (regression)"
        mean = np.average(rows.y, weights=rows.weights)
        values = f"{rows.y.min():.6g} to {rows.y.max():.6g}, mean {mean:.6g}"
        advice = "If its values are classes, add --task classification."
    else:
        counts = Counter(rows.y.tolist()).most_common()
        title = f"{len(counts):,} classes (classification)"
        values = some_of([f"{printable(label, 20)} ({n:,})" for label, n in counts], 8)
        advice = "To predict it as a number, add --task regression."
    tell(f"{notes.target}: {title}", [[values], [advice]] if rows.is_task_open else [[values]])
