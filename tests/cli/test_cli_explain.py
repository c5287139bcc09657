"""`predict --explain`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from boosted_models import boosted
from files import fail, succeed
from helpers import forest, forest_regressor, soft
from numpy.testing import assert_allclose, assert_array_equal
from pictures import scene, segmenter

import ndftree
from ndftree.inspection import explain
from ndftree.io._tables import _reading as _tables


def houses(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.integers(20, 200, n), "town": rng.choice(["Oslo", "=1+1"], n)})
    X["built"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(5000, size=n), "D")
    X["noise"] = rng.random(n).round(2)
    return X, 5 * X["area"] + 300 * (X["town"] == "Oslo") + 30 * (X["built"].dt.year - 2000)


X, PRICES = houses(300)
NEW, TYPICAL = houses(70, 1)[0], houses(40, 2)[0]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NEW.to_csv("new.csv", index=False)
    TYPICAL.assign(price=1).to_csv("typical.csv", index=False)


def explained(model, *arguments):
    ndftree.save(model, "m.ndf")
    text = succeed("predict", "m.ndf", *arguments, "--explain").out
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


def check(table, values, prefix=""):
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    for n in range(3):
        expected = values[np.arange(len(values)), order[:, n]]
        assert_allclose(table[f"{prefix}contribution_{n + 1}"], expected, atol=1e-9)
        names = np.where(expected, X.columns[order[:, n]], "")
        assert_array_equal(table[f"{prefix}reason_{n + 1}"], names)


def test_the_reasons_are_the_largest_contributions_with_their_values():
    model = forest_regressor().fit(X, PRICES)
    table = explained(model, "new.csv", "--background", "typical.csv", "--quantiles", "0.5")
    assert list(table)[:5] == [
        "prediction",
        "quantile_0.5",
        "reason_1",
        "value_1",
        "contribution_1",
    ]
    check(table, explain(model, NEW, background=TYPICAL).values)
    texts = NEW.astype(str).replace("=1+1", "'=1+1")
    assert set(table["reason_2"]) >= {"area", "town", "built"}
    assert table["value_2"].tolist() == [texts.at[pair] for pair in table["reason_2"].items()]


@pytest.mark.parametrize("edges", [[900], [700, 1100]])
@pytest.mark.parametrize("make", [forest, boosted])
def test_a_classifier_explains_the_class_that_it_predicts(make, edges):
    model = make().fit(X, np.digitize(PRICES, edges))
    values, classes = explain(model, NEW, background=TYPICAL).values, model.predict(NEW)
    values = np.dstack([-values, values]) if values.ndim == 2 else values
    check(explained(model, "new.csv", "--background", "typical.csv"), values[range(70), :, classes])


def test_each_output_has_its_reasons():
    model = forest_regressor().fit(X, np.c_[PRICES, X["noise"]])
    table = explained(model, "new.csv", "--background", "typical.csv")
    values = explain(model, NEW, background=TYPICAL).values
    for output in range(2):
        check(table, values[:, :, output], f"prediction_{output + 1}_")


def test_the_background_is_drawn_from_the_whole_of_a_sorted_file(monkeypatch):
    model = forest_regressor().fit(X, PRICES)
    X.sort_values("area").to_csv("sorted.csv", index=False)
    table = explained(model, "sorted.csv", "--background", "sorted.csv")
    assert table["contribution_1"][:40].mean() < -300
    assert table["contribution_1"][-40:].mean() > 300
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    monkeypatch.setattr(_tables, "_LEAST_ROWS_PER_BLOCK", 50)
    assert explained(model, "sorted.csv", "--background", "sorted.csv").equals(table)


def test_a_column_that_adds_nothing_is_no_reason():
    model = forest_regressor().fit(X[["area", "noise"]].assign(noise=0).to_numpy(), PRICES)
    NEW[["town", "area", "noise"]].to_csv("plain.csv", index=False)
    ndftree.save(model, "m.ndf")
    succeed(
        "predict",
        "m.ndf",
        "plain.csv",
        "--id",
        "town",
        "--explain",
        "--background",
        "plain.csv",
        "-o",
        "out.parquet",
    )
    table = pd.read_parquet("out.parquet")
    assert set(table["reason_1"]) == {"x0"}
    assert table.iloc[:, -3:].drop_duplicates().to_numpy().tolist() == [["", "", 0]]


def test_what_all_the_rows_share_is_still_their_reason():
    model = forest_regressor().fit(X, PRICES)
    NEW.assign(area=199).to_csv("large.csv", index=False)
    assert set(explained(model, "large.csv", "--background", "typical.csv")["reason_1"]) == {"area"}
    assert "needs --background" in fail("predict", "m.ndf", "large.csv", "--explain")


def test_mistakes_are_named():
    ndftree.save(forest_regressor().fit(X, PRICES), "m.ndf")
    NEW[:3].to_csv("few.csv", index=False)
    NEW[["area"]].to_csv("narrow.csv", index=False)
    command = "predict", "m.ndf", "few.csv", "--explain"
    assert "--background" in fail(*command)
    assert "narrow.csv has no column 'town'" in fail(*command, "--background", "narrow.csv")
    assert "without --explain" in fail(*command[:3], "--background", "new.csv")
    assert "read only once" in fail("predict", "m.ndf", "-", "--explain", "--background", "-")
    before = Path("new.csv").read_bytes()
    fail(*command, "--background", "new.csv", "-o", "new.csv")
    assert Path("new.csv").read_bytes() == before
    ndftree.save(soft(max_iter=1).fit(X, PRICES > 900), "m.ndf")
    assert "soft forest" in fail(*command)
    ndftree.save(segmenter().fit(*scene()), "m.ndf")
    assert "--explain does not apply to images" in fail(*command, "-o", "out")
