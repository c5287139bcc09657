"""Boosting on troublesome targets, weights and categories."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_same_trees,
    boosting,
    boosting_regressor,
    diagonal,
    noisy_classes,
    noisy_numbers,
    outputs_of,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error, r2_score

every_loss = pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "quantile", "poisson"]
)
both_tasks = pytest.mark.parametrize("make", [boosting, boosting_regressor])


def regressor(loss, **parameters):
    return boosting_regressor(loss=loss, quantile=0.7, **parameters)


@every_loss
@pytest.mark.parametrize("factor", [1e-200, 1e-30, 1e30])
def test_the_scale_of_the_target_has_no_effect(loss, factor):
    X, y = noisy_numbers()
    plain, scaled = (regressor(loss).fit(X, unit * np.exp(y / 2)) for unit in (1, factor))
    assert_allclose(scaled.predict(-X) / factor, plain.predict(-X), rtol=1e-5)
    if factor**2 > 0:  # importances are variances
        assert_allclose(scaled.feature_importances_, plain.feature_importances_, rtol=1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
def test_a_huge_offset_has_no_effect(loss):
    X, y = noisy_numbers()
    y = y + 1e9 - 1e9  # only the digits that the sum can hold
    plain, shifted = (regressor(loss).fit(X, targets) for targets in (y, y + 1e9))
    assert_allclose(shifted.predict(-X) - 1e9, plain.predict(-X), atol=1e-5)


@pytest.mark.parametrize("offset", [1e4, 1e6, 1e9])
def test_huge_counts_are_learned_as_well_as_by_squared_error(offset):
    (X, y), (X_test, y_test) = noisy_numbers(600), noisy_numbers(seed=1)
    model = regressor("poisson", n_bags=4).fit(X, y + offset)
    plain = regressor("squared_error", n_bags=4).fit(X, y)
    assert model.score(X_test, y_test + offset) > plain.score(X_test, y_test) - 0.01 > 0.85
    # Half the deviance, which for such counts is the squared error over the mean.
    expected = mean_squared_error(y + offset, model.oob_prediction_) / offset / 2
    assert -np.mean(list(map(max, model.validation_score_))) == pytest.approx(expected, rel=0.01)


def test_the_type_of_the_target_has_no_effect():
    X, y = diagonal()
    model = boosting_regressor().fit(X, 1.0 * y)
    for targets in (y, y > 0, y.tolist(), pd.Series(y, dtype="Int64")):
        assert_same_trees(boosting_regressor().fit(X, targets), model)
    with pytest.warns(DataConversionWarning):
        assert_same_trees(boosting_regressor().fit(X, pd.DataFrame({"y": y})), model)


@every_loss
def test_a_constant_target_and_one_or_two_rows(loss):
    X, model = noisy_numbers(100)[0], regressor(loss)
    assert_allclose(model.fit(X, np.full(100, 0.1)).predict(-X), 0.1, rtol=1e-12)
    assert not model.feature_importances_.any()
    assert_allclose(model.fit(X[:1], [7]).predict(X), 7)
    between = model.fit(X[:2], [1, 3]).predict(X)
    assert 1 <= between.min() <= between.max() <= 3


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({}, [1, np.nan, 2], "row 1 has nan"),
        ({}, [1, 2, np.inf], "row 2 has inf"),
        ({}, np.ones((3, 2)), "2 outputs.*MultiOutputRegressor"),
        ({"loss": "poisson"}, [1, 0, -0.5], r"row 2 is negative: -0\.5"),
        ({"loss": "poisson"}, [0, 0, 0], "always 0"),
        ({"loss": "quantile"}, [1, 2, 3], "needs a quantile"),
        *(({"quantile": q}, [1, 2, 3], f"quantile.*{q}") for q in (-0.1, 0.0, 1.0, 1.5)),
    ],
)
def test_bad_targets(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        boosting_regressor(**parameters).fit(np.eye(3), y)


@pytest.mark.parametrize("name", sorted(boosting().get_params() | regressor("").get_params()))
@pytest.mark.parametrize("value", ["nonsense", -2.5, np.nan])
def test_a_bad_parameter_is_named(name, value):
    make = boosting_regressor if name in ("quantile", "power", "delta") else boosting
    with pytest.raises(ValueError, match=name):
        make(**{name: value}).fit(*diagonal())


@pytest.mark.parametrize("wild", [1e6, -1e6])
@pytest.mark.parametrize("signal", [0, 1])
def test_one_wild_target_counts_in_a_mean_and_not_in_a_median(wild, signal, rng):
    X = rng.normal(size=(2000, 4))
    y = rng.normal(signal * X[:, 1])
    X[0], y[0] = [2, 0, 0, 0], wild
    squared = boosting_regressor().fit(X[:1000], y[:1000])
    assert squared.predict(X[:1000]).sum() == pytest.approx(y[:1000].sum())
    far = X[1000:][X[1000:, 0] < 0]
    errors = regressor("absolute_error").fit(X[:1000], y[:1000]).predict(far) - signal * far[:, 1]
    assert np.abs(errors).max() < 3
    assert errors.std() < 0.5


def test_rare_large_targets_that_are_no_accident_are_learned(rng):
    X = rng.normal(size=(1000, 3))
    for y in (1e6 * (X[:, 0] > 2), np.where(X[:, 0] > 2, 1e6, rng.normal(size=1000))):
        assert boosting_regressor(max_iter=60).fit(X, y).score(X, y) > 0.9


def test_counts_that_are_mostly_zero(rng):
    X = rng.normal(size=(7000, 4))
    y = rng.poisson(0.033 * np.exp(X[:, 0]))
    model = regressor("poisson", learning_rate="auto").fit(X[:3000], y[:3000])
    predicted, mean = model.predict(X[3000:]), y[:3000].mean()
    assert predicted.min() > 0
    assert model.predict(X[:3000]).mean() == pytest.approx(mean)
    assert predicted.mean() == pytest.approx(mean, rel=0.15)
    assert mean_poisson_deviance(y[3000:], predicted) < 0.95 * mean_poisson_deviance(
        y[3000:], np.full(4000, mean)
    )


def test_the_counts_to_stop_on_may_all_be_zero():
    X, y = diagonal()
    model = regressor("poisson").fit(X, y, X_val=X[y == 0], y_val=y[y == 0])
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_has_its_coverage(level):
    train, (X, y) = noisy_numbers(2000, noise=1), noisy_numbers(4000, seed=1, noise=1)
    model = boosting_regressor(loss="quantile", quantile=level, max_depth=3).fit(*train)
    assert np.mean(y <= model.predict(X)) == pytest.approx(level, abs=0.04)


@pytest.mark.parametrize("early_stopping", ["auto", True])
def test_a_class_of_one_row_and_20_rows_in_all(early_stopping):
    (X, y), model = diagonal(), boosting(early_stopping=early_stopping)
    assert model.fit(X[:20], y[:20]).score(X[:20], y[:20]) > 0.8
    y[0] = 2
    assert model.fit(X, y).score(X, y) > 0.9
    assert model.predict_proba(X)[:, 2].argmax() == 0


def test_one_class_and_300(rng):
    y = np.arange(900) // 3
    X = np.column_stack([y // 20, y % 20]) + rng.uniform(0, 0.1, (900, 2))
    assert_array_equal(boosting().fit(X, ["only"] * 900).predict_proba(X), np.ones((900, 1)))
    assert boosting(n_bags=1, max_iter=80).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l2", [0, 2])
def test_separable_classes_and_extreme_weights_give_finite_scores(n_classes, l2, rng):
    y, weights = np.arange(120) % n_classes, rng.choice([0, 1, 1e6], 120)
    X = rng.uniform(size=(120, 3)) + 2 * y[:, None]
    setting = {"early_stopping": False, "max_iter": 300, "learning_rate": 1.0, "n_bags": 1}
    for row_weights in (None, weights):
        model = boosting(l2_regularization=l2, **setting).fit(X, y, row_weights)
        assert np.isfinite(model.decision_function(X)).all()
        assert model.score(X, y, row_weights) > 0.999


@both_tasks
@pytest.mark.parametrize("weight", [1 / 200, 2.0**600])
def test_only_the_ratios_of_positive_weights_matter(make, weight, rng):
    (X, y), is_kept = diagonal(), rng.random(200) < 0.7
    X[~is_kept] *= 1000
    assert_same_trees(make().fit(X, y, weight * is_kept), make().fit(X[is_kept], y[is_kept]))


def test_heavy_rows_and_classes_decide(rng):
    X, y = rng.normal(size=(600, 2)), np.arange(600) % 2
    weighted = boosting().fit(X, y, 1 + 8 * y)
    assert weighted.predict_proba(-X)[:, 1].mean() == pytest.approx(0.9, abs=0.02)
    assert_same_trees(boosting(class_weight={0: 1, 1: 9}).fit(X, y), weighted)
    balanced = boosting(class_weight="balanced").fit(X, y, 1 + 8 * y)
    assert balanced.predict_proba(-X)[:, 1].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_class_of_zero_weight_keeps_its_column(n_classes):
    X, y = noisy_classes(200, n_classes=n_classes)
    shares = boosting().fit(X, y, y != 1).predict_proba(X)
    assert shares.shape == (200, n_classes)
    assert shares[:, 1].max() < 1e-4


def test_class_weight_with_labels_that_look_like_numbers():
    model = boosting(class_weight={"1": 1, "2": 9}).fit(np.zeros((4, 1)), ["1", "1", "1", "2"])
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]], atol=1e-6)
    assert model.predict([[0]]).tolist() == ["2"]


def test_identical_rows_with_conflicting_labels():
    model = boosting().fit(np.ones((80, 3)), np.arange(80) % 4 == 0)
    assert_allclose(model.predict_proba(np.zeros((1, 3))), [[0.75, 0.25]], atol=1e-6)
    assert not model.feature_importances_.any()


@both_tasks
@pytest.mark.parametrize("wrap", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_is_the_same_as_dense(make, wrap, rng):
    X, y = noisy_classes(600, 20)
    X[rng.random(X.shape) > np.linspace(0, 1, 20) ** 3] = 0
    X[::7, 15], X[:, 3], X[:, 4] = np.nan, 12 * y + rng.integers(16, size=600), 5
    model, dense = (
        make(categorical_features=[3], max_iter=8).fit(table, y) for table in (wrap(X), X)
    )
    assert_same_trees(model, dense)
    assert_array_equal(outputs_of(model, wrap(X)), outputs_of(dense, X))


@both_tasks
def test_noise_with_many_categories_is_no_worse_than_the_mean(make, rng):
    frame = pd.DataFrame(rng.normal(size=(6000, 2)), columns=["a", "b"])
    frame["id"], frame["shop"] = np.arange(6000).astype(str), rng.integers(500, size=6000)
    model = make(categorical_features=["id", "shop"], learning_rate="auto")
    y = rng.random(6000) < 0.3 if is_classifier(model) else rng.normal(size=6000)
    measure = log_loss if is_classifier(model) else mean_squared_error
    error = measure(y[3000:], outputs_of(model.fit(frame[:3000], y[:3000]), frame[3000:]))
    assert error < 1.02 * measure(y[3000:], np.full(3000, y[:3000].mean()))


def test_rare_categories_are_learned_without_a_leak(rng):
    shops, effects = rng.integers(700, size=8000), rng.normal(size=700)
    frame, y = pd.DataFrame({"shop": shops.astype(str)}), rng.normal(effects[shops])
    model = boosting_regressor(n_bags=4).fit(frame[:2000], y[:2000])
    # The best that can be done: a category's sum over its count plus 1, if it may be named.
    sums, sizes = (np.bincount(shops[:2000], terms, 700) for terms in (y[:2000], None))
    best = r2_score(y[2000:], (sums * (sizes >= 3) / (sizes + 1))[shops[2000:]])
    assert model.score(frame[2000:], y[2000:]) > best - 0.02
    assert r2_score(y[:2000], model.oob_prediction_) < best + 0.02
    assert abs(model.predict(pd.DataFrame({"shop": ["new"]}))[0]) < 0.4


@pytest.mark.parametrize(
    ("make", "n_classes"), [(boosting, 2), (boosting, 3), (boosting_regressor, 3)]
)
def test_a_target_that_only_a_pair_of_categories_explains(make, n_classes, rng):
    a, b = rng.integers(42, size=5000), rng.integers(12, size=5000)
    # Every category of either column has each class equally often.
    table = (rng.permuted(np.tile(np.arange(12), (42, 1)), axis=1)) % n_classes
    frame = pd.DataFrame({"a": a, "b": b, "c": rng.integers(50, size=5000)}).astype(str)
    model = make(max_iter=15, max_depth=3).fit(frame[:4000], table[a, b][:4000])
    assert model.score(frame[4000:], table[a, b][4000:]) > 0.9
    assert_allclose(model.feature_importances_, [0.5, 0.5, 0], atol=0.1)
