"""Converts scikit-learn's trees and forests."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from .._core._layout import LEAF, THRESHOLD
from .._core._tree import Tree
from .._forest import NeuralDecisionForestClassifier
from .._format._leaves import tree_with_leaves
from .._input import Encoder
from .._tree import NeuralDecisionTreeClassifier
from .._utils._typing import Array

CONVERTIBLE = (DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier)


def from_sklearn(model: Any) -> Any:
    """Return an ndftree model with the same probabilities as a fitted scikit-learn one.

    Missing values and values that equal a threshold go the same way too. The result can be saved
    and inspected like any other model, where impurity and importances are those of entropy.

    Parameters
    ----------
    model : DecisionTreeClassifier, RandomForestClassifier or ExtraTreesClassifier
        It is not changed.

    Returns
    -------
    NeuralDecisionTreeClassifier or NeuralDecisionForestClassifier
    """
    if not isinstance(model, CONVERTIBLE):
        kinds = ", ".join(kind.__name__ for kind in CONVERTIBLE)
        raise TypeError(f"from_sklearn takes one of {kinds}, not a {type(model).__name__}.")
    check_is_fitted(model)
    if model.n_outputs_ != 1:
        raise ValueError(
            f"The model has {model.n_outputs_} outputs, but ndftree predicts only one."
        )
    is_tree = isinstance(model, DecisionTreeClassifier)
    theirs = [model] if is_tree else model.estimators_
    if any(np.any(getattr(tree, "is_categorical_", None)) for tree in theirs):
        raise ValueError("The model splits on sets of categories, which ndftree cannot hold.")

    ours: Any = NeuralDecisionTreeClassifier() if is_tree else NeuralDecisionForestClassifier()
    known = ours.get_params()
    shared = {name: value for name, value in model.get_params().items() if name in known}
    ours.set_params(**shared | {"topology": "threshold", "leaf_smoothing": 0.0})
    names = getattr(model, "feature_names_in_", None)
    ours._set_inputs(Encoder.identity(model.n_features_in_), model.classes_.copy(), names)
    trees, n_inputs = [_convert(tree.tree_) for tree in theirs], int(theirs[0].max_features_)
    if is_tree:
        ours.tree_, ours.max_features_ = trees[0], n_inputs
    else:
        chosen = ours.get_params() | {"max_features": n_inputs}
        ours.estimators_, ours._draw = ours._wrap(trees, list(range(len(trees))), chosen), None
    return ours


def _depth_first(left: list[int], right: list[int]) -> Array:
    """A tree that grew best first has its nodes in another order."""
    order, waiting = [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if left[node] >= 0:
            waiting += right[node], left[node]
    return np.array(order)


def _convert(theirs: Any) -> Tree:
    order = _depth_first(theirs.children_left.tolist(), theirs.children_right.tolist())
    is_leaf = theirs.children_left[order] < 0
    splits, leaves = order[~is_leaf], order[is_leaf]

    # They compare a float32 with a float64, which is to compare it with the next float32 below.
    thresholds = theirs.threshold[splits].astype(np.float32)
    is_above = thresholds > theirs.threshold[splits]
    thresholds[is_above] = np.nextafter(thresholds[is_above], np.float32(-np.inf))

    shares, weights = theirs.value[leaves, 0], theirs.weighted_n_node_samples
    if not (shares.min() >= 0 and weights.min() > 0):
        raise ValueError("The model was fitted with negative weights, which ndftree cannot hold.")
    totals = np.maximum(weights[leaves] / weights[0] * theirs.n_node_samples[0], 1e-100)
    counts = np.maximum(shares * totals[:, None], 1e-200) * (shares > 0)
    # Whole counts, where that is what they were, make a much smaller file.
    unscaled = shares * weights[leaves, None]
    if np.allclose(np.rint(unscaled), unscaled, rtol=1e-14, atol=0):
        counts = np.rint(unscaled) if weights[0] <= 16 * theirs.n_node_samples[0] else counts
    arrays = {
        "kinds": np.where(is_leaf, LEAF, THRESHOLD + (theirs.missing_go_to_left[order] != 0)),
        "threshold_inputs": theirs.feature[splits],
        "thresholds": thresholds,
    }
    return tree_with_leaves(theirs.n_features, arrays, counts, theirs.n_node_samples[leaves])
