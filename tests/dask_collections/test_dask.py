"""Dask's clients, arrays and frames, and the forests that are fitted on them."""

import datetime
import os
import pickle
import signal
import threading
import time

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import (
    assert_same_trees,
    boosting,
    forest,
    needs_linux,
    noisy_classes,
    separable,
    soft,
    tree,
)
from numpy.testing import assert_allclose, assert_array_equal
from raw_tables import everything
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score
from small_problems import booster, numbers

import ndftree
from ndftree._fit._grown._growth import GrowthJob

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
_sampling = pytest.importorskip("ndftree.dask._sampling")


def test_joblib_sends_the_data_once_and_gets_the_same_trees(client, monkeypatch):
    X, y = noisy_classes(3000)
    expected, sent = forest(12, oob_score=False, max_samples=0.5).fit(X, y), []
    monkeypatch.setattr(
        GrowthJob, "__getstate__", lambda job: sent.append(1) or vars(job), raising=False
    )
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as tasks:
        model = forest(12, max_samples=0.5).fit(X, y)
    assert_same_trees(model, expected)
    assert sum("grow" in str(task["key"]) for task in tasks.data) == 12
    assert len(sent) <= 2  # Dask pickles it once more, to try it


@pytest.mark.parametrize("model", [forest(4), boosting(max_iter=3)], ids=["forest", "boosting"])
def test_a_client_that_is_not_the_default(cluster, model):
    X, y = noisy_classes(400)
    expected = clone(model).fit(X, y)
    with distributed.Client(cluster, set_as_default=False) as client:
        lazy = [da.from_array(X, (100, -1)), da.from_array(y, 100)]
        held = client.persist(lazy)

        def with_joblib():
            with joblib.parallel_config(backend="dask", client=client):
                return clone(model).fit(X, y)

        def partitioned_with_joblib():
            with joblib.parallel_config(backend="dask", client=client):
                return ndftree.dask.fit(model, *lazy)

        def as_current():
            with client.as_current():
                return ndftree.dask.fit(model, *lazy)

        def persisted():
            return ndftree.dask.fit(model, *held)

        for fit in with_joblib, partitioned_with_joblib, as_current, persisted:
            with distributed.get_task_stream(client) as tasks:
                assert_same_trees(fit(), expected)
            assert any("grow" in str(t["key"]) or "boost" in str(t["key"]) for t in tasks.data)
        labels = client.compute(ndftree.dask.predict(expected, held[0])).result()
        assert_array_equal(labels, expected.predict(X))


def test_a_frame_that_another_client_than_the_default_holds(client):
    X, y = noisy_classes(400)
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 3)
    options = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(set_as_default=False, silence_logs=60, **options) as other:
        held = other.persist(frame)
        model = ndftree.dask.fit(forest(2), held[held["y"] >= 0], "y")
    assert_same_trees(model, forest(2).fit(X, y))


@pytest.mark.parametrize(
    "values",
    [
        [True, False],
        [datetime.date(2024, 1, 30), datetime.date(2023, 5, 1)],
        [datetime.datetime(2024, 1, 30, 9, 30), datetime.datetime(2024, 1, 30)],
        [datetime.time(9, 30), datetime.time(17)],
    ],
    ids=lambda values: type(values[0]).__name__,
)
@pytest.mark.parametrize("source", ["pandas", "objects", "parquet"])
@pytest.mark.parametrize("model", [forest(4), boosting(max_iter=9)], ids=["forest", "boosting"])
def test_objects_with_gaps_give_the_local_model(model, source, values, tmp_path):
    # The partitions have no gap, some gaps, and only gaps.
    y = np.r_[np.arange(60) % 2, np.arange(60) % 3, np.full(60, 2)]
    X = pd.DataFrame({"c": pd.Series([[*values, None][k] for k in y], dtype=object)})
    expected = clone(model).fit(X, y)
    with dask.config.set({"dataframe.convert-string": source != "objects", "scheduler": "sync"}):
        if source == "parquet":
            table = pa.table({"c": X["c"].tolist(), "y": y})
            for part in range(3):
                pq.write_table(table[60 * part : 60 * part + 60], tmp_path / f"{part}.parquet")
            lazy = dd.read_parquet(tmp_path)
        else:
            lazy = dd.from_pandas(X.assign(y=y), 3)
        fitted = ndftree.dask.fit(model, lazy, "y")
        assert_array_equal(fitted.predict_proba(X), expected.predict_proba(X))
        for each in fitted, expected:
            assert_array_equal(ndftree.dask.predict(each, lazy[["c"]]).compute(), y)


def test_text_that_spells_booleans_stays_text_where_it_must():
    X = pd.DataFrame({"a": ["True", "False"] * 30, "b": ["True", "False", "Maybe"] * 20})
    lazy, y = dd.from_pandas(X.assign(y=np.arange(60) % 6), 3), np.arange(60) % 6
    for declared in None, ["a"]:
        model = ndftree.dask.fit(forest(4, categorical_features=declared), lazy, "y")
        assert_array_equal(model.predict(X), y)
        assert_array_equal(ndftree.dask.predict(model, lazy[["a", "b"]]).compute(), y)


def test_a_fit_within_a_task_stays_on_its_worker(client):
    X, y = noisy_classes(300)
    expected = cross_val_score(forest(2), X, y, cv=3)
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(cross_val_score(forest(2), X, y, cv=3, n_jobs=2), expected)


@needs_linux
@pytest.mark.parametrize("is_partitioned", [False, True])
def test_killing_a_worker_in_mid_fit(client, is_partitioned):
    X, y = noisy_classes(4000)

    def fit():
        if is_partitioned:
            return ndftree.dask.fit(
                forest(60), da.from_array(X, 500), da.from_array(y), max_rows=3000
            )
        with joblib.parallel_config(backend="dask"):
            return forest(60).fit(X, y)

    def growing(dask_scheduler):
        return [
            task.processing_on.address
            for task in dask_scheduler.tasks.values()
            if "grow" in str(task.key) and task.processing_on
        ]

    def kill_one():
        while not (finished.is_set() or (busy := client.run_on_scheduler(growing))):
            time.sleep(0.01)
        if not finished.is_set():
            os.kill(workers[busy[0]], signal.SIGKILL)
            killed.append(busy[0])

    expected, workers, killed, finished = fit(), client.run(os.getpid), [], threading.Event()
    killer = threading.Thread(target=kill_one)
    killer.start()
    try:
        model = fit()
    finally:
        finished.set()
        killer.join()
    assert killed
    assert_same_trees(model, expected)


def test_a_frame_that_is_sorted_by_label(client, rng):
    X, y = noisy_classes(6000)
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(town=rng.choice(list("xyz"), 6000))
    frame["label"] = np.where(frame["town"] == "x", "x", np.array(list("pqrs"))[y])
    frame.loc[:4, ["a", "label"]] = 50.0, "rare"
    train, test = frame[:5000].sort_values("label", ignore_index=True), frame[5000:]
    model = ndftree.dask.fit(forest(), dd.from_pandas(train, 10), "label", max_rows=1000)
    local = forest().fit(train.drop(columns="label"), train["label"])
    rows = test.drop(columns="label")
    assert model.score(rows, test["label"]) > local.score(rows, test["label"]) - 0.03
    rare, place = frame[:5].drop(columns="label"), list(model.classes_).index("rare")
    ours, theirs = (each.predict_proba(rare)[:, place].mean() for each in (model, local))
    assert ours > max(0.8 * theirs, 0.25)
    shares = train["label"].value_counts(normalize=True).sort_index()
    assert_allclose(np.mean([each.tree_.value[0][0] for each in model], axis=0), shares, atol=0.01)
    assert {member.tree_.n_node_samples[0] <= 1000 for member in model.estimators_} == {True}
    assert_same_trees(pickle.loads(pickle.dumps(model)), model)

    lazy = dd.from_pandas(rows, 4)
    lazy = lazy.map_partitions(lambda part: part.loc[5300:])  # which leaves one partition empty
    labels, shares = (
        function(model, lazy).compute()
        for function in (ndftree.dask.predict, ndftree.dask.predict_proba)
    )
    assert labels.index.equals(rows.index[300:])
    assert_array_equal(labels, model.predict(rows[300:]))
    assert_array_equal(shares[model.classes_], model.predict_proba(rows[300:]))


def test_a_table_that_fits_one_sample_gives_the_local_model(rng):
    (X, y), weights = noisy_classes(900), rng.integers(3, size=900)
    lazy = da.from_array(X, (200, 3)), da.from_array(y, 70)
    model = ndftree.dask.fit(forest(5), *lazy, sample_weight=da.from_array(weights))
    assert_same_trees(model, forest(5).fit(X, y, weights))
    for fitted in (model, soft().fit(X, y)):
        assert_array_equal(ndftree.dask.predict(fitted, lazy[0]), fitted.predict(X))
        assert_allclose(
            ndftree.dask.predict_proba(fitted, lazy[0]), fitted.predict_proba(X), atol=1e-6
        )


