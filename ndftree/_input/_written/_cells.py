"""One column of text, and what its cells look like."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._utils._typing import Array
from .._categories import LEAST_ROWS_TO_NAME

# In any letter case, these stand for a missing number or date.
MISSING = frozenset(
    {"", "?", "-", "\u2013", "\u2014", ".", "na", "n/a", "n.a.", "#n/a"}
    | {"nan", "null", "none", "<na>", "nat"}
)
# A list, since Arrow's first array reserves a gigabyte of addresses, which images do not need.
_USUAL_MISSING = [*MISSING, *map(str.upper, MISSING), "NaN", "None", "NaT"]
MANY_VALUES = 20
_MOST_RARE_SHARE = 0.1


def matches(texts: Any, pattern: str) -> Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def extract(texts: Any, pattern: str) -> dict[str, Any]:
    """Return what each group of the pattern matches, which is null where the pattern does not."""
    parts = pc.extract_regex(texts, f"^(?:{pattern})$")
    return {group.name: part for group, part in zip(parts.type, parts.flatten(), strict=True)}


def distinct(texts: Any) -> tuple[Any, Array]:
    """Return the different texts, and each one's position among them."""
    coded = texts.fill_null("").dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


@dataclass(frozen=True)
class Cells:
    """A column of text. A mask has an entry for each of its distinct `texts`, not for each row."""

    # The file, or "X" for a table in memory.
    path: Path | str
    name: str
    column: Any
    # Where each row is in the table, and what that counts.
    places: Array
    unit: str

    @classmethod
    def of(cls, path: Path | str, name: str, column: Any, places: Array, unit: str) -> Self:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_null(column, nan_is_null=True), None, column)
        if column.type != pa.large_string():
            column = column.cast(pa.large_string())
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return cls(path, name, column.fill_null("") if column.null_count else column, places, unit)

    def may_hold(self, characters: str) -> bool:
        """Whether its bytes have any of the characters, which is far quicker than asking cells."""
        data = bytes(self.column.buffers()[2] or b"")
        return any(character.encode() in data for character in characters)

    def cast(self, kind: Any, decimal: str = ".") -> Any:
        """Let Arrow convert a column that is plainly written, or return None."""

        def attempt(texts: Any, has_gaps: bool) -> Any:
            if has_gaps:
                texts = pc.if_else(pc.is_in(texts, pa.array(_USUAL_MISSING)), None, texts)
            if decimal != ".":
                texts = pc.replace_substring(texts, decimal, ".")
            return texts.cast(kind)

        for has_gaps in (False, True):
            with suppress(pa.ArrowInvalid):
                # Each cell that fails takes long, so the first few are tried alone.
                attempt(self.column[:256], has_gaps)
                return attempt(self.column, has_gaps)
        return None

    @cached_property
    def _distinct(self) -> tuple[Any, Array]:
        texts, codes = distinct(self.column)
        return pc.utf8_trim_whitespace(texts), codes

    @property
    def texts(self) -> Any:
        """The distinct texts, without outer spaces."""
        return self._distinct[0]

    @property
    def codes(self) -> Array:
        """Each row's position in `texts`."""
        return self._distinct[1]

    def matches(self, pattern: str) -> Array:
        return matches(self.texts, pattern)

    @cached_property
    def is_known(self) -> Array:
        is_missing = pc.is_in(pc.utf8_lower(self.texts), pa.array(MISSING))
        return ~is_missing.to_numpy(zero_copy_only=False)

    @cached_property
    def counts(self) -> Array:
        """The rows of each text, or 0 if it stands for a missing value."""
        return np.bincount(self.codes, minlength=len(self.texts)) * self.is_known

    def are_all(self, mask: Array) -> bool:
        return bool(mask[self.is_known].all())

    def are_mostly(self, mask: Array) -> bool:
        return bool(2 * self.counts[mask].sum() >= self.counts.sum())

    def are_many(self, mask: Array) -> bool:
        return bool(mask.sum() >= MANY_VALUES and 2 * mask.sum() >= self.is_known.sum())

    @property
    def are_varied(self) -> bool:
        """Whether there are too many values, or too few rows of each, to serve as categories."""
        return bool(self.is_known.sum() >= min(MANY_VALUES, self.counts.sum() // 2 + 1))

    @property
    def repeat_often(self) -> bool:
        """Whether nearly every row has a value that is common enough for a model to learn."""
        rare_counts = self.counts[self.counts < LEAST_ROWS_TO_NAME]
        return bool(rare_counts.sum() <= _MOST_RARE_SHARE * self.counts.sum())

    def first(self, mask: Array) -> int:
        """Return the position in `texts` of the first row that the mask holds."""
        return int(self.codes[mask[self.codes].argmax()])

    def describe(self, mask: Array) -> str:
        row = mask[self.codes].argmax()
        text = self.texts[self.codes[row]].as_py()
        return f"{self.path}, {self.unit} {self.places[row]}, column {self.name!r}: {text[:60]!r}"

    def refuse(self, is_wrong: Array, problem: str) -> NoReturn:
        raise ValueError(f"{self.describe(is_wrong)} {problem}.")

    def ask_for(self, name: str, choices: str = "") -> str:
        """Tell the user how to settle a doubt, which for a file the option `name` does."""
        return "convert the column first"

    def categories(self) -> Any:
        """Return it as a categorical. Only an empty cell is missing, since NA may be a country."""
        # Many versions of Arrow's utf8_normalize give NFD when asked for NFC.
        normal = (unicodedata.normalize("NFC", text) for text in self.texts.to_pylist())
        return pd.Categorical([text or None for text in normal])[self.codes]
