"""Grows a few new trees on a dataset, to about a given size."""

import math

import numpy as np
from scipy.special import entr

from .._core._tree import Tree
from .._core.grow._likelihood import Likelihood
from .._fit._growth import GrowthJob, core_settings
from .._fit._sampling import Sampler, sort_samples
from .._forest import NeuralDecisionForestClassifier
from .._format._container import encode
from .._format._state import pack_trees
from ._context import Context
from ._distillation import Dataset
from ._pruning import BYTES_PER_SPLIT
from ._rounding import round_leaves
from ._shrinking import bare_root, rounded

_SETTINGS = {"leaf_smoothing": 0, "min_samples_split": 2, "n_steps": 20, "n_hidden_units": 4}
# Pruning chooses better than stopping does, so the trees grow somewhat too large.
_OVERGROWTH = 1.4
_MOST_PILOTS = 3
_FIRST_ENTROPY_SHARE = 0.04
# Less than its true bytes, since a network gains more from joint training than a threshold does.
_BYTES_PER_WEIGHT = 0.4


def _measure(trees: list[Tree], dataset: Dataset, ctx: Context) -> int:
    """Return the bytes that the trees' splits would add to a file."""
    root = bare_root(trees[0].n_features, np.ones(dataset.n_classes))
    full, empty = list(map(round_leaves, rounded(trees, dataset, ctx))), [root] * len(trees)
    return len(encode(pack_trees(full))) - len(encode(pack_trees(empty)))


def grow_students(
    dataset: Dataset, n_trees: int, n_inputs: int, n_bytes: float, ctx: Context
) -> list[Tree]:
    """Every split must lower the entropy by a price for each byte. Pilot trees find that price."""
    n, wanted = len(dataset.weights), _OVERGROWTH * n_bytes / n_trees
    sampler, seeds = Sampler(sort_samples(dataset.labels, dataset.weights)), ctx.seeds(n_trees)
    totals = np.bincount(dataset.labels, dataset.weights)
    entropy = entr(totals / totals.sum()).sum()
    price = _FIRST_ENTROPY_SHARE * totals.sum() * entropy / (n_bytes / n_trees)
    criterion = Likelihood(dataset.n_classes)

    def job() -> GrowthJob:
        own = {
            "max_features": n_inputs,
            "weight_price": _BYTES_PER_WEIGHT * price,
            "min_impurity_decrease": BYTES_PER_SPLIT * price / totals.sum() / math.log(2),
        }
        parameters = NeuralDecisionForestClassifier().get_params() | _SETTINGS | own
        return GrowthJob(core_settings(parameters, n), dataset.source, criterion, sampler)

    with ctx.bar("Growing small trees", n_trees) as report:
        for attempt in range(1, _MOST_PILOTS + 1):
            pilots = job().grow(seeds[:2], ctx.n_threads)
            ratio = _measure(pilots, dataset, ctx) / len(pilots) / wanted
            if 0.85 < ratio < 1.6 or attempt == _MOST_PILOTS:
                break
            price *= np.clip(ratio, 0.1, 10) ** 1.3
        if n_trees <= 2:
            return pilots
        return pilots + job().grow(seeds[2:], ctx.n_threads, lambda done: report(2 + done))
