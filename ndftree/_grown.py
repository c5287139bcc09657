"""What a grown tree and a grown forest share."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from ._base import TableClassifier, TrainingSet
from ._core import _predict
from ._core._source import FeatureSource
from ._core._tree import Tree
from ._core.grow._likelihood import Likelihood
from ._fit._automatic import measure_noise
from ._fit._growth import GROWTH_RULES, GrowthJob, Sampler, core_settings, count_inputs
from ._format._state import State, pack_trees, unpack_trees
from ._input import Columns, Encoder
from ._utils._parameters import Rules
from ._utils._typing import Array, TableLike
from ._view import ModelView, view_of


class GrownClassifier(TableClassifier):
    """A classifier that averages the leaves of greedily grown trees."""

    _rules: ClassVar[Rules] = {**TableClassifier._rules, **GROWTH_RULES}

    _family = "grown"
    max_features: Any
    topology: str

    @abstractmethod
    def _trees(self) -> list[Tree]: ...

    @abstractmethod
    def _adopt(self, trees: list[Tree], origin: Self) -> None:
        """Take trees that were made from another model's."""

    def _view(self) -> ModelView[Columns]:
        return ModelView(self, self._columns(), self.classes_, [self._trees()])

    def _with_trees(self, trees: list[Tree], encoder: Encoder | None = None) -> Self:
        """Return a new model like this one, but with other trees."""
        other = self._blank()._copy_inputs(self, encoder)
        other._adopt(trees, self)
        return other

    @abstractmethod
    def _automatic(self, n_features: int, noise: float) -> tuple[int, Any]:
        """Return what "auto" stands for as `max_features` and as `weight_price`."""

    def _choose_parameters(self, training: TrainingSet) -> dict[str, Any]:
        """Return the parameters, with a number of inputs and a price that suit the data."""
        source, parameters = training.source, self.get_params(deep=False)
        is_needed = "auto" in (parameters["max_features"], parameters["weight_price"])
        noise = measure_noise(source, training.labels) if is_needed else 0.0
        n_inputs, price = self._automatic(len(source.varying_features()), noise)
        parameters["max_features"] = count_inputs(self.max_features, source.n_features, n_inputs)
        if parameters["weight_price"] == "auto":
            parameters["weight_price"] = price
        return parameters

    def _make_job(
        self, parameters: dict[str, Any], training: TrainingSet, sampler: Sampler
    ) -> GrowthJob:
        settings = core_settings(parameters, len(training.labels))
        return GrowthJob(settings, training.source, Likelihood(len(self.classes_)), sampler)

    def _export(self) -> State:
        return super()._export() | {"trees": pack_trees(self._trees())}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        n_features = len(self._encoder.feature_columns)
        self._restore_trees(unpack_trees(state["trees"], n_features, len(self.classes_)), state)

    @abstractmethod
    def _restore_trees(self, trees: list[Tree], state: State) -> None: ...

    def _write_probabilities(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        _predict.predict_proba(self._trees(), source, out, n_threads)

    def _write_best(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        _predict.predict_best(self._trees(), source, out, n_threads)

    def _find_leaves(self, X: TableLike) -> Array:
        table, trees = self._read(X), self._trees()
        return self._fill_by_block(
            table,
            np.empty((table.shape[0], len(trees)), np.intp),
            lambda source, out, n_threads: _predict.apply(trees, source, out, n_threads),
        )

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the entropy that the splits removed.

        A network's gain is divided among its inputs by the squares of their standardised weights.
        The shares sum to 1, or are all 0 if no split gained anything.
        """
        gains = sum(tree.feature_gains() for tree in view_of(self).trees)
        by_column = np.bincount(self._encoder.feature_columns, gains)
        return by_column / (by_column.sum() or 1)


def paths_to(tree: Tree, leaves: Array) -> sparse.csr_matrix:
    """Return a matrix with a row for each leaf given, which marks the nodes on its path."""
    inner = np.flatnonzero(tree.children_left >= 0)
    parents = np.full(tree.node_count, -1)
    parents[inner + 1] = parents[tree.children_right[inner]] = inner
    starts = np.concatenate([[0], np.cumsum(tree.compute_node_depths()[leaves])])
    nodes = np.empty(starts[-1], np.intp)
    current, places = leaves, starts[1:] - 1
    while len(current):
        nodes[places] = current
        below_root = current > 0
        current, places = parents[current[below_root]], places[below_root] - 1
    return sparse.csr_matrix((np.ones_like(nodes), nodes, starts), (len(leaves), tree.node_count))
