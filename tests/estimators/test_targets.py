"""Labels, weights and parameters."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    assert_same_trees,
    both_models,
    diagonal,
    every_classifier,
    forest,
    noisy_classes,
    tree,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError


@every_classifier
@pytest.mark.parametrize("weight", [1 / 200, 2.0**600, 2.0**-1060])
def test_the_scale_of_weights_has_no_effect(make, weight):
    X, y = diagonal()
    assert_same_trees(make().fit(X, y, np.full(200, weight)), make().fit(X, y))


@pytest.mark.parametrize("setting", [{}, {"bootstrap": True}, {"class_weight": "balanced"}])
def test_rows_of_zero_weight_have_no_effect(setting, rng):
    X, y = noisy_classes()
    X[:, 0] = X[:, 0].round()
    weights = rng.uniform(1, 2, 600) * (rng.random(600) < 0.7)
    X[weights == 0] *= 1000
    kept, setting = weights > 0, setting | {"categorical_features": [0]}
    model = forest(4, **setting).fit(X, y, weights)
    without = forest(4, **setting).fit(X[kept], y[kept], weights[kept])
    assert_array_equal(model.predict_proba(X), without.predict_proba(X))


@both_models
def test_a_class_of_zero_weight_keeps_its_column(make):
    X, y = noisy_classes()
    for model in (make().fit(X, y, y != 1), make(class_weight={1: 0}).fit(X, y)):
        assert_array_equal(model.predict_proba(X).any(axis=0), [True, False, True, True])


def test_weights_of_wildly_different_sizes():
    X, y = diagonal()
    model = tree(leaf_smoothing=0).fit(X, y, np.logspace(-200, 0, 200))
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(199), -1], "negative at row 199"),
        (np.r_[np.ones(199), np.nan], "NaN"),
        (np.r_[np.ones(199), np.inf], "infinity"),
        (np.zeros(200), "weight is zero"),
        (np.ones(3), "X has 200 rows"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        tree().fit(*diagonal(), weights)


@both_models
def test_one_class_and_300(make):
    X = np.arange(900.0)[:, None]
    assert_array_equal(make().fit(X, ["only"] * 900).predict_proba(X), np.ones((900, 1)))
    assert make().fit(X, np.arange(900) // 3).score(X, np.arange(900) // 3) > 0.97


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (lambda y: y.astype(bool), bool),
        (lambda y: y * 2.0, float),
        (lambda y: y + 2**62, int),
        (lambda y: y.astype(str), str),
        (lambda y: y.astype(object), int),
        (lambda y: pd.Series(y, dtype="Int64"), int),
        (lambda y: pd.Series(y, dtype="boolean"), bool),
        (lambda y: pd.Series(y, dtype="string"), str),
        (lambda y: pd.Series(y.astype(str), dtype="category"), str),
        (lambda y: pl.Series(y.astype(str)), str),
    ],
)
def test_predictions_are_the_kind_of_label_given(convert, kind):
    X, y = diagonal()
    model = pickle.loads(pickle.dumps(tree().fit(X, convert(y))))
    predicted = model.predict(X).tolist()
    assert predicted == list(convert(y))
    assert {type(label) for label in predicted} == {kind}


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan], "row 2"),
        (["a", np.nan, "b"], "row 1"),
        (["a", None, "b"], "row 1"),
        (pd.Series([None, 1, 2], dtype="Int64"), "row 0"),
        (pd.Series([True, None, False], dtype="boolean"), "row 1"),
        ([1, "1", 2], "all text or all numbers"),
        ([0.5, 1, 2], "continuous"),
        (np.ma.masked_equal([0, 1, -1], -1), "masked"),
        (np.arange(3).astype("m8[D]"), "timedelta64.*Convert it"),
        ([0, 1], "y has 2 labels"),
        (np.ones((3, 2, 2)), "one or two axes"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        tree().fit(np.eye(3), y)


@both_models
def test_class_weight_with_labels_that_look_like_numbers(make):
    X, y = np.zeros((400, 1)), ["1", "1", "1", "2"] * 100
    for weights, expected in ({"1": 1, "2": 9}, [0.25, 0.75]), ("balanced", [0.5, 0.5]):
        model = make(class_weight=weights).fit(X, y)
        assert_allclose(model.predict_proba(X)[0], expected, atol=0.01)
    with pytest.raises(ValueError, match=r"names \[1, 2\], but the classes are \['1', '2'\]"):
        make(class_weight={1: 1, 2: 9}).fit(X, y)
    with pytest.raises(ValueError, match="not negative"):
        make(class_weight={"1": -1}).fit(X, y)


@pytest.mark.parametrize("name", sorted(forest().get_params()))
@pytest.mark.parametrize("value", ["nonsense", -2.5, np.nan])
def test_a_bad_parameter_is_named_and_leaves_the_fit_usable(name, value):
    X, y = diagonal()
    model = forest(2).fit(X, y)
    before, good = model.predict_proba(X), model.get_params()
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(X[:, :2], y + 5)
    assert_array_equal(model.set_params(**good).predict_proba(X), before)
    assert_array_equal(model.classes_, [0, 1])


def test_errors_list_the_valid_choices():
    with pytest.raises(ValueError, match="'auto', 'threshold', 'perceptron', 'mlp', 'mlpc'"):
        tree(topology="deep").fit(*diagonal())


def test_huge_limits_mean_no_limit():
    X, y = diagonal()
    limits = dict.fromkeys(["max_depth", "max_features", "max_node_samples", "n_jobs"], 10**30)
    assert_same_trees(tree(max_leaf_nodes=10**30, **limits).fit(X, y), tree().fit(X, y))


@every_classifier
def test_bad_data_leaves_the_model_as_it_was(make):
    X, y = diagonal()
    model, bad = make(), pd.DataFrame({"a": [1, np.inf]})
    with pytest.raises(ValueError, match="infinity"):
        model.fit(bad, [0, 1])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, y).predict_proba(X)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(bad, ["a", "b"])
    assert_array_equal(model.predict_proba(X), before)
