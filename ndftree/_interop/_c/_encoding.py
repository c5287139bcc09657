"""The encoder as C, with an emitter for each kind of block.

An emitter takes all the blocks of its kind, so that their tables share one piece of code. Its
template defines `encode_` and the kind's name, which writes their features and returns whether the
row is valid.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._input import Encoder
from ..._input._blocks import Block, CategoryBlock, LevelBlock, NumberBlock, PairBlock
from ..._input._categories import Vocabulary
from ..._view import starts
from .._emitters import emitter_for
from .._spellings import is_double, number_levels
from ._literals import Tables, joined_as
from ._texts import text_tables


@dataclass
class Encoding:
    """The parts of a C file that encode a row. The emitters add to them."""

    encoder: Encoder
    # Whether the text 1.0 is also the category "1".
    has_codes: bool
    constants: dict[str, int] = field(default_factory=dict)
    tables: Tables = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)
    templates: list[str] = field(default_factory=list)
    # The definition of `encode`, with @ for the prefix.
    function: str = ""


def emit_encoder(encoder: Encoder, has_codes: bool) -> Encoding:
    by_emitter: dict[Emitter, list[Block]] = {}
    for block in encoder.blocks:
        by_emitter.setdefault(emitter_for(block, _EMITTERS, "C"), []).append(block)
    encoding, calls = Encoding(encoder, has_codes), []
    encoding.constants["N_FEATURES"] = len(encoder.feature_columns)
    for emit, blocks in by_emitter.items():
        emit(blocks, encoding)
        calls.append(f"@_encode_{blocks[0].type_name}(row, features)")
    if not encoder.categories:
        encoding.templates.append("no_texts")
    body = " &&\n           ".join(calls)
    encoding.function = (
        f"static int @_encode(const double *row, float *features)\n{{\n    return {body};\n}}"
    )
    return encoding


def _emit_numbers(blocks: Sequence[NumberBlock], encoding: Encoding) -> None:
    (block,) = blocks
    scaler, n_columns = block.scaler, len(block.kinds)
    knots, limits = (scaler.knots, scaler.limits) if scaler else ({}, None)
    encoding.templates.append("numbers")
    encoding.constants |= {
        "N_FLAGS": len(block.flagged),
        "IS_SCALED": scaler is not None,
        "IS_LIMITED": limits is not None,
    }
    encoding.tables |= {
        "origins": block.origins if block.origins.any() else np.zeros(n_columns, int),
        "centres": scaler.centres if scaler else [],
        "factors": scaler.factors if scaler else [],
        "offsets": scaler.offsets if scaler else [],
        "limits": [] if limits is None else limits.T,
        "knot_starts": starts([knots[j].size if j in knots else 0 for j in range(n_columns)]),
        "knots": joined_as([knots[j].T for j in sorted(knots)], np.float64),
        "flagged": block.flagged,
    }


def _emit_categories(blocks: Sequence[CategoryBlock], encoding: Encoding) -> None:
    vocabularies = [block.vocabulary for block in blocks]
    numbers = list(map(_levels_of_doubles, vocabularies))
    texts, tables, text_size = text_tables(vocabularies, encoding.has_codes)
    encoding.templates += ["categories", "texts"]
    encoding.constants |= {"N_CATEGORICAL": len(blocks), "TEXT_SIZE": text_size}
    encoding.texts["texts"] = texts
    encoding.tables |= {
        "category_columns": [block.column for block in blocks],
        "is_text": [vocabulary.contents == "text" for vocabulary in vocabularies],
        "missing_levels": [vocabulary.level_of(None) for vocabulary in vocabularies],
        "unknown_levels": [vocabulary.unknown for vocabulary in vocabularies],
        "number_starts": starts(list(map(len, numbers))),
        "numbers": joined_as([list(levels) for levels in numbers], np.float64),
        "number_levels": joined_as([list(levels.values()) for levels in numbers], np.int64),
        **_feature_tables("category", blocks, encoding.encoder),
        **tables,
    }


def _levels_of_doubles(vocabulary: Vocabulary) -> dict[float, int]:
    """Map the categories that a double can hold to their levels, from the least."""
    doubles = (
        (float(number), level)
        for number, level in number_levels(vocabulary).items()
        if is_double(number)
    )
    return dict(sorted(doubles))


def _emit_pairs(blocks: Sequence[PairBlock], encoding: Encoding) -> None:
    categorical = list(encoding.encoder.categories)
    encoding.templates.append("pairs")
    encoding.constants["N_PAIRS"] = len(blocks)
    encoding.tables |= {
        "pair_firsts": [categorical.index(block.columns[0]) for block in blocks],
        "pair_seconds": [categorical.index(block.columns[1]) for block in blocks],
        "pair_strides": [block.stride for block in blocks],
        "pair_starts": starts([len(block.keys) for block in blocks]),
        "pair_keys": joined_as([block.keys for block in blocks], np.int64),
        **_feature_tables("pair", blocks, encoding.encoder),
    }


def _feature_tables(name: str, blocks: Sequence[LevelBlock], encoder: Encoder) -> Tables:
    """Return the features of each level of the blocks of one kind, and where they go."""
    places = [at for block, at in encoder.placed() if type(block) is type(blocks[0])]
    return {
        f"{name}_widths": [block.width for block in blocks],
        f"{name}_places": joined_as(places, np.int64),
        f"{name}_features": joined_as([block.features for block in blocks], np.float32),
    }


Emitter = Callable[[Any, Encoding], None]
_EMITTERS: dict[type[Block], Emitter] = {
    NumberBlock: _emit_numbers,
    CategoryBlock: _emit_categories,
    PairBlock: _emit_pairs,
}
