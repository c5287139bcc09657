"""The emitters of the blocks whose features are measured and then scaled."""

from collections.abc import Sequence

import numpy as np

from ..._core.encode import _terms
from ..._input import Encoder
from ..._input._blocks import CalendarBlock, DerivedBlock, DifferenceBlock, TextBlock
from ..._input._blocks._calendar import PARTS
from ..._input._blocks._text import MOST_DIGITS
from ..._input._text._lexicon import NORM_UNIT
from ..._utils._typing import Array
from ..._view import starts
from .._spellings import character_numbers
from ._literals import Code, as_bytes, joined_as

_OF_THE_KERNEL = "LETTER_BASE", "LONGEST_STRETCH", "PAIR_FACTOR", "WORD_BITS"


def derived_blocks(encoder: Encoder) -> list[tuple[DerivedBlock, Array]]:
    """Return them with their features' numbers. Those of one kind stand together."""
    found = [(block, at) for block, at in encoder.placed() if isinstance(block, DerivedBlock)]
    return sorted(found, key=lambda placed: placed[0].type_name)


def _first_of(blocks: Sequence[DerivedBlock], encoder: Encoder) -> dict[str, int]:
    """Return the constant that counts the derived features before those of one kind."""
    name = blocks[0].type_name
    count = sum(block.width for block, _ in derived_blocks(encoder) if block.type_name < name)
    return {f"FIRST_OF_{name.upper()}": count}


def emit_text(blocks: Sequence[TextBlock], encoder: Encoder) -> Code:
    lexicons = [block.lexicon for block in blocks]
    orders = [np.argsort(lexicon.keys) for lexicon in lexicons]
    characters = [
        sorted((int.from_bytes(as_bytes(c)), n) for c, n in character_numbers(a).items())
        for a in (lexicon.alphabet for lexicon in lexicons)
    ]

    def by_key(arrays: list[Array]) -> Array:
        return joined_as([array[at] for array, at in zip(arrays, orders, strict=True)], np.int64)

    tables = {
        "text_columns": [block.column for block in blocks],
        "n_characters": [len(lexicon.alphabet.characters) for lexicon in lexicons],
        "first_symbols": [lexicon.alphabet.first_symbol for lexicon in lexicons],
        "character_starts": starts(list(map(len, characters))),
        "characters": [character for known in characters for character, _ in known],
        "character_letters": [letter for known in characters for _, letter in known],
        "letter_factors": _terms.FACTORS,
        "term_starts": starts(list(map(len, orders))),
        "term_keys": by_key([lexicon.keys for lexicon in lexicons]),
        "term_rarities": by_key([lexicon.rarities for lexicon in lexicons]),
        "weight_starts": starts([block.weights.size for block in blocks]),
        "term_weights": by_key([block.weights for block in blocks]),
        "sum_starts": starts([len(block.units) for block in blocks]),
        "sum_units": joined_as([block.units for block in blocks], np.float64),
    }
    constants = {
        "N_TEXTS": len(blocks),
        "MOST_TERMS": max(map(len, orders)),
        "MOST_SUMS": max(len(block.units) for block in blocks),
        "MOST_DIGITS": MOST_DIGITS,
        "NORM_UNIT": NORM_UNIT,
        **{name: getattr(_terms, name) for name in _OF_THE_KERNEL},
    }
    return Code(["text"], tables, constants | _first_of(blocks, encoder))


def emit_calendars(blocks: Sequence[CalendarBlock], encoder: Encoder) -> Code:
    tables = {
        "calendar_columns": [block.column for block in blocks],
        "change_starts": starts([len(block.clock.changes) for block in blocks]),
        "clock_changes": joined_as([block.clock.changes for block in blocks], np.int64),
        "clock_offsets": joined_as([block.clock.offsets for block in blocks], np.int64),
        "part_starts": starts([len(block.parts) for block in blocks]),
        "calendar_parts": [list(PARTS).index(part) for block in blocks for part in block.parts],
    }
    return Code(["calendar"], tables, {"N_CALENDARS": len(blocks)} | _first_of(blocks, encoder))


def emit_differences(blocks: Sequence[DifferenceBlock], encoder: Encoder) -> Code:
    firsts, seconds = np.hstack([block.sources for block in blocks])
    are_ratios = [np.arange(block.width) >= block.pairs.shape[1] for block in blocks]
    tables = {
        "difference_firsts": firsts,
        "difference_seconds": seconds,
        "are_ratios": np.concatenate(are_ratios),
    }
    constants = {"N_DIFFERENCES": len(firsts)} | _first_of(blocks, encoder)
    return Code(["differences"], tables, constants)
