"""Bags of boosted trees, whatever they predict."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._fit._boosted._learner import BoostingLearner
from .._fit._grown._growth import GROWTH_RULES
from .._input._frames import for_sklearn
from .._model import SumOfTrees
from .._utils._parameters import (
    BOOLEAN,
    FRACTION,
    NONE,
    RUN_RULES,
    SPLITS,
    Allowed,
    Rules,
    integer,
    number,
    one_of,
)
from .._utils._typing import Array, TableLike
from ._table import TableEstimator, learner_of, read_rows

_AUTO = one_of("auto")
_SHARE = Allowed("a float between 0 and 1", lambda v: FRACTION.accepts(v) and v < 1)
_RATE = Allowed("a number above 0 and at most 2", lambda v: number(0, 2).accepts(v) and v > 0)
_SHARED = "max_leaf_nodes", "max_node_samples", "n_steps"

BOOSTING_RULES: Rules = {
    **RUN_RULES,
    **{name: GROWTH_RULES[name] for name in _SHARED},
    "weight_price": GROWTH_RULES["weight_price"][2:],
    "topology": [one_of("auto", "threshold", "perceptron")],
    "n_bags": [_AUTO, integer(1, 1000)],
    "learning_rate": [_AUTO, _RATE],
    "max_iter": [_AUTO, integer(1, 10**7)],
    "max_depth": [_AUTO, NONE, integer(1)],
    "min_samples_leaf": [_AUTO, integer(1)],
    "l2_regularization": [_AUTO, number(0, 1e12)],
    "max_features": [_AUTO, FRACTION],
    "subsample": [_AUTO, FRACTION],
    "max_bins": [integer(2, 255)],
    "early_stopping": [_AUTO, BOOLEAN],
    "validation_fraction": [_AUTO, _SHARE],
    "n_iter_no_change": [_AUTO, integer(1, 10**7)],
    "cv": [NONE, SPLITS],
    "warm_start": [BOOLEAN],
}


class BaseBoosting(TableEstimator):
    _learner_type = BoostingLearner

    cv: Any
    early_stopping: bool | str
    warm_start: bool

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: TableLike = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            The rows. They need no scaling or encoding, and NaN marks a missing value.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter, and a row of zero weight has no effect.
        X_val, y_val, sample_weight_val : default=None
            Rows for every bag to stop on. Each bag then trains on all of X.
        groups : array-like of shape (n_samples,), default=None
            The rows of one group, such as one patient's, are held out together.

        Returns
        -------
        self
        """
        learner, n_threads = learner_of(self), self._count_threads()
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together, also for sample_weight_val.")
        if X_val is not None and self.cv is not None:
            raise ValueError("X_val and cv both say which rows to stop on. Give only one.")
        if not self.early_stopping and (X_val is not None or self.cv is not None):
            raise ValueError("X_val and cv give rows to stop on, but early_stopping is False.")
        splits = self.cv
        if hasattr(splits, "split"):
            splits = splits.split(X, for_sklearn(y, "y"), for_sklearn(groups, "groups"))
        splits = None if splits is None else list(splits)
        training = learner.read(X, y, sample_weight, n_threads, groups, splits)
        earlier = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        with self._refitting():
            if X_val is not None:
                self._model = training.model_with()  # X_val must have these columns
                try:
                    rows = read_rows(self, X_val), y_val, sample_weight_val
                    validation = learner.read_validation(self._model, *rows, n_threads)
                except ValueError as error:
                    raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
                training = replace(training, validation=validation)
            self._set_model(learner.fit(training, n_threads, earlier))
        return self

    def _staged_scores(self, X: TableLike) -> Iterator[Array]:
        model, n_threads = self._get_model(), self._count_threads()
        source = model.encoder.encode(read_rows(self, X), n_threads)
        yield from model.only(SumOfTrees).staged_scores(source, n_threads)

    def _staged_outputs(self, X: TableLike) -> Iterator[Array]:
        return (self._fitted.link(scores) for scores in self._staged_scores(X))

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (self._fitted.task.decode(outputs) for outputs in self._staged_outputs(X))

    def _out_of_bag_outputs(self) -> Array:
        if self._fitted.out_of_bag is None:
            raise AttributeError("Out-of-bag predictions need a fit whose bags held out rows of X.")
        return self._fitted.link(self._fitted.out_of_bag)

    def _curves(self, column: int) -> list[Array]:
        curves = [-bag.losses[:, column] for bag in self._fitted.only(SumOfTrees).bags]
        return [curve if np.isfinite(curve).any() else curve[:0] for curve in curves]

    @property
    def n_iter_(self) -> int:
        return self._fitted.only(SumOfTrees).n_rounds

    @property
    def n_iter_per_bag_(self) -> Array:
        return np.array([len(bag.trees) for bag in self._fitted.only(SumOfTrees).bags])

    @property
    def train_score_(self) -> list[Array]:
        return self._curves(0)

    @property
    def validation_score_(self) -> list[Array]:
        return self._curves(1)

    @property
    def feature_importances_(self) -> Array:
        return self._get_model().column_importances()
