"""A single grown tree, whatever it predicts."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._core._tree import Tree
from .._fit._grown._growth import GROWTH_RULES
from .._fit._grown._tree import TreeLearner
from .._format._state import State, require
from .._model import Growth, MeanOfTrees, Model
from .._utils._parameters import RUN_RULES, Rules, one_of
from .._utils._typing import Array, TableLike
from .._view import TreeView
from ._table import TableEstimator, read_rows

TREE_RULES: Rules = {**RUN_RULES, **GROWTH_RULES}
CRITERIA = [one_of("squared_error", "poisson")]


class BaseTree(TableEstimator):
    _learner_type = TreeLearner

    def _set_model(self, model: Model) -> None:
        trees = model.only(MeanOfTrees).trees
        require(len(trees) == 1, "it has several trees")
        trees[0]._columns = model.columns  # for the tree's `apply`
        self._model = model

    def _export(self) -> State:
        """Pack the model without a forest's record of the rows, which is as long as the table."""
        (growth,) = self._model.only(MeanOfTrees).growths
        brief = Growth({"max_features": int(self.max_features_)}, growth.seed)
        return replace(self._model, members=[MeanOfTrees([self.tree_], [brief])]).pack()

    @property
    def tree_(self) -> Tree:
        return self._get_model().only(MeanOfTrees).trees[0]

    @property
    def max_features_(self) -> int:
        return self._get_model().only(MeanOfTrees).growths[0].parameters["max_features"]

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the impurity that the splits removed.

        A network's gain is divided among its inputs by the squares of their standardised weights.
        The shares sum to 1, or are all 0 if no split gained anything.
        """
        return self._get_model().column_importances()

    def apply(self, X: TableLike) -> Array:
        """Return the number of the leaf that each row reaches."""
        return self._get_model().find_leaves(read_rows(self, X), self._count_threads())[:, 0]

    def decision_path(self, X: TableLike) -> sparse.csr_matrix:
        """Return a matrix of rows by nodes that marks the nodes which each row passes."""
        return paths_to(self.tree_, self.apply(X))

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves


def paths_to(tree: Tree, leaves: Array) -> sparse.csr_matrix:
    """Return a matrix with a row for each leaf given, which marks the nodes on its path."""
    parents = TreeView(tree).parents
    starts = np.concatenate([[0], np.cumsum(tree.compute_node_depths()[leaves])])
    nodes = np.empty(starts[-1], np.intp)
    current, places = leaves, starts[1:] - 1
    while len(current):
        nodes[places] = current
        below_root = current > 0
        current, places = parents[current[below_root]], places[below_root] - 1
    return sparse.csr_matrix((np.ones_like(nodes), nodes, starts), (len(leaves), tree.node_count))
