"""The soft forest behind scikit-learn's API."""

from dataclasses import replace
from typing import Any, ClassVar

from .._base import TableClassifier
from .._base._classifier import CLASS_WEIGHTS
from .._fit._soft._learner import SoftLearner
from .._input._targets import ClassWeight
from .._model import Model, SoftForest
from .._model._soft import MAX_DEPTH
from .._utils._parameters import (
    BOOLEAN,
    FRACTION,
    NONE,
    RUN_RULES,
    Allowed,
    Rules,
    check_parameters,
    integer,
    number,
    one_of,
)
from .._utils._typing import Array, Seed


def _is_widths(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(map(integer(1).accepts, value))


class SoftDecisionForestClassifier(TableClassifier):
    """Full trees that send every row to every leaf, with a chance that sigmoid splits give.

    The splits, and hidden layers that they share, learn by Adam on each tree's log loss. After
    each epoch the leaves get a fixed-point update. The forest averages its trees.

    Parameters
    ----------
    n_estimators : int, default=8
        The number of trees.
    depth : "auto" or int, default="auto"
        The splits on each path. "auto" gives at least two leaves for each class, and at least 8.
    max_features : int, float or None, default=0.5
        The number or share of the last hidden layer's units, or without one of the features, that
        each tree reads. None is all.
    hidden_layer_sizes : tuple of int, default=(256, 256)
        The widths of the shared ReLU layers. With ``()`` the splits are linear in the features.
    routing : {"soft", "hard"}, default="soft"
        "hard" predicts from the one leaf that each tree's likelier sides lead to, which is faster.
        It may be changed after `fit`.
    max_iter : "auto" or int, default="auto"
        The number of epochs. "auto" makes about 10,000 steps, in 10 to 100 epochs.
    batch_size : int, default=128
    learning_rate : "auto" or float, default="auto"
        Adam's greatest step. It falls to 0 along a cosine by the last epoch. "auto" is 0.003, and
        0.05 without hidden layers.
    weight_decay : float, default=0.05
        Each step shrinks the weights by this share of the learning rate.
    input_noise : "auto" or float, default="auto"
        The standard deviation of normal noise on the scaled features during descent. "auto"
        follows the distance between neighbouring rows, so sparser data get more.
    early_stopping : bool, default=False
        Whether to hold out rows, stop when their log loss no longer falls, and keep the best epoch.
    validation_fraction : float, default=0.1
        The share of each class that `early_stopping` holds out.
    n_iter_no_change : int, default=10
        The epochs that `early_stopping` waits for a fall of at least `tol`.
    tol : float, default=1e-4
    categorical_features, text_features, class_weight, n_jobs, verbose
        As for `NeuralDecisionTreeClassifier`.
    random_state : int, RandomState or Generator, default=None
        An integer makes a fit repeat exactly with the same processor and BLAS.

    Attributes
    ----------
    loss_curve_ : list of float
        The trees' mean log loss on the training rows, after each epoch's descent.
    validation_loss_curve_ : list of float
        The forest's log loss on the held-out rows after each epoch. Empty without `early_stopping`.
    n_iter_ : int
        The epochs that were run.
    leaf_distributions_ : ndarray of shape (n_estimators, 2**depth, n_classes)
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if X had column names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ndftree import SoftDecisionForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> SoftDecisionForestClassifier(random_state=0).fit(X, y).predict(X[[0, 50]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[Rules] = {
        **RUN_RULES,
        "class_weight": CLASS_WEIGHTS,
        "n_estimators": [integer(1)],
        "depth": [one_of("auto"), integer(1, MAX_DEPTH)],
        "max_features": [NONE, integer(1), FRACTION],
        "hidden_layer_sizes": [integer(1), Allowed("a tuple of positive integers", _is_widths)],
        "routing": [one_of("soft", "hard")],
        "max_iter": [one_of("auto"), integer(1)],
        "batch_size": [integer(1)],
        "learning_rate": [one_of("auto"), number(0, 10)],
        "weight_decay": [number(0, 10)],
        "input_noise": [one_of("auto"), number(0, 100)],
        "early_stopping": [BOOLEAN],
        "validation_fraction": [FRACTION],
        "n_iter_no_change": [integer(1)],
        "tol": [number(0)],
    }

    _kind = "soft"
    _learner_type = SoftLearner

    def __init__(
        self,
        n_estimators: int = 8,
        *,
        depth: int | str = "auto",
        max_features: int | float | None = 0.5,
        hidden_layer_sizes: tuple[int, ...] | int = (256, 256),
        routing: str = "soft",
        max_iter: int | str = "auto",
        batch_size: int = 128,
        learning_rate: float | str = "auto",
        weight_decay: float = 0.05,
        input_noise: float | str = "auto",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        categorical_features: Any = None,
        text_features: Any = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.depth = depth
        self.max_features = max_features
        self.hidden_layer_sizes = hidden_layer_sizes
        self.routing = routing
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.input_noise = input_noise
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_model(self) -> Model:
        """Return the model with the present `routing`, which may change after the fit."""
        model = super()._get_model()
        check_parameters({"routing": self.routing}, self._rules)
        forest = replace(model.only(SoftForest), is_hard=self.routing == "hard")
        return replace(model, members=[forest])

    @property
    def loss_curve_(self) -> list[float]:
        return list(self._fitted.only(SoftForest).loss_curve)

    @property
    def validation_loss_curve_(self) -> list[float]:
        return list(self._fitted.only(SoftForest).validation_loss_curve)

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    @property
    def leaf_distributions_(self) -> Array:
        return self._fitted.only(SoftForest).leaves.copy()