@pytest.mark.parametrize("bootstrap", [False, True])
def test_probabilities_are_calibrated_as_in_a_local_fit(bootstrap):
    X, y = separable()
    blank = forest(topology="threshold", bootstrap=bootstrap)
    model = ndftree.dask.fit(blank, da.from_array(X, 300), da.from_array(y))
    assert model.probability_power_ > 1
    assert_array_equal(model.predict_proba(X), blank.fit(X, y).predict_proba(X))


def test_bad_arguments():
    X, y = map(da.from_array, noisy_classes(100))
    for arguments, kind, message in [
        ((tree(), X, y), TypeError, "takes a NeuralDecisionForestClassifier"),
        ((forest(oob_score=True), X, y), ValueError, "oob_score"),
        ((booster(cv=KFold()), X, y), ValueError, "does not support cv"),
        ((booster(warm_start=True), X, y), ValueError, "does not support warm_start"),
        ((booster("squared_error"), X, X), ValueError, "this model predicts one"),
        ((forest(l1=-1), X, y), ValueError, "l1 must be"),
        ((forest(), X.compute(), y), TypeError, "X must be a Dask"),
        ((forest(), X, "label"), TypeError, "y must be a Dask"),
        ((forest(), X, X > 0), TypeError, "several outputs only for a regressor"),
        ((regressor(), X, da.where(y, y, np.nan)), ValueError, "In partition 0: .*NaN"),
        ((forest(), X, y[:50]), ValueError, "100 rows, but y has 50"),
        ((forest(), X.rechunk(10), y[:50]), ValueError, "10 partitions"),
    ]:
        with pytest.raises(kind, match=message):
            ndftree.dask.fit(*arguments)


@pytest.mark.parametrize("source", ["parquet", "shuffle", "merge"])
def test_rows_keep_their_labels(source, tmp_path, rng):
    frame = pd.DataFrame(rng.normal(size=(800, 4)), columns=list("abcd"))
    frame["y"] = (frame["a"] > 0).astype(int)
    table = dd.from_pandas(frame, 8)
    if source == "parquet":
        table.to_parquet(tmp_path)
        table = dd.read_parquet(tmp_path)
    elif source == "shuffle":
        table = table.shuffle("b")
    else:
        table = table.merge(dd.from_pandas(frame[["b"]], 4), on="b")
    with dask.config.set(scheduler="threads", num_workers=2):
        model = ndftree.dask.fit(forest(2), table, "y")
    assert model.score(frame[list("abcd")], frame["y"]) > 0.99


def regressor(n_estimators=4, **parameters):
    return ndftree.NeuralDecisionForestRegressor(n_estimators, random_state=0, **parameters)


CASES = {
    "numbers": (regressor, {}, lambda Y: Y[:, 0]),
    "several outputs": (regressor, {}, lambda Y: Y),
    "heavy tail": (regressor, {}, lambda Y: np.exp(3 * (Y[:, 0] - 20) * (Y[:, 0] * 1e3 % 1))),
    "poisson": (regressor, {"criterion": "poisson"}, lambda Y: Y[:, 0].round()),
    "monotonic": (regressor, {"monotonic_cst": [1, 0, -1]}, lambda Y: Y[:, 0]),
    "monotonic classes": (forest, {"monotonic_cst": [1, 0, -1]}, lambda Y: Y[:, 0] > 20),
    "balanced": (forest, {"bootstrap": "balanced"}, lambda Y: Y[:, 0] > 21),
}


@pytest.mark.parametrize("case", CASES)
def test_both_ways_to_fit_give_the_local_model(client, case):
    (make, parameters, target), (X, Y) = CASES[case], numbers()
    y, lazy = target(Y), da.from_array(X, 150)
    local = make(4, **parameters).fit(X, y)
    with joblib.parallel_config(backend="dask"):
        shared = make(4, **parameters).fit(X, y)
    assert_same_trees(shared, local)
    model = ndftree.dask.fit(make(4, **parameters), lazy, da.from_array(y, (90, 1)[: y.ndim]))
    assert_same_trees(model, local)
    if make is forest:
        assert_array_equal(model.predict_proba(X), local.predict_proba(X))
    for on_dask in (shared, model) if make is regressor else ():
        assert_array_equal(on_dask.predict_quantiles(X, 0.9), local.predict_quantiles(X, 0.9))
    found = ndftree.dask.predict(model, lazy)
    assert found.shape == y.shape
    assert_array_equal(found.compute(), local.predict(X), strict=True)


