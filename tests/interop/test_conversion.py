"""Models converted from scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from helpers import diagonal, noisy_classes, noisy_numbers, trees_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils import get_tags

import ndftree

MODELS = [
    DecisionTreeClassifier(random_state=0),
    DecisionTreeClassifier(max_leaf_nodes=30, class_weight="balanced", random_state=0),
    RandomForestClassifier(5, min_samples_leaf=3, random_state=0),
    RandomForestClassifier(5, class_weight="balanced_subsample", ccp_alpha=0.002, random_state=0),
    ExtraTreesClassifier(5, random_state=0),
]


def at_the_thresholds(model, X, rng):
    """Rows that hold each threshold, and its neighbours in float32 and float64."""
    rows = []
    for theirs in trees_of(model):
        for column, threshold in zip(theirs.feature, theirs.threshold, strict=True):
            if column >= 0 and np.isfinite(threshold):
                near = np.nextafter(np.float32(threshold), np.float32([-np.inf, threshold, np.inf]))
                rows.append(X[rng.integers(len(X), size=5)])
                rows[-1][:, column] = [*near, threshold, np.nextafter(threshold, np.inf)]
    return np.vstack(rows)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_probabilities_are_the_same(model, missing, weighted, rng, tmp_path):
    X, y = noisy_classes(800)
    X[:400][rng.random((400, 8)) < missing] = np.nan
    X[400:][rng.random((400, 8)) < 0.1] = np.nan
    weights = (
        1e-9 * rng.random(400) * (y[:400] > 0) if weighted and not model.class_weight else None
    )
    theirs = clone(model).fit(X[:400], y[:400].astype(str), weights)
    ndftree.save(ndftree.from_sklearn(theirs), tmp_path / "m.ndf")
    ours, X = ndftree.load(tmp_path / "m.ndf"), np.vstack([X, at_the_thresholds(theirs, X, rng)])
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-14)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert [t.node_count for t in trees_of(ours)] == [t.node_count for t in trees_of(theirs)]


def test_frames_sparse_input_and_entropy_importances():
    X, y = noisy_classes()
    X[np.abs(X) < 2] = 0
    theirs = DecisionTreeClassifier(criterion="entropy", random_state=0).fit(X, y)
    ours = ndftree.from_sklearn(theirs)
    assert_array_equal(ours.apply(sparse.csr_array(X)), theirs.apply(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    with pytest.raises(ValueError, match="too large"):
        ours.predict(X * 1e300)
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    named = ndftree.from_sklearn(theirs.fit(frame, y))
    assert_array_equal(named.predict(frame.iloc[:, ::-1]), theirs.predict(frame))


REGRESSORS = [
    DecisionTreeRegressor(max_leaf_nodes=30, random_state=0),
    ExtraTreeRegressor(random_state=0),
    RandomForestRegressor(3, ccp_alpha=1e-4, max_samples=70, random_state=0),
    ExtraTreesRegressor(3, min_samples_leaf=2, random_state=0),
]


def through_a_file(theirs, folder):
    ndftree.save(ndftree.from_sklearn(theirs), folder / "m.ndf")
    return ndftree.load(folder / "m.ndf")


@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize(("n_outputs", "missing"), [(1, 0), (1, 0.15), (3, 0), (3, 0.15)])
def test_the_numbers_are_the_same_to_the_bit(model, criterion, n_outputs, missing, rng, tmp_path):
    (X, y), theirs = noisy_numbers(200), clone(model).set_params(criterion=criterion)
    y = np.column_stack([y**2, 1e6 * np.exp(y), np.rint(y).clip(0)])[:, :n_outputs].squeeze()
    if get_tags(theirs).input_tags.allow_nan:
        X[:100][rng.random((100, 4)) < missing] = np.nan
        X[100:][rng.random((100, 4)) < 0.1] = np.nan
    weights = 1e-3 * rng.integers(4, size=100) if missing else None
    ours = through_a_file(theirs.fit(X[:100], y[:100], weights), tmp_path)
    X = np.vstack([X, at_the_thresholds(theirs, X, rng)])
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e140, 0), (1, 1e9), (0, 5)])
def test_numbers_on_any_scale_and_in_monotonic_order(scale, shift, tmp_path):
    X, y = noisy_numbers(100)
    theirs = RandomForestRegressor(3, monotonic_cst=[1, 0, -1, 0]).fit(X, scale * y + shift)
    assert_array_equal(through_a_file(theirs, tmp_path).predict(X), theirs.predict(X))


def test_a_converted_regressor_has_the_same_statistics_and_can_be_refitted():
    X, y = noisy_numbers()
    theirs = DecisionTreeRegressor(max_depth=4, random_state=0).fit(
        X, np.column_stack([y, y**2]), 1 + X[:, 3] ** 2
    )
    ours = ndftree.from_sklearn(theirs)
    assert_allclose(ours.tree_.value, theirs.tree_.value)
    assert_allclose(ours.tree_.impurity, theirs.tree_.impurity, atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    with pytest.raises(ValueError, match="converted"):
        ours.predict_quantiles(X, 0.5)
    assert ours.fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_variances_that_are_not_recorded_are_estimated(criterion):
    X, y = noisy_numbers(1000, noise=1)
    ours = ndftree.from_sklearn(
        DecisionTreeRegressor(criterion=criterion, max_depth=2).fit(X, y + 20)
    )
    assert_allclose(ours.tree_.impurity[0], y.var(), rtol=0.1)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[3], MODELS[4]])
def test_a_classifier_of_several_outputs(model, rng, tmp_path):
    X, y = noisy_classes(300)
    X[rng.random(X.shape) < 0.1] = np.nan
    Y = np.column_stack([y, y % 2 + 5, X[:, 0] > 0])
    theirs = clone(model).set_params(max_depth=4).fit(X[:150], Y[:150])
    ours = through_a_file(theirs, tmp_path)
    assert_allclose(
        np.hstack(ours.predict_proba(X)), np.hstack(theirs.predict_proba(X)), atol=1e-14
    )
    assert_array_equal(ours.predict(X), theirs.predict(X))
    # The Gini impurity sums over an output's classes, of which the three have eight.
    assert_allclose(trees_of(ours)[0].impurity * 8 / 3, trees_of(theirs)[0].impurity, atol=1e-12)


def test_a_monotonic_classifier(tmp_path):
    X, y = noisy_numbers()
    theirs = RandomForestClassifier(3, monotonic_cst=[1, 0, -1, 0], random_state=0).fit(X, y > 1)
    ours = through_a_file(theirs, tmp_path)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-14)


def test_what_cannot_be_converted():
    X, y = diagonal()
    with pytest.raises(TypeError, match="not a GradientBoostingRegressor"):
        ndftree.from_sklearn(GradientBoostingRegressor())
    with pytest.raises(NotFittedError):
        ndftree.from_sklearn(RandomForestClassifier())
    with pytest.raises(ValueError, match="a value beyond 1e"):
        ndftree.from_sklearn(DecisionTreeRegressor().fit(X, 1e152 * y))
