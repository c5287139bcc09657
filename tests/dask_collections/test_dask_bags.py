"""Boosted models and ensembles on Dask, where each bag is a task."""

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import encoder_of, noisy_classes
from numpy.testing import assert_allclose, assert_array_equal
from raw_tables import everything
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.model_selection import KFold
from small_problems import booster, numbers

import ndftree
from ndftree._fit._boosted._job import BoostingJob

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


def assert_same_bags(model, other, X):
    assert_array_equal(model.n_iter_per_bag_, other.n_iter_per_bag_)
    assert_array_equal(*(np.concatenate(boosted.validation_score_) for boosted in (model, other)))
    method = "predict" if is_regressor(model) else "predict_proba"
    assert_array_equal(getattr(model, method)(X), getattr(other, method)(X))


def shops(n, seed=0, n_shops=50):
    """Rows with a category that gets target statistics, and a positive number."""
    rng = np.random.default_rng(seed)
    size, shop = rng.normal(size=n), rng.integers(n_shops, size=n)
    X = pd.DataFrame({"size": size, "shop": [f"s{number}" for number in shop]})
    return X, pd.Series(20 + size + shop % 3 + rng.normal(size=n))


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        ("log_loss", lambda y: y > 21),
        ("log_loss", lambda y: (y // 2).astype(int)),
        ("squared_error", lambda y: y),
        ("absolute_error", lambda y: y),
        ("poisson", lambda y: y.round()),
    ],
)
def test_both_ways_to_boost_give_the_local_model(client, loss, target):
    (X, y), weights = shops(400), pd.Series(np.arange(400) % 5)
    y, oob = target(y), "oob_decision_function_" if loss == "log_loss" else "oob_prediction_"
    local = booster(loss).fit(X, y, weights)
    assert encoder_of(local).categories[1].statistic
    with joblib.parallel_config(backend="dask"):
        shared = booster(loss).fit(X, y, weights)
    lazy = [dd.from_pandas(table, 3) for table in (X, y, weights)]
    model = ndftree.dask.fit(booster(loss), *lazy[:2], sample_weight=lazy[2])
    for on_dask in (shared, model):
        assert_same_bags(on_dask, local, X)
        assert_array_equal(getattr(on_dask, oob), getattr(local, oob))
    assert_array_equal(ndftree.dask.predict(model, lazy[0]).compute(), local.predict(X))
    if loss == "log_loss":
        shares = ndftree.dask.predict_proba(model, lazy[0]).compute()
        assert_array_equal(shares, local.predict_proba(X))
    for boosted in (model, local):
        boosted.set_params(warm_start=True, max_iter=14).fit(X, y, weights)
    assert_same_bags(model, local, X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_joblib_sends_the_data_once_and_each_bag_is_a_task(client, monkeypatch, form):
    (X, y), sent = noisy_classes(400), []
    X, stopping = form(X), {"X_val": form(X[:50] + 0.1), "y_val": y[:50]}
    local, model = (booster(warm_start=True, n_jobs=2).fit(X, y, **stopping) for _ in range(2))
    local.set_params(max_iter=15).fit(X, y, **stopping)
    monkeypatch.setattr(
        BoostingJob, "__getstate__", lambda job: sent.append(1) or vars(job), raising=False
    )
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as tasks:
        model.set_params(max_iter=15).fit(X, y, **stopping)
    assert_same_bags(model, local, X)
    assert sum("boost" in str(task["key"]) for task in tasks.data) == 3
    assert 1 <= len(sent) <= 2


@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "poisson"])
def test_each_bag_has_its_own_sample_of_sorted_rows(client, loss, tmp_path, monkeypatch):
    X, Y = numbers(3000)
    y = Y[:, 0] > 20 if loss == "log_loss" else Y[:, 0]
    order, seen, run = np.argsort(Y[:2000, 0]), [], BoostingJob.run
    lazy = da.from_array(X[order], 500), da.from_array(y[order], 500)
    model = ndftree.dask.fit(booster(loss, max_iter=20), *lazy, max_rows=300)
    assert model.score(X[2000:], y[2000:]) > 0.85
    assert not any(hasattr(model, name) for name in ("oob_prediction_", "oob_decision_function_"))
    ndftree.save(model, tmp_path / "m.ndf")

    def watched(job, *arguments):
        source = job.training.source
        seen.append(source.read([0], np.arange(source.n_samples))[:, 0])
        return run(job, *arguments)

    monkeypatch.setattr(BoostingJob, "run", watched)
    with dask.config.set(scheduler="sync"):
        alone = ndftree.dask.fit(booster(loss, max_iter=20), *lazy, max_rows=300)
    assert_same_bags(ndftree.load(tmp_path / "m.ndf"), alone, X)
    assert max(map(len, seen)) <= 300
    assert len(np.unique(np.concatenate(seen))) > 600


def test_overlapping_samples_leak_no_label_through_target_statistics():
    (X, y), (X_new, y_new) = (shops(1500, seed, n_shops=700) for seed in range(2))
    lazy = dd.from_pandas(X, 3), dd.from_pandas(y, 3)
    with dask.config.set(scheduler="sync"):
        model = ndftree.dask.fit(booster("squared_error", max_iter=30), *lazy, max_rows=1450)
    local = booster("squared_error", max_iter=30).fit(X, y)
    assert model.score(X_new, y_new) > local.score(X_new, y_new) - 0.03
    best = [
        np.mean([curve.max() for curve in boosted.validation_score_]) for boosted in (model, local)
    ]
    assert best[0] == pytest.approx(best[1], rel=0.15)


def test_each_bag_of_each_member_of_an_ensemble_is_a_task(client):
    X, y = noisy_classes(120, n_classes=2)
    model = ndftree.NeuralDecisionEnsembleClassifier(cv=KFold(2), random_state=0)
    local = clone(model).fit(X, y)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as tasks:
        model.fit(X, y)
    assert_array_equal(model.predict_proba(X), local.predict_proba(X))
    assert sum("train" in str(task["key"]) for task in tasks.data) == 2 * len(model.member_weights_)


def test_an_ensemble_on_partitions_of_text_and_times(client):
    (X, y), (later, truth) = everything(), everything(1)
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = ndftree.NeuralDecisionEnsembleRegressor(random_state=0)
    fitted = ndftree.dask.fit(model, frame, "y", max_rows=300)
    assert fitted.score(later, truth) > 0.55
    predicted = ndftree.dask.predict(fitted, dd.from_pandas(later, npartitions=2)).compute()
    assert_allclose(predicted, fitted.predict(later), atol=1e-5)
