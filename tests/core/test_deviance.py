"""The kernels and criteria for numbers, on every instruction set, against their equations."""

import numpy as np
import pytest
import reference
from helpers import compiled_parts
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from test_kernels import seeds, shapes, sizes

from ndftree._core._source import DenseSource
from ndftree._core.grow._deviance import Poisson, SquaredError
from ndftree._fit._grown._sampling import sort_samples

ValueBlock = compiled_parts().ValueBlock
pytestmark = pytest.mark.usefixtures("instruction_set")
outputs, N_BINS = st.integers(1, 3), 8
both_criteria = pytest.mark.parametrize("are_counts", [False, True])


class Node:
    """The criterion sees each output on a scale of its own, and must undo that."""

    def __init__(self, seed, n, m, n_outputs, are_counts=False, missing=0.0):
        self.rng = rng = np.random.default_rng(seed)
        self.X = rng.normal(size=(n, m)).astype(np.float32)
        signal = self.X @ rng.normal(size=(m, n_outputs)) / np.sqrt(m)
        noisy = rng.poisson(np.exp(signal / 2)) if are_counts else rng.normal(signal)
        self.Y, self.are_counts = noisy.astype(np.float32).astype(float), are_counts
        self.Y[:2] = [[1], [2]]
        self.X[rng.random((n, m)) < missing] = np.nan
        samples = sort_samples(self.Y, rng.uniform(0.2, 2, n))
        self.w = samples["weight"].astype(float)
        scales = 10.0 ** rng.integers(-9, 9, n_outputs)
        criterion = (Poisson if are_counts else SquaredError)(self.Y * scales, scales)
        self.block = ValueBlock(DenseSource(self.X, True), samples, criterion, self.Y, are_counts)
        self.total = reference.deviance(self.Y, self.w, are_counts)

    def draw_weights(self, widths):
        return self.rng.normal(size=reference.count_weights(widths)).astype(np.float32) / 2

    def output(self, widths, weights):
        return reference.activations(widths, weights, self.X)[-1][:, 0]

    def deviance(self, goes_left):
        return reference.split_deviance(goes_left, self.Y, self.w, self.are_counts)

    def cost(self, deviance):
        return reference.deviance_cost(deviance / self.total, self.Y, self.w)

    def cuts(self, x, least=1):
        """Return the rows that go left, for each bin and each way of the missing values."""
        low, high = np.nanmin(x), np.nanmax(x)
        bins = np.minimum(np.floor((x - low) * (N_BINS / (high - low))), N_BINS - 1)
        sides = {(b, way): np.where(np.isnan(x), way, bins <= b) > 0 for b, way in np.ndindex(8, 2)}
        return {key: side for key, side in sides.items() if least <= side.sum() <= len(x) - least}

    def rise(self, goes_left):
        left, right = (
            np.average(self.Y[s, -1], weights=self.w[s]) for s in (goes_left, ~goes_left)
        )
        return right - left


def finite_differences(function, weights):
    steps = 1e-6 * np.eye(len(weights))
    return [(function(weights + h) - function(weights - h)) / 2e-6 for h in steps]


@given(seeds, sizes, st.integers(1, 21), outputs)
def test_value_products(seed, n, m, n_outputs):
    node = Node(seed, n, m, n_outputs)
    assert_allclose(node.block.value_products(), node.Y.T * node.w @ node.X, atol=1e-5 * n)


@given(seeds, sizes, shapes, outputs)
def test_value_gradient(seed, n, widths, n_outputs):
    node = Node(seed, n, widths[0], n_outputs)
    weights, slopes = node.draw_weights(widths), node.draw_weights([n_outputs, 1])
    terms = np.column_stack([node.Y, np.ones(n)])
    f, rows, w = node.output(widths, weights), np.arange(n), node.w
    densities = np.exp(terms @ slopes), np.ones(n)

    likelihood, gradient, sums = node.block.value_gradient(widths, weights, slopes)
    assert_allclose(likelihood, reference.log_likelihood(f, rows, w, *densities), atol=1e-4 * n)
    expected = reference.gradient(widths, weights, node.X, rows, w, *densities)
    assert_allclose(gradient, expected, atol=1e-5 * n)
    assert_allclose(sums, w * reference.chances_of_left(f, *densities) @ terms, atol=1e-5 * n)


