"""A forest of grown trees, whatever it predicts."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._fit import TrainingSet
from .._fit._grown._forest import ForestLearner, tree_parameters
from .._format._state import State, get_array
from .._input._targets import read_weights
from .._model import Growth, MeanOfTrees, Model
from .._model._links import plain_link
from .._utils._parameters import (
    BOOLEAN,
    CALLABLE,
    FRACTION,
    N_TREES,
    NONE,
    Rules,
    integer,
    number,
    one_of,
)
from .._utils._typing import Array, TableLike
from .._utils._warnings import warn_caller
from .._view import starts
from ._callbacks import with_callbacks
from ._table import TableEstimator, learner_of, read_rows
from ._tree import TREE_RULES, BaseTree, paths_to

FOREST_RULES: Rules = {
    **TREE_RULES,
    "n_estimators": [N_TREES],
    "min_samples_split": [one_of("auto"), integer(2), FRACTION],
    "leaf_smoothing": [one_of("auto"), number(0)],
    "bootstrap": [one_of("auto"), BOOLEAN],
    "max_samples": [NONE, integer(1), FRACTION],
    "oob_score": [BOOLEAN, CALLABLE],
    "warm_start": [BOOLEAN],
}


class BaseForest(TableEstimator):
    """Users may change `estimators_`, as they do in scikit-learn, and the model then follows."""

    _learner_type = ForestLearner
    _tree_type: ClassVar[type[BaseTree]]
    _fitted_attributes = ("_model", "_tree_models", "estimators_", "oob_score_")

    oob_score: Any
    warm_start: bool

    estimators_: list[Any]
    oob_score_: Any
    # Those of `estimators_`, as they were when `_model` was set.
    _tree_models: list[Model]

    @abstractmethod
    def _default_score(self, truth: Array, predicted: Array) -> float: ...

    @with_callbacks
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        learner, n_threads, earlier = learner_of(self), self._count_threads(), None
        if self.warm_start and getattr(self, "estimators_", None):
            earlier, table = self._get_model(), read_rows(self, X)
            # Numbers are held to the training range, which must now cover the new rows too.
            new_rows = table.take(np.flatnonzero(read_weights(sample_weight, table.shape[0])))
            earlier = replace(earlier, encoder=earlier.encoder.widened(new_rows))
            training = learner.read_for(earlier, table, y, sample_weight, n_threads)
        else:
            training = learner.read(X, y, sample_weight, n_threads)
        with self._refitting(X, y, sample_weight):
            self._set_model(learner.fit(training, n_threads, earlier))
            self.__dict__.pop("oob_score_", None)
            if self.oob_score:
                self.oob_score_ = self._score_out_of_bag(training)
        return self

    def _score_out_of_bag(self, training: TrainingSet) -> Any:
        scores, is_weighted = self._out_of_bag_scores(), training.positions >= 0
        is_scored = is_weighted & ~np.isnan(scores[:, 0])
        if n_missed := np.count_nonzero(is_weighted & ~is_scored):
            warn_caller(
                f"{n_missed} rows were in every tree's sample, and are left out of oob_score_. "
                "More trees would cover them."
            )
        if not is_scored.any():
            return math.nan
        scorer = self.oob_score if callable(self.oob_score) else self._default_score
        decode = training.task.decode
        score = scorer(decode(training.all_targets[is_scored]), decode(scores[is_scored]))
        if np.asarray(score).dtype.kind not in "biuf":
            raise ValueError(f"oob_score must return numbers, not {score!r:.40}.")
        return score

    def _out_of_bag_scores(self) -> Array:
        if self._fitted.out_of_bag is None:
            raise AttributeError("Out-of-bag predictions are kept only by a fit with oob_score.")
        return self._fitted.out_of_bag

    def _set_model(self, model: Model) -> None:
        """Also make each tree an estimator that takes the same input as the forest."""
        member, link = model.only(MeanOfTrees), plain_link(model.task)
        # A warm start keeps the earlier estimators, unless it has widened their encoder.
        kept = {
            estimator.tree_: estimator
            for estimator in getattr(self, "estimators_", [])
            if estimator._model.encoder is model.encoder
        }
        self._model, self.estimators_ = model, []
        for tree, growth in zip(member.trees, member.growths, strict=True):
            if (estimator := kept.get(tree)) is None:
                estimator = self._tree_type(**{**growth.parameters, "random_state": growth.seed})
                alone = [MeanOfTrees([tree], [growth])]
                estimator._set_model(Model(model.encoder, alone, link, model.task, model.names))
            self.estimators_.append(estimator)
        self._tree_models = [estimator._model for estimator in self.estimators_]

    def _get_model(self) -> Model:
        model, tree_models = self._fitted, [estimator._model for estimator in self.estimators_]
        if tree_models != self._tree_models:
            model = replace(model, members=[_mean_of(self.estimators_, model)])
            self._model, self._tree_models = model, tree_models
        if model.quantiles and model.quantiles.trees != model.only(MeanOfTrees).trees:
            return replace(model, quantiles=None)  # until those trees are put back
        return model

    def _parameters_for(self, model: Model) -> dict[str, Any]:
        return {"n_estimators": len(model.only(MeanOfTrees).trees)}

    def _export(self) -> State:
        state = super()._export()
        if hasattr(self, "oob_score_"):
            state["oob_score"] = np.array([self.oob_score_], np.float64).ravel()
        return state

    def _restore(self, state: State) -> None:
        super()._restore(state)
        if "oob_score" in state:
            score = get_array(state, "oob_score", np.float64, None, finite=False)
            self.oob_score_ = score.item() if len(score) == 1 else score

    def __len__(self) -> int:
        check_is_fitted(self)
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        check_is_fitted(self)
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __bool__(self) -> bool:
        """Otherwise ``if forest:`` would ask for the length, which an unfitted forest lacks."""
        return True

    @property
    def estimators_samples_(self) -> list[Array]:
        growths = self._get_model().only(MeanOfTrees).growths
        counts = [draws.counts(seed) for _, seed, draws in growths if draws]
        if len(counts) < len(growths):
            raise AttributeError(
                "estimators_samples_ needs a record of the rows, which only a call to fit keeps. "
                "This forest was converted, refined, compressed, fitted on Dask, or saved in "
                "format 1 or under a NumPy that draws differently."
            )
        return [np.repeat(np.arange(len(by_row)), by_row) for by_row in counts]

    @property
    def feature_importances_(self) -> Array:
        return self._get_model().column_importances()

    def apply(self, X: TableLike) -> Array:
        """Return the leaf that each row reaches in each tree, with shape (n_samples, n_trees)."""
        return self._get_model().find_leaves(read_rows(self, X), self._count_threads())

    def decision_path(self, X: TableLike) -> tuple[sparse.csr_matrix, Array]:
        """Return the nodes that each row passes.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            Marks the nodes passed, with the trees side by side.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree ``i`` has the columns from ``n_nodes_ptr[i]`` to ``n_nodes_ptr[i + 1]``.
        """
        leaves = self.apply(X)
        paths = [paths_to(tree.tree_, nodes) for tree, nodes in zip(self, leaves.T, strict=True)]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def proximities(self, X: TableLike, Y: TableLike = None) -> sparse.csr_matrix:
        """Return the share of the trees in which two rows reach the same leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples_X, n_features)
        Y : the same, with n_samples_Y rows, default=None
            The rows to compare those of X with. None is X itself.

        Returns
        -------
        sparse matrix of shape (n_samples_X, n_samples_Y)
            Most pairs never meet. Its ``toarray`` gives a dense array.
        """

        def mark_leaves(rows: TableLike) -> sparse.csr_matrix:
            leaves, firsts = self.apply(rows), starts([tree.tree_.node_count for tree in self])
            ends = np.arange(0, leaves.size + 1, len(self))
            marks = np.ones(leaves.size), (leaves + firsts[:-1]).ravel(), ends
            return sparse.csr_matrix(marks, (len(leaves), firsts[-1]))

        ours = mark_leaves(X)
        shared = ours @ (ours if Y is None else mark_leaves(Y)).T
        shared.data /= len(self)
        return shared


def _mean_of(estimators: list[BaseTree], forest: Model) -> MeanOfTrees:
    """Return the member of a forest whose `estimators_` the user has changed."""
    before = forest.only(MeanOfTrees)
    growths = [_growth_of(estimator, forest) for estimator in estimators]
    # A copy of a tree has no record of its rows, but its seed still tells them.
    seeds = {growth.seed for growth in before.growths}
    knows_rows = all(growth.draws or growth.seed in seeds for growth in growths)
    trees = [estimator.tree_ for estimator in estimators]
    return MeanOfTrees(trees, growths, before.draw if knows_rows else None)


def _growth_of(tree: BaseTree, forest: Model) -> Growth:
    """Return how a tree in `estimators_` grew, once it is known to suit the forest."""
    model = tree._get_model()
    if not (
        model.encoder.fingerprint == forest.encoder.fingerprint
        and model.task.widths == forest.task.widths
        and len(model.task.classes) == len(forest.task.classes)
        and all(map(np.array_equal, model.task.classes, forest.task.classes))
    ):
        raise ValueError(
            "estimators_ holds a tree whose columns were encoded for other data, or whose "
            "outputs differ. Use warm_start to add trees to a forest."
        )
    parameters = tree_parameters(tree.get_params()) | {"max_features": tree.max_features_}
    return model.only(MeanOfTrees).growths[0]._replace(parameters=parameters)
