"""From a boosted model's parameters to its bags of trees."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.boost._bag import Bag, boost
from ..._core.boost._bins import Bins
from ..._core.boost._rows import Rows
from ..._core.predict._predict import predict_sum
from ..._core.threads._monitor import Monitor
from ..._input._numbers import measure_concentration
from ..._model import BoostedBag, Identity, SumOfTrees
from ..._utils._progress import run_monitored
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from .._bagging import BaggedJob, BagResult
from .._bags import blend, measure_largeness
from .._grown._automatic import LEAST_LEARNABLE_ROWS
from .._grown._growth import core_settings
from .._objectives import Objective
from .._training_set import Labelled
from ._binning import BinnedFeatures, bin_features

_MOST_INPUTS = 32
_LEAST_ROWS_FOR_THREADS = 50_000
_MOST_NARROW_FEATURES = 64
_LEAST_INFLUENCE = 0.2
# In nats: about what the best of many useless cuts gains, in a small and in a large table.
_CHANCE_GAINS = 2, 4
_SURCHARGE_PER_SPLIT, _SURCHARGE_PER_WEIGHT = 1.5, 1.0
_MOST_TINY_ROWS, _LEAST_USUAL_ROWS = 100, 500
_ROUNDS_WITH_STOPPING, _ROUNDS_WITHOUT = 5000, 100


class Pace(NamedTuple):
    """The rate rises, since a long fit has little noise and can take longer steps."""

    first_rate: float
    last_rate: float
    rising_rounds: int
    # The share by which the held-out loss must fall to count as a new best.
    tolerance: float
    # The rounds on all rows that follow early stopping, as a share of those before.
    finishing_share: float


_CAREFUL = Pace(0.06, 0.18, 240, 1e-3, 0.4)
_QUICK = Pace(0.1, 0.2, 100, 2e-3, 0.2)
# What each bag in turn multiplies the defaults by.
_WIDE_VARIETY: tuple[dict[str, float], ...] = (
    {},
    {"max_depth": 0.5},
    {"max_depth": 1.6, "max_features": 0.6},
    {"max_depth": 0.7, "max_features": 0.7},
)
# Numbers often have little noise, and then one shallow bag would spoil the mean of all. But in a
# forecast it holds up better than deep ones, which learn what was special to some days.
_NARROW_VARIETY: tuple[dict[str, float], ...] = (
    {},
    {"max_depth": 0.85, "max_features": 1.2},
    {"max_depth": 1.5, "max_features": 0.85},
    {"max_depth": 1.2},
)
# The estimators' defaults, for members that have no parameters of the user's.
AUTOMATIC: dict[str, Any] = {
    **dict.fromkeys(["learning_rate", "max_iter", "n_iter_no_change", "topology"], "auto"),
    **dict.fromkeys(["max_depth", "min_samples_leaf", "l2_regularization"], "auto"),
    **dict.fromkeys(["max_features", "subsample"], "auto"),
    "max_leaf_nodes": None,
    "max_bins": 255,
    "weight_price": (0.1, 1.0),
    "max_node_samples": 512,
    "n_steps": 8,
}
# Where a few huge targets make the mean, every tree must find them and give them a leaf.
_IF_CONCENTRATED: dict[str, float] = {
    "min_samples_leaf": 1,
    "max_features": 1,
    "subsample": 1,
    "l2_regularization": 2,
}


NO_BAG = BoostedBag([])


def boosting_defaults(
    given: Mapping[str, Any],
    training: Labelled,
    objective: Objective,
    n_bags: int,
    stops: bool,
    n_features: int = 0,
    is_forecast: bool = False,
) -> dict[str, Any]:
    """Return the parameters with a choice for each "auto". The learning rate becomes a `Pace`.

    Under "variety" are the changes for each bag in turn. `n_features` counts those that the bags
    may read, if that is not all.
    """
    n_features = n_features or max(len(training.source.varying_features()), 1)
    pace = _QUICK if n_bags == 1 else _blend_paces(measure_largeness(len(training.targets)))
    if n_features > _MOST_NARROW_FEATURES:  # the first trees have yet to find the useful ones
        pace = pace._replace(first_rate=_CAREFUL.first_rate)
    if given["learning_rate"] != "auto":
        pace = pace._replace(first_rate=given["learning_rate"], last_rate=given["learning_rate"])
    if objective.level is not None:  # rounds on the held-out rows would spoil its correction
        pace = pace._replace(finishing_share=0)
    automatic = _tree_defaults(training, objective, n_features) | {
        "max_iter": _ROUNDS_WITH_STOPPING if stops else _ROUNDS_WITHOUT,
        "n_iter_no_change": round(min(max(1.5 / pace.first_rate, 10), 1000)),
    }
    chosen = {name: value for name, value in automatic.items() if given[name] == "auto"}
    # Each bag of a tiny table, a large one, or one with a few huge targets needs its own defaults.
    n_rows = len(training.targets)
    likeness = max(_measure_tininess(n_rows), measure_largeness(n_rows))
    if objective.predicts_mean:
        likeness = max(likeness, measure_concentration(training.targets, training.weights))
    # Classes and counts, which are noisy by nature, have a link.
    usual = _WIDE_VARIETY if objective.link != Identity() or is_forecast else _NARROW_VARIETY
    variety = [_vary_bag(chosen, factors, likeness) for factors in usual]
    return {**given, **chosen, "learning_rate": pace, "cv": None, "variety": variety}


def _measure_tininess(n_rows: int) -> float:
    return float(np.interp(np.log(n_rows), np.log([_MOST_TINY_ROWS, _LEAST_USUAL_ROWS]), [1, 0]))


def _vary_bag(
    chosen: Mapping[str, Any], factors: Mapping[str, float], likeness: float
) -> dict[str, float]:
    """Let a bag differ in what was left to the defaults, so that it errs differently."""
    changes = {
        name: chosen[name] * blend(factor, 1, likeness)
        for name, factor in factors.items()
        if name in chosen
    }
    if "max_depth" in changes:
        changes["max_depth"] = round(changes["max_depth"])
    return changes


def _blend_paces(largeness: float) -> Pace:
    first, last, rounds, tolerance, finishing = (
        blend(careful, quick, largeness) for careful, quick in zip(_CAREFUL, _QUICK, strict=True)
    )
    return Pace(first, last, round(rounds), tolerance, finishing)


def _tree_defaults(training: Labelled, objective: Objective, n_features: int) -> dict[str, float]:
    """Move from the defaults of a small table towards those that the data call for."""
    n_rows = len(training.targets)
    defaults = {
        "max_depth": 6,
        "min_samples_leaf": min(max(n_rows // 20, 1), 5),
        "max_features": min(max(3.5 / math.sqrt(n_features), 0.3), 0.8),
        "subsample": blend(0.9, 0.6, _measure_tininess(n_rows)),
        "l2_regularization": 2.0,
    }
    # In a large table, deep trees on few rows and features gain most for their cost.
    if_large = {
        "max_depth": 10,
        "min_samples_leaf": 30,
        "max_features": min(max(1.8 / math.sqrt(n_features), 0.3), 0.8),
        "subsample": 0.3,
        "l2_regularization": 30.0,
    }
    pulls = [(if_large, measure_largeness(n_rows))]
    if objective.predicts_mean:
        pulls.append((_IF_CONCENTRATED, measure_concentration(training.targets, training.weights)))
    for extremes, share in pulls:
        for name, extreme in extremes.items():
            defaults[name] = blend(defaults[name], extreme, share)
    if training.targets.ndim == 1:
        counts = np.bincount(training.targets)
        smallest = counts[counts >= LEAST_LEARNABLE_ROWS].min(initial=n_rows)
        # A tree draws under half of a class's rows, and must be able to give those a leaf.
        defaults["min_samples_leaf"] = min(defaults["min_samples_leaf"], max(smallest // 4, 1))
    for name in "max_depth", "min_samples_leaf":
        defaults[name] = round(defaults[name])
    return defaults


def _measure_width(n_features: int) -> float:
    """Return the nats by which the best of many features, or a network of them, wins by chance."""
    return math.log(max(n_features / _MOST_NARROW_FEATURES, 1))


def tree_settings(parameters: Mapping[str, Any], n_rows: int, n_features: int) -> dict[str, Any]:
    n_inputs = max(min(round(2 * math.sqrt(n_features)), n_features, _MOST_INPUTS), 1)
    fixed = {
        "min_samples_split": 2,
        "min_weight_fraction_leaf": 0,
        "min_impurity_decrease": 0,
        "ccp_alpha": 0,
        "leaf_smoothing": 0,
        "max_features": n_inputs,
        "inherit_features": False,
        "n_draws": 1,
        "n_hidden_units": 4,
        "whiten": "auto",
        "init": "means",
        "l1": 0.5,
    }
    settings = core_settings({**parameters, **fixed}, n_rows, cuts_logit=True)
    surcharge = _SURCHARGE_PER_WEIGHT * _measure_width(n_features)
    return settings | {
        "max_inherited": n_inputs // 2,
        "least_price": settings["least_price"] + surcharge,
        "greatest_price": settings["greatest_price"] + surcharge,
        "least_influence": _LEAST_INFLUENCE,
    }


@dataclass(frozen=True)
class BoostingJob(BaggedJob):
    # With a choice for every "auto".
    parameters: dict[str, Any]
    directions: Array | None
    # Of its features, if they are known.
    bins: BinnedFeatures | None = field(default=None, kw_only=True)

    def run(
        self,
        numbers: Sequence[int],
        earlier: Sequence[BoostedBag],
        n_threads: int,
        report: Callable[[float], None] = lambda done: None,
        deadline: float = math.inf,
    ) -> list[BagResult]:
        """Grow some of the bags. `earlier` has all bags or none."""
        binned = self.bin_features(n_threads)

        def work(monitor: Monitor) -> list[BagResult]:
            def prepare(number: int) -> _Run:
                before = earlier[number] if earlier else NO_BAG
                return _Run(self, number, before, binned, max(n_threads // len(numbers), 1))

            return _finish(_map_bags(prepare, numbers, self, n_threads), monitor, n_threads)

        return run_monitored(work, report, deadline)

    def train(self, number: int, monitor: Monitor, n_threads: int) -> BagResult:
        return _finish([_Run(self, number, NO_BAG, self._binned, n_threads)], monitor, n_threads)[0]

    def train_until(self, deadline: float, n_threads: int) -> list[BagResult]:
        """Grow all bags as far as they get, but each by at least one tree."""
        numbers = range(len(self.folds))
        results = self.run(numbers, [], n_threads, deadline=deadline)
        if all(result.bag.trees for result in results):
            return results
        return replace(self, parameters=self.parameters | {"max_iter": 1}).run(
            numbers, [], n_threads
        )

    def join(self, results: Sequence[BagResult]) -> SumOfTrees:
        return SumOfTrees([result.bag for result in results], self.objective.baseline)

    @cached_property
    def _binned(self) -> BinnedFeatures:
        return self.bin_features(1)

    def bin_features(self, n_threads: int) -> BinnedFeatures:
        if self.bins is not None:
            return self.bins
        source = self.training.source
        features = source.varying_features()
        if self.features is not None:
            features = np.intersect1d(features, self.features)
        limits = self.parameters["max_bins"], self.parameters["min_samples_leaf"]
        return bin_features(source, features, self.cross_fitter.features, *limits, n_threads)


def _finish(runs: list["_Run"], monitor: Monitor, n_threads: int) -> list[BagResult]:
    job = runs[0].job
    boost(_map_bags(_Run.start, runs, job, n_threads), monitor, n_threads)
    boost([bag for bag in _map_bags(_Run.stop, runs, job, n_threads) if bag], monitor, n_threads)
    return _map_bags(_Run.result, runs, job, n_threads)


def _map_bags(
    work: Callable[[Any], Any], bags: Sequence[Any], job: BoostingJob, n_threads: int
) -> list[Any]:
    is_long = len(job.training.targets) >= _LEAST_ROWS_FOR_THREADS
    return list(map_in_threads(work, bags, min(n_threads, len(bags)) if is_long else 1))


class _Run:
    """One bag: its rounds until early stopping, and then some on its held-out rows too."""

    def __init__(
        self,
        job: BoostingJob,
        number: int,
        before: BoostedBag,
        binned: BinnedFeatures,
        n_threads: int,
    ) -> None:
        self.job, self.seed, self.n_threads = job, job.seeds[number], n_threads
        self.train, self.held = job.folds[number]
        variety = job.parameters["variety"]
        self.parameters = job.parameters | variety[number % len(variety)]
        self.trees, self.losses = before.trees[: before.n_early], before.losses[: before.n_early]
        self.source = job.source_of(number)
        binned = binned.reread(self.source, job.cross_fitter.features.tolist())
        signs = np.zeros(self.source.n_features, int) if job.directions is None else job.directions
        n_drawn = math.ceil(self.parameters["max_features"] * len(binned))
        # A few useful features among many would mostly be missed. Among few, new pairs matter more.
        n_inherited = n_drawn // 2 if len(binned) > _MOST_NARROW_FEATURES else 0
        self.bins = Bins(binned.dense, binned.sparse, signs, n_drawn, n_inherited)
        self.chance_gain = blend(*_CHANCE_GAINS, measure_largeness(len(self.train)))
        self.chance_gain += _SURCHARGE_PER_SPLIT * _measure_width(len(binned))
        self.settings = tree_settings(self.parameters, len(self.train), len(binned))
        self.scores = self._sum(self.trees, self.source) + job.objective.start

    def _sum(self, trees: list[Tree], source: FeatureSource) -> Array:
        """Return what some trees add to this bag's own scores, in the core's unit."""
        sums = np.zeros((source.n_samples, len(self.job.objective.baseline)))
        if trees:
            unit = self.job.objective.scale / len(self.job.folds)
            predict_sum(trees, source, sums, self.n_threads, unit)
        return sums

    def _rows(self, part: Labelled, source: FeatureSource, rows: Array, scores: Array) -> Rows:
        y = self.job.objective.rescale(part.targets[rows])
        bins = self.bins if source is self.source else None
        return Rows(source, bins, rows, y, part.weights[rows], scores[rows])

    def _all_rows(self) -> Array:
        return np.flatnonzero(np.bincount(np.concatenate([self.train, self.held])))

    def _make_bag(self, train: Rows, judges: Rows | None, max_rounds: int) -> Bag:
        job, p = self.job, self.parameters
        schedule = {
            **p["learning_rate"]._asdict(),
            "l2": p["l2_regularization"],
            "subsample": p["subsample"],
            "least_split_gain": self.chance_gain,
            "leaf_factor": job.objective.scale / len(job.folds),
            "max_rounds": max_rounds,
            "least_gain": job.objective.least_gain,
            "patience": p["n_iter_no_change"],
        }
        self.bins.follow(self.trees[-1] if self.trees else None)
        task = schedule, self.settings, job.objective.make_loss(), train, judges, self.bins
        self.bag = Bag(*task, job.directions, self.seed, len(self.trees))
        return self.bag

    def start(self) -> Bag:
        self.parts = [
            self._rows(self.job.training, self.source, rows, self.scores)
            for rows in (self.train, self.held)
            if len(rows)
        ]
        if part := self.job.validation:
            scores = self._sum(self.trees, part.source) + self.job.objective.start
            self.parts.append(self._rows(part, part.source, np.arange(len(scores)), scores))
        judges = self.parts[1] if len(self.parts) > 1 else None
        return self._make_bag(self.parts[0], judges, self.job.parameters["max_iter"])

    def stop(self) -> Bag | None:
        """Go back to the best round, and return what grows on from there, if anything does."""
        new_losses = np.array(self.bag.losses) * self.job.objective.loss_unit
        self.losses, grown = np.vstack([self.losses, new_losses]), self.trees + self.bag.trees
        n_kept = max(int(self.losses[:, 1].argmin()), 1) if len(self.parts) > 1 else len(grown)
        self.trees, self.bag = grown[:n_kept], None
        unwanted = grown[n_kept:]
        if part := self.job.validation:
            self.judged_scores = self.parts.pop().scores - self._sum(unwanted, part.source)
        for rows in (self.held, self.train):
            if len(rows):
                self.scores[rows] = self.parts.pop().scores
        self.scores -= self._sum(unwanted, self.source)
        if not len(self.held):
            return None
        self.every = self._rows(self.job.training, self.source, self._all_rows(), self.scores)
        n_rounds = round(n_kept * (1 + self.job.parameters["learning_rate"].finishing_share))
        return self._make_bag(self.every, None, min(n_rounds, self.job.parameters["max_iter"]))

    def result(self) -> BagResult:
        objective, trees = self.job.objective, self.trees + (self.bag.trees if self.bag else [])
        bag = BoostedBag(trees, len(self.trees), self.losses)
        scores = (self.scores - objective.start)[self.held] * objective.scale + objective.baseline
        return BagResult(bag, scores, *self._residuals())

    def _residuals(self) -> tuple[Array, Array]:
        """Return residuals and weights: of its training rows for a mean, and else of the others."""
        objective, part = self.job.objective, self.job.training
        rows, scores = self.held, self.scores[self.held]
        if objective.predicts_mean and objective.link == Identity():
            rows = self._all_rows()
            scores = np.asarray(self.every.scores) if len(self.held) else self.scores[rows]
        elif objective.level is None:
            return np.empty(0), np.empty(0)
        elif self.job.validation:
            part, scores = self.job.validation, self.judged_scores
            rows = np.arange(len(scores))
        return objective.rescale(part.targets[rows]) - scores[:, 0], part.weights[rows]
