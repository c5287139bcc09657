"""Which task a target gets, rows that lack one, and the rows that are held out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from files import fail, succeed, without_spelling
from sklearn.base import is_regressor

import ndftree
from ndftree._cli._tables._holdout import hold_out_rows

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 3)).round(3), columns=list("abc"))
PRICES = (20_000 + 4000 * X["a"] + RNG.normal(0, 300, 600)).round(2)
FIT = "--target", "y", "--estimator", "forest", "--set", "n_estimators=4", "--jobs", "1"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit(y, *options, inputs=X, sep=",", output="m.ndf"):
    inputs.assign(y=y).to_csv("t.csv", index=False, sep=sep, decimal="," if sep == ";" else ".")
    return succeed("fit", "t.csv", *FIT, *options, "-o", output)


def scores(name="t.csv"):
    return json.loads(succeed("score", "m.ndf", name, "--json").out)


@pytest.mark.parametrize(
    ("spell", "sep"),
    [
        ("{:.0f}".format, ","),
        ("${:,.2f}".format, ","),
        ("{:.3e}".format, ","),
        (lambda price: f"{price:,.2f}".translate(str.maketrans(",.", ".,")), ";"),
        (lambda price: f"{round(price, -3):.0f}", ","),
    ],
)
def test_prices_are_a_quantity(spell, sep):
    assert "(regression)" in fit(PRICES.map(spell), sep=sep).err
    predicted = np.array(succeed("predict", "m.ndf", "t.csv").out.split()[1:], float)
    assert np.abs(predicted - PRICES).mean() < 600


@pytest.mark.parametrize("first_code", [0, 10115])
def test_many_codes_are_classes_and_as_many_counts_are_not(first_code):
    codes = np.arange(600) % 30
    clusters = 0.1 * X + np.random.default_rng(1).normal(size=(30, 3))[codes]
    assert "30 classes (classification)" in fit(first_code + codes, inputs=clusters).err
    assert scores()["accuracy"] > 0.9
    counts = (15 + 5 * X["a"] + 2 * X["b"]).round().clip(0, 29).astype(int)
    assert "add --task classification" in fit(first_code + counts).err
    assert is_regressor(ndftree.load("m.ndf"))


def test_the_summary_names_the_other_task_only_where_it_fits():
    ratings = pd.qcut(PRICES, 5, labels=False) + 1
    summary = fit(ratings).err
    assert "5 classes (classification)" in summary
    assert "add --task regression" in summary
    assert "add --task classification" in fit(ratings / 2).err
    for y, options in [(PRICES, []), (ratings > 3, []), (ratings, ["--task", "classification"])]:
        assert "--task" not in fit(y, *options).err


@pytest.mark.parametrize(
    "y", [PRICES, (PRICES > 20_000).astype(int), PRICES.gt(20_000).map({True: "yes", False: "no"})]
)
@pytest.mark.parametrize("marks", [["", " ", ""], ["NA", "?", "-"]])
def test_rows_without_a_target_are_left_out_and_counted(y, marks):
    rows = [4, 50, 599]
    fit(y.drop(rows), inputs=X.drop(rows), output="clean.ndf")
    gappy = y.astype(object)
    gappy[rows] = marks
    note = "t.csv: 3 rows are left out, since 'y' is missing (first in line 6)."
    assert fit(gappy, "-q").err.strip() == note
    assert without_spelling("m.ndf") == without_spelling("clean.ndf")
    assert note in succeed("score", "m.ndf", "t.csv").err
    assert scores()["rows"] == 597


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean", "string"])
def test_a_typed_target_with_gaps(dtype):
    y = (PRICES > 20_000).astype(int).astype(dtype).mask(X.index < 3)
    X.assign(y=y).to_parquet("t.parquet")
    assert "3 rows are left out" in succeed("fit", "t.parquet", *FIT, "-o", "m.ndf").err
    assert len(scores("t.parquet")["classes"]) == 2
    assert "3 rows are left" in succeed("refine", "m.ndf", "t.parquet", "-o", "r.ndf").err


def test_a_label_that_only_looks_missing_is_a_class():
    for others, rare, options in [
        (["SE", "NO"], "NA", []),
        (["+", "++"], "-", []),
        (["mild", "severe"], "None", []),
        (["0", "1"], "?", ["--categorical", "y"]),
    ]:
        fit([rare] * 4 + others * 298, *options)
        assert set(ndftree.load("m.ndf").classes_) == set(scores()["classes"]) == {rare, *others}


@pytest.mark.parametrize(
    "y", [pd.date_range("2020", periods=600), [f"{n // 60}:{n % 60:02}:00" for n in range(600)]]
)
def test_a_label_for_each_row_is_a_class_only_on_request(y):
    X.assign(y=y).to_csv("t.csv", index=False)
    assert "nearly every row has its own" in fail("fit", "t.csv", *FIT, "-o", "m.ndf")
    assert "60 classes" in fit(y[:60], "--task", "classification", inputs=X[:60]).err


def test_a_target_that_is_always_missing():
    X.assign(y="").to_csv("t.csv", index=False)
    assert "'y' is missing in every row" in fail("fit", "t.csv", *FIT, "-o", "m.ndf")


def test_two_spellings_of_a_label_are_two_classes_only_on_request():
    fit(["AA", "Aa", "aa"] * 200, "--categorical", "y")
    assert "has both 'AA' and 'Aa'" in fail("fit", "t.csv", *FIT, "-o", "m.ndf")
    fit(np.where(X["a"] > 0, "yes", "no"))
    expected = scores()
    Path("t.csv").write_text(Path("t.csv").read_text().upper())
    assert scores() == expected


@pytest.mark.parametrize("kind", ["measurements", "levels", "few levels", "names", "numbered"])
def test_copies_of_a_row_stay_on_one_side_of_a_holdout(kind):
    rng = np.random.default_rng(2)
    inputs = {
        "measurements": X[["a"]][:300],
        "levels": pd.DataFrame(rng.integers(4, size=(300, 8)), columns=list("abcdefgh")),
        "few levels": pd.DataFrame(rng.integers(5, size=(300, 3)), columns=list("abc")),
        "names": X[:300].assign(name=[f"n{n}" for n in range(300)]),
        "numbered": X[:300],
    }[kind]
    rows = rng.permutation(900) % 300
    inputs = inputs.iloc[rows]
    if kind == "numbered":
        inputs = inputs.assign(row=range(900))
    labels = rng.choice(["yes", "no"], 300)[rows]
    options = "--holdout", "0.3", "--json", "--set", "n_estimators=16"
    found = json.loads(fit(labels, *options, inputs=inputs).out)
    assert found["accuracy"] < 0.65
    assert 260 < found["rows"] <= 270


def test_rows_that_are_equal_by_chance_lie_on_both_sides():
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.integers(3, size=(300, 2)))
    is_held = hold_out_rows(inputs, inputs[0].to_numpy(), np.zeros(300, int), 0.2, 0)
    assert is_held.sum() == 60
    assert len(inputs[~is_held].drop_duplicates()) == 9


def test_colleagues_with_their_own_salaries_are_no_copies():
    rng = np.random.default_rng(0)
    teams = rng.integers(60, size=600)
    inputs = pd.DataFrame({"team": teams, "department": teams // 3}).astype("category")
    is_held = hold_out_rows(inputs, teams + rng.normal(size=600), np.zeros(600, int), 0.2, 0)
    assert np.isin(teams[is_held], teams[~is_held]).mean() > 0.95
