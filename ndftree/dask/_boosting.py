"""Boosts a model's bags on samples of a partitioned table."""

from dataclasses import replace

import numpy as np
from dask.delayed import delayed

from .._fit._bagging import BagResult
from .._fit._boosted._learner import BoostingLearner, BoostingPlan
from .._fit._cluster import boost_bag
from .._fit._quantiles import summarise_held_out
from .._model import Model
from .._utils._parameters import draw_seeds
from ._sampling import N_THREADS, Part, Population, match_whole_total, plan_on_sample


def _summarise(plan: BoostingPlan) -> tuple[list[int], bool]:
    return plan.job.seeds, plan.job.objective.predicts_mean


def _boost(
    learner: BoostingLearner, plan: BoostingPlan, bag: int, sample: Part | None
) -> BagResult:
    """Boost one bag on a sample, or else on the first. Every bag starts from the one baseline."""
    if sample is None:
        return boost_bag(bag, plan.job)
    training = sample.read(learner, plan.training.model_with())
    return boost_bag(bag, learner.make_job(training, plan.job.objective, plan.origin[0]))


def _with_quantiles(plan: BoostingPlan, model: Model, first: BagResult) -> Model:
    """Summarise the errors of the first bag, whose sample is the plan's."""
    scores = np.full((len(plan.training.targets), model.n_scores), np.nan)
    scores[plan.job.folds[0][1]] = first.held_scores
    return replace(model, quantiles=summarise_held_out(model, plan.training, scores, N_THREADS))


def fit_bags(learner: BoostingLearner, rows: Population, max_rows: int) -> Model:
    (seed,), is_whole = draw_seeds(learner.parameters["random_state"], 1), len(rows) <= max_rows
    sent = delayed(learner, traverse=False)
    plan = delayed(plan_on_sample)(sent, rows.sample(max_rows, seed, False)).persist()
    seeds, predicts_mean = delayed(_summarise)(plan).compute()
    results = []
    for bag, bag_seed in enumerate(seeds):
        sample = None if is_whole or bag == 0 else rows.sample(max_rows, bag_seed, False)
        results.append(delayed(_boost)(sent, plan, bag, sample))
    if is_whole:
        return plan.assemble(results, N_THREADS).compute()
    model = plan.join_bags(results, N_THREADS)
    if predicts_mean:
        model = delayed(match_whole_total)(sent, model, rows.sample_for_totals(max_rows, seed))
    return delayed(_with_quantiles)(plan, model, results[0]).compute()
