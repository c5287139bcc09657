"""A single grown tree, whatever it predicts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._core._tree import Tree
from .._fit._grown._automatic import tree_defaults
from .._fit._grown._sampling import Draws, Sampler, sort_samples
from .._format._state import State, get, require
from .._utils._parameters import draw_seeds
from .._utils._progress import progress_bar
from .._utils._typing import Array, Seed, TableLike
from ._grown import GrownEstimator, paths_to
from ._table import INPUT_ATTRIBUTES, TrainingSet


class BaseTree(GrownEstimator):
    _fitted_attributes = (
        *INPUT_ATTRIBUTES,
        "tree_",
        "max_features_",
        "_draws",
        "_quantiles",
        "_doubt",
    )

    random_state: Seed
    verbose: int

    # Set only in a forest, where the seed also drew the tree's rows.
    _seed: int
    _draws: Draws | None

    def _fit(self, training: TrainingSet, n_threads: int) -> None:
        parameters = self._parameters_with(
            tree_defaults(training.source, training.targets), training
        )
        sampler = Sampler(sort_samples(training.targets, training.weights))
        job, seeds = self._make_job(parameters, training, sampler), draw_seeds(self.random_state, 1)
        with progress_bar("Growing a tree", 1, self.verbose) as report:
            # No row judges it, and `apply` should send its rows to the leaves that count them.
            trees = replace(job, out_of_fold=None).grow(seeds, n_threads, report)
        self._set_trees(self._finish_trees(trees, training, n_threads), parameters)
        self._keep_held_out_rows(training, job, sampler, seeds, n_threads)

    def _trees(self) -> list[Tree]:
        return [self.tree_]

    def _set_trees(self, trees: list[Tree], chosen: Mapping[str, Any]) -> None:
        (self.tree_,), self.max_features_ = trees, chosen["max_features"]
        self.tree_._columns = self._columns()

    def _chosen(self) -> dict[str, Any]:
        return self.get_params() | {"max_features": self.max_features_}

    def _export(self) -> State:
        return super()._export() | {"max_features": int(self.max_features_)}

    def _restore_trees(self, trees: list[Tree], state: State) -> None:
        require(len(trees) == 1, "it has several trees")
        self._set_trees(trees, {"max_features": get(state, "max_features", int)})

    def apply(self, X: TableLike) -> Array:
        """Return the number of the leaf that each row reaches."""
        return self._find_leaves(X)[:, 0]

    def decision_path(self, X: TableLike) -> sparse.csr_matrix:
        """Return a matrix of rows by nodes that marks the nodes which each row passes."""
        leaves = self.apply(X)
        return paths_to(self.tree_, leaves)

    def get_depth(self) -> int:
        """Return the number of splits on the longest path."""
        check_is_fitted(self)
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        check_is_fitted(self)
        return self.tree_.n_leaves
