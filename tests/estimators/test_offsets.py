"""Columns that boosting adds to its scores."""

import c_programs
import numpy as np
import onnx_sessions
import pandas as pd
import pytest
from helpers import boosting, boosting_regressor, noisy_classes, noisy_numbers, outputs_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

import ndftree
from ndftree import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor
from ndftree.inspection import HeldOutImportances, explain


def policies(n=4000, seed=0):
    """Return a frame, counts of claims, and the true rates."""
    rng = np.random.default_rng(seed)
    age, town, years = rng.random(n), rng.integers(30, size=n), np.exp(rng.uniform(-2, 3, n))
    rates = np.exp(age + np.sin(town))
    X = pd.DataFrame({"age": age, "log_years": np.log(years), "town": [f"t{k}" for k in town]})
    return X, rng.poisson(rates * years), rates


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_an_offset_is_the_same_as_subtracting_it(loss, rng):
    X, y = noisy_numbers()
    offsets = 2.0**20 * rng.integers(100, size=len(y))
    y, both = np.round(y * 64) / 64, np.column_stack([X, offsets])
    options = {"loss": loss, "topology": "threshold", "max_features": 1.0}
    with_offset = boosting_regressor(offset=-1, **options).fit(both, y + offsets)
    plain = boosting_regressor(**options).fit(X, y)
    assert np.abs(with_offset.predict(both) - offsets - plain.predict(X)).mean() < 0.1
    assert np.nanmean(np.abs(with_offset.oob_prediction_ - offsets - plain.oob_prediction_)) < 0.1


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_predictions_are_in_proportion_to_the_exposure(loss):
    (X, counts, _), (X_new, new_counts, rates) = policies(), policies(2000, 1)
    model = NeuralDecisionBoostingRegressor(loss, offset="log_years", random_state=0).fit(X, counts)
    found = model.predict(X_new.assign(log_years=0))
    assert np.abs(np.log(found / rates)).mean() < 0.08
    assert_allclose(model.predict(X_new.assign(log_years=np.log(1000))), 1000 * found)
    assert_allclose(model.predict(X).sum(), counts.sum())
    assert_array_equal(model.predict(X_new[:3].to_dict("records")), model.predict(X_new[:3]))
    assert_allclose(list(model.staged_predict(X_new))[-1], model.predict(X_new))
    low, high = model.predict_quantiles(X_new, [0.05, 0.95]).T
    assert np.mean((low < new_counts) & (new_counts < high)) < 0.92
    assert np.mean((low <= new_counts) & (new_counts <= high)) > 0.88


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
@pytest.mark.parametrize("years", [0.02, 1, 50])
def test_intervals_follow_an_exposure_beyond_the_training_range(loss, years, rng):
    def draw(exposures):
        X = np.column_stack([rng.random(len(exposures)), np.log(exposures)])
        means = exposures * (2 + 2 * X[:, 0])
        return X, rng.poisson(means) if loss == "poisson" else means * rng.gamma(4, 1 / 4, len(X))

    model = NeuralDecisionBoostingRegressor(loss, offset=1, random_state=0)
    model.fit(*draw(rng.uniform(0.2, 5, 5000)))
    X, y = draw(np.full(3000, years))
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    assert np.mean((low < y) & (y < high)) < 0.96
    assert np.mean((low <= y) & (y <= high)) > 0.8


def test_boosting_on_top_of_a_line_keeps_its_trend(rng):
    X = rng.uniform(0, 1, (1000, 2))
    y, far = 10 * X[:, 0] + np.cos(12 * X[:, 1]), X[:200] + np.array([5, 0])
    line = LinearRegression().fit(X, y)
    model = NeuralDecisionBoostingRegressor(offset=2, random_state=0)
    model.fit(np.column_stack([X, line.predict(X)]), y)
    errors = model.predict(np.column_stack([far, line.predict(far)])) - (y[:200] + 50)
    assert errors.std() < 0.15
    assert abs(errors.mean()) < 1


def test_a_classifier_adds_to_known_log_odds(rng):
    X = rng.normal(size=(4000, 3)) * [1, 1, 3]
    truth = expit(X[:, 2] + np.abs(X[:, 0]) - 3)
    y = rng.random(4000) < truth
    model = NeuralDecisionBoostingClassifier(offset=2, random_state=0).fit(X[:2000], y[:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < 1.07 * log_loss(
        y[2000:], truth[2000:]
    )
    assert_allclose(
        model.decision_function(X + np.array([0, 0, 50])), model.decision_function(X) + 50
    )
    assert_array_equal(model.predict(X), model.decision_function(X) > 0)


def fitted_with_offsets(n_classes):
    if not n_classes:
        X, y = noisy_numbers()
        return boosting_regressor(loss="gamma", offset=1).fit(X, np.exp(y)), X, np.exp(y)
    X, y = noisy_classes(n_classes=n_classes)
    return boosting(offset=[3] if n_classes == 2 else [5, 0, 3]).fit(X, y), X, y


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_files_exports_and_explanations_add_the_offsets(n_classes, tmp_path):
    model, X, y = fitted_with_offsets(n_classes)
    ndftree.save(model, tmp_path / "model.ndf")
    assert_array_equal(outputs_of(ndftree.load(tmp_path / "model.ndf"), X), outputs_of(model, X))
    assert_allclose(outputs_of(model, sparse.csr_array(X)), outputs_of(model, X))
    onnx_sessions.assert_same(model, X)

    explained, column = explain(model, X[:5], background=X[:20]), np.ravel(model.offset)[0]
    scores = model.decision_function(X[:5]) if n_classes else np.log(model.predict(X[:5]))
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, scores, atol=1e-9)
    of_offset = explained.values[:, column].reshape(5, -1)[:, 0]
    assert_allclose(of_offset, X[:5, column] - X[:20, column].mean())

    small = ndftree.compress(model, X, y, max_bytes=2500, X_val=X, y_val=y, random_state=0)
    assert np.corrcoef(outputs_of(small, X).ravel(), outputs_of(model, X).ravel())[0, 1] > 0.95
    c_programs.assert_same(model, c_programs.Compiled(model, tmp_path), X)


def test_shuffling_an_offset_shows_its_importance():
    X, y = noisy_numbers()
    model = boosting_regressor(offset=3).fit(X, y + X[:, 3])
    X[:, 3] *= 10
    assert (
        HeldOutImportances(model, cv="prefit").fit(X, y + X[:, 3]).importances_mean_.argmax() == 3
    )


def test_an_offset_follows_its_rows_through_validation():
    X, counts, _ = policies(1500)
    model = boosting_regressor(loss="poisson", offset="log_years", max_iter=40)
    assert cross_val_score(model, X, counts, cv=2).min() > 0.85
    model.fit(X[:1000], counts[:1000], X_val=X[1000:], y_val=counts[1000:])
    assert model.score(X[1000:], counts[1000:]) > 0.85


@pytest.mark.parametrize(
    ("offset", "change", "message"),
    [
        ("years", {}, r"offset names \['years'\], which X does not have"),
        ("town", {}, "Column 'town' of X is the offset, but it holds"),
        (np.zeros(300), {}, "offset must be None or the name or position of a column"),
        ([0.5] * 300, {}, "Put the offsets themselves into X"),
        ("log_years", {"log_years": np.nan}, "'log_years' of X is the offset, so every row needs"),
        ("log_years", {"log_years": 365}, "is a logarithm, but it reaches 365"),
    ],
)
def test_bad_offsets_are_refused(offset, change, message):
    X, counts, _ = policies(300)
    with pytest.raises(ValueError, match=message):
        boosting_regressor(loss="poisson", offset=offset).fit(X.assign(**change), counts)


def test_a_missing_offset_is_refused_in_new_rows():
    model, X, _ = fitted_with_offsets(0)
    with pytest.raises(ValueError, match="Column 1 of X is the offset"):
        model.predict(X * [1, np.nan, 1, 1])
