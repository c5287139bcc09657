"""Small trees that learn where a model's errors are large, whatever the model is.

A model's trees split where the mean changes, so they cannot tell where only the noise does. These
predict a row's *grade*: the root of its absolute error, in units of the mean of those roots. Roots,
so that one wild error counts for little.
"""

import numpy as np

from .._core._source import FeatureSource, RowSubset
from .._core._tree import Tree
from .._core.grow._deviance import SquaredError
from .._core.predict._predict import predict_mean
from .._model._quantiles._atoms import ROWS_PER_SUMMARY
from .._model._quantiles._summaries import GREATEST_GRADE
from .._utils._parameters import draw_seeds
from .._utils._typing import Array
from .._view import TreeView
from ._grown._growth import GrowthJob, core_settings
from ._grown._sampling import Sampler, sort_samples

# A stored grade is a whole number of steps, so that overlapping leaves cannot be solved for a row.
_STEPS_PER_GRADE = 16
_N_TREES = 4
_MOST_DRAWN_ROWS = 2000
_MOST_INPUTS = 256
_DEPTH = 4
_LEAST_LEAF_SHARE = 0.03
# A leaf is mixed with this many rows of the grade 1.
_SMOOTHING = 10
_GROWTH = {
    "topology": "threshold",
    "max_depth": _DEPTH,
    "min_samples_split": 2,
    "n_draws": 1,
    "n_hidden_units": 1,
    "whiten": "auto",
    "init": "means",
    "inherit_features": False,
    **dict.fromkeys(["max_leaf_nodes", "max_node_samples", "weight_price"]),
    **dict.fromkeys(["min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha"], 0),
    **dict.fromkeys(["leaf_smoothing", "n_steps", "l1"], 0),
}


def grow_noise_trees(
    source: FeatureSource, rows: Array, grades: Array, seed: int, n_threads: int
) -> tuple[list[Tree], Array]:
    """Return the trees, and each of `rows`' grades as predicted by the trees that did not see it.

    `grades` has a row for every row of the source, in which no category's statistic may hold the
    row's own target. `rows` must fill at least two leaves.
    """
    # Without weights, since a heavy row would stand out in its leaf.
    samples = sort_samples(grades, np.ones(len(grades)))[rows]
    n_drawn = min(len(rows) // 2, _MOST_DRAWN_ROWS)
    sizes = {
        "max_features": min(source.n_features, _MOST_INPUTS),
        "min_samples_leaf": max(ROWS_PER_SUMMARY, int(_LEAST_LEAF_SHARE * n_drawn)),
    }
    settings = core_settings(_GROWTH | sizes, n_drawn)
    criterion = SquaredError(grades, np.ones(grades.shape[1]), 1.0)
    sampler, seeds = Sampler(samples, n_drawn), draw_seeds(seed, _N_TREES)
    job = GrowthJob(settings, source, criterion, sampler)
    trees = list(map(_blur_leaves, job.grow(seeds, n_threads)))

    totals, counts = np.zeros((len(rows), grades.shape[1])), np.zeros((len(rows), 1))
    graded, said = RowSubset(source, rows), np.empty(totals.shape)
    for tree, tree_seed in zip(trees, seeds, strict=True):
        predict_mean([tree], graded, said, n_threads)
        is_unseen = sampler.counts(tree_seed)[:, None] == 0
        totals += said * is_unseen
        counts += is_unseen
    return trees, np.where(counts > 0, totals / np.maximum(counts, 1), 1)


def _blur_leaves(tree: Tree) -> Tree:
    """Return the tree with its grades smoothed and rounded, and without their variances."""
    view = TreeView(tree)
    sizes = view.leaf_totals()[:, None]
    grades = (sizes * view.leaf_table() + _SMOOTHING) / (sizes + _SMOOTHING)
    steps = np.round(_STEPS_PER_GRADE * np.minimum(grades, GREATEST_GRADE))
    leaves = {
        "leaf_values": steps / _STEPS_PER_GRADE,
        "leaf_impurities": np.zeros_like(view.arrays["leaf_impurities"]),
    }
    return Tree(tree.n_features, view.width, view.arrays | leaves)
