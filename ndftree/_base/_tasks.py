"""What each task adds to grown trees: its criterion, and what their leaves can predict."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.grow._criterion import Criterion
from .._core.grow._deviance import Poisson, SquaredError
from .._core.grow._likelihood import Likelihood
from .._core.predict import _predict
from .._fit._grown._growth import GrowthJob
from .._fit._grown._judging import measure_errors
from .._fit._grown._leaves import with_leaf_values
from .._fit._grown._sampling import Sampler
from .._fit._grown._totals import match_totals
from .._format._state import State, require
from .._input import Columns, Encoder
from .._input._numbers import check_counts, deviations, usual_range, winsorize
from .._model._quantiles._curves import LEAST_ROWS, read_levels
from .._model._quantiles._listed import ListedQuantiles
from .._model._quantiles._summaries import Quantiles
from .._utils._parameters import MAPPING, NONE, Allowed, Rules, one_of
from .._utils._typing import Array, TableLike
from .._view import ModelView, TreeView
from ._classifier import TableClassifier
from ._grown import GrownEstimator
from ._regressor import TableRegressor
from ._table import TrainingSet

MAPPINGS = Allowed(
    "a list of dicts", lambda v: isinstance(v, list) and all(map(MAPPING.accepts, v))
)
_LEAST_SCALE = 1e-60
_KINDS_OF_QUANTILES: dict[str, type[Quantiles | ListedQuantiles]] = {
    "summaries": Quantiles,
    "listed": ListedQuantiles,
}


class GrownClassifier(GrownEstimator, TableClassifier):
    """Several outputs are fitted by the squared error of their probabilities: the Gini impurity."""

    _rules: ClassVar[Rules] = {
        **GrownEstimator._rules,
        "class_weight": [NONE, one_of("balanced"), MAPPING, MAPPINGS],
    }

    @property
    def _has_values(self) -> bool:
        return self.n_outputs_ > 1

    def _criterion(self, training: TrainingSet) -> Criterion:
        if self._has_values:
            return SquaredError(training.targets, np.ones(self._width), 1.0)
        return Likelihood(self._width)

    def _finish_trees(self, trees: list[Tree], training: TrainingSet, n_threads: int) -> list[Tree]:
        """Smoothing treats each class apart, so each output's shares are made to sum to 1 again."""
        if not self._has_values:
            return trees
        finished = []
        for view in map(TreeView, trees):
            parts = self._by_output(view.leaf_table())
            shares = np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])
            finished.append(with_leaf_values(view, shares))
        return finished

    def _write_best(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        _predict.predict_best(self._trees(), source, out, n_threads)

    def _view(self) -> ModelView[Columns]:
        return replace(super()._view(), doubt=self._doubt)

    def _with_trees(self, trees: list[Tree], encoder: Encoder | None = None) -> Self:
        other = super()._with_trees(trees, encoder)
        other._doubt = self._doubt
        return other


class GrownRegressor(GrownEstimator, TableRegressor):
    _rules: ClassVar[Rules] = {
        **GrownEstimator._rules,
        "criterion": [one_of("squared_error", "poisson")],
    }
    _has_values = True
    _quantiles: Quantiles | ListedQuantiles | None = None

    criterion: str

    def _read_targets(
        self, y: ArrayLike | None, weights: Array, continues: bool
    ) -> tuple[Array, Array]:
        values, weights = super()._read_targets(y, weights, continues)
        if self.criterion == "poisson":
            check_counts(values, weights)
        return values, weights

    def _criterion(self, training: TrainingSet) -> Criterion:
        """Each output is measured by its own spread, so that none drowns out another."""
        values, weights = training.targets, training.weights
        if self.criterion == "poisson":
            scales = np.maximum(np.average(values, axis=0, weights=weights), 1e-300)
            return Poisson(values, scales, 2 / scales.mean())
        scales = deviations(winsorize(values, usual_range(values)), weights)
        scales = np.maximum(scales, _LEAST_SCALE * np.ptp(values, axis=0))
        return SquaredError(values, scales, 1 / max(np.mean(scales**2), 1e-300))

    def _finish_trees(self, trees: list[Tree], training: TrainingSet, n_threads: int) -> list[Tree]:
        return match_totals(trees, training.source, training.targets, training.weights, n_threads)

    def _keep_held_out_rows(
        self,
        training: TrainingSet,
        job: GrowthJob,
        sampler: Sampler,
        seeds: list[int],
        n_threads: int,
    ) -> None:
        """Keep the summaries that `predict_quantiles` needs."""
        trees = self._trees()
        errors = measure_errors(trees, training.targets, job, sampler, seeds, n_threads)
        self._quantiles = Quantiles.of(trees, training, job, errors, seeds[0], n_threads)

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
        levels, table = read_levels(quantiles), self._read(X)
        fitted = self._current_quantiles()
        if fitted is None:
            raise ValueError(
                f"predict_quantiles needs a summary of at least {LEAST_ROWS} training rows that "
                "these very trees left out, which only a call to fit makes. The model was fitted "
                "on too few rows, was converted, refined or compressed, is one tree of a forest, "
                "or gained trees from other data."
            )

        def write(source: FeatureSource, out: Array, n_threads: int) -> None:
            means = np.empty((len(out), self.n_outputs_))
            self._write_outputs(source, means, n_threads)
            out[:] = fitted.predict(source, means, levels.ravel(), n_threads)

        out = np.empty((table.shape[0], self.n_outputs_, levels.size))
        out = self._as_numbers(self._fill_by_block(table, out, write))
        return out if levels.ndim else out[..., 0]

    def _current_quantiles(self) -> Quantiles | ListedQuantiles | None:
        """Return the fitted quantiles, unless the user has since changed `estimators_`."""
        fitted = self._quantiles
        return fitted if fitted and list(fitted.trees) == self._trees() else None

    def _export(self) -> State:
        fitted = self._current_quantiles()
        return super()._export() | {"quantiles": fitted and fitted.pack()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        packed, self._quantiles = state["quantiles"], None
        if packed is not None:
            require(packed["kind"] in _KINDS_OF_QUANTILES, "its quantiles are of an unknown kind")
            kind = _KINDS_OF_QUANTILES[packed["kind"]]
            self._quantiles = kind.unpack(packed, self._trees(), self._width)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags
