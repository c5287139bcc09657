"""The gamma, Tweedie and Huber losses, and losses that users write."""

import pickle

import c_programs
import numpy as np
import onnx_sessions
import pytest
from helpers import boosting, boosting_regressor, noisy_classes, noisy_numbers
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, huber, log_softmax, softmax
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

import ndftree
from ndftree import (
    NeuralDecisionBoostingClassifier,
    NeuralDecisionBoostingRegressor,
    NeuralDecisionEnsembleRegressor,
    SoftDecisionForestRegressor,
)
from ndftree._core.boost._losses import HuberLoss, TweedieLoss
from ndftree.inspection import explain


def squared(y, scores):
    return (scores - y) ** 2 / 2, scores - y, 1


def absolute(y, scores):
    return np.abs(scores - y), np.sign(scores - y), 0


def poisson(y, scores):
    return np.exp(scores) - y * scores, np.exp(scores) - y, np.exp(scores)


def logistic(y, scores):
    chances = expit(scores)
    return np.logaddexp(0, scores) - y * scores, chances - y, chances * (1 - chances)


def multinomial(y, scores):
    chances, is_true = softmax(scores, axis=1), np.eye(scores.shape[1], dtype=bool)[y]
    return -log_softmax(scores, axis=1)[is_true], chances - is_true, chances * (1 - chances)


