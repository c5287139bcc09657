"""What every regressor of tables shares."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._input._frames import for_sklearn
from .._input._targets import as_weights
from .._model import Numbers
from .._model._quantiles._curves import LEAST_ROWS, read_levels
from .._utils._typing import Array, TableLike
from ._table import TableEstimator, read_rows


class TableRegressor(RegressorMixin, TableEstimator):
    _task_type = Numbers

    def predict(self, X: TableLike) -> Array:
        """Return each row's expected target, or with several outputs a row of them."""
        model = self._get_model()
        return model.task.decode(model.predict_outputs(read_rows(self, X), self._count_threads()))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², the share of the variance of y that the predictions explain."""
        weights = None if sample_weight is None else as_weights(sample_weight)
        return super().score(X, for_sklearn(y, "y"), weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._learner_type(vars(self), Numbers).has_counts
        return tags


class QuantileRegressor(TableRegressor):
    """A regressor whose fit also summarises its errors."""

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> Array:
        """Return quantiles of each row's target. A higher one is never below a lower one.

        They come from the errors on training rows that the trees did not grow on, so about 90% of
        new targets lie between the 0.05 and the 0.95 quantile.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        quantiles : float, or list of float
            From 0 to 1, in any order.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            With several outputs the shape is (n_samples, n_outputs, n_quantiles). A single float
            gives no last axis.
        """
        levels, model = read_levels(quantiles), self._get_model()
        table = read_rows(self, X)
        if model.quantiles is None:
            raise ValueError(
                f"predict_quantiles needs a summary of at least {LEAST_ROWS} training rows that "
                "these very trees left out, which only a call to fit makes. The model was fitted "
                "on too few rows or without early stopping, was converted, refined or compressed "
                "to a small size, is one tree of a forest, gained trees from other data, or was "
                "saved without one by an earlier version."
            )
        found = model.predict_quantiles(table, levels.ravel(), self._count_threads())
        return model.task.decode(found if levels.ndim else found[..., 0])
