"""At their defaults, regressors predict the mean: of heavy tails, rare counts and equal rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

from ndftree import (
    NeuralDecisionBoostingRegressor,
    NeuralDecisionForestRegressor,
    NeuralDecisionTreeRegressor,
)

REGRESSORS = [NeuralDecisionForestRegressor, NeuralDecisionBoostingRegressor]
both_regressors = pytest.mark.parametrize("regressor", REGRESSORS)
every_regressor = pytest.mark.parametrize("regressor", [*REGRESSORS, NeuralDecisionTreeRegressor])


@both_regressors
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(3))
def test_the_total_of_rare_claims_with_a_heavy_tail(regressor, sign, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 5))
    has_claim = rng.random(6000) < 0.05 * np.exp(0.5 * X[:, 0])
    y = sign * has_claim * rng.lognormal(7, 1.5, 6000)
    model = regressor(random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)
    assert model.predict(rng.normal(size=(30_000, 5))).mean() == pytest.approx(y.mean(), rel=0.1)


@every_regressor
@pytest.mark.parametrize("huge", [50_000, -1e7])
@pytest.mark.parametrize("mark", ["number", "category"])
def test_five_huge_targets_that_a_column_marks(regressor, huge, mark, rng):
    X = pd.DataFrame(rng.normal(size=(2000, 4))).rename(columns=str)
    is_marked = np.arange(2000) % 400 == 7
    X["mark"] = is_marked * 1.0 if mark == "number" else np.where(is_marked, "yes", "no")
    y = np.where(is_marked, huge, rng.normal(100 + 10 * X["0"]))
    model = regressor(random_state=0).fit(X, y)
    X["1"] = rng.normal(size=2000)
    predicted = model.predict(X)
    assert predicted[is_marked] == pytest.approx(huge, rel=0.1)
    assert np.median(predicted[~is_marked]) == pytest.approx(100, abs=abs(huge) * 1e-4)


@every_regressor
@pytest.mark.parametrize("n_copies", [3, 8, 9, 20])
@pytest.mark.parametrize("kind", [str, float])
def test_equal_rows_are_observations(regressor, n_copies, kind, rng):
    products = np.repeat(np.arange(12), n_copies)
    X, prices = pd.DataFrame({"product": products.astype(kind)}), rng.uniform(1, 50, 12)[products]
    assert regressor(random_state=0).fit(X, prices).score(X, prices) > 0.98


@both_regressors
@pytest.mark.parametrize(("n_products", "n_sales"), [(30, 3), (50, 20), (100, 8)])
@pytest.mark.parametrize("n_columns", [1, 3])
def test_products_that_numbers_describe(regressor, n_products, n_sales, n_columns, rng):
    X = np.c_[np.arange(n_products), rng.uniform(size=(n_products, 2))][:, :n_columns]
    X, prices = X.repeat(n_sales, axis=0), rng.uniform(1, 50, n_products).repeat(n_sales)
    least = 0.9 if n_sales > 3 else 0.8  # a bag holds out all the sales of some products
    assert regressor(random_state=0).fit(X, prices).score(X, prices) > least


@both_regressors
@pytest.mark.parametrize("usual", [np.nan, 0])
def test_rows_that_lack_a_measurement_are_no_copies_of_each_other(regressor, usual, rng):
    towns, lacks = rng.integers(12, size=900), rng.random(900) < 0.3
    sizes = np.where(lacks, usual, rng.uniform(1, 2, 900))
    X = pd.DataFrame({"town": pd.Categorical(towns), "size": sizes})
    y = rng.normal(size=12)[towns] + 2 * lacks
    assert regressor(random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.995


@pytest.mark.parametrize(
    "model",
    [
        NeuralDecisionForestRegressor(criterion="poisson", random_state=0),
        NeuralDecisionBoostingRegressor(loss="poisson", random_state=0),
    ],
    ids=["forest", "boosting"],
)
def test_rare_counts_are_predicted_better_than_by_a_constant(model, rng):
    X = rng.uniform(size=(90_000, 5))
    rates = 0.02 * X[:, 0] ** 3
    y = rng.poisson(rates)
    predicted = model.fit(X[:30_000], y[:30_000]).predict(X[30_000:])
    constant = np.full(60_000, y[:30_000].mean())
    loss, baseline = (mean_poisson_deviance(y[30_000:], said) for said in (predicted, constant))
    assert loss < 0.95 * baseline
    assert np.quantile(predicted, 0.999) < 0.05


@every_regressor
def test_no_trend_goes_on_beyond_the_training_range(regressor, rng):
    months = np.arange(400.0)
    others = rng.normal(size=(400, 3)) + months[:, None] / 100
    y = others.sum(axis=1) - months / 20 + rng.normal(size=400)
    model = regressor(random_state=0).fit(np.column_stack([months, others]), y)
    last, next_month, much_later = (
        model.predict(np.column_stack([np.full(400, month), others])) for month in (399, 400, 4000)
    )
    np.testing.assert_array_equal(much_later, next_month)
    assert next_month.mean() == pytest.approx(last.mean(), abs=0.02)
