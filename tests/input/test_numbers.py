"""Numeric tables that trouble other libraries."""

import tracemalloc

import numpy as np
import pytest
from helpers import (
    assert_same_trees,
    boosting,
    both_models,
    diagonal,
    every_classifier,
    forest,
    noisy_classes,
    tree,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm


def accuracy(make, change=lambda X: X):
    (X, y), (X_test, y_test) = diagonal(), diagonal(2000, seed=1)
    return make().fit(change(X), y).score(change(X_test), y_test)


@every_classifier
@pytest.mark.parametrize(
    "column",
    [
        1.7e9 + np.arange(60),
        (1_700_000_000 + np.arange(60)) * 10**9,
        1_700_000_000 * 10**9 + np.arange(60),
        np.uint64(2**64 - 100) + np.arange(60, dtype=np.uint64),
        np.datetime64("2024-01-01", "ns") + np.arange(60).astype("m8[ns]"),
    ],
    ids=["seconds", "nanoseconds", "adjacent", "unsigned", "datetime"],
)
def test_timestamps(make, column):
    y = np.arange(60) >= 30
    # A row that boosting holds out or does not draw may lie on either side of a threshold.
    every_row = {"early_stopping": False, "subsample": 1.0} if make is boosting else {}
    assert make(**every_row).fit(column[:, None], y).score(column[:, None], y) == 1


@every_classifier
@pytest.mark.parametrize("scale", [1e-290, 1e-50, 1e-9, 1e30, 1e39, 1e290])
def test_any_scale(make, scale):
    # Boosting draws its bags by the rows' contents, so a new scale acts as a new seed.
    allowed = 0.01 if make is boosting else 0.005
    assert abs(accuracy(make, lambda X: X * scale) - accuracy(make)) < allowed


def one_huge_cell(X):
    X = X.copy()
    X[3, 0] = 1e6
    return X


def with_markers(X):
    X = X.copy()
    X[::50, 0] = X[1::3, 2] = X[2::10, 3] = -9999
    return X


def cauchy(X):
    return np.tan(np.pi * (norm.cdf(X) - 0.5))


@pytest.mark.parametrize("change", [one_huge_cell, with_markers, np.exp, cauchy])
@pytest.mark.parametrize("make", [lambda: forest(64), lambda: boosting(n_bags=4)])
def test_outliers_and_heavy_tails(make, change):
    assert accuracy(make, change) > accuracy(make) - 0.02


@every_classifier
@pytest.mark.parametrize("spread", [1, 1e-4])
def test_two_tight_clusters_far_apart_split_inside(make, spread, rng):
    inside = rng.normal(size=(2000, 1))
    X, y = spread * inside + 1e6 * rng.integers(2, size=(2000, 1)), inside[:, 0] > 0
    assert make().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.98


@pytest.mark.parametrize(
    "change",
    [
        lambda X: np.hstack([X, np.full((len(X), 3), 7.0)]),
        lambda X: np.hstack([X, X]),
        lambda X: np.hstack([X, X @ [[1], [2], [-1], [0.5]]]),
        lambda X: np.hstack([np.ones((len(X), 200)), X[:, :1] + X[:, 1:2]]),
    ],
    ids=["constant", "duplicate", "collinear", "one useful"],
)
@every_classifier
def test_redundant_columns(make, change):
    (X, y), (X_test, y_test) = diagonal(), diagonal(2000, seed=1)
    model = make().fit(change(X), y)
    assert model.score(change(X_test), y_test) > 0.93
    assert np.mean(model.predict(change(X_test).round(3)) != model.predict(change(X_test))) < 0.01


@every_classifier
def test_more_columns_than_rows(make, rng):
    X, y = rng.normal(size=(6, 15)), np.arange(6) % 2
    model = make().fit(X, y)
    assert_array_equal(model.predict(X.round(3)), y)
    assert np.isfinite(model.predict_proba(rng.normal(size=(50, 15)))).all()


def xor(rng):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (250, 1))
    return X, X[:, 0] ^ X[:, 1]


def continuous_xor(rng):
    X = rng.uniform(0.1, 1, (1000, 2)) * (2 * xor(rng)[0] - 1)
    return X, X[:, 0] * X[:, 1] > 0


def rings(rng):
    y, angle = np.arange(1000) % 2, rng.uniform(0, 2 * np.pi, 1000)
    radius = 1 + y + 0.1 * rng.normal(size=1000)
    return np.column_stack([np.cos(angle), np.sin(angle)]) * radius[:, None], y


def rare_class(rng):
    y = np.arange(1000) % 100 == 0
    return rng.uniform(size=(1000, 4)) + 2 * y[:, None], y


@every_classifier
@pytest.mark.parametrize("problem", [xor, continuous_xor, rings, rare_class])
def test_hard_shapes_are_learned_with_every_seed(make, problem):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        model, (X, y) = make(random_state=seed).fit(*problem(rng)), problem(rng)
        right = model.predict(X) == y
        assert min(right[y == 0].mean(), right[y == 1].mean()) > 0.95


