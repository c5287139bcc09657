"""Stopping on a scorer, going on with new rows, and callbacks."""

import numpy as np
import pandas as pd
import pytest
from boosted_models import with_pairs
from helpers import boosting, boosting_regressor, forest, noisy_classes, noisy_numbers, soft
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import check_scoring, get_scorer, make_scorer, median_absolute_error
from sklearn.model_selection import GridSearchCV

import ndftree
from ndftree import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor


@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [("roc_auc", 2), ("average_precision", 2), ("f1_macro", 3), ("neg_log_loss", 3), (None, 3)],
)
def test_a_bag_ends_where_the_scorer_is_best(scoring, n_classes, rng):
    (X, y), weights = noisy_classes(n_classes=n_classes), rng.integers(4, size=300)
    options = {"n_bags": 1, "learning_rate": 0.1, "random_state": 0}
    model = NeuralDecisionBoostingClassifier(scoring=scoring, **options)
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:], sample_weight_val=weights)

    (curve,), values = model.validation_score_, []
    for n_rounds in range(10, len(curve), 10):
        short = NeuralDecisionBoostingClassifier(max_iter=n_rounds, early_stopping=False, **options)
        scorer = check_scoring(short.fit(X[:300], y[:300]), scoring)
        values.append(scorer(short, X[300:], y[300:], sample_weight=weights))
    assert_allclose(curve[10::10], values, rtol=1e-6)
    assert curve[model.n_iter_] == curve.max()
    assert len(curve) - 1 == model.n_iter_ + 20


def test_a_scorer_gets_the_held_out_rows_as_they_were_given():
    X, y = with_pairs(400)
    X, y, seen = pd.concat([X, X], ignore_index=True), np.tile(y, 2), []

    def scorer(model, rows, targets):
        seen.append(rows.index)
        assert_array_equal(targets, y[rows.index])
        return -np.average(np.abs(model.predict(rows) - targets), weights=rows["x"])

    model = NeuralDecisionBoostingRegressor(scoring=scorer, random_state=0).fit(X, y)
    assert sorted(np.concatenate(seen[:4])) == list(range(800))
    assert model.score(X, y) > 0.5


@pytest.mark.parametrize("labels", [["no", "yes"], ["ok", "fraud"]])
@pytest.mark.parametrize("scoring", ["average_precision", "f1"])
def test_a_named_scorer_looks_for_the_rarer_of_two_texts(scoring, labels):
    X, y = noisy_classes(n_classes=4)
    y, curves = (y == 0).astype(int), []
    for given in y, np.array(labels)[y]:
        model = boosting(
            scoring=scoring, max_iter=20, n_bags=1, subsample=1.0, topology="threshold"
        )
        curves += model.fit(
            X[:300], given[:300], X_val=X[300:], y_val=given[300:]
        ).validation_score_
    assert_allclose(*curves, atol=0.02)


def test_a_level_score_does_not_stop_a_model_that_is_learning(rng):
    X = rng.normal(size=(3000, 3))
    y = rng.random(3000) < 0.1 * (X[:, 0] > 0)
    model = NeuralDecisionBoostingClassifier(scoring="accuracy", learning_rate=0.02, random_state=0)
    assert model.fit(X, y).n_iter_per_bag_.min() > 30


def test_a_file_does_not_hold_a_scorer(tmp_path):
    X, y = noisy_numbers()
    scorer = make_scorer(median_absolute_error, greater_is_better=False)
    ndftree.save(boosting_regressor(scoring=scorer).fit(X, y), tmp_path / "model.ndf")
    with pytest.raises(ValueError, match="scorer of your own, which its file does not hold"):
        ndftree.load(tmp_path / "model.ndf").fit(X, y)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("auc", "scoring must be 'loss', None, a scorer's name or a function"),
        (median_absolute_error, "scoring failed .* what make_scorer returns"),
        (lambda model, X, y: np.nan, "scoring must give one finite number, but it gave nan"),
        (lambda model, X, y: model.predict(X[:3]).sum(), "can only predict the very X"),
    ],
)
def test_bad_scorers_are_refused(scoring, message):
    with pytest.raises(ValueError, match=message):
        boosting(scoring=scoring).fit(*noisy_classes())


def test_a_warm_start_learns_what_has_changed_and_keeps_the_rest(tmp_path):
    (X, y), (X_new, y_new), (X_test, y_test) = map(with_pairs, (3000, 300, 1000), range(3))
    y_new, y_test = y_new + 3 * X_new["noise"], y_test + 3 * X_test["noise"]
    model = NeuralDecisionBoostingRegressor(warm_start=True, random_state=0).fit(X, y)
    stale, fresh = model.score(X_test, y_test), clone(model).fit(X_new, y_new).score(X_test, y_test)
    n_rounds = model.n_iter_per_bag_
    ndftree.save(model.fit(X_new, y_new), tmp_path / "model.ndf")
    model = ndftree.load(tmp_path / "model.ndf")
    assert 1 - model.score(X_test, y_test) < (1 - max(stale, fresh)) / 2
    assert (model.n_iter_per_bag_ > n_rounds).all()
    assert_allclose(list(model.staged_predict(X_test))[-1], model.predict(X_test))


def test_a_warm_start_claims_no_held_out_errors_for_rows_that_it_may_have_seen():
    (X, y), (X_val, y_val) = noisy_numbers(600), noisy_numbers(600, 1)
    model = NeuralDecisionBoostingRegressor(warm_start=True, random_state=0).fit(X[:500], y[:500])
    y, y_val = y + X[:, 3], y_val + X_val[:, 3]
    assert model.fit(X, y).score(X_val, y_val) > 0.9
    assert not hasattr(model, "oob_prediction_")
    with pytest.raises(ValueError, match="gained trees from other data"):
        model.predict_quantiles(X, 0.5)
    y, y_val = y + X[:, 3], y_val + X_val[:, 3]
    model.fit(X, y, X_val=X_val[:300], y_val=y_val[:300])
    low, high = model.predict_quantiles(X_val[300:], [0.05, 0.95]).T
    assert 0.84 < np.mean((low < y_val[300:]) & (y_val[300:] < high)) < 0.96


