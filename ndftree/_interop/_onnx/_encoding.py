"""The encoder as operators, with an emitter for each kind of block."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._input import Columns
from ..._input._blocks import (
    Block,
    CalendarBlock,
    CategoryBlock,
    CodeBlock,
    DerivedBlock,
    DifferenceBlock,
    NumberBlock,
    PairBlock,
    TextBlock,
)
from ..._input._blocks._calendar import FARTHEST, split_time
from .._emitters import emitter_for
from ._categories import find_numbers, find_texts, missing_text
from ._graph import Tensor, concatenate, count_up_to, join_columns
from ._inputs import GraphInputs
from ._scaling import scale
from ._terms import measure_texts


@dataclass(frozen=True)
class _EmitterInputs:
    """What the emitters read."""

    inputs: GraphInputs
    columns: Columns
    # For each categorical column so far: each row's level.
    levels: dict[int, Tensor] = field(default_factory=dict)


def encode(inputs: GraphInputs, columns: Columns) -> Tensor:
    """Return a row of float32 features for each row."""
    context, parts = _EmitterInputs(inputs, columns), []
    for block in columns.encoder.blocks:
        parts += emitter_for(block, _EMITTERS, "ONNX")(block, context)
    return join_columns(parts, np.argsort(np.concatenate(columns.encoder.places)))


def _without_infinity(values: Tensor) -> Tensor:
    cause = "An input contains infinity or a value too large"
    return values.stop_if(values.apply("IsInf", dtype=bool), cause)


def _emit_numbers(block: NumberBlock, context: _EmitterInputs) -> list[Tensor]:
    if not len(block.columns):
        return []
    values = context.inputs.numbers(block.columns.tolist())
    if block.origins.any():
        values -= block.origins[block.columns]
    if block.scaler is None:
        return [_without_infinity(values.cast(np.float32))]
    values = _without_infinity(values)
    parts = [scale(values, block.scaler, block.columns)]
    if len(block.flagged):
        flagged = values.take(np.searchsorted(block.columns, block.flagged), axis=1)
        parts.append(flagged.is_nan().cast(np.float32))
    return parts


def _emit_categories(block: CategoryBlock, context: _EmitterInputs) -> list[Tensor]:
    cells = context.inputs.cells(block.column)
    if cells.dtype == object:
        levels = find_texts(cells, block.vocabulary, context.columns.titles[block.column])
    else:
        levels = find_numbers(_without_infinity(cells), block.vocabulary)
    context.levels[block.column] = levels
    return [levels.graph.constant(block.features).take(levels)]


def _emit_pairs(block: PairBlock, context: _EmitterInputs) -> list[Tensor]:
    first, second = block.columns
    keys = context.levels[first] * block.stride + context.levels[second]
    known = {key: level for level, key in enumerate(block.keys.tolist())}
    return [keys.graph.constant(block.features).take(keys.look_up(known, len(known)))]


def _scaled(measures: Tensor, block: DerivedBlock) -> list[Tensor]:
    return [scale(measures, block.scaler, np.arange(block.width))]


def _emit_text(block: TextBlock, context: _EmitterInputs) -> list[Tensor]:
    cells = context.inputs.cells(block.column)
    if missing := missing_text(context.columns.encoder.categories[block.column].vocabulary):
        cells = cells.replace(cells.equals(missing), "")
    return _scaled(measure_texts(cells, block), block)


def _emit_calendar(block: CalendarBlock, context: _EmitterInputs) -> list[Tensor]:
    moments, clock = context.inputs.numbers([block.column]), block.clock
    seconds = moments.apply("Floor").replace(moments.is_nan(), 0).clip(-FARTHEST, FARTHEST)
    seconds += seconds.like(clock.offsets).take(count_up_to(seconds, clock.changes.tolist()))
    values = split_time(seconds, lambda tensor: tensor.apply("Floor"))
    measures = concatenate([values[part] for part in block.parts], axis=1)
    return _scaled(measures.replace(moments.is_nan(), np.nan), block)


def _emit_difference(block: DifferenceBlock, context: _EmitterInputs) -> list[Tensor]:
    first, second = map(context.inputs.numbers, block.pairs.tolist())
    measures = concatenate([second - first, second / first][: 1 + block.has_ratios], axis=1)
    return _scaled(measures.replace(measures.apply("IsInf", dtype=bool), np.nan), block)


def _emit_codes(block: CodeBlock, context: _EmitterInputs) -> list[Tensor]:
    return [context.levels[column].cast(np.float32).reshape(-1, 1) for column in block.columns]


# Each returns matrices that hold its block's features, side by side.
_EMITTERS: dict[type[Block], Callable[[Any, _EmitterInputs], list[Tensor]]] = {
    NumberBlock: _emit_numbers,
    CategoryBlock: _emit_categories,
    TextBlock: _emit_text,
    CalendarBlock: _emit_calendar,
    CodeBlock: _emit_codes,
    DifferenceBlock: _emit_difference,
    PairBlock: _emit_pairs,
}
