"""Grows a forest from samples of a partitioned table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import delayed

from .._core._tree import Tree
from .._fit._grown._forest import Choices, ForestLearner, ForestPlan, list_growths
from .._fit._grown._judging import measure_errors
from .._fit._grown._tree import finish_trees
from .._fit._quantiles import HeldOutErrors, summarise_errors
from .._model import Classes, MeanOfTrees, Model
from .._model._quantiles._summaries import Quantiles, measure_disagreements
from .._utils._parameters import draw_seeds
from .._view import TreeView
from ._sampling import N_THREADS, Part, Population

_TREES_PER_SAMPLE = 2
_MOST_ADJUSTMENTS = 8
# The rows that a regressor sets aside for its quantiles. More would add little.
_MOST_HELD_ROWS, _MOST_HELD_SHARE = 20_000, 0.1
# If a smaller share of a sample is distinct, too many held rows would have copies in the samples.
_LEAST_DISTINCT_SHARE = 0.98


@dataclass(frozen=True)
class _SampledFit:
    """The encoder and the choices that the first sample gives. Each method is a task."""

    learner: ForestLearner
    # It has no members yet.
    model: Model
    choices: Choices

    @classmethod
    def of(cls, learner: ForestLearner, first: Part) -> "_SampledFit":
        training = first.read(learner)
        choices = learner.choose(training, N_THREADS)
        return cls(learner, training.model_with(link=choices.link), choices)

    def plan(self, sample: Part) -> ForestPlan:
        return self.learner.plan_with(self.choices, sample.read(self.learner, self.model))

    def plan_judging(self, sample: Part) -> ForestPlan:
        """Plan on rows that only judge. They may be below `max_samples`, and be counts of 0."""
        lenient = self.learner.with_parameters(max_samples=None, criterion="squared_error")
        return replace(self, learner=lenient).plan(sample)

    def grow(self, sample: Part, seeds: list[int]) -> list[Tree]:
        return replace(self.plan(sample), seeds=seeds).run(N_THREADS)

    def join(self, trees: list[Tree]) -> Model:
        """Return the model of these trees, with no record of the rows that they drew."""
        growths = list_growths(self.choices.parameters, self.choices.seeds)
        return self.model.with_member(MeanOfTrees(trees, growths))

    def assemble(self, trees: list[Tree], whole: Part) -> Model:
        """Finish and judge trees that all share one sample, as a local fit does."""
        model = self.plan(whole).assemble(trees, N_THREADS)
        return replace(model, members=self.join(model.only(MeanOfTrees).trees).members)

    def match_totals(self, trees: list[Tree], sample: Part) -> list[Tree]:
        """Adjust until the totals hold. Samples have more than their share of huge targets."""
        training = self.plan_judging(sample).training
        for _ in range(_MOST_ADJUSTMENTS):
            before, trees = trees, finish_trees(trees, training, N_THREADS)
            if trees is before:
                break
        return trees

    def join_with_quantiles(self, trees: list[Tree], first: Part, held: Part | None) -> Model:
        """Judge the trees on rows that are in no sample, or else a forest of the first sample."""
        model, plan, quantiles = self.join(trees), self.plan(first), None
        training, job, seeds = plan.training, plan.job, plan.seeds
        # A held row's copy in a sample would make its error too small.
        has_copies = len(training.kept) < _LEAST_DISTINCT_SHARE * np.count_nonzero(first.weights)
        if held is not None and held.weights.any() and not has_copies:
            quantiles = _judge_on(self.plan_judging(held), model)
        if quantiles is None:
            stand_ins = plan.run(N_THREADS)
            errors = measure_errors(
                stand_ins, training.targets, job, plan.sampler, seeds, N_THREADS
            )
            source = job.unbiased_source(seeds[0])
            quantiles = summarise_errors(trees, training, source, errors, seeds[0], N_THREADS)
        return replace(model, quantiles=quantiles)


def _judge_on(plan: ForestPlan, model: Model) -> Quantiles | None:
    """Return a model's quantiles, from the plan's rows. None of its trees has seen those."""
    held, trees = plan.training, model.only(MeanOfTrees).trees
    means = model.outputs_of(held.source, N_THREADS)
    disagreements = measure_disagreements(list(map(TreeView, trees)), held.source, means, N_THREADS)
    errors = HeldOutErrors(np.arange(len(means)), held.targets - means, disagreements)
    # The categories' statistics hold none of these rows, so they need no folds.
    return summarise_errors(trees, held, held.source, errors, plan.seeds[0], N_THREADS)


def _concatenate(*groups: list[Tree]) -> list[Tree]:
    return [tree for group in groups for tree in group]


def fit_trees(learner: ForestLearner, rows: Population, max_rows: int) -> Model:
    given = learner.parameters
    seeds = draw_seeds(given["random_state"], given["n_estimators"])
    groups = [seeds[at : at + _TREES_PER_SAMPLE] for at in range(0, len(seeds), _TREES_PER_SAMPLE)]
    is_balanced = given["bootstrap"] == "balanced"

    def grow(samples: list[Any]) -> tuple[Any, Any]:
        fit = delayed(_SampledFit.of)(delayed(learner, traverse=False), samples[0])
        return fit, delayed(_concatenate)(*map(fit.grow, samples, groups))

    def draw_samples() -> list[Any]:
        return [rows.sample(max_rows, group[0], is_balanced) for group in groups]

    if len(rows) <= max_rows:
        whole = rows.sample(max_rows, seeds[0], is_balanced)
        fit, trees = grow([whole] * len(groups))
        return fit.assemble(trees, whole).compute()
    if learner.task_type is Classes:
        fit, trees = grow(draw_samples())
        return fit.join(trees).compute()

    for_totals = rows.sample_for_totals(max_rows, seeds[0])
    n_held = min(_MOST_HELD_ROWS, max_rows, int(_MOST_HELD_SHARE * len(rows)))
    held = rows.hold_out(n_held, seeds[0])
    samples = draw_samples()
    fit, trees = grow(samples)
    return fit.join_with_quantiles(fit.match_totals(trees, for_totals), samples[0], held).compute()