@both_models
def test_identical_rows_with_conflicting_labels(make):
    model = make().fit(np.ones((40, 3)), np.arange(40) % 4 == 0)
    assert_allclose(model.predict_proba(np.zeros((1, 3))), [[0.75, 0.25]], atol=0.02)
    assert not model.feature_importances_.any()


@pytest.mark.parametrize("price", [None, 0.5])
@pytest.mark.parametrize("l1", [1e9, 1e300])
def test_an_enormous_penalty_leaves_no_empty_leaf(price, l1):
    X, y = diagonal()
    model = tree(l1=l1, weight_price=price).fit(X, y)
    assert model.tree_.n_node_samples.min() > 0
    assert model.score(X, y) == 1 if price else model.get_n_leaves() == 1


@every_classifier
def test_a_label_that_depends_only_on_being_missing(make, rng):
    X, y = rng.normal(size=(1000, 4)), rng.random(1000) < 0.3
    X[y, 2] = np.nan
    assert make().fit(X[:200], y[:200]).score(X[200:], y[200:]) == 1


@every_classifier
def test_nan_first_seen_in_prediction_counts_as_typical(make):
    X, y = diagonal()
    model, (X_test, _) = make().fit(X, y), diagonal(500, seed=1)
    missing, typical = X_test.copy(), X_test.copy()
    missing[:, 0], typical[:, 0] = np.nan, np.sort(X[:, 0])[99]
    assert_array_equal(model.predict_proba(missing), model.predict_proba(typical))


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_is_refused_by_column(wrap, infinity):
    X, y = diagonal()
    X[np.abs(X) < 1] = 0
    model, bad = tree().fit(X, y), X.copy()
    bad[5, 2], bad[6, 2] = infinity, np.nan
    for call in (lambda: model.fit(wrap(bad), y), lambda: model.predict(wrap(bad))):
        with pytest.raises(ValueError, match="Column 2 of X contains infinity"):
            call()


def read_only_memmap(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X, folder):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int64])
@pytest.mark.parametrize(
    "layout",
    [
        read_only_memmap,
        unaligned,
        lambda X, _: np.asfortranarray(X),
        lambda X, _: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
        lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X, _: X.astype(X.dtype.newbyteorder(">")),
        lambda X, _: X.astype(object),
        lambda X, _: X.astype(np.longdouble),
        lambda X, _: X.tolist(),
    ],
)
@pytest.mark.parametrize("make", [lambda: forest(3), lambda: boosting(max_iter=3)])
def test_any_layout_gives_the_same_model(make, layout, dtype, tmp_path):
    X, y = diagonal()
    X = (100 * X).astype(dtype)
    odd = layout(X, tmp_path)
    model, clean = make().fit(odd, y.astype(">i4")), make().fit(X.copy(), y)
    assert_same_trees(model, clean)
    assert_array_equal(model.predict_proba(odd), clean.predict_proba(X))
    assert_array_equal(odd, (100 * diagonal()[0]).astype(dtype))


def test_masked_cells_are_missing():
    X, y = diagonal()
    masked = np.ma.masked_greater(X, 1)
    assert_same_trees(tree().fit(masked, y), tree().fit(masked.filled(np.nan), y))


def with_int64_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_repeated_entries(X):
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape)


@pytest.mark.parametrize(
    "wrap",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        with_int64_indices,
        with_repeated_entries,
    ],
)
@pytest.mark.parametrize("n_rows", [300, 5000])
def test_sparse_is_the_same_as_dense(wrap, n_rows, rng):
    X, y = noisy_classes(n_rows, 30)
    X[rng.random(X.shape) > np.linspace(0, 1, 30) ** 3] = 0
    X[::7, 20], X[:, 3], X[:, 4] = np.nan, y * (rng.random(n_rows) < 0.3), 5
    X[::3, 25] += 1e7
    matrix, settings = wrap(X), {"categorical_features": [3], "min_samples_leaf": 3}
    model, dense = forest(3, **settings).fit(matrix, y), forest(3, **settings).fit(X, y)
    assert_same_trees(model, dense)
    assert_array_equal(model.predict_proba(matrix), dense.predict_proba(X))
    assert_array_equal(matrix.toarray(), X)


def test_a_sparse_matrix_of_more_than_2_to_the_31_cells_stays_sparse(rng):
    n_rows, n_columns = 30_000, 100_000
    y = np.arange(n_rows) % 2
    columns = np.column_stack([rng.integers(50, size=n_rows), n_columns - 1 - y]).ravel()
    X = sparse.csr_array((np.ones(2 * n_rows), columns, 2 * np.arange(n_rows + 1)))
    tracemalloc.start()
    try:
        assert tree().fit(X, y).score(X, y) == 1
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_too_many_columns_are_refused_at_a_stated_limit():
    X = sparse.csr_array(([1.0], [2**31], [0, 1, 1]), (2, 2**31 + 1))
    with pytest.raises(ValueError, match="limited to 2,147,418,112"):
        tree().fit(X, [0, 1])
