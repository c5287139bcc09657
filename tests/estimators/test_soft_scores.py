"""Soft forests whose leaves hold scores."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import claims, interrupted_soon, noisy_classes, noisy_numbers, outputs_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score

import ndftree
from ndftree import SoftDecisionForestClassifier, SoftDecisionForestRegressor
from ndftree._base import learner_of, model_of
from ndftree._core.joint import _epochs
from ndftree._core.joint._scorer import Scorer

SMALL = {"n_bags": 2, "max_iter": 15, "random_state": 0}


def mixed(n_rows=600, seed=0):
    """Numbers with gaps, a mark and a category of 40 levels, which matter together."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    shops = rng.integers(40, size=n_rows)
    y = np.sin(3 * X["a"]) + X["b"] * np.where(shops % 2, 1, -1) + 0.1 * rng.normal(size=n_rows)
    X.loc[::9, "c"] = np.nan
    return X.assign(shop=pd.Categorical(shops), mark=rng.random(n_rows) < 0.3), y.to_numpy()


def first_job(estimator, X, y):
    learner = learner_of(estimator)
    return learner.plan(learner.read(X, y, None, 1), 1).first


def naive_scores(bag, features):
    """Run a bag in float64, with true sines."""
    x = np.nan_to_num((features[:, bag.numbers] - bag.centres) * bag.factors).astype(float)
    x /= np.sqrt(1 + x**2 / 9)
    parts = [x]
    for j, (frequencies, phases, *mixes) in enumerate(bag.waves):
        parts.append(np.sin(2 * np.pi * (x[:, [j]] * frequencies + phases)) @ np.transpose(mixes))
    for code, table in zip(bag.codes, np.split(bag.tables, bag.n_levels.cumsum()), strict=False):
        parts.append(table[np.minimum(features[:, code].astype(int), len(table) - 1)])
    units = np.hstack(parts) * bag.gains
    for layer in bag.layers:
        sums = units @ layer[:, :-1].T + layer[:, -1]
        units = sums * expit(sums)
    chances = []
    for splits in bag.splits:
        reach = [np.ones(len(x))]
        for at, left in enumerate(expit(units @ splits[:, :-1].T + splits[:, -1]).T):
            reach += [reach[at] * left, reach[at] * (1 - left)]
        chances += reach[len(splits) :]
    return np.transpose(chances) @ bag.leaves[:, :-1].T + bag.leaves[:, -1]


@pytest.mark.parametrize("layers", [(), (7, 5)])
def test_the_scores_are_those_of_the_equations(layers):
    X, y = mixed()
    model = SoftDecisionForestClassifier(3, hidden_layer_sizes=layers, **SMALL)
    fitted = model_of(model.fit(X, np.digitize(y, [-1, 1])))
    source = fitted.encoder.encode(ndftree._input.as_table(X), 1)
    bag, rows = fitted.members[0].bags[0], np.arange(len(X))
    assert len(bag.codes) == 1
    features = source.read(np.arange(source.n_features), rows)
    assert_allclose(bag.scores_of(source, rows), naive_scores(bag, features), atol=0.02)


@pytest.mark.parametrize("layers", [(), (6, 4)])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "two classes", "three classes"])
def test_the_gradient_is_that_of_finite_differences(loss, layers):
    X, y = mixed(200)
    settings = {"hidden_layer_sizes": layers, "n_estimators": 2, "random_state": 0}
    if loss.endswith("classes"):
        edges = [0] if loss == "two classes" else [-1, 1]
        job = first_job(SoftDecisionForestClassifier(**settings), X, np.digitize(y, edges))
    else:
        job = first_job(SoftDecisionForestRegressor(loss=loss, **settings), X, y**2)
    source, rows, objective = job.source_of(0), job.folds[0][0], job.objective
    bag, _ = replace(job, recipe=replace(job.recipe, dropout=0)).prepare(0, source)
    rng = np.random.default_rng(0)
    targets, weights = objective.rescale(job.training.targets[rows]), rng.uniform(1, 2, len(rows))
    schedule = dict.fromkeys(["tolerance", "dropout", "noise"], 0.0)
    schedule |= {"n_epochs": 1, "batch_size": 50, "patience": 1, "averaged_steps": 1}

    def differentiate(values):
        examples = _epochs.Examples(Scorer(bag, source, 50), rows, targets, weights)
        task = objective.make_loss(), np.zeros(len(bag.leaves)), examples, None
        descent = _epochs.Descent(schedule, *task, np.float32(values), np.zeros((1, 3)), 0)
        return descent.differentiate(), np.asarray(descent.gradient)

    start, gradient = 0, differentiate(bag.weights)[1]
    for array in bag.arrays:
        part = slice(start, start + array.size)
        step, start = np.zeros(len(gradient)), part.stop
        step[part] = 0.01 * gradient[part] / np.linalg.norm(gradient[part])
        rise = differentiate(bag.weights + step)[0] - differentiate(bag.weights - step)[0]
        assert rise / 2 == pytest.approx(gradient @ step, rel=0.03)


