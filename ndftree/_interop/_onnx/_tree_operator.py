"""Finds leaves with ONNX's own operator for trees, which is far quicker than a general descent.

It has no room for a network, so every network is first run on every row, and becomes a feature. It
also adds in float32. So each tree is a target of its own, whose value is the number of its leaf.
"""

from collections.abc import Sequence

import numpy as np

from ..._core._layout import LEAF, NETWORK, THRESHOLD_MISSING_LEFT
from ..._utils._typing import Array
from ..._view import TreeView, starts
from ._graph import Graph, Tensor, concatenate
from ._networks import NetworkGroup

# In a general descent, one level of one tree takes as long as this many weights do here.
_WEIGHTS_PER_LEVEL = 10
# A node takes three times the room here, which only pays in many trees.
_LEAST_TREES, _MOST_NODES = 50, 2**20


class TreeOperator:
    """Finds the leaf that each row reaches in each tree."""

    def __init__(self, graph: Graph, trees: Sequence[TreeView], groups: list[NetworkGroup]) -> None:
        self.graph, self.trees, self.groups = graph, trees, groups
        self.n_features = trees[0].tree.n_features

    @staticmethod
    def suits(trees: Sequence[TreeView], groups: list[NetworkGroup]) -> bool:
        n_weights = sum(layer.size for group in groups for layer in group.layers)
        n_levels = sum(tree.tree.max_depth for tree in trees)
        n_nodes = sum(tree.tree.node_count for tree in trees)
        is_quicker = len(trees) >= _LEAST_TREES and n_weights < _WEIGHTS_PER_LEVEL * n_levels
        return is_quicker and n_nodes <= _MOST_NODES

    def leaves(self, block: Tensor) -> Tensor:
        """Return the leaves' numbers, with a row for each tree."""
        # A missing value goes right in the first copy, and left in the second.
        missing = block.is_nan()
        features = [block, block.replace(missing, -np.inf)]
        if self.groups:
            columns = block.replace(missing, 0).apply("Transpose")
            logits = concatenate([group.all_logits(columns) for group in self.groups])
            features.append(logits.apply("Neg").apply("Transpose"))
        found = concatenate(features, axis=1).apply(
            "TreeEnsembleRegressor", domain="ai.onnx.ml", **self._describe_trees()
        )
        firsts = starts([view.tree.n_leaves for view in self.trees])[:-1, None]
        return found.apply("Transpose").cast(np.int32) + firsts

    def _describe_trees(self) -> dict[str, object]:
        def joined(name: str) -> Array:
            return np.concatenate([view.arrays[name] for view in self.trees])

        kinds = joined("kinds")
        is_leaf, is_network = kinds == LEAF, kinds == NETWORK
        is_threshold = ~is_leaf & ~is_network
        inputs, values = np.zeros(len(kinds), int), np.zeros(len(kinds))
        inputs[is_threshold] = joined("threshold_inputs")
        values[is_threshold] = joined("thresholds")
        inputs[kinds == THRESHOLD_MISSING_LEFT] += self.n_features
        order = np.concatenate([np.empty(0, int), *(group.members for group in self.groups)])
        inputs[is_network] = 2 * self.n_features + np.argsort(order)

        sizes = [view.tree.node_count for view in self.trees]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        numbers = np.concatenate([np.arange(size) for size in sizes])
        rights = np.concatenate([view.right for view in self.trees])
        leaves = np.concatenate([np.arange(view.tree.n_leaves) for view in self.trees])
        arrays = {
            "nodes_treeids": owners,
            "nodes_nodeids": numbers,
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_featureids": inputs,
            "nodes_values": values,
            "nodes_truenodeids": np.where(is_leaf, 0, numbers + 1),
            "nodes_falsenodeids": np.where(is_leaf, 0, rights),
            "target_treeids": owners[is_leaf],
            "target_nodeids": numbers[is_leaf],
            "target_ids": owners[is_leaf],
            "target_weights": leaves.astype(float),
        }
        return {name: array.tolist() for name, array in arrays.items()} | {"n_targets": len(sizes)}
