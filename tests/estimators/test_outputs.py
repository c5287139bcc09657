"""Several outputs, of numbers or of classes."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_same_splits,
    both_models,
    both_regressors,
    forest,
    forest_regressor,
    noisy_numbers,
    tree,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeClassifier


def two_numbers(n=600, seed=0):
    """The outputs share no column."""
    X = noisy_numbers(n, seed)[0]
    return X, np.exp(np.column_stack([X[:, 0] + X[:, 1], X[:, 2] - X[:, 3]]) / 4)


def two_labels(n=600, seed=0):
    X, Y = two_numbers(n, seed)
    return X, np.column_stack([Y[:, 0] > 1, 10 * np.digitize(Y[:, 1], [0.85, 1.15])])


@both_regressors
@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_an_output_a_million_times_the_other_does_not_drown_it(make, criterion):
    (X, Y), (new_X, new_Y), scales = two_numbers(), two_numbers(seed=1), [1, 1e6]
    model = make(criterion=criterion).fit(X, Y * scales)
    assert model.n_outputs_ == 2
    assert r2_score(new_Y * scales, model.predict(new_X), multioutput="raw_values").min() > 0.75
    plain = make(criterion=criterion).fit(X, Y)
    assert_same_splits(model, plain)


@both_regressors
def test_a_constant_output_is_kept_and_harms_no_other(make):
    (X, y), (new_X, new_y) = noisy_numbers(), noisy_numbers(seed=1)
    predicted = make().fit(X, np.column_stack([np.full(300, 1e9), y])).predict(new_X)
    assert_allclose(predicted[:, 0], 1e9, rtol=1e-14)
    assert r2_score(new_y, predicted[:, 1]) > make().fit(X, y).score(new_X, new_y) - 0.05


def test_each_output_has_its_quantiles_and_out_of_bag_predictions(rng):
    X, Y = two_numbers(900)
    Y = rng.normal(Y, 0.2) * [1, 1e6]
    model = forest_regressor(12, oob_score=True, max_samples=0.4).fit(X[:400], Y[:400])
    low, high = model.predict_quantiles(X[400:], [0.05, 0.95]).transpose(2, 0, 1)
    assert_allclose(((low <= Y[400:]) & (high >= Y[400:])).mean(axis=0), 0.9, atol=0.06)
    assert_array_equal(model.predict_quantiles(X[400:409], 0.05), low[:9], strict=True)
    assert model.oob_score_ == pytest.approx(r2_score(Y[:400], model.oob_prediction_))
    assert model.oob_score_ == pytest.approx(model.score(X[400:], Y[400:]), abs=0.1)


@both_models
def test_each_output_has_its_classes_and_probabilities(make):
    model, (X, Y) = make().fit(*two_labels()), two_labels(seed=1)
    assert [classes.tolist() for classes in model.classes_] == [[0, 1], [0, 10, 20]]
    assert (model.n_outputs_, model.n_classes_) == (2, [2, 3])
    assert (model.predict(X) == Y).mean(axis=0).min() > 0.87
    each = model.classes_, model.predict_proba(X), model.predict_log_proba(X), model.predict(X).T
    for classes, probabilities, logarithms, labels in zip(*each, strict=True):
        assert_allclose(probabilities.sum(axis=1), 1)
        assert_allclose(np.exp(logarithms), probabilities)
        assert_array_equal(classes[probabilities.argmax(axis=1)], labels)


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 1, 1: 3}, {0: 2, 1: 1, 2: 5}]])
def test_thresholds_are_those_of_scikit_learns_gini(class_weight, rng):
    X = rng.integers(6, size=(400, 3))
    Y = np.column_stack([rng.normal(X[:, 0]) > 3, np.digitize(rng.normal(X @ [0, 1, 1]), [4, 7])])
    setting = {"max_depth": 3, "class_weight": class_weight}
    ours = tree(topology="threshold", **setting).fit(X, Y)
    theirs = DecisionTreeClassifier(**setting).fit(X, Y)
    assert_allclose(*(np.hstack(fitted.predict_proba(X)) for fitted in (ours, theirs)), atol=1e-6)


def test_each_output_keeps_its_kind_of_label():
    X, Y = two_labels(100)
    frame = pd.DataFrame({"size": np.where(Y[:, 0], "big", "1"), "grade": Y[:, 1]})
    for given in (frame, frame.to_numpy().tolist()):
        assert tree().fit(X, given).predict(X).tolist() == frame.to_numpy().tolist()


def test_out_of_bag_accuracy_needs_every_output_right():
    X, Y = two_labels(200)
    model = forest(30, oob_score=True).fit(X, Y)
    first, second = (shares.argmax(axis=1) for shares in model.oob_decision_function_)
    assert 0.7 < model.oob_score_ == np.mean((first == Y[:, 0]) & (10 * second == Y[:, 1])) < 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"class_weight": {0: 2}}, "a list of as many dicts"),
        ({"class_weight": [{0: 2}]}, "a list of as many dicts"),
        ({"bootstrap": "balanced"}, "one output"),
    ],
)
def test_what_needs_one_output_says_so(setting, message):
    with pytest.raises(ValueError, match=message):
        forest(**setting).fit(*two_labels(30))


def test_balanced_subsample_balances_every_output():
    X, Y = two_numbers()
    model = forest(3, class_weight="balanced_subsample", bootstrap=True, min_samples_split=1000)
    for probabilities in model.fit(X, Y > 1.5).predict_proba(X[:1]):
        assert_allclose(probabilities, 0.5, atol=0.15)
