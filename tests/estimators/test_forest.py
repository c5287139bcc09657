"""What a forest adds to its trees."""

import pickle

import numpy as np
import pytest
from helpers import assert_same_trees, diagonal, forest, noisy_classes, tree, trees_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

from ndftree import show_versions
from ndftree._core._source import DenseSource
from ndftree._core.grow._likelihood import Likelihood
from ndftree._fit._grown._growth import GrowthJob, core_settings
from ndftree._fit._grown._sampling import Sampler, sort_samples


def test_the_forest_is_the_mean_of_trees_that_take_raw_input():
    X, y = noisy_classes()
    X = 1e4 + 100 * X
    model = forest(5, probability_power=1).fit(X[:400], y[:400])
    each = [estimator.predict_proba(X) for estimator in model.estimators_]
    assert_allclose(model.predict_proba(X), np.mean(each, axis=0))
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert_array_equal(model.apply(X).T, [estimator.apply(X) for estimator in model.estimators_])
    paths, starts = model.decision_path(X)
    for t, estimator in enumerate(model.estimators_):
        assert (paths[:, starts[t] : starts[t + 1]] != estimator.decision_path(X)).nnz == 0


@pytest.mark.parametrize("n_estimators", [1, 2, 3, 10, 33])
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("smoothing", [0, 3])
def test_predict_is_the_argmax_though_it_skips_trees(n_estimators, n_classes, smoothing):
    X, y = noisy_classes(4000, 4, n_classes)
    model = forest(n_estimators, leaf_smoothing=smoothing).fit(X[:300], y[:300])
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_it_beats_a_random_forest_on_digits_with_smaller_trees():
    X, y = load_digits(return_X_y=True)
    ours = forest(64).fit(X[:1000], y[:1000])
    theirs = RandomForestClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert ours.score(X[1000:], y[1000:]) > theirs.score(X[1000:], y[1000:])
    assert (
        sum(t.node_count for t in trees_of(ours)) < sum(t.node_count for t in trees_of(theirs)) / 2
    )


@pytest.mark.parametrize(
    ("setting", "least", "most"),
    [
        ({}, 360, 600),
        ({"bootstrap": False}, 600, 600),
        ({"bootstrap": True}, 340, 420),
        ({"max_samples": 0.5}, 210, 260),
        ({"max_samples": 100, "bootstrap": False}, 100, 100),
    ],
)
def test_distinct_rows_in_each_tree(setting, least, most):
    counts = [t.n_node_samples[0] for t in trees_of(forest(**setting).fit(*noisy_classes()))]
    assert least <= min(counts) <= max(counts) <= most


def test_out_of_bag_votes_come_from_the_trees_that_missed_the_row(rng):
    # With a class for each row, a tree's root shows which rows it drew.
    X, y = rng.normal(size=(40, 3)), np.arange(40)
    model = forest(30, oob_score=True, probability_power=1).fit(X, y)
    left_out = np.array([t.value[0, 0] == 0 for t in trees_of(model)])[..., None]
    votes = np.array([estimator.predict_proba(X) for estimator in model.estimators_])
    assert_allclose(model.oob_decision_function_, (votes * left_out).sum(0) / left_out.sum(0))
    assert model.oob_score_ == 0


def test_out_of_bag_score_estimates_the_test_score():
    X, y = noisy_classes(3000)
    weights = np.arange(1500) % 10 > 0
    model = forest(40, oob_score=balanced_accuracy_score).fit(X[:1500], y[:1500], weights)
    assert model.oob_decision_function_.shape == (1500, 4)
    assert abs(model.oob_score_ - balanced_accuracy_score(y[1500:], model.predict(X[1500:]))) < 0.04
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


def test_too_few_trees_for_out_of_bag_scores():
    with pytest.warns(UserWarning, match="in every tree's sample"):
        model = forest(2, oob_score=True).fit(*diagonal())
    assert model.oob_score_ > 0.8


@pytest.mark.parametrize("setting", [{}, {"oob_score": True}])
def test_warm_start_gives_the_forest_of_one_fit(setting):
    X, y = noisy_classes(200)
    model = forest(30, warm_start=True, **setting).fit(X, y).set_params(n_estimators=40).fit(X, y)
    whole = forest(40, **setting).fit(X, y)
    assert_same_trees(model, whole)
    assert getattr(model, "oob_score_", None) == getattr(whole, "oob_score_", None)


def test_warm_start_keeps_the_encoding_and_the_classes():
    X, y = noisy_classes()
    model = forest(3, warm_start=True).fit(X, y)
    before = model.apply(X)
    model.set_params(n_estimators=6).fit(X[y > 0] * 50 + 7, y[y > 0])
    assert_array_equal(model.apply(X)[:, :3], before)
    assert model.estimators_[-1].score(X[y > 0] * 50 + 7, y[y > 0]) > 0.9
    with pytest.raises(ValueError, match=r"labels \[4\]"):
        model.set_params(n_estimators=9).fit(X, y + 1)
    with pytest.raises(ValueError, match="keeps the 6 trees"):
        model.set_params(n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="which rows each tree left out"):
        model.set_params(n_estimators=9, oob_score=True).fit(X, y)
    with pytest.warns(UserWarning, match="adds no trees"):
        model.set_params(n_estimators=6, oob_score=False).fit(X, y)


