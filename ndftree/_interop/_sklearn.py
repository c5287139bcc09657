"""Converts scikit-learn's trees and forests."""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from .._base import with_model
from .._core._layout import GREATEST_VALUE, LEAF, THRESHOLD
from .._core._tree import Tree
from .._fit._grown._forest import tree_parameters
from .._forest import NeuralDecisionForestClassifier, NeuralDecisionForestRegressor
from .._format._leaves import assemble_tree, leaf_arrays, value_leaf_arrays
from .._input import Encoder
from .._model import Classes, MeanOfTrees, Model, Numbers, Task
from .._model._links import plain_link
from .._tree import NeuralDecisionTreeClassifier, NeuralDecisionTreeRegressor
from .._utils._typing import Array

_COUNTERPARTS: dict[type, Any] = {
    DecisionTreeClassifier: NeuralDecisionTreeClassifier,
    DecisionTreeRegressor: NeuralDecisionTreeRegressor,
    RandomForestClassifier: NeuralDecisionForestClassifier,
    RandomForestRegressor: NeuralDecisionForestRegressor,
    ExtraTreesClassifier: NeuralDecisionForestClassifier,
    ExtraTreesRegressor: NeuralDecisionForestRegressor,
}
CONVERTIBLE: Any = tuple(_COUNTERPARTS)


def from_sklearn(model: Any) -> Any:
    """Return an ndftree model that predicts what a fitted scikit-learn tree or forest does.

    Missing values and values that equal a threshold go the same way too. The result can be saved
    and inspected like any other model, where impurity and importances are those of entropy or of
    variance. A regressor comes without quantiles.

    Parameters
    ----------
    model : a decision tree, random forest or extra trees, as a classifier or as a regressor
        It is not changed.

    Returns
    -------
    The neural decision tree or forest for the same task.
    """
    if not isinstance(model, CONVERTIBLE):
        kinds = ", ".join(kind.__name__ for kind in CONVERTIBLE)
        raise TypeError(f"from_sklearn takes one of {kinds}, not a {type(model).__name__}.")
    check_is_fitted(model)
    theirs = getattr(model, "estimators_", [model])
    if any(np.any(getattr(tree, "is_categorical_", None)) for tree in theirs):
        raise ValueError("The model splits on sets of categories, which ndftree cannot hold.")

    ours = next(_COUNTERPARTS[kind] for kind in CONVERTIBLE if isinstance(model, kind))()
    known = ours.get_params()
    shared = {name: value for name, value in model.get_params().items() if name in known}
    if shared.get("criterion") != "poisson":
        shared.pop("criterion", None)
    ours.set_params(**shared | {"topology": "threshold", "leaf_smoothing": 0.0})
    task: Task = Numbers(model.n_outputs_)
    if is_classifier(model):
        task = Classes(copy.deepcopy([model.classes_] if model.n_outputs_ == 1 else model.classes_))
    parameters = tree_parameters(ours.get_params()) | {"max_features": int(theirs[0].max_features_)}
    member = MeanOfTrees.of([_convert(tree, task.width) for tree in theirs], parameters)
    encoder = Encoder.identity(model.n_features_in_)
    names = copy.copy(getattr(model, "feature_names_in_", None))
    return with_model(ours, Model(encoder, [member], plain_link(task), task, names))


def _depth_first(left: list[int], right: list[int]) -> Array:
    """Return the nodes in depth-first order, which a tree that grew best first does not have."""
    order, waiting = [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if left[node] >= 0:
            waiting += right[node], left[node]
    return np.array(order)


def _convert(estimator: Any, width: int) -> Tree:
    theirs = estimator.tree_
    order = _depth_first(theirs.children_left.tolist(), theirs.children_right.tolist())
    is_leaf = theirs.children_left[order] < 0
    splits, leaves = order[~is_leaf], order[is_leaf]

    # They compare a float32 with a float64, which is to compare it with the next float32 below.
    thresholds = theirs.threshold[splits].astype(np.float32)
    is_above = thresholds > theirs.threshold[splits]
    thresholds[is_above] = np.nextafter(thresholds[is_above], np.float32(-np.inf))

    weights, counts = theirs.weighted_n_node_samples, theirs.n_node_samples[leaves]
    if not weights.min() > 0 or (is_classifier(estimator) and theirs.value.min() < 0):
        raise ValueError("The model was fitted with negative weights, which ndftree cannot hold.")
    totals = np.maximum(weights[leaves] / weights[0] * theirs.n_node_samples[0], 1e-100)
    if is_classifier(estimator) and theirs.n_outputs == 1:
        arrays = leaf_arrays(_class_weights(theirs, leaves, totals), counts)
    else:
        values = np.hstack([theirs.value[leaves, k, :n] for k, n in enumerate(theirs.n_classes)])
        if not np.abs(values).max() <= GREATEST_VALUE:
            raise ValueError(
                f"The model predicts NaN or a value beyond {GREATEST_VALUE:g}, which ndftree "
                "cannot hold."
            )
        variances = _variances(estimator, values, theirs.impurity[leaves])
        arrays = value_leaf_arrays(values, totals, variances, counts)
    arrays |= {
        "kinds": np.where(is_leaf, LEAF, THRESHOLD + (theirs.missing_go_to_left[order] != 0)),
        "threshold_inputs": theirs.feature[splits],
        "thresholds": thresholds,
    }
    return assemble_tree(theirs.n_features, width, arrays)


def _variances(estimator: Any, values: Array, impurities: Array) -> Array:
    """Return each leaf's variance. Where it is not recorded, take that of normal errors."""
    if is_classifier(estimator):
        return np.mean(values * (1 - values), axis=1).clip(0)
    with np.errstate(over="ignore"):
        if estimator.criterion == "poisson":
            impurities = 2 * impurities * values.mean(axis=1)
        elif estimator.criterion == "absolute_error":
            impurities = np.pi / 2 * impurities**2
    return np.nan_to_num(impurities).clip(0, GREATEST_VALUE**2)


def _class_weights(theirs: Any, leaves: Array, totals: Array) -> Array:
    shares, weights = theirs.value[leaves, 0], theirs.weighted_n_node_samples
    # Whole counts, where that is what they were, make a much smaller file.
    unscaled = shares * weights[leaves, None]
    is_whole = np.allclose(np.rint(unscaled), unscaled, rtol=1e-14, atol=0)
    if is_whole and weights[0] <= 16 * theirs.n_node_samples[0]:
        return np.rint(unscaled)
    return np.maximum(shares * totals[:, None], 1e-200) * (shares > 0)
