"""Gradient boosting of neural decision trees."""

from collections.abc import Iterator
from typing import Any, ClassVar

from ._base import QuantileRegressor, TableClassifier, read_rows
from ._base._bagged import OWN_FUNCTION, REGRESSION_RULES
from ._base._boosted import BOOSTING_RULES, BaseBoosting
from ._base._classifier import CLASS_WEIGHTS
from ._input._targets import ClassWeight
from ._utils._parameters import Rules, one_of
from ._utils._typing import Array, LossFunction, Seed, TableLike


class NeuralDecisionBoostingClassifier(TableClassifier, BaseBoosting):
    """Gradient boosting of shallow trees whose splits are thresholds or small neural networks.

    Several models, called bags, each hold out other rows and stop early on them. Each then grows
    some more trees on all rows. Their scores are averaged. The bags differ in what is left at
    "auto": the first has the values below, and the others have from half to 1.6 times the depth,
    and other shares of the features. They are alike for a tiny or a large table.

    Below, a table is "large" from 200,000 rows up. The defaults move there gradually from 60,000.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        With more than two classes, each tree's leaves hold a score for every class. A callable
        takes the positions of some rows' classes and their `decision_function`, and returns
        ``(losses, gradients, hessians)``.
    n_bags : "auto" or int, default="auto"
        "auto" is 4, and 2 for a large table. One bag is the quick setting.
    learning_rate : "auto" or float, default="auto"
        "auto" starts at 0.06, and rises to 0.18 over the first 240 rounds. For one bag or a large
        table it rises from 0.1 to 0.2 over 100 rounds, or from 0.06 among over 64 dense
        features. A number stays as it is.
    max_iter : "auto" or int, default="auto"
        The most rounds of each bag. "auto" is 5,000 with early stopping, and 100 without.
    max_depth : "auto", int or None, default="auto"
        "auto" is 6, and 10 for a large table.
    max_leaf_nodes : int or None, default=None
        If it is set, the leaf that gains most is split first.
    min_samples_leaf : "auto" or int, default="auto"
        Among the rows that a tree draws. "auto" is 5, less below 100 rows, and 30 for a large
        table. It is at most a quarter of the smallest class of five rows or more.
    l2_regularization : "auto" or float, default="auto"
        Added to each leaf's sum of hessians. "auto" is 2, and 30 for a large table.
    max_features : "auto" or float, default="auto"
        The share of the features that each tree may put a threshold on. "auto" is 3.5 over the
        square root of their number, or 1.8 for a large table, and lies from 0.3 to 0.8. Among
        over 64, up to half are those that the last tree cut. Networks may read any feature.
    subsample : "auto" or float, default="auto"
        The share of a bag's rows that choose each tree's splits. All of them set the leaves.
        "auto" is 0.9. It falls to 0.6 from 500 to 100 rows, and is 0.3 for a large table.
    max_bins : int, default=255
        The most bins of a feature, apart from one for missing values.
    topology : {"auto", "perceptron", "threshold"}, default="auto"
        What competes with the thresholds: perceptrons and hidden layers, perceptrons, or nothing.
    weight_price : float or pair of floats, default=(0.1, 1)
        What each weight of a network must gain over the best threshold, in nats. Each tree draws
        its price from between a pair. Over 64 features, it rises with their number.
    max_node_samples : int or None, default=512
        The most rows that train a node's network.
    n_steps : int, default=8
        The steps of training that follow a network's least-squares start.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early from 8 rows up, or if `X_val` or `cv` is given.
    validation_fraction : "auto" or float, default="auto"
        The share of the rows that each bag holds out. "auto" is 1 / `n_bags`, from 0.1 to 0.25,
        and 0.1 for one bag or a large table. It rises to 0.25 where that is under 100 rows in all.
    scoring : str, callable or None, default="loss"
        What early stopping judges by: the loss, a scorer of scikit-learn or its name, or with None
        the model's `score`. A scorer is asked every tenth round.
    n_iter_no_change : "auto" or int, default="auto"
        A bag stops after this many rounds in which its held-out loss fell by less than 0.1%, or
        0.2% for one bag or a large table. "auto" is 1.5 over the first learning rate, and at
        least 10.
    cv : splitter, list of (train, test) rows or None, default=None
        Each split makes a bag, in place of `n_bags` shuffled ones.
    warm_start : bool, default=False
        Whether `fit` adds trees to the fitted model. On the same rows, each bag goes on from its
        best round. On other rows, all trees stay, and so do the classes and the categories.
    categorical_features : list, mask or None, default=None
        As for `NeuralDecisionTreeClassifier`.
    text_features : list, mask, "auto" or None, default="auto"
        As for `NeuralDecisionTreeClassifier`.
    monotonic_cst : array-like or dict, default=None
        For each column: 1 if the second of two classes may only gain from a rise in it, -1 if it
        may only lose, or 0.
    offset : str, int or list of them, default=None
        A column of X that is added to the score, and that no tree reads, such as another model's
        log-odds. More than two classes take a column each.
    class_weight : dict or "balanced", default=None
    n_jobs : int, default=None
        The number of threads. None is all that are allowed. The model does not depend on it.
    random_state : int, generator or None, default=None
    verbose : int, default=0
        Above 0, count the trees on standard error.

    Attributes
    ----------
    n_iter_ : int
        The rounds of the longest bag.
    n_iter_per_bag_ : ndarray of shape (n_bags,)
    train_score_, validation_score_ : list of ndarray
        For each bag, minus the mean loss before the first round and after each, until early
        stopping ended it. The training curve is taken from at most 2,048 rows. With a scorer, the
        validation curve joins its values by straight lines.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each row's probabilities from the bags that held it out, at their best rounds, or NaN.
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the variance in the trees' scores.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from ndftree import NeuralDecisionBoostingClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = NeuralDecisionBoostingClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    _rules: ClassVar[Rules] = {
        **BOOSTING_RULES,
        "class_weight": CLASS_WEIGHTS,
        "loss": [one_of("log_loss"), OWN_FUNCTION],
    }
    _kind = "boosting"

    def __init__(
        self,
        loss: str | LossFunction = "log_loss",
        *,
        n_bags: int | str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: float | str = "auto",
        subsample: float | str = "auto",
        max_bins: int = 255,
        topology: str = "auto",
        weight_price: float | tuple[float, float] = (0.1, 1.0),
        max_node_samples: int | None = 512,
        n_steps: int = 8,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        cv: Any = None,
        warm_start: bool = False,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        offset: Any = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.n_bags = n_bags
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.max_bins = max_bins
        self.topology = topology
        self.weight_price = weight_price
        self.max_node_samples = max_node_samples
        self.n_steps = n_steps
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.scoring = scoring
        self.n_iter_no_change = n_iter_no_change
        self.cv = cv
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.offset = offset
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _as_decisions(self, scores: Array) -> Array:
        return scores[:, 0] if self.n_classes_ == 2 else scores

    def decision_function(self, X: TableLike) -> Array:
        """Return the second class's log-odds, or with more classes a score for each."""
        scores = self._get_model().predict_scores(read_rows(self, X), self._count_threads())
        return self._as_decisions(scores)

    def staged_decision_function(self, X: TableLike) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return map(self._as_decisions, self._staged_scores(X))

    def staged_predict_proba(self, X: TableLike) -> Iterator[Array]:
        """Yield `predict_proba` after each round."""
        return self._staged_outputs(X)

    @property
    def oob_decision_function_(self) -> Array:
        return self._out_of_bag_outputs()


