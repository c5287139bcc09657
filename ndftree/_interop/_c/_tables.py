"""A model's numbers, as the arrays that the C templates read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core._layout import LEAF, NETWORK
from ..._input import Encoder
from ..._input._categories import Vocabulary
from ..._input._columns import EXACT_INTEGERS
from ..._soft._model import SoftView
from ..._utils._typing import Array
from ..._view import TreeView, starts

Tables = dict[str, Any]


def _joined(parts: Sequence[Any], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *(np.ravel(part).astype(dtype) for part in parts)])


def is_by_value(codes: Vocabulary) -> bool:
    """Whether a double can stand for each category. Otherwise its position does."""
    exact = (not isinstance(v, str) and abs(v or 0) <= EXACT_INTEGERS for v in codes.categories)
    return codes.contents != "text" and all(exact)


def encoder_tables(encoder: Encoder) -> tuple[Tables, list[str]]:
    """Also return the categories' texts."""
    numbers, n = encoder.numbers, len(encoder.kinds)
    scaler, all_codes = numbers.scaler, list(encoder.categories.values())
    knots = scaler.knots if scaler else {}
    keys = [
        [
            np.inf if category is None else category if is_by_value(codes) else level
            for level, category in enumerate(codes.categories)
        ]
        for codes in (block.vocabulary for block in all_codes)
    ]
    orders = [np.argsort(np.array(own, float)) for own in keys]
    ordered = list(zip(all_codes, orders, strict=True))
    features = [codes.features[[*order, -1]] for codes, order in ordered]
    pair_tables, pair_features = _pair_tables(encoder, orders)
    tables = {
        "origins": numbers.origins if numbers.origins.any() else np.zeros(n, int),
        "centres": scaler.centres if scaler else [],
        "factors": scaler.factors if scaler else [],
        "offsets": scaler.offsets if scaler else [],
        "limits": scaler.limits.T if scaler and scaler.limits is not None else [],
        "knot_starts": starts([knots[j].size if j in knots else 0 for j in range(n)]),
        "knots": _joined([knots[j].T for j in sorted(knots)], np.float64),
        "flagged": numbers.flagged,
        "category_columns": list(encoder.categories),
        "category_starts": starts(list(map(len, keys))),
        "category_keys": _joined([np.sort(np.array(own, float)) for own in keys], np.float64),
        "category_widths": [codes.features.shape[1] for codes in all_codes],
        "category_features": _joined(features + pair_features, np.float32),
        **pair_tables,
    }
    return tables, [
        str(block.vocabulary.categories[at]) for block, order in ordered for at in order
    ]


def _pair_tables(encoder: Encoder, orders: list[Array]) -> tuple[Tables, list[Array]]:
    """Also return each pair's features. C has each column's categories in one of `orders`."""
    new_rows = [np.append(np.argsort(order), len(order)) for order in orders]
    places = np.array(
        [[list(encoder.categories).index(j) for j in pair.columns] for pair in encoder.pairs], int
    ).reshape(-1, 2)
    keys, features = [], []
    for pair, (a, b) in zip(encoder.pairs, places, strict=True):
        firsts, seconds = np.divmod(pair.keys, len(new_rows[b]))
        own = new_rows[a][firsts] * len(new_rows[b]) + new_rows[b][seconds]
        keys.append(np.sort(own))
        features.append(pair.features[np.append(np.argsort(own), -1)])
    tables = {
        "pair_firsts": places[:, 0],
        "pair_seconds": places[:, 1],
        "pair_starts": starts(list(map(len, keys))),
        "pair_keys": _joined(keys, np.int64),
        "pair_widths": [own.shape[1] for own in features],
    }
    return tables, features


def _weight_tables(weights: Array) -> tuple[Tables, dict[str, int]]:
    """A compressed model's weights take half the room."""
    with np.errstate(over="ignore"):
        halves = weights.astype(np.float16)
    is_half = bool((halves == weights).all())
    return {"weights": halves.view(np.uint16) if is_half else weights}, {"HAS_HALVES": is_half}


def _leaf_tables(trees: Sequence[TreeView]) -> Tables:
    if trees[0].has_values:
        return {"leaf_values": np.concatenate([tree.leaf_table() for tree in trees])}
    vote_starts, classes, votes = zip(*(tree.leaf_votes() for tree in trees), strict=True)
    shares, share_of_vote = np.unique(np.concatenate(votes), return_inverse=True)
    return {
        "vote_starts": starts(np.concatenate(list(map(np.diff, vote_starts)))),
        "vote_classes": np.concatenate(classes),
        "vote_shares": share_of_vote,
        "shares": shares,
    }


def grown_tables(trees: Sequence[TreeView]) -> tuple[Tables, dict[str, int]]:
    """Also return the constants."""

    def joined(name: str) -> Array:
        return np.concatenate([tree.arrays[name] for tree in trees])

    kinds, widths = joined("kinds"), joined("network_widths").astype(np.int64)
    groups = np.select([kinds == LEAF, kinds == NETWORK], [0, 1], 2)
    places = np.choose(groups, [np.cumsum(groups == group) - 1 for group in range(3)])
    sizes = np.concatenate([tree.splits.n_parameters[tree.splits.is_network] for tree in trees])
    jumps = [(tree.right - np.arange(len(tree.right))).clip(0) for tree in trees]
    weights, constants = _weight_tables(joined("network_weights"))
    tables = {
        "roots": starts(list(map(len, jumps)))[:-1],
        "kinds": kinds,
        "jumps": np.concatenate(jumps),
        "places": places,
        "threshold_inputs": joined("threshold_inputs"),
        "thresholds": joined("thresholds"),
        "widths": widths,
        "input_starts": starts(widths[:, 0]),
        "inputs": joined("network_inputs"),
        "weight_starts": starts(sizes),
        **_leaf_tables(trees),
    }
    return tables | weights, constants | {
        "N_TREES": len(trees),
        "WIDTH": widths.max(initial=1),
        "LEAF_WIDTH": trees[0].width,
    }


def soft_tables(soft: SoftView) -> tuple[Tables, dict[str, int]]:
    forest = soft.forest
    n_trees, n_splits, n_read = forest.splits[..., :-1].shape
    weights, constants = _weight_tables(_joined([*forest.layers, forest.splits], np.float32))
    tables = {
        "inputs": forest.features,
        "means": forest.means,
        "widths": forest.widths,
        "indices": forest.indices,
        "leaves": forest.leaves,
    }
    return tables | weights, constants | {
        "N_TREES": n_trees,
        "N_LAYERS": len(forest.layers),
        "N_SPLITS": n_splits,
        "N_READ": n_read,
        "WIDTH": max(*forest.widths, n_read),
        "IS_HARD": soft.is_hard,
    }