@pytest.mark.parametrize("setting", [{}, {"bootstrap": True}])
def test_balanced_subsample_balances_every_tree(setting):
    X, _ = diagonal()
    model = forest(class_weight="balanced_subsample", **setting).fit(X, X[:, 0] > 1)
    assert_allclose([t.value[0, 0] for t in trees_of(model)], 0.5, atol=1e-6)


@pytest.mark.parametrize(
    ("max_features", "count"),
    [("auto", 12), ("sqrt", 6), ("log2", 5), (0.5, 18), (7, 7), (None, 36)],
)
def test_max_features_bounds_a_networks_inputs(max_features, count):
    model = forest(4, max_features=max_features, weight_price=None, l1=0).fit(
        *noisy_classes(300, 36)
    )
    assert model.estimators_[0].max_features_ == count
    assert max(t._arrays["network_widths"][:, 0].max() for t in trees_of(model)) == count


def test_leaves_are_smoothed_only_where_labels_are_noisy(rng):
    X = rng.normal(size=(12_000, 3))
    clean = X[:, 0] > 0.5
    y = clean ^ (rng.random(12_000) < 0.25)
    assert forest().fit(X[:6000], clean[:6000]).estimators_[0].leaf_smoothing <= 1
    chosen, plain = (forest(leaf_smoothing=s).fit(X[:6000], y[:6000]) for s in ("auto", 0))
    assert chosen.estimators_[0].leaf_smoothing >= 8
    assert chosen.score(X[6000:], y[6000:]) > plain.score(X[6000:], y[6000:]) + 0.01


def test_weights_cost_more_where_most_columns_are_noise(rng):
    X, y = noisy_classes(800, 100)
    diluted = np.hstack([X[:, :4], rng.normal(size=(800, 96))])
    useful, noisy = (forest(1).fit(table, y).estimators_[0] for table in (X, diluted))
    assert (useful.weight_price, useful.max_features_) == ((0.05, 1), 20)
    assert (noisy.weight_price, noisy.max_features_) == ((1, 3), 30)


def test_a_growth_job_gives_the_same_trees_after_pickling():
    X, y = noisy_classes()
    settings = core_settings(tree(max_features=4, weight_price=0.2).get_params(), 600)
    sampler = Sampler(sort_samples(y, np.ones(600)), 300, True)
    job = GrowthJob(settings, DenseSource(X.astype(np.float32), False), Likelihood(4), sampler)
    there = pickle.loads(pickle.dumps(job)).grow([7], 1)
    assert pickle.dumps(job.grow([5, 6, 7], 2)[2]) == pickle.dumps(there[0])


def test_trees_of_another_forest_are_used_only_if_they_read_the_same_features():
    X, y = noisy_classes()
    model, same, other = (forest(2, random_state=s).fit(X * k, y) for s, k in enumerate([1, 1, 9]))
    expected = (model.predict_proba(-X) + same.predict_proba(-X)) / 2
    model.estimators_ += pickle.loads(pickle.dumps(same)).estimators_
    assert_allclose(model.predict_proba(-X), expected)
    model.estimators_ += other.estimators_
    with pytest.raises(ValueError, match="encoded for other data"):
        model.predict(X)


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    forest().fit(*diagonal())
    assert capsys.readouterr() == ("", "")
    forest(verbose=1).fit(*diagonal())
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err


def test_show_versions(capsys):
    show_versions()
    out = capsys.readouterr().out
    assert np.__version__ in out
    assert "baseline" in out


def noisy_halves(rng, n):
    X = rng.normal(size=(n, 5))
    return X, np.where(rng.random(n) < 0.3, X[:, 0] < 0, X[:, 0] > 0).astype(int)


def test_automatic_smoothing_suits_the_rows_that_a_tree_draws(rng):
    X, y = noisy_halves(rng, 4000)
    assert forest(8, max_samples=0.05).fit(X, y).score(X, X[:, 0] > 0) > 0.9


def test_automatic_smoothing_keeps_a_rare_class(rng):
    X, y = noisy_halves(rng, 4000)
    X[:24, 1:3], y[:24] = rng.uniform(-0.05, 0.05, (24, 2)), 2
    new = rng.normal(size=(200, 5))
    new[:, 1:3] = rng.uniform(-0.04, 0.04, (200, 2))
    smoothed, plain = (
        np.mean(forest(16, leaf_smoothing=smoothing).fit(X, y).predict(new) == 2)
        for smoothing in ("auto", 0)
    )
    assert smoothed > 0.7 * plain > 0.3
