"""Every kernel, on every instruction set, against NumPy."""

import numpy as np
import pytest
import reference
from helpers import compiled_parts, on_each_instruction_set, run_script
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ndftree._core._source import DenseSource, SparseSource
from ndftree._core.encode._squash import squash
from ndftree._fit._grown._sampling import sort_samples

_testing = compiled_parts()
pytestmark = pytest.mark.usefixtures("instruction_set")

seeds = st.integers(0, 2**32 - 1)
# Around the vector widths and the tile.
sizes = st.sampled_from([2, 3, 4, 7, 8, 15, 16, 17, 33, 255, 256, 257, 600])
shapes = st.lists(st.integers(1, 19), min_size=1, max_size=4).map(lambda widths: [*widths, 1])


def make_block(seed, n, m, n_classes=3, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m)).astype(np.float32)
    X[rng.random(X.shape) < missing] = np.nan
    y = np.unique(np.sort(rng.integers(n_classes, size=n)), return_inverse=True)[1]
    samples = sort_samples(y, rng.uniform(0.2, 2, n))
    return _testing.Block(DenseSource(X, True), samples), X, y, samples["weight"].astype(float), rng


@given(seeds, sizes, st.integers(1, 9))
def test_sources_give_the_chosen_rows(seed, n, m):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, m)) * (rng.random((n, m)) < 0.4)).astype(np.float32)
    samples = sort_samples(rng.integers(3, size=n), np.ones(n))
    for layout in (X, np.asfortranarray(X)):
        block = _testing.Block(DenseSource(layout, False), samples)
        assert_array_equal(block.read(), X[samples["row"]])
    matrix, defaults = sparse.csr_array(X), rng.normal(size=m).astype(np.float32)
    source = SparseSource(matrix.indptr, matrix.indices, matrix.data, defaults, False)
    expected = np.where(X == 0, defaults, X)[samples["row"]]
    assert_array_equal(_testing.Block(source, samples).read(), expected)


@given(seeds, sizes)
def test_zero_missing(seed, n):
    block, X, *_ = make_block(seed, n, 3, missing=0.3)
    block.zero_missing()
    assert_array_equal(block.read(), np.nan_to_num(X))


@given(seeds, sizes, shapes)
def test_logits_are_right_and_the_same_bits_everywhere(seed, n, widths):
    block, X, _, _, rng = make_block(seed, n, widths[0])
    weights = rng.normal(size=reference.count_weights(widths)).astype(np.float32)
    logits = block.logits(widths, weights)
    assert_allclose(logits, reference.logits(widths, weights, X), atol=1e-4)
    for other in on_each_instruction_set(lambda: block.logits(widths, weights)):
        assert_array_equal(other, logits)


@given(seeds, sizes, st.integers(1, 21))
def test_whitening_statistics(seed, n, m):
    block, X, y, w, rng = make_block(seed, n, m)
    means = np.average(X, axis=0, weights=w)
    variances = np.average((X - means) ** 2, axis=0, weights=w)
    assert_allclose(block.moments(), [means, variances], atol=1e-5)
    shift, factors = rng.normal(size=(2, m)).astype(np.float32)
    assert_array_equal(block.standardize(shift, factors), (X - shift) * factors)
    assert_allclose(block.scatter(), np.tril(X.T * w @ X), rtol=1e-5, atol=1e-4)
    matrix = rng.normal(size=(m, m)).astype(np.float32)
    assert_allclose(block.multiply(matrix), X @ matrix.T, atol=1e-5)
    assert_allclose(block.class_sums(), np.eye(y.max() + 1)[y].T * w @ X, atol=1e-4)


