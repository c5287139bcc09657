"""Grows a forest from samples of a partitioned table."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from sklearn.base import clone, is_regressor

from .._base import INPUT_ATTRIBUTES, TrainingSet
from .._base._forest import BaseForest
from .._base._quantiles import Quantiles, measure_disagreements
from .._core._tree import Tree
from .._fit._growth import GrowthJob
from .._fit._judging import HeldOutErrors
from .._fit._sampling import Sampler
from .._utils._parameters import draw_seeds
from .._view import TreeView
from ._sampling import N_THREADS, Part, Population

Forest = TypeVar("Forest", bound=BaseForest)

_TREES_PER_SAMPLE = 2
# The rows that a regressor sets aside for its quantiles. More would add little.
_MOST_HELD_ROWS, _MOST_HELD_SHARE = 20_000, 0.1


def _plan(forest: BaseForest, sample: Part, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Choose the encoding, and what "auto" stands for."""
    forest = clone(forest)
    training = forest._read_training_set(*sample, N_THREADS, continues=False)
    inputs = {name: value for name, value in vars(forest).items() if name in INPUT_ATTRIBUTES}
    return inputs, forest._plan(training, seed, N_THREADS)


def _prepare(forest: BaseForest, plan: Any, sample: Part) -> tuple[TrainingSet, GrowthJob, Sampler]:
    forest, (inputs, parameters) = clone(forest), plan
    forest.__dict__.update(inputs)
    training = forest._read_training_set(*sample, N_THREADS, continues=True)
    sampler = forest._choose_sampler(training, parameters)
    return training, forest._make_job(parameters, training, sampler), sampler


def _grow(forest: BaseForest, plan: Any, sample: Part, seeds: list[int]) -> list[Tree]:
    _, job, _ = _prepare(forest, plan, sample)
    return job.grow(seeds, N_THREADS)


def _assemble(forest: Forest, plan: Any, grown: list[list[Tree]], seeds: list[int]) -> Forest:
    fitted, (inputs, parameters) = clone(forest), plan
    fitted.__dict__.update(inputs, _draw=None)
    trees = [tree for own in grown for tree in own]
    fitted.estimators_ = fitted._wrap(trees, seeds, parameters, None)
    fitted._keep_plan(parameters)
    return fitted


def _with_own_rows(
    forest: Forest, plan: Any, grown: list[list[Tree]], seeds: list[int], sample: Part
) -> Forest:
    """All trees share one sample, so its held-out rows serve as they do in a local fit."""
    fitted = _assemble(forest, plan, grown, seeds)
    fitted._keep_held_out_rows(*_prepare(forest, plan, sample), seeds, N_THREADS)
    return fitted


def _with_new_rows(
    forest: Forest, plan: Any, grown: list[list[Tree]], seeds: list[int], held: Part | None
) -> Forest:
    """The quantiles come from rows that are in no sample, so their errors are those of new rows."""
    fitted: Any = _assemble(forest, plan, grown, seeds)
    if held is not None and held.weights.any():
        # These rows need not be as many as `max_samples`, nor hold a count above 0.
        reader = clone(forest).set_params(max_samples=None, criterion="squared_error")
        training, job, _ = _prepare(reader, plan, held)
        # The categories' statistics hold none of these rows, so they need no folds.
        job = replace(job, out_of_fold=None)
        trees, means = fitted._trees(), np.empty(training.targets.shape)
        fitted._write_outputs(training.source, means, N_THREADS)
        views = list(map(TreeView, trees))
        disagreements = measure_disagreements(views, training.source, means, N_THREADS)
        errors = HeldOutErrors(np.arange(len(means)), training.targets - means, disagreements)
        fitted._quantiles = Quantiles.of(trees, training, job, errors, seeds[0], N_THREADS)
    return fitted


def fit_trees(forest: Forest, rows: Population, max_rows: int) -> Forest:
    has_numbers, is_balanced = is_regressor(forest), forest.get_params()["bootstrap"] == "balanced"
    seeds, held = draw_seeds(forest.random_state, forest.n_estimators), None
    groups = [seeds[at : at + _TREES_PER_SAMPLE] for at in range(0, len(seeds), _TREES_PER_SAMPLE)]
    if is_whole := len(rows) <= max_rows:
        samples = [rows.sample(max_rows, seeds[0], is_balanced)] * len(groups)
    else:
        if has_numbers:
            n_held = min(_MOST_HELD_ROWS, max_rows, int(_MOST_HELD_SHARE * len(rows)))
            held = rows.hold_out(n_held, seeds[0])
        samples = [rows.sample(max_rows, own[0], is_balanced) for own in groups]
    blank = delayed(clone(forest), traverse=False)
    plan = delayed(_plan)(blank, samples[0], seeds[0])
    growing = [delayed(_grow)(blank, plan, *job) for job in zip(samples, groups, strict=True)]
    if is_whole:
        return delayed(_with_own_rows)(blank, plan, growing, seeds, samples[0]).compute()
    if not has_numbers:
        return _assemble(forest, *compute(plan, growing, seeds))
    return _with_new_rows(forest, *compute(plan, growing, seeds, held))
