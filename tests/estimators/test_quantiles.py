"""Quantiles and intervals."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import both_regressors, forest_regressor, noisy_numbers, tree_regressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import lognorm, norm, t, uniform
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
        losses = [mean_pinball_loss(y, predicted, alpha=level) for predicted in (ours, best)]
        assert losses[0] < 1.6 * losses[1]


def coverage(y, quantiles):
    return np.mean((quantiles[:, 0] <= y) & (y <= quantiles[:, -1]))


def pinball_loss(y, quantiles):
    pairs = zip(LEVELS, quantiles.T, strict=True)
    return sum(mean_pinball_loss(y, said, alpha=level) for level, said in pairs)


@pytest.mark.parametrize("make", [partial(forest_regressor, 24), tree_regressor])
def test_intervals_are_honest_at_every_size_and_the_loss_has_no_jump(make):
    """The sizes lie on both sides of a further average, split or group, and of a fold fewer."""
    X, y = noisy_numbers(500, 99, noise=1)
    tables = [noisy_numbers(2020, seed, noise=1) for seed in range(16)]
    losses = []
    for n in (30, 39, 41, 60, 100, 200, 390, 420, 660, 670, 990, 1010, 1590, 1620, 1990, 2020):
        some = tables if n <= 100 else tables[:4]
        models = [make().fit(table[:n], targets[:n]) for table, targets in some]
        said = [model.predict_quantiles(X, LEVELS) for model in models]
        assert np.mean([coverage(y, each) for each in said]) == pytest.approx(0.9, abs=0.035), n
        losses.append(np.mean([pinball_loss(y, each) for each in said]))
    steps = np.divide(losses[1:], losses[:-1])
    assert 0.88 < steps.min() <= steps.max() < 1.04


@pytest.mark.parametrize(
    "model",
    [forest_regressor(24), forest_regressor(bootstrap=False), tree_regressor()],
    ids=repr,
)
def test_intervals_are_honest_on_categories_of_many_levels(model, rng):
    levels = rng.integers(400, size=(8000, 5))
    y = rng.normal(size=(5, 400))[np.arange(5), levels].sum(axis=1) + 2 * rng.normal(size=8000)
    X = pd.DataFrame(levels).astype("category")
    quantiles = model.fit(X[:5000], y[:5000]).predict_quantiles(X[5000:], LEVELS)
    assert coverage(y[5000:], quantiles) == pytest.approx(0.9, abs=0.02)


def test_noise_trees_do_not_read_a_target_in_its_category(rng):
    """With 4 rows to a level, its statistic would show which rows have the large errors."""
    levels = np.arange(8000) % 1000
    y = 0.6 * rng.normal(size=1000)[levels] + rng.exponential(size=8000) ** 1.5
    X = pd.DataFrame({"level": levels}, dtype="category")
    quantiles = forest_regressor(24).fit(X[:4000], y[:4000]).predict_quantiles(X[4000:], LEVELS)
    widths = np.ptp(quantiles, axis=1)
    for rows in (widths < np.quantile(widths, 0.2), widths > np.quantile(widths, 0.8)):
        assert coverage(y[4000:][rows], quantiles[rows]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("model", [forest_regressor(1), forest_regressor(max_samples=0.97)])
def test_a_forest_that_leaves_few_rows_out_is_honest(model):
    X, y = noisy_numbers(500, 99, noise=1)
    tables = [noisy_numbers(40, seed, noise=1) for seed in range(12)]
    shares = [coverage(y, model.fit(*table).predict_quantiles(X, LEVELS)) for table in tables]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


def test_a_large_table_is_judged_on_some_of_its_rows():
    (X, y), (new_X, new_y) = noisy_numbers(40_000), noisy_numbers(4000, 1)
    order = np.argsort(y)
    model = forest_regressor(max_depth=4).fit(X[order], y[order])
    assert coverage(new_y, model.predict_quantiles(new_X, LEVELS)) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("model", "n"), [(forest_regressor(24), 5000), (tree_regressor(topology="threshold"), 100_000)]
)
def test_intervals_are_not_far_too_wide_where_there_is_no_noise(model, n, rng):
    """All the error is then the model's, and it falls with further trees and rows."""
    X = rng.normal(size=(n + 4000, 5))
    y = X[:, 0] + X[:, 1] ** 2
    quantiles = model.fit(X[:n], y[:n]).predict_quantiles(X[n:], LEVELS)
    assert 0.88 < coverage(y[n:], quantiles) < 0.945


