"""Fits the soft forest of the 2015 paper, whose leaves get a fixed-point update."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._core._source import RowSubset
from ..._input._targets import hold_out
from ..._model import Model, SoftForest
from ..._utils._parameters import draw_seeds
from ..._utils._progress import progress_bar
from ..._utils._threads import single_threaded_blas
from ..._utils._typing import Array
from .._learner import Plan
from .._training_set import TrainingSet
from ._start import prepare
from ._training import LEAST_SHARE, DescentSettings, SoftTrainer

_DEFAULTS = {
    "n_estimators": 8,
    "hidden_layer_sizes": (256, 256),
    "batch_size": 128,
    "weight_decay": 0.05,
    "early_stopping": False,
    "validation_fraction": 0.1,
    "n_iter_no_change": 10,
}


@dataclass(frozen=True)
class SoftPlan(Plan):
    training: TrainingSet
    parameters: Mapping[str, Any]
    # The rows to train on, and those to stop on.
    rows: Array
    held: Array
    start: SoftForest
    descent: DescentSettings
    seed: int
    rng: np.random.Generator

    def run(self, n_threads: int) -> SoftForest:
        source = self.training.cross_fitter.out_of_fold(self.held, self.seed)
        labelled = source, self.training.targets, self.training.weights
        with single_threaded_blas():
            trainer = SoftTrainer(self.start, *labelled, self.descent, self.rng, n_threads)
            return self._run_epochs(trainer)

    def assemble(self, results: SoftForest, n_threads: int) -> Model:
        return self.training.model_with(replace(results, n_samples=len(self.rows)))

    def _run_epochs(self, trainer: SoftTrainer) -> SoftForest:
        """Return the last weights, or those with the least loss on the held-out rows."""
        best, least_loss, n_idle = trainer.forest, math.inf, 0
        losses, held_losses = [], []
        with progress_bar("Training", self.descent.n_epochs, self.parameters["verbose"]) as report:
            for _ in range(self.descent.n_epochs):
                trainer.descend(self.rows, report)
                if not trainer.forest.is_bounded():
                    raise ValueError("The weights grew without bound. Lower learning_rate.")
                losses.append(trainer.update_leaves(self.rows))
                if not len(self.held):
                    continue
                held_losses.append(loss := _measure_loss(trainer, self.held))
                n_idle = 0 if loss < least_loss - self.parameters["tol"] else n_idle + 1
                if loss < least_loss:
                    best, least_loss = copy.deepcopy(trainer.forest), loss
                if n_idle >= self.parameters["n_iter_no_change"]:
                    break
        return replace(best, loss_curve=losses, validation_loss_curve=held_losses)


def plan_fixed_point(given: Mapping[str, Any], training: TrainingSet) -> SoftPlan:
    if training.validation or training.folds or training.grouping.groups is not None:
        raise ValueError('X_val, groups and cv need leaf_update="gradient".')
    parameters = with_defaults(given)
    (seed,) = draw_seeds(parameters["random_state"], 1)
    rng = np.random.default_rng([seed])
    rows, held = np.arange(len(training.targets)), np.arange(0)
    if parameters["early_stopping"]:
        rows, held = hold_out(training.targets, parameters["validation_fraction"], rng)
        if not len(held):
            raise ValueError(
                f"early_stopping has no row to hold out of {len(rows)}: each class keeps one. "
                "Raise validation_fraction, or turn it off."
            )
    with single_threaded_blas():
        start, descent = prepare(parameters, training, rng)
    return SoftPlan(training, parameters, rows, held, start, descent, seed, rng)


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in each "auto" that does not depend on the data."""
    return {**given, **{name: value for name, value in _DEFAULTS.items() if given[name] == "auto"}}


def _measure_loss(trainer: SoftTrainer, rows: Array) -> float:
    shares = np.empty((len(rows), trainer.forest.leaves.shape[2]))
    trainer.forest.write_scores(RowSubset(trainer.source, rows), shares, trainer.n_threads)
    of_truth = np.maximum(shares[np.arange(len(rows)), trainer.labels[rows]], LEAST_SHARE)
    return float(np.average(-np.log(of_truth), weights=trainer.weights[rows]))
