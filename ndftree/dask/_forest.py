"""Grows a forest from samples of a partitioned table."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from dask.delayed import delayed
from sklearn.base import clone, is_regressor

from .._base import INPUT_ATTRIBUTES, TrainingSet
from .._base._forest import BaseForest
from .._core._tree import Tree
from .._fit._grown._growth import GrowthJob
from .._fit._grown._judging import HeldOutErrors, measure_errors
from .._fit._grown._sampling import Sampler
from .._model._quantiles._summaries import Quantiles, measure_disagreements
from .._utils._parameters import draw_seeds
from .._view import TreeView
from ._sampling import N_THREADS, Part, Population

Forest = TypeVar("Forest", bound=BaseForest)

_TREES_PER_SAMPLE = 2
_MOST_ADJUSTMENTS = 8
# The rows that a regressor sets aside for its quantiles. More would add little.
_MOST_HELD_ROWS, _MOST_HELD_SHARE = 20_000, 0.1
# If a smaller share of a sample is distinct, too many held rows would have copies in the samples.
_LEAST_DISTINCT_SHARE = 0.98


def _plan(forest: BaseForest, sample: Part, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Choose the encoding, and what "auto" stands for."""
    forest = clone(forest)
    training = forest._read_training_set(*sample, N_THREADS, continues=False)
    inputs = {name: value for name, value in vars(forest).items() if name in INPUT_ATTRIBUTES}
    return inputs, forest._plan(training, seed, N_THREADS)


def _with_inputs(forest: Forest, plan: Any) -> Forest:
    """Return a forest without trees, that has the plan's columns and outputs."""
    other = clone(forest)
    other.__dict__.update(plan[0])
    return other


def _prepare(forest: BaseForest, plan: Any, sample: Part) -> tuple[TrainingSet, GrowthJob, Sampler]:
    forest, parameters = _with_inputs(forest, plan), plan[1]
    training = forest._read_training_set(*sample, N_THREADS, continues=True)
    sampler = forest._choose_sampler(training, parameters)
    return training, forest._make_job(parameters, training, sampler), sampler


def _grow(forest: BaseForest, plan: Any, sample: Part, seeds: list[int]) -> list[Tree]:
    _, job, _ = _prepare(forest, plan, sample)
    return job.grow(seeds, N_THREADS)


def _read(forest: BaseForest, plan: Any, sample: Part) -> tuple[TrainingSet, GrowthJob]:
    """Read rows that only judge. They need not be `max_samples` many, nor hold a count above 0."""
    reader = clone(forest).set_params(max_samples=None, criterion="squared_error")
    return _prepare(reader, plan, sample)[:2]


def _join(*groups: list[Tree]) -> list[Tree]:
    return [tree for group in groups for tree in group]


def _finish(forest: BaseForest, plan: Any, trees: list[Tree], sample: Part) -> list[Tree]:
    """Samples have more than their share of huge targets, which one adjustment may not undo."""
    rows = _read(forest, plan, sample)[0]
    for _ in range(_MOST_ADJUSTMENTS):
        before, trees = trees, forest._finish_trees(trees, rows, N_THREADS)
        if trees is before:
            break
    return trees


def _assemble(forest: Forest, plan: Any, trees: list[Tree], seeds: list[int]) -> Forest:
    fitted, parameters = _with_inputs(forest, plan), plan[1]
    fitted._draw = None
    fitted.estimators_ = fitted._wrap(trees, seeds, parameters, None)
    fitted._keep_plan(parameters)
    return fitted


def _with_own_rows(
    forest: Forest, plan: Any, trees: list[Tree], seeds: list[int], sample: Part
) -> Forest:
    """All trees share one sample, so it finishes and judges them as in a local fit."""
    training, job, sampler = _prepare(forest, plan, sample)
    trees = _with_inputs(forest, plan)._finish_trees(trees, training, N_THREADS)
    fitted = _assemble(forest, plan, trees, seeds)
    fitted._keep_held_out_rows(training, job, sampler, seeds, N_THREADS)
    return fitted


def _with_quantiles(
    forest: Forest, plan: Any, trees: list[Tree], seeds: list[int], first: Part, held: Part | None
) -> Forest:
    """Judge the trees on the rows that are in no sample, or else a forest of the first sample."""
    fitted: Any = _assemble(forest, plan, trees, seeds)
    training, job, sampler = _prepare(forest, plan, first)
    # A held row's copy in a sample would make its error too small.
    has_copies = len(training.kept) < _LEAST_DISTINCT_SHARE * np.count_nonzero(first.weights)
    if held is not None and held.weights.any() and not has_copies:
        fitted._quantiles = _summarise(fitted, *_read(forest, plan, held), seeds[0])
    if fitted._quantiles is None:
        stand_ins = job.grow(seeds, N_THREADS)
        errors = measure_errors(stand_ins, training.targets, job, sampler, seeds, N_THREADS)
        fitted._quantiles = Quantiles.of(trees, training, job, errors, seeds[0], N_THREADS)
    return fitted


def _summarise(
    fitted: BaseForest, held: TrainingSet, job: GrowthJob, seed: int
) -> Quantiles | None:
    trees, means = fitted._trees(), np.empty(held.targets.shape)
    fitted._write_outputs(held.source, means, N_THREADS)
    views = list(map(TreeView, trees))
    disagreements = measure_disagreements(views, held.source, means, N_THREADS)
    errors = HeldOutErrors(np.arange(len(means)), held.targets - means, disagreements)
    # The categories' statistics hold none of these rows, so they need no folds.
    return Quantiles.of(trees, held, replace(job, out_of_fold=None), errors, seed, N_THREADS)


def fit_trees(forest: Forest, rows: Population, max_rows: int) -> Forest:
    seeds = draw_seeds(forest.random_state, forest.n_estimators)
    groups = [seeds[at : at + _TREES_PER_SAMPLE] for at in range(0, len(seeds), _TREES_PER_SAMPLE)]
    blank, is_balanced = delayed(clone(forest), traverse=False), forest.bootstrap == "balanced"

    def grow(samples: list[Any]) -> tuple[Any, Any]:
        plan = delayed(_plan)(blank, samples[0], seeds[0])
        growing = [delayed(_grow)(blank, plan, *job) for job in zip(samples, groups, strict=True)]
        return plan, delayed(_join)(*growing)

    def draw_samples() -> list[Any]:
        return [rows.sample(max_rows, group[0], is_balanced) for group in groups]

    if len(rows) <= max_rows:
        whole = rows.sample(max_rows, seeds[0], is_balanced)
        return delayed(_with_own_rows)(blank, *grow([whole] * len(groups)), seeds, whole).compute()
    if not is_regressor(forest):
        return delayed(_assemble)(blank, *grow(draw_samples()), seeds).compute()

    for_totals = rows.sample_for_totals(max_rows, seeds[0])
    held = rows.hold_out(
        min(_MOST_HELD_ROWS, max_rows, int(_MOST_HELD_SHARE * len(rows))), seeds[0]
    )
    samples = draw_samples()
    plan, trees = grow(samples)
    trees = delayed(_finish)(blank, plan, trees, for_totals)
    return delayed(_with_quantiles)(blank, plan, trees, seeds, samples[0], held).compute()
