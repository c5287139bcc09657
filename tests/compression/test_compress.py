"""Models within a budget of bytes."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import (
    diagonal,
    encoder_of,
    forest,
    noisy_classes,
    original_of,
    soft,
    tree,
    trees_of,
    with_trees,
)
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scenes, segmenter
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from stored_models import as_frame, draw_numbers, labels_of
from test_refine import dataset_of

import ndftree
from ndftree._compression import _blends, _distillation
from ndftree._compression._context import Context
from ndftree._compression._grown import _compressor
from ndftree._compression._trees._pruning import Pruner
from ndftree._compression._trees._rounding import round_leaves, round_splits
from ndftree._compression._trees._splits import SplitAlgebra
from ndftree._format._files import to_bytes
from ndftree.inspection import describe, export_text, get_node, importances


@pytest.fixture(autouse=True)
def _little_effort(monkeypatch):
    for name in ("_TRIAL", "_FULL"):
        settings = getattr(_compressor, name)
        schedules = [
            replace(schedule, n_steps=schedule.n_steps // 10) for schedule in settings.schedules
        ]
        monkeypatch.setattr(
            _compressor, name, _compressor.Distillation(settings.n_blends // 20, schedules)
        )


MODELS = {
    "tree": lambda X, y: tree().fit(X, y),
    "forest": lambda X, y: forest(32, oob_score=True).fit(X, y),
    "converted": lambda X, y: ndftree.from_sklearn(
        RandomForestClassifier(20, random_state=0).fit(X, y)
    ),
    "soft": lambda X, y: soft(hidden_layer_sizes=(100, 100), learning_rate=0.01).fit(X, y),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_small_ordinary_model_about_as_good(name, tmp_path):
    X, y = noisy_classes(8000)
    X = X * 10.0 ** np.arange(8) + 1000
    before = to_bytes(model := MODELS[name](X[:4000], y[:4000]))
    small = ndftree.compress(model, X[:4000], y[:4000], max_bytes=3000, random_state=0)
    ndftree.save(small, path := tmp_path / "small.ndf")
    assert path.stat().st_size == describe(small).n_bytes <= 3000 < len(before) / 3
    assert small.score(X[4000:], y[4000:]) > model.score(X[4000:], y[4000:]) - 0.02
    assert_array_equal(ndftree.load(path).predict_proba(X), small.predict_proba(X))
    assert type(small) is type(model)
    assert to_bytes(model) == before
    if name != "soft":
        assert not hasattr(small, "oob_score_")
        assert 2000 < trees_of(small)[0].n_node_samples[0] < 8000
        assert sum(importances(small).values()) == pytest.approx(1)
        assert str(get_node(small, 0))
        assert export_text(small)


@pytest.mark.filterwarnings("ignore:The result predicts one class")
@pytest.mark.parametrize("name", [*MODELS, "segmenter"])
def test_the_smallest_size_is_named_and_can_be_met(name):
    X, y = scenes() if name == "segmenter" else noisy_classes(500)
    model = segmenter(n_stages=2).fit(X, y) if name == "segmenter" else MODELS[name](X, y)
    with pytest.raises(ValueError, match="smallest possible") as caught:
        ndftree.compress(model, X, y, max_bytes=100)
    least = int(re.search(r"has ([\d,]+) bytes", str(caught.value))[1].replace(",", ""))
    for budget in (least, least + 60):
        small = ndftree.compress(model, X, y, max_bytes=budget, X_val=X, y_val=y, random_state=0)
        assert len(to_bytes(small)) <= budget
    with pytest.raises(ValueError, match="smallest possible"):
        ndftree.compress(model, X, y, max_bytes=least - 1)
    if name == "tree":
        with pytest.warns(UserWarning, match="one class only"):
            ndftree.compress(model, X, y, max_bytes=least)


def test_a_model_that_fits_is_copied():
    X, y = diagonal()
    model = forest(2).fit(X, y)
    same = ndftree.compress(model, X, y, max_bytes=len(to_bytes(model)))
    assert same is not model
    assert to_bytes(same) == to_bytes(model)
    with pytest.raises(ValueError, match="max_bytes must be an integer"):
        ndftree.compress(model, X, y, max_bytes="64kB")


def test_frames_threads_and_progress(capsys):
    numbers = draw_numbers(0, 3000)
    frame, y = as_frame(numbers), labels_of(numbers)
    model = forest(32).fit(frame[:1000], y[:1000])
    options = {
        "max_bytes": 6000,
        "X_val": frame[1000:1500],
        "y_val": y[1000:1500],
        "random_state": 0,
    }
    one, three = (
        ndftree.compress(model, frame[:1000], y[:1000], n_jobs=n, verbose=n - 1, **options)
        for n in (1, 3)
    )
    assert "Trying recipes: 100%" in capsys.readouterr().err
    assert to_bytes(one) == to_bytes(three)
    assert one.score(frame[1500:], y[1500:]) > model.score(frame[1500:], y[1500:]) - 0.04


def test_weights_decide_the_labels(rng):
    X, y = rng.normal(size=(1500, 2)), rng.integers(2, size=1500)
    weights = np.where(y == (X[:, 0] > 0), 20, 1)
    model = forest(8, min_samples_leaf=10).fit(X, y, weights)
    small = ndftree.compress(model, X, y, sample_weight=weights, max_bytes=1400, random_state=0)
    assert small.score(X, X[:, 0] > 0) > 0.85


def test_a_wide_sparse_table_is_not_made_dense(monkeypatch, rng):
    monkeypatch.setattr(_blends, "_MOST_CELLS", 1000)
    monkeypatch.setattr(_blends, "DenseSource", None)
    X = rng.normal(size=(1200, 40)) * (rng.random((1200, 40)) < 0.3)
    X, y = sparse.csr_array(X), X[:, 0] > X[:, 1]
    small = ndftree.compress(forest(32).fit(X, y), X, y, max_bytes=3000, random_state=0)
    assert small.score(X, y) > 0.95


def test_blends_hold_only_values_that_occur(rng):
    numbers = draw_numbers(0)
    frame, y = as_frame(numbers), labels_of(numbers)
    model = forest(4).fit(frame, y)
    training = original_of(model, frame, y).training
    dataset = _distillation.distill(original_of(model, frame, y), 2000, 2, Context(rng, 2, 0))
    blends, real = (
        np.nan_to_num(source.values, nan=99) for source in (dataset.source, training.source)
    )
    assert len(np.unique(blends, axis=0)) > 4 * len(real)
    for column in range(7):
        is_fed = encoder_of(model).feature_columns == column
        assert set(map(tuple, blends[:, is_fed])) == set(map(tuple, real[:, is_fed]))


@pytest.mark.parametrize("settings", [{}, {"topology": "mlpc", "weight_price": None}])
def test_rounding_changes_few_routes_and_saves_most_bytes(settings):
    X, y = noisy_classes(3000)
    model = forest(4, min_samples_split=100, **settings).fit(X, y)
    dataset, splits = dataset_of(model, X, y), map(SplitAlgebra, trees_of(model))
    small = with_trees(
        model, [round_leaves(round_splits(algebra, dataset.moments(algebra))) for algebra in splits]
    )
    assert np.mean(small.apply(X) == model.apply(X)) > 0.85
    assert small.score(X, y) > model.score(X, y) - 0.02
    assert len(to_bytes(small)) < 0.55 * len(to_bytes(model))
    assert_allclose(small.feature_importances_, model.feature_importances_, atol=0.06)


@pytest.mark.parametrize("price", [0, 1e-4, 1e-3, 1])
def test_pruning_finds_the_cheapest_subtree(price):
    X, y = noisy_classes(400)
    model = tree(max_depth=5).fit(X, y)
    pruner, right = Pruner(model.tree_), model.tree_.children_right

    def cheapest(node):
        if right[node] < 0:
            return pruner.losses[node]
        return min(
            pruner.losses[node],
            cheapest(node + 1) + cheapest(right[node]) + price * pruner.sizes[node],
        )

    pruned = pruner.prune(price)
    brier = ((with_trees(model, [pruned]).predict_proba(X) - np.eye(4)[y]) ** 2).sum(axis=1).mean()
    assert brier + price * Pruner(pruned).sizes.sum() == pytest.approx(cheapest(0))


@pytest.mark.parametrize("settings", [{"n_stages": 2}, {"n_boxes": None, "max_features": 10}])
def test_a_segmenter(settings, tmp_path):
    (images, masks), test = scenes(6, (48, 48), noise=200), scenes(3, first=9, noise=200)
    masks = [np.where(np.eye(48), 9, 2 * mask) for mask in masks]
    model = segmenter(6, min_samples_split=8, ignore_label=9, **settings).fit(images, masks)
    small = ndftree.compress(model, images, masks, max_bytes=5000, random_state=0)
    ndftree.save(small, path := tmp_path / "small.ndf")
    assert path.stat().st_size <= 5000 < len(to_bytes(model)) / 4
    truth = [2 * mask for mask in test[1]]
    assert small.score(test[0], truth) > model.score(test[0], truth) - 0.05
    assert_array_equal(ndftree.load(path).predict_proba(images[0]), small.predict_proba(images[0]))


@pytest.mark.parametrize("improve", [ndftree.refine, partial(ndftree.compress, max_bytes=1500)])
def test_data_that_lack_a_class_are_refused(improve):
    X, y = noisy_classes(300)
    with pytest.raises(ValueError, match=r"lacks the classes \[3\]"):
        improve(forest(4).fit(X, y), X[y < 3], y[y < 3])
    images, masks = scenes(noise=120)
    with pytest.raises(ValueError, match=r"lacks the classes \[2\]"):
        improve(segmenter().fit(images, masks), images, [np.where(m == 2, 0, m) for m in masks])


def test_a_soft_forest_keeps_the_bits_that_fit(rng):
    X = rng.random((1500, 1))
    y = (20 * X[:, 0]).astype(int)
    model = soft(n_estimators=2, learning_rate=0.05, max_iter=60).fit(X, y)
    small = ndftree.compress(model, X, y, max_bytes=len(to_bytes(model)) - 1, random_state=0)
    assert small.score(X, y) > model.score(X, y) - 0.01


@pytest.mark.parametrize("name", MODELS)
def test_no_class_gets_a_probability_of_zero(name, tmp_path):
    X, y = noisy_classes()
    X[y == 0] += 9
    model = MODELS[name](X, y)
    budget = min(len(to_bytes(model)) - 1, 3000)
    small = ndftree.compress(model, X, y, max_bytes=budget, random_state=0)
    if name == "soft":
        small.set_params(routing="hard")
    ndftree.save(small, path := tmp_path / "small.ndf")
    probabilities = ndftree.load(path).predict_proba(X)
    assert_array_equal(probabilities, small.predict_proba(X))
    assert probabilities.min() > 0


@pytest.mark.parametrize("odds", [-4, -5.5])
def test_a_class_that_is_never_the_likeliest_keeps_its_rate(odds, rng):
    X = rng.normal(size=(14000, 3))
    y = rng.random(len(X)) < 1 / (1 + np.exp(-odds - X[:, 0]))
    model = forest(32).fit(X[:4000], y[:4000])
    small = ndftree.compress(model, X[:4000], y[:4000], max_bytes=2000, random_state=0)
    said = small.predict_proba(X[4000:])[:, 1]
    assert said.mean() == pytest.approx(y[:4000].mean(), rel=0.4)
    assert roc_auc_score(y[4000:], said) > 0.6