@pytest.mark.parametrize("names", ["p", ["p", "q"]])
def test_a_frame_that_is_sorted_by_its_number(names, tmp_path):
    frame = pd.DataFrame(np.hstack(numbers(2000)), columns=list("abcpq"))
    frame = frame.sort_values("p", ignore_index=True)[[*"abc", *names]]
    model = ndftree.dask.fit(regressor(), dd.from_pandas(frame, 8), names, max_rows=400)
    ndftree.save(model, tmp_path / "m.ndf")
    model, rows = ndftree.load(tmp_path / "m.ndf"), frame[list("abc")]
    assert model.score(rows, frame[names]) > 0.8
    assert max(member.tree_.n_node_samples[0] for member in model) <= 400
    lazy = dd.from_pandas(rows, 4).map_partitions(lambda part: part.loc[600:])
    found = ndftree.dask.predict(model, lazy).compute()
    assert found.index.equals(rows.index[600:])
    assert_array_equal(found, model.predict(rows[600:]))
    assert 0.4 < np.mean(frame[names].to_numpy() < model.predict_quantiles(rows, 0.5)) < 0.6
    with pytest.raises(TypeError, match="needs a classifier"):
        ndftree.dask.predict_proba(model, lazy)


def test_no_sample_has_a_row_that_was_held_out():
    ids = da.arange(1000, chunks=300)
    rows = _sampling.Population(_sampling.partitions(ids[:, None], ids % 3 - 1, None, True), True)
    held, rest = dask.compute(rows.hold_out(100, 0), rows.sample(1000, 0, False))
    assert len(held.y) == 100
    assert_array_equal(np.sort(np.append(held.X, rest.X)), np.arange(1000))


def test_intervals_from_samples_cover_new_rows():
    """Unsmoothed trees fit their own rows exactly, so a leak would narrow the intervals."""
    X, Y = numbers(8000)
    y, weights = Y[:, 0].copy(), np.arange(4000) % 8
    y[:4000][weights == 0] += 100
    X_fit, y_fit, weights = (da.from_array(array[:4000], 700) for array in (X, y, weights))
    model = regressor(leaf_smoothing=0, bootstrap=False, n_steps=2)
    model = ndftree.dask.fit(model, X_fit, y_fit, sample_weight=weights, max_rows=3500)
    low, high = model.predict_quantiles(X[4000:], [0.1, 0.9]).T
    assert np.mean((low <= y[4000:]) & (y[4000:] <= high)) == pytest.approx(0.8, abs=0.06)
    assert high.max() < 50


def test_every_sample_has_the_rare_counts():
    X, y = da.from_array(numbers(5000)[0], 1000), np.zeros(5000)
    y[:5] = 3
    model = regressor(criterion="poisson", bootstrap=False)
    fitted = ndftree.dask.fit(model, X, da.from_array(y), max_rows=100)
    assert_allclose([member.tree_.value[0].item() for member in fitted], y.mean(), rtol=0.05)
    y[4000] = -1
    with pytest.raises(ValueError, match="negative"):
        ndftree.dask.fit(model, X, da.from_array(y), max_rows=100)


def test_a_balanced_bootstrap_stays_balanced_in_samples():
    X, Y = numbers(3000)
    lazy = da.from_array(X, 500), da.from_array(Y[:, 0] > 22.5)
    for member in ndftree.dask.fit(forest(4, bootstrap="balanced"), *lazy, max_rows=300):
        assert_allclose(member.tree_.value[0].ravel(), 0.5, rtol=1e-5)


def test_a_classifier_of_several_outputs(client):
    X, Y = numbers()
    rows = pd.DataFrame(X, columns=list("abc"))
    labels = pd.DataFrame({"p": np.where(Y[:, 0] > 20, "high", "low"), "q": Y[:, 1] > 20})
    with joblib.parallel_config(backend="dask"):
        model = forest(2).fit(rows, labels)
    assert_same_trees(model, forest(2).fit(rows, labels))
    lazy = dd.from_pandas(rows, 3)
    assert_array_equal(ndftree.dask.predict(model, lazy).compute(), model.predict(rows))
    with pytest.raises(ValueError, match="needs one output"):
        ndftree.dask.predict_proba(model, lazy)


@pytest.mark.parametrize(
    "name", ["NeuralDecisionForestRegressor", "NeuralDecisionBoostingRegressor"]
)
def test_later_samples_get_their_own_scores_of_text(client, name):
    (X, y), (later, truth) = everything(), everything(1)
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    fitted = ndftree.dask.fit(getattr(ndftree, name)(random_state=0), frame, "y", max_rows=600)
    assert fitted.score(later, truth) > 0.6
