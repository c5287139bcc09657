"""What counts as one category, and which categories a model may name."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from .._utils._typing import Array
from ._columns import Coded, without_zone
from ._frames import is_instance

Category: TypeAlias = str | int | float

# Small fractions are rounded, so that 0.1 is one category in float32 and in float64.
ROUNDED_BELOW = 1e4
# With fewer, a model's file would give away a row's target to anyone who knows its value.
LEAST_ROWS_TO_NAME = 3
# So many rare values show what a new one is like.
LEAST_RARE_VALUES_TO_LEARN = 20
# Any run of these is one space: Unicode's white space, and two characters without width.
SPACES = re.compile(r"[\s\u200b\ufeff]+")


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
        return float(np.float32(number)) if abs(number) < ROUNDED_BELOW else number
    return str(value)


def tidy(text: str) -> str:
    """Remove the differences that a reader cannot see: in spaces, and in how accents are stored."""
    if text.isascii() and text.isprintable() and " " not in text:
        return text  # most codes, for which the rest takes ten times as long
    return SPACES.sub(" ", unicodedata.normalize("NFC", text)).strip()


def fold(text: str) -> str:
    """Tidy a text, and remove the differences of letter case."""
    return unicodedata.normalize("NFC", tidy(text).casefold())


@dataclass(frozen=True)
class Vocabulary:
    """Gives each cell of a column a *level*: its category's position, or the one after the last."""

    # The commonest first. None stands for a missing value.
    categories: list[Category | None]
    # "text" or "numbers" if the training column held nothing else.
    contents: str | None
    # Whether text that is no category matches one that it equals once tidied, or else folded,
    # or else as a whole number.
    is_lenient: bool = True

    @property
    def unknown(self) -> int:
        """The level of every value that is not among the categories."""
        return len(self.categories)

    @cached_property
    def exact_levels(self) -> dict[Category | None, int]:
        return {category: level for level, category in enumerate(self.categories)}

    @cached_property
    def tidied_levels(self) -> dict[str, int]:
        return self._levels_by(tidy)

    @cached_property
    def folded_levels(self) -> dict[str, int]:
        return self._levels_by(fold)

    @cached_property
    def alias_levels(self) -> dict[str, int]:
        """The levels of 1.0 if the category is "1", and the reverse. An empty cell is missing."""
        if not self.is_lenient:
            return {}
        levels, folded = self.exact_levels, self.folded_levels
        aliases = {alias: levels[text] for alias, text in by_whole_number(self.categories).items()}
        if None in levels:
            aliases[""] = levels[None]
        return {alias: level for alias, level in aliases.items() if alias not in folded}

    def _levels_by(self, simplify: Callable[[str], str]) -> dict[str, int]:
        """Map each simplified text to the level of its commonest spelling."""
        levels = reversed(self.exact_levels.items())
        return {simplify(text): level for text, level in levels if isinstance(text, str)}

    def level_of(self, value: Category | None) -> int:
        level = self.exact_levels.get(value)
        if level is None and self.is_lenient and isinstance(value, str):
            level = self.tidied_levels.get(tidy(value))
            if level is None:
                level = self.folded_levels.get(fold(value), self.alias_levels.get(value))
        return self.unknown if level is None else level

    def find(self, column: Coded, name: str) -> Array:
        """Return each cell's level."""
        values = [as_category(value) for value in column.values]
        found = _contents(values)
        if found and self.contents and found != self.contents:
            raise ValueError(
                f"{name} holds {found}, but its categories were {self.contents} when the model "
                "was fitted. Give them as in training, or fit again on this kind."
            )
        if np.inf in values or -np.inf in values:
            raise ValueError(f"{name} contains infinity.")
        exact = self.exact_levels
        levels = [exact[v] if v in exact else self.level_of(v) for v in [*values, None]]
        if self.is_lenient and column.values and _is_interval(column.values[0]):
            levels[:-1] = map(self._level_of_interval, column.values, levels)
        return np.array(levels)[column.codes]

    def _level_of_interval(self, interval: Any, level: int) -> int:
        """Match (0, 1] with (0.0, 1.0], which one missing value makes of it."""
        if level != self.unknown or not _is_interval(interval):
            return level
        ends = as_category(interval.left), as_category(interval.right)
        if not all(type(end) is int for end in ends):
            return level
        forms = (type(interval)(*map(number, ends), interval.closed) for number in (int, float))
        return min(self.level_of(str(form)) for form in forms)


