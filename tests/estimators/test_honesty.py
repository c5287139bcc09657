"""At the defaults, probabilities, intervals and out-of-bag scores hold on new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import cross_val_predict

from ndftree import (
    NeuralDecisionBoostingClassifier,
    NeuralDecisionBoostingRegressor,
    NeuralDecisionForestClassifier,
    NeuralDecisionForestRegressor,
)
from ndftree._core._source import DenseSource
from ndftree._fit import Labelled
from ndftree._fit._boosted._defaults import boosting_defaults
from ndftree._fit._objectives import for_classes

both_classifiers = pytest.mark.parametrize(
    "classifier", [NeuralDecisionForestClassifier, NeuralDecisionBoostingClassifier]
)


def noisy_labels(n_rows, rng):
    X = rng.normal(size=(n_rows, 4))
    return X, rng.random(n_rows) < expit(X[:, 0] + 0.5 * X[:, 1])


def with_levels(n_rows, n_columns, n_levels, effect, rng):
    """Return columns of categories, and the sum of their levels' effects."""
    codes = rng.integers(n_levels, size=(n_columns, n_rows))
    effects = np.take_along_axis(rng.normal(0, effect, (n_columns, n_levels)), codes, axis=1)
    return pd.DataFrame({f"c{j}": pd.Categorical(c) for j, c in enumerate(codes)}), effects.sum(0)


@both_classifiers
def test_probabilities_on_the_diabetes_data(classifier):
    X, y = load_diabetes(return_X_y=True)
    X, y = X[:, [0, 2, 3]], y > np.median(y)
    ours, theirs = (
        cross_val_predict(make(random_state=0), X, y, method="predict_proba")
        for make in (classifier, RandomForestClassifier)
    )
    assert ours.min() > 0
    assert log_loss(y, ours) < log_loss(y, theirs)


@both_classifiers
def test_no_class_is_ruled_out_even_where_classes_separate(classifier):
    y = np.arange(60) % 3
    X = 10.0 * np.column_stack([y, -y])
    probabilities = classifier(random_state=0).fit(X, y).predict_proba(X)
    assert 0 < probabilities.min() < probabilities.max() < 1
    assert probabilities[np.arange(60), y].min() > 0.8


@pytest.mark.parametrize("n_rows", [30, 100])
def test_random_labels_of_many_classes_get_even_probabilities(n_rows, rng):
    losses = []
    for seed in range(4):
        X, y = rng.normal(size=(n_rows + 500, 4)), np.arange(n_rows + 500) % 5
        model = NeuralDecisionForestClassifier(random_state=seed).fit(X[:n_rows], y[:n_rows])
        losses.append(log_loss(y[n_rows:], model.predict_proba(X[n_rows:])))
    assert np.mean(losses) < (1 + 2.5 / n_rows) * np.log(5)


@pytest.mark.parametrize("decimals", [1, 6])
def test_oversampled_rows_do_not_vouch_for_each_other(decimals, rng):
    X, y = rng.normal(size=(600, 5)).round(decimals), np.arange(600) < 60
    rows = np.append(rng.integers(60, size=480), np.arange(600))
    model = NeuralDecisionBoostingClassifier(random_state=0).fit(X[rows], y[rows])
    assert np.mean(model.oob_decision_function_.argmax(axis=1) == y[rows]) < 0.65


def test_a_forest_keeps_a_marked_class_of_five_rows_among_noisy_labels(rng):
    X = rng.normal(size=(1500, 4))
    X[:, 3] = np.arange(1500) < 5
    y = np.where(X[:, 3], 2, rng.normal(X[:, 0]) > 0)
    model = NeuralDecisionForestClassifier(random_state=0).fit(X, y)
    assert np.mean(model.predict(np.c_[X[:, :3], np.ones(1500)]) == 2) > 0.8


@both_classifiers
def test_a_class_of_five_rows_that_a_column_marks(classifier, rng):
    X = rng.normal(size=(2000, 5))
    X[:, 4] = np.arange(2000) % 200 == 0
    y = np.where(X[:, 4], 2, X[:, 0] > 0)
    model = classifier(random_state=0).fit(X[:1000], y[:1000])
    assert model.predict_proba(X[1000::200])[:, 2].mean() > 0.5


@both_classifiers
@pytest.mark.parametrize("n_rows", [30, 60, 120, 250, 500])
def test_probabilities_beat_a_random_forest_at_every_size(classifier, n_rows, rng):
    new, losses = noisy_labels(2000, rng), []
    for _ in range(10 if n_rows < 100 else 4):
        X, y = noisy_labels(n_rows, rng)
        models = classifier(random_state=0), RandomForestClassifier(random_state=0)
        losses.append([log_loss(new[1], m.fit(X, y).predict_proba(new[0])) for m in models])
    ours, theirs = np.mean(losses, axis=0)
    assert ours < theirs


