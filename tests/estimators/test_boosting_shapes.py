"""Boosting on sparse, wide and tall tables."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1

from ndftree import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor
from ndftree._core._source import DenseSource
from ndftree._fit._boosted._binning import bin_features


def mostly_zeros(rng, n_rows=1500, n_columns=150):
    """Some columns are dense, some have counts, and others have both signs or gaps."""
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 50:100] = rng.integers(1, 4, (n_rows, 50))
    X[:, 100:][rng.random((n_rows, n_columns - 100)) < 0.2] = np.nan
    X[:, 3:][rng.random((n_rows, n_columns - 3)) > rng.uniform(0, 0.07, n_columns - 3)] = 0
    return X


def test_sparse_bins_hold_each_value_where_a_search_of_the_edges_puts_it(rng):
    X = np.float32(mostly_zeros(rng))
    X[:, 10] += 7
    features = np.flatnonzero((X[0] != X).any(axis=0))
    binned = bin_features(DenseSource(X, True), features, features[:0], 255, 5, 1)
    assert [bins.feature for bins in binned.dense] == [0, 1, 2]
    fields, edges, row_starts, entries = binned.sparse
    found = sparse.csr_array((np.ones(len(entries)), entries, row_starts)).toarray()
    expected = []
    for feature, n_bins, common_bin, has_missing in fields:
        values, own_edges, edges = X[:, feature], edges[:n_bins], edges[n_bins:]
        codes = np.where(np.isnan(values), n_bins, np.searchsorted(own_edges, values))
        assert (own_edges[-1], has_missing) == (np.inf, np.isnan(values).any())
        assert_array_equal(codes == common_bin, values == np.nanmedian(values))
        expected += [codes == code for code in range(n_bins + has_missing) if code != common_bin]
    assert len(fields) > 130
    assert_array_equal(found, np.transpose(expected))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_sparse_matrix_gives_the_model_of_its_array(n_classes, rng):
    X = mostly_zeros(rng)
    y = np.digitize(np.nan_to_num(X, nan=2).sum(axis=1), [8, 4, 0][: n_classes - 1])
    model = NeuralDecisionBoostingClassifier(n_bags=1, max_iter=20, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.fit(sparse.csr_array(X), y).predict_proba(X), expected)


def test_sparse_features_get_the_cuts_that_dense_ones_do(rng):
    """With 17 bins every feature is dense, and each of these values has a bin either way."""
    X = rng.choice([-1, 1, np.nan], (3000, 80)) * (rng.random((3000, 80)) < 0.08)
    X[np.isnan(X) & (rng.random(X.shape) < 0.98)] = 0
    y = np.nan_to_num(X, nan=3) @ rng.normal(size=80)
    model = NeuralDecisionBoostingRegressor(
        n_bags=1, max_iter=3, max_depth=3, max_features=1.0, subsample=1.0, topology="threshold"
    ).set_params(early_stopping=False, learning_rate=0.1, random_state=0)
    expected = model.set_params(max_bins=17).fit(X, y).predict(X)
    assert_allclose(model.set_params(max_bins=255).fit(X, y).predict(X), expected, atol=1e-5)


def test_memory_follows_the_entries_of_a_sparse_matrix(rng):
    n_rows, n_columns = 20_000, 50_000
    places = np.repeat(np.arange(n_rows), 10), rng.zipf(1.2, 10 * n_rows) % n_columns
    X = sparse.csr_array((np.ones(10 * n_rows, np.float32), places), (n_rows, n_columns))
    y = X[:, [1, 30, 70]].sum(axis=1) > 0
    tracemalloc.start()
    model = NeuralDecisionBoostingClassifier(n_bags=1, max_iter=30, random_state=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert model.score(X, y) > 0.99


def test_many_columns_of_noise_cost_little():
    X, y = make_friedman1(2400, 300, noise=1, random_state=0)
    model = NeuralDecisionBoostingRegressor(n_bags=1, random_state=0).fit(X[:1400], y[:1400])
    # Drawing each tree's features afresh gives 0.75.
    assert model.score(X[1400:], y[1400:]) > 0.85


@pytest.mark.parametrize("n_classes", [2, 7])
def test_a_tall_table_gives_one_model_on_any_number_of_threads(n_classes, rng):
    X = rng.normal(size=(90_000, 5))
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], np.linspace(-1, 1, n_classes - 1))
    model = NeuralDecisionBoostingClassifier(n_bags=1, max_iter=4, subsample=0.9, random_state=0)
    first, *others = (model.set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other, first)
    held = ~np.isnan(model.oob_decision_function_[:, 0])
    assert_allclose(model.oob_decision_function_[held], first[held], atol=1e-9)
