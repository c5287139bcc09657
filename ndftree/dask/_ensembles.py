"""Fits an ensemble on one sample of a partitioned table, with a task for each bag."""

from dask.delayed import delayed

from .._fit._bagging import BagResult
from .._fit._cluster import train_bag
from .._fit._ensemble._learner import EnsembleLearner
from .._fit._portfolio import Portfolio, Task
from .._model import Model
from ._sampling import N_THREADS, Population, match_whole_total, plan_on_sample


def _summarise(plan: Portfolio) -> tuple[list[Task], bool]:
    return plan.tasks, plan.first.objective.predicts_mean


def _train(plan: Portfolio, name: str, number: int) -> BagResult | None:
    return train_bag(plan.jobs[name], number, plan.deadline)


def _assemble(plan: Portfolio, results: list[BagResult | None]) -> Model:
    return plan.assemble(dict(zip(plan.tasks, results, strict=True)), N_THREADS)


def fit_members(learner: EnsembleLearner, rows: Population, max_rows: int) -> Model:
    """All members need the same rows, since they are compared on those that they hold out."""
    seed, sent = learner.parameters["random_state"], delayed(learner, traverse=False)
    plan = delayed(plan_on_sample)(sent, rows.sample(max_rows, seed, False)).persist()
    tasks, predicts_mean = delayed(_summarise)(plan).compute()
    model = delayed(_assemble)(plan, [delayed(_train)(plan, *task) for task in tasks])
    if predicts_mean and len(rows) > max_rows:
        model = delayed(match_whole_total)(sent, model, rows.sample_for_totals(max_rows, seed))
    return model.compute()
