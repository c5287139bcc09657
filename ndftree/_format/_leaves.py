"""Stores rows of class weights as a tree's leaves. `TreeView` reads them back."""

import numpy as np

from .._core._layout import DTYPES, MAX_LAYERS, Arrays
from .._core._tree import Tree, make_tree
from .._utils._typing import Array


def leaf_arrays(weights: Array, n_samples: Array) -> Arrays:
    leaves, classes = np.nonzero(weights > 0)
    return {
        "leaf_n_samples": n_samples.astype(np.int32),
        "leaf_sizes": np.bincount(leaves).astype(np.int32),
        "leaf_classes": classes.astype(np.int32),
        "leaf_weights": weights[leaves, classes].astype(np.float64),
    }


def tree_with_leaves(n_features: int, splits: Arrays, weights: Array, n_samples: Array) -> Tree:
    """Return an unsmoothed tree. The arrays that `splits` lacks are empty."""
    arrays = (
        {"network_widths": np.empty((0, MAX_LAYERS))} | splits | leaf_arrays(weights, n_samples)
    )
    typed = {name: np.asarray(arrays.get(name, []), dtype) for name, dtype in DTYPES.items()}
    return make_tree(n_features, weights.shape[1], typed)
