"""A forest of neural decision trees."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from ._base import INPUT_ATTRIBUTES, TrainingSet
from ._core import _predict
from ._core._source import FeatureSource
from ._core._tree import Tree
from ._fit._automatic import choose_prices, choose_smoothing
from ._fit._cluster import active_client, grow_on_cluster
from ._fit._growth import Sampler, sort_samples
from ._format._state import State, get, get_array, pack_parameters, require, unpack_parameters
from ._grown import GrownClassifier, paths_to
from ._input._targets import ClassWeight
from ._tree import NeuralDecisionTreeClassifier
from ._utils._parameters import (
    BOOLEAN,
    CALLABLE,
    FRACTION,
    MAPPING,
    NONE,
    Rules,
    count_of,
    draw_seeds,
    integer,
    number,
    one_of,
)
from ._utils._progress import progress_bar
from ._utils._typing import Array, Seed, TableLike

_MOST_AUTOMATIC_INPUTS = 64
_OUT_OF_BAG = ("oob_score_", "oob_decision_function_")


class NeuralDecisionForestClassifier(GrownClassifier):
    """A forest of decision trees whose splits are small neural networks.

    Only the parameters that are new or different are listed here. The others are those of
    `NeuralDecisionTreeClassifier`, and apply to each tree.

    Parameters
    ----------
    n_estimators : int, default=48
        The number of trees.
    leaf_smoothing : "auto" or float, default="auto"
        "auto" grows four pilot trees, and smooths the leaves if that clearly helps on rows which
        they did not see. It helps where labels are noisy. It stays under a quarter of the smallest
        class of five rows or more, as one tree draws it.
    min_samples_split : "auto", int or float, default="auto"
        "auto" is twice the leaf smoothing that the pilot trees chose, since smoothing would undo
        the splits of smaller nodes. Otherwise it is 2.
    max_node_samples : int or None, default=4096
        Half of a single tree's default, since averaging makes up for rougher splits.
    max_features : {"auto", "sqrt", "log2"}, int, float or None, default="auto"
        "auto" is twice the square root of the number of features, up to 64, and up to half as
        many again if most columns look like noise.
    weight_price : "auto", float, pair of floats or None, default="auto"
        "auto" is (0.05, 1), rising to (1, 3) if most columns look like noise.
    bootstrap : "auto" or bool, default="auto"
        Whether each tree draws its rows with replacement. "auto" does so only if `oob_score` or
        `max_samples` is set, since trees that see every row are more accurate.
    max_samples : int or float, default=None
        The number or share of rows that each tree draws. None is all.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it. A callable takes the true and
        the predicted labels, and replaces accuracy.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees, classes and encoding, and only adds trees.
    class_weight : dict, "balanced" or "balanced_subsample", default=None
        "balanced_subsample" balances the rows that each tree draws.

    Attributes
    ----------
    estimators_ : list of NeuralDecisionTreeClassifier
        The trees. Each takes the same X as the forest, and its parameters show what "auto" chose.
    oob_score_ : float
        Set with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Set with `oob_score`. NaN for a row that every tree drew.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the entropy that the splits removed.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from ndftree import NeuralDecisionForestClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = NeuralDecisionForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.96
    True
    """

    _rules: ClassVar[Rules] = {
        **GrownClassifier._rules,
        "n_estimators": [integer(1)],
        "min_samples_split": [one_of("auto"), integer(2), FRACTION],
        "leaf_smoothing": [one_of("auto"), number(0)],
        "bootstrap": [one_of("auto"), BOOLEAN],
        "max_samples": [NONE, integer(1), FRACTION],
        "oob_score": [BOOLEAN, CALLABLE],
        "warm_start": [BOOLEAN],
        "class_weight": [NONE, one_of("balanced", "balanced_subsample"), MAPPING],
    }

    _kind = "forest"
    _fitted_attributes = (*INPUT_ATTRIBUTES, *_OUT_OF_BAG, "estimators_", "_draw")
    estimators_: list[NeuralDecisionTreeClassifier]
    oob_score_: Any
    # How the trees drew their rows, or None if not all in the same way.
    _draw: tuple[int, int | None, bool] | None

    def __init__(
        self,
        n_estimators: int = 48,
        *,
        max_depth: int | None = None,
        min_samples_split: int | float | str = "auto",
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        leaf_smoothing: float | str = "auto",
        max_features: int | float | str | None = "auto",
        inherit_features: bool = True,
        n_draws: int = 1,
        max_node_samples: int | None = 4096,
        topology: str = "auto",
        n_hidden_units: int = 8,
        weight_price: float | tuple[float, float] | str | None = "auto",
        whiten: str = "auto",
        init: str = "means",
        n_steps: int = 40,
        l1: float = 0.5,
        bootstrap: bool | str = "auto",
        max_samples: int | float | None = None,
        oob_score: bool | Callable[[Array, Array], float] = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.leaf_smoothing = leaf_smoothing
        self.max_features = max_features
        self.inherit_features = inherit_features
        self.n_draws = n_draws
        self.max_node_samples = max_node_samples
        self.topology = topology
        self.n_hidden_units = n_hidden_units
        self.weight_price = weight_price
        self.whiten = whiten
        self.init = init
        self.n_steps = n_steps
        self.l1 = l1
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _automatic(self, n_features: int, noise: float) -> tuple[int, Any]:
        n_inputs = min(round(2 * math.sqrt(n_features)), _MOST_AUTOMATIC_INPUTS)
        return round(n_inputs * (1 + noise / 2)), choose_prices(noise)

    def _continues_fit(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "estimators_")

    def _fit(self, training: TrainingSet, n_threads: int) -> None:
        earlier = self.estimators_ if self._continues_fit() else []
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but warm_start keeps the "
                f"{len(earlier)} trees that are already fitted."
            )
        if self.n_estimators == len(earlier):
            warnings.warn("warm_start adds no trees unless n_estimators rises.", stacklevel=3)
        sampler = self._make_sampler(training)
        seeds = draw_seeds(self.random_state, self.n_estimators)
        parameters = self._plan(training, sampler, seeds[0], n_threads)
        job, seeds = self._make_job(parameters, training, sampler), seeds[len(earlier) :]
        with progress_bar("Growing trees", len(seeds), self.verbose) as report:
            if client := active_client():
                trees = grow_on_cluster(client, job, seeds, report)
            else:
                trees = job.grow(seeds, n_threads, report)
        self.estimators_ = earlier + self._wrap(trees, seeds, parameters)

        draw = sampler.fingerprint()
        self._draw = draw if not earlier or self._draw == draw else None
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(training, sampler, n_threads)

    def _plan(
        self, training: TrainingSet, sampler: Sampler, seed: int, n_threads: int
    ) -> dict[str, Any]:
        """Return the parameters, with a choice for every "auto" that the trees need."""
        parameters = self._choose_parameters(training)
        if self.min_samples_split == "auto":
            parameters["min_samples_split"] = 2
        if self.leaf_smoothing == "auto":
            pilot = self._make_job(parameters | {"leaf_smoothing": 0}, training, sampler)
            smoothing = choose_smoothing(pilot, sampler, seed, n_threads)
            parameters["leaf_smoothing"] = smoothing
            if self.min_samples_split == "auto":
                parameters["min_samples_split"] = max(2, round(2 * smoothing))
        return parameters

    def _make_sampler(self, training: TrainingSet) -> Sampler:
        samples = sort_samples(training.labels, training.weights)
        n_rows, bootstrap = len(samples), self.bootstrap
        if bootstrap == "auto":
            bootstrap = bool(self.oob_score) or self.max_samples is not None
        n_drawn = n_rows
        if self.max_samples is not None:
            n_drawn = max(count_of(self.max_samples, n_rows, round), 1)
        if n_drawn > n_rows:
            raise ValueError(f"max_samples is {n_drawn}, but there are only {n_rows} samples.")
        if not bootstrap and n_drawn == n_rows:
            if self.oob_score:
                raise ValueError("oob_score needs rows left out: set bootstrap or max_samples.")
            return Sampler(samples)
        return Sampler(samples, n_drawn, bool(bootstrap), self.class_weight == "balanced_subsample")

    def _wrap(
        self, trees: list[Tree], seeds: list[int], chosen: dict[str, Any]
    ) -> list[NeuralDecisionTreeClassifier]:
        """Make each tree an estimator of its own that takes the same input as the forest."""
        parameters = {name: chosen[name] for name in NeuralDecisionTreeClassifier().get_params()}
        del parameters["random_state"], parameters["verbose"]
        n_inputs = chosen["max_features"]
        if parameters["class_weight"] == "balanced_subsample":
            parameters["class_weight"] = "balanced"
        shared = {name: vars(self)[name] for name in INPUT_ATTRIBUTES if name in vars(self)}
        estimators = []
        for tree, seed in zip(trees, seeds, strict=True):
            estimator = NeuralDecisionTreeClassifier(**parameters, random_state=seed)
            estimator.__dict__.update(shared, tree_=tree, max_features_=n_inputs, _seed=seed)
            estimators.append(estimator)
        return estimators

    def _score_out_of_bag(self, training: TrainingSet, sampler: Sampler, n_threads: int) -> None:
        if self._draw is None:
            raise ValueError(
                "oob_score with warm_start needs the same y, sample_weight, bootstrap and "
                "max_samples in every call to fit, to know which rows each tree left out."
            )
        n_rows = training.table.shape[0]
        source: FeatureSource = training.source
        if len(training.kept) < n_rows:
            source = self._encoder.encode(training.table, n_threads)
        totals, votes = np.zeros((2, n_rows, len(self.classes_)))
        for estimator in self.estimators_:
            _predict.predict_proba([estimator.tree_], source, votes, n_threads)
            votes[training.kept[sampler(estimator._seed)["row"]]] = 0
            totals += votes
        n_votes = totals.sum(axis=1, keepdims=True)
        self.oob_decision_function_ = totals / np.where(n_votes > 0, n_votes, np.nan)

        scored = training.kept[n_votes[training.kept, 0] > 0]
        if len(scored) < len(training.kept):
            warnings.warn(
                f"{len(training.kept) - len(scored)} rows were in every tree's sample, and are "
                "left out of oob_score_. More trees would cover them.",
                stacklevel=4,
            )
        truth = self.classes_[training.all_labels[scored]]
        predicted = self.classes_[totals[scored].argmax(axis=1)]
        if not len(scored):
            self.oob_score_ = math.nan
        elif callable(self.oob_score):
            self.oob_score_ = self.oob_score(truth, predicted)
            if np.asarray(self.oob_score_).dtype.kind not in "biuf":
                raise ValueError(f"oob_score must return numbers, not {self.oob_score_!r:.40}.")
        else:
            self.oob_score_ = float(np.mean(truth == predicted))

    def _trees(self) -> list[Tree]:
        # Adding another forest's trees to `estimators_` is a common trick with scikit-learn.
        for estimator in self.estimators_:
            if estimator._encoder is not self._encoder and not self._shares_inputs(estimator):
                raise ValueError(
                    "estimators_ holds a tree whose columns were encoded for other data, or whose "
                    "classes differ. Use warm_start to add trees to a forest."
                )
        return [estimator.tree_ for estimator in self.estimators_]

    def _adopt(self, trees: list[Tree], origin: Self) -> None:
        first = origin.estimators_[0]
        chosen = first.get_params() | {"max_features": first.max_features_}
        self.estimators_, self._draw = self._wrap(trees, list(range(len(trees))), chosen), None
        self.n_estimators = len(trees)

    def _shares_inputs(self, estimator: NeuralDecisionTreeClassifier) -> bool:
        return estimator._encoder.fingerprint == self._encoder.fingerprint and np.array_equal(
            estimator.classes_, self.classes_
        )

    def _export(self) -> State:
        # Trees differ only by their seeds, unless a warm start changed the parameters.
        runs: list[State] = []
        for estimator in self.estimators_:
            own = estimator.get_params() | {"max_features": estimator.max_features_}
            parameters = pack_parameters(own | {"random_state": None})
            if not runs or runs[-1]["parameters"] != parameters:
                runs.append({"parameters": parameters, "seeds": []})
            runs[-1]["seeds"].append(getattr(estimator, "_seed", 0))
        state = super()._export() | {"runs": runs, "draw": self._draw and list(self._draw)}
        if hasattr(self, "oob_score_"):
            state["oob_score"] = np.array([self.oob_score_], np.float64).ravel()
            state["oob_decision_function"] = self.oob_decision_function_
        return state

    def _restore_trees(self, trees: list[Tree], state: State) -> None:
        self.estimators_ = []
        for run in get(state, "runs", list):
            seeds = list(map(int, get(run, "seeds", list)))
            own, trees = trees[: len(seeds)], trees[len(seeds) :]
            parameters = NeuralDecisionTreeClassifier(**unpack_parameters(run["parameters"]))
            self.estimators_ += self._wrap(own, seeds, parameters.get_params())
        require(not trees, "some trees have no parameters")
        self._draw = state["draw"] and tuple(get(state, "draw", list))
        if "oob_score" in state:
            score = get_array(state, "oob_score", np.float64, None, finite=False)
            self.oob_score_ = score.item() if len(score) == 1 else score
            self.oob_decision_function_ = get_array(
                state, "oob_decision_function", np.float64, None, len(self.classes_), finite=False
            )

    def apply(self, X: TableLike) -> Array:
        """Return the leaf that each row reaches in each tree, with shape (n_samples, n_trees)."""
        return self._find_leaves(X)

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
        paths = list(map(paths_to, self._trees(), leaves.T))
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])
