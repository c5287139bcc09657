"""The encoder as C, with an emitter for each kind of block.

An emitter takes all the blocks of its kind, so that their tables share one piece of code. Its
template defines `encode_` and the kind's name, which writes their features and returns whether the
row is valid.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._input import Encoder
from ..._input._blocks import Block, CategoryBlock, LevelBlock, NumberBlock, PairBlock
from ..._input._categories import Vocabulary
from ..._view import starts
from .._emitters import emitter_for
from .._spellings import is_double, number_levels
from ._literals import Code, Tables, joined_as
from ._texts import text_tables


def emit_encoder(encoder: Encoder, prefix: str) -> list[str]:
    """Return the definitions that end in `encode`, which turns a row into features."""
    by_kind: dict[type[Block], list[Block]] = {}
    for block in encoder.blocks:
        by_kind.setdefault(type(block), []).append(block)
    parts = [] if encoder.categories else Code(["no_texts"]).source(prefix)
    for blocks in by_kind.values():
        parts += emitter_for(blocks[0], _EMITTERS, "C")(blocks, encoder).source(prefix)
    calls = [f"{prefix}_encode_{kind.type_name}(row, features)" for kind in by_kind]
    head = f"static int {prefix}_encode(const double *row, float *features)"
    return [*parts, head + "\n{\n    return " + " &&\n           ".join(calls) + ";\n}"]


def _emit_numbers(blocks: Sequence[NumberBlock], encoder: Encoder) -> Code:
    (block,) = blocks
    scaler, n_columns = block.scaler, len(block.kinds)
    knots, limits = (scaler.knots, scaler.limits) if scaler else ({}, None)
    constants = {
        "N_FLAGS": len(block.flagged),
        "IS_SCALED": scaler is not None,
        "IS_LIMITED": limits is not None,
    }
    tables: Tables = {
        "origins": block.origins if block.origins.any() else np.zeros(n_columns, int),
        "centres": scaler.centres if scaler else [],
        "factors": scaler.factors if scaler else [],
        "offsets": scaler.offsets if scaler else [],
        "limits": [] if limits is None else limits.T,
        "knot_starts": starts([knots[j].size if j in knots else 0 for j in range(n_columns)]),
        "knots": joined_as([knots[j].T for j in sorted(knots)], np.float64),
        "flagged": block.flagged,
    }
    return Code(["numbers"], tables, constants)


def _emit_categories(blocks: Sequence[CategoryBlock], encoder: Encoder) -> Code:
    vocabularies = [block.vocabulary for block in blocks]
    numbers = list(map(_levels_of_doubles, vocabularies))
    tables, text_size = text_tables(vocabularies)
    tables |= {
        "category_columns": [block.column for block in blocks],
        "is_text": [vocabulary.contents == "text" for vocabulary in vocabularies],
        "missing_levels": [vocabulary.level_of(None) for vocabulary in vocabularies],
        "unknown_levels": [vocabulary.unknown for vocabulary in vocabularies],
        "number_starts": starts(list(map(len, numbers))),
        "numbers": joined_as([list(levels) for levels in numbers], np.float64),
        "number_levels": joined_as([list(levels.values()) for levels in numbers], np.int64),
        **_feature_tables("category", blocks, encoder),
    }
    constants = {"N_CATEGORICAL": len(blocks), "TEXT_SIZE": text_size}
    return Code(["categories", "texts"], tables, constants)


def _levels_of_doubles(vocabulary: Vocabulary) -> dict[float, int]:
    """Map the categories that a double can hold to their levels, from the least."""
    doubles = (
        (float(number), level)
        for number, level in number_levels(vocabulary).items()
        if is_double(number)
    )
    return dict(sorted(doubles))


def _emit_pairs(blocks: Sequence[PairBlock], encoder: Encoder) -> Code:
    categorical = list(encoder.categories)
    tables = {
        "pair_firsts": [categorical.index(block.columns[0]) for block in blocks],
        "pair_seconds": [categorical.index(block.columns[1]) for block in blocks],
        "pair_strides": [block.stride for block in blocks],
        "pair_starts": starts([len(block.keys) for block in blocks]),
        "pair_keys": joined_as([block.keys for block in blocks], np.int64),
        **_feature_tables("pair", blocks, encoder),
    }
    return Code(["pairs"], tables, {"N_PAIRS": len(blocks)})


def _feature_tables(name: str, blocks: Sequence[LevelBlock], encoder: Encoder) -> Tables:
    """Return the features of each level of the blocks of one kind, and where they go."""
    places = [at for block, at in encoder.placed() if type(block) is type(blocks[0])]
    return {
        f"{name}_widths": [block.width for block in blocks],
        f"{name}_places": joined_as(places, np.int64),
        f"{name}_features": joined_as([block.features for block in blocks], np.float32),
    }


_EMITTERS: dict[type[Block], Callable[[Any, Encoder], Code]] = {
    NumberBlock: _emit_numbers,
    CategoryBlock: _emit_categories,
    PairBlock: _emit_pairs,
}
