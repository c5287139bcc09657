"""The quantiles of the regressors that are fitted in bags."""

import pickle
from functools import partial

import numpy as np
import pytest
from boosted_models import with_pairs
from helpers import boosting_regressor, noisy_numbers
from numpy.testing import assert_array_equal

import ndftree
from ndftree import (
    NeuralDecisionBoostingRegressor,
    NeuralDecisionEnsembleRegressor,
    NeuralDecisionForestRegressor,
    SoftDecisionForestRegressor,
)

SMALL_FOREST = partial(NeuralDecisionForestRegressor, 8)


def uneven(n, seed, kind="by a column"):
    """Return rows, targets, and the size of each one's noise."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 5))
    means = np.exp(2 * X[:, 0] + 2 * X[:, 1] * X[:, 2])
    noise = means / 5 if kind == "by the mean" else np.where(X[:, 3] > 0.5, 4, 0.5) + X[:, 3] / 99
    return X, means + noise * rng.normal(size=n), noise


def covered(model, X, y):
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    return (low <= y) & (y <= high)


@pytest.mark.parametrize("kind", ["by a column", "by the mean"])
def test_quiet_and_noisy_rows_are_both_covered(kind):
    (X, y, _), (X_new, y_new, noise) = uneven(4000, 0, kind), uneven(8000, 1, kind)
    is_covered = covered(NeuralDecisionBoostingRegressor(random_state=0).fit(X, y), X_new, y_new)
    assert abs(is_covered.mean() - 0.9) < 0.02
    for rows in np.split(np.argsort(noise), 4):
        assert abs(is_covered[rows].mean() - 0.9) < 0.05


@pytest.mark.parametrize("make", [SoftDecisionForestRegressor, NeuralDecisionEnsembleRegressor])
def test_blends_have_quantiles_that_never_cross_and_are_stored(make):
    (X, y), (X_new, y_new) = noisy_numbers(400), noisy_numbers(2000, 1)
    model, levels = make(random_state=0).fit(X, y), np.linspace(0, 1, 41)
    assert abs(covered(model, X_new, y_new).mean() - 0.9) < 0.05
    quantiles = model.predict_quantiles(10 * X_new, levels)
    assert (np.diff(quantiles) >= 0).all()
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict_quantiles(10 * X_new, levels), quantiles)


@pytest.mark.parametrize("on_validation_rows", [False, True])
@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "gamma"])
def test_any_loss_has_intervals_on_categories(loss, on_validation_rows):
    (X, y), (X_val, y_val), (X_new, y_new) = map(with_pairs, (2000, 1000, 4000), range(3))
    given = {"X_val": X_val, "y_val": y_val + 20} if on_validation_rows else {}
    model = boosting_regressor(loss=loss, quantile=0.8, max_iter=60).fit(X, y + 20, **given)
    assert abs(covered(model, X_new, y_new + 20).mean() - 0.9) < 0.03


def test_a_fit_that_holds_nothing_out_says_why_it_has_none():
    X, y = noisy_numbers()
    with pytest.raises(ValueError, match="without early stopping"):
        boosting_regressor(early_stopping=False).fit(X, y).predict_quantiles(X, 0.5)


@pytest.mark.parametrize("make", [NeuralDecisionBoostingRegressor, SMALL_FOREST])
def test_compress_keeps_intervals_if_the_budget_allows(make, tmp_path):
    (X, y, _), (X_new, y_new, noise) = uneven(2500, 0), uneven(6000, 1)
    model = make(random_state=0).fit(X, y)
    ndftree.save(ndftree.compress(model, X, y, max_bytes=30_000, random_state=0), tmp_path / "m")
    assert (tmp_path / "m").stat().st_size <= 30_000
    is_covered = covered(ndftree.load(tmp_path / "m"), X_new, y_new)
    assert abs(is_covered.mean() - 0.9) < 0.035
    assert abs(is_covered[noise > 1].mean() - 0.9) < 0.06


def test_a_small_budget_goes_to_the_trees():
    X, y = noisy_numbers()
    small = ndftree.compress(boosting_regressor().fit(X, y), X, y, max_bytes=2500, random_state=0)
    with pytest.raises(ValueError, match="compressed to a small size"):
        small.predict_quantiles(X, 0.5)
