"""The mathematics of a split, and the paper's settings."""

import numpy as np
import pytest
import reference
from helpers import compiled_parts, diagonal, noisy_classes, tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mutual_info_score

from ndftree._core._source import DenseSource
from ndftree._fit._grown._growth import core_settings
from ndftree._fit._grown._sampling import sort_samples

Block = compiled_parts().Block
seeds = st.integers(0, 2**32 - 1)
SHAPES = [[5, 1], [5, 3, 1], [5, 4, 3, 1], [5, 3, 4, 2, 1]]


class Node:
    """Correlated inputs and three classes, sorted by class."""

    def __init__(self, seed, widths, n=300):
        self.rng = rng = np.random.default_rng(seed)
        X, y = noisy_classes(n, widths[0], 3, seed)
        X = X @ (np.eye(widths[0]) + 0.2 * rng.normal(size=(widths[0], widths[0])))
        self.X, self.y = X[np.argsort(y)].astype(np.float32), np.sort(y)
        w = rng.uniform(0.5, 2, n)
        self.w, self.widths = w / w.mean(), widths
        self.weights = rng.normal(size=reference.count_weights(widths)).astype(np.float32) / 2
        self.source = DenseSource(self.X, False)
        self.block = Block(self.source, sort_samples(self.y, self.w))

    def output(self, weights, X=None):
        return reference.activations(self.widths, weights, self.X if X is None else X)[-1][:, 0]

    def train(self, **parameters):
        model = tree(max_features=self.widths[0], weight_price=None, **parameters)
        settings = core_settings(model.get_params(), 300)
        return self.block.train(settings, self.source, self.widths, self.weights)


@pytest.mark.parametrize("widths", SHAPES)
def test_gradient_matches_finite_differences(instruction_set, widths):
    node = Node(0, widths)
    left, right = node.rng.dirichlet(np.ones(3), 2)

    def likelihood(weights):
        return reference.log_likelihood(node.output(weights), node.y, node.w, left, right)

    steps = 1e-6 * np.eye(len(node.weights))
    slopes = [(likelihood(node.weights + h) - likelihood(node.weights - h)) / 2e-6 for h in steps]
    assert_allclose(node.block.gradient(widths, node.weights, left, right)[1], slopes, atol=1e-3)


@given(seeds, st.sampled_from(SHAPES))
def test_posterior_update_never_lowers_the_likelihood(seed, widths):
    node = Node(seed, widths)
    f, posteriors = node.output(node.weights), node.rng.dirichlet(np.ones(3), 2)
    likelihoods = []
    for _ in range(20):
        likelihoods.append(reference.log_likelihood(f, node.y, node.w, *posteriors))
        left_mass = node.block.gradient(widths, node.weights, *posteriors)[2]
        posteriors = node.block.posteriors(left_mass)
    assert np.diff(likelihoods).min() > -1e-4
    assert likelihoods[-1] > likelihoods[0]


@given(seeds)
def test_hard_routing_ranks_splits_as_information_gain_does(seed):
    X, y = noisy_classes(200, 6, 3, seed)
    X, y, w = X[np.argsort(y)], np.sort(y), np.ones(200)
    block = Block(DenseSource(X.astype(np.float32), False), sort_samples(y, w))
    for goes_left in (np.median(X, axis=0) > X).T:
        uniform = np.full(3, 1 / 3)
        best = reference.update_posteriors(goes_left * 1.0, y, w, uniform, uniform)
        quality = reference.log_likelihood(goes_left * 1.0, y, w, *best)
        assert_allclose(-block.hard_cost(goes_left.astype(np.uint8)), quality)
        gain = (quality + reference.entropy_cost(y, w)) / 200
        assert_allclose(gain, mutual_info_score(y, goes_left), atol=1e-12)


def test_symmetric_whitening_is_the_inverse_root_of_the_correlations(instruction_set):
    node = Node(0, [7, 1])
    covariance = np.cov(node.X.T, aweights=node.w, bias=True)
    spreads = np.sqrt(np.diag(covariance))
    correlations = 0.999 * covariance / np.outer(spreads, spreads) + 0.001 * np.eye(7)
    values, vectors = np.linalg.eigh(correlations)
    standardized = (node.X - np.average(node.X, axis=0, weights=node.w)) / spreads
    expected = standardized @ vectors / np.sqrt(values) @ vectors.T
    assert_allclose(node.train(whiten="symmetric")[0], expected, atol=2e-3)
    assert_allclose(node.train(whiten="diagonal")[0], standardized, atol=1e-5)


def test_default_whitening_nearly_decorrelates_many_rows(instruction_set):
    node = Node(0, [5, 1], n=20_000)
    assert_allclose(np.cov(node.train()[0].T, aweights=node.w), np.eye(5), atol=0.03)


@pytest.mark.parametrize("widths", SHAPES[1:])
def test_training_follows_the_reference(instruction_set, widths):
    node = Node(1, widths)
    node.weights *= 4  # or the deepest network's gradient is mere rounding
    whitened, trained, *_ = node.train(n_steps=6, l1=1e-4)
    expected = reference.train(widths, node.weights * 1.0, whitened, node.y, node.w, 1e-4, 6, 0.2)
    assert_allclose(trained, expected, atol=1e-4)


