"""The power on a forest's probabilities."""

import pickle
from itertools import permutations

import numpy as np
import pytest
from helpers import (
    assert_same_trees,
    diagonal,
    features_of,
    forest,
    noisy_classes,
    original_of,
    separable,
    trees_of,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import ndftree
from ndftree._base import with_model
from ndftree._compression._grown._compressor import _assemble
from ndftree._fit._grown._calibration import Votes
from ndftree._fit._grown._sampling import sort_samples
from ndftree._model._links import sharpen


def quick(n_estimators=24, **parameters):
    return forest(n_estimators, topology="threshold", **parameters)


def raised(probabilities, power):
    return probabilities**power / (probabilities**power).sum(axis=1, keepdims=True)


def loss(model, X, y):
    return log_loss(y, raised(model.predict_proba(X).clip(1e-4), 1))


held_out_rows = pytest.mark.parametrize(
    "drawing",
    [{}, {"bootstrap": True}, {"bootstrap": False, "max_samples": 0.7}, {"bootstrap": "balanced"}],
    ids=["pilots", "bootstrap", "subsample", "balanced"],
)


@held_out_rows
def test_well_separated_classes_get_better_probabilities_from_the_same_trees(drawing):
    (X, y), new = separable(), separable(seed=1)
    model, plain = quick(**drawing).fit(X, y), quick(probability_power=1, **drawing).fit(X, y)
    assert_same_trees(model, plain)
    assert loss(model, *new) < 0.85 * loss(plain, *new)
    assert_array_equal(model.predict(new[0]), plain.predict(new[0]))
    assert_array_equal(model.predict(new[0]), model.predict_proba(new[0]).argmax(axis=1))


@held_out_rows
def test_noisy_classes_keep_the_mean_of_the_trees(drawing):
    X, y = noisy_classes(800, n_features=2)
    model = quick(**drawing).fit(X, y)
    assert model.probability_power_ == 1
    means = np.mean([member.predict_proba(X) for member in model], 0)
    # As if one more row had shown every class alike.
    assert_allclose(model.predict_proba(X), (800 * means + 1 / 4) / 801)


@pytest.mark.parametrize(
    "balancing",
    [{"bootstrap": "balanced"}, {"class_weight": "balanced_subsample"}],
)
def test_a_balance_is_not_mistaken_for_doubt(balancing):
    """Counted row by row, the common class would be right far more often than the trees say."""
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.05
    X = (y & (rng.random(3000) < 0.5))[:, None]  # half of the rare class stands out
    assert quick(bootstrap=True).set_params(**balancing).fit(X, y).probability_power_ == 1


@held_out_rows
def test_copies_of_noisy_rows_do_not_vouch_for_each_other(drawing):
    X, y = noisy_classes(400, n_features=2)
    assert quick(**drawing).fit(np.r_[X, X], np.r_[y, y]).probability_power_ == 1


@pytest.mark.parametrize("power", [np.nextafter(1, 2), 1.25, 2, 8])
def test_the_least_lead_is_kept(power):
    rows = np.random.default_rng(0).uniform([0.3, 0, 0], [0.4, 0, 0.3], (2000, 3))
    rows[:, 1] = np.nextafter(rows[:, 0], 1)
    assert_array_equal(sharpen(rows, power).argmax(axis=1), 1)


@held_out_rows
def test_the_power_does_not_depend_on_the_threads(drawing):
    X, y = separable()
    one, three = (quick(n_jobs=n_jobs, **drawing).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_without_held_out_rows_the_power_is_1():
    X, y = separable()
    assert quick(leaf_smoothing=0).fit(X, y).probability_power_ == 1
    assert quick(1, bootstrap=True).fit(X, y).probability_power_ == 1


def test_votes_are_means_over_trees_and_over_pairs_of_them():
    X, y = noisy_classes(60)
    model, rng = quick(4, leaf_smoothing=2.0).fit(X, y), np.random.default_rng(0)
    samples, is_held = sort_samples(y, rng.random(60)), rng.random((4, 60)) < 0.6
    source = features_of(model, X)
    votes = Votes.of(trees_of(model), [source] * 4, samples, map(np.flatnonzero, is_held), 1)
    said, expected = np.array([member.predict_proba(X) for member in model]), []
    for (row, label, weight), judges in zip(
        samples[["row", "label", "weight"]], is_held.T, strict=True
    ):
        if len(judged := said[judges, row]) > 1:
            products = np.mean([a @ b for a, b in permutations(judged, 2)])
            expected.append(
                [weight, judged[:, label].mean(), np.mean([a @ a for a in judged]), products]
            )
    assert_allclose(np.c_[votes.weights, votes.right, votes.squares, votes.products], expected)


@pytest.mark.parametrize("power", [1.25, 2, np.float32(2.7), 8])
def test_a_given_power_applies_to_every_probability(power):
    X, y = noisy_classes(100)
    model, plain = (
        quick(4, oob_score=True, probability_power=exponent, leaf_smoothing=1.0)
        for exponent in (power, 1)
    )
    with pytest.warns(UserWarning, match="in every tree's sample"):
        model.fit(X, y), plain.fit(X, y)
    assert model.oob_score_ == plain.oob_score_
    assert_allclose(model.predict_proba(X), raised(plain.predict_proba(X), power), rtol=1e-12)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert_allclose(model.oob_decision_function_, raised(plain.oob_decision_function_, power))


def test_a_monotonic_constraint_holds():
    X, y = diagonal()
    model = forest(monotonic_cst=[1, 0, 0, 0], probability_power=2.75).fit(X, y)
    rows = np.repeat(X[:20], 50, axis=0)
    rows[:, 0] = np.tile(np.linspace(-3, 3, 50), 20)
    assert np.diff(model.predict_proba(rows)[:, 1].reshape(20, 50)).min() > -1e-15


@held_out_rows
def test_a_warm_start_ends_with_the_power_of_one_fit(drawing):
    X, y = separable()
    model = quick(2, warm_start=True, **drawing).fit(X, y)
    first, whole = model.probability_power_, quick(**drawing).fit(X, y)
    model.set_params(n_estimators=24).fit(X, y)
    assert first < model.probability_power_ == whole.probability_power_


def test_trees_that_may_have_seen_a_row_do_not_judge_it():
    X, y = separable()
    model = quick(bootstrap=True, warm_start=True).fit(X, y)
    assert model.set_params(n_estimators=25).fit(X[::-1], y[::-1]).probability_power_ == 1


def test_files_and_pickles_keep_the_power(tmp_path):
    X, y = separable()
    model = quick(oob_score=True).fit(X, y)
    ndftree.save(model, tmp_path / "model.ndf")
    for loaded in (ndftree.load(tmp_path / "model.ndf"), pickle.loads(pickle.dumps(model))):
        assert (loaded.probability_power, loaded.probability_power_ > 1) == ("auto", True)
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert_array_equal(loaded.oob_decision_function_, model.oob_decision_function_)


@pytest.mark.parametrize("power", [0.0, np.nan, 1e300, "2"])
def test_a_damaged_power_is_refused(power):
    model = quick(1).fit(*diagonal())
    state = model.__getstate__()
    state["fitted"]["link"]["power"] = power
    with pytest.raises(ValueError, match=r"its (probability_)?power"):
        model.__setstate__(state)


def test_other_trees_lose_the_power():
    X, y = noisy_classes(100)
    model = quick(4, probability_power=3).fit(X, y)
    other = with_model(model, _assemble(original_of(model, X, y), trees_of(model)[:2]))
    assert (model.probability_power, other.probability_power) == (3, 1)
    mean = np.mean([tree.predict_proba(X) for tree in model[:2]], axis=0)
    assert_allclose(other.predict_proba(X), mean + (1 / 4 - mean) / 101)


@pytest.mark.parametrize("power", [0.5, 9, np.nan, True, None, "on"])
def test_a_bad_power_is_refused(power):
    with pytest.raises(
        ValueError, match="probability_power must be 'auto' or a number from 1 to 8"
    ):
        quick(probability_power=power).fit(*diagonal())


def test_several_outputs_have_no_power():
    X, y = separable(600)
    assert quick(4, bootstrap=True).fit(X, np.c_[y, y % 2]).probability_power_ == 1
    with pytest.raises(ValueError, match="needs y to have one output"):
        quick(probability_power=2).fit(X, np.c_[y, y % 2])
