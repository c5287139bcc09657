"""Finds each cell's level: a string's by its text, and a double's by its value.

Strings are looked up in a table. Only those that it misses meet the regular expressions.
"""

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from ..._input._categories import ROUNDED_BELOW, Vocabulary, fold
from .._spellings import FORMS, exact_levels, loose_levels, number_levels, number_spellings
from ._graph import Tensor, concatenate, count_up_to
from ._names import checked_text, distinct_names
from ._number_patterns import ANY_NUMBER, number_pattern
from ._text_patterns import either, text_pattern, whole_cell

# In characters. RE2 gives each expression 8 MB, and slows down well before it has used them.
_USUAL_EXPRESSION = 10_000
_LONGEST_EXPRESSION = 300_000


def missing_text(vocabulary: Vocabulary) -> str:
    """Return the string that stands for a missing value."""
    if "" not in vocabulary.categories:
        return ""
    texts = [category for category in vocabulary.categories if isinstance(category, str)]
    return distinct_names(["<NA>"], texts)[0]


def find_texts(cells: Tensor, vocabulary: Vocabulary, title: str) -> Tensor:
    """Return the levels of a vector of strings."""
    levels = cells.look_up(_table(vocabulary, title), -1)
    missed = (levels < 0).nonzero()

    def search() -> Tensor:
        found = _search(cells.take(missed).reshape(-1, 1), vocabulary, title)
        return levels.apply("ScatterElements", missed, found)

    return cells.graph.choose(missed.size() > 0, search, levels)


def _table(vocabulary: Vocabulary, title: str) -> dict[str, int]:
    _refuse_lookalikes(vocabulary, title)
    missing = [missing_text(vocabulary)]
    if missing[0]:
        warnings.warn(
            f'Column {title!r} has the category "", so there the ONNX model takes "{missing[0]}" '
            "for a missing value.",
            stacklevel=2,
        )
    if vocabulary.contents == "numbers":
        missing += ["nan", "NaN", "NAN"]
    table = dict.fromkeys(missing, vocabulary.level_of(None)) | exact_levels(vocabulary)
    return {checked_text(text): level for text, level in table.items()}


def _refuse_lookalikes(vocabulary: Vocabulary, title: str) -> None:
    categories = {category for category in vocabulary.categories if isinstance(category, str)}
    for number in number_levels(vocabulary):
        if texts := categories.intersection(number_spellings(number)):
            raise ValueError(
                f"Column {title!r} has the categories {number!r} and {min(texts)!r}, which are "
                "the same as strings. Convert the column to one type, and fit again."
            )


def _search(cells: Tensor, vocabulary: Vocabulary, title: str) -> Tensor:
    """Return the levels of a column of strings that are not in the table."""
    levels = cells.graph.constant(vocabulary.unknown, np.int64).apply("Expand", cells.size())
    # Of the steps that match, the last counts.
    if numbers := number_levels(vocabulary):
        has_fractions = any(isinstance(number, float) for number in numbers)
        patterns = {number_pattern(n, has_fractions): level for n, level in numbers.items()}
        levels = _match(cells, patterns, True, levels)
    for form in reversed(FORMS):
        if texts := loose_levels(vocabulary, form):
            patterns = {text_pattern(text, form): level for text, level in texts.items()}
            if max(map(len, patterns)) > _LONGEST_EXPRESSION:
                raise ValueError(
                    f"Column {title!r} has a category of {max(map(len, texts)):,} characters, "
                    "which is too long for ONNX to match. Shorten it, and fit again."
                )
            levels = _match(cells, patterns, form is fold, levels)
    if vocabulary.contents != "numbers":
        return levels
    is_number = cells.matches(whole_cell(ANY_NUMBER, True))
    cause = f"Column {title!r} held numbers, but a string is no finite number such as 1200.5"
    return levels.stop_if(is_number.apply("Not"), cause)


def _match(
    cells: Tensor, patterns: dict[str, int], ignores_case: bool, otherwise: Tensor
) -> Tensor:
    """Return the level of the pattern that each cell matches. No cell may match two.

    The patterns are numbered from 1, and laid out in a square. An expression for each row and one
    for each column then tell a pattern's number, so n patterns take 2 sqrt(n) matches.
    """
    side = math.isqrt(len(patterns)) + 1
    lines: dict[int, list[str]] = {}
    for number, pattern in enumerate(patterns, 1):
        for part in (number - number % side, number % side):
            if part:
                lines.setdefault(part, []).append(pattern)
    matches, parts = [], []
    for part, line in lines.items():
        for batch in _batches(line):
            matches.append(cells.matches(whole_cell(either(batch), ignores_case)))
            parts.append([part])
    numbers = (concatenate(matches, axis=1).cast(np.int64) @ parts).reshape(-1)
    # A runtime with a newer Unicode could match two patterns, and must not read beyond the levels.
    levels = numbers.like([0, *patterns.values()]).take(numbers.clip(0, len(patterns)))
    return otherwise.replace(numbers > 0, levels)


def _batches(patterns: Sequence[str]) -> Iterator[list[str]]:
    """Split patterns into runs that are short enough for one expression."""
    batch: list[str] = []
    length = 0
    for pattern in patterns:
        if batch and length + len(pattern) > _USUAL_EXPRESSION:
            yield batch
            batch, length = [], 0
        batch.append(pattern)
        length += len(pattern)
    yield batch


def find_numbers(numbers: Tensor, vocabulary: Vocabulary) -> Tensor:
    """Return the levels of a vector of doubles."""
    by_value = sorted(number_levels(vocabulary).items())
    # The negations keep onnxruntime from dropping the two casts as a round trip.
    rounded = numbers.apply("Neg").cast(np.float32).apply("Neg").cast(np.float64)
    numbers = numbers.replace(numbers.apply("Abs") < ROUNDED_BELOW, rounded)

    keys = [key for key, _ in by_value]
    places = count_up_to(numbers, keys)
    places *= numbers.like([-np.inf, *keys]).take(places).equals(numbers).cast(np.int64)
    levels = places.like([vocabulary.unknown, *(level for _, level in by_value)]).take(places)
    return levels.replace(numbers.is_nan(), vocabulary.level_of(None))
