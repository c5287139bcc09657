"""`compress` on boosted models."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import claims, encoder_of, noisy_numbers, original_of, outputs_of, trees_of, with_trees
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, r2_score
from sklearn.model_selection import KFold

import ndftree
from ndftree import (
    NeuralDecisionBoostingClassifier,
    NeuralDecisionBoostingRegressor,
    NeuralDecisionEnsembleClassifier,
    NeuralDecisionEnsembleRegressor,
)
from ndftree._base import model_of, read_rows
from ndftree._compression._boosted import _compressor, _network, _students
from ndftree._compression._boosted._categories import CategoryPruner, encoder_bytes, without_unread
from ndftree._compression._context import Context
from ndftree._format._files import to_bytes
from ndftree._model import SumOfSoftTrees, SumOfTrees
from ndftree.inspection import describe, explain

SMALL = {"n_bags": 2, "max_iter": 15, "learning_rate": 0.3, "max_depth": 4, "random_state": 0}
NEW, KEPT = _students.Student.regrow, _students.Student.keep
each_way = pytest.mark.parametrize("candidate", [NEW, KEPT], ids=["new", "kept"])


@pytest.fixture(autouse=True)
def _little_effort(monkeypatch):
    monkeypatch.setattr(_compressor, "_FEWEST_BLENDS", 1500)
    monkeypatch.setattr(_compressor, "_MOST_BLENDS", 1500)
    monkeypatch.setattr(_students, "_STAGES", (0.5, 1.05))
    monkeypatch.setattr(_students, "_SAMPLED_TREES", 8)


def regressor(**parameters):
    return NeuralDecisionBoostingRegressor(**SMALL | {"n_jobs": 1} | parameters)


def classifier(**parameters):
    return NeuralDecisionBoostingClassifier(**SMALL | {"n_jobs": 1} | parameters)


def compress(model, X, y, max_bytes=2200, **options):
    options = {"random_state": 0, "n_jobs": 1, **options}
    small = ndftree.compress(model, X, y, max_bytes=max_bytes, **options)
    assert len(to_bytes(small)) <= max_bytes
    return small


def build(candidate, model, X, y, max_bytes=2200, **options):
    """Compress in one way, without the search. Kept trees get the room that one bag needs."""
    if candidate is KEPT:
        max_bytes = max(max_bytes, int(0.55 * len(to_bytes(model))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_compressor, "_WAYS", [candidate])
        return compress(model, X, y, max_bytes, **options)


def shops(n=3000, seed=0):
    """Common and rare shops, whose effect also depends on the item. One column says nothing."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(400, 5))
    shop, item = (400 * rng.random(n) ** 4).astype(int), rng.integers(4, size=n)
    columns = {"shop": [f"shop {k}" for k in shop], "item": [f"item {k}" for k in item]}
    X = pd.DataFrame(columns | {"x": rng.normal(size=n), "idle": "same"})
    return X, effects[shop, 4] + effects[shop, item] + X["x"] + 0.3 * rng.normal(size=n)


@pytest.fixture(scope="module")
def shop_model():
    model = regressor().fit(*shops())
    assert encoder_of(model).pairs
    return model


def test_the_result_is_an_ordinary_model_that_beats_the_first_rounds(tmp_path):
    (X, y), test = noisy_numbers(), noisy_numbers(1000, 1)
    before = to_bytes(model := regressor().fit(X, y))
    small = compress(model, X, y, 1800)
    assert type(small) is type(model)
    assert to_bytes(model) == before
    first = regressor(n_bags=1, max_iter=3).fit(X, y)
    assert len(to_bytes(first)) > 1800
    assert small.score(*test) > max(first.score(*test), model.score(*test) - 0.05)
    ndftree.save(small, path := tmp_path / "small.ndf")
    assert_array_equal(ndftree.load(path).predict(X), small.predict(X))
    assert_allclose(list(small.staged_predict(X))[-1], small.predict(X))
    assert small.feature_importances_.argmin() == 3
    assert len(small.n_iter_per_bag_) == 1
    n_rounds = small.n_iter_
    assert small.set_params(warm_start=True, max_iter=99).fit(*test).n_iter_ > n_rounds


