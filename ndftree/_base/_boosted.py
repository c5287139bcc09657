"""Bags of boosted trees, whatever they predict."""

import zlib
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._core.predict import _predict
from .._fit._boosted._bags import Fold, draw_bags, given_folds
from .._fit._boosted._job import (
    NO_BAG,
    BagResult,
    BoostedBag,
    BoostingJob,
    Labelled,
    boosting_defaults,
)
from .._fit._boosted._objectives import Objective
from .._fit._cluster import active_client, boost_on_cluster
from .._fit._grown._growth import GROWTH_RULES
from .._fit._grown._leaves import read_directions
from .._format._state import State, get, get_array, pack_trees, require, unpack_trees
from .._input import Columns, Encoder
from .._input._frames import for_sklearn
from .._input._targets import read_weights, to_unit_mean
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
from .._utils._threads import count_threads
from .._utils._typing import Array, Seed, TableLike
from .._view import LINKS, Boosting, ModelView, TreeView, view_of
from ._table import INPUT_ATTRIBUTES, TableEstimator, TrainingSet, all_or_nothing

_AUTO = one_of("auto")
_SPLITS = Allowed(
    "a splitter or a list of splits",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or hasattr(v, "__iter__")),
)
_SHARE = Allowed("a float between 0 and 1", lambda v: FRACTION.accepts(v) and v < 1)
_RATE = Allowed("a number above 0 and at most 2", lambda v: number(0, 2).accepts(v) and v > 0)
_SHARED = "max_leaf_nodes", "max_node_samples", "n_steps"

BOOSTING_RULES: Rules = {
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
    "cv": [NONE, _SPLITS],
    "warm_start": [BOOLEAN],
}


@dataclass(frozen=True)
class Stopping:
    """What the user said of the rows to stop on."""

    folds: list[Fold] | None = None
    # X, y and the weights.
    validation: tuple[Any, Any, Any] | None = None


