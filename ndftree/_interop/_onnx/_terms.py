"""Measures texts as a `TextBlock` does, with the keys of _core/encode/_terms.pyx."""

from dataclasses import dataclass

import numpy as np

from ..._core.encode._terms import FACTORS, LETTER_BASE, PAIR_FACTOR, WORD_BITS
from ..._input._blocks import TextBlock
from ..._input._blocks._text import MOST_DIGITS
from ..._input._text._alphabet import Alphabet
from ..._input._text._lexicon import NORM_UNIT
from ._blocks import map_blocks
from ._graph import Tensor, concatenate, count_to
from ._letters import spell

_ROWS_PER_BLOCK = 256


@dataclass(frozen=True)
class _Letters:
    """The letters of some rows, without the breaks. A further row holds the one word "0"."""

    numbers: Tensor
    rows: Tensor
    # 1 for the first letter of a word, and else 0.
    are_first: Tensor
    n_rows: Tensor

    @classmethod
    def of(cls, cells: Tensor, alphabet: Alphabet) -> "_Letters":
        closed = concatenate([cells, cells.like(["0"])])
        numbers, rows = spell(closed, alphabet)
        earlier = _earlier(numbers, 0)
        joins = (earlier > 0) & (earlier.apply("Max", numbers) < alphabet.first_symbol)
        kept, are_first = numbers.nonzero(), joins.apply("Not").cast(np.int64)
        return cls(numbers.take(kept), rows.take(kept), are_first.take(kept), closed.size())


def measure_texts(cells: Tensor, block: TextBlock) -> Tensor:
    """Return a row of doubles for each of a vector of strings."""

    def measure(some: Tensor) -> Tensor:
        letters = _Letters.of(some, block.lexicon.alphabet)
        lengths = _reduce(letters.rows * 0 + 1, letters.rows, letters.n_rows, "add", 0)
        counts = [lengths.cast(np.float64), _first_numbers(letters)]
        parts = [_weigh(letters, block), *(count.reshape(-1, 1) for count in counts)]
        return concatenate(parts, axis=1).apply("Slice", [0], [-1], [0])

    return map_blocks(cells, _ROWS_PER_BLOCK, measure)


def _earlier(values: Tensor, first: int) -> Tensor:
    return concatenate([values.like([first]), values.apply("Slice", [0], [-1])])


def _later(values: Tensor, last: int) -> Tensor:
    return concatenate([values.apply("Slice", [1], values.size()), values.like([last])])


def _reduce(values: Tensor, places: Tensor, size: Tensor, reduction: str, start: int) -> Tensor:
    starts = values.like(start).apply("Expand", size)
    return starts.apply("ScatterElements", places, values, reduction=reduction)


def _find_keys(letters: _Letters) -> tuple[Tensor, Tensor]:
    """Return the keys of all runs, words and pairs, and their rows. A key of 0 is none."""
    numbers, are_first = letters.numbers, letters.are_first
    joins = are_first * -1 + 1
    before, after = _earlier(numbers, 0) * joins, _later(numbers * joins, 0)
    runs = ((before * int(LETTER_BASE) + numbers) * int(LETTER_BASE) + after) * -1

    starts, owners = are_first.nonzero(), are_first.apply("CumSum", 0) - 1
    factors = numbers.like(FACTORS).take(count_to(numbers.size()) - starts.take(owners))
    words = _reduce(factors * numbers, owners, starts.size(), "add", 0)
    words, rows = words.apply("Mod", 2**WORD_BITS), letters.rows.take(starts)
    pairs = _earlier(words, 0) * int(PAIR_FACTOR) + words
    pairs *= _earlier(rows, -1).equals(rows).cast(np.int64)
    return concatenate([runs, words, pairs]), concatenate([letters.rows, rows, rows])


def _weigh(letters: _Letters, block: TextBlock) -> Tensor:
    """Return each row's scores and topics."""
    lexicon, (keys, rows) = block.lexicon, _find_keys(letters)
    unknown = len(lexicon.terms)
    terms = keys.look_up({key: term for term, key in enumerate(lexicon.keys.tolist())}, unknown)
    # Once sorted, each row's terms end in the unknown one.
    closing = count_to(letters.n_rows) * (unknown + 1) + unknown
    found = concatenate([rows * (unknown + 1) + terms, closing]).apply("Unique")
    terms = found.apply("Mod", unknown + 1)
    ends = terms.equals(unknown).nonzero()

    def sum_by_row(table: np.ndarray) -> Tensor:
        entries = keys.graph.constant(np.pad(table, [(0, 1), (0, 0)])).take(terms)
        totals = entries.cast(np.float64).apply("CumSum", 0).take(ends)
        return totals - totals.apply("Slice", [0], [-1], [0]).apply("Pad", [1, 0, 0, 0])

    squares = sum_by_row(lexicon.rarities[:, None].astype(np.uint16) ** 2)
    norms = (squares * NORM_UNIT**2).apply("Sqrt").apply("Floor").clip(1, np.inf) / NORM_UNIT
    return sum_by_row(block.weights) / norms * block.units


def _first_numbers(letters: _Letters) -> Tensor:
    numbers = letters.numbers
    last = numbers.size() - 1
    is_digit = numbers <= 10
    places = count_to(numbers.size()).replace(is_digit.apply("Not"), last)
    firsts = _reduce(places, letters.rows, letters.n_rows, "min", 2**62).apply("Min", last)
    goes_on = is_digit & letters.are_first.equals(0)
    values, is_open = numbers.take(firsts) - 1, firsts < last
    for offset in range(1, MOST_DIGITS):
        at = (firsts + offset).apply("Min", last)
        is_open = is_open & goes_on.take(at)
        values = values.replace(is_open, values * 10 + numbers.take(at) - 1)
    return values.cast(np.float64).replace(firsts.equals(last), np.nan)