def _is_interval(value: Any) -> bool:
    return is_instance(value, "pandas", "Interval")


def fit_vocabulary(column: Coded, groups: Array | None) -> tuple[Vocabulary, int]:
    """Return the categories that may be named, and the number of values too rare for that."""
    values, codes = number_categories(column)
    spellings: list[Category | None] = [*values, None]
    counts = np.bincount(codes, minlength=len(spellings))

    # Texts that look the same take the code of their commonest spelling.
    by_look: dict[Category | None, int] = {}
    merged = np.empty(len(spellings), np.intp)
    for code in np.argsort(-counts, kind="stable").tolist():
        value = spellings[code]
        merged[code] = by_look.setdefault(tidy(value) if isinstance(value, str) else value, code)
    codes = merged[codes]
    counts = np.bincount(codes, minlength=len(spellings))
    is_named = may_be_named(codes, len(spellings), groups)

    def order(code: int) -> tuple[int, bool, bool, Category]:
        """Put the commonest first. Ties go by value, as the rows' order may follow the target."""
        value = spellings[code]
        return -counts[code], value is None, isinstance(value, str), "" if value is None else value

    named = sorted(np.flatnonzero(is_named).tolist(), key=order)
    vocabulary = Vocabulary([spellings[code] for code in named], _contents(values))
    return vocabulary, int(np.count_nonzero(counts[~is_named]))


def may_be_named(codes: Array, n_codes: int, groups: Array | None) -> Array:
    """Mark the codes with enough rows.

    Many that each lie in a single group are the groups' names, which tell nothing of a new group.
    """
    is_common = np.bincount(codes, minlength=n_codes) >= LEAST_ROWS_TO_NAME
    if groups is None:
        return is_common
    any_group = np.zeros(n_codes, groups.dtype)
    any_group[codes] = groups
    is_shared = np.bincount(codes, groups != any_group[codes], n_codes) > 0
    are_names = np.count_nonzero(is_common & ~is_shared) >= LEAST_RARE_VALUES_TO_LEARN
    return is_common & is_shared if are_names else is_common


def _without_point(text: str) -> str:
    """Turn 1.0 into 1. One missing value makes pandas write whole numbers with a point."""
    return re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


def by_whole_number(texts: Iterable[Any]) -> dict[str, str]:
    """Map 1 to 1.0 and the reverse, unless both are among the texts."""
    known = {text for text in texts if isinstance(text, str)}
    others = {
        other: text
        for text in sorted(known)
        if re.fullmatch(r"-?\d+", whole := _without_point(text))
        for other in (whole, f"{whole}.0", f"{whole},0")
    }
    return {other: text for other, text in others.items() if other not in known}


def _contents(values: list[Category]) -> str | None:
    kinds = {"text" if isinstance(value, str) else "numbers" for value in values}
    return kinds.pop() if len(kinds) == 1 else None


def number_categories(column: Coded) -> tuple[list[Category], Array]:
    """Return the categories as they first occur, and each cell's position. Missing comes last."""
    n_rows, n_values = len(column), len(column.values)
    firsts = np.full(n_values + 1, n_rows)
    np.minimum.at(firsts, column.codes, np.arange(n_rows))
    present = np.flatnonzero(firsts[:-1] < n_rows)
    positions: dict[Category, int] = {}
    codes = np.empty(n_values + 1, np.intp)
    for code in present[np.argsort(firsts[present])].tolist():
        codes[code] = positions.setdefault(as_category(column.values[code]), len(positions))
    codes[-1] = len(positions)
    return list(positions), codes[column.codes]
