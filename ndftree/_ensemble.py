"""Ensembles of boosted, grown and soft trees."""

from typing import Any, ClassVar

from ._base import QuantileRegressor, TableClassifier, read_rows
from ._base._bagged import REGRESSION_RULES, BaseBagged
from ._base._classifier import CLASS_WEIGHTS
from ._fit._ensemble._learner import EnsembleLearner
from ._input._targets import ClassWeight
from ._utils._parameters import NONE, POSITIVE, RUN_RULES, SPLITS, Rules
from ._utils._typing import Array, LossFunction, Seed, TableLike

_RULES: Rules = {**RUN_RULES, "time_limit": [NONE, POSITIVE], "cv": [NONE, SPLITS]}


class BaseEnsemble(BaseBagged):
    _learner_type = EnsembleLearner

    @property
    def member_weights_(self) -> dict[str, float]:
        return {candidate.name: candidate.weight for candidate in self._fitted.candidates}

    @property
    def member_losses_(self) -> dict[str, float]:
        return {candidate.name: candidate.loss for candidate in self._fitted.candidates}

    @property
    def feature_importances_(self) -> Array:
        return self._get_model().column_importances()


class NeuralDecisionEnsembleClassifier(TableClassifier, BaseEnsemble):
    """The most accurate model: boosted, grown and soft trees, blended. It has nothing to tune.

    Each member is fitted in bags, on the same five or eight folds. Their scores on the rows that
    they held out then choose their weights. A large table gets two folds, and only the members that
    are worth their time.

    Parameters
    ----------
    time_limit : float, default=None
        About the most seconds that a fit takes. The most useful members come first, and those that
        do not finish are left out. So the model then depends on the machine's speed.
    cv : splitter, list of (train, test) rows or None, default=None
        Each split makes a bag of each member, in place of the shuffled folds.
    categorical_features, text_features
        As for `NeuralDecisionTreeClassifier`.
    monotonic_cst : array-like or dict, default=None
        As for `NeuralDecisionBoostingClassifier`. Soft members cannot hold it, and are left out.
    class_weight : dict or "balanced", default=None
    n_jobs : int, default=None
        The number of threads. None is all that are allowed. Without a `time_limit`, the model does
        not depend on it.
    random_state : int, generator or None, default=None
    verbose : int, default=0
        Above 0, show the progress on standard error.

    Attributes
    ----------
    member_weights_ : dict
        Each member's weight, by its name. One with the weight 0 is no part of the model.
    member_losses_ : dict
        Each member's mean loss on the rows that it held out.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each row's probabilities from the bags that held it out, or NaN.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the variance in the scores of the boosted and grown trees.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ndftree import NeuralDecisionEnsembleClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = NeuralDecisionEnsembleClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    _rules: ClassVar[Rules] = {**_RULES, "class_weight": CLASS_WEIGHTS}
    _kind = "ensemble"

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        cv: Any = None,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.time_limit = time_limit
        self.cv = cv
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def decision_function(self, X: TableLike) -> Array:
        """Return the second class's log-odds, or with more classes a score for each."""
        scores = self._get_model().predict_scores(read_rows(self, X), self._count_threads())
        return scores[:, 0] if self.n_classes_ == 2 else scores

    @property
    def oob_decision_function_(self) -> Array:
        return self._out_of_bag_outputs()


class NeuralDecisionEnsembleRegressor(QuantileRegressor, BaseEnsemble):
    """The most accurate model of a number: boosted, grown and soft trees, blended.

    Only the parameters and attributes that are new or different are listed here. The others are
    those of `NeuralDecisionEnsembleClassifier`.

    Parameters
    ----------
    loss, quantile, power, delta
        As for `NeuralDecisionBoostingRegressor`.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        Each row's prediction by the bags that held it out, or NaN.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from ndftree import NeuralDecisionEnsembleRegressor
    >>> X, y = make_friedman1(600, noise=1, random_state=0)
    >>> model = NeuralDecisionEnsembleRegressor(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.88
    True
    """

    _rules: ClassVar[Rules] = {**_RULES, **REGRESSION_RULES}
    _kind = "ensemble_regressor"

    def __init__(
        self,
        loss: str | LossFunction = "squared_error",
        *,
        quantile: float | None = None,
        power: float = 1.5,
        delta: float | str = "auto",
        time_limit: float | None = None,
        cv: Any = None,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.delta = delta
        self.time_limit = time_limit
        self.cv = cv
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def oob_prediction_(self) -> Array:
        return self._out_of_bag_outputs()[:, 0]
