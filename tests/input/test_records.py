"""A list of records predicts as the frame of the same rows does."""

import csv
import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import ndftree
from ndftree import NeuralDecisionBoostingRegressor, NeuralDecisionForestClassifier
from ndftree.inspection import explain


@pytest.fixture(scope="module")
def houses():
    rng, n = np.random.default_rng(0), 600
    asked = rng.lognormal(size=n)
    X = pd.DataFrame(
        {
            "town": rng.choice(["Oslo", "Bergen", "Tromsø", None], n),
            "rooms": rng.integers(1, 6, n),
            "street": rng.choice([f"street {k}" for k in range(40)], n),
            "zone": pd.Categorical(rng.integers(1, 4, n)),
            "asked": asked,
            "offered": asked * rng.normal(1, 0.02, n),
            "area": np.where(rng.random(n) < 0.1, np.nan, rng.normal(80, 20, n)),
            "has_lift": rng.random(n) < 0.5,
        }
    )
    y = X["rooms"] + 3 * (X["town"] == "Oslo") + 40 * X["offered"] / asked + X["zone"].cat.codes
    return X, y, NeuralDecisionBoostingRegressor(max_iter=15, random_state=0).fit(X, y)


def test_records_give_the_bits_of_a_frame(houses):
    X, _, model = houses
    records, expected = X.to_dict("records"), model.predict(X)
    assert_array_equal(model.predict(records), expected)
    assert_array_equal([model.predict([record])[0] for record in records[:50]], expected[:50])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(records), expected)
    turned = [{"id": "x", **dict(reversed(record.items()))} for record in records]
    assert_array_equal(model.predict(turned), expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"town": "OSLO "},
        {"town": "Paris"},
        {"town": None},
        {"town": pd.NA},
        {"street": float("nan")},
        {"zone": 2.0},
        {"zone": 9},
        {"zone": "2"},
        {"zone": np.int8(2)},
        {"rooms": "3"},
        {"rooms": None},
        {"rooms": np.float32(2.5)},
        {"has_lift": 1},
        {"asked": 0},
    ],
    ids=str,
)
def test_any_cell_is_read_as_in_a_frame(houses, changes):
    X, _, model = houses
    records = [record | changes for record in X[:3].to_dict("records")]
    assert_array_equal(model.predict(records), model.predict(pd.DataFrame(records)))


def test_rows_of_a_csv_reader_are_those_of_the_frame(houses):
    X, _, model = houses
    reader = csv.DictReader(X.to_csv(index=False).splitlines())
    with pytest.raises(TypeError, match="Make a list of it"):
        model.predict(reader)
    assert_array_equal(model.predict(list(reader)), model.predict(X))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"rooms": "many"}, ValueError, "'rooms'"),
        ({"rooms": float("inf")}, ValueError, "'rooms' of X contains infinity"),
        ({"rooms": 10**400}, ValueError, "'rooms'"),
        ({"rooms": [1, 2]}, TypeError, "'rooms' of X has a cell that is not one value"),
        ({"town": 3}, ValueError, "'town' of X holds numbers"),
        ({"town": ["Oslo"]}, TypeError, "'town'"),
    ],
)
def test_a_bad_cell_is_named(houses, changes, error, message):
    X, _, model = houses
    with pytest.raises(error, match=message):
        model.predict([X[:1].to_dict("records")[0] | changes])


def test_a_bad_record_is_named(houses):
    X, y, model = houses
    first, second = X[:2].to_dict("records")
    del second["rooms"]
    with pytest.raises(ValueError, match=r"Record 1 of X lacks \['rooms'\]"):
        model.predict([first, second])
    with pytest.raises(TypeError, match="Record 1 of X is a list"):
        model.predict([first, list(first.values())])
    with pytest.raises(TypeError, match="Put one record in a list"):
        model.predict(first)
    unnamed = NeuralDecisionBoostingRegressor(max_iter=1).fit(X[["rooms"]].to_numpy(), y)
    with pytest.raises(ValueError, match="fitted on columns without names"):
        unnamed.predict([{"rooms": 3}])


def test_records_of_times_and_text_fit_and_predict(rng):
    start = datetime.datetime(2024, 1, 1)
    records = [
        {"when": start + datetime.timedelta(hours=7 * n), "note": f"{word} parcel number {n}"}
        for n, word in enumerate(rng.choice(["late", "early"], 200))
    ]
    y, X = [record["note"][0] for record in records], pd.DataFrame(records)
    model = NeuralDecisionForestClassifier(4, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_array_equal(model.predict_proba(records), expected)
    assert_array_equal(model.fit(records, y).predict_proba(X), expected)
    notes = [{"note": record["note"]} for record in records]
    assert model.fit(X[["note"]], y).predict(notes).tolist() == y


def test_another_order_of_columns_is_read_by_name(houses):
    pytest.importorskip("shap")
    X, _, model = houses
    turned = X[X.columns[::-1]]
    assert_array_equal(model.predict(turned), model.predict(X))
    assert_array_equal(model.predict(pl.from_pandas(turned)), model.predict(X))
    expected = explain(model, X[:4], background=X[:9], random_state=0).values
    for rows in turned, X.to_dict("records"):
        found = explain(model, rows[:4], background=rows[:9], random_state=0)
        assert_array_equal(found.values, expected)
        assert list(found.to_shap().feature_names) == list(X.columns)


def test_compress_reads_records_as_a_frame_though_it_forgets_categories(houses):
    X, y, model = houses
    from_frame, from_records = (
        ndftree.compress(model, rows, y, max_bytes=2600, random_state=0).predict(X)
        for rows in (X, X.to_dict("records"))
    )
    assert_array_equal(from_records, from_frame)


def test_dates_that_are_categories_may_come_as_text(rng):
    X = pd.DataFrame({"day": pd.to_datetime(rng.choice(["2024-01-30", "2024-02-01"], 60))})
    model = NeuralDecisionForestClassifier(4, categorical_features=["day"], random_state=0)
    model.fit(X, X["day"].dt.month)
    assert model.predict([{"day": "2024-01-30"}, {"day": "2024-02-01"}]).tolist() == [1, 2]
