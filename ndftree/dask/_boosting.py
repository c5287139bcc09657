"""Boosts a model's bags on samples of a partitioned table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import delayed
from sklearn.base import clone

from .._base import INPUT_ATTRIBUTES, TrainingSet
from .._base._boosted import BoostedEstimator, Stopping
from .._fit._boosted._job import BagResult, BoostingJob, Labelled
from .._fit._cluster import boost_bag
from .._utils._parameters import draw_seeds
from ._sampling import N_THREADS, Part, Population


@dataclass(frozen=True)
class _Plan:
    """The encoding that the first sample gives, and the job that a local fit would make of it."""

    blank: BoostedEstimator
    inputs: dict[str, Any]
    training: TrainingSet
    job: BoostingJob
    seed: int

    def new_model(self) -> BoostedEstimator:
        model = clone(self.blank)
        model.__dict__.update(self.inputs)
        return model


def _read(model: BoostedEstimator, sample: Part, continues: bool) -> TrainingSet:
    # A sample's numbers are always in columns, of which boosting would warn.
    y = sample.y[:, 0] if sample.y.shape[1:] == (1,) else sample.y
    return model._read_training_set(sample.X, y, sample.weights, N_THREADS, continues)


def _plan(blank: BoostedEstimator, sample: Part, seed: int) -> _Plan:
    model = clone(blank)
    training = _read(model, sample, continues=False)
    job = model._plan(training, Stopping(), seed, N_THREADS)
    inputs = {name: value for name, value in vars(model).items() if name in INPUT_ATTRIBUTES}
    return _Plan(blank, inputs, training, job, seed)


def _summarise(plan: _Plan) -> tuple[list[int], bool]:
    return plan.job.seeds, plan.job.objective.predicts_mean


def _boost(plan: _Plan, number: int, sample: Part | None) -> BagResult:
    """Without a sample of its own, the bag trains on the first."""
    job = plan.job
    if sample is not None:
        model = plan.new_model()
        job = model._plan(_read(model, sample, True), Stopping(), plan.seed, N_THREADS)
        job = replace(job, objective=plan.job.objective)  # every bag starts from the one baseline
    return boost_bag(number, job)


def _match_total(model: BoostedEstimator, sample: Part) -> None:
    """The bags keep the totals of the rows that they grew on, which most rows are not among."""
    rows, boosting = _read(model, sample, continues=True), model._boosting
    if boosting.link == "exp":
        model._match_total(Labelled(rows.source, rows.targets, rows.weights), N_THREADS)
    else:
        means = np.empty(rows.targets.shape)
        model._write_outputs(rows.source, means, N_THREADS)
        lack = np.average(rows.targets - means, axis=0, weights=rows.weights)
        model._boosting = replace(boosting, baseline=boosting.baseline + lack)


def _assemble(plan: _Plan, done: list[BagResult], is_whole: bool, for_totals: Part | None) -> Any:
    model = plan.new_model()
    model._keep_bags(plan.job, done, N_THREADS)
    if is_whole:
        model._keep_out_of_bag(plan.job, done, plan.training)
        model._origin = plan.seed, model._checksum(plan.job)
    if for_totals is not None:
        _match_total(model, for_totals)
    return model


def fit_bags(model: BoostedEstimator, rows: Population, max_rows: int) -> Any:
    seed, is_whole = draw_seeds(model.random_state, 1)[0], len(rows) <= max_rows
    blank = delayed(clone(model), traverse=False)
    plan = delayed(_plan)(blank, rows.sample(max_rows, seed, False), seed).persist()
    seeds, predicts_mean = delayed(_summarise)(plan).compute()
    done = []
    for number, bag_seed in enumerate(seeds):
        sample = None if is_whole or number == 0 else rows.sample(max_rows, bag_seed, False)
        done.append(delayed(_boost)(plan, number, sample))
    for_totals = None
    if predicts_mean and not is_whole:
        for_totals = rows.sample_for_totals(max_rows, seed)
    return delayed(_assemble)(plan, done, is_whole, for_totals).compute()