def test_it_learns_waves_and_embeds_categories():
    model = SoftDecisionForestRegressor(n_bags=2, random_state=0).fit(*mixed(3000))
    X, y = mixed(1000, 1)
    assert model.score(X, y) > 0.93
    held = ~np.isnan(model.oob_prediction_)
    score = r2_score(mixed(3000)[1][held], model.oob_prediction_[held])
    assert 0.85 < score < model.score(X, y) + 0.02


def test_a_bag_keeps_its_best_epoch():
    X, y = noisy_numbers(300, noise=3)
    model = SoftDecisionForestRegressor(n_bags=1, max_iter=200, n_iter_no_change=5, random_state=0)
    curve = model.fit(X, y).validation_loss_curve_
    assert np.argmin(curve) + 1 <= model.n_iter_ < 200
    held = ~np.isnan(model.oob_prediction_)
    assert np.mean((model.oob_prediction_ - y)[held] ** 2) / 2 == pytest.approx(min(curve), 1e-4)


def test_one_model_at_any_number_of_threads_and_after_a_pickle():
    X, y = noisy_classes(300)
    one, two = (SoftDecisionForestClassifier(n_jobs=n, **SMALL).fit(X, y) for n in (1, 2))
    assert_array_equal(outputs_of(one, X), outputs_of(pickle.loads(pickle.dumps(two)), X))
    assert one.leaf_distributions_.shape == (16, 8, 4)
    assert_allclose(one.leaf_distributions_.sum(axis=2), 1)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_mean_keeps_the_total(loss):
    X, y, *_ = claims()
    said = SoftDecisionForestRegressor(loss=loss, **SMALL).fit(X, y).predict(X)
    assert said.sum() == pytest.approx(y.sum(), rel=1e-6)


def test_a_quantile_has_its_coverage():
    X, y = make_friedman1(4000, noise=2, random_state=0)
    model = SoftDecisionForestRegressor(loss="quantile", quantile=0.9, **SMALL)
    assert np.mean(y[2000:] < model.fit(X[:2000], y[:2000]).predict(X[2000:])) == pytest.approx(
        0.9, abs=0.03
    )


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_of_the_targets_has_no_effect(scale):
    X, y = noisy_numbers()
    plain, scaled = (SoftDecisionForestRegressor(**SMALL).fit(X, y * s) for s in (1, scale))
    assert_allclose(scaled.predict(X) / scale, plain.predict(X), atol=0.02)


def test_ctrl_c_stops_a_fit():
    model = SoftDecisionForestRegressor(max_iter=10**6, early_stopping=False)
    with interrupted_soon():
        model.fit(*noisy_numbers())
    assert not hasattr(model, "n_iter_")


def test_a_network_too_large_is_refused():
    with pytest.raises(ValueError, match="Lower depth or n_estimators"):
        SoftDecisionForestRegressor(depth=25).fit(*noisy_numbers())


def test_fixed_point_leaves_have_no_bags():
    X, y = noisy_classes(100)
    with pytest.raises(ValueError, match='need leaf_update="gradient"'):
        SoftDecisionForestClassifier(leaf_update="fixed_point").fit(X, y, groups=np.arange(100))


@pytest.mark.parametrize("max_bytes", [4000, 20_000])
def test_compress(max_bytes, tmp_path):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    model = SoftDecisionForestRegressor(**SMALL).fit(X[:2000], y[:2000])
    small = ndftree.compress(model, X[:2000], y[:2000], max_bytes=max_bytes, random_state=0)
    ndftree.save(small, tmp_path / "m.ndf")
    assert (tmp_path / "m.ndf").stat().st_size <= max_bytes
    assert ndftree.load(tmp_path / "m.ndf").score(X[2000:], y[2000:]) > 0.7
    assert ndftree.inspection.describe(small).n_bags == 1
