"""A model's trees, as the arrays that the C templates read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core._layout import LEAF, NETWORK
from ..._model._soft import SoftView
from ..._utils._typing import Array
from ..._view import TreeView, starts

Tables = dict[str, Any]


def joined_as(parts: Sequence[Any], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *(np.ravel(part).astype(dtype) for part in parts)])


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
    weights, constants = _weight_tables(joined_as([*forest.layers, forest.splits], np.float32))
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
