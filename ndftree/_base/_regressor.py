"""The task of predicting numbers."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from .._format._state import State, get, require
from .._input._frames import for_sklearn
from .._input._numbers import read_numbers
from .._input._targets import as_weights
from .._utils._typing import Array, TableLike
from ._table import TableEstimator


class TableRegressor(RegressorMixin, TableEstimator):
    """A row's target is a row of values, with one for each output."""

    @property
    def _width(self) -> int:
        return self.n_outputs_

    def _copy_outputs(self, origin: Any) -> None:
        self.n_outputs_ = origin.n_outputs_

    def _read_targets(
        self, y: ArrayLike | None, weights: Array, continues: bool
    ) -> tuple[Array, Array]:
        values = read_numbers(y, len(weights))
        if continues:
            self._check_output_count(values.shape[1])
        else:
            self.n_outputs_ = values.shape[1]
        return values, weights

    def _as_numbers(self, values: Array) -> Array:
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _export(self) -> State:
        return super()._export() | {"n_outputs": self.n_outputs_}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.n_outputs_ = get(state, "n_outputs", int)
        require(0 < self.n_outputs_ < 2**31, "its number of outputs is out of range")

    def predict(self, X: TableLike) -> Array:
        """Return each row's expected target, or with several outputs a row of them."""
        return self._as_numbers(self._predict_outputs(X))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², the share of the variance of y that the predictions explain."""
        weights = None if sample_weight is None else as_weights(sample_weight)
        return super().score(X, for_sklearn(y, "y"), weights)