@given(seeds, st.sampled_from(SHAPES), st.sampled_from(["auto", "symmetric", "diagonal"]))
def test_the_finished_network_on_raw_inputs_is_the_trained_one(seed, widths, whiten):
    node = Node(seed, widths)
    whitened, trained, inputs, kept_widths, folded = node.train(whiten=whiten, l1=0.5)
    expected = reference.logits(widths, trained, whitened)
    if len(inputs):
        assert_allclose(
            reference.logits(kept_widths, folded, node.X[:, inputs]), expected, atol=1e-3
        )
    else:
        assert np.ptp(expected) < 1e-9


def test_l1_gives_exact_zeros_on_noise_columns(rng):
    X, y = diagonal(1000)
    X = np.hstack([X, rng.normal(size=(1000, 12))])
    settings = {"topology": "perceptron", "whiten": "diagonal", "max_depth": 1, "n_steps": 60}
    dense, lean = (tree(l1=l1, weight_price=None, **settings).fit(X, y) for l1 in (0, 15))
    assert len(dense.tree_._arrays["network_inputs"]) == 16
    assert_array_equal(np.sort(lean.tree_._arrays["network_inputs"]), [0, 1])
    assert lean.score(X, y) > 0.97


def layers_and_classes(model):
    """For each network: its number of layers, and of classes present."""
    arrays = model.tree_._arrays
    present = np.count_nonzero(model.tree_.value[arrays["kinds"] == 3, 0], axis=1)
    return np.count_nonzero(arrays["network_widths"], axis=1), present


@pytest.mark.parametrize(
    ("topology", "by_third"), [("perceptron", [1, 1, 1]), ("mlp", [1, 2, 2]), ("mlpc", [1, 3, 4])]
)
def test_topology_follows_the_classes_present(topology, by_third):
    model = tree(topology=topology, weight_price=None, l1=0).fit(*noisy_classes(1500, 10, 9))
    n_layers, present = layers_and_classes(model)
    assert {1, 2, 3} <= set((present + 2) // 3)
    assert_array_equal(n_layers, np.take(by_third, (present - 1) // 3))
    hidden = model.tree_._arrays["network_widths"][:, 1:]
    assert np.isin(hidden, [0, *range(4, 13)]).all()


def test_automatic_topology_has_hidden_layers_only_where_they_pay(rng):
    X = rng.normal(size=(4000, 4))
    model = tree(weight_price=0.05).fit(X, (X[:, 0] * X[:, 1] > 0) ^ (rng.random(4000) < 0.05))
    n_layers, _ = layers_and_classes(model)
    sizes = model.tree_.n_node_samples[model.tree_._arrays["kinds"] == 3]
    assert n_layers[0] == 2
    assert set(n_layers[sizes < 64]) == {1}


def test_the_price_of_weights_decides_between_networks_and_thresholds():
    X, y = noisy_classes()
    counts = [
        len(tree(**setting).fit(X, y).tree_._arrays["network_widths"])
        for setting in ({"weight_price": 0.01}, {"weight_price": 0.5}, {"weight_price": 1e9})
    ]
    assert counts[0] > counts[1] > counts[2] == 0
    assert len(tree(topology="threshold").fit(X, y).tree_._arrays["network_widths"]) == 0


def test_more_draws_find_better_inputs(rng):
    X = rng.normal(size=(500, 12))
    y = X[:, 5] > 0

    def hits(n_draws):
        settings = {"max_features": 1, "max_depth": 1, "n_draws": n_draws}
        return sum(tree(random_state=s, **settings).fit(X, y).score(X, y) > 0.9 for s in range(20))

    assert hits(1) <= 6
    assert hits(60) >= 18


def test_children_inherit_the_inputs_that_helped_their_parent(rng):
    X = rng.normal(size=(1500, 100))
    y = np.digitize(X[:, 0], np.linspace(-2, 2, 12))
    sizes = [
        np.mean([tree(random_state=s, max_features=10, inherit_features=on).fit(X, y).get_n_leaves()
                 for s in range(5)])
        for on in (True, False)
    ]  # fmt: skip
    assert sizes[0] < 0.7 * sizes[1]


def test_the_sample_cap_keeps_a_rare_class_and_leaves_count_every_row():
    X, y = diagonal(5000)
    X[:5, 3], y[:5] = 50, 2
    model = tree(max_node_samples=50).fit(X, y)
    assert model.tree_.n_node_samples[0] == 5000
    assert model.score(X, y) == 1


def test_the_papers_method_is_one_setting():
    X, y = noisy_classes(1500, 10, 3)
    paper = tree(
        topology="mlpc", init="random", whiten="symmetric", l1=3, n_steps=50, n_draws=10,
        max_node_samples=30_000, weight_price=None, inherit_features=False, leaf_smoothing=0,
        min_samples_split=100,
    )  # fmt: skip
    thresholds = tree(topology="threshold", min_samples_split=100)
    ours, theirs = (
        m.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for m in (paper, thresholds)
    )
    assert ours > theirs
