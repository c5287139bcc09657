"""A forest's trees: how to reach them, the rows that they drew, and the leaves that rows share."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import diagonal, forest, forest_regressor, member_of, noisy_classes, noisy_numbers
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score

both_forests = pytest.mark.parametrize("make", [forest, forest_regressor])


@both_forests
def test_a_forest_is_a_sequence_of_its_trees(make):
    model = make(3)
    assert model
    for use in (len, list, lambda members: members[0]):
        with pytest.raises(NotFittedError):
            use(model)
    assert len(model.fit(*diagonal())) == 3
    assert list(model) == model.estimators_ == [*model[:2], model[-1]]


@both_forests
def test_a_bare_tree_reads_what_its_forest_reads(make):
    X, y = diagonal()
    frame = pd.DataFrame({"far": 1e9 + X[:, 0], "town": np.where(X[:, 1] > 0, "a", "b")})
    model = make(3).fit(frame, y)
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        leaves = np.transpose([member.tree_.apply(frame) for member in fitted])
        assert_array_equal(leaves, model.apply(frame))
    assert_array_equal(model[0].tree_.apply(frame[["town", "far"]]), leaves[:, 0])
    with pytest.raises(ValueError, match=r"column|feature"):
        model[0].tree_.apply(frame.rename(columns={"far": "near"}))


@both_forests
@pytest.mark.parametrize(
    "setting",
    [{}, {"bootstrap": True}, {"bootstrap": False}, {"bootstrap": False, "max_samples": 50}],
    ids=str,
)
def test_the_drawn_rows_are_those_that_the_leaves_counted(make, setting):
    (X, y), is_kept = noisy_classes(200), np.arange(200) % 5 > 0
    model = make(3, **setting).fit(X, y, 1.0 * is_kept)
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        for member, rows in zip(fitted, fitted.estimators_samples_, strict=True):
            nodes, passed = member.tree_, member.decision_path(X).toarray()
            shares = nodes.weighted_n_node_samples / nodes.weighted_n_node_samples[0]
            assert is_kept[rows].all()
            assert_allclose(passed[rows].mean(axis=0), shares, rtol=1e-6)
            assert_array_equal(passed[np.unique(rows)].sum(axis=0), nodes.n_node_samples)


@both_forests
def test_warm_start_keeps_each_trees_own_rows(make):
    model = make(2, warm_start=True, max_samples=30).fit(*diagonal(100))
    before = model.estimators_samples_
    after = model.set_params(n_estimators=3, max_samples=70).fit(*diagonal(300)).estimators_samples_
    assert_array_equal(after[:2], before)
    assert (len(after[2]), after[2].max() >= 100) == (70, True)


@pytest.mark.parametrize(("max_samples", "each"), [(None, 10), (90, 30), (0.5, 35)])
def test_a_balanced_bootstrap_draws_equally_from_each_class(max_samples, each, rng):
    y = rng.permutation(np.repeat([0, 1, 2], [150, 10, 50]))
    model = forest(3, bootstrap="balanced", max_samples=max_samples).fit(diagonal(210)[0], y)
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        assert np.bincount(y[rows]).tolist() == [each] * 3
        assert_allclose(member.tree_.value[0], 1 / 3, rtol=1e-6)


def test_a_balanced_bootstrap_finds_a_rare_class(rng):
    y = rng.random(6000) < 0.03
    X = rng.normal(y[:, None], size=(6000, 3))
    plain, balanced = (
        forest(bootstrap=bootstrap).fit(X[:2000], y[:2000]) for bootstrap in (True, "balanced")
    )
    scores = [
        balanced_accuracy_score(y[2000:], fitted.predict(X[2000:])) for fitted in (plain, balanced)
    ]
    assert scores[1] > scores[0] + 0.1


@both_forests
def test_proximities_are_the_shares_of_trees_with_a_common_leaf(make):
    X, y = noisy_classes(100)
    model = make(7, min_samples_leaf=4).fit(X, y)
    leaves = model.apply(X)
    expected = (leaves[:, None] == leaves).mean(axis=2)
    assert_array_equal(model.proximities(X).toarray(), expected)
    assert_array_equal(model.proximities(X[:3], X[10:]).toarray(), expected[:3, 10:])


def warm_forest():
    model = forest_regressor(12, warm_start=True, oob_score=True, max_samples=0.3)
    return model.fit(*noisy_numbers())


def test_a_warm_start_keeps_the_estimators_and_takes_copies_of_them():
    (X, y), plain, copied = noisy_numbers(), warm_forest(), warm_forest()
    first, copied.estimators_ = plain[0], copy.deepcopy(copied.estimators_)
    for model in (plain, copied):
        model.set_params(n_estimators=14).fit(X, y)
    assert plain[0] is first
    assert copied.oob_score_ == plain.oob_score_
    assert_array_equal(copied.predict_quantiles(X, 0.9), plain.predict_quantiles(X, 0.9))


def test_a_warm_start_regrows_an_emptied_forest():
    (X, y), model = noisy_numbers(), warm_forest()
    expected, model.estimators_ = model.predict(X), []
    assert_array_equal(model.fit(X, y).predict(X), expected)


def test_a_cut_forest_is_rebuilt_once_and_regains_its_quantiles_with_its_trees():
    (X, _), model = noisy_numbers(), warm_forest()
    expected, every = model.predict_quantiles(X, 0.9), model.estimators_
    model.estimators_ = every[:3]
    assert member_of(model) is member_of(model)
    assert_allclose(model.predict(X), np.mean([tree.predict(X) for tree in every[:3]], axis=0))
    model.estimators_ = every
    assert_array_equal(model.predict_quantiles(X, 0.9), expected)
