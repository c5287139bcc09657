"""Adds up the leaves that rows reach in grown trees.

Where networks are many, every pair of a tree and a row goes down one level at a time.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._core._layout import LEAF, NETWORK, THRESHOLD_MISSING_LEFT
from ..._format._state import pack_trees
from ..._model import TreeMember
from ..._utils._typing import Array
from ..._view import TreeView, starts
from ._blocks import map_blocks, rows_per_block
from ._graph import Graph, Tensor, concatenate, count_to
from ._networks import NetworkGroup, group_networks
from ._tree_operator import TreeOperator

_USUAL_CELLS_OF_OPERATOR, _CELLS_PER_NETWORK = 128, 8


def sum_of_trees(features: Tensor, member: TreeMember) -> Tensor:
    """Return a row of doubles for each row of features."""
    trees = list(map(TreeView, member.trees))
    groups, graph = group_networks(trees), features.graph
    n_features, width = trees[0].tree.n_features, trees[0].width
    finder: TreeOperator | _Descent
    if TreeOperator.suits(trees, groups):
        finder = TreeOperator(graph, trees, groups)
        n_networks = sum(len(group.members) for group in groups)
        cells = len(trees) * width + 2 * n_features + _CELLS_PER_NETWORK * n_networks
        most_rows = rows_per_block(_USUAL_CELLS_OF_OPERATOR, cells)
    else:
        finder = _Descent(graph, trees, groups)
        widest = max([width, *(layer[0].size for group in groups for layer in group.layers)])
        most_rows = rows_per_block(len(trees), len(trees) * widest + 3 * n_features)
    add_leaves = _add_values if trees[0].has_values else _add_votes
    return map_blocks(features, most_rows, lambda block: add_leaves(finder.leaves(block), trees))


class _Descent:
    """Finds the leaf that each row reaches in each tree.

    Nodes are renumbered as leaves, thresholds, and then each group of networks, so a node's number
    tells its kind. A leaf is its own child, and waits for the deeper paths.
    """

    def __init__(self, graph: Graph, trees: Sequence[TreeView], groups: list[NetworkGroup]) -> None:
        joined = pack_trees([view.tree for view in trees])
        self.graph, self.groups = graph, groups
        self.n_features = trees[0].tree.n_features
        self.depth = max(int(tree.depths.max()) for tree in trees)

        kinds, firsts = joined["kinds"], starts([len(tree.right) for tree in trees])[:-1]
        leaves, networks = np.flatnonzero(kinds == LEAF), np.flatnonzero(kinds == NETWORK)
        thresholds = np.flatnonzero((kinds != LEAF) & (kinds != NETWORK))
        runs = [leaves, thresholds, *(networks[group.members] for group in self.groups)]
        self.n_leaves, *self.group_starts = starts(list(map(len, runs)))[1:].tolist()
        order = np.concatenate(runs)
        numbers, splits = np.argsort(order), order[len(leaves) :]
        rights = np.concatenate([tree.right + at for tree, at in zip(trees, firsts, strict=True)])

        self.roots = graph.constant(numbers[firsts, None], np.int32)
        # A node's right child, and then its left. The file need not hold the leaves' entries.
        loops = (count_to(graph.constant([2 * len(leaves)], np.int64)) / 2).cast(np.int32)
        children = numbers[np.column_stack([rights[splits], splits + 1])].ravel()
        self.children = concatenate([loops, loops.like(children)])

        def by_node(values: Array, dtype: type) -> Tensor:
            padding = [len(leaves), len(networks)]
            if not len(values):
                values, padding = np.zeros(1), [len(kinds) - 1, 0]
            return graph.constant(values, dtype).apply("Pad", padding)

        copies = np.where(kinds[thresholds] == THRESHOLD_MISSING_LEFT, 2, 1)
        self.inputs = by_node(joined["threshold_inputs"] + copies * self.n_features, np.int32)
        self.thresholds = by_node(joined["thresholds"], np.float32)

    def leaves(self, block: Tensor) -> Tensor:
        """Return the leaves' numbers, with a row for each tree."""
        # Three copies, in which a missing value is 0 for a network, goes right, and goes left.
        missing = block.is_nan()
        copies = [block.replace(missing, 0), block, block.replace(missing, -np.inf)]
        features = concatenate(copies, axis=1).reshape(-1)
        row_starts = count_to(block.size()).cast(np.int32) * (3 * self.n_features)
        shape = concatenate([self.roots.size(), block.size()])
        roots, offsets = (
            part.apply("Expand", shape).reshape(-1) for part in (self.roots, row_starts)
        )

        def step(nodes: Tensor) -> tuple[Tensor, Tensor]:
            go_left = features[self.inputs[nodes] + offsets] <= self.thresholds[nodes]
            choices = nodes + nodes + go_left.cast(np.int32)
            if self.groups:
                run = partial(self._run_networks, nodes, features, offsets, choices)
                choices = self.graph.choose(nodes.max() >= self.group_starts[0], run, choices)
            nodes = self.children[choices]
            return nodes.max() >= self.n_leaves, nodes

        return self.graph.repeat(roots, self.depth, step).apply("Reshape", shape)

    def _run_networks(
        self, nodes: Tensor, features: Tensor, offsets: Tensor, choices: Tensor
    ) -> Tensor:
        """Correct the choices of the pairs that are at a network."""
        pairs = (nodes >= self.group_starts[0]).nonzero()
        nodes, offsets = nodes[pairs], offsets[pairs]

        def run(group: NetworkGroup, first: int, chosen: Tensor, so_far: Tensor) -> Tensor:
            go_left = group.go_left(nodes[chosen] - first, features, offsets[chosen])
            return so_far.apply("ScatterElements", chosen, go_left.cast(np.int32))

        go_left = nodes * 0
        for group, first in zip(self.groups, self.group_starts, strict=False):
            chosen = ((nodes >= first) & (nodes < first + len(group.members))).nonzero()
            go_left = self.graph.choose(
                chosen.size() > 0, partial(run, group, first, chosen, go_left), go_left
            )
        return choices.apply("ScatterElements", pairs, nodes + nodes + go_left)


