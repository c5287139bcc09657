"""What the estimators share whose bags hold out rows: the user's say in which rows those are."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike

from .._fit import Learner, TrainingSet
from .._input import Table
from .._input._frames import for_sklearn
from .._model import Model
from .._utils._parameters import FRACTION, NONE, POSITIVE, Allowed, Rules, number, one_of
from .._utils._typing import Array, TableLike
from ._callbacks import FitTasks, with_callbacks
from ._table import TableEstimator, learner_of, read_rows

Reader = Callable[[Model | None], TrainingSet]

SHARE = Allowed("a float between 0 and 1", lambda v: FRACTION.accepts(v) and v < 1)
# A file holds True in place of a function.
OWN_FUNCTION = Allowed("a function", lambda v: callable(v) or v is True)
_LOSSES = "squared_error", "absolute_error", "huber", "quantile", "poisson", "tweedie", "gamma"
_POWER = Allowed("a number between 1 and 2", lambda v: number(1, 2).accepts(v) and 1 < v < 2)
REGRESSION_RULES: Rules = {
    "loss": [one_of(*_LOSSES), OWN_FUNCTION],
    "power": [_POWER],
    "delta": [one_of("auto"), POSITIVE],
    "quantile": [NONE, SHARE],
}


class BaseBagged(TableEstimator):
    @with_callbacks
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
        X : array-like, sparse matrix, DataFrame or list of dict, of shape (n_samples, n_features)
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
        splits = learner.parameters["cv"]
        if X_val is not None and splits is not None:
            raise ValueError("X_val and cv both say which rows to stop on. Give only one.")
        stops = learner.parameters.get("early_stopping", True)
        if not stops and (X_val is not None or splits is not None):
            raise ValueError("X_val and cv give rows to stop on, but early_stopping is False.")
        if hasattr(splits, "split"):
            splits = splits.split(X, for_sklearn(y, "y"), for_sklearn(groups, "groups"))
        splits = None if splits is None else list(splits)

        def read(model: Model | None) -> TrainingSet:
            """Read the rows with a model's encoder, or else with a new one."""
            labels = y, sample_weight, n_threads, groups, splits
            if model is None:
                training = learner.read(X, *labels)
            else:
                training = learner.read_for(model, self._rows_for(model, X), *labels)
                training = learner.with_given(training, X, sample_weight)
            if X_val is None:
                return training
            model = training.model_with()
            try:
                rows = X_val, self._rows_for(model, X_val), y_val, sample_weight_val
                validation = learner.read_validation(model, *rows, n_threads)
            except ValueError as error:
                raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
            return replace(training, validation=validation)

        with self._refitting(X, y, sample_weight) as tasks:
            self._set_model(self._fit_model(learner, read, tasks, n_threads))
        return self

    def _rows_for(self, model: Model, X: TableLike) -> Table:
        holder = copy.copy(self)
        holder._model = model
        return read_rows(holder, X)

    def _fit_model(
        self, learner: Learner, read: Reader, tasks: FitTasks | None, n_threads: int
    ) -> Model:
        return learner.fit(read(None), n_threads)

    def _out_of_bag_outputs(self) -> Array:
        if self._fitted.out_of_bag is None:
            raise AttributeError("Out-of-bag predictions need a fit whose bags held out rows of X.")
        return self._fitted.link(self._fitted.out_of_bag)
