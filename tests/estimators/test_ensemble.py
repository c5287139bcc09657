"""Ensembles of boosted, grown and soft members."""

import itertools
import math
import time
from dataclasses import replace

import c_programs
import numpy as np
import onnx_sessions
import pandas as pd
import pytest
from files import succeed
from helpers import interrupted_soon, noisy_classes, noisy_numbers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import KFold

import ndftree
from ndftree import NeuralDecisionEnsembleClassifier, NeuralDecisionEnsembleRegressor, inspection
from ndftree._base import learner_of, model_of
from ndftree._fit import Labelled
from ndftree._fit._blending import Judge, choose_weights
from ndftree._fit._objectives import for_mean
from ndftree._model import SumOfSoftTrees

TWO_FOLDS = {"cv": KFold(2, shuffle=True, random_state=0), "random_state": 0}


def loans(n_rows=800, seed=0):
    """A ratio, a smooth term and a category."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.lognormal(size=(n_rows, 3)), columns=["debt", "income", "age"])
    towns = rng.integers(12, size=n_rows)
    y = (X["debt"] > X["income"]) + np.sin(X["age"]) * (towns % 3) + 0.3 * rng.normal(size=n_rows)
    X.loc[::11, "age"], X.loc[::50, "income"] = np.nan, 0
    return X.assign(town=[f"town {town}" for town in towns]), y.to_numpy()


@pytest.fixture(scope="module")
def regressor():
    return NeuralDecisionEnsembleRegressor(**TWO_FOLDS).fit(*loans())


@pytest.fixture(scope="module")
def classifier():
    X, y = loans()
    return NeuralDecisionEnsembleClassifier(**TWO_FOLDS).fit(X, np.digitize(y, [0.5, 1.5]))


@pytest.fixture(params=["regressor", "classifier"])
def model(request):
    return request.getfixturevalue(request.param)


def test_it_has_every_kind_of_member_and_drops_those_without_weight(model):
    weights, fitted = model.member_weights_, model_of(model)
    assert {"boosted trees", "boosted trees on ratios", "forest", "deep soft trees"} <= {*weights}
    assert sum(weights.values()) == pytest.approx(1)
    assert [member.weight for member in fitted.members] == list(filter(None, weights.values()))
    assert any(isinstance(member, SumOfSoftTrees) for member in fitted.members)
    assert all(0 < loss < 2 for loss in model.member_losses_.values())


def test_it_beats_its_members_on_the_rows_that_they_held_out(regressor, classifier):
    y = loans()[1]
    assert np.mean((regressor.oob_prediction_ - y) ** 2) / 2 < min(
        regressor.member_losses_.values()
    )
    loss = log_loss(np.digitize(y, [0.5, 1.5]), classifier.oob_decision_function_)
    assert loss < min(classifier.member_losses_.values())


def test_the_out_of_bag_score_does_not_flatter(regressor):
    assert 0.6 < r2_score(loans()[1], regressor.oob_prediction_) < regressor.score(*loans(4000, 1))
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: pd.Categorical(rng.integers(150, size=900)) for name in "ab"})
    y = rng.normal(size=900)
    assert (
        r2_score(y, NeuralDecisionEnsembleRegressor(**TWO_FOLDS).fit(X, y).oob_prediction_) < 0.02
    )


def test_the_weights_favour_the_members_that_complement_each_other():
    rng = np.random.default_rng(0)
    y, error = rng.normal(size=(2, 2000, 1))
    scores = np.array([y + error, y - error, y + 5 * rng.normal(size=y.shape)])
    judge = Judge(for_mean(Labelled(None, y, np.ones(2000))), y, np.ones(2000))
    assert_allclose(choose_weights(scores, judge), [0.5, 0.5, 0], atol=0.06)


def test_one_model_at_any_number_of_threads(regressor):
    X, y = loans()
    for n_jobs in 1, 3:
        other = NeuralDecisionEnsembleRegressor(n_jobs=n_jobs, **TWO_FOLDS).fit(X, y)
        assert_array_equal(other.predict(X), regressor.predict(X))


def test_when_time_is_up_the_first_member_keeps_what_it_has():
    X, y = loans()
    fitted = NeuralDecisionEnsembleRegressor(time_limit=1e-6, random_state=0).fit(X, y)
    assert fitted.member_weights_ == {"boosted trees": 1}
    assert fitted.score(X, y) > 0


def test_a_time_limit_that_is_not_reached_changes_nothing(regressor):
    X, y = loans()
    other = NeuralDecisionEnsembleRegressor(time_limit=1e6, **TWO_FOLDS).fit(X, y)
    assert_array_equal(other.predict(X), regressor.predict(X))


def test_an_unfinished_member_is_left_out():
    learner = learner_of(NeuralDecisionEnsembleRegressor(**TWO_FOLDS))
    X, y = noisy_numbers(100)
    plan = learner.plan(learner.read(X, y, None, 1), 1)
    plan = replace(
        plan, jobs=dict(itertools.islice(plan.jobs.items(), 2)), deadline=time.time() + 1e6
    )
    results = {**plan.run(1), ("deep soft trees", 1): None}
    assert [candidate.name for candidate in plan.assemble(results, 1).candidates] == [
        "boosted trees"
    ]


def test_ctrl_c_stops_a_fit():
    model, (X, y) = NeuralDecisionEnsembleClassifier(), noisy_classes(30_000, 30)
    with interrupted_soon():
        model.fit(X, y)
    assert not hasattr(model, "classes_")


def test_a_monotonic_constraint_holds():
    X, y = loans(400)
    fitted = NeuralDecisionEnsembleRegressor(monotonic_cst={"debt": 1}, **TWO_FOLDS).fit(X, y)
    for row in range(10):
        rows = X.iloc[[row] * 50].assign(debt=np.geomspace(0.05, 20, 50))
        assert (np.diff(fitted.predict(rows)) >= -1e-12).all()


def test_groups_are_held_out_together():
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(4)
    X, y = (
        rng.normal(size=(60, 3))[groups] + 0.01 * rng.normal(size=(240, 3)),
        rng.normal(size=60)[groups],
    )
    fitted = NeuralDecisionEnsembleRegressor(random_state=0).fit(X, y, groups=groups)
    assert r2_score(y, fitted.oob_prediction_) < 0.35


def test_validation_rows_stop_and_weigh_the_members():
    (X, y), (X_val, y_val) = loans(200), loans(200, 1)
    fitted = NeuralDecisionEnsembleRegressor(random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    assert np.mean((fitted.predict(X_val) - y_val) ** 2) / 2 < 1.02 * min(
        fitted.member_losses_.values()
    )
    assert not hasattr(fitted, "oob_prediction_")


def test_a_file_holds_it_all(model, tmp_path):
    ndftree.save(model, tmp_path / "m.ndf")
    loaded, X = ndftree.load(tmp_path / "m.ndf"), loans(seed=1)[0]
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.member_weights_, loaded.member_losses_) == (
        model.member_weights_,
        model.member_losses_,
    )


def test_c_and_onnx_agree(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = loans(300, 1)[0]
    X.loc[::7, "town"] = "elsewhere"
    onnx_sessions.assert_same(model, X)
    compiled = c_programs.Compiled(model, tmp_path, flags=["-O0"])
    rows = X.assign(town=[compiled.category(3, town) for town in X["town"]])
    c_programs.assert_same(model, compiled, X, rows.to_numpy())


def test_explanations_are_near_the_shapley_values(regressor):
    X = loans(seed=1)[0]
    row, background = X.iloc[[1]], X[2:8]
    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        mixed = background.copy()
        for column in order:
            before = regressor.predict(mixed).mean()
            mixed.iloc[:, column] = row.iloc[0, column]
            expected[column] += (regressor.predict(mixed).mean() - before) / math.factorial(4)
    found = inspection.explain(regressor, row, background=background, n_permutations=200)
    assert_allclose(found.values[0], expected, atol=0.01)
    assert found.values.sum() + found.base_values[0] == pytest.approx(
        regressor.predict(row)[0], 1e-5
    )


def test_the_report_shows_the_members(classifier, tmp_path):
    X, y = loans(30, 1)
    inspection.write_report(classifier, tmp_path / "r.html", X, np.digitize(y, [0.5, 1.5]))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"{classifier.member_losses_['forest']:.4g}" in page
    assert f"{classifier.member_weights_['deep soft trees']:.0%}" in page


def test_compress_distils_it(regressor, tmp_path):
    small = ndftree.compress(regressor, *loans(), max_bytes=6000, random_state=0)
    ndftree.save(small, tmp_path / "m.ndf")
    assert (tmp_path / "m.ndf").stat().st_size <= 6000
    later = loans(2000, 1)
    assert ndftree.load(tmp_path / "m.ndf").score(*later) > regressor.score(*later) - 0.06


def test_the_command_line(tmp_path):
    X, y = loans(100)
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    succeed(
        "fit",
        tmp_path / "t.csv",
        "--target",
        "y",
        "--estimator",
        "ensemble",
        "-o",
        tmp_path / "m.ndf",
    )
    assert isinstance(ndftree.load(tmp_path / "m.ndf"), NeuralDecisionEnsembleRegressor)
