"""The encoder as C, with an emitter for each kind of block.

An emitter takes all the blocks of its kind, so that their tables share one piece of code. Its
template defines `encode_` and the kind's name, which writes their features and returns whether the
row is valid.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._input import Encoder
from ..._input._blocks import (
    Block,
    CalendarBlock,
    CategoryBlock,
    CodeBlock,
    DifferenceBlock,
    LevelBlock,
    NumberBlock,
    PairBlock,
    TextBlock,
)
from ..._input._blocks._scaling import Scaler
from ..._input._categories import Vocabulary
from ..._view import starts
from .._emitters import emitter_for
from .._spellings import is_double, number_levels
from ._derived import derived_blocks, emit_calendars, emit_differences, emit_text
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
    calls = [
        f"{prefix}_encode_{kind.type_name}({'texts' if kind is TextBlock else 'row'}, features)"
        for kind in by_kind
    ]
    lines = [*_take_texts(encoder, prefix), "return " + " &&\n           ".join(calls) + ";"]
    head = with_inputs(f"static int {prefix}_encode(<inputs>, float *features)", encoder)
    return [*parts, head + "\n{\n    " + "\n    ".join(lines) + "\n}"]


def with_inputs(code: str, encoder: Encoder) -> str:
    """Fill in the parameters that hold a row, where they are declared and where passed on."""
    declared, passed = "const double *row", "row"
    if encoder.texts:
        declared, passed = f"{declared}, const char *const *texts", f"{passed}, texts"
    return code.replace("<inputs>", declared).replace("<given>", passed)


def _take_texts(encoder: Encoder, prefix: str) -> list[str]:
    """Return the statements that put the categories of free texts into a copy of the row."""
    if not encoder.texts:
        return []
    return [
        f"double cells[{prefix}_N_COLUMNS];",
        f"for (int j = 0; j < {prefix}_N_COLUMNS; j++)",
        f"    cells[j] = {prefix}_reads_text[j] ? {prefix}_category(j, texts[j]) : row[j];",
        "row = cells;",
    ]


def _emit_numbers(blocks: Sequence[NumberBlock], encoder: Encoder) -> Code:
    (block,), derived = blocks, derived_blocks(encoder)
    scaler, origins = block.scaler, block.origins
    if scaler and derived:
        scaler = Scaler.join([scaler, *(other.scaler for other, _ in derived)])
        origins = np.pad(origins, (0, len(scaler.centres) - len(origins)))
    knots, limits = (scaler.knots, scaler.limits) if scaler else ({}, None)
    constants = {
        "N_FLAGS": len(block.flagged),
        "IS_SCALED": scaler is not None,
        "IS_LIMITED": limits is not None,
    }
    tables: Tables = {
        "origins": origins if origins.any() else np.zeros(len(origins), int),
        "centres": scaler.centres if scaler else [],
        "factors": scaler.factors if scaler else [],
        "offsets": scaler.offsets if scaler else [],
        "limits": [] if limits is None else limits.T,
        "knot_starts": starts([knots[j].size if j in knots else 0 for j in range(len(origins))]),
        "knots": joined_as([knots[j].T for j in sorted(knots)], np.float64),
        "flagged": block.flagged,
    }
    if not derived:
        return Code(["numbers"], tables, constants)
    tables["derived_places"] = joined_as([places for _, places in derived], np.int64)
    return Code(["numbers", "derived"], tables, constants)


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


def _emit_codes(blocks: Sequence[CodeBlock], encoder: Encoder) -> Code:
    categorical = list(encoder.categories)
    coded = [categorical.index(column) for block in blocks for column in block.columns]
    tables = {"coded": coded, "code_places": encoder.features_of(CodeBlock)}
    return Code(["codes"], tables, {"N_CODES": len(coded)})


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
    TextBlock: emit_text,
    CalendarBlock: emit_calendars,
    CodeBlock: _emit_codes,
    DifferenceBlock: emit_differences,
    PairBlock: _emit_pairs,
}
