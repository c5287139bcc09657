"""The soft forest that predicts a number, behind scikit-learn's API."""

from typing import Any, ClassVar

from .._base import QuantileRegressor
from .._base._bagged import REGRESSION_RULES
from .._utils._parameters import Rules
from .._utils._typing import Array, LossFunction, Seed
from ._base import SOFT_RULES, BaseSoftForest


class SoftDecisionForestRegressor(QuantileRegressor, BaseSoftForest):
    """Full trees with sigmoid splits over learned embeddings, to predict a number.

    Only the parameters and attributes that are new or different are listed here. The others are
    those of `SoftDecisionForestClassifier` with ``leaf_update="gradient"``.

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
    >>> from ndftree import SoftDecisionForestRegressor
    >>> X, y = make_friedman1(1000, noise=1, random_state=0)
    >>> model = SoftDecisionForestRegressor(n_bags=1, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.85
    True
    """

    _rules: ClassVar[Rules] = {**SOFT_RULES, **REGRESSION_RULES}
    _kind = "soft_regressor"

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str | LossFunction = "squared_error",
        quantile: float | None = None,
        power: float = 1.5,
        delta: float | str = "auto",
        n_bags: int | str = "auto",
        depth: int | str = "auto",
        hidden_layer_sizes: tuple[int, ...] | int | str = "auto",
        max_iter: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        input_noise: float | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float = 1e-4,
        cv: Any = None,
        categorical_features: Any = None,
        text_features: Any = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.delta = delta
        self.n_bags = n_bags
        self.depth = depth
        self.hidden_layer_sizes = hidden_layer_sizes
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.input_noise = input_noise
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.cv = cv
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def oob_prediction_(self) -> Array:
        return self._out_of_bag_outputs()[:, 0]
