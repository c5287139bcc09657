"""The soft forest behind scikit-learn's API."""

import copy
import math
from typing import Any, ClassVar, Self

import numpy as np

from .._base import INPUT_ATTRIBUTES, TableClassifier, TrainingSet
from .._core._source import FeatureSource, RowSubset
from .._fit._soft._start import prepare
from .._fit._soft._training import LEAST_SHARE, SoftTrainer
from .._format._state import State, get, get_array, require
from .._input import Columns
from .._input._targets import ClassWeight, hold_out
from .._model._soft import MAX_DEPTH, SoftForest, SoftView
from .._utils._parameters import (
    BOOLEAN,
    FRACTION,
    NONE,
    Allowed,
    Rules,
    check_parameters,
    draw_seeds,
    integer,
    number,
    one_of,
)
from .._utils._progress import progress_bar
from .._utils._threads import single_threaded_blas
from .._utils._typing import Array, Seed
from .._view import ModelView

_CURVES = ("loss_curve_", "validation_loss_curve_")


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
    categorical_features, class_weight, n_jobs, verbose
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
        **TableClassifier._rules,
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

    _kind = _family = "soft"
    _fitted_attributes = (*INPUT_ATTRIBUTES, *_CURVES, "_forest", "_n_samples")
    loss_curve_: list[float]
    validation_loss_curve_: list[float]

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
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit(self, training: TrainingSet, n_threads: int) -> None:
        seed = draw_seeds(self.random_state, 1)[0]
        rng = np.random.default_rng([seed])
        rows, held = np.arange(len(training.targets)), np.arange(0)
        if self.early_stopping:
            rows, held = hold_out(training.targets, self.validation_fraction, rng)
            if not len(held):
                raise ValueError(
                    f"early_stopping has no row to hold out of {len(rows)}: each class keeps one. "
                    "Raise validation_fraction, or turn it off."
                )
        source = training.cross_fitter.out_of_fold(held, seed)
        with single_threaded_blas():
            forest, descent = prepare(self.get_params(), training, len(self.classes_), rng)
            trainer = SoftTrainer(
                forest, source, training.targets, training.weights, descent, rng, n_threads
            )
            self._run_epochs(trainer, rows, held)
        self._n_samples = len(rows)

    def _run_epochs(self, trainer: SoftTrainer, rows: Array, held: Array) -> None:
        self._forest, self.loss_curve_, self.validation_loss_curve_ = trainer.forest, [], []
        best, n_idle = math.inf, 0
        with progress_bar("Training", trainer.descent.n_epochs, self.verbose) as report:
            for _ in range(trainer.descent.n_epochs):
                trainer.descend(rows, report)
                if not trainer.forest.is_bounded():
                    raise ValueError("The weights grew without bound. Lower learning_rate.")
                self.loss_curve_.append(trainer.update_leaves(rows))
                if not len(held):
                    continue
                self.validation_loss_curve_.append(loss := _held_out_loss(trainer, held))
                n_idle = 0 if loss < best - self.tol else n_idle + 1
                if loss < best:
                    best, self._forest = loss, copy.deepcopy(trainer.forest)
                if n_idle >= self.n_iter_no_change:
                    break

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    @property
    def leaf_distributions_(self) -> Array:
        return self._forest.leaves.copy()

    def _write_outputs(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        check_parameters({"routing": self.routing}, self._rules)
        self._forest.write_probabilities(source, out, self.routing == "hard", n_threads)

    def _write_best(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        probabilities = np.empty((len(out), len(self.classes_)))
        self._write_outputs(source, probabilities, n_threads)
        out[:] = probabilities.argmax(axis=1)

    def _view(self) -> ModelView[Columns]:
        soft = SoftView(self._forest, self.routing == "hard", self._n_samples)
        return ModelView(self, self._columns(), self.classes_, soft=soft)

    def _with_forest(self, forest: SoftForest) -> Self:
        """Return a new model like this one, but with other weights."""
        other = self._blank()._copy_inputs(self)
        other._forest, other._n_samples = forest, self._n_samples
        other.loss_curve_, other.validation_loss_curve_ = [], []
        return other

    def _export(self) -> State:
        return super()._export() | {
            "forest": self._forest.pack(),
            "n_samples": self._n_samples,
            "loss_curve": np.array(self.loss_curve_, np.float64),
            "validation_loss_curve": np.array(self.validation_loss_curve_, np.float64),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        n_features = len(self._encoder.feature_columns)
        self._forest = SoftForest.unpack(state["forest"], n_features, len(self.classes_))
        self._n_samples = get(state, "n_samples", int)
        require(0 < self._n_samples < 2**31, "its number of samples is out of range")
        for name in _CURVES:
            setattr(self, name, get_array(state, name.removesuffix("_"), np.float64, None).tolist())


def _held_out_loss(trainer: SoftTrainer, held: Array) -> float:
    out = np.empty((len(held), trainer.forest.leaves.shape[2]))
    source = RowSubset(trainer.source, held)
    trainer.forest.write_probabilities(source, out, False, trainer.n_threads)
    own = np.maximum(out[np.arange(len(held)), trainer.labels[held]], LEAST_SHARE)
    return float(np.average(-np.log(own), weights=trainer.weights[held]))
