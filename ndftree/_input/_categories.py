"""Replaces a column's categories by a few numbers that describe their targets."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .._utils._typing import Array
from ._columns import Coded, without_zone

Category: TypeAlias = str | int | float

# Small fractions are rounded, so that 0.1 is one category in float32 and in float64.
_ROUNDED_BELOW = 1e4
_MOST_FEATURES = 4
_MOST_ROWS_OF_RARE = 10
# Rows of the overall distribution that each category's own is mixed with.
_PRIOR_ROWS = 10
# Keeps apart categories with the same targets, which may still matter beside another column.
_TIE_BREAK = 1e-3


@dataclass(frozen=True)
class CategoryCodes:
    """A row of features for each category, and a last one for missing, rare and unseen ones."""

    categories: list[Category]
    features: Array
    # "text" or "numbers" if the training column held nothing else.
    contents: str | None

    @cached_property
    def _rows(self) -> dict[Category, int]:
        return {category: row for row, category in enumerate(self.categories)}

    def find(self, column: Coded, name: str) -> Array:
        """Return each cell's row of `features`."""
        values = [as_category(value) for value in column.values]
        found = _contents(values)
        if found and self.contents and found != self.contents:
            raise ValueError(
                f"{name} holds {found}, but its categories were {self.contents} when the model "
                "was fitted."
            )
        if np.inf in values or -np.inf in values:
            raise ValueError(f"{name} contains infinity.")
        last = len(self.categories)
        return np.array([*(self._rows.get(value, last) for value in values), last])[column.codes]


@dataclass(frozen=True)
class CategoryPair:
    """A row of features for each seen pair of two columns' categories, then one for the rest."""

    columns: tuple[int, int]
    # Sorted. Each is the first column's row times the second's number of rows, plus the second's.
    keys: Array
    features: Array

    def find(self, keys: Array) -> Array:
        places = np.searchsorted(self.keys, keys)
        is_seen = self.keys[np.minimum(places, len(self.keys) - 1)] == keys
        return np.where(is_seen, places, len(self.keys))


def as_category(value: Any) -> Category:
    """Reduce a value to one that a file can hold, and that is equal across array types."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, datetime.date):
        value = np.datetime64(without_zone(value))
    elif isinstance(value, datetime.timedelta):
        value = np.timedelta64(value)
    elif isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value.astype(f"{value.dtype.kind}8[us]"))
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Real):
        number = float(value)
        if number.is_integer():
            return int(number)
        return float(np.float32(number)) if abs(number) < _ROUNDED_BELOW else number
    return str(value)


def _without_point(text: str) -> str:
    """One missing value makes pandas write a column's whole numbers as 1.0, 2.0 and so on."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def by_whole_number(texts: Iterable[Any]) -> dict[str, str]:
    """Map 1 to 1.0 and the reverse, unless both are among the texts."""
    known = {text for text in texts if isinstance(text, str)}
    others = {
        other: text
        for text in known
        if re.fullmatch(r"-?\d+", whole := _without_point(text))
        for other in (whole, f"{whole}.0", f"{whole},0")
    }
    return {other: text for other, text in others.items() if other not in known}


def _contents(values: list[Category]) -> str | None:
    kinds = {"text" if isinstance(value, str) else "numbers" for value in values}
    return kinds.pop() if len(kinds) == 1 else None


def _find_firsts(codes: Array, n_codes: int) -> tuple[Array, Array]:
    """Return the codes that occur, and the first row of each."""
    firsts = np.full(n_codes, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    present = np.flatnonzero(firsts < len(codes))
    return present, firsts[present]


def number_categories(column: Coded) -> tuple[list[Category], Array]:
    """Return the categories that occur, and each cell's position. Missing comes after them."""
    positions: dict[Category, int] = {}
    present, firsts = _find_firsts(column.codes, len(column.values) + 1)
    codes = np.full(len(column.values) + 1, -1)
    for code in present[np.argsort(firsts)].tolist():
        if code < len(column.values):
            codes[code] = positions.setdefault(as_category(column.values[code]), len(positions))
    codes[-1] = len(positions)
    return list(positions), codes[column.codes]


def fit_categories(column: Coded, targets: Array, weights: Array) -> CategoryCodes:
    """`targets` has a class for each row, or a row of standardised values."""
    values, codes = number_categories(column)

    # The statistics of a rare category would give away the labels of its own rows.
    least_rows = np.clip(np.sqrt(len(codes)) / 4, 2, _MOST_ROWS_OF_RARE)
    present, firsts = _find_firsts(codes, len(values) + 1)
    counts = np.bincount(codes)[present]
    order = np.lexsort((firsts, -counts))
    common = present[order][(counts[order] >= least_rows) & (present[order] < len(values))]
    rows = np.full(len(values) + 1, len(common))
    rows[common] = np.arange(len(common))

    return CategoryCodes(
        [values[code] for code in common],
        _describe_groups(rows[codes], len(common) + 1, targets, weights).astype(np.float32),
        _contents(values),
    )


def _excess(
    groups: Array, n_groups: int, targets: Array, weights: Array
) -> tuple[Array, Array, int]:
    """Return the groups' weights, their targets' standardised sums, and the rank of those."""
    if targets.ndim == 2:
        sums = [np.bincount(groups, weights * own, n_groups) for own in targets.T]
        return np.bincount(groups, weights, n_groups), np.column_stack(sums), len(sums)
    width = targets.max() + 1
    table = np.bincount(groups * width + targets, weights, n_groups * width).reshape(-1, width)
    table = table[:, table.any(axis=0)]
    sizes, prior = table.sum(axis=1), table.sum(axis=0) / table.sum()
    return sizes, (table - np.outer(sizes, prior)) / np.sqrt(prior), len(prior) - 1


def _describe_groups(groups: Array, n_groups: int, targets: Array, weights: Array) -> Array:
    """Return the main components of the groups' mean targets, with unit spread."""
    sizes, excess, rank = _excess(groups, n_groups, targets, weights)
    ranks = np.arange(n_groups) - np.average(np.arange(n_groups), weights=sizes)
    ranks[sizes == 0] = 0.25  # typical, yet unlike any category that was seen
    ranks /= n_groups

    # Pearson's statistic, with each group's variance taken from its own weights.
    variances = np.bincount(groups, weights**2, n_groups)
    chi_square = np.sum(excess[sizes > 0] ** 2 / variances[sizes > 0, None])
    ranks_only = 4 * ranks[:, None]
    n_features = min(np.count_nonzero(sizes) - 1, rank, _MOST_FEATURES)
    freedom = (np.count_nonzero(sizes) - 1) * rank
    if n_features == 0 or chi_square < freedom + 3 * np.sqrt(2 * freedom):
        return ranks_only  # an order by target would be an order by noise, and trees would fit it

    shares = excess / (sizes + _PRIOR_ROWS)[:, None]
    _, spreads, axes = np.linalg.svd(shares * np.sqrt(sizes / sizes.sum())[:, None], False)
    axes = axes[:n_features][spreads[:n_features] > 1e-6 * spreads[0]]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return shares @ axes.T * signs / spreads[0] + _TIE_BREAK * ranks[:, None]
