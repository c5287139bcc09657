"""A forest of neural decision trees."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import r2_score

from ._base import QuantileRegressor, TableClassifier
from ._base._classifier import MAPPINGS
from ._base._forest import FOREST_RULES, BaseForest
from ._base._tree import CRITERIA
from ._input._targets import ClassWeight
from ._model import Model
from ._model._links import GREATEST_POWER
from ._tree import NeuralDecisionTreeClassifier, NeuralDecisionTreeRegressor
from ._utils._parameters import BOOLEAN, MAPPING, NONE, Rules, number, one_of
from ._utils._typing import Array, Seed


class NeuralDecisionForestClassifier(TableClassifier, BaseForest):
    """A forest of decision trees whose splits are small neural networks.

    Only the parameters that are new or different are listed here. The others are those of
    `NeuralDecisionTreeClassifier`, and apply to each tree.

    Parameters
    ----------
    n_estimators : int, default=48
        The number of trees.
    leaf_smoothing : "auto" or float, default="auto"
        "auto" grows a few pilot trees, and smooths the leaves as far as that helps on rows which
        they did not see. It helps where labels are noisy. It stays at 1, or under a quarter of any
        rare class of five rows or more, as one tree draws it.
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
    bootstrap : {"auto", "balanced"} or bool, default="auto"
        Whether each tree draws its rows with replacement. "auto" does so only if `oob_score` or
        `max_samples` is set, since trees that see every row are more accurate. If the labels are
        noisy or the columns few, it gives each tree a share of the rows. "balanced" draws
        equally many rows from each class: as many as the smallest has, or `max_samples` in all.
    max_samples : int or float, default=None
        The number or share of rows that each tree draws. None is all.
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it. A callable takes the true and
        the predicted labels, and replaces accuracy.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees, classes and encoding, and only adds trees.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        "balanced_subsample" balances the rows that each tree draws.
    probability_power : "auto" or float, default="auto"
        The trees' mean probabilities are raised to this power, from 1 to 8, and rescaled to sum
        to 1. That makes them more confident, and does not change `predict`. "auto" is above 1 only
        if out-of-bag rows, or the pilot trees' held-out rows, clearly show that the forest is
        under-confident. It also adds a little doubt, so that no class gets 0. With 1 the
        probabilities are the trees' plain mean. Several outputs always have a power of 1.

    Attributes
    ----------
    estimators_ : list of NeuralDecisionTreeClassifier
        The trees. Each takes the same X as the forest, and its parameters show what "auto" chose.
        ``len``, indexing and iteration of the forest give them too.
    estimators_samples_ : list of ndarray
        The rows of X that each tree drew, each as often as it was drawn.
    probability_power_ : float
        The power that `predict_proba` and `oob_decision_function_` use.
    oob_score_ : float
        Set with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Set with `oob_score`. NaN for a row that every tree drew. Several outputs have a list.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. With several outputs, a list with an array for each.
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
        **FOREST_RULES,
        "bootstrap": [one_of("auto", "balanced"), BOOLEAN],
        "class_weight": [NONE, one_of("balanced", "balanced_subsample"), MAPPING, MAPPINGS],
        "probability_power": [one_of("auto"), number(1, GREATEST_POWER)],
    }
    _kind = "forest"
    _tree_type = NeuralDecisionTreeClassifier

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
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        class_weight: ClassWeight = None,
        probability_power: float | str = "auto",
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
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.probability_power = probability_power
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _parameters_for(self, model: Model) -> dict[str, Any]:
        power = "auto" if self.probability_power == "auto" else model.link.calibration.power
        return super()._parameters_for(model) | {"probability_power": power}

    def _default_score(self, truth: Array, predicted: Array) -> float:
        return float(np.mean((truth == predicted).reshape(len(truth), -1).all(axis=1)))

    @property
    def probability_power_(self) -> float:
        return self._fitted.link.calibration.power

    @property
    def oob_decision_function_(self) -> Any:
        return self._fitted.task.split(self._fitted.link(self._out_of_bag_scores()))


class NeuralDecisionForestRegressor(QuantileRegressor, BaseForest):
    """A forest that predicts numbers and their quantiles, with small neural networks as splits.

    Only the parameters that are new or different are listed here. The others are those of
    `NeuralDecisionTreeRegressor`, and apply to each tree.

    Parameters
    ----------
    n_estimators : int, default=24
        The number of trees.
    leaf_smoothing : "auto" or float, default="auto"
        "auto" grows a few pilot trees, and takes about the smoothing that predicts best on rows
        which they did not see.
    min_samples_split : "auto", int or float, default="auto"
        "auto" is half the leaf smoothing that the pilot trees chose, up to 48. It is at least one
        for each thousand rows, from 2 to 8.
    max_features : {"auto", "sqrt", "log2"}, int, float or None, default="auto"
        "auto" is twice the square root of the number of features, up to 64, and up to half as
        many again if most columns look like noise.
    max_node_samples : int or None, default=2048
        Less than a single tree's default, since averaging makes up for rougher splits.
    n_steps : int, default=16
        Likewise.
    weight_price : "auto", float, pair of floats or None, default="auto"
        "auto" is (0.5, 4).
    bootstrap : "auto" or bool, default="auto"
        Whether each tree draws its rows with replacement. "auto" draws 80% of them without, which
        leaves the others for `predict_quantiles` and `oob_score`. It draws as few as 30% of a
        large or noisy table.
    max_samples : int or float, default=None
        The number or share of rows that each tree draws. None is all, unless `bootstrap` is "auto".
    oob_score : bool or callable, default=False
        Whether to score each row by the trees that did not draw it. A callable takes the true and
        the predicted values, and replaces R².
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and encoding, and only adds trees.

    Attributes
    ----------
    estimators_ : list of NeuralDecisionTreeRegressor
        The trees. Each takes the same X as the forest, and its parameters show what "auto" chose.
        ``len``, indexing and iteration of the forest give them too.
    estimators_samples_ : list of ndarray
        The rows of X that each tree drew, each as often as it was drawn.
    oob_score_ : float
        Set with `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Set with `oob_score`. NaN for a row that every tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the variance that the splits removed.
    n_outputs_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from ndftree import NeuralDecisionForestRegressor
    >>> X, y = make_friedman1(2000, noise=1, random_state=0)
    >>> forest = NeuralDecisionForestRegressor(random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.85
    True
    >>> forest.predict_quantiles(X[1::2], [0.05, 0.95]).shape
    (1000, 2)
    """

    _rules: ClassVar[Rules] = {**FOREST_RULES, "criterion": CRITERIA}
    _kind = "forest_regressor"
    _tree_type = NeuralDecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 24,
        *,
        criterion: str = "squared_error",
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
        max_node_samples: int | None = 2048,
        topology: str = "auto",
        n_hidden_units: int = 8,
        weight_price: float | tuple[float, float] | str | None = "auto",
        whiten: str = "auto",
        init: str = "means",
        n_steps: int = 16,
        l1: float = 0.5,
        bootstrap: bool | str = "auto",
        max_samples: int | float | None = None,
        oob_score: bool | Callable[[Array, Array], float] = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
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
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _default_score(self, truth: Array, predicted: Array) -> float:
        return r2_score(truth, predicted)

    @property
    def oob_prediction_(self) -> Array:
        return self._fitted.task.decode(self._out_of_bag_scores())