# Where a count of rows changes what is done: a bag stops early, and the pilot trees take fewer
# turns or only some of the rows. 500 is there since a rule for small tables is so tempting.
SIZES = [40, 100, 400, 500, 1000, 1334, 2000, 4000, 8000]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    "make",
    [
        NeuralDecisionForestClassifier,
        NeuralDecisionForestRegressor,
        NeuralDecisionBoostingClassifier,
        NeuralDecisionBoostingRegressor,
    ],
)
def test_the_loss_does_not_jump_at_a_number_of_rows(make, size, rng):
    (X_new, y_new), n_repeats = noisy_labels(3000, rng), max(2400 // size, 1)
    losses = np.zeros(2)
    for seed in range(min(n_repeats, 16)):
        X, y = noisy_labels(size + 1, rng)
        for side, n_rows in enumerate([size - 1, size + 1]):
            model = make(random_state=seed).fit(X[:n_rows], y[:n_rows])
            if hasattr(model, "predict_proba"):
                losses[side] += log_loss(y_new, model.predict_proba(X_new))
            else:
                losses[side] += np.mean((y_new - model.predict(X_new)) ** 2)
    assert losses[1] == pytest.approx(losses[0], rel=0.05 if size < 400 else 0.02)


def test_boosting_moves_to_the_defaults_of_a_large_table_in_small_steps():
    given, steps = NeuralDecisionBoostingClassifier().get_params(), []
    names = ["max_depth", "min_samples_leaf", "max_features", "subsample", "l2_regularization"]
    for n_rows in np.geomspace(50_000, 250_000, 40).astype(int):
        y, weights = np.arange(n_rows) % 2, np.ones(n_rows)
        source = DenseSource(np.tile(y.astype(np.float32)[:, None], 20), False)
        objective = for_classes(Labelled(None, y, weights), 2)
        chosen = boosting_defaults(given, Labelled(source, y, weights), objective, 4, True)
        steps.append([*chosen["learning_rate"], *(chosen[name] for name in names)])
    assert steps[0] != steps[-1]
    assert np.abs(np.diff(np.log(steps), axis=0)).max() < np.log(1.21)


@pytest.mark.parametrize("effect", [0, 0.4])
def test_out_of_bag_accuracy_with_many_levels(effect, rng):
    X, scores = with_levels(9000, 10, 200, effect, rng)
    y = rng.random(9000) < expit(scores)
    model = NeuralDecisionForestClassifier(oob_score=True, random_state=0).fit(X[:3000], y[:3000])
    assert model.oob_score_ == pytest.approx(model.score(X[3000:], y[3000:]), abs=0.035)
    loss = log_loss(y[3000:], model.predict_proba(X[3000:]))
    assert loss < np.log(2) + (-0.005 if effect else 0.01)


@pytest.mark.filterwarnings("ignore:.*were in every tree's sample")
@pytest.mark.parametrize(
    ("model", "n_rows", "n_columns", "n_levels"),
    [
        (NeuralDecisionForestRegressor(oob_score=True), 5000, 5, 400),
        (NeuralDecisionForestRegressor(oob_score=True), 2000, 3, 25),
        (NeuralDecisionBoostingRegressor(), 300, 8, 30),
        (NeuralDecisionBoostingRegressor(), 2000, 1, 40),
    ],
)
def test_out_of_bag_r2_with_many_levels(model, n_rows, n_columns, n_levels, rng):
    gaps = []
    for seed in range(max(2000 // n_rows, 2)):
        X, means = with_levels(n_rows + 5000, n_columns, n_levels, 0.35, rng)
        y = rng.normal(means)
        model.set_params(random_state=seed).fit(X[:n_rows], y[:n_rows])
        is_judged = ~np.isnan(model.oob_prediction_)
        out_of_bag = r2_score(y[:n_rows][is_judged], model.oob_prediction_[is_judged])
        gaps.append(out_of_bag - model.score(X[n_rows:], y[n_rows:]))
    assert abs(np.mean(gaps)) < 0.06


def test_out_of_bag_r2_on_new_sites_when_the_site_is_a_column(rng):
    gaps = []
    for seed in range(6):
        sites = np.repeat(np.arange(225), 40)
        X = pd.DataFrame({"site": pd.Categorical(sites), "x": rng.normal(size=len(sites))})
        y = rng.normal(rng.normal(0, 2, 225)[sites] + 0.3 * X["x"], 0.5)
        model = NeuralDecisionBoostingRegressor(random_state=seed)
        model.fit(X[:1000], y[:1000], groups=sites[:1000])
        out_of_bag = r2_score(y[:1000], model.oob_prediction_)
        assert out_of_bag < 0.15
        gaps.append(out_of_bag - model.score(X[1000:], y[1000:]))
    assert abs(np.mean(gaps)) < 0.15


@pytest.mark.parametrize("n_rows", [30, 100, 1000])
def test_boosted_quantiles_hold_90_percent_between_them(n_rows, rng):
    shares = []
    for seed in range(4 if n_rows == 1000 else 20):
        X = rng.normal(size=(n_rows + 2000, 4))
        y = rng.normal(2 * X[:, 0] + X[:, 1], np.exp(0.3 * X[:, 2]))
        low, high = (
            NeuralDecisionBoostingRegressor(loss="quantile", quantile=level, random_state=seed)
            .fit(X[:n_rows], y[:n_rows])
            .predict(X[n_rows:])
            for level in (0.05, 0.95)
        )
        shares.append(np.mean((low <= y[n_rows:]) & (y[n_rows:] <= high)))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.03)