class NeuralDecisionBoostingRegressor(QuantileRegressor, BaseBoosting):
    """Gradient boosting of neural decision trees, to predict a number.

    Only the parameters and attributes that are new or different are listed here. The others are
    those of `NeuralDecisionBoostingClassifier`.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error" predicts the mean, "absolute_error" the median, and "quantile" a quantile.
        "huber" is squared error that outliers move little. "poisson", "tweedie" and "gamma"
        predict the mean of a count, of an amount that is often 0, and of one above 0. Their score
        is its logarithm. A callable takes some rows' targets and predictions, and returns
        ``(losses, gradients, hessians)``.
    quantile : float, default=None
        Between 0 and 1. Only ``loss="quantile"`` reads it.
    power : float, default=1.5
        For ``loss="tweedie"``: the variance grows with the mean to this power, between 1 and 2.
    delta : "auto" or float, default="auto"
        For ``loss="huber"``: the error, in the unit of y, beyond which the loss is straight. "auto"
        is twice the median error of a quick model on held-out rows.
    offset : str or int, default=None
        A column of X that is added to the score, and that no tree reads: another model's
        prediction, or the logarithm of an exposure.
    monotonic_cst : array-like or dict, default=None
        For each column: 1 if the prediction may only rise with it, -1 if it may only fall, or 0.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        Each row's prediction by the bags that held it out, at their best rounds, or NaN.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from ndftree import NeuralDecisionBoostingRegressor
    >>> X, y = make_friedman1(2000, noise=1, random_state=0)
    >>> model = NeuralDecisionBoostingRegressor(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    _rules: ClassVar[Rules] = {**BOOSTING_RULES, **REGRESSION_RULES}
    _kind = "boosting_regressor"

    def __init__(
        self,
        loss: str | LossFunction = "squared_error",
        *,
        quantile: float | None = None,
        power: float = 1.5,
        delta: float | str = "auto",
        n_bags: int | str = "auto",
        learning_rate: float | str = "auto",
        max_iter: int | str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: int | str = "auto",
        l2_regularization: float | str = "auto",
        max_features: float | str = "auto",
        subsample: float | str = "auto",
        max_bins: int = 255,
        topology: str = "auto",
        weight_price: float | tuple[float, float] = (0.1, 1.0),
        max_node_samples: int | None = 512,
        n_steps: int = 8,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        scoring: Any = "loss",
        n_iter_no_change: int | str = "auto",
        cv: Any = None,
        warm_start: bool = False,
        categorical_features: Any = None,
        text_features: Any = "auto",
        monotonic_cst: Any = None,
        offset: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.delta = delta
        self.n_bags = n_bags
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.subsample = subsample
        self.max_bins = max_bins
        self.topology = topology
        self.weight_price = weight_price
        self.max_node_samples = max_node_samples
        self.n_steps = n_steps
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.scoring = scoring
        self.n_iter_no_change = n_iter_no_change
        self.cv = cv
        self.warm_start = warm_start
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.monotonic_cst = monotonic_cst
        self.offset = offset
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def oob_prediction_(self) -> Array:
        return self._out_of_bag_outputs()[:, 0]
