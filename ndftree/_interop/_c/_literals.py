"""Values as C source."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._utils._typing import Array

# Arrays by their names in C.
Tables = dict[str, Any]

_INTEGERS = (np.uint8, np.int8, np.uint16, np.int16, np.int32, np.int64)
# Without the quote, the backslash, what could open or close a comment, and the trigraphs' mark.
_PLAIN = frozenset(range(32, 127)) - frozenset(b'"\\?*')


def as_bytes(text: str) -> bytes:
    """Return the bytes of a text's string in C."""
    if "\0" in text:
        raise ValueError(f"The name {text!r} holds a zero byte, which would end a string in C.")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ValueError(f"The name {text!r} cannot be written in UTF-8.") from None


def text_literal(text: str) -> str:
    """Quote any text as UTF-8, so that it stays text."""
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in as_bytes(text)) + '"'


def _number(value: float, suffix: str) -> str:
    if math.isinf(value):
        return "-INFINITY" if value < 0 else "INFINITY"
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{suffix}"


def joined_as(parts: Sequence[Any], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *(np.ravel(part).astype(dtype) for part in parts)])


def numbers(name: str, values: ArrayLike) -> str:
    """Define an array: floats exactly, and integers in the narrowest type."""
    flat = np.ravel(values)
    if flat.dtype.kind == "f" and len(flat):
        kind, suffix = ("float", "f") if flat.itemsize == 4 else ("double", "")
        items = [_number(value, suffix) for value in flat.tolist()]
    else:
        flat = flat.astype(np.int64) if len(flat) else np.zeros(1, int)  # C has no empty array
        fitting = next(dtype for dtype in _INTEGERS if (flat.astype(dtype) == flat).all())
        kind, items = f"{fitting.__name__}_t", list(map(str, flat.tolist()))
    per_line = max(96 // (max(map(len, items)) + 2), 1)
    lines = (", ".join(items[at : at + per_line]) for at in range(0, len(items), per_line))
    return _define(f"static const {kind} {name}[]", lines)


def texts(declaration: str, values: Iterable[str]) -> str:
    return _define(declaration, [*map(text_literal, values)] or ['""'])


def _define(declaration: str, lines: Iterable[str]) -> str:
    body = textwrap.indent(",\n".join(lines), "    ")
    return f"{declaration} = {{\n{body}\n}};"