@given(seeds, sizes, shapes, st.sampled_from([2, 3, 40]))
def test_likelihood_gradient_and_posterior_update(seed, n, widths, n_classes):
    block, X, y, w, rng = make_block(seed, n, widths[0], n_classes)
    weights = (0.5 * rng.normal(size=reference.count_weights(widths))).astype(np.float32)
    left, right = rng.dirichlet(np.full(y.max() + 1, 3), 2)
    f = reference.activations(widths, weights, X)[-1][:, 0]

    likelihood, gradient, left_mass = block.gradient(widths, weights, left, right)
    assert_allclose(likelihood, reference.log_likelihood(f, y, w, left, right), atol=1e-4 * n)
    expected = reference.gradient(widths, weights, X, y, w, left, right)
    assert_allclose(gradient, expected, atol=1e-5 * n)
    expected = reference.update_posteriors(f, y, w, left, right)
    assert_allclose(block.posteriors(left_mass), expected, atol=1e-4)


def test_saturated_networks_give_finite_gradients():
    block, _, _, _, rng = make_block(0, 100, 5, 2)
    widths = [5, 3, 1]
    weights = 1e6 * rng.normal(size=reference.count_weights(widths))
    certain = np.array([1 - 1e-6, 1e-6])
    for result in block.gradient(widths, weights, certain, certain[::-1].copy()):
        assert np.isfinite(result).all()


@given(seeds, sizes, st.sampled_from([0.0, 0.7]))
def test_rprop(seed, n, l1):
    rng = np.random.default_rng(seed)
    start, penalized = rng.normal(size=n).astype(np.float32), rng.random(n) < 0.7
    gradients = (rng.normal(size=(25, n)) + rng.normal(size=n)).astype(np.float32)
    rprop, expected = reference.RProp(penalized, l1, 0.1), start.astype(float)
    for gradient in gradients:
        expected = rprop.step(expected, gradient)
    moved = _testing.rprop(start, gradients, penalized, l1, 0.1)
    assert_allclose(moved, expected, atol=1e-4)
    assert_array_equal(moved == 0, expected == 0)


@given(seeds, sizes, st.integers(1, 19), st.sampled_from([0.0, 0.2]), st.sampled_from([1, 5]))
def test_best_cuts_match_a_search_of_every_bin(seed, n, m, missing, least):
    block, X, y, w, _ = make_block(seed, n, m, missing=missing)
    ranges, cuts, thresholds = block.cuts(8, least)
    assert_array_equal(ranges["has_missing"], np.isnan(X).any(axis=0))
    for x, extent, cut, threshold in zip(X.T, ranges, cuts, thresholds, strict=True):
        if np.count_nonzero(~np.isnan(x)) < 2:
            continue
        assert (extent["low"], extent["high"]) == (np.nanmin(x), np.nanmax(x))
        bins = np.minimum(np.floor((x - np.nanmin(x)) * (8 / (np.nanmax(x) - np.nanmin(x)))), 7)
        sides = [np.where(np.isnan(x), way, bins <= b) for b in range(8) for way in (False, True)]
        costs = [reference.split_cost(s, y, w) for s in sides if least <= s.sum() <= n - least]
        assert_allclose(cut["cost"], min(costs, default=np.inf), atol=2e-4 * n)
        if costs:
            goes_left = np.where(np.isnan(x), bool(cut["missing_left"]), x <= threshold)
            assert_allclose(reference.split_cost(goes_left, y, w), min(costs), atol=2e-4 * n)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(seeds, st.integers(1, 40))
def test_squash(dtype, seed, m):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy((5, m)).astype(dtype)
    centres, factors = rng.normal(size=m), rng.lognormal(size=m)
    offsets = rng.normal(size=m).astype(np.float32)

    def run():
        out = np.empty((5, m), np.float32)
        return out, squash(values, centres, factors, offsets, None, out)

    out, seen = run()
    assert seen == (False, False)
    assert_allclose(
        out + offsets, reference.compress_tails((values - centres) * factors), atol=1e-5
    )
    for other, _ in on_each_instruction_set(run):
        assert_array_equal(other, out)
    values[1, -1] = np.nan
    assert run()[1] == (True, False)
    assert np.isnan(run()[0][1, -1])
    values[2, 0] = -np.inf
    assert run()[1] == (True, True)


def test_environment_forces_an_instruction_set(instruction_set):
    script = "from ndftree._core._kernels import instruction_set; print(instruction_set())"
    assert run_script(script, NDFTREE_SIMD=instruction_set) == instruction_set
