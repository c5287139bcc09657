"""The soft forest that classifies, behind scikit-learn's API."""

from dataclasses import replace
from typing import Any, ClassVar

from .._base import TableClassifier
from .._base._classifier import CLASS_WEIGHTS
from .._input._targets import ClassWeight
from .._model import Model, SoftForest
from .._utils._parameters import FRACTION, NONE, Rules, check_parameters, integer, one_of
from .._utils._typing import Array, Seed
from ._base import SOFT_RULES, BaseSoftForest


class SoftDecisionForestClassifier(TableClassifier, BaseSoftForest):
    """Full trees that send every row to every leaf, with a chance that sigmoid splits give.

    By default the splits read learned embeddings of the numbers and categories, and the leaves hold
    scores that add up. All of it learns by AdamW. A few networks of different shapes are each
    fitted in bags, which stop early, and are blended by their losses on the held-out rows. A
    parameter at "auto" differs between those networks, and any other value holds for all.

    Parameters
    ----------
    n_estimators : "auto" or int, default="auto"
        The trees in each network. "auto" is from 8 to 48, and 8 for fixed-point leaves.
    leaf_update : {"gradient", "fixed_point"}, default="gradient"
        "fixed_point" is the paper's forest: one network without embeddings, whose leaves hold
        class distributions and get a fixed-point update after each epoch. It averages its trees.
    n_bags : "auto" or int, default="auto"
        The bags of each network. "auto" is from 8 for a small table to 2 for a large one. With
        one bag, or without early stopping, there is one network. Fixed-point leaves have no bags.
    depth : "auto" or int, default="auto"
        The splits on each path. "auto" is 3, and more for many classes.
    max_features : int, float or None, default=0.5
        For fixed-point leaves: the number or share of the last hidden layer's units, or without one
        of the features, that each tree reads. None is all, which other trees always read.
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        The widths of the layers that the trees share. With ``()`` the splits read the inputs.
        "auto" is up to three SiLU layers, and for fixed-point leaves two of 256 ReLU units.
    routing : {"soft", "hard"}, default="soft"
        For fixed-point leaves, "hard" predicts from the one leaf that each tree's likelier sides
        lead to, which is faster. It may be changed after `fit`. Other trees always route softly.
    max_iter : "auto" or int, default="auto"
        The most epochs. "auto" makes some thousands of steps, in 10 to 128 epochs.
    batch_size : "auto" or int, default="auto"
        "auto" grows with the root of the rows, from 32 to 224. For fixed-point leaves it is 128.
    learning_rate : "auto" or float, default="auto"
        Adam's greatest step. It falls to 0 along a cosine by the last epoch. "auto" is about 0.01.
        For fixed-point leaves it is 0.003, and 0.05 without hidden layers.
    weight_decay : "auto" or float, default="auto"
        Each step shrinks the weights by this share of the learning rate. "auto" is 0.05 to 0.5.
    input_noise : "auto" or float, default="auto"
        The standard deviation of normal noise on the scaled features during descent. "auto" follows
        the distance between neighbouring rows, for fixed-point leaves and for tables such as
        pixels. Otherwise it is 0.
    early_stopping : "auto" or bool, default="auto"
        Whether to hold out rows, stop when their loss no longer falls, and keep the best epoch.
        "auto" does from 8 rows up, but not for fixed-point leaves.
    validation_fraction : "auto" or float, default="auto"
        The share of the rows that each bag holds out. "auto" is as for boosting, and 0.1 for
        fixed-point leaves.
    n_iter_no_change : "auto" or int, default="auto"
        The epochs that early stopping waits for a fall of at least `tol`. "auto" is a quarter of
        `max_iter` and at least 6, or 10 for fixed-point leaves.
    tol : float, default=1e-4
    cv : splitter, list of (train, test) rows or None, default=None
        Each split makes a bag, in place of `n_bags` shuffled ones.
    categorical_features, text_features, class_weight, n_jobs, verbose
        As for `NeuralDecisionTreeClassifier`.
    random_state : int, RandomState or Generator, default=None
        An integer makes a fit repeat exactly with the same processor and BLAS.

    Attributes
    ----------
    loss_curve_, validation_loss_curve_ : list of float
        The first bag's mean log loss in each epoch, on its training rows and on any held-out rows.
    n_iter_ : int
        The epochs that the first bag ran.
    leaf_distributions_ : ndarray of shape (n_estimators, 2**depth, n_classes)
        What each leaf of the first bag would predict, if every tree's leaf were like it.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each row's probabilities from the bags that held it out, or NaN.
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
        **SOFT_RULES,
        "class_weight": CLASS_WEIGHTS,
        "leaf_update": [one_of("gradient", "fixed_point")],
        "max_features": [NONE, integer(1), FRACTION],
        "routing": [one_of("soft", "hard")],
    }
    _kind = "soft"

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        leaf_update: str = "gradient",
        n_bags: int | str = "auto",
        depth: int | str = "auto",
        max_features: int | float | None = 0.5,
        hidden_layer_sizes: tuple[int, ...] | int | str = "auto",
        routing: str = "soft",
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
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.leaf_update = leaf_update
        self.n_bags = n_bags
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
        self.cv = cv
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _get_model(self) -> Model:
        """Return the model with the present `routing`, which may change after the fit."""
        model, member = super()._get_model(), self._first_member
        check_parameters({"routing": self.routing}, self._rules)
        if not isinstance(member, SoftForest):
            return model
        return replace(model, members=[replace(member, is_hard=self.routing == "hard")])

    def _parameters_for(self, model: Model) -> dict[str, Any]:
        is_fixed_point = isinstance(model.members[0], SoftForest)
        return {"leaf_update": "fixed_point" if is_fixed_point else "gradient"}

    @property
    def leaf_distributions_(self) -> Array:
        member = self._first_member
        if isinstance(member, SoftForest):
            return member.leaves.copy()
        bag = member.bags[0]
        scores = len(bag.splits) * bag.leaves[:, :-1].T + bag.leaves[:, -1] + member.baseline
        return self._fitted.link(scores).reshape(len(bag.splits), -1, self.n_classes_)

    @property
    def oob_decision_function_(self) -> Array:
        return self._out_of_bag_outputs()
