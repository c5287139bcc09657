"""The regressors: criteria, weights, limits, and targets of every kind."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_same_splits,
    assert_same_trees,
    both_regressors,
    forest_regressor,
    noisy_numbers,
    tree_regressor,
    trees_of,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import mean_poisson_deviance, mean_squared_error, r2_score
from sklearn.tree import DecisionTreeRegressor

both_criteria = pytest.mark.parametrize("criterion", ["squared_error", "poisson"])


def positive_numbers(n=300):
    X, y = noisy_numbers(n)
    return X, np.exp(y / 2)


def test_it_beats_a_random_forest_on_a_sloping_target():
    train, test = noisy_numbers(500), noisy_numbers(2000, seed=1)
    ours, theirs = forest_regressor(24), RandomForestRegressor(24, random_state=0)
    assert ours.fit(*train).score(*test) > theirs.fit(*train).score(*test) > 0.8


@pytest.mark.parametrize("topology", ["auto", "perceptron", "mlp", "mlpc"])
@both_criteria
def test_one_network_finds_a_diagonal_step(topology, criterion):
    X = noisy_numbers(600)[0]
    y = 1 + 4.0 * (X[:, 0] + X[:, 1] > 0)
    stump = {"max_depth": 1, "criterion": criterion}
    assert tree_regressor(topology=topology, **stump).fit(X, y).score(X, y) > 0.85
    assert tree_regressor(topology="threshold", **stump).fit(X, y).score(X, y) < 0.45


def test_a_hidden_layer_finds_a_band_that_a_perceptron_cannot():
    X = noisy_numbers(2000)[0]
    y = 1.0 * (np.abs(X[:, 0] + X[:, 1]) < 1)
    flat, deep = (tree_regressor(max_depth=1, topology=t).fit(X, y) for t in ("perceptron", "auto"))
    assert flat.score(X, y) < 0.4 < 0.7 < deep.score(X, y)


@both_criteria
@pytest.mark.parametrize("topology", ["auto", "threshold", "mlp"])
def test_node_statistics_are_those_of_the_rows_that_arrive(criterion, topology, rng):
    (X, y), weights = positive_numbers(), rng.uniform(0.2, 2, 300)
    X[rng.random(X.shape) < 0.1] = np.nan
    setting = {"criterion": criterion, "topology": topology, "min_samples_leaf": 3}
    model = tree_regressor(leaf_smoothing=0, **setting).fit(X, y, weights)
    passed, nodes = model.decision_path(X).toarray().T, model.tree_
    shares = passed * weights / (passed @ weights)[:, None]
    assert_array_equal(nodes.n_node_samples, passed.sum(axis=1))
    assert nodes.n_node_samples.min() == 3
    assert_allclose(nodes.weighted_n_node_samples, passed @ weights / weights.mean(), rtol=1e-6)
    assert_allclose(nodes.value[:, 0, 0], shares @ y, rtol=1e-6)
    assert_allclose(nodes.impurity, shares @ y**2 - (shares @ y) ** 2, rtol=1e-5)
    assert_array_equal(model.predict(X), nodes.value[model.apply(X), 0, 0])


@both_criteria
@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 30},
        {"min_weight_fraction_leaf": 0.1},
        {"max_leaf_nodes": 7},
        {"min_impurity_decrease": 0.1},
        {"ccp_alpha": 0.1},
    ],
    ids=str,
)
def test_thresholds_and_limits_are_those_of_scikit_learn(criterion, limit, rng):
    X, weights = rng.integers(6, size=(400, 3)).astype(float), rng.uniform(0.5, 2, 400)
    y = 3 * np.exp(rng.normal(X @ [0.3, -0.2, 0.1], 0.2))
    plain = {"topology": "threshold", "max_features": None, "leaf_smoothing": 0}
    ours = tree_regressor(criterion=criterion, **plain, **limit).fit(X, y, weights)
    theirs = DecisionTreeRegressor(criterion=criterion, **limit).fit(X, y, weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 2
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)
    if criterion == "squared_error":
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=1e-5)


def test_leaves_are_smoothed_towards_their_parents():
    X, y = np.repeat(np.eye(2), [30, 10], axis=0), np.repeat([0.0, 4.0], [30, 10])
    model = tree_regressor(leaf_smoothing=10).fit(X, y)
    low, high = model.predict(np.eye(2))
    # At least as far as 10 more rows of the parent's mean would move it, and the total holds.
    assert (30 * 0 + 10 * 1) / 40 <= low < 1 < high < 4
    assert 30 * low + 10 * high == pytest.approx(y.sum())


@both_regressors
@both_criteria
@pytest.mark.parametrize("factor", [1e-30, 1e-9, 1e9, 1e30])
def test_the_scale_of_the_target_has_no_effect(make, criterion, factor):
    X, y = positive_numbers()
    plain, scaled = (make(criterion=criterion).fit(X, targets) for targets in (y, factor * y))
    assert any(len(member._arrays["network_widths"]) for member in trees_of(scaled))
    assert_same_splits(plain, scaled)
    assert_allclose(scaled.predict(-X) / factor, plain.predict(-X), rtol=1e-9)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_, rtol=1e-6)
    assert_allclose(*(m.predict_quantiles(-X, 0.9) / f for m, f in ((plain, 1), (scaled, factor))))


@both_regressors
def test_a_huge_offset_has_no_effect(make):
    X, y = noisy_numbers()
    y = y + 1e9 - 1e9  # only the digits that the sum can hold
    plain, shifted = (make(min_samples_leaf=8).fit(X, targets) for targets in (y, y + 1e9))
    assert_allclose(shifted.predict(-X) - 1e9, plain.predict(-X), atol=1e-5)
    assert_allclose(shifted.feature_importances_, plain.feature_importances_, atol=1e-5)


@both_regressors
@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y,
        lambda y: y.astype(np.uint8),
        lambda y: y.astype(">f4"),
        lambda y: y.astype(object),
        lambda y: y.tolist(),
        lambda y: pd.DataFrame({"y": y.astype(int)}),
        lambda y: pd.Series(y, dtype="Int64"),
    ],
)
def test_the_type_of_the_target_has_no_effect(make, convert):
    X, y = noisy_numbers(80)
    expected = make().fit(X, 1.0 * (y > 1)).predict(-X)
    assert_array_equal(make().fit(X, convert(y > 1)).predict(-X), expected, strict=True)


@both_regressors
@both_criteria
def test_a_constant_target_and_one_or_two_rows(make, criterion):
    X, model = noisy_numbers(100)[0], make(criterion=criterion)
    assert_allclose(model.fit(X, np.full(100, 0.1)).predict(-X), 0.1, rtol=1e-14)
    assert not model.feature_importances_.any()
    assert_allclose(model.predict_quantiles(-X, [0, 0.5, 1]), 0.1, rtol=1e-14)
    assert_allclose(model.fit(X[:1], [7]).predict(X), 7)
    between = model.fit(X[:2], [1, 3]).predict(X)
    assert 1 <= between.min() <= between.max() <= 3


@both_regressors
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200, None, pd.NA, "tall"], ids=str)
def test_a_bad_target_is_refused_by_its_row(make, bad):
    X, y = noisy_numbers(20)
    with pytest.raises(ValueError, match="row 7 has"):
        make().fit(X, [*y[:7], bad, *y[8:]])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(5), "6 rows, but y has 5"),
        (np.ones((6, 2, 2)), "one or two axes"),
        (np.ones((6, 0)), "one or two axes"),
        (np.ones(6, complex), "complex"),
        (np.ones(6, "m8[s]"), "timedelta64"),
        (sparse.csr_array(np.ones((6, 1))), "sparse"),
        (np.ma.masked_less(np.arange(6), 1), "masked"),
    ],
)
def test_what_is_no_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        tree_regressor().fit(np.eye(6), y)


@both_regressors
def test_poisson_needs_counts(make):
    with pytest.raises(ValueError, match=r"row 2 is negative: -0\.5"):
        make(criterion="poisson").fit(np.eye(3), [1, 0, -0.5])
    with pytest.raises(ValueError, match="always 0"):
        make(criterion="poisson").fit(np.eye(3), [0, 0, 5], [1, 1, 0])
    with pytest.raises(ValueError, match=r"criterion.*poisson"):
        make(criterion="absolute_error").fit(np.eye(3), [1, 0, 2])


@both_regressors
def test_counts_near_their_mean_are_split_as_by_squared_error(make):
    (X, y), (X_test, y_test) = noisy_numbers(), noisy_numbers(2000, seed=1)
    counts, plain = (
        make(criterion=criterion).fit(X, y + 1e4) for criterion in ("poisson", "squared_error")
    )
    assert counts.score(X_test, y_test + 1e4) > 0.7
    assert_allclose(counts.predict(X_test), plain.predict(X_test), atol=0.01)


def test_counts_that_are_mostly_zero(rng):
    X = rng.normal(size=(7000, 4))
    y = rng.poisson(0.033 * np.exp(X[:, 0]))
    model = forest_regressor(16, criterion="poisson").fit(X[:3000], y[:3000])
    predicted, mean = model.predict(X[3000:]), y[:3000].mean()
    assert np.mean(y == 0) > 0.94
    assert min(member.predict(X).min() for member in model) > 0
    assert model.predict(X[:3000]).mean() == pytest.approx(mean, rel=0.05)
    assert predicted.mean() == pytest.approx(mean, rel=0.1)
    assert mean_poisson_deviance(y[3000:], predicted) < 0.92 * mean_poisson_deviance(
        y[3000:], np.full(4000, mean)
    )


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize(
    "min_samples_split",
    [2, "auto"],
)
def test_one_wild_target_does_not_spread(signal, min_samples_split, rng):
    X = rng.normal(size=(2000, 4))
    y = rng.normal(signal * X[:, 1])
    X[0], y[0] = [2, 0, 0, 0], 1e6
    model = forest_regressor(16, min_samples_split=min_samples_split).fit(X[:1000], y[:1000])
    far = X[1000:][X[1000:, 0] < 0]
    errors = model.predict(far) - signal * far[:, 1]
    assert np.abs(errors).max() < 3
    assert errors.std() < 0.5


def test_noise_with_many_categories_is_no_worse_than_the_mean(rng):
    frame = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["a", "b"])
    frame["id"], frame["shop"] = np.arange(6000).astype(str), rng.integers(500, size=6000)
    y = rng.normal(size=6000)
    model = forest_regressor(16, categorical_features=["id", "shop"]).fit(frame[:3000], y[:3000])
    error = mean_squared_error(y[3000:], model.predict(frame[3000:]))
    assert error < 1.02**2 * np.mean((y[3000:] - y[:3000].mean()) ** 2)


@both_regressors
def test_categories_and_missing_values_are_learned(make, rng):
    levels, effects, gaps = rng.integers(12, size=900), rng.normal(size=12), rng.random(900) < 0.3
    frame = pd.DataFrame({"town": levels.astype(str), "age": rng.normal(size=900)})
    frame.loc[gaps, "age"] = np.nan
    y = effects[levels] + 2 * gaps
    model = make().fit(frame[:600], y[:600])
    assert model.score(frame[600:], y[600:]) > 0.97
    for town in ("new", None):
        predicted = model.predict(frame.assign(town=np.array([town] * 900, object)))
        assert predicted.mean() == pytest.approx(y.mean(), abs=0.5)


@both_regressors
def test_importances_find_the_useful_columns(make):
    shares = make().fit(*noisy_numbers(600)).feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert shares[3] < 0.05 < shares[:3].min()


@both_regressors
def test_a_sparse_table_gives_the_same_model(make, rng):
    X, y = noisy_numbers()
    X = X * (rng.random(X.shape) < 0.3)
    assert_same_trees(make().fit(X, y), make().fit(sparse.csr_array(X), y))


@both_regressors
@pytest.mark.parametrize("weight", [1 / 300, 2.0**600])
def test_only_the_ratios_of_positive_weights_matter(make, weight, rng):
    (X, y), is_kept = noisy_numbers(), rng.random(300) < 0.7
    weighted = make().fit(X, np.where(is_kept, y, 1e12), weight * is_kept)
    plain = make().fit(X[is_kept], y[is_kept])
    assert_same_trees(weighted, plain)
    assert_array_equal(weighted.predict_quantiles(X, 0.9), plain.predict_quantiles(X, 0.9))


@both_criteria
def test_heavy_rows_decide(criterion, rng):
    X, is_heavy = rng.normal(size=(600, 2)), np.arange(600) % 2
    model = forest_regressor(criterion=criterion, min_samples_leaf=20)
    predicted = model.fit(X, 1 + is_heavy, 1 + 8 * is_heavy).predict(-X)
    assert predicted.mean() == pytest.approx(1.9, abs=0.03)


@pytest.mark.parametrize("bootstrap", ["auto", True])
def test_out_of_bag_predictions_come_from_the_trees_that_missed_the_row(bootstrap):
    X, y = noisy_numbers(200)
    model = forest_regressor(30, oob_score=True, bootstrap=bootstrap, max_samples=0.6).fit(X, y)
    each = np.array([member.predict(X) for member in model])
    is_missed = np.array([~np.isin(np.arange(200), drawn) for drawn in model.estimators_samples_])
    assert_allclose(model.predict(X), each.mean(axis=0))
    assert_allclose(model.oob_prediction_, np.average(each, axis=0, weights=is_missed))
    assert model.oob_score_ == pytest.approx(r2_score(y, model.oob_prediction_))
    assert model.oob_score_ == pytest.approx(model.score(*noisy_numbers(2000, 1)), abs=0.08)
    model.set_params(oob_score=mean_squared_error).fit(X, y)
    assert model.oob_score_ == pytest.approx(np.mean((y - model.oob_prediction_) ** 2))
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_prediction_")


def test_a_copy_of_a_row_does_not_vouch_for_it_out_of_bag(rng):
    X, y = np.tile(rng.normal(size=(150, 3)), (3, 1)), np.tile(rng.normal(size=150), 3)
    model = forest_regressor(24, oob_score=True, max_samples=0.5, leaf_smoothing=0).fit(X, y)
    assert model.oob_score_ < 0.1


@pytest.mark.parametrize("bootstrap", ["auto", True, False])
def test_warm_start_gives_the_forest_of_one_fit(bootstrap):
    X, y = noisy_numbers(150)
    model = forest_regressor(3, warm_start=True, bootstrap=bootstrap).fit(X, y)
    whole = forest_regressor(6, bootstrap=bootstrap).fit(X, y)
    assert_same_trees(model.set_params(n_estimators=6).fit(X, y), whole)
    assert_array_equal(model.predict_quantiles(-X, 0.9), whole.predict_quantiles(-X, 0.9))
    with pytest.raises(ValueError, match="2 output"):
        model.set_params(n_estimators=7).fit(X, X[:, :2])


@pytest.mark.parametrize(
    ("n_rows", "noise", "given", "n_drawn"),
    [
        (2000, 5, {}, 1600),
        (8000, 5, {}, 4000),
        (8000, 5, {"leaf_smoothing": 32}, 6400),
        (40_000, 0, {}, 20_000),
    ],
)
def test_a_tree_draws_fewer_of_many_or_noisy_rows(n_rows, noise, given, n_drawn):
    X, y = noisy_numbers(n_rows, noise=noise)
    model = forest_regressor(2, **given).fit(X, y)
    assert [len(set(rows)) for rows in model.estimators_samples_] == [n_drawn] * 2


def test_added_trees_draw_as_many_rows_as_the_first():
    X, y = noisy_numbers(8000, noise=5)
    model = forest_regressor(10, warm_start=True).fit(X, y)
    model.set_params(n_estimators=24, oob_score=True).fit(X, y)
    assert {len(rows) for rows in model.estimators_samples_} == {4000}
    assert model.predict_quantiles(X[:5], [0.1, 0.9]).shape == (5, 2)
