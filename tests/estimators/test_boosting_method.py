"""Boosting's losses, bins, splits and leaves, against their equations in plain NumPy."""

import numpy as np
import pytest
from helpers import (
    boosting,
    boosting_regressor,
    encoder_of,
    member_of,
    noisy_classes,
    noisy_numbers,
    trees_of,
    with_trees,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_softmax, softmax, xlogy

from ndftree._base import model_of, read_rows
from ndftree._core._source import DenseSource
from ndftree._core.boost import _losses
from ndftree._fit._boosted._binning import bin_features
from ndftree._input import as_table
from ndftree._view import TreeView

RATE, L2, DEPTH, LEAST_ROWS = 0.5, 1.5, 3, 4
PLAIN = {
    "topology": "threshold",
    "n_bags": 1,
    "early_stopping": False,
    "subsample": 1.0,
    "max_features": 1.0,
    "max_iter": 3,
    "learning_rate": RATE,
    "l2_regularization": L2,
    "max_depth": DEPTH,
    "min_samples_leaf": LEAST_ROWS,
}


def pinball(y, scores, level):
    return np.maximum(level * (y - scores[:, 0]), (level - 1) * (y - scores[:, 0]))


def half_poisson_deviance(y, scores):
    return xlogy(y, y / np.exp(scores[:, 0])) - y + np.exp(scores[:, 0])


CHANCES = np.array([[0.5, 0.25, 0.25], [0, 0.125, 0.875]])


def cross_entropy(y, scores):
    return -(CHANCES[y.astype(int)] * log_softmax(scores, axis=1)).sum(axis=1)


def log_loss(y, scores):
    every = scores if scores.shape[1] > 1 else scores * [0, 1]
    return -log_softmax(every, axis=1)[np.arange(len(y)), y.astype(int)]


@pytest.mark.parametrize(
    ("loss", "n_targets", "equation"),
    [
        (_losses.SquaredLoss(), 5, lambda y, scores: (y - scores[:, 0]) ** 2 / 2),
        (_losses.PinballLoss(0.5), 5, lambda y, scores: np.abs(y - scores[:, 0]) / 2),
        (_losses.PinballLoss(0.9), 5, lambda y, scores: pinball(y, scores, 0.9)),
        (_losses.PoissonLoss(), 5, half_poisson_deviance),
        (_losses.BinaryLogLoss(), 2, log_loss),
        (_losses.MultinomialLogLoss(3), 3, log_loss),
        (_losses.MultinomialLogLoss(9), 9, log_loss),
        (_losses.SoftmaxImitationLoss(CHANCES), 2, cross_entropy),
    ],
    ids=["squared", "absolute", "quantile", "poisson", "binary", "3 classes", "9 classes", "soft"],
)
def test_derivatives_equal_finite_differences(instruction_set, loss, n_targets, equation, rng):
    y, scores = 1.0 * rng.integers(n_targets, size=301), rng.uniform(-6, 6, (301, loss.width))
    losses, gradients, hessians = loss.evaluate(y, scores)
    assert_allclose(losses, equation(y, scores), rtol=1e-5, atol=1e-6)
    for k, step in enumerate(1e-4 * np.eye(loss.width)):
        below, at, above = (equation(y, scores + n * step) for n in (-1, 0, 1))
        assert_allclose(gradients[:, k], (above - below) / 2e-4, rtol=1e-4, atol=2e-6)
        # The pinball loss has no curvature, and 1 stands in for it.
        curvature = (above - 2 * at + below) / 1e-8 + isinstance(loss, _losses.PinballLoss)
        assert_allclose(hessians[:, k], curvature, rtol=1e-4, atol=5e-6)


@pytest.mark.parametrize("loss", [_losses.BinaryLogLoss(), _losses.MultinomialLogLoss(2)])
def test_extreme_scores_have_finite_derivatives(instruction_set, loss):
    scores = np.array([[1e4], [1e4], [-1e4], [-1e4]]) * ([1] if loss.width == 1 else [0, 1])
    losses, gradients, hessians = loss.evaluate(np.array([0.0, 1, 0, 1]), scores)
    assert_allclose(losses, [1e4, 0, 0, 1e4], atol=1e-6)
    assert_allclose(gradients[:, -1], [1, 0, 0, -1], atol=1e-6)
    assert 0 <= hessians.min() <= hessians.max() < 1e-6


def bin_column(values, max_bins=255):
    source, only = DenseSource(values[:, None], True), np.arange(1)
    return bin_features(source, only, only, max_bins, 1, 1).dense[0]


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_bins_hold_about_equally_many_rows(max_bins, rng):
    values = rng.lognormal(size=10_000).astype(np.float32)
    _, edges, codes = bin_column(np.append(values, np.float32("nan")), max_bins)
    assert_array_equal(codes, [*np.searchsorted(edges, values), max_bins])
    assert_allclose(np.bincount(codes[:-1]), 10_000 / max_bins, atol=2)


def test_few_values_get_a_bin_each_and_a_common_one_takes_only_one(rng):
    adjacent = (np.arange(255, dtype=np.int32) + 0x3F800000).view(np.float32)
    assert_array_equal(bin_column(adjacent).codes, np.arange(255))
    mostly_zero = np.float32(rng.normal(size=10_000) * (rng.random(10_000) < 0.1))
    assert len(bin_column(mostly_zero).edges) > 240


def nodes_of(model, X):
    """Yield each tree's view, and for each of its nodes a mask of the rows that arrive."""
    source = encoder_of(model).encode(as_table(X), 1)
    features = source.read(np.arange(source.n_features), np.arange(len(X)))
    for view in map(TreeView, trees_of(model)):
        arrive = np.ones((view.tree.node_count, len(X)), bool)
        for split, node in enumerate(view.splits.nodes):
            value, missing_left = view.splits.threshold(split)
            column = features[:, view.splits.inputs[split]]
            left = np.where(np.isnan(column), missing_left, column <= value)
            arrive[node + 1], arrive[view.right[node]] = arrive[node] & left, arrive[node] & ~left
        yield view, arrive


def gains(lefts, g, h):
    """Return the gain of each row of `lefts`, which marks the rows that a split sends left."""
    scores = [
        ((side @ g) ** 2).sum(axis=1) / (side @ h + L2)
        for side in (lefts, ~lefts, np.ones_like(lefts))
    ]
    is_allowed = np.minimum(lefts.sum(axis=1), (~lefts).sum(axis=1)) >= LEAST_ROWS
    return np.where(is_allowed, scores[0] + scores[1] - scores[2], 0)


def every_split(X):
    below = [column <= column[:, None] for column in X.T]
    return np.vstack(
        below + [goes_left | np.isnan(x) for goes_left, x in zip(below, X.T, strict=True)]
    )


def taken_and_best_gains(view, arrive, X, g, h):
    """Yield both for each node that is shallow enough to be split."""
    if g.shape[1] > 1:
        factors = np.sqrt((h.sum(axis=0).mean() + L2 + 1) / (h.sum(axis=0) + L2 + 1))
        g, h = g * factors, h * factors**2
    for node in np.flatnonzero(view.depths < DEPTH):
        rows = arrive[node]
        terms = g[rows], h[rows].mean(axis=1)
        taken = 0 if view.is_leaf[node] else gains(arrive[node + 1][None, rows], *terms)[0]
        yield taken, gains(every_split(X[rows]), *terms).max()


def check_rounds(model, X, weights, scores, differentiate, step=None):
    """Check every leaf, and return the gains of all nodes: those taken, and the best."""
    found, weights = [], weights[:, None] / weights.mean()
    for view, arrive in nodes_of(model, X):
        g, h = (weights * derivative for derivative in differentiate(scores))
        found += taken_and_best_gains(view, arrive, X, g, h)
        leaves = arrive[view.is_leaf]
        steps = step(leaves, scores) if step else np.clip(-leaves.dot(g) / (leaves @ h + L2), -5, 5)
        assert_allclose(view.leaf_table(), RATE * steps, rtol=1e-4, atol=1e-5)
        assert_array_equal(view.n_samples, arrive.sum(axis=1))
        scores = scores + leaves.T @ view.leaf_table()
    # A regressor ends by moving its baseline.
    assert (
        np.ptp(model_of(model).predict_scores(read_rows(model, X), 1) - scores, axis=0).max() < 2e-6
    )
    assert len(found) > 12
    return np.transpose(found)


def with_gaps(X, y, rng):
    """The first column's gaps depend on the target, and the second's do not."""
    X[(y > np.median(y) - 0.1) & (rng.random(len(y)) < 0.3), 0] = np.nan
    X[rng.random(len(y)) < 0.2, 1] = np.nan
    X[:, 2] = X[:, 2].round()
    return X, y, rng.uniform(0.2, 2, len(y))


@pytest.mark.parametrize("n_classes", [2, 3, 5, 9])
def test_trees_of_classes(instruction_set, n_classes, rng):
    X, y, weights = with_gaps(*noisy_classes(180, 5, n_classes), rng)
    priors, truth = np.log(np.bincount(y, weights)), np.eye(n_classes)[y]
    start = np.diff(priors) if n_classes == 2 else priors - priors.mean()

    def differentiate(scores):
        shares = expit(scores) if n_classes == 2 else softmax(scores, axis=1)
        return shares - truth[:, -len(start) :], shares * (1 - shares)

    model = boosting(**PLAIN).fit(X, y, weights)
    taken, best = check_rounds(model, X, weights, np.tile(start, (180, 1)), differentiate)
    if n_classes <= 6:
        assert_allclose(taken, best, rtol=1e-3, atol=1e-5)
    else:  # some classes' gradients are added up at random, which blurs the gains
        assert taken.sum() > 0.8 * best.sum()


def test_trees_of_squared_error(instruction_set, rng):
    X, y, weights = with_gaps(*noisy_numbers(180), rng)
    model = boosting_regressor(**PLAIN).fit(X, y, weights)
    start = np.full((180, 1), np.average(y, weights=weights))
    found = check_rounds(model, X, weights, start, lambda s: (s - y[:, None], np.ones_like(s)))
    assert_allclose(*found, rtol=1e-3, atol=1e-5)


def test_trees_of_counts(instruction_set, rng):
    X, y = noisy_numbers(180)
    X, y, weights = with_gaps(X, rng.poisson(np.exp(y / 2)), rng)
    model = boosting_regressor(loss="poisson", **PLAIN).fit(X, y, weights)
    assert weights @ model.predict(X) == pytest.approx(weights @ y)

    mean = np.average(y, weights=weights)
    model = with_trees(model, trees_of(model), baseline=np.log([mean]))

    def differentiate(scores):
        return (np.exp(scores) - y[:, None]) / mean, np.exp(scores) / mean

    found = check_rounds(model, X, weights, np.full((180, 1), np.log(mean)), differentiate)
    assert_allclose(*found, rtol=1e-3, atol=1e-5)


def weighted_quantile(values, weights, level):
    order = np.argsort(values)
    return values[order][np.argmax(weights[order].cumsum() >= level * weights.sum())]


@pytest.mark.parametrize(
    ("loss", "level"), [("absolute_error", 0.5), ("quantile", 0.2), ("quantile", 0.9)]
)
def test_leaves_hold_quantiles_of_the_residuals(instruction_set, loss, level, rng):
    X, y, weights = with_gaps(*noisy_numbers(180), rng)
    model = boosting_regressor(loss=loss, quantile=level, **PLAIN).fit(X, y, weights)

    def differentiate(scores):
        errors = y[:, None] - scores
        return (1 - level) * (errors < 0) - level * (errors > 0), np.ones_like(scores)

    def step(leaves, scores):
        errors = y - scores[:, 0]
        return np.array(
            [[weighted_quantile(errors[rows], weights[rows], level)] for rows in leaves]
        )

    start = np.full((180, 1), weighted_quantile(y, weights, level))
    found = check_rounds(model, X, weights, start, differentiate, step)
    assert_allclose(*found, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("topology", ["threshold", "perceptron", "auto"])
def test_rows_that_a_tree_did_not_draw_also_set_its_leaves(topology, rng):
    X, y, weights = with_gaps(*noisy_numbers(1500), rng)
    setting = PLAIN | {"topology": topology, "subsample": 0.5, "max_iter": 6, "weight_price": 0.1}
    model, weights = boosting_regressor(**setting).fit(X, y, weights), weights / weights.mean()
    before = np.full(1500, np.average(y, weights=weights))
    assert np.average(model.predict(X), weights=weights) == pytest.approx(before[0])
    correction = member_of(model).baseline - before[0]
    for tree, staged in zip(trees_of(model), model.staged_predict(X), strict=True):
        after = staged - correction
        steps, leaves = np.unique((after - before).round(9), return_inverse=True)
        sums, totals = (np.bincount(leaves, weights * part) for part in (y - before, 1))
        assert len(steps) == tree.n_leaves
        assert_allclose(steps, RATE * sums / (totals + L2), atol=1e-6)
        before = after
    has_networks = any(TreeView(tree).splits.is_network.any() for tree in trees_of(model))
    assert has_networks == (topology != "threshold")


def test_networks_beat_thresholds_on_a_slope():
    train, test = noisy_numbers(600), noisy_numbers(3000, seed=1, noise=0)
    ours, plain = (
        boosting_regressor(topology=topology).fit(*train) for topology in ("auto", "threshold")
    )
    assert 1 - ours.score(*test) < 0.85 * (1 - plain.score(*test))


@pytest.mark.parametrize("limit", [{"max_depth": 2}, {"max_depth": None, "max_leaf_nodes": 4}])
def test_the_size_of_trees_is_limited(limit):
    model = boosting_regressor(max_iter=5, min_samples_leaf=20, **limit).fit(*noisy_numbers(600))
    assert max(tree.n_leaves for tree in trees_of(model)) == 4
    assert min(tree.n_node_samples.min() for tree in trees_of(model)) >= 20
