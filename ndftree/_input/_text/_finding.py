"""Decides which columns of categories are also read as text."""

import re
import reprlib
from collections import Counter

import numpy as np

from ..._utils._warnings import warn_caller
from .._columns import Coded
from .._reading import are_nearly_distinct
from .._statistics import Targets
from .._table import Table
from ._lexicon import Lexicon, Texts
from ._ridge import choose_axes, cross_fit

# With fewer values, or with so many rows of nearly each, a model learns them one by one.
_LEAST_VALUES = 20
_PLENTY_OF_ROWS, _MOST_SCARCE_SHARE = 50, 0.02
_MOST_TRIED_TEXTS = 10_000
_MOST_TRIED_SCORES = 6
_N_TRIAL_STEPS = 2
# In standard errors. They are too small by up to the root of 2, as two folds judge each other.
_LEAST_EVIDENCE = 3.5
_MOST_SCREENED = 1000
_LEAST_SERIAL_SHARE = 0.9
_DIGITS = re.compile(r"\d+")


def find_texts(table: Table, columns: list[int], targets: Targets) -> list[int]:
    """Return those of some columns whose words tell of the targets of values not yet seen."""
    found = []
    for index in columns:
        column = table.column(index)
        if not isinstance(column, Coded) or not _may_be_text(column):
            continue
        texts = Texts.of(column).in_order_of_rows()
        is_distinct = are_nearly_distinct(len(texts.values), int(np.sum(column.codes >= 0)))
        if not (is_distinct and _are_serial(texts.values)) and _tell_of(targets, texts):
            found.append(index)
    return found


def _may_be_text(column: Coded) -> bool:
    if len(column.values) < _LEAST_VALUES:
        return False
    if not any(isinstance(value, str) and not value.isdecimal() for value in column.values):
        return False
    counts = np.bincount(column.codes + 1)[1:]
    return bool(counts[counts < _PLENTY_OF_ROWS].sum() > _MOST_SCARCE_SHARE * counts.sum())


def _are_serial(values: list[str]) -> bool:
    """Whether they differ only in one number, as ids do. That may follow a sorted target."""
    some = values[:: len(values) // _MOST_SCREENED + 1]
    frame, count = Counter(_DIGITS.sub("0", value) for value in some).most_common(1)[0]
    is_code = " " not in frame or frame.count("0") == 1
    return is_code and count >= _LEAST_SERIAL_SHARE * len(some)


def _tell_of(targets: Targets, texts: Texts) -> bool:
    """Test a rough regression in which each scarce text is one sample."""
    n_texts = len(texts.values)
    axes = choose_axes(targets)
    if axes.shape[1] > _MOST_TRIED_SCORES:
        axes = np.random.default_rng(0).standard_normal((targets.width, _MOST_TRIED_SCORES))
    sizes = np.bincount(texts.codes, targets.weights)
    means = targets.sums(texts.codes, n_texts) @ axes / sizes[:, None]
    scarce = np.flatnonzero(np.bincount(texts.codes) < _PLENTY_OF_ROWS)
    if len(scarce) < _LEAST_VALUES // 2:
        return False
    some = np.random.default_rng(0).permutation(scarce)[:_MOST_TRIED_TEXTS]
    sample = Texts([texts.values[at] for at in some.tolist()], np.arange(len(some)))
    rows, means = Lexicon.fit(sample).weigh(sample.values), means[some] - means[some].mean(axis=0)
    if not rows.nnz:
        return False
    _, scores = cross_fit(rows, sample.codes, means, np.ones(len(some)), None, 1, _N_TRIAL_STEPS)
    agreements = np.sum(scores * means, axis=1)
    return bool(agreements.sum() > _LEAST_EVIDENCE * np.sqrt(np.sum(agreements**2)))


def warn_of_ids(table: Table, index: int) -> None:
    """Say so if a column, which is not read as text, is of no use as categories either."""
    column = table.column(index)
    if not isinstance(column, Coded):
        return
    values, n_known = column.values, int(np.count_nonzero(column.codes >= 0))
    if are_nearly_distinct(len(values), n_known) and isinstance(values[0], str | bytes):
        warn_caller(
            f"{table.describe(index)} adds little or nothing: nearly all its values differ, as "
            f"{reprlib.repr(values[0])} and {reprlib.repr(values[1])} do, and their words tell "
            "nothing of the target. Leave it out if it holds ids."
        )
