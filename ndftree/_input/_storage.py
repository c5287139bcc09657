"""An encoder as plain data."""

import numpy as np

from .._format._state import State, get, get_array, require
from ._categories import CategoryCodes, CategoryPair
from ._columns import Kind
from ._encoder import Encoder
from ._scaling import Scaler


def pack_encoder(encoder: Encoder) -> State:
    scaler = encoder.scaler
    state: State = {
        "kinds": encoder.kinds,
        "origins": encoder.origins,
        "flagged": encoder.flagged.astype(np.int32),
        "scaler": scaler
        and {
            "centres": scaler.centres,
            "factors": scaler.factors,
            "offsets": scaler.offsets,
            "gaps": [{"column": column, "knots": knots} for column, knots in scaler.knots.items()],
        },
        "categories": [
            {"values": codes.categories, "features": codes.features, "contents": codes.contents}
            for codes in encoder.categories.values()
        ],
    }
    if encoder.counted or encoder.pairs:
        state |= {"counted": list(encoder.counted), "n_counted": encoder.n_counted}
    pairs = [vars(pair) | {"columns": list(pair.columns)} for pair in encoder.pairs]
    return state | {"pairs": pairs} if pairs else state


def unpack_encoder(state: State) -> Encoder:
    kinds = get_array(state, "kinds", np.uint8, None)
    require(len(kinds) and kinds.max() <= max(Kind), "its columns' kinds are invalid")
    flagged = get_array(state, "flagged", np.int32, None).astype(np.intp)
    require((np.diff([-1, *flagged, len(kinds)]) > 0).all(), "a flag's column is out of range")
    categorical = np.flatnonzero(kinds == Kind.CATEGORY).tolist()
    codes = list(map(_unpack_categories, get(state, "categories", list)))
    require(len(codes) == len(categorical), "it has the wrong number of categorical columns")
    scaler = None if state["scaler"] is None else _unpack_scaler(state["scaler"], len(kinds))
    require(scaler or not (kinds.any() or len(flagged)), "it lacks its scaling")
    origins = get_array(state, "origins", np.float64, len(kinds))
    categories = dict(zip(categorical, codes, strict=True))
    pairs = tuple(_unpack_pair(pair, categorical) for pair in state.get("pairs", []))
    counted = tuple(map(int, state.get("counted", [])))
    n_counted = get(state, "n_counted", int) if counted or pairs else 1
    require(set(counted) <= set(categorical) and 0 < n_counted < 2**31, "its counts are invalid")
    return Encoder(kinds, origins, scaler, flagged, categories, pairs, counted, n_counted)


def _unpack_pair(state: State, categorical: list[int]) -> CategoryPair:
    first, second = map(int, get(state, "columns", list))
    keys = get_array(state, "keys", np.int64, None)
    features = get_array(state, "features", np.float32, len(keys) + 1, None)
    require({first, second} <= set(categorical), "a pair's columns hold no categories")
    require(len(keys) and features.size and (keys[1:] > keys[:-1]).all(), "a pair is invalid")
    return CategoryPair((first, second), keys, features)


def _unpack_scaler(state: State, n_columns: int) -> Scaler:
    knots = {}
    for gap in get(state, "gaps", list):
        column, ends = get(gap, "column", int), get_array(gap, "knots", np.float64, 2, None)
        require(0 <= column < n_columns, "a gap's column is out of range")
        require(ends.size and (ends[:, 1:] >= ends[:, :-1]).all(), "a gap's knots are not in order")
        knots[column] = ends
    factors = get_array(state, "factors", np.float64, n_columns)
    require(factors.min() > 0, "a column's factor is not positive")
    centres = get_array(state, "centres", np.float64, n_columns)
    return Scaler(centres, factors, get_array(state, "offsets", np.float32, n_columns), knots)


def _unpack_categories(state: State) -> CategoryCodes:
    values = list(get(state, "values", list))
    require(all(type(value) in (str, int, float) for value in values), "a category is invalid")
    features = get_array(state, "features", np.float32, len(values) + 1, None)
    require(features.size and len(set(values)) == len(values), "its categories are invalid")
    require(state["contents"] in (None, "text", "numbers"), "its categories are invalid")
    return CategoryCodes(values, features, state["contents"])