def _add_values(leaves: Tensor, trees: Sequence[TreeView]) -> Tensor:
    table = np.concatenate([tree.leaf_table() for tree in trees])
    if table.shape[1] > 1:
        return leaves.graph.constant(table, np.float64).take(leaves).ordered_sum()
    # Gather copies each element by a call of its own.
    values = leaves.graph.constant(table[:, 0], np.float64)[leaves.reshape(-1)]
    return values.reshape(len(trees), -1, 1).ordered_sum()


def _add_votes(leaves: Tensor, trees: Sequence[TreeView]) -> Tensor:
    """Add up the leaves' votes. A leaf lists only its own classes, which keeps the file small."""
    graph, width, n_rows = leaves.graph, trees[0].width, leaves.size(1)
    vote_starts, classes, votes = zip(*(tree.leaf_votes() for tree in trees), strict=True)
    all_sizes = graph.constant(np.concatenate(list(map(np.diff, vote_starts))), np.int64)
    shares, share_of_vote = np.unique(np.concatenate(votes), return_inverse=True)

    def zeros(length: Tensor, dtype: type) -> Tensor:
        return graph.constant(0, dtype).apply("Expand", length)

    # List the votes of all the pairs, each with the number of its pair.
    leaves = leaves.reshape(-1)
    sizes = all_sizes[leaves]
    ends = sizes.apply("CumSum", 0)
    n_votes = ends.take([-1])
    marks = zeros(n_votes + 1, np.int64)
    marks = marks.apply("ScatterElements", ends, sizes * 0 + 1, reduction="add")
    pairs = marks.apply("CumSum", 0).apply("Slice", [0], n_votes)
    entries = (all_sizes.apply("CumSum", 0)[leaves] - ends)[pairs] + count_to(n_votes)

    cells = pairs.apply("Mod", n_rows) * width + pairs.like(np.concatenate(classes))[entries]
    amounts = graph.constant(shares, np.float64)[graph.constant(share_of_vote, np.int32)[entries]]
    sums = zeros(n_rows * width, np.float64)
    return sums.apply("ScatterElements", cells, amounts, reduction="add").reshape(-1, width)