def test_saturated_networks_and_certain_children_give_finite_results():
    node, widths = Node(0, 100, 5, 2), [5, 3, 1]
    weights, slopes = 1e6 * node.draw_weights(widths), 1e6 * node.draw_weights([2, 1])
    for result in node.block.value_gradient(widths, weights, slopes):
        assert np.isfinite(result).all()


@both_criteria
@given(
    seeds, sizes, st.integers(1, 19), outputs, st.sampled_from([0, 0.2]), st.sampled_from([1, 5])
)
@settings(max_examples=12)
def test_value_cuts_match_a_search_of_every_bin(are_counts, seed, n, m, n_outputs, missing, least):
    node = Node(seed, n, m, n_outputs, are_counts, missing)
    directions = node.rng.integers(-1, 2, m) * (n_outputs == 1)
    cuts = node.block.value_cuts(N_BINS, least, directions)
    constant = node.w @ (2 * reference.xlogy(node.Y, node.Y) if are_counts else node.Y**2).sum(1)
    for x, cut, direction in zip(node.X.T, cuts, directions, strict=True):
        if np.count_nonzero(~np.isnan(x)) < 2:
            continue
        sides = node.cuts(x, least)
        costs = {k: node.deviance(s) for k, s in sides.items() if direction * node.rise(s) >= 0}
        best = min(costs.values(), default=np.inf)
        assert_allclose(cut["cost"] + constant, best, atol=2e-4 * n)
        if best < np.inf:
            assert_allclose(costs[cut["bin"], cut["missing_left"]], best, atol=2e-4 * n)


@both_criteria
@settings(max_examples=8)
@given(seeds, sizes, outputs)
def test_a_split_has_its_deviance_and_its_cost_in_nats(are_counts, seed, n, n_outputs):
    node = Node(seed, n, 2, n_outputs, are_counts)
    unsplit = node.block.unsplit()
    assert_allclose(unsplit["total"]["impurity"], node.total, rtol=1e-5)
    assert_allclose(unsplit["cost"], node.cost(node.total))
    for x, cut in zip(node.X.T, node.block.best_cuts(N_BINS), strict=True):
        sides = node.cuts(x).values()
        assert_allclose(cut["cost"], node.cost(min(map(node.deviance, sides))), atol=0.1 + 1e-3 * n)
        for goes_left in sides:
            split = node.block.evaluate(goes_left.astype(np.uint8))
            if node.deviance(goes_left) == np.inf:
                assert split["left"]["n_samples"] == 0
                continue
            assert_allclose(split["cost"], node.cost(node.deviance(goes_left)), atol=1e-4 * n)
            for child, rows in ((split["left"], goes_left), (split["right"], ~goes_left)):
                deviance = reference.deviance(node.Y[rows], node.w[rows], are_counts)
                expected = rows.sum(), node.w[rows].sum(), deviance
                assert_allclose(list(child.values()), expected, atol=1e-5 * n)


@both_criteria
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("widths", [[5, 1], [5, 3, 1]])
def test_children_follow_expectation_maximisation(are_counts, n_outputs, widths):
    node = Node(1, 300, 5, n_outputs, are_counts)
    weights, rows = 3 * node.draw_weights(widths), np.arange(300)
    passes = node.block.refit_children(widths, weights, 6)
    assert_allclose(passes[0][1], 0, atol=1e-4)  # the children start out alike
    assert np.diff([likelihood for likelihood, _ in passes]).min() > 0

    def likelihood_at(weights):
        return reference.log_likelihood(node.output(widths, weights), rows, node.w, *densities)

    to_left = f = node.output(widths, weights)
    for likelihood, gradient in passes[1:]:
        densities = reference.child_densities(to_left, node.Y, node.w, are_counts)
        assert_allclose(likelihood, likelihood_at(weights), atol=0.05)
        assert_allclose(gradient, finite_differences(likelihood_at, weights), atol=0.05)
        to_left = reference.chances_of_left(f, *densities)


def test_a_network_starts_along_the_products_of_its_inputs_and_the_target():
    node = Node(0, 500, 6, 1)
    expected = node.w * (node.Y[:, 0] - np.average(node.Y[:, 0], weights=node.w)) @ node.X
    assert_allclose(node.block.direction(0), expected / np.linalg.norm(expected), atol=1e-5)
