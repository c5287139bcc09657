"""What the estimators share whose bags hold out rows: the user's say in which rows those are."""

from dataclasses import replace
from typing import Self

from numpy.typing import ArrayLike

from .._input._frames import for_sklearn
from .._model import Model
from .._utils._parameters import FRACTION, NONE, Allowed, Rules, one_of
from .._utils._typing import Array, TableLike
from ._table import TableEstimator, learner_of, read_rows

SHARE = Allowed("a float between 0 and 1", lambda v: FRACTION.accepts(v) and v < 1)
REGRESSION_RULES: Rules = {
    "loss": [one_of("squared_error", "absolute_error", "poisson", "quantile")],
    "quantile": [NONE, SHARE],
}


class BaseBagged(TableEstimator):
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
        training = learner.read(X, y, sample_weight, n_threads, groups, splits)
        earlier = self._earlier_model()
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

    def _earlier_model(self) -> Model | None:
        """Return the model that a fit goes on from, if any."""
        return None

    def _out_of_bag_outputs(self) -> Array:
        if self._fitted.out_of_bag is None:
            raise AttributeError("Out-of-bag predictions need a fit whose bags held out rows of X.")
        return self._fitted.link(self._fitted.out_of_bag)
