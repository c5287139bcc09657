"""Values and templates as C source."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._utils._typing import Array

# Arrays by their names in C.
Tables = dict[str, Any]

_INTEGERS = (np.uint8, np.int8, np.uint16, np.int16, np.int32, np.int64)
# Without the quote, the backslash, what could open or close a comment, and the trigraphs' mark.
_PLAIN = frozenset(range(32, 127)) - frozenset(b'"\\?*')


@dataclass
class Code:
    """A part of a C file. Its templates read its constants and tables."""

    templates: list[str] = field(default_factory=list)
    tables: Tables = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)

    def source(self, prefix: str, member: str = "") -> list[str]:
        """Return its definitions. A member's names start with `member`, which is its $."""
        start = member or prefix
        lines = [f"    {start}_{name} = {int(value)}" for name, value in self.constants.items()]
        enums = ["enum {\n" + ",\n".join(lines) + "\n};"] if lines else []
        arrays = [_array(f"{start}_{name}", values) for name, values in self.tables.items()]
        functions = [template(f"{name}.c", prefix).replace("$", member) for name in self.templates]
        return [*enums, *arrays, *functions]


def template(name: str, prefix: str) -> str:
    return files(__package__).joinpath(f"{name}.in").read_text("ascii").replace("@", prefix)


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


def number_literal(value: float, suffix: str = "") -> str:
    if math.isinf(value):
        return "-INFINITY" if value < 0 else "INFINITY"
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{suffix}"


def joined_as(parts: Sequence[Any], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *(np.ravel(part).astype(dtype) for part in parts)])


def _array(name: str, values: ArrayLike) -> str:
    """Define an array: objects as texts, floats exactly, and integers in the narrowest type."""
    flat = np.ravel(values)
    if flat.dtype == object:
        return texts(f"static const char *const {name}[]", flat)
    if flat.dtype.kind == "f" and len(flat):
        kind, suffix = ("float", "f") if flat.itemsize == 4 else ("double", "")
        items = [number_literal(value, suffix) for value in flat.tolist()]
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