def amounts(n, seed=0, zeros=False):
    """Return rows, skewed amounts, and their true means."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 4))
    means = 1000 * np.exp(1.5 * X[:, 0] + np.abs(X[:, 1]))
    return X, means * rng.gamma(rng.poisson(1, n) if zeros else 1, 1, n), means


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def finite_differences(equation, scores):
    below, at, above = (equation(scores + step) for step in (-1e-4, 0, 1e-4))
    return (above - below) / 2e-4, (above - 2 * at + below) / 1e-8


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95, 2])
def test_tweedie_derivatives_equal_finite_differences(power, rng):
    y, scores = rng.gamma(1, 1, 60) * (rng.random(60) < power / 2), rng.uniform(-3, 3, 60)

    def half_deviance(scores):
        pairs = zip(y[:, None], np.exp(scores)[:, None], strict=True)
        return np.array([mean_tweedie_deviance(*pair, power=power) / 2 for pair in pairs])

    losses, gradients, hessians = TweedieLoss(power).evaluate(y, scores[:, None])
    slopes, curvatures = finite_differences(half_deviance, scores)
    assert_allclose(losses, half_deviance(scores), rtol=1e-9, atol=1e-9)
    assert_allclose(gradients[:, 0], slopes, rtol=1e-4, atol=1e-5)
    assert_allclose(hessians[:, 0], curvatures, rtol=1e-3, atol=1e-4)


def test_huber_derivatives_equal_finite_differences(rng):
    y, scores = rng.normal(size=200), rng.normal(size=200)
    losses, gradients, hessians = HuberLoss(0.7).evaluate(y, scores[:, None])
    slopes, curvatures = finite_differences(lambda at: huber(0.7, y - at), scores)
    assert_allclose(losses, huber(0.7, y - scores))
    assert_allclose(gradients[:, 0], slopes, atol=1e-6)
    is_near = np.abs(y - scores) < 0.7
    assert_allclose(hessians[is_near, 0], curvatures[is_near], atol=1e-5)
    # Further out, a row's own Newton step lands on its target.
    assert_allclose(scores - gradients[:, 0] / hessians[:, 0], y, atol=1e-5)


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_a_deviance_finds_skewed_means_better_than_squared_error(loss):
    (X, y, _), (X_new, _, means) = amounts(3000, 0, loss == "tweedie"), amounts(1000, 1)
    model, plain = (
        NeuralDecisionBoostingRegressor(name, random_state=0).fit(X, y)
        for name in (loss, "squared_error")
    )
    assert rms(model.predict(X_new) / means - 1) < 0.85 * rms(plain.predict(X_new) / means - 1)
    assert_allclose(model.predict(X).sum(), y.sum())


@pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie", 1.2)])
def test_curves_are_in_the_units_of_y(loss, power):
    X, y, _ = amounts(200)
    model = boosting_regressor(loss=loss, power=1.2, early_stopping=False).fit(X, y)
    deviance = mean_tweedie_deviance(y, np.full(200, y.mean()), power=power)
    assert_allclose(model.train_score_[0][0], -deviance / 2, rtol=1e-6)


def test_huber_is_moved_little_by_outliers_and_loses_little_without_them(rng):
    (X, y), (X_new, truth) = noisy_numbers(1500), noisy_numbers(1000, 1, noise=0)

    def error(loss, y):
        model = NeuralDecisionBoostingRegressor(loss, random_state=0).fit(X, y)
        return rms(model.predict(X_new) - truth)

    clean = error("squared_error", y)
    assert error("huber", y) < 1.15 * clean
    assert error("huber", y + 1000 * (rng.random(1500) < 0.04)) < 1.4 * clean


def test_delta_is_in_the_unit_of_y():
    X, y = noisy_numbers()
    model = boosting_regressor(loss="huber", delta=500.0, early_stopping=False).fit(X, 1000 * y)
    expected = huber(500, 1000 * (y - np.sort(y)[149])).mean()
    assert_allclose(model.train_score_[0][0], -expected, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_own_squared_error_is_as_good_as_the_built_in_one_in_any_unit(unit):
    (X, y), (X_new, truth) = noisy_numbers(1000), noisy_numbers(1000, 1, noise=0)
    own, usual = (
        NeuralDecisionBoostingRegressor(loss, random_state=0).fit(X, unit * (y + 50))
        for loss in (squared, "squared_error")
    )
    errors = [rms(model.predict(X_new) / unit - 50 - truth) for model in (own, usual)]
    assert_allclose(*errors, rtol=0.1)
    assert_allclose(own.validation_score_[0][0], usual.validation_score_[0][0], rtol=1e-3)


@pytest.mark.parametrize(("loss", "n_classes"), [(logistic, 2), (multinomial, 3)])
def test_an_own_log_loss_gives_the_built_in_probabilities(loss, n_classes):
    X, y = noisy_classes(n_classes=n_classes)
    labels = np.array(["a", "b", "c"])[y]
    own, usual = (boosting(loss=name).fit(X, labels) for name in (loss, "log_loss"))
    assert np.abs(own.predict_proba(X) - usual.predict_proba(X)).mean() < 0.01


def test_an_own_loss_may_lack_curvature_or_have_a_link(rng):
    (X, y), (X_new, truth) = noisy_numbers(1500), noisy_numbers(500, 1, noise=0)
    median = NeuralDecisionBoostingRegressor(absolute, random_state=0).fit(X, 1e5 * y)
    assert rms(median.predict(X_new) / 1e5 - truth) < 0.3
    counts = rng.poisson(2000 * np.exp(y / 3))
    logarithm = NeuralDecisionBoostingRegressor(poisson, random_state=0).fit(X, counts)
    assert rms(3 * (logarithm.predict(X_new) - np.log(2000)) - truth) < 0.3


def test_an_own_loss_may_curve_downwards():
    def bounded(y, scores):
        misses = expit((1 - 2 * y) * scores)
        slopes = misses * (1 - misses)
        return misses, (1 - 2 * y) * slopes, slopes * (1 - 2 * misses)

    X, y = noisy_classes(1200, n_classes=2)
    model = NeuralDecisionBoostingClassifier(bounded, random_state=0).fit(X[:800], y[:800])
    assert roc_auc_score(y[800:], model.decision_function(X[800:])) > 0.8


def test_an_own_loss_gives_one_model_on_any_threads():
    X, y = noisy_numbers(9000)
    one, two = (boosting_regressor(loss=squared, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict(X), two.predict(X))


@pytest.mark.parametrize("loss", ["gamma", "tweedie", "huber", squared])
@pytest.mark.parametrize("make", [SoftDecisionForestRegressor, NeuralDecisionEnsembleRegressor])
def test_the_other_regressors_take_each_loss(make, loss):
    (X, y), (X_new, truth) = noisy_numbers(150), noisy_numbers(200, 1, noise=0)
    model = make(loss=loss, cv=[(np.arange(120), np.arange(120, 150))], random_state=0)
    assert rms(model.fit(X, y + 10).predict(X_new) - 10 - truth) < 0.6


@pytest.mark.parametrize("loss", ["gamma", "tweedie", "huber", lambda y, at: squared(y, at)])
def test_each_loss_works_in_files_exports_and_explanations(loss, tmp_path):
    X, y, _ = amounts(400)
    model = boosting_regressor(loss=loss, max_iter=30).fit(X, y)
    ndftree.save(model, tmp_path / "model.ndf")
    loaded = ndftree.load(tmp_path / "model.ndf")
    assert_array_equal(loaded.predict(X), model.predict(X))
    onnx_sessions.assert_same(loaded, X)

    explained = explain(loaded, X[:5], background=X[:20])
    totals = explained.values.sum(axis=1) + explained.base_values
    assert_allclose(
        np.exp(totals) if loss in ("gamma", "tweedie") else totals, model.predict(X[:5])
    )

    small = ndftree.compress(loaded, X, y, max_bytes=3000, X_val=X, y_val=y, random_state=0)
    assert np.corrcoef(small.predict(X), model.predict(X))[0, 1] > 0.9
    c_programs.assert_same(loaded, c_programs.Compiled(loaded, tmp_path), X)


def test_a_file_holds_no_code_and_says_so_at_the_next_fit(tmp_path):
    X, y = noisy_numbers()
    model = boosting_regressor(loss=squared).fit(X, y)
    ndftree.save(model, tmp_path / "model.ndf")
    loaded = ndftree.load(tmp_path / "model.ndf")
    assert loaded.loss is True
    with pytest.raises(ValueError, match="loss of your own, which its file does not hold"):
        loaded.fit(X, y)
    assert pickle.loads(pickle.dumps(model)).loss is squared


@pytest.mark.parametrize(
    ("parameters", "shift", "message"),
    [
        ({"loss": "gamma"}, 0, "gamma loss needs y to be above 0, but row 0 has 0"),
        ({"loss": "tweedie"}, -1, "Tweedie loss needs y to be 0 or more, but row 0"),
        ({"loss": "tweedie", "power": 2}, 1, "power must be a number between 1 and 2"),
        ({"loss": "huber", "delta": 0}, 0, "delta must be 'auto' or a number above 0"),
        ({"loss": lambda y, at: (at - y, 1)}, 0, "loss must return three arrays"),
        ({"loss": lambda y, at: ((at - y) ** 2, y - at, 2)}, 0, "Check their sign"),
        ({"loss": lambda y, at: (0, at - y, 1)}, 0, r"losses of shape \(\), not \(40,\)"),
        ({"loss": lambda y, at: (y, at * np.nan, 1)}, 0, "gradients that are not finite"),
    ],
)
def test_bad_losses_are_refused(parameters, shift, message):
    with pytest.raises(ValueError, match=message):
        boosting_regressor(**parameters).fit(np.arange(40)[:, None], np.arange(40) + shift)


@pytest.mark.parametrize("make", [NeuralDecisionBoostingRegressor, SoftDecisionForestRegressor])
def test_an_error_in_the_middle_of_a_fit_reaches_the_caller(make):
    def fails_later(y, scores):
        if np.ptp(scores) > 1:
            raise KeyError("mine")
        return squared(y, scores)

    with pytest.raises(KeyError, match="mine"):
        make(loss=fails_later).fit(*noisy_numbers())