@pytest.mark.parametrize("make", [partial(forest_regressor, 24), tree_regressor])
@pytest.mark.parametrize("column", [0, 3], ids=["moves the mean too", "moves only the noise"])
def test_quiet_and_noisy_rows_are_each_covered(make, column, rng):
    X, means = noisy_numbers(9000, noise=0)
    y = means + np.where(X[:, column] > 0, 2, 0.5) * rng.normal(size=9000)
    quantiles = make().fit(X[:5000], y[:5000]).predict_quantiles(X[5000:], LEVELS)
    X, y = X[5000:], y[5000:]
    for rows in (X[:, column] < -0.3, X[:, column] > 0.3):
        assert coverage(y[rows], quantiles[rows]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("noise", [lognorm(1), t(1.5), uniform()], ids=["skew", "heavy", "flat"])
def test_quantiles_take_the_shape_of_the_noise(noise, rng):
    X, new_X = rng.normal(size=(2, 3000, 3))
    model = forest_regressor(24).fit(X, X[:, 0] + noise.rvs(3000, random_state=rng))
    levels = [0.01, *LEVELS, 0.99]
    below = noise.cdf(model.predict_quantiles(new_X, levels) - new_X[:, :1]).mean(axis=0)
    assert_allclose(below, levels, atol=0.03)
    assert_allclose(below[[0, -1]], [0.01, 0.99], atol=0.008)


def test_one_wild_target_leaves_most_intervals_alone():
    (X, y), (new_X, new_y) = noisy_numbers(400, noise=1), noisy_numbers(1000, 1, noise=1)
    plain = forest_regressor(24).fit(X, y).predict_quantiles(new_X, LEVELS)
    y[0] = 1e9
    wild = forest_regressor(24).fit(X, y).predict_quantiles(new_X, LEVELS)
    assert coverage(new_y, wild) == pytest.approx(0.9, abs=0.05)
    assert np.median(np.ptp(wild, axis=1)) < 1.5 * np.median(np.ptp(plain, axis=1))


def test_quantiles_of_mostly_zeros_are_zero_where_they_should_be(rng):
    X, new_X = rng.normal(size=(2, 3000, 3))
    y = (rng.random(3000) < np.where(X[:, 0] > 0, 0.7, 0.1)) * rng.lognormal(size=3000)
    quantiles = forest_regressor(24).fit(X, y).predict_quantiles(new_X, [0.05, 0.5, 0.95])
    rare, common = quantiles[new_X[:, 0] < -0.2], quantiles[new_X[:, 0] > 0.2]
    assert np.mean(quantiles[:, 0] == 0) > 0.97
    assert np.mean(rare[:, 1] == 0) > 0.9
    assert np.median(common[:, 2]) == pytest.approx(lognorm(1).ppf(1 - 0.05 / 0.7), rel=0.2)


def test_quantiles_of_ratings_are_ratings(rng):
    X, new_X = rng.normal(size=(2, 2000, 3))
    means = 3 + np.array([X[:, 0], new_X[:, 0]])
    y, new_y = np.clip(np.round(means + 0.6 * rng.normal(size=(2, 2000))), 1, 5)
    quantiles = forest_regressor(24).fit(X, y).predict_quantiles(new_X, LEVELS)
    truth = np.clip(np.round(norm.ppf(LEVELS, 3 + new_X[:, :1], 0.6)), 1, 5)
    assert np.isin(quantiles, range(1, 6)).mean() > 0.98
    assert np.mean(quantiles == truth) > 0.8
    assert pinball_loss(new_y, quantiles) < 1.1 * pinball_loss(new_y, truth)


def test_rare_exact_values_are_not_moved_onto_common_ones():
    kinds = np.repeat([0, 1, 2, 3], [500, 9, 500, 9])
    prices, X = np.array([100.0, 140, 200, 3000]), np.column_stack([kinds, np.arange(1018) % 7])
    X = X + np.random.default_rng(0).uniform(0, 0.1, X.shape)
    model = forest_regressor(24, leaf_smoothing=0, max_features=2).fit(X, prices[kinds])
    assert_allclose(model.predict_quantiles(X, 0.5), model.predict(X), rtol=0.05)


@both_regressors
@pytest.mark.parametrize("n", [30, 300])
def test_quantiles_keep_the_sign_of_the_targets(make, n, rng):
    X, y = rng.normal(size=(n, 3)), rng.lognormal(sigma=2, size=n)
    assert make().fit(X, y).predict_quantiles(3 * X, 0).min() >= 0
    assert make().fit(X, -y).predict_quantiles(3 * X, 1).max() <= 0


@both_regressors
def test_an_offset_moves_the_quantiles_and_no_more(make):
    X, y = noisy_numbers(300)
    new_X, new_y = noisy_numbers(1000, 1)
    plain, moved = (make().fit(X, y + by).predict_quantiles(new_X, LEVELS) for by in (0, 1e9))
    assert pinball_loss(new_y, moved - 1e9) == pytest.approx(pinball_loss(new_y, plain), rel=0.05)


def test_very_uneven_weights_give_finite_quantiles_in_order(rng):
    X, y = noisy_numbers(500)
    model = forest_regressor().fit(X, y, sample_weight=10.0 ** rng.uniform(-30, 0, 500))
    quantiles = model.predict_quantiles(X, np.linspace(0, 1, 21))
    assert np.isfinite(quantiles).all()
    assert np.diff(quantiles).min() >= 0


@both_regressors
@pytest.mark.parametrize("n", [1, 2, 9, 19])
def test_too_few_rows_fit_and_have_no_quantiles(make, n):
    model = make().fit(*noisy_numbers(n))
    with pytest.raises(ValueError, match="at least 20 training rows"):
        model.predict_quantiles(np.eye(4), 0.5)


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
        *[(levels, "a number or a list") for levels in ([], [[0.5]], "mean", None, True)],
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
    for model in (cut, cut[0], extended):
        with pytest.raises(ValueError, match="rows that these very trees left out"):
            model.predict_quantiles(X, 0.5)