class BoostedEstimator(TableEstimator):
    _rules: ClassVar[Rules] = {**TableEstimator._rules, **BOOSTING_RULES}
    _family = "boosted"
    _encodes_in_detail = True
    _trains_by_column = True  # since shallow trees read a few columns of many rows
    _fitted_attributes = (*INPUT_ATTRIBUTES, "_bags", "_boosting", "_oob_scores", "_origin")

    n_bags: int | str
    cv: Any
    early_stopping: bool | str
    validation_fraction: float | str
    monotonic_cst: Any
    warm_start: bool
    random_state: Seed
    verbose: int

    _bags: list[BoostedBag]
    _boosting: Boosting
    # Each training row's scores from the bags that held it out, or None.
    _oob_scores: Array | None
    # The seed and the checksum of the fit that `warm_start` can go on with, or None.
    _origin: tuple[int, int] | None

    @abstractmethod
    def _objective(self, training: Labelled) -> Objective: ...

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
        check_parameters(self.get_params(deep=False), self._rules)
        n_threads = count_threads(self.n_jobs)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together, also for sample_weight_val.")
        if X_val is not None and self.cv is not None:
            raise ValueError("X_val and cv both say which rows to stop on. Give only one.")
        if not self.early_stopping and (X_val is not None or self.cv is not None):
            raise ValueError("X_val and cv give rows to stop on, but early_stopping is False.")
        with all_or_nothing(self):
            self.__dict__.pop("_notes", None)
            splits = self.cv
            if hasattr(splits, "split"):
                splits = splits.split(X, for_sklearn(y, "y"), for_sklearn(groups, "groups"))
            splits = None if splits is None else list(splits)
            training = self._read_training_set(
                X, y, sample_weight, n_threads, False, groups, splits
            )
            stopping = Stopping(
                None if splits is None else given_folds(splits, training.positions),
                None if X_val is None else (X_val, y_val, sample_weight_val),
            )
            self._fit(training, n_threads, stopping)
        return self

    def _read_validation(self, X: TableLike, y: Any, weights: Any, n_threads: int) -> Labelled:
        try:
            table = self._read(X)
            targets, weights = self._read_targets(y, read_weights(weights, table.shape[0]), True)
            kept = np.flatnonzero(weights)
            source = self._encoder.encode(table.take(kept), n_threads)
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
        return Labelled(source, targets[kept], to_unit_mean(weights[kept]))

    def _fit(self, training: TrainingSet, n_threads: int, stopping: Stopping | None = None) -> None:
        earlier = getattr(self, "_bags", []) if self.warm_start else []
        seed = self._origin[0] if earlier and self._origin else draw_seeds(self.random_state, 1)[0]
        job = self._plan(training, stopping or Stopping(), seed, n_threads)
        origin = seed, self._checksum(job)
        if earlier:
            self._check_warm_start(job, origin)
        with progress_bar("Boosting", None, self.verbose) as report:
            if client := active_client():
                done = boost_on_cluster(client, job, earlier, report)
            else:
                done = job.run(range(len(job.folds)), earlier, n_threads, report)
        self._keep_bags(job, done, n_threads)
        self._keep_out_of_bag(job, done, training)
        self._origin = origin

    def _keep_bags(self, job: BoostingJob, done: list[BagResult], n_threads: int) -> None:
        self._bags, self._oob_scores, self._origin = [result.bag for result in done], None, None
        baseline, residuals = job.objective.baseline, np.hstack([r.residuals for r in done])
        if len(residuals):
            weights = np.hstack([result.weights for result in done])
            baseline = baseline + job.objective.correction(residuals, weights)
        self._boosting = Boosting(baseline, job.objective.link)
        if job.objective.link == "exp":
            self._match_total(job.training, n_threads)

    def _keep_out_of_bag(
        self, job: BoostingJob, done: list[BagResult], training: TrainingSet
    ) -> None:
        # The last row stands for those of zero weight.
        totals = np.zeros((len(training.kept) + 1, len(job.objective.baseline)))
        counts = np.zeros((len(totals), 1))
        for (_, held), result in zip(job.folds, done, strict=True):
            totals[held] += result.held_scores
            counts[held] += 1
        means = totals / np.where(counts > 0, counts, np.nan)
        if job.objective.level is not None:  # the correction is part of what a quantile predicts
            means += self._boosting.baseline - job.objective.baseline
        self._oob_scores = means[training.positions] if counts.any() else None

    def _plan(
        self, training: TrainingSet, stopping: Stopping, seed: int, n_threads: int
    ) -> BoostingJob:
        source, targets = training.source, training.targets
        labelled = Labelled(source, targets, training.weights)
        objective = self._objective(labelled)
        directions = read_directions(self.monotonic_cst, self._columns())
        if directions is not None and len(objective.baseline) > 1:
            raise ValueError("monotonic_cst needs numbers or two classes.")

        given, validation = self.get_params(deep=False), None
        if stopping.validation:
            validation = self._read_validation(*stopping.validation, n_threads)
        units = np.arange(len(targets), dtype="i4") if training.groups is None else training.groups
        folds = stopping.folds or draw_bags(given, targets, units, bool(validation), seed)
        stops = bool(validation or len(folds[0][1]))
        chosen = boosting_defaults(given, labelled, objective, len(folds), stops)
        seeds = draw_seeds(seed, len(folds))
        return BoostingJob(
            chosen, objective, labelled, validation, folds, seeds, training.cross_fitter, directions
        )

    def _match_total(self, training: Labelled, n_threads: int) -> None:
        """Averaging logarithms and stopping early both lower the predicted total of counts."""
        means = np.empty((len(training.weights), 1))
        self._write_outputs(training.source, means, n_threads)
        ratio = training.weights @ training.targets / (training.weights @ means)
        self._boosting = replace(self._boosting, baseline=self._boosting.baseline + np.log(ratio))

    def _checksum(self, job: BoostingJob) -> int:
        checksum = zlib.crc32(f"{self._encoder.fingerprint} {job.objective.link}".encode())
        directions = [] if job.directions is None else [job.directions]
        held = [own for _, own in job.folds]
        sizes = np.array(list(map(len, held)))
        parts = job.training.targets, job.training.weights, job.objective.baseline, sizes
        judges = [job.validation.targets, job.validation.weights] if job.validation else []
        for array in (*parts, *held, *directions, *judges):
            checksum = zlib.crc32(array.tobytes(), checksum)
        return checksum

    def _check_warm_start(self, job: BoostingJob, origin: tuple[int, int]) -> None:
        if origin != self._origin:
            raise ValueError(
                "warm_start goes on with an earlier call to fit, so it needs the same rows, "
                "weights, rows to stop on, loss, bags and monotonic_cst. It cannot go on with a "
                "compressed model."
            )
        if job.parameters["max_iter"] < self.n_iter_:
            raise ValueError(
                f"max_iter is {job.parameters['max_iter']}, but warm_start keeps the "
                f"{self.n_iter_} rounds that are already fitted."
            )

    def _trees(self) -> list[Tree]:
        return [tree for bag in self._bags for tree in bag.trees]

    def _view(self) -> ModelView[Columns]:
        classes, sizes = getattr(self, "classes_", None), [len(bag.trees) for bag in self._bags]
        boosting = replace(self._boosting, bag_sizes=tuple(sizes))
        return ModelView(self, self._columns(), classes, [self._trees()], boosting=boosting)

    def _with_trees(
        self, trees: list[Tree], encoder: Encoder | None = None, baseline: Array | None = None
    ) -> Self:
        """Return a new model like this one, whose one bag has these trees in this order."""
        other = self._blank()._copy_inputs(self, encoder)
        baseline = self._boosting.baseline if baseline is None else baseline
        other._bags = [replace(NO_BAG, trees=trees)]
        other._boosting = replace(self._boosting, baseline=baseline)
        other._oob_scores = other._origin = None
        return other

    def _write_scores(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        _predict.predict_sum(self._trees(), source, out, n_threads)
        out += self._boosting.baseline

    def _write_outputs(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        scores = np.empty((len(out), len(self._boosting.baseline)))
        self._write_scores(source, scores, n_threads)
        out[:] = self._boosting.outputs(scores)

    def _predict_scores(self, X: TableLike) -> Array:
        table = self._read(X)
        out = np.empty((table.shape[0], len(self._boosting.baseline)))
        return self._fill_by_block(table, out, self._write_scores)

    def _staged_scores(self, X: TableLike) -> Iterator[Array]:
        """A bag that has stopped stays as it is in the later rounds."""
        table, n_threads = self._read(X), count_threads(self.n_jobs)
        source = self._encoder.encode(table, n_threads)
        scores = np.tile(self._boosting.baseline, (table.shape[0], 1))
        step = np.empty_like(scores)
        for n in range(self.n_iter_):
            trees = [bag.trees[n] for bag in self._bags if n < len(bag.trees)]
            _predict.predict_sum(trees, source, step, n_threads)
            scores = scores + step
            yield scores

    def _out_of_bag_outputs(self) -> Array:
        if (scores := vars(self).get("_oob_scores")) is None:
            raise AttributeError("Out-of-bag predictions need a fit whose bags held out rows of X.")
        return self._boosting.outputs(scores)

    def _curves(self, which: int) -> list[Array]:
        curves = [-bag.losses[:, which] for bag in self._bags]
        return [own if np.isfinite(own).any() else own[:0] for own in curves]

    @property
    def n_iter_(self) -> int:
        return max(len(bag.trees) for bag in self._bags)

    @property
    def n_iter_per_bag_(self) -> Array:
        return np.array([len(bag.trees) for bag in self._bags])

    @property
    def train_score_(self) -> list[Array]:
        return self._curves(0)

    @property
    def validation_score_(self) -> list[Array]:
        return self._curves(1)

    @property
    def feature_importances_(self) -> Array:
        return view_of(self).column_importances()

    def _export(self) -> State:
        return super()._export() | {
            "trees": pack_trees(self._trees()),
            "bags": [
                {"size": len(bag.trees), "n_early": bag.n_early, "losses": bag.losses}
                for bag in self._bags
            ],
            "baseline": self._boosting.baseline,
            "link": self._boosting.link,
            "oob_scores": self._oob_scores,
            "origin": self._origin and list(self._origin),
        }

    @abstractmethod
    def _links(self) -> dict[str, int]:
        """The links that the task allows, each with its number of scores."""

    def _restore(self, state: State) -> None:
        super()._restore(state)
        link = get(state, "link", str)
        require(link in LINKS and link in self._links(), "its link is invalid")
        width = self._links()[link]
        self._boosting = Boosting(get_array(state, "baseline", np.float64, width), link)
        trees = unpack_trees(state["trees"], len(self._encoder.feature_columns), width)
        require(TreeView(trees[0]).has_values, "its leaves are of another kind")
        self._bags = []
        for bag in get(state, "bags", list):
            size, n_early = get(bag, "size", int), get(bag, "n_early", int)
            losses = get_array(bag, "losses", np.float64, None, 2, finite=False)
            require(0 <= n_early <= size <= len(trees) and size, "its bags' sizes do not add up")
            self._bags.append(BoostedBag(trees[:size], n_early, losses))
            trees = trees[size:]
        require(not trees, "its bags' sizes do not add up")
        self._oob_scores = self._origin = None
        if state["oob_scores"] is not None:
            self._oob_scores = get_array(state, "oob_scores", np.float64, None, width, finite=False)
        if state["origin"] is not None:
            seed, checksum = map(int, get(state, "origin", list))
            self._origin = seed, checksum
