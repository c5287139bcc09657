"""Quantiles and intervals."""

import numpy as np
import pytest
from helpers import both_regressors, forest_regressor, noisy_numbers, tree_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_pinball_loss

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def uneven_noise(n, seed):
    """The noise is five times as wide where the first column is positive."""
    X, means = noisy_numbers(n, seed, noise=0)
    spreads = np.where(X[:, 0] > 0, 1.5, 0.3)
    y = means + spreads * np.random.default_rng(seed + 100).normal(size=n)
    return X, y, norm.ppf(LEVELS, means[:, None], spreads[:, None])


@pytest.fixture(scope="module")
def model():
    return forest_regressor(12).fit(*uneven_noise(800, 0)[:2])


@pytest.mark.parametrize(
    "other",
    [
        forest_regressor(),
        forest_regressor(bootstrap=True),
        forest_regressor(bootstrap=False),
        forest_regressor(leaf_smoothing=0, min_samples_split=2),
        tree_regressor(),
    ],
    ids=repr,
)
def test_new_targets_fall_below_each_quantile_as_often_as_it_says(other):
    X, y, _ = uneven_noise(1000, 1)
    quantiles = other.fit(*uneven_noise(800, 0)[:2]).predict_quantiles(X, LEVELS)
    below = (y[:, None] <= quantiles).mean(axis=0)
    assert_allclose(below, LEVELS, atol=0.08)
    assert below[-1] - below[0] == pytest.approx(0.9, abs=0.05)


def test_intervals_follow_the_noise_and_are_near_the_true_ones():
    model = forest_regressor(12).fit(*uneven_noise(3000, 0)[:2])
    X, y, truth = uneven_noise(500, 1)
    quantiles = model.predict_quantiles(X, LEVELS)
    widths = quantiles[:, -1] - quantiles[:, 0]
    assert widths[X[:, 0] > 0.5].mean() > 1.4 * widths[X[:, 0] < -0.5].mean()
    for level, ours, best in zip(LEVELS, quantiles.T, truth.T, strict=True):
        losses = [mean_pinball_loss(y, own, alpha=level) for own in (ours, best)]
        assert losses[0] < 1.6 * losses[1]


def test_quantiles_never_cross(model, rng):
    X = rng.standard_cauchy((300, 4))
    X[rng.random(X.shape) < 0.1] = np.nan
    quantiles = model.predict_quantiles(X, np.linspace(0, 1, 101))
    assert np.diff(quantiles).min() >= 0
    assert (quantiles[:, -1] > quantiles[:, 0]).all()


def test_a_quantile_does_not_depend_on_the_other_levels_or_rows(model):
    X = uneven_noise(40, 1)[0]
    expected = model.predict_quantiles(X, [0.1, 0.5, 1])
    assert_array_equal(model.predict_quantiles(X, (1, 0.1, 0.1)), expected[:, [2, 0, 0]])
    assert_array_equal(model.predict_quantiles(X, 0.5), expected[:, 1], strict=True)
    assert_array_equal(model.predict_quantiles(X[7:8], [0.5]), expected[7:8, 1:2], strict=True)


def test_quantiles_follow_the_weights(rng):
    X, y = rng.normal(size=(800, 2)), rng.random(800)
    model = forest_regressor().fit(X, y, sample_weight=y)  # its distribution function is y**2
    assert_allclose(model.predict_quantiles(-X[:100], LEVELS).mean(axis=0) ** 2, LEVELS, atol=0.08)


def test_quantiles_of_counts_are_never_negative(rng):
    X = rng.normal(size=(600, 3))
    model = forest_regressor(criterion="poisson").fit(X, rng.poisson(np.exp(X[:, 0] - 1)))
    quantiles = model.predict_quantiles(-X, [0, 0.95])
    assert quantiles.min() == 0
    assert np.corrcoef(quantiles[:, 1], -X[:, 0])[0, 1] > 0.6


def test_repeated_rows_do_not_narrow_the_intervals():
    (X, y), (new_X, new_y) = noisy_numbers(500, noise=1), noisy_numbers(1000, 1, noise=1)
    model = forest_regressor().fit(np.tile(X, (4, 1)), np.tile(y, 4))
    low, high = model.predict_quantiles(new_X, [0.05, 0.95]).T
    assert np.mean((low <= new_y) & (new_y <= high)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("quantiles", "message"),
    [
        (-0.1, r"one is -0\.1"),
        ([0.5, 95], "one is 95"),
        ([np.nan], "one is nan"),
        *[(own, "a number or a list") for own in ([], [[0.5]], "mean", None, True)],
    ],
)
def test_bad_levels_are_named(model, quantiles, message):
    with pytest.raises(ValueError, match=message):
        model.predict_quantiles(np.eye(4), quantiles)


@both_regressors
def test_an_unfitted_model_says_so(make):
    with pytest.raises(NotFittedError):
        make().predict_quantiles(np.eye(4), 0.5)


def test_trees_without_their_held_out_rows_refuse():
    X, y = noisy_numbers(100)
    cut, extended = forest_regressor().fit(X, y), forest_regressor(warm_start=True).fit(X, y)
    del cut.estimators_[0]
    extended.set_params(n_estimators=9).fit(X, -y)
    for model in (cut, cut[0], extended, tree_regressor().fit(X[:1], y[:1])):
        with pytest.raises(ValueError, match="rows that these very trees left out"):
            model.predict_quantiles(X, 0.5)
