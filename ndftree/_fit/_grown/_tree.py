"""Fits a single tree, and holds what a forest's fit shares with that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..._core._tree import Tree
from ..._core.grow._criterion import Criterion
from ..._core.grow._deviance import Poisson, SquaredError
from ..._core.grow._likelihood import Likelihood
from ..._input._numbers import deviations, usual_range, winsorize
from ..._model import MeanOfTrees, Model, Numbers
from ..._model._quantiles import Quantiles
from ..._utils._parameters import draw_seeds
from ..._utils._progress import progress_bar
from ..._utils._typing import Array
from ..._view import TreeView
from .._learner import Learner, Plan
from .._monotonic import read_directions
from .._quantiles import summarise_errors
from .._training_set import TrainingSet
from ._automatic import tree_defaults
from ._growth import GrowthJob, core_settings, count_inputs
from ._judging import measure_errors
from ._leaves import with_leaf_values
from ._sampling import Sampler, sort_samples
from ._totals import match_totals

_LEAST_SCALE = 1e-60


@dataclass(frozen=True)
class TreePlan(Plan):
    training: TrainingSet
    # With a choice for each "auto".
    parameters: dict[str, Any]
    sampler: Sampler
    job: GrowthJob
    seeds: list[int]

    def run(self, n_threads: int) -> list[Tree]:
        with progress_bar("Growing a tree", 1, self.parameters["verbose"]) as report:
            # No row judges it, and `apply` should send its rows to the leaves that count them.
            return replace(self.job, out_of_fold=None).grow(self.seeds, n_threads, report)

    def assemble(self, results: list[Tree], n_threads: int) -> Model:
        trees = finish_trees(results, self.training, n_threads)
        member = MeanOfTrees.of(trees, {"max_features": self.parameters["max_features"]})
        quantiles = self.find_quantiles(trees, self.seeds, n_threads)
        return replace(self.training.model_with(member), quantiles=quantiles)

    def find_quantiles(
        self, trees: list[Tree], seeds: list[int], n_threads: int
    ) -> Quantiles | None:
        """Return a regressor's quantiles, given the trees that grew from these seeds."""
        training, job = self.training, self.job
        if training.task.classes:
            return None
        errors = measure_errors(trees, training.targets, job, self.sampler, seeds, n_threads)
        source = job.unbiased_source(seeds[0])
        return summarise_errors(trees, training, source, errors, seeds[0], n_threads)


class TreeLearner(Learner):
    member_types = (MeanOfTrees,)
    takes_several_outputs = True
    # Whether networks are tried less often where they keep losing. A lone tree needs every gain.
    is_thrifty: ClassVar[bool] = False

    @property
    def merges_copies(self) -> bool:
        """Only a regressor holds rows out, for its quantiles."""
        return self.task_type is Numbers

    def plan(self, training: TrainingSet, n_threads: int, earlier: Model | None = None) -> Plan:
        chosen = self._choose(tree_defaults(training.source, training.targets), training)
        sampler = Sampler(sort_samples(training.targets, training.weights))
        job = self._make_job(chosen, training, sampler)
        return TreePlan(training, chosen, sampler, job, draw_seeds(chosen["random_state"], 1))

    def _choose(self, automatic: Mapping[str, Any], training: TrainingSet) -> dict[str, Any]:
        """Return the parameters, with `automatic` in the place of "auto", and inputs counted."""
        given, n_features = self.parameters, training.source.n_features
        chosen = {name: value for name, value in automatic.items() if given[name] == "auto"}
        n_inputs = count_inputs(given["max_features"], n_features, automatic["max_features"])
        return {**given, **chosen, "max_features": n_inputs}

    def _make_job(
        self, chosen: Mapping[str, Any], training: TrainingSet, sampler: Sampler
    ) -> GrowthJob:
        task, cross_fitter = training.task, training.cross_fitter
        has_order = task.has_values or task.width > 1
        return GrowthJob(
            core_settings(chosen, len(training.targets), 1, task.has_values, self.is_thrifty),
            training.source,
            self._make_criterion(training),
            sampler,
            directions=directions_of(chosen, training) if has_order else None,
            spans=np.ptp(usual_range(training.targets), axis=0) if task.has_values else None,
            out_of_fold=cross_fitter.out_of_fold if cross_fitter.learned else None,
        )

    def _make_criterion(self, training: TrainingSet) -> Criterion:
        task, values, weights = training.task, training.targets, training.weights
        if not task.has_values:
            return Likelihood(task.width)
        if task.classes:  # the squared error of probabilities is the Gini impurity
            return SquaredError(values, np.ones(task.width), 1.0)
        # Each output is measured by its spread, so that none drowns out another.
        if self.has_counts:
            scales = np.maximum(np.average(values, axis=0, weights=weights), 1e-300)
            return Poisson(values, scales, 2 / scales.mean())
        scales = deviations(winsorize(values, usual_range(values)), weights)
        scales = np.maximum(scales, _LEAST_SCALE * np.ptp(values, axis=0))
        return SquaredError(values, scales, 1 / max(np.mean(scales**2), 1e-300))


def directions_of(parameters: Mapping[str, Any], training: TrainingSet) -> Array | None:
    """Return each feature's monotonic direction, or None if none has one."""
    directions = read_directions(parameters.get("monotonic_cst"), training.columns)
    if directions is not None and (training.task.n_outputs > 1 or training.task.width > 2):
        raise ValueError("monotonic_cst needs one output, with numbers or with two classes.")
    return directions


def finish_trees(trees: list[Tree], training: TrainingSet, n_threads: int) -> list[Tree]:
    """Adjust new trees together, so that totals hold and probabilities sum to 1."""
    task = training.task
    if not (trees and task.has_values):
        return trees
    if not task.classes:
        return match_totals(trees, training.source, training.targets, training.weights, n_threads)
    finished = []
    for view in map(TreeView, trees):
        # Smoothing has treated each class apart.
        table = view.leaf_table()
        parts = [table[:, output] for output in task.output_slices]
        shares = np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])
        finished.append(with_leaf_values(view, shares))
    return finished
