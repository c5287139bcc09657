"""The members and the link as C, with an emitter for each kind.

In a member's templates and tables, $ starts the names that are that member's alone. Its templates
define `$_score`, which writes its scores over zeros. A link's emitter also returns its *steps*: the
functions that change the votes, one after another.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core._layout import LEAF, NETWORK
from ..._core.joint._scorer import EMBEDDING_WIDTH, WAVES_SHAPE
from ..._format._state import pack_trees
from ..._model import (
    Calibration,
    Exp,
    Identity,
    Logistic,
    MeanOfTrees,
    SoftForest,
    Softmax,
    SumOfSoftTrees,
    SumOfTrees,
    TreeMember,
)
from ..._model._soft_sum import N_MIXES
from ..._utils._typing import Array
from ..._view import TreeView, starts
from ._literals import Code, Tables, joined_as


def _weight_tables(weights: Array) -> tuple[Tables, dict[str, int]]:
    """Return the weights' table and constant. A compressed model's weights take half the room."""
    with np.errstate(over="ignore"):
        halves = weights.astype(np.float16)
    is_half = bool((halves == weights).all())
    return {"weights": halves.view(np.uint16) if is_half else weights}, {"HAS_HALVES": is_half}


def _leaf_tables(trees: list[TreeView]) -> Tables:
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


def _emit_trees(member: TreeMember, combine: str, more_tables: Tables) -> Code:
    """Return a member of trees. The template `combine` makes scores of the trees' sum."""
    trees, joined = list(map(TreeView, member.trees)), pack_trees(member.trees)
    kinds, widths = joined["kinds"], joined["network_widths"].astype(np.int64)
    groups = np.select([kinds == LEAF, kinds == NETWORK], [0, 1], 2)
    places = np.choose(groups, [np.cumsum(groups == group) - 1 for group in range(3)])
    sizes = np.concatenate([tree.splits.n_parameters[tree.splits.is_network] for tree in trees])
    jumps = [(tree.right - np.arange(len(tree.right))).clip(0) for tree in trees]
    weights, constants = _weight_tables(joined["network_weights"])
    tables = {
        "roots": starts(list(map(len, jumps)))[:-1],
        "kinds": kinds,
        "jumps": np.concatenate(jumps),
        "places": places,
        "threshold_inputs": joined["threshold_inputs"],
        "thresholds": joined["thresholds"],
        "widths": widths,
        "input_starts": starts(widths[:, 0]),
        "inputs": joined["network_inputs"],
        "weight_starts": starts(sizes),
        **_leaf_tables(trees),
    }
    constants |= {"N_TREES": len(trees), "WIDTH": widths.max(initial=1)}
    leaves = "value_leaves" if trees[0].has_values else "class_leaves"
    templates = ["weights", leaves, "grown", combine]
    return Code(templates, tables | weights | more_tables, constants)


def _emit_soft_forest(forest: SoftForest) -> Code:
    n_trees, n_splits, n_read = forest.splits[..., :-1].shape
    weights, constants = _weight_tables(joined_as([*forest.layers, forest.splits], np.float32))
    tables = {
        "inputs": forest.features,
        "means": forest.means,
        "widths": forest.widths,
        "indices": forest.indices,
        "leaves": forest.leaves,
    }
    constants |= {
        "N_TREES": n_trees,
        "N_LAYERS": len(forest.layers),
        "N_SPLITS": n_splits,
        "N_READ": n_read,
        "WIDTH": max(*forest.widths, n_read),
        "IS_HARD": forest.is_hard,
    }
    return Code(["weights", "soft"], tables | weights, constants)


def _emit_soft_sum(member: SumOfSoftTrees) -> Code:
    bags, first = member.bags, member.bags[0]
    shapes = {(*map(len, bag.layers), *bag.splits.shape[:2]) for bag in bags}
    if len(shapes) > 1:
        raise ValueError("The model cannot be exported to C, since its bags' shapes differ.")
    n_trees, n_splits = first.splits.shape[:2]
    weights, constants = _weight_tables(joined_as([bag.weights for bag in bags], np.float32))
    tables = {
        "weight_starts": starts([len(bag.weights) for bag in bags]),
        "number_starts": starts([len(bag.numbers) for bag in bags]),
        "numbers": joined_as([bag.numbers for bag in bags], np.int64),
        "centres": joined_as([bag.centres for bag in bags], np.float32),
        "factors": joined_as([bag.factors for bag in bags], np.float32),
        "n_waved": [len(bag.waves) for bag in bags],
        "code_starts": starts([len(bag.codes) for bag in bags]),
        "codes": joined_as([bag.codes for bag in bags], np.int64),
        "n_levels": joined_as([bag.n_levels for bag in bags], np.int64),
        "n_inputs": [len(bag.gains) for bag in bags],
        "widths": list(map(len, first.layers)),
        "bag_unit": [member.unit / len(bags)],
        "baseline": member.baseline,
    }
    constants |= {
        "N_BAGS": len(bags),
        "N_LAYERS": len(first.layers),
        "N_TREES": n_trees,
        "N_SPLITS": n_splits,
        "N_LEAVES": n_trees * (n_splits + 1),
        "WIDTH": max([len(bag.gains) for bag in bags] + list(map(len, first.layers))),
        "N_WAVES": WAVES_SHAPE[1],
        "N_MIXES": N_MIXES,
        "EMBEDDING_WIDTH": EMBEDDING_WIDTH,
    }
    return Code(["weights", "soft_sum"], tables | weights, constants)


def _emit_calibration(link: Calibration) -> tuple[Code, list[str]]:
    code = Code()
    if link.power != 1:
        code.templates.append("sharpen")
        code.tables["power"] = [link.power]
    if link.doubt:
        code.templates.append("doubt")
        code.tables.update(doubt_chance=[link.doubt.chance], doubt_shares=link.doubt.shares)
    return code, code.templates


MEMBER_EMITTERS: dict[type, Callable[[Any], Code]] = {
    MeanOfTrees: lambda member: _emit_trees(member, "mean", {}),
    SumOfTrees: lambda member: _emit_trees(member, "sum", {"baseline": member.baseline}),
    SoftForest: _emit_soft_forest,
    SumOfSoftTrees: _emit_soft_sum,
}
LINK_EMITTERS: dict[type, Callable[[Any], tuple[Code, list[str]]]] = {
    Identity: lambda link: (Code(), []),
    Exp: lambda link: (Code(["exponential", "exp"]), ["exp"]),
    # Its one score is the last vote, and the first stays 0.
    Logistic: lambda link: (Code(["exponential", "softmax"]), ["softmax"]),
    Softmax: lambda link: (Code(["exponential", "softmax"]), ["softmax"]),
    Calibration: _emit_calibration,
}
