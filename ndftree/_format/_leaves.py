"""Stores rows of class weights, or of values, as a tree's leaves. `TreeView` reads them back."""

import numpy as np

from .._core._layout import MAX_LAYERS, Arrays, dtypes_of
from .._core._tree import Tree
from .._utils._typing import Array


def leaf_arrays(weights: Array, n_samples: Array) -> Arrays:
    leaves, classes = np.nonzero(weights > 0)
    return {
        "leaf_n_samples": n_samples.astype(np.int32),
        "leaf_sizes": np.bincount(leaves).astype(np.int32),
        "leaf_classes": classes.astype(np.int32),
        "leaf_weights": weights[leaves, classes].astype(np.float64),
    }


def value_leaf_arrays(values: Array, weights: Array, impurities: Array, n_samples: Array) -> Arrays:
    return {
        "leaf_n_samples": n_samples.astype(np.int32),
        "leaf_weights": weights.astype(np.float64),
        "leaf_values": values.astype(np.float64),
        "leaf_impurities": impurities.astype(np.float64),
    }


def assemble_tree(n_features: int, width: int, arrays: Arrays) -> Tree:
    """Return an unsmoothed tree. The arrays of splits that are not given are empty."""
    arrays = {"network_widths": np.empty((0, MAX_LAYERS))} | arrays
    typed = {
        name: np.asarray(arrays.get(name, []), dtype) for name, dtype in dtypes_of(arrays).items()
    }
    return Tree(n_features, width, typed)


def tree_with_leaves(n_features: int, splits: Arrays, weights: Array, n_samples: Array) -> Tree:
    """Return an unsmoothed tree, given a row of class weights for each leaf."""
    return assemble_tree(n_features, weights.shape[1], splits | leaf_arrays(weights, n_samples))
