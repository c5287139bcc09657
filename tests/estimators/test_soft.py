"""The compiled soft forest, against plain NumPy, finite differences and the PyTorch layer."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import diagonal, interrupted_soon, noisy_classes, soft
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from threadpoolctl import threadpool_info, threadpool_limits

from ndftree import SoftDecisionForestClassifier
from ndftree._core._source import DenseSource
from ndftree._core.joint import _dense
from ndftree._core.joint._soft import SoftTrees
from ndftree._fit._soft._training import DescentSettings, SoftTrainer
from ndftree._format._files import to_bytes
from ndftree._model._soft import SoftForest
from ndftree._utils._adam import adam_step
from ndftree.inspection import compare, describe, plot_tree, write_report


def random_forest(rng, widths=(5, 70, 6), depth=3, n_classes=3, n_trees=2):
    def draw(*shape):
        return (rng.normal(size=shape) / np.sqrt(shape[-1] / 2)).astype(np.float32)

    layers = tuple(draw(b, a + 1) for a, b in pairwise(widths))
    indices = np.array([rng.choice(widths[-1], 4, False) for _ in range(n_trees)], np.int32)
    leaves = rng.dirichlet(np.ones(n_classes), (n_trees, 2**depth)).astype(np.float32)
    features = np.arange(widths[0], dtype=np.int32)
    splits = draw(n_trees, 2**depth - 1, 5)
    return SoftForest(features, draw(widths[0]), layers, indices, splits, leaves)


def hidden_units(forest, X):
    values = X.astype(np.float64) - forest.means
    for layer in forest.layers:
        values = np.maximum(values @ layer[:, :-1].T + layer[:, -1], 0)
    return values


def reach_of(children, logits, decide=expit):
    reach = np.ones((len(logits), 2 * len(children) + 1))
    for split, (left, right) in enumerate(children):
        reach[:, left] = reach[:, split] * decide(logits[:, split])
        reach[:, right] = reach[:, split] - reach[:, left]
    return reach[:, len(children) :]


def by_tree(forest, X, decide=expit):
    values, children = (
        hidden_units(forest, X),
        np.arange(1, 2 ** (forest.depth + 1) - 1).reshape(-1, 2),
    )
    return np.array(
        [
            reach_of(children, values[:, units] @ splits[:, :-1].T + splits[:, -1], decide) @ leaves
            for units, splits, leaves in zip(
                forest.indices, forest.splits, forest.leaves, strict=True
            )
        ]
    )


def trainer_of(forest, X, y, weights=None, batch_size=48):
    weights = np.ones(len(y)) if weights is None else weights
    descent, source = DescentSettings(1, batch_size, 0.01, 0.0, 0.0), DenseSource(X, False)
    return SoftTrainer(
        forest, source, y.astype(np.int32), weights, descent, np.random.default_rng(0), 2
    )


def predicted(forest, X, is_hard=False):
    out = np.empty((len(X), forest.leaves.shape[2]))
    replace(forest, is_hard=is_hard).write_scores(DenseSource(X, False), out, 2)
    return out


@pytest.fixture
def rows(rng):
    return rng.normal(size=(40, 5)).astype(np.float32), rng.integers(3, size=40)


@pytest.mark.parametrize("widths", [(5,), (5, 70, 6)])
def test_routing_matches_numpy(instruction_set, widths, rng):
    forest, X = random_forest(rng, widths), rng.normal(size=(300, 5)).astype(np.float32)
    assert_allclose(predicted(forest, X), by_tree(forest, X).mean(axis=0), atol=1e-5)
    hard = by_tree(forest, X, lambda logits: logits >= 0).mean(axis=0)
    assert_allclose(predicted(forest, X, is_hard=True), hard, atol=1e-6)


@pytest.mark.parametrize("widths", [(5,), (5, 70, 6)])
def test_the_gradient_matches_finite_differences(instruction_set, widths, rows, rng):
    (X, y), weights, forest = rows, rng.random(40), random_forest(rng, widths)
    trainer = trainer_of(forest, X, y, weights)
    trainer.differentiate(*next(trainer._batches(np.arange(40))))

    def loss(change):
        ends = np.cumsum([layer.size for layer in forest.layers], dtype=int)
        parts = np.split(trainer.parameters + change, ends)
        *layers, splits = map(
            np.reshape, parts, [matrix.shape for matrix in (*forest.layers, forest.splits)]
        )
        moved = replace(forest, layers=layers, splits=splits)
        return -(weights * np.log(by_tree(moved, X)[:, np.arange(40), y])).sum()

    chosen = rng.permutation(len(trainer.parameters))[:80]
    steps = 1e-6 * np.eye(len(trainer.parameters))[chosen]
    slopes = [(loss(step) - loss(-step)) / 2e-6 for step in steps]
    assert_allclose(trainer.gradient[chosen], slopes, atol=2e-4)
    assert np.abs(slopes).max() > 0.1


def test_a_tree_of_any_shape(instruction_set, rng):
    children = np.array([[4, 1], [2, 5], [6, 3], [8, 7]], np.int32)
    block, weights = (rng.normal(size=s).astype(np.float32) for s in [(20, 32), (1, 4, 20)])
    leaves = rng.dirichlet(np.ones(3), (1, 5)).astype(np.float32)
    trees = SoftTrees(children, np.arange(20, dtype=np.int32)[None], weights, leaves, 32, 1)
    reach, y = reach_of(children, (weights[0] @ block).T), rng.integers(3, size=32, dtype=np.int32)
    assert_allclose(trees.predict(block, False), reach @ leaves[0], atol=1e-5)
    hard = reach_of(children, (weights[0] @ block).T, lambda logits: logits >= 0)
    assert_allclose(trees.predict(block, True), hard @ leaves[0])

    sums, of_truth = np.zeros((1, 5, 3)), (reach @ leaves[0])[np.arange(32), y]
    trees.count(block, y, np.ones(32, np.float32), sums, losses := np.zeros(1))
    assert_allclose(sums[0], (reach / of_truth[:, None]).T @ np.eye(3)[y], rtol=1e-4, atol=1e-4)
    assert losses[0] == pytest.approx(-np.log(of_truth).sum(), 1e-4)
    with pytest.raises(ValueError, match="do not make soft trees"):
        SoftTrees(children[::-1], np.arange(20, dtype=np.int32)[None], weights, leaves, 32, 1)


def test_it_agrees_with_the_torch_layer(rows, rng):
    torch = pytest.importorskip("torch")
    from ndftree.torch import SoftDecisionForest

    (X, y), forest = rows, random_forest(rng)
    layer = SoftDecisionForest(6, 3, n_estimators=2, depth=3, max_features=4)
    state = {
        "weight": forest.splits[..., :-1],
        "bias": forest.splits[..., -1],
        "feature_indices": forest.indices,
        "leaf_logits": np.log(forest.leaves),
    }
    layer.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    features, labels = torch.tensor(hidden_units(forest, X)).float(), torch.tensor(y)
    assert_allclose(predicted(forest, X), layer(features).exp().detach(), atol=1e-5)

    trainer = trainer_of(forest, X, y)
    trainer.differentiate(*next(trainer._batches(np.arange(40))))
    joint = layer.leaf_probabilities(features) * layer.leaf_distributions.permute(2, 0, 1)[labels]
    (-joint.sum(dim=2).log().sum()).backward()
    assert_allclose(trainer.split_gradient[..., :-1], layer.weight.grad, atol=2e-4)
    assert_allclose(trainer.split_gradient[..., -1], layer.bias.grad, atol=2e-4)

    trainer.update_leaves(np.arange(40))
    layer.update_leaves(features, labels)
    assert_allclose(trainer.forest.leaves, layer.leaf_distributions, atol=1e-4)


def test_adam_matches_its_definition(instruction_set, rng):
    weights = rng.normal(size=9001).astype(np.float32)
    moments, expected, mean, square = np.zeros((2, 9001), np.float32), weights.astype(float), 0, 0
    for number in (1, 2, 3):
        gradient = rng.normal(size=9001).astype(np.float32)
        _dense.adam(adam_step(number, 0.1, 0.5, 1e-12), gradient, moments, weights, 2)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        step = mean / (1 - 0.9**number) / np.sqrt(square / (1 - 0.99**number))
        expected = expected * np.exp(-0.05) - 0.1 * step
    assert_allclose(weights, expected, atol=1e-5)


def test_leaf_updates_never_raise_the_loss(rows, rng):
    (X, y), forest = rows, random_forest(rng, (5,), depth=5, n_classes=4)
    forest.splits[:, [0, 1, 3, 7], -1] = -1e4
    order = np.argsort(y)  # so that batches lack classes
    trainer = trainer_of(forest, X[order], y[order], batch_size=7)
    losses = [trainer.update_leaves(np.arange(40)) for _ in range(50)]
    assert np.diff(losses).max() < 1e-5 < losses[0] - losses[-1]
    assert_allclose(trainer.forest.leaves.sum(axis=2), 1, atol=1e-5)
    assert_array_equal(trainer.forest.leaves[:, :2], forest.leaves[:, :2])


def test_depth_12_with_huge_inputs(rows, rng):
    (X, y), forest = rows, random_forest(rng, (5,), depth=12)
    trainer = trainer_of(forest, 1000 * X, y)
    trainer.differentiate(*next(trainer._batches(np.arange(40))))
    assert np.isfinite(trainer.gradient).all()
    block = trainer.runner.blocks[-1]
    assert_allclose(trainer.runner.trees.predict(block, False).sum(axis=1), 2, atol=1e-4)
    assert np.isfinite(trainer.update_leaves(np.arange(40)))


def test_defaults_learn_a_curved_boundary(rng):
    X = rng.normal(size=(1500, 2))
    y = (X[:, 0] * X[:, 1] > 0) + 2 * (np.hypot(*X.T) > 1.2)
    model = SoftDecisionForestClassifier(
        leaf_update="fixed_point", max_iter=40, random_state=0
    ).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.95
    assert model.set_params(routing="hard").score(X[1000:], y[1000:]) > 0.95
    assert model.n_iter_ == 40
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 4
    assert model.leaf_distributions_.shape == (8, 8, 4)


@pytest.mark.parametrize("scale", [1e-50, 1, 1e39])
def test_linear_splits_at_any_scale(scale):
    (X, y), (X_test, y_test) = diagonal(), diagonal(1000, 1)
    model = soft(
        hidden_layer_sizes=(), max_features=None, max_iter="auto", learning_rate="auto"
    ).fit(X * scale, y)
    assert model.score(X_test * scale, y_test) > 0.95


def test_frames_missing_values_and_sparse_rows(rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "town": rng.choice(list("abc"), 400)})
    frame.loc[::3, "x"] = np.nan
    y = np.where(frame["x"].isna(), "gap", frame["town"])
    assert soft().fit(frame, y).score(frame, y) > 0.98
    X = rng.normal(size=(200, 12)) * (rng.random((200, 12)) < 0.2)
    dense, by_entry = (soft().fit(table, X[:, 0] > 0) for table in (X, sparse.csr_array(X)))
    assert_allclose(dense.predict_proba(X), by_entry.predict_proba(sparse.csr_array(X)), atol=1e-5)


def test_weights():
    X, y = noisy_classes(300)
    weights = np.arange(300) % 3
    with_zeros = soft().fit(X, y, weights * 2.0**600).predict_proba(X)
    kept = weights > 0
    assert_array_equal(with_zeros, soft().fit(X[kept], y[kept], weights[kept]).predict_proba(X))
    shares = soft(class_weight={0: 9}).fit(np.ones((300, 1)), y % 2).predict_proba([[1]])
    assert shares[0, 0] == pytest.approx(0.9, abs=0.03)


def test_more_classes_than_leaves_and_a_single_class():
    X, y = noisy_classes(300, n_classes=6)
    assert soft(depth=1).fit(X, y).predict_proba(X).min() > 0
    assert soft().fit(X[:1], ["only"]).predict(X[:2]).tolist() == ["only", "only"]


def test_early_stopping_keeps_the_best_epoch(rng):
    X, y = rng.normal(size=(300, 30)), rng.integers(2, size=300)
    settings = {"early_stopping": True, "n_iter_no_change": 3, "input_noise": 0, "max_iter": 60}
    model = soft(**settings).fit(X, y)
    assert model.n_iter_ == np.argmin(model.validation_loss_curve_) + 4 < 60
    assert (
        model.score(X, y) < soft(**settings | {"early_stopping": False}).fit(X, y).score(X, y) - 0.1
    )
    with pytest.raises(ValueError, match="no row to hold out"):
        model.fit(X[:2], [0, 1])


def test_threads_change_neither_the_model_nor_blas():
    X, y = noisy_classes(300)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(3) as pool:
            models = [soft(n_jobs=n, max_iter=3, hidden_layer_sizes=(150,)) for n in (1, 2, 3)]
            first, *others = pool.map(lambda model: model.fit(X, y).predict_proba(X), models)
        assert threadpool_info() == before
    for other in others:
        assert_array_equal(other, first)


def test_memory_grows_with_the_batch():
    X, y = diagonal(20_000)
    tracemalloc.start()
    soft(n_estimators=1, depth=10, max_iter=1, hidden_layer_sizes=()).fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 2**10  # a quarter of a float for each row and leaf


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"depth": 28}, "Lower depth"),
        ({"depth": 1000}, "depth must be"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, "Lower hidden_layer_sizes"),
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes must be"),
        ({"routing": "fast"}, "'soft', 'hard'"),
        ({"class_weight": "even"}, "class_weight must be"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        soft(**settings).fit(*diagonal())


def test_ctrl_c_leaves_the_earlier_fit():
    X, y = diagonal()
    model = soft().fit(X, y)
    before = model.predict_proba(X), list(model.loss_curve_)
    with interrupted_soon():
        model.set_params(max_iter=10**9).fit(X[:, :3], y)
    assert_array_equal(model.predict_proba(X), before[0])
    assert model.loss_curve_ == before[1]


def test_inspection(tmp_path, capsys):
    X, y = diagonal()
    model = soft(depth=2, hidden_layer_sizes=(10,), verbose=1).fit(X, y)
    assert "100%" in capsys.readouterr().err
    found = describe(model)
    assert (found.n_nodes, found.n_weights, found.n_bytes) == (21, 40 + 45, len(to_bytes(model)))
    assert (
        found.multiply_adds
        == 40 + 45 + 24
        > describe(model.set_params(routing="hard")).multiply_adds
    )
    assert compare([model], X, y).rows[0]["accuracy"] == model.score(X, y)
    write_report(model, tmp_path / "report.html", X, y)
    assert "ROC AUC" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(TypeError, match="grown"):
        plot_tree(model)
