"""Boosting's bags: the rows that they stop on, their curves, staged predictions and warm starts."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_same_trees,
    boosting,
    boosting_regressor,
    diagonal,
    noisy_classes,
    noisy_numbers,
    outputs_of,
    trees_of,
    with_trees,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, r2_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import ndftree
from ndftree._base import learner_of
from ndftree._fit._bags import draw_bags


def counts(n=300, seed=0):
    X, y = noisy_numbers(n, seed)
    return X, np.random.default_rng(seed).poisson(5 * np.exp(y / 2))


def two_classes(n=300):
    return noisy_classes(n, n_classes=2)


def half_squared_error(y, predicted, sample_weight=None):
    return np.average((y - predicted) ** 2, weights=sample_weight) / 2


def absolute_error(y, predicted, sample_weight=None):
    return np.average(np.abs(y - predicted), weights=sample_weight)


every_loss = pytest.mark.parametrize(
    ("model", "draw", "measure"),
    [
        (boosting(), two_classes, log_loss),
        (boosting(), noisy_classes, log_loss),
        (boosting_regressor(), counts, half_squared_error),
        (boosting_regressor(loss="absolute_error"), counts, absolute_error),
        (
            boosting_regressor(loss="quantile", quantile=0.8),
            counts,
            lambda *given, **weights: mean_pinball_loss(*given, **weights, alpha=0.8),
        ),
        (
            boosting_regressor(loss="poisson"),
            counts,
            lambda *given, **weights: mean_poisson_deviance(*given, **weights) / 2,
        ),
    ],
    ids=["binary", "classes", "squared", "absolute", "quantile", "poisson"],
)


def stages(model, X):
    return list(getattr(model, "staged_predict_proba", model.staged_predict)(X))


def out_of_bag(model):
    return model.oob_decision_function_ if hasattr(model, "classes_") else model.oob_prediction_


def uncorrected(model, y):
    """A fit ends by moving its baseline, to hold a total or a quantile. Curves do not show that."""
    if model.loss == "log_loss":
        return model
    learner = learner_of(model)
    start = learner.objective(learner.read(np.zeros((len(y), 1)), y, None, 1)).baseline
    return with_trees(model, trees_of(model), baseline=start)


@every_loss
def test_a_bag_ends_at_its_best_round_on_the_given_rows(model, draw, measure, rng):
    (X, y), weights = draw(400), rng.uniform(0, 2, 200)
    model = clone(model).set_params(n_bags=1, max_iter=500, learning_rate=0.4, n_iter_no_change=6)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:], sample_weight_val=weights)
    [train], [held], n = model.train_score_, model.validation_score_, model.n_iter_
    assert n == held.argmax() <= len(held) - 1 <= n + 6
    assert not hasattr(model, "oob_prediction_")
    assert not hasattr(model, "oob_decision_function_")
    assert {tree.n_node_samples[0] for tree in trees_of(model)} == {200}

    staged = stages(uncorrected(model, y[:200]), X)
    on_train = [measure(y[:200], outputs[:200]) for outputs in staged]
    on_held = [measure(y[200:], outputs[200:], sample_weight=weights) for outputs in staged]
    assert_allclose(-train[1 : n + 1], on_train, rtol=1e-4)
    assert_allclose(-held[1 : n + 1], on_held, rtol=1e-4)


@every_loss
def test_out_of_bag_predictions_are_those_of_the_best_round(model, draw, measure):
    X, y = draw(300)
    model = clone(model).set_params(cv=[(np.arange(200), np.arange(200, 290))], max_iter=200)
    held = model.fit(X, y).validation_score_[0]
    best, said = held.argmax(), out_of_bag(model)
    assert np.isnan(np.delete(said, np.s_[200:290], axis=0)).all()
    expected = stages(uncorrected(model, y), X[200:290])[best - 1]
    assert measure(y[200:290], expected) == pytest.approx(-held[best], rel=1e-4)
    if model.loss == "quantile":
        assert_allclose(said[200:290], model.predict(X[200:290]), rtol=1e-5)
        assert best == model.n_iter_
        return
    assert_allclose(said[200:290], expected, rtol=1e-5)
    # The rounds after the best one also train on the held-out rows.
    sizes = [tree.n_node_samples[0] for tree in trees_of(model)]
    assert sizes == [200] * best + [290] * (model.n_iter_ - best)
    assert best < model.n_iter_


def test_out_of_bag_predictions_follow_the_users_rows(rng):
    (X, y), weights = noisy_numbers(400), 1.0 * (rng.random(400) < 0.9)
    model = boosting_regressor(n_bags=4).fit(X, y, weights)
    assert_array_equal(np.isnan(model.oob_prediction_), weights == 0)
    score = r2_score(y[weights > 0], model.oob_prediction_[weights > 0])
    assert 0 < model.score(*noisy_numbers(3000, seed=1)) - score < 0.08


@pytest.mark.parametrize("n_bags", [4, 5, 10])
def test_the_bags_hold_out_each_row_once_and_each_class_evenly(n_bags):
    y = np.repeat([0, 1, 2, 3], [200, 40, 2, 1])
    given = {"n_bags": n_bags, "early_stopping": True, "validation_fraction": "auto"}
    folds = draw_bags(given, y, np.arange(243), False, 0, 4)
    assert_array_equal(np.sort(np.concatenate([held for _, held in folds])), np.arange(242))
    for train, held in folds:
        assert_array_equal(np.union1d(train, held), np.arange(243))
        assert_array_equal(np.bincount(y[held])[:2], [200 // n_bags, 40 // n_bags])
        assert len(np.unique(y[train])) == 4


def test_a_copy_of_a_row_does_not_vouch_for_it(rng):
    X, y = np.tile(rng.normal(size=(200, 3)), (3, 1)), np.tile(rng.normal(size=200), 3)
    assert r2_score(y, boosting_regressor(n_bags=4).fit(X, y).oob_prediction_) < 0.05


@pytest.mark.parametrize("cv", [None, GroupKFold(4)])
@pytest.mark.parametrize("name", [lambda n: n, lambda n: pd.Series(n).map("patient {}".format)])
def test_the_rows_of_a_group_are_held_out_together(cv, name, rng):
    groups = rng.permutation(600) % 100
    X = rng.normal(size=(100, 3))[groups] + 1e-3 * rng.normal(size=(600, 3))
    y, model = rng.normal(size=100)[groups], boosting_regressor(n_bags=4)
    assert r2_score(y, model.fit(X, y).oob_prediction_) > 0.5
    model.set_params(cv=cv).fit(X, y, groups=name(groups))
    assert r2_score(y, model.oob_prediction_) < 0.1


def test_a_time_series_trains_each_bag_on_the_past():
    X, y = noisy_numbers(400)
    model = boosting_regressor(cv=TimeSeriesSplit(3)).fit(X, y)
    firsts = np.cumsum(model.n_iter_per_bag_) - model.n_iter_per_bag_
    assert [trees_of(model)[n].n_node_samples[0] for n in firsts] == [100, 200, 300]
    assert_array_equal(np.isnan(model.oob_prediction_), np.arange(400) < 100)


def test_copies_of_a_row_stay_on_their_own_sides_of_a_split():
    X, y = (np.concatenate([array, array]) for array in noisy_numbers(100))
    model = boosting_regressor(cv=[(np.arange(100), np.arange(100, 200))]).fit(X, y)
    assert_array_equal(np.isnan(model.oob_prediction_), np.arange(200) < 100)


def test_splits_may_be_a_splitter_lists_or_masks():
    X, y = noisy_numbers(200)
    splits, model = list(KFold(3).split(X)), boosting_regressor(cv=KFold(3)).fit(X, y)
    masks = [[np.isin(np.arange(200), part) for part in split] for split in splits]
    for cv in (splits, masks, KFold(3).split(X)):
        assert_same_trees(boosting_regressor(cv=cv).fit(X, y), model)


ROWS, LABELS = diagonal(60)
GIVEN = {"X_val": ROWS, "y_val": LABELS}


@pytest.mark.parametrize(
    ("parameters", "given", "message"),
    [
        ({}, {"X_val": ROWS}, "given together"),
        ({}, {"sample_weight_val": LABELS}, "given together"),
        ({}, GIVEN | {"X_val": ROWS[:, :3]}, "X_val.*3 features"),
        ({}, GIVEN | {"y_val": LABELS[1:]}, "y_val.*59 labels"),
        ({}, GIVEN | {"y_val": LABELS + 1}, r"y_val.*labels \[2\]"),
        ({}, GIVEN | {"sample_weight_val": -LABELS}, "sample_weight_val.*negative"),
        ({"cv": KFold()}, GIVEN, "only one"),
        ({"early_stopping": False}, GIVEN, "early_stopping is False"),
        ({"early_stopping": np.False_, "cv": KFold()}, {}, "early_stopping is False"),
        ({}, {"groups": LABELS[1:]}, "groups has shape"),
        ({"early_stopping": True}, {"groups": 0 * LABELS}, "more rows or groups"),
        ({"cv": 5}, {}, "cv.*a splitter"),
        ({"cv": []}, {}, "no splits"),
        ({"cv": [([0, 1], [60])]}, {}, "Split 0 of cv is not"),
        ({"cv": [([0, 1], [2]), [0, 1, 2]]}, {}, "Split 1 of cv is not"),
        ({"cv": [([0, 1], [1, 2])]}, {}, "other rows to hold out"),
    ],
)
def test_bad_rows_to_stop_on(parameters, given, message):
    with pytest.raises(ValueError, match=message):
        boosting(**parameters).fit(ROWS, LABELS, **given)


def test_without_early_stopping_every_round_is_kept():
    model = boosting(early_stopping=False, max_iter=17).fit(*two_classes())
    assert model.n_iter_per_bag_.tolist() == [17, 17]
    assert list(map(len, model.train_score_ + model.validation_score_)) == [18, 18, 0, 0]
    assert not hasattr(model, "oob_decision_function_")


@every_loss
def test_the_last_stage_is_the_prediction(model, draw, measure):
    X, y = draw(200)
    model = clone(model).set_params(n_bags=3, max_iter=100, learning_rate=0.5).fit(X, y)
    staged = stages(model, X)
    assert len(staged) == model.n_iter_per_bag_.max() > model.n_iter_per_bag_.min()
    assert_allclose(staged[-1], outputs_of(model, X), rtol=1e-6)
    assert measure(y, staged[-1]) < measure(y, staged[0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_stage_is_the_model_of_that_many_rounds(n_classes):
    X, y = noisy_classes(200, n_classes=n_classes)
    y = np.array(list("abc"))[y]
    short, long = (boosting(early_stopping=False, max_iter=n).fit(X, y) for n in (4, 9))
    for method in ("decision_function", "predict_proba"):
        staged = list(getattr(long, f"staged_{method}")(-X))
        assert_allclose(staged[3], getattr(short, method)(-X), atol=1e-6)
    assert_array_equal(list(long.staged_predict(-X))[3], short.predict(-X))
    logs, scores = long.predict_log_proba(X), long.decision_function(X)
    assert_allclose(
        logs[:, 1] - logs[:, 0], scores if n_classes == 2 else scores[:, 1] - scores[:, 0]
    )


@every_loss
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_warm_start_gives_the_model_of_one_fit(model, draw, measure, early_stopping, tmp_path):
    X, y = draw(300)
    setting = {"early_stopping": early_stopping, "topology": "threshold", "max_depth": 2}
    whole = clone(model).set_params(max_iter=8, **setting).fit(X, y)
    ndftree.save(clone(whole).set_params(max_iter=3).fit(X, y), tmp_path / "start.ndf")
    warm = ndftree.load(tmp_path / "start.ndf")
    warm.set_params(warm_start=True, max_iter=8, random_state=None).fit(X, y)
    assert_allclose(outputs_of(warm, X), outputs_of(whole, X), rtol=1e-5)
    assert_allclose(warm.train_score_, whole.train_score_, rtol=1e-5)
    assert_allclose(warm.validation_score_, whole.validation_score_, rtol=1e-5)


def test_a_warm_start_keeps_the_trees_and_refuses_another_problem():
    X, y = noisy_numbers()
    model = boosting_regressor(warm_start=True, max_iter=5).fit(X, y)
    with pytest.raises(ValueError, match="warm_start"):
        clone(model).fit(X, y, X_val=X, y_val=y).fit(X, y, X_val=X[:99], y_val=y[:99])
    first, before = trees_of(model)[0], model.predict(X)
    for change, data in [
        ({}, (X[1:], y[1:])),
        ({}, (X, -y)),
        ({}, (X, y, 1 + (y > 0))),
        ({"n_bags": 3}, (X, y)),
        ({"loss": "absolute_error"}, (X, y)),
        ({"monotonic_cst": [1, 0, 0, 0]}, (X, y)),
        ({"max_iter": 4}, (X, y)),
    ]:
        good = model.get_params()
        with pytest.raises(ValueError, match="warm_start"):
            model.set_params(**change).fit(*data)
        assert_array_equal(model.set_params(**good).predict(X), before)
    assert trees_of(model.set_params(max_iter=9, learning_rate=0.1).fit(X, y))[0] is first
    assert model.n_iter_ == 9


def test_progress_counts_the_trees(capsys):
    boosting().fit(*diagonal())
    assert capsys.readouterr() == ("", "")
    boosting(verbose=1, early_stopping=False, max_iter=21).fit(*diagonal())
    printed = capsys.readouterr()
    assert not printed.out
    assert "Boosting: 42 trees" in printed.err


def test_a_large_table_gets_fewer_bags_of_deeper_trees(rng):
    X = rng.normal(size=(200_000, 3))
    y = np.sin(3 * X).prod(axis=1)
    model = ndftree.NeuralDecisionBoostingRegressor(max_iter=2, random_state=0)
    for start, depths in (140_000, [6, 5, 9, 7]), (0, [10, 10]):
        model.fit(X[start:], y[start:])
        assert [tree.max_depth for tree in trees_of(model)[::2]] == depths
