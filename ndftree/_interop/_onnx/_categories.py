"""Finds each cell's category, as a row of its column's features."""

import re
import sys
import warnings

import numpy as np

from ..._input._categories import ROUNDED_BELOW, Category, Vocabulary, by_whole_number
from ..._input._columns import EXACT_INTEGERS
from ._graph import Tensor
from ._names import checked_text

_BOOLEANS = {"False": 0, "false": 0, "FALSE": 0, "True": 1, "true": 1, "TRUE": 1}
# How the encoder names a category that is a date.
_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}")


def read_numbers(cells: Tensor) -> Tensor:
    """Parse cells that are strings. A runtime fails on one that is no number."""
    if cells.dtype != object:
        return cells
    words = {"": "NaN"} | {word: str(value) for word, value in _BOOLEANS.items()}
    places = cells.look_up({word: place for place, word in enumerate(words)}, -1)
    spelled = cells.like(list(words.values())).take(places)
    return cells.replace(places >= 0, spelled).cast(np.float64)


def find_texts(cells: Tensor, codes: Vocabulary, title: str, is_lenient: bool) -> Tensor:
    """Match strings as they are, in a column that holds any text. If lenient, 1.0 is also 1."""
    rows: dict[str, int] = {}
    for row, category in enumerate(codes.categories):
        for text in [] if category is None else _spellings(category):
            if (other := rows.setdefault(text, row)) != row:
                raise ValueError(
                    f"Column {title!r} has the categories {codes.categories[other]!r} and "
                    f"{category!r}, which are the same as strings. Convert the column to one "
                    "type, and fit again."
                )
    if "" in rows:
        warnings.warn(
            f'Column {title!r} has the category "", so there "" is not a missing value. For a '
            "missing value, give the ONNX model any string that is none of the categories.",
            stacklevel=2,
        )
    if is_lenient:
        rows |= {other: rows[text] for other, text in by_whole_number(rows).items()}
    if all(_DATE.fullmatch(text) for text in rows):
        rows = {own: row for text, row in rows.items() for own in _date_spellings(text)}
    return cells.look_up({"": codes.level_of(None)} | rows, codes.unknown)


def _spellings(category: Category) -> list[str]:
    if isinstance(category, str):
        return [checked_text(category)]
    if isinstance(category, int):
        words = [word for word, value in _BOOLEANS.items() if value == category]
        return [str(category), f"{category}.0", *words]
    return [
        str(category),
        str(np.float32(category) if abs(category) < ROUNDED_BELOW else category),
    ]


def _date_spellings(text: str) -> list[str]:
    forms = [text, text.removesuffix(".000000"), text.removesuffix("T00:00:00.000000")]
    return forms + [own.replace("T", " ") for own in forms]


def is_exact(category: Category) -> bool:
    """Whether a double stands for this category and no other."""
    return isinstance(category, float) or (
        isinstance(category, int) and abs(category) < EXACT_INTEGERS
    )


def _is_double(number: int) -> bool:
    return abs(number) <= sys.float_info.max and float(number) == number


def find_numbers(cells: Tensor, numbers: Tensor, codes: Vocabulary) -> Tensor:
    """Match by value, so that 1, 1.0 and True are one category. Huge integers match by digits."""
    last = codes.unknown
    listed = [(row, value) for row, value in enumerate(codes.categories) if value is not None]
    by_value = sorted((float(own), row) for row, own in listed if is_exact(own))
    # The negations keep onnxruntime from dropping the two casts as a round trip.
    rounded = numbers.apply("Neg").cast(np.float32).apply("Neg").cast(np.float64)
    numbers = numbers.replace(numbers.apply("Abs") < ROUNDED_BELOW, rounded)

    # A binary search. NaN is below every key, and the keys' padding is above every number.
    n_steps = len(by_value).bit_length()
    padding = [np.inf] * (2**n_steps - 1 - len(by_value))
    keys = numbers.like([-np.inf, *(key for key, _ in by_value), *padding])
    places = numbers.graph.constant(0, np.int64)
    for step in 2 ** np.arange(n_steps)[::-1]:
        places += (keys.take(places + step) <= numbers).cast(np.int64) * step
    places *= keys.take(places).equals(numbers).cast(np.int64)
    rows = places.like([last, *(row for _, row in by_value)]).take(places)

    if huge := {str(own): row for row, own in listed if not is_exact(own)}:
        huge |= {repr(float(text)): row for text, row in huge.items() if _is_double(int(text))}
        rows = rows.apply("Min", cells.look_up(huge, last))
    return rows.replace(numbers.is_nan(), codes.level_of(None))
