"""What each task adds to grown trees: its criterion, and what their leaves can predict."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core import _predict
from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.grow._criterion import Criterion
from .._core.grow._deviance import Poisson, SquaredError
from .._core.grow._likelihood import Likelihood
from .._fit._growth import GrowthJob
from .._fit._held_out import Errors, Reached, reach_leaves
from .._fit._pilots import grow_pilots
from .._fit._sampling import Sampler
from .._fit._totals import match_totals
from .._format._state import State
from .._input._numbers import check_counts, deviations, usual_range, winsorize
from .._utils._parameters import MAPPING, NONE, Allowed, Rules, one_of
from .._utils._threads import map_in_threads
from .._utils._typing import Array, TableLike
from .._view import TreeView
from ._classifier import TableClassifier
from ._grown import GrownEstimator
from ._quantiles import Quantiles, read_levels
from ._regressor import TableRegressor
from ._table import TrainingSet

MAPPINGS = Allowed(
    "a list of dicts", lambda v: isinstance(v, list) and all(map(MAPPING.accepts, v))
)
_LEAST_SCALE = 1e-60
# Of the rows, for each tree. More would cost time and bytes, and add little to the quantiles.
_ENOUGH_HELD_SHARE = 0.2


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

    def _write_best(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        _predict.predict_best(self._trees(), source, out, n_threads)


class GrownRegressor(GrownEstimator, TableRegressor):
    _rules: ClassVar[Rules] = {
        **GrownEstimator._rules,
        "criterion": [one_of("squared_error", "poisson")],
    }
    _has_values = True
    _quantiles: Quantiles | None = None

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
        """Keep what `predict_quantiles` needs. If no tree left a row out, pilot trees do."""
        trees = judges = self._trees()

        def judge(number: int) -> Reached:
            rows = sampler.held_out(seeds[number])
            step = max(int(len(rows) / (_ENOUGH_HELD_SHARE * len(sampler.samples))), 1)
            source = job.source_of(seeds[number])
            return reach_leaves(trees[number], source, rows[number % step :: step])

        if sampler.n_drawn is not None:
            reached = judged = list(map_in_threads(judge, range(len(trees)), n_threads))
        else:
            count = min(len(trees), 4)
            pilots = grow_pilots(job, sampler, seeds[0], count, n_threads)
            judges, rows = pilots.trees, pilots.held["row"]
            reached = [reach_leaves(tree, job.source, rows) for tree in trees]
            judged = [reach_leaves(tree, pilots.source, rows) for tree in judges]
        self._quantiles = None
        if any(len(rows) for rows, _ in reached):
            residuals = _residuals(
                list(map(TreeView, judges)), judged, training.targets, len(trees)
            )
            self._quantiles = Quantiles.of(
                trees, reached, training.targets, residuals, training.weights
            )

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> Array:
        """Return quantiles of each row's target. A higher one is never below a lower one.

        They come from training rows that the trees did not grow on, so about 90% of new targets
        lie between the 0.05 and the 0.95 quantile.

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
        held = self._held_out_rows()
        if held is None:
            raise ValueError(
                "predict_quantiles needs the training rows that these very trees left out, which "
                "only a call to fit keeps. The model was fitted on too few rows, was "
                "converted, refined or compressed, is one tree of a forest, or gained trees from "
                "other data."
            )

        def write(source: FeatureSource, out: Array, n_threads: int) -> None:
            leaves = np.empty((len(out), len(held.trees)), np.intp)
            means = np.empty((len(out), self.n_outputs_))
            _predict.apply(self._trees(), source, leaves, n_threads)
            self._write_outputs(source, means, n_threads)
            out[:] = held.predict(leaves, means, levels.ravel())

        out = np.empty((table.shape[0], self.n_outputs_, levels.size))
        out = self._as_numbers(self._fill_by_block(table, out, write))
        return out if levels.ndim else out[..., 0]

    def _held_out_rows(self) -> Quantiles | None:
        """They describe the fitted trees, which a user may since have changed in `estimators_`."""
        held = self._quantiles
        return held if held and list(held.trees) == self._trees() else None

    def _export(self) -> State:
        held = self._held_out_rows()
        return super()._export() | {"quantiles": held and held.pack()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        held: Any = state["quantiles"]
        self._quantiles = (
            None if held is None else Quantiles.unpack(held, self._trees(), self._width)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.criterion == "poisson"
        return tags


def _residuals(
    judges: list[TreeView], judged: list[Reached], targets: Array, n_trees: int
) -> Array:
    rows = np.concatenate([own for own, _ in judged])
    pairs = zip(judges, judged, strict=True)
    said = np.concatenate(
        [view.leaf_table()[view.leaf_numbers[nodes]] for view, (_, nodes) in pairs]
    )
    errors = Errors.of(rows, targets[rows] - said, len(targets))
    return errors.residuals(n_trees, np.ptp(usual_range(targets), axis=0))
