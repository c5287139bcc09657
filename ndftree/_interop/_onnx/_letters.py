"""Spells strings as an alphabet's numbers.

No standard operator cuts a string into characters. But a regular expression can test the character
at one place, and padding brings each character of a string to that place in turn.
"""

from itertools import pairwise

import numpy as np

from ..._core.encode._terms import LONGEST_STRETCH
from ..._input._text._alphabet import Alphabet
from .._spellings import character_numbers
from ._graph import Tensor, count_to

# A match takes time for all its padding, so early characters are tested at an earlier place.
_TESTED_PLACES = 0, 16, 96, int(LONGEST_STRETCH)


def spell(cells: Tensor, alphabet: Alphabet) -> tuple[Tensor, Tensor]:
    """Return the number of each character of some strings, and the string that it is in.

    A 0 follows each string, and stands for each of its spaces.
    """
    graph = cells.graph
    # The full stop is no letter, and gives even an empty string a stretch.
    closed = cells.apply("StringConcat", cells.like(" ."))
    table, _ = graph.node("StringSplit", [closed], [object, np.int64], delimiter=" ")
    stretches = table.reshape(-1)
    places = stretches.equals("").apply("Not").nonzero()
    distinct, _, kinds = graph.node("Unique", [stretches.take(places)], [object, "i8", "i8"])

    sizes = _measure_lengths(distinct) + 1
    numbers = _read_characters(distinct, sizes, alphabet)
    owners, offsets = _number_parts(sizes.take(kinds))
    firsts = sizes.apply("CumSum", 0, exclusive=1).take(kinds)
    numbers, rows = numbers.take(firsts.take(owners) + offsets), places.take(owners) / table.size(1)
    kept = (numbers < len(alphabet.characters)).nonzero()
    return numbers.take(kept), rows.take(kept)


def _measure_lengths(stretches: Tensor) -> Tensor:
    """Return how many characters of each are read, bit by bit."""
    lengths = stretches.graph.constant(0, np.int64)
    for bit in range(int(LONGEST_STRETCH).bit_length()):
        size = 2**bit
        pattern = f"(?s)(?:.{{{2 * size}}})*.{{{size},{2 * size - 1}}}"
        lengths += stretches.matches(pattern).cast(np.int64) * size
    is_long = stretches.matches(f"(?s).{{{int(LONGEST_STRETCH)}}}.*")
    return lengths.replace(is_long, int(LONGEST_STRETCH))


def _number_parts(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """For parts of these sizes that lie end to end: each item's part, and its place in that."""
    starts, items = sizes.apply("CumSum", 0, exclusive=1), count_to(sizes.apply("ReduceSum"))
    parts = (items * 0).apply("ScatterElements", starts, starts * 0 + 1).apply("CumSum", 0) - 1
    return parts, items - starts.take(parts)


def _read_characters(stretches: Tensor, sizes: Tensor, alphabet: Alphabet) -> Tensor:
    """Return the stretches' numbers end to end, each with a last 0.

    An ignored character has the number after the alphabet's last.
    """
    owners, offsets = _number_parts(sizes)
    numbers, classes = offsets * 0, _classes_by_bit(alphabet)
    for start, end in pairwise(_TESTED_PLACES):
        chosen = ((offsets >= start) & (offsets < end)).nonzero()
        pads = stretches.like([" " * (end - 1 - offset) for offset in range(start, end)])
        padded = pads.take(offsets.take(chosen) - start)
        padded = padded.apply("StringConcat", stretches.take(owners.take(chosen)))
        found = chosen * 0
        for bit, characters in classes.items():
            is_set = padded.matches(f"(?s).{{{end - 1}}}[{characters}].*")
            found += is_set.cast(np.int64) * 2**bit
        numbers = numbers.apply("ScatterElements", chosen, found)
    return numbers


def _classes_by_bit(alphabet: Alphabet) -> dict[int, str]:
    """Return for each bit the characters whose numbers have it, escaped."""
    classes: dict[int, str] = {}
    for character, number in character_numbers(alphabet).items():
        for bit in range(number.bit_length()):
            if number >> bit & 1:
                classes[bit] = classes.get(bit, "") + f"\\x{{{ord(character):x}}}"
    return classes
