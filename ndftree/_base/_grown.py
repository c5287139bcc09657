"""What grown trees and grown forests share, whatever they predict."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.grow._criterion import Criterion
from .._core.predict import _predict
from .._fit._grown._growth import GROWTH_RULES, GrowthJob, core_settings, count_inputs
from .._fit._grown._leaves import read_directions
from .._fit._grown._sampling import Sampler
from .._format._state import State, pack_trees, require, unpack_trees
from .._input import Columns, Encoder
from .._input._numbers import usual_range
from .._utils._parameters import Rules
from .._utils._typing import Array, TableLike
from .._view import ModelView, TreeView, view_of
from ._table import TableEstimator, TrainingSet


class GrownEstimator(TableEstimator):
    """An estimator that averages the leaves of greedily grown trees."""

    _rules: ClassVar[Rules] = {**TableEstimator._rules, **GROWTH_RULES}
    _family = "grown"
    _takes_several_outputs = True
    # Whether networks are tried less often where they keep losing. A lone tree needs every gain.
    _is_thrifty: ClassVar[bool] = False

    max_features: Any
    monotonic_cst: Any
    topology: str

    # A task fills in these two.

    @abstractmethod
    def _criterion(self, training: TrainingSet) -> Criterion: ...

    @property
    @abstractmethod
    def _has_values(self) -> bool:
        """Whether the leaves hold values, and not classes."""

    # A tree or a forest fills in these four.

    @abstractmethod
    def _trees(self) -> list[Tree]: ...

    @abstractmethod
    def _set_trees(self, trees: list[Tree], chosen: Mapping[str, Any]) -> None:
        """Take trees that it did not grow. `chosen` has what "auto" stood for in their growth."""

    @abstractmethod
    def _chosen(self) -> dict[str, Any]: ...

    @abstractmethod
    def _restore_trees(self, trees: list[Tree], state: State) -> None: ...

    def _view(self) -> ModelView[Columns]:
        return ModelView(self, self._columns(), getattr(self, "classes_", None), [self._trees()])

    def _with_trees(self, trees: list[Tree], encoder: Encoder | None = None) -> Self:
        """Return a new model like this one, but with other trees."""
        other = self._blank()._copy_inputs(self, encoder)
        other._set_trees(trees, self._chosen())
        return other

    def _parameters_with(
        self, automatic: Mapping[str, Any], training: TrainingSet
    ) -> dict[str, Any]:
        """Return the parameters, with `automatic` in the place of "auto", and inputs counted."""
        parameters = self.get_params(deep=False)
        parameters |= {name: own for name, own in automatic.items() if parameters[name] == "auto"}
        n_features = training.source.n_features
        n_inputs = count_inputs(self.max_features, n_features, automatic["max_features"])
        return parameters | {"max_features": n_inputs}

    def _directions(self, monotonic_cst: Any) -> Array | None:
        directions = read_directions(monotonic_cst, self._columns())
        if directions is not None and (self.n_outputs_ > 1 or self._width > 2):
            raise ValueError("monotonic_cst needs one output, with numbers or with two classes.")
        return directions

    def _make_job(
        self, parameters: dict[str, Any], training: TrainingSet, sampler: Sampler
    ) -> GrowthJob:
        settings = core_settings(
            parameters, len(training.targets), 1, self._has_values, self._is_thrifty
        )
        spans = np.ptp(usual_range(training.targets), axis=0) if self._has_values else None
        directions = (
            self._directions(self.monotonic_cst) if self._width > 1 or self._has_values else None
        )
        criterion, cross_fitter = self._criterion(training), training.cross_fitter
        out_of_fold = cross_fitter.out_of_fold if cross_fitter.learned else None
        return GrowthJob(
            settings, training.source, criterion, sampler, directions, spans, out_of_fold
        )

    def _finish_trees(self, trees: list[Tree], training: TrainingSet, n_threads: int) -> list[Tree]:
        """A task may adjust new trees together."""
        return trees

    def _keep_held_out_rows(
        self,
        training: TrainingSet,
        job: GrowthJob,
        sampler: Sampler,
        seeds: list[int],
        n_threads: int,
    ) -> None:
        """A task may keep more than the trees, once those have grown from these seeds."""

    def _export(self) -> State:
        return super()._export() | {"trees": pack_trees(self._trees())}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        trees = unpack_trees(state["trees"], len(self._encoder.feature_columns), self._width)
        require(TreeView(trees[0]).has_values == self._has_values, "its leaves are of another kind")
        self._restore_trees(trees, state)

    def _write_outputs(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        _predict.predict_mean(self._trees(), source, out, n_threads)

    def _find_leaves(self, X: TableLike) -> Array:
        table, trees = self._read(X), self._trees()
        return self._fill_by_block(
            table,
            np.empty((table.shape[0], len(trees)), np.intp),
            lambda source, out, n_threads: _predict.apply(trees, source, out, n_threads),
        )

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the impurity that the splits removed.

        A network's gain is divided among its inputs by the squares of their standardised weights.
        The shares sum to 1, or are all 0 if no split gained anything.
        """
        return view_of(self).column_importances()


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
