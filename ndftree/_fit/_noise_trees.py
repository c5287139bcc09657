"""Small trees that learn where a model's errors are large, whatever the model is.

A model's trees split where the mean changes, so they cannot tell where only the noise does. These
predict a row's *grade*: the root of its absolute error, in units of the mean of those roots. Roots,
so that one wild error counts for little.
"""

import numpy as np

from ..._core._source import RowSubset
from ..._core._tree import Tree
from ..._core.grow._deviance import SquaredError
from ..._core.predict._predict import predict_mean
from ..._model._quantiles._summaries import GREATEST_GRADE
from ..._utils._parameters import draw_seeds
from ..._utils._typing import Array
from ..._view import TreeView
from ._growth import _TOPOLOGIES, GrowthJob
from ._sampling import Sampler, sort_samples

# A stored grade is a whole number of steps, so that overlapping leaves cannot be solved for a row.
_STEPS_PER_GRADE = 16
_N_TREES = 4
_MOST_DRAWN_ROWS = 2000
_MOST_INPUTS = 256
_DEPTH = 4
_LEAST_LEAF_SHARE = 0.03
# A leaf is mixed with this many rows of the grade 1.
_SMOOTHING = 10


def grow_noise_trees(
    job: GrowthJob, rows: Array, grades: Array, least_leaf: int, seed: int, n_threads: int
) -> tuple[list[Tree], Array]:
    """Return the trees, and each of `rows`' grades as predicted by the trees that did not see it.

    `grades` has a row for every row of the job. `rows` must fill at least two leaves.
    """
    # Without weights, since a heavy row would stand out in its leaf.
    samples = sort_samples(grades, np.ones(len(grades)))[rows]
    n_drawn = min(len(rows) // 2, _MOST_DRAWN_ROWS)
    settings = job.settings | {
        "topology": _TOPOLOGIES.index("threshold"),
        "max_features": min(job.source.n_features, _MOST_INPUTS),
        "max_depth": _DEPTH,
        "max_leaf_nodes": 0,
        "max_node_samples": n_drawn,
        "min_samples_split": 2,
        "min_samples_leaf": max(least_leaf, int(_LEAST_LEAF_SHARE * n_drawn)),
        "min_weight_fraction_leaf": 0.0,
        "min_impurity_decrease": 0.0,
        "ccp_alpha": 0.0,
        "leaf_smoothing": 0.0,
    }
    criterion = SquaredError(grades, np.ones(grades.shape[1]), 1.0)
    sampler, seeds = Sampler(samples, n_drawn), draw_seeds(seed, _N_TREES)
    # A category's statistic must not show a row its own target, and so its error.
    source = job.out_of_fold(np.empty(0, np.intp), seed) if job.out_of_fold else job.source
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
