"""The encoder as operators. They round as the library does, since thresholds lie on the result."""

from collections.abc import Iterator

import numpy as np

from ..._input import Columns, Kind
from ..._input._blocks import NumberBlock
from ..._utils._typing import Array
from ._categories import find_numbers, find_texts, read_numbers
from ._graph import Tensor, concatenate
from ._inputs import Inputs, holds_text


def encode(inputs: Inputs, columns: Columns, is_lenient: bool = False) -> Tensor:
    """Return a row of float32 features for each row."""
    parts = [
        *_encode_numbers(inputs, columns.encoder.numbers),
        *_encode_categories(inputs, columns, is_lenient),
    ]
    order = np.argsort(np.concatenate([places for places, _ in parts]))
    return _in_order([features for _, features in parts], order)


def _in_order(parts: list[Tensor], order: Array) -> Tensor:
    joined = concatenate(parts, axis=1)
    return joined if (order == np.arange(len(order))).all() else joined.take(order, axis=1)


def _without_infinity(values: Tensor) -> Tensor:
    """ONNX has no assertion. An impossible shape stops any runtime, which then names the node."""
    infinities = values.apply("IsInf", dtype=bool).nonzero().size()
    shape = values.apply("Shape", dtype=np.int64) + infinities
    name = f"An input contains infinity or a value too large ({values.name})"
    return values.apply("Reshape", shape, allowzero=1, name=name)


def _encode_numbers(inputs: Inputs, encoder: NumberBlock) -> Iterator[tuple[Array, Tensor]]:
    """Yield the numbers of some features, and their values."""
    own = np.flatnonzero(encoder.kinds != Kind.CATEGORY)
    if not len(own):
        return
    values, scaler = inputs.numbers(own.tolist()), encoder.scaler
    if encoder.origins.any():
        values -= encoder.origins[own]
    if scaler is None:
        yield own, _without_infinity(values.cast(np.float32))
        return
    values = _without_infinity(values)
    if len(encoder.flagged):
        flags = values.take(np.searchsorted(own, encoder.flagged), axis=1).is_nan()
        yield len(encoder.kinds) + np.arange(len(encoder.flagged)), flags.cast(np.float32)
    parts, order = [values], np.arange(len(own))
    for place in np.flatnonzero(np.isin(own, list(scaler.knots))):
        order[place] = len(own) + len(parts) - 1
        parts.append(_close_gaps(values.take([place], axis=1), *scaler.knots[own[place]]))
    scaled = (_in_order(parts, order) - scaler.centres[own]) * scaler.factors[own]
    features = _compress_tails(scaled.cast(np.float32)) - scaler.offsets[own]
    if scaler.limits is not None:
        lows, highs = scaler.limits[:, own]
        features = features.replace(features < lows, lows).replace(features > highs, highs)
    yield own, features


def _close_gaps(column: Tensor, ends: Array, moved: Array) -> Tensor:
    inside = column.clip(ends[0], ends[-1])
    # Of equal ends only the last is ever chosen.
    slopes = np.append(np.diff(moved) / np.where(np.diff(ends) > 0, np.diff(ends), 1), 0)
    piece = (inside >= ends).cast(np.int64).apply("ReduceSum", [1]) - 1
    slope, start, offset = (column.like(own).take(piece) for own in (slopes, ends, moved))
    return slope * (inside - start) + offset + (column - inside)


def _compress_tails(scaled: Tensor) -> Tensor:
    """Beyond 1, the size m * 2^e becomes m + e. The library reads both from the float's bits."""
    size = scaled.apply("Abs")
    wide = size.cast(np.float64).clip(1, 2.0**128)
    # The margin is above the logarithm's error, and below the spacing of float32.
    exponent = (wide.apply("Log") / np.log(2) + 1e-9).apply("Floor")
    tail = (wide / wide.like(2).apply("Pow", exponent) + exponent).cast(np.float32)
    return scaled.replace(size > 1, tail * scaled.apply("Sign"))


def _encode_categories(
    inputs: Inputs, columns: Columns, is_lenient: bool
) -> Iterator[tuple[Array, Tensor]]:
    encoder, titles, rows = columns.encoder, columns.titles, {}
    for j, block in encoder.categories.items():
        cells, codes = inputs.cells(j), block.vocabulary
        if holds_text(codes) and cells.dtype == object:
            rows[j] = find_texts(cells, codes, titles[j], is_lenient)
        else:
            rows[j] = find_numbers(cells, _without_infinity(read_numbers(cells)), codes)
    tables = [(codes.features, rows[j]) for j, codes in encoder.categories.items()]
    for pair in encoder.pairs:
        first, second = pair.columns
        keys = rows[first] * len(encoder.categories[second].features) + rows[second]
        places = {key: place for place, key in enumerate(pair.keys.tolist())}
        tables.append((pair.features, keys.look_up(places, len(places))))
    for (_, features), (table, found) in zip(encoder.level_blocks(), tables, strict=True):
        yield features, found.graph.constant(table).take(found)