@each_way
@pytest.mark.parametrize("kind", ["two", "three", "absolute_error", "quantile", "poisson"])
def test_every_loss_and_the_loss_that_judges_it(candidate, kind, rng):
    X, y = noisy_numbers(1400)
    if kind in ("two", "three"):
        model, y, loss = (
            classifier(),
            np.digitize(y, [0.5] if kind == "two" else [0, 1.5]),
            log_loss,
        )
    elif kind == "poisson":
        model, y, loss = regressor(loss=kind), rng.poisson(np.exp(y / 2)), mean_poisson_deviance
    else:
        model = regressor(loss=kind, quantile=0.8)

        def loss(y, outputs):
            return mean_pinball_loss(y, outputs, alpha=0.8 if kind == "quantile" else 0.5)

    small = build(candidate, model.fit(X[:400], y[:400]), X[:400], y[:400], 2400)
    before, after = (
        loss(y[400:], outputs_of(each, X[400:]).reshape(1000, -1)) for each in (model, small)
    )
    assert after < 1.25 * before
    original, ctx = original_of(model, X[400:], y[400:]), Context(rng, 1, 0)
    held = original.training, original.learner.objective(original.training)
    judged = [_compressor._losses(*held, ctx, model_of(each)).mean() for each in (model, small)]
    assert judged[1] / judged[0] == pytest.approx(after / before)


