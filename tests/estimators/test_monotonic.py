"""Monotonic constraints, for regressors and for classifiers of two classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    boosting,
    boosting_regressor,
    both_models,
    both_regressors,
    forest,
    forest_regressor,
    tree,
    tree_regressor,
    trees_of,
)
from sklearn.base import is_classifier

DIRECTIONS = [1, -1, 0, 0]
every_model = pytest.mark.parametrize(
    "make", [tree, forest, tree_regressor, forest_regressor, boosting, boosting_regressor]
)


def wavy(model, n=500, seed=0):
    """The trends follow DIRECTIONS, but the waves and the noise go against them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    y = rng.normal(X @ [1, -1, 1, 1] + np.sin(4 * X[:, 0]) + np.sin(4 * X[:, 1]), 0.5)
    return X, y > 0 if is_classifier(model) else np.maximum(y + 5, 0)


def least_step(model, X, column, n_points=30):
    """Move one column of each row along a grid, in its direction."""
    rows = np.repeat(X, n_points, axis=0)
    rows[:, column] = np.tile(DIRECTIONS[column] * np.linspace(-3, 3, n_points), len(X))
    said = model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)
    return np.diff(said.reshape(len(X), n_points)).min()


@every_model
def test_no_step_of_a_fine_grid_goes_the_wrong_way(make):
    free, held = make(), make(monotonic_cst=DIRECTIONS)
    train, test = wavy(free), wavy(free, 1000, seed=1)
    assert held.fit(*train).score(*test) > (0.75 if is_classifier(held) else 0.5)
    assert any(len(member._arrays["network_widths"]) for member in trees_of(held))
    for column in (0, 1):
        assert least_step(free.fit(*train), test[0], column) < 0
        assert least_step(held, test[0], column, 200) == 0


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile", "poisson"])
def test_every_loss_of_boosting_keeps_the_order_beside_missing_values(loss, rng):
    model = boosting_regressor(loss=loss, quantile=0.8, monotonic_cst=DIRECTIONS, max_leaf_nodes=20)
    X, y = wavy(model)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert model.fit(X, y, rng.uniform(size=500)).score(X, y) > 0.3
    assert least_step(model, X, 0) == least_step(model, X, 1) == 0


@pytest.mark.parametrize("make", [forest, forest_regressor])
@pytest.mark.parametrize(
    "setting",
    [
        {"leaf_smoothing": 20},
        {"topology": "mlp", "weight_price": 0},
        {"topology": "mlpc", "whiten": "symmetric", "n_draws": 2},
        {"max_features": 1},
        {"max_leaf_nodes": 12},
        {"ccp_alpha": 0.005},
        {"max_node_samples": 50, "bootstrap": True},
    ],
    ids=str,
)
def test_it_holds_with_any_setting_with_missing_values_and_after_pickling(make, setting, rng):
    model = make(2, monotonic_cst=DIRECTIONS, **setting)
    X, y = wavy(model)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = pickle.loads(pickle.dumps(model.fit(X, y, rng.uniform(0.1, 3, 500))))
    assert least_step(model, X, 0) == least_step(model, X, 1) == 0


@both_regressors
def test_it_holds_for_counts(make):
    model = make(monotonic_cst=DIRECTIONS, criterion="poisson")
    X, y = wavy(model)
    model.fit(X, np.rint(y))
    assert least_step(model, X, 0) == least_step(model, X, 1) == 0


def test_constrained_columns_are_learned_by_thresholds():
    X = wavy(tree())[0][:, :2]
    model = tree_regressor(monotonic_cst=[1, -1]).fit(X, X[:, 0] - X[:, 1])
    assert model.score(-X, X[:, 1] - X[:, 0]) > 0.85
    with pytest.raises(ValueError, match="weight_price=None"):
        model.set_params(weight_price=None).fit(X, X[:, 0])


def test_a_constraint_against_the_trend_gives_the_mean():
    x = np.arange(50.0)
    model = tree_regressor(monotonic_cst=[-1]).fit(x[:, None], x)
    assert model.predict(x[:, None]) == pytest.approx(x.mean())


@every_model
def test_columns_may_be_named(make):
    X, y = wavy(make(), 100)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(town=list("xy") * 50)
    named, listed = (
        make(monotonic_cst=constraint).fit(frame, y)
        for constraint in ({"b": -1, "a": 1}, [*DIRECTIONS, 0])
    )
    np.testing.assert_array_equal(named.predict(frame), listed.predict(frame))


@every_model
@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        *[
            (constraint, "each of the 2 columns")
            for constraint in ([1], [2, 0], [0.5, 0], "up", 1, {"age": 2})
        ],
        ([None, 1], "each of the 2 columns"),
        (pd.Series({"town": 1, "age": 0}), "another order"),
        ({"height": 1}, "names.*height"),
        ({"town": 1}, "'town', whose categories have no order"),
    ],
    ids=str,
)
def test_bad_constraints_are_named(make, constraint, message):
    frame = pd.DataFrame({"age": range(10), "town": list("xy") * 5})
    with pytest.raises(ValueError, match=message):
        make(monotonic_cst=constraint).fit(frame, [0, 1] * 5)


@both_models
def test_it_needs_two_classes_and_one_output(make):
    X = np.arange(12.0).reshape(6, 2)
    for model, y in [(make, np.arange(6) % 3), (make, X > 4), (tree_regressor, X)]:
        with pytest.raises(ValueError, match="monotonic_cst needs one output"):
            model(monotonic_cst=[1, 0]).fit(X, y)


def test_warm_start_cannot_add_a_constraint():
    model = forest_regressor(2, warm_start=True, monotonic_cst=[1, 0, 0, 0])
    X, y = wavy(model, 100)
    model.fit(X, y).set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="grew without this monotonic_cst"):
        model.set_params(n_estimators=4, monotonic_cst=DIRECTIONS).fit(X, y)
