"""Grows a few new trees on a dataset, to about a given size."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from ..._core._tree import Tree
from ..._core.grow._criterion import Criterion
from ..._core.grow._deviance import SquaredError
from ..._core.grow._likelihood import Likelihood
from ..._fit._grown._growth import GrowthJob, core_settings
from ..._fit._grown._sampling import Sampler, sort_samples
from ..._forest import NeuralDecisionForestClassifier
from ..._format._container import encode
from ..._format._state import pack_trees
from ..._view import TreeView
from .._context import Context
from .._distillation import Dataset
from .._trees._pruning import BYTES_PER_SPLIT
from .._trees._rounding import round_leaves
from .._trees._shrinking import bare_root, rounded
from .._trees._splits import with_arrays

_SETTINGS = {"leaf_smoothing": 0, "min_samples_split": 2, "n_steps": 20, "n_hidden_units": 4}
# Pruning chooses better than stopping does, so the trees grow somewhat too large.
_OVERGROWTH = 1.4
_MOST_PILOTS = 3
_FIRST_LOSS_SHARE = 0.04
# Shares of the variance of y: that within a typical node, and that which sets the first price.
_NODE_VARIANCE, _VARIANCE_SHARE = 0.05, 0.5
# Less than its true bytes, since a network gains more from joint training than a threshold does.
_BYTES_PER_WEIGHT = 0.4


def _measure(trees: list[Tree], dataset: Dataset, ctx: Context) -> int:
    """Return the bytes that the trees' splits would add to a file."""
    root = bare_root(trees[0].n_features, np.ones(dataset.width), dataset.scale is not None)
    full = [round_leaves(tree, dataset.fineness) for tree in rounded(trees, dataset, ctx)]
    empty = [root] * len(trees)
    return len(encode(pack_trees(full))) - len(encode(pack_trees(empty)))


@dataclass(frozen=True)
class Goal:
    """What the students' splits lower."""

    criterion: Criterion
    sampler: Sampler
    total_weight: float
    # The root's loss for each unit of weight, in nats.
    loss: float
    nats_per_impurity: float


def _goal_of(dataset: Dataset) -> Goal:
    if dataset.scale:
        # A squared error is in nats under a Gaussian with a typical node's variance.
        criterion = SquaredError(dataset.targets.astype(np.float64), np.ones(dataset.width))
        sampler = Sampler(sort_samples(dataset.targets, dataset.weights))
        nats = dataset.width / (2 * _NODE_VARIANCE)
        return Goal(criterion, sampler, dataset.weights.sum(), _VARIANCE_SHARE * nats, nats)
    sampler = Sampler(sort_samples(dataset.labels, dataset.weights))
    totals = np.bincount(dataset.labels, dataset.weights)
    entropy = entr(totals / totals.sum()).sum()
    return Goal(Likelihood(dataset.width), sampler, totals.sum(), entropy, math.log(2))


def grow_students(
    dataset: Dataset, n_trees: int, n_inputs: int, n_bytes: float, ctx: Context
) -> list[Tree]:
    """Grow trees whose splits gain a price for each of their bytes. Pilot trees find the price."""
    n, wanted = len(dataset.weights), _OVERGROWTH * n_bytes / n_trees
    goal, scale, seeds = _goal_of(dataset), dataset.scale, ctx.seeds(n_trees)
    price = _FIRST_LOSS_SHARE * goal.total_weight * goal.loss / (n_bytes / n_trees)

    def grow(seeds: list[int], report: Callable[[float], None] = lambda done: None) -> list[Tree]:
        prices = {
            "max_features": n_inputs,
            "weight_price": _BYTES_PER_WEIGHT * price,
            "min_impurity_decrease": BYTES_PER_SPLIT
            * price
            / goal.total_weight
            / goal.nats_per_impurity,
        }
        parameters = NeuralDecisionForestClassifier().get_params() | _SETTINGS | prices
        settings = core_settings(parameters, n, cuts_logit=scale is not None)
        job = GrowthJob(settings, dataset.source, goal.criterion, goal.sampler, dataset.directions)
        trees = job.grow(seeds, ctx.n_threads, report)
        if scale is None:
            return trees
        return [with_arrays(t, leaf_values=scale.restore(TreeView(t).leaf_table())) for t in trees]

    with ctx.bar("Growing small trees", n_trees) as report:
        for attempt in range(1, _MOST_PILOTS + 1):
            pilots = grow(seeds[:2])
            ratio = _measure(pilots, dataset, ctx) / len(pilots) / wanted
            if 0.85 < ratio < 1.6 or attempt == _MOST_PILOTS:
                break
            price *= np.clip(ratio, 0.1, 10) ** 1.3
        if n_trees <= 2:
            return pilots
        return pilots + grow(seeds[2:], lambda done: report(2 + done))
