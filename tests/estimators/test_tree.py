"""The tree's structure, and the parameters that limit it."""

import copy
import pickle

import numpy as np
import pytest
import reference
from helpers import both_models, diagonal, encoder_of, noisy_classes, tree, trees_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.tree import DecisionTreeClassifier

from ndftree._core._tree import Tree
from ndftree._input import as_table


@given(
    st.integers(0, 2**31),
    st.integers(2, 400),
    st.sampled_from(["auto", "threshold", "perceptron", "mlp", "mlpc"]),
    st.sampled_from([None, 20]),
    st.booleans(),
)
def test_node_statistics_are_those_of_the_rows_that_arrive(seed, n, topology, cap, has_missing):
    rng = np.random.default_rng(seed)
    X, y = noisy_classes(n, seed=seed)
    X[rng.random(X.shape) < 0.1 * has_missing] = np.nan
    w = rng.uniform(0.1, 3, n)
    model = tree(topology=topology, max_node_samples=cap, min_samples_leaf=2, leaf_smoothing=0)
    grown = model.fit(X, y, w).tree_

    passes = model.decision_path(X).toarray()
    totals = passes.T * (w / w.mean()) @ (y[:, None] == model.classes_)
    assert_array_equal(grown.n_node_samples, passes.sum(axis=0))
    assert_allclose(grown.weighted_n_node_samples, totals.sum(axis=1), rtol=1e-6)
    assert_allclose(grown.value[:, 0], totals / totals.sum(axis=1, keepdims=True), atol=1e-6)
    assert_allclose(grown.impurity, entropy(totals, base=2, axis=1), atol=1e-6)
    assert_allclose(model.predict_proba(X), grown.value[model.apply(X), 0])
    assert model.get_depth() == passes.sum(axis=1).max() - 1
    assert model.get_n_leaves() == len(set(model.apply(X))) == (grown.node_count + 1) // 2
    assert grown.n_node_samples.min() >= 2


@pytest.mark.parametrize("topology", ["auto", "mlpc"])
def test_routing_matches_a_plain_walk(instruction_set, topology, rng):
    X, y = noisy_classes(6000)
    X[rng.random(X.shape) < 0.05] = np.nan
    model = tree(topology=topology, weight_price=0.1).fit(X[:1000], y[:1000])
    features = encoder_of(model).encode(as_table(X), 1).values
    assert set(model.tree_._arrays["kinds"]) == {0, 1, 2, 3}
    assert np.mean(model.apply(X) != reference.find_leaves(model.tree_, features)) < 1e-3


@pytest.mark.parametrize(
    "limit",
    [
        {},
        {"max_depth": 2},
        {"max_leaf_nodes": 5},
        {"min_samples_leaf": 40},
        {"min_samples_leaf": 0.1},
        {"min_samples_split": 150},
        {"min_weight_fraction_leaf": 0.12},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
        {"ccp_alpha": 0.05},
    ],
    ids=str,
)
def test_limits_mean_what_they_do_in_scikit_learn(limit, rng):
    # With three values to a column, histograms see every threshold.
    X = rng.integers(3, size=(800, 4))
    y = np.digitize(X @ [3, 2, 1, 0.5] + rng.normal(size=800), [4, 8])
    w = rng.uniform(0.5, 2, 800)
    ours = tree(topology="threshold", leaf_smoothing=0, **limit).fit(X, y, w)
    theirs = DecisionTreeClassifier(criterion="entropy", random_state=0, **limit).fit(X, y, w)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    if limit:
        assert ours.get_n_leaves() == theirs.get_n_leaves()
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("cap", [None, 30])
def test_limits_bind_networks_too(cap, rng):
    (X, y), w = noisy_classes(), rng.exponential(size=600)

    def fit(**limit):
        return tree(weight_price=None, max_node_samples=cap, **limit).fit(X, y, w).tree_

    assert fit(max_depth=3).max_depth == 3
    assert fit(max_leaf_nodes=9).n_leaves == 9
    assert fit(min_samples_leaf=25).n_node_samples.min() >= 25
    assert fit(min_weight_fraction_leaf=0.05).weighted_n_node_samples.min() >= 30 - 1e-3
    grown = fit(min_samples_split=80)
    assert grown.n_node_samples[grown.children_left >= 0].min() >= 80
    assert fit(ccp_alpha=10.0).node_count == 1


def test_leaves_are_smoothed_towards_their_parents():
    X, y = noisy_classes()
    model = tree(leaf_smoothing=5.0, min_samples_leaf=5).fit(X, y)
    grown = model.tree_
    counts = grown.value[:, 0] * grown.weighted_n_node_samples[:, None]
    expected = grown.value[:, 0].copy()
    for node in np.flatnonzero(grown.children_left >= 0):
        for child in (grown.children_left[node], grown.children_right[node]):
            expected[child] = (counts[child] + 5 * expected[node]) / (counts[child].sum() + 5)
    assert_allclose(model.predict_proba(X), expected[model.apply(X)], atol=3 / 256)


@both_models
def test_importances_find_the_useful_columns(make):
    importances = make().fit(*diagonal(1000)).feature_importances_
    assert_allclose(importances.sum(), 1)
    assert importances[:2].min() > 5 * importances[2:].max()


def test_a_tree_2400_levels_deep():
    # Each row is a class of its own, and has a column of its own: only one can be split off.
    X, y = np.eye(2401, dtype=np.float32), np.arange(2401)
    model = tree(topology="threshold", max_features=1, max_node_samples=None).fit(X, y)
    assert model.get_depth() == 2400
    for same in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(same.predict(X), y)
    assert model.decision_path(X).sum(axis=1).max() == 2401
    assert "NeuralDecisionTreeClassifier" in repr(model)


@both_models
def test_pickles_predict_the_same(make):
    X, y = noisy_classes()
    model = make(leaf_smoothing=1.0).fit(X[:400], y[:400])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kinds", 0),
        ("kinds", 9),
        ("threshold_inputs", 8),
        ("threshold_inputs", -1),
        ("thresholds", np.nan),
        ("network_widths", 2**30),
        ("network_inputs", 8),
        ("network_weights", np.inf),
        ("leaf_sizes", 0),
        ("leaf_classes", 4),
        ("leaf_weights", 0),
    ],
)
def test_damaged_arrays_are_refused(name, value):
    (grown,) = trees_of(tree(weight_price=0.2).fit(*noisy_classes()))
    arrays = {key: array.copy() for key, array in grown._arrays.items()}
    with pytest.raises(ValueError, match="damaged"):
        Tree(8, 4, arrays | {name: arrays[name][:-1]})
    arrays[name][0] = value
    with pytest.raises(ValueError, match="damaged"):
        Tree(8, 4, arrays)
