"""A tree's leaves as a table with a row for each."""

import numpy as np

from .._core._layout import LEAF
from .._core._predict import apply
from .._core._source import FeatureSource
from .._core._tree import Tree, make_tree
from .._core._votes import leaf_votes
from .._utils._typing import Array
from ._distillation import Lesson
from ._splits import owners

# A leaf that no sample reaches still needs a weight, to hold its distribution.
_LEAST_WEIGHT = 1e-3


def leaf_table(tree: Tree) -> Array:
    """Return the class probabilities that the leaves predict, smoothing included."""
    starts, classes, votes = leaf_votes(
        tree.children_right, tree._arrays, tree.n_classes, tree.max_depth, tree.smoothing
    )
    table = np.zeros((tree.n_leaves, tree.n_classes), np.float32)
    table[owners(np.diff(starts)), classes] = votes
    return table


def leaf_arrays(weights: Array, n_samples: Array) -> dict[str, Array]:
    """Return the arrays of leaves with these rows of class weights."""
    leaves, classes = np.nonzero(weights > 0)
    return {
        "leaf_n_samples": n_samples.astype(np.int32),
        "leaf_sizes": np.bincount(leaves).astype(np.int32),
        "leaf_classes": classes.astype(np.int32),
        "leaf_weights": weights[leaves, classes].astype(np.float64),
    }


def _leaves_reached(tree: Tree, source: FeatureSource) -> Array:
    nodes = np.empty((source.n_samples, 1), np.intp)
    apply([tree], source, nodes, 1)
    return (np.cumsum(tree._arrays["kinds"] == LEAF) - 1)[nodes[:, 0]]


def recount(tree: Tree, lesson: Lesson) -> Tree:
    """Weigh each leaf by the lesson's samples that reach it, and count the real ones."""
    leaves = _leaves_reached(tree, lesson.source)
    totals = np.maximum(np.bincount(leaves, lesson.weights, tree.n_leaves), _LEAST_WEIGHT)
    real = leaves if lesson.real is None else _leaves_reached(tree, lesson.real)
    counts = np.bincount(real, minlength=tree.n_leaves)
    arrays = tree._arrays | leaf_arrays(leaf_table(tree) * totals[:, None], counts)
    return make_tree(tree.n_features, tree.n_classes, arrays)
