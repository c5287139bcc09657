"""Tells whether a file of commas has numbers whose own commas lack quotes, as in ``nail,0,05``."""

import re
from collections.abc import Sequence
from itertools import pairwise

_BEFORE_COMMA = re.compile(r"[-+(]?[^\w\s]? ?(\d+|\d{1,3}(\.\d{3})+)")
_AFTER_COMMA = re.compile(r"(\d+) ?\D*")
_AFTER_THOUSANDS = re.compile(r"\d{3}\.\d+\D*")
_PLAIN_FRACTION = re.compile(r"-?\d+\.(\d\d?|\d{4,})")


def _are_fractions(cells: Sequence[str], needs_proof: bool) -> bool:
    """Whether cells look like the digits after a decimal comma.

    Those have a fixed number of digits, or no zero at their end. Many 0s and 1s are labels.
    """
    digits = [found[1] for cell in cells if (found := _AFTER_COMMA.fullmatch(cell))]
    if len(digits) < len(cells):
        return False
    if any(re.match(r"0\d", text) for text in digits):
        return True
    if needs_proof:
        return False
    if len(digits) >= 10 and set(digits) <= {"0", "1", "2"}:
        return False
    return len(set(map(len, digits))) == 1 or not any(text.endswith("0") for text in digits)


def find_split_number(columns: Sequence[Sequence[str]], needs_proof: bool) -> str | None:
    """Return a number that two neighbouring columns seem to hold between them.

    A leading zero after the comma counts as proof.
    """
    has_points = any(_PLAIN_FRACTION.fullmatch(cell) for column in columns for cell in column)
    for left, right in pairwise(columns):
        pairs = [pair for pair in zip(left, right, strict=True) if any(pair)]
        if not pairs or not all(_BEFORE_COMMA.fullmatch(before) for before, _ in pairs):
            continue
        ends = [after for _, after in pairs]
        are_thousands = not needs_proof and all(map(_AFTER_THOUSANDS.fullmatch, ends))
        if are_thousands or _are_fractions(ends, needs_proof or has_points):
            return ",".join(pairs[0])
    return None
