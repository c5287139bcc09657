"""Boosts a model's bags on samples of a partitioned table."""

from dataclasses import dataclass, replace
from typing import Any

from dask.delayed import delayed
from sklearn.base import clone

from .._base import INPUT_ATTRIBUTES, TrainingSet
from .._base._boosted import BoostedEstimator, Stopping
from .._fit._boosting import BagResult, BoostingJob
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
    return plan.job.seeds, bool(plan.job.cross_fitter.learned)


def _boost(plan: _Plan, number: int, sample: Part | None) -> BagResult:
    """Without a sample of its own, the bag trains on the first."""
    job = plan.job
    if sample is not None:
        model = plan.new_model()
        job = model._plan(_read(model, sample, True), Stopping(), plan.seed, N_THREADS)
        job = replace(job, objective=plan.job.objective)  # every bag starts from the one baseline
    return boost_bag(number, job)


def _assemble(plan: _Plan, done: list[BagResult], is_whole: bool) -> Any:
    model = plan.new_model()
    model._keep_bags(plan.job, done, N_THREADS)
    if is_whole:
        model._keep_out_of_bag(plan.job, done, plan.training)
        model._origin = plan.seed, model._checksum(plan.job)
    return model


def fit_bags(model: BoostedEstimator, rows: Population, max_rows: int) -> Any:
    seed, is_whole = draw_seeds(model.random_state, 1)[0], len(rows) <= max_rows
    blank = delayed(clone(model), traverse=False)
    plan = delayed(_plan)(blank, rows.sample(max_rows, seed, False), seed).persist()
    seeds, has_statistics = delayed(_summarise)(plan).compute()
    # Target statistics hold the first sample's labels. Another sample shares some rows with it,
    # and its bag would find those rows' own labels among their features.
    shares_sample = is_whole or has_statistics
    done = [
        delayed(_boost)(
            plan, n, None if shares_sample or not n else rows.sample(max_rows, own, False)
        )
        for n, own in enumerate(seeds)
    ]
    return delayed(_assemble)(plan, done, is_whole).compute()