@pytest.mark.parametrize("n_rows", [1, 7, 12, 40])
def test_a_few_rows_like_the_old_ones_leave_the_model_as_it_was(n_rows):
    X, y = noisy_numbers(1000 + n_rows, noise=1)
    model = NeuralDecisionBoostingRegressor(warm_start=True, random_state=0).fit(X[:1000], y[:1000])
    before = model.predict_quantiles(X, [0.1, 0.9])
    with pytest.warns(UserWarning, match="leaves the model as it was"):
        model.fit(X[1000:], y[1000:])
    assert_array_equal(model.predict_quantiles(X, [0.1, 0.9]), before)


def test_new_rows_may_lack_a_class_but_not_bring_one():
    X, y = noisy_classes(n_classes=3)
    model = boosting(warm_start=True, max_iter=10).fit(X[:400], y[:400]).set_params(max_iter=15)
    with pytest.raises(ValueError, match=r"labels \[3\], which the fitted model does not have"):
        model.fit(X[400:], y[400:] + 1)
    model.fit(X[400:][y[400:] > 0], y[400:][y[400:] > 0])
    assert model.classes_.tolist() == [0, 1, 2]
    assert 10 < model.n_iter_ <= 15
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": "gamma"}, "a loss whose scores mean something else"),
        ({"monotonic_cst": [0, 1, 0, 0]}, "a monotonic_cst that those trees are not known to hold"),
        ({"offset": 3}, "needs the same offset"),
        ({"max_iter": 5}, "Raise it, to learn from the new rows"),
    ],
)
def test_a_warm_start_refuses_what_the_earlier_trees_cannot_do(changes, message):
    X, y = noisy_numbers()
    options = {"max_iter": 5, "early_stopping": False, "monotonic_cst": [1, 0, 0, 0]}
    model = boosting_regressor(warm_start=True, **options).fit(X[:200], y[:200] + 9)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"max_iter": 9} | changes).fit(X[200:], y[200:] + 9)
    assert_array_equal(model.predict(X), before)


class Recorder:
    """A callback that keeps the model after each task, and may stop the fit."""

    def __init__(self, decide=lambda model: False):
        pytest.importorskip("sklearn.callback")
        self.events, self.models, self.decide = [], [], decide

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        return self.decide(fitted_estimator)


def test_callbacks_see_each_step_and_change_nothing():
    (X, y), recorder = noisy_classes(), Recorder()
    plain = boosting(max_iter=25, early_stopping=False)
    watched = clone(plain).set_callbacks(recorder).fit(X, y)
    steps = ["begin rounds", "end rounds"] * 3
    assert recorder.events == ["setup", "begin fit", *steps, "end fit", "teardown"]
    assert_array_equal(watched.predict_proba(X), plain.fit(X, y).predict_proba(X))
    assert [model.n_iter_ for model in recorder.models] == [10, 20, 25, 25]
    stages = list(plain.staged_predict_proba(X))
    assert_allclose(recorder.models[1].predict_proba(X), stages[19])


def test_callbacks_do_not_change_early_stopping():
    (X, y), plain = noisy_numbers(), NeuralDecisionBoostingRegressor(random_state=0)
    watched = clone(plain).set_callbacks(Recorder())
    assert_array_equal(watched.fit(X, y).predict(X), plain.fit(X, y).predict(X))


def test_a_callback_stops_the_fit():
    model = NeuralDecisionBoostingRegressor(random_state=0)
    model.set_callbacks(Recorder(lambda model: model.n_iter_ >= 20)).fit(*noisy_numbers())
    assert model.n_iter_per_bag_.tolist() == [20] * 4


@pytest.mark.parametrize("make", [forest, soft])
def test_other_models_report_one_task(make):
    recorder = Recorder()
    make().set_callbacks(recorder).fit(*noisy_classes(100))
    assert recorder.events == ["setup", "begin fit", "end fit", "teardown"]


def test_scikit_learns_own_callbacks_work():
    callback, (X, y) = pytest.importorskip("sklearn.callback"), noisy_classes()
    monitor = callback.ScoringMonitor(scoring="neg_log_loss")
    model = boosting(max_iter=20, early_stopping=False).set_callbacks(monitor)
    best = GridSearchCV(model, {"max_depth": [2, 3]}, cv=2).fit(X, y).best_estimator_
    scores = [entry["neg_log_loss"] for entry in monitor.get_logs().data]
    assert get_scorer("neg_log_loss")(best, X, y) in scores


def test_optuna_prunes_a_trial():
    optuna, (X, y) = pytest.importorskip("optuna"), noisy_numbers()

    def objective(trial):
        def report(model):
            trial.report(
                np.mean([curve.max() for curve in model.validation_score_]),
                len(recorders[-1].models),
            )
            if trial.should_prune():
                raise optuna.TrialPruned

        model = boosting_regressor(max_iter=40, learning_rate=[0.2, 0.001][trial.number])
        recorders.append(Recorder(report))
        return model.set_callbacks(recorders[-1]).fit(X, y).score(X, y)

    recorders, pruner = [], optuna.pruners.MedianPruner(n_startup_trials=1)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    study.optimize(objective, n_trials=2)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert recorders[1].events[2:] == ["begin rounds", "end rounds", "teardown"]
