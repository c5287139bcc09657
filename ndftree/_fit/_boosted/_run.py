"""The fit of one boosted bag, around the compiled rounds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.boost._bag import Bag
from ..._core.boost._bins import Bins
from ..._core.boost._rows import Rows
from ..._core.predict._predict import predict_sum
from ..._model import BoostedBag, Identity
from ..._utils._typing import Array
from .._bagging import BaggedJob, BagResult
from .._training_set import Labelled
from ._binning import BinnedFeatures
from ._defaults import count_cut_features, for_bag, least_split_gain, tree_settings
from ._scoring import ScoreCurve, Scoring

_ENDLESS_PATIENCE = 2**31 - 1


@dataclass(frozen=True)
class BoostingTask(BaggedJob):
    """What a bag reads of its job."""

    # With a choice for every "auto".
    parameters: dict[str, Any]
    directions: Array | None
    # What the bags stop on, if not on the loss.
    scoring: Scoring | None = field(default=None, kw_only=True)


class BagRun:
    """One bag: its rounds until early stopping, and then some on its held-out rows too."""

    def __init__(
        self,
        job: BoostingTask,
        number: int,
        before: BoostedBag,
        binned: BinnedFeatures,
        n_threads: int,
    ) -> None:
        self.job, self.seed, self.n_threads = job, job.seeds[number], n_threads
        self.train, self.held = job.folds[number]
        self.parameters = for_bag(job.parameters, number, len(binned.dense))
        self.trees, self.losses = before.trees[: before.n_early], before.losses[: before.n_early]
        self.source = job.source_of(number)
        binned = binned.reread(self.source, job.cross_fitter.features.tolist())
        signs = np.zeros(self.source.n_features, int) if job.directions is None else job.directions
        counts = count_cut_features(self.parameters["max_features"], len(binned))
        self.bins = Bins(binned.dense, binned.sparse, signs, *counts)
        self.least_split_gain = least_split_gain(len(self.train), binned.width)
        self.settings = tree_settings(self.parameters, len(self.train), len(binned), binned.width)
        self.scores = self._sum(self.trees, self.source) + job.objective.starts_of(job.training)
        self.curve: ScoreCurve | None = None
        self.has_stopped = False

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
            "least_split_gain": self.least_split_gain,
            "leaf_factor": job.objective.scale / len(job.folds),
            "max_rounds": max_rounds,
            "least_gain": job.objective.least_gain,
            "patience": _ENDLESS_PATIENCE if job.scoring else p["n_iter_no_change"],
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
            scores = self._sum(self.trees, part.source) + self.job.objective.starts_of(part)
            self.parts.append(self._rows(part, part.source, np.arange(len(scores)), scores))
        judges = self.parts[1] if len(self.parts) > 1 else None
        bag = self._make_bag(self.parts[0], judges, self.job.parameters["max_iter"])
        if judges is not None and self.job.scoring:
            self.curve = ScoreCurve(self.job.scoring, None if self.job.validation else self.held)
            self.judge()
        return bag

    def judge(self) -> None:
        """Ask the user's scorer about the newest round, and halt if the best is long past."""
        if self.curve is None:
            return
        n_rounds = len(self.trees) + len(self.bag.trees)
        scores = self.job.objective.from_core(np.asarray(self.parts[1].scores))
        self.curve.add(n_rounds, scores, self.bag.losses[-1][1])
        if n_rounds - self.curve.best_round >= self.parameters["n_iter_no_change"]:
            self.bag.halt()

    def so_far(self) -> BoostedBag:
        """Return the bag with all that has grown."""
        trees = self.trees + (self.bag.trees if self.bag else [])
        if self.has_stopped:
            return BoostedBag(trees, len(self.trees), self.losses)
        losses = np.array(self.bag.losses) * self.job.objective.loss_unit
        if self.curve:
            losses[:, 1] = -self.curve.at(len(self.trees) + np.arange(len(losses)))
        return BoostedBag(trees, len(trees), np.vstack([self.losses, losses]))

    def stop(self) -> Bag | None:
        """Go back to the best round, and return what grows on from there, if anything does."""
        whole = self.so_far()
        self.losses, grown, n_kept = whole.losses, whole.trees, len(whole.trees)
        if len(self.parts) > 1:
            best = self.curve.best_round if self.curve else int(self.losses[:, 1].argmin())
            n_kept = max(best, 1)
        self.trees, self.bag, self.curve, self.has_stopped = grown[:n_kept], None, None, True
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
        scores = self.job.objective.from_core(self.scores[self.held])
        return BagResult(self.so_far(), scores, *self._residuals())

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