@each_way
@pytest.mark.parametrize(("factor", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_any_scale(candidate, factor, offset):
    (X, y), (X_new, y_new) = noisy_numbers(), noisy_numbers(1000, 1)
    y = y * factor + offset
    small = build(candidate, regressor().fit(X, y), X, y)
    assert r2_score(y_new, (small.predict(X_new) - offset) / factor) > 0.8


@each_way
@pytest.mark.parametrize("make", [regressor, classifier])
def test_monotonic_constraints_hold_exactly(candidate, make, rng):
    X, y = noisy_numbers(500, noise=1)
    y = y + np.sin(4 * X[:, 0]) - X[:, 3]
    y = y > 1 if make is classifier else y
    X[rng.random(X.shape) < 0.03] = np.nan
    small = build(candidate, make(monotonic_cst=[1, 0, 0, -1]).fit(X, y), X, y)
    assert small.score(X, y) > 0.5
    for column, direction in [(0, 1), (3, -1)]:
        grid = np.repeat(X[:200], 100, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 100), 200)
        steps = direction * np.diff(
            outputs_of(small, grid).reshape(len(grid), -1)[:, -1].reshape(200, 100)
        )
        assert steps.min() >= 0 < steps.max()


def test_rare_categories_go_first_at_any_thread_count(shop_model, tmp_path, monkeypatch):
    monkeypatch.setattr(_compressor, "_WAYS", [NEW])
    monkeypatch.setattr(_compressor, "_CATEGORY_SHARES", (0.5, 0.8))
    (X, y), (X_new, y_new) = shops(), shops(1000, 1)
    assert encoder_bytes(encoder_of(shop_model)) > 4000
    options = {"X_val": X_new[:300], "y_val": y_new[:300], "sample_weight": 1 + X.index % 2}
    small, other = (compress(shop_model, X, y, 2500, n_jobs=n, **options) for n in (1, 2))
    assert to_bytes(small) == to_bytes(other)
    kept = encoder_of(small).categories[0].vocabulary.categories
    assert "shop 0" in kept
    assert len(kept) < 200
    ndftree.save(small, path := tmp_path / "small.ndf")
    assert ndftree.load(path).score(X_new, y_new) > shop_model.score(X_new, y_new) - 0.12


def test_categories_without_validation_rows(shop_model):
    small, test = compress(shop_model, *shops(), 5000), shops(1000, 1)
    assert small.score(*test) > shop_model.score(*test) - 0.08


def test_a_kept_category_or_pair_keeps_its_features(shop_model):
    X, _ = shops()
    table, full = read_rows(shop_model, X), encoder_of(shop_model)
    encoder = CategoryPruner(model_of(shop_model), table, np.ones(len(X))).prune_to_fit(2000)
    assert 1500 < encoder_bytes(encoder) <= 2000
    before, after = (coding.encode(table, 1).values for coding in (full, encoder))
    for k in 0, -1:
        block, places = encoder.level_blocks()[k]
        is_kept = (after[:, places] != block.features[-1]).any(axis=1)
        assert 0.3 < is_kept.mean() < 1
        assert_allclose(after[is_kept][:, places], before[is_kept][:, places], atol=0.1)
        assert_allclose(before[~is_kept][:, places].mean(axis=0), block.features[-1], atol=0.1)


def test_dropping_unread_categories_changes_no_prediction(shop_model):
    X, sizes = shops(300)[0], set()
    stumps = regressor(max_depth=1, topology="threshold", n_bags=1).fit(*shops())
    for tree in trees_of(stumps):
        small = with_trees(shop_model, *without_unread([tree], encoder_of(stumps)))
        assert_array_equal(
            small.predict(X), with_trees(shop_model, [tree], encoder_of(stumps)).predict(X)
        )
        sizes.add(
            (len(encoder_of(small).pairs), bool(encoder_of(small).categories[0].vocabulary.unknown))
        )
    assert {(0, False), (1, True)} <= sizes


def test_a_model_that_fits_is_copied_and_then_loses_only_its_records():
    X, y = noisy_numbers()
    model = regressor(cv=list(KFold(2).split(X))).fit(X, y)
    size = len(to_bytes(model))
    assert to_bytes(compress(model, X, y, size)) == to_bytes(model)
    small = compress(model, X, y, size - 1)
    assert_array_equal(small.predict(X), model.predict(X))
    assert small.cv is None is not model.cv
    assert not hasattr(small, "oob_prediction_")


def test_the_smallest_size_is_named_and_gives_the_mean(shop_model):
    X, y = shops()
    with pytest.raises(ValueError, match="smallest possible") as caught:
        compress(shop_model, X, y, 100)
    least = int(re.search(r"has ([\d,]+) bytes", str(caught.value))[1].replace(",", ""))
    assert least < 1200
    with pytest.warns(UserWarning, match="one value only"):
        constant = compress(shop_model, X, y, least + 3).predict(X)
    assert_allclose(constant, y.mean(), atol=0.01 * y.std())


def test_sparse_rows_and_a_single_row():
    X, y = noisy_numbers()
    X = sparse.csr_array(np.pad(X, [(0, 0), (0, 8)]))
    model = regressor().fit(X, y)
    assert build(NEW, model, X, y).score(X, y) > 0.85
    with pytest.warns(UserWarning, match="one value only"):
        assert_allclose(compress(model, X[:1], y[:1]).predict(X[:1]), model.predict(X[:1]), 0.1)


def test_refusals():
    X, y = noisy_numbers()
    model = regressor(topology="perceptron", weight_price=0).fit(X, y)
    with pytest.raises(TypeError, match=r"refine does not take .*Boosting.*n_bags.*use compress"):
        ndftree.refine(model, X, y)
    with pytest.raises(ValueError, match="negative"):
        compress(regressor(loss="poisson").fit(X, np.abs(y)), X, y)
    with pytest.raises(ValueError, match="grew without its monotonic_cst"):
        compress(model.set_params(monotonic_cst=[1, 0, 0, 0]), X, y)


@each_way
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_heavy_tail_keeps_its_total(candidate, loss):
    X, y, weights = claims()
    model = regressor(loss=loss).fit(X, y, weights)
    small = build(candidate, model, X, y, 1600, sample_weight=weights)
    assert weights @ small.predict(X) == pytest.approx(weights @ y, rel=0.04)


def test_no_file_names_a_rare_value(tmp_path):
    X, y = shops()
    counts = X["shop"].value_counts()
    X["shop"] = X["shop"].mask(X["shop"].map(counts) < 3, "rare " + X["shop"])
    small = build(NEW, regressor().fit(X, y), X, y, 4000)
    ndftree.export_c(small, path := tmp_path / "small.c")
    for text in repr(small.__getstate__()), path.read_text():
        assert "shop 0" in text
        assert "rare shop" not in text


@each_way
def test_a_wild_target_keeps_its_total(candidate):
    (X, y), (X_new, y_new) = noisy_numbers(400), noisy_numbers(1000, 1)
    X[0], y[0] = 9, 1e6
    model = regressor(max_iter=40).fit(X, y)
    small = build(candidate, model, X, y, 1800)
    before, after = (np.median(np.abs(m.predict(X_new) - y_new)) for m in (model, small))
    assert after < 1.2 * before + 1
    assert small.predict(X).sum() == pytest.approx(y.sum(), rel=0.03)


@pytest.mark.parametrize("kind", ["squared_error", "poisson", "classes"])
def test_an_ensemble_of_a_smooth_function_becomes_a_network_and_trees(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(_network, "_RECIPE", replace(_network._RECIPE, n_steps=1500))
    monkeypatch.setattr(_students, "_ERROR_THAT_NEEDS_NETWORK", 0)
    X, y = make_friedman1(1500, 5, random_state=0)
    if kind == "classes":
        model, y = NeuralDecisionEnsembleClassifier(), np.digitize(y, [12, 17])
    else:
        model = NeuralDecisionEnsembleRegressor(loss=kind)
    model.set_params(cv=KFold(2), random_state=0).fit(X[:500], y[:500])
    small = compress(model, X[:500], y[:500], 6000)
    assert [type(member) for member in model_of(small).members] == [SumOfTrees, SumOfSoftTrees]
    assert small.score(X[500:], y[500:]) > model.score(X[500:], y[500:]) - 0.03
    ndftree.save(small, path := tmp_path / "small.ndf")
    assert_array_equal(outputs_of(ndftree.load(path), X), outputs_of(small, X))
    assert_allclose(ndftree.load(path).feature_importances_, model.feature_importances_, atol=0.1)
    assert describe(small).n_weights > 1000
    explanation = explain(small, X[:3], background=X[:9])
    assert np.abs(explanation.values).min() > 0
    assert compress(small, X[:500], y[:500], 4000).score(X, y) > 0.75
