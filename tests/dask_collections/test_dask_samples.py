"""A Dask fit on samples of a table must be as right as a local fit on all of it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import ndftree

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

forest = partial(ndftree.NeuralDecisionForestRegressor, random_state=0)
boosting = partial(ndftree.NeuralDecisionBoostingRegressor, n_bags=3, random_state=0)
REGRESSORS = [forest(), forest(criterion="poisson"), boosting(), boosting("poisson")]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def fit(model, X, y, max_rows):
    if isinstance(X, pd.DataFrame):
        return ndftree.dask.fit(model, dd.from_pandas(X.assign(y=y), 4), "y", max_rows=max_rows)
    size = len(y) // 4
    lazy = da.from_array(X, (size, -1)), da.from_array(y, size)
    return ndftree.dask.fit(model, *lazy, max_rows=max_rows)


def coverage(model, X, y):
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    return np.mean((low <= y) & (y <= high))


def claims(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_000, 4))
    has_claim = rng.random(len(X)) < 0.05 * np.exp(X[:, 0] / 2)
    return X, has_claim * rng.lognormal(7, 2, len(X))


@pytest.mark.parametrize("model", [*REGRESSORS, forest(leaf_smoothing=0)], ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_the_total_of_claims_holds(model, seed):
    X, y = claims(seed)
    assert fit(model, X, y, 2000).predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_a_small_output_keeps_its_total_beside_a_large_one():
    X, y = claims(0)
    Y = np.column_stack([1e9 * (5 + X[:, 1]), y])
    assert_allclose(fit(forest(), X, Y, 2000).predict(X).sum(axis=0), Y.sum(axis=0), rtol=0.08)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
def test_a_few_huge_targets_that_a_column_marks_are_learned(model, rng):
    X = rng.normal(size=(20_000, 4))
    X[:, 3] = np.arange(len(X)) < 5
    y = np.where(X[:, 3], 500_000, 100 + 10 * X[:, 0] + rng.normal(size=len(X)))
    said = fit(model, X, y, 2000).predict(X)
    assert said[:5].mean() == pytest.approx(500_000, rel=0.15)
    assert said[5:].mean() == pytest.approx(100, rel=0.06)


def many_levels(n, seed):
    rng = np.random.default_rng(seed)
    levels, effects = rng.integers(400, size=(n, 5)), np.random.default_rng(9).normal(size=(5, 400))
    y = effects[np.arange(5), levels].sum(axis=1) + 2 * rng.normal(size=n)
    return pd.DataFrame(levels).add_prefix("c").map("v{}".format), y


@pytest.mark.parametrize("n", [5000, 5001, 15_000])
def test_intervals_are_honest_on_categories_of_many_levels(n):
    model, new = fit(forest(), *many_levels(n, 0), 5000), many_levels(4000, 1)
    assert coverage(model, *new) == pytest.approx(0.9, abs=0.03)
    assert model.score(*new) > 0.27


def test_a_classifier_beats_the_priors_on_many_levels_and_is_never_certain():
    (X, y), (new_X, new_y) = many_levels(6000, 0), many_levels(2000, 1)
    model = fit(ndftree.NeuralDecisionForestClassifier(16, random_state=0), X, y > 0, 3000)
    assert log_loss(new_y > 0, model.predict_proba(new_X)) < np.log(2) - 0.02
    separable = y[:, None]
    model = fit(ndftree.NeuralDecisionForestClassifier(4, random_state=0), separable, y > 0, 500)
    assert 0 < model.predict_proba(separable).min() < 0.01


def noisy_line(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + rng.normal(size=n)


def test_copies_of_rows_do_not_narrow_the_intervals():
    X, y = noisy_line(1000, 0)
    model = fit(forest(leaf_smoothing=0), np.tile(X, (4, 1)), np.tile(y, 4), 3000)
    assert coverage(model, *noisy_line(3000, 1)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("n", [60, 190, 210])
def test_intervals_are_honest_where_few_rows_can_be_set_aside(n):
    models = [fit(forest(8), *noisy_line(n, seed), 50) for seed in range(10)]
    shares = [coverage(model, *noisy_line(1000, 99)) for model in models]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("model", [forest(4), boosting(max_iter=40)], ids=["forest", "boosting"])
@pytest.mark.parametrize("gap", [None, "?"])
@pytest.mark.parametrize("max_rows", [300, 1200])
@pytest.mark.parametrize("kind", ["text", "booleans"])
def test_numbers_as_text_and_booleans_with_gaps(model, gap, max_rows, kind, rng):
    y = rng.uniform(1000, 9000, 1200)
    cells = [f"${value:,.2f}" for value in y]
    if kind == "booleans":
        cells, y = (y > 5000).tolist(), 1.0 * (y > 5000)
    cells[1000] = gap
    X = pd.DataFrame({"c": pd.Series(cells, dtype=object)})
    fitted = fit(model, X, y, max_rows)
    assert fitted.score(X, y) > 0.95
    lazy = ndftree.dask.predict(fitted, dd.from_pandas(X, 4))
    assert_array_equal(lazy.compute(), fitted.predict(X))
