"""Weights, groups and times on the command line, and which rows count as held out."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from files import fail, succeed
from sklearn.metrics import r2_score, roc_auc_score

import ndftree
from ndftree import NeuralDecisionBoostingRegressor as Boosting
from ndftree._format._notes import Fingerprint
from ndftree.io._tables import _reading

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(400, 2)).round(4), columns=["a", "b"])
TABLE["y"] = (TABLE["a"] + RNG.normal(0, 0.5, 400)).round(4)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.permutation(400) // 4, "D")
FIT = "fit", "t.csv", "--target", "y", "--jobs", "1"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fits(monkeypatch):
    """The arguments of each boosted regressor's fit."""
    calls, original = [], Boosting.fit

    def recording(self, X, y, sample_weight=None, *, groups=None):
        calls.append((X, sample_weight, groups))
        return original(self, X, y, sample_weight, groups=groups)

    monkeypatch.setattr(Boosting, "fit", recording)
    return calls


def fit(table, *options):
    table.to_csv("t.csv", index=False)
    return succeed(*FIT, "--set", "n_bags=2", *options)


def held_out(table, *options):
    return json.loads(fit(table, "--holdout", 0.25, "--json", *options).out)


def scored(table, *options):
    table.to_csv("s.csv", index=False)
    return json.loads(succeed("score", "t.ndf", "s.csv", "--json", *options).out)


def inputs():
    return list(ndftree.load("t.ndf").feature_names_in_)


def test_a_fit_needs_only_a_target():
    TABLE.to_csv("sales.2024.csv.gz", index=False)
    succeed("fit", "sales.2024.csv.gz", "--target", "y")
    assert type(ndftree.load("sales.2024.ndf")) is Boosting


def test_groups_are_held_out_whole(fits):
    """Each patient's rows are alike, and their target is the patient's own noise."""
    patients = np.arange(400) % 50
    table = (TABLE.iloc[patients].reset_index(drop=True) + TABLE / 100).round(4)
    table["y"] = TABLE["b"].to_numpy()[100 + patients] + TABLE["y"] / 100
    assert held_out(table)["r2"] > 0.8
    found = held_out(table.assign(patient=[f"p{n}" for n in patients]), "--groups", "patient")
    assert found["r2"] < 0.2
    X, _, groups = fits[-1]
    assert set(np.bincount(patients[X.index])) == {0, 8}
    assert np.array_equal(pd.factorize(groups)[0], pd.factorize(patients[X.index])[0])
    assert found["rows"] == 400 - len(X) == pytest.approx(100, abs=4)
    assert inputs() == ["a", "b"]


@pytest.mark.parametrize("times", [DAYS, DAYS.strftime("%d %b %Y"), DAYS.day_of_year])
def test_the_latest_rows_are_held_out_and_the_fit_stops_on_blocks(times, fits):
    found = held_out(TABLE.assign(day=times), "--time", "day", "--drop", "day")
    (X, _, blocks), is_late = fits[-1], DAYS.day_of_year > 75
    assert list(X.index) == list(TABLE.index[~is_late])
    spans = pd.Series(DAYS[X.index]).groupby(blocks).agg(["min", "max"])
    assert len(spans) == 20
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
    late = TABLE[is_late]
    assert found["r2"] == pytest.approx(ndftree.load("t.ndf").score(late[["a", "b"]], late["y"]))


@pytest.mark.filterwarnings("default:.*count alike")
def test_weights_count_in_the_fit_and_in_every_score(fits):
    table = TABLE.assign(w=RNG.integers(4, size=400))
    found = held_out(table, "--weights", "w")
    (X, weights, _), model = fits[-1], ndftree.load("t.ndf")
    assert np.array_equal(weights, table["w"][X.index])
    assert inputs() == ["a", "b"]
    held = table.drop(X.index)
    predicted = model.predict(held[["a", "b"]])
    assert found["r2"] == pytest.approx(r2_score(held["y"], predicted, sample_weight=held["w"]))
    assert found["predicted_total"] == pytest.approx(predicted @ held["w"])
    assert scored(held) == found | {"held_out": None}
    succeed("inspect", "t.ndf", "s.csv", "--html", "r.html")
    assert f"{found['r2']:.4f}" in Path("r.html").read_text("utf-8")

    plain = pytest.approx(r2_score(held["y"], predicted))
    assert scored(held, "--weights", "")["r2"] == plain
    held.drop(columns="w").to_csv("s.csv", index=False)
    assert len(succeed("predict", "t.ndf", "s.csv").out.split()) == 101
    assert "no column 'w', which weighed" in succeed("score", "t.ndf", "s.csv").err


def test_training_rows_never_pass_as_held_out(monkeypatch):
    monkeypatch.setattr(_reading, "_CELLS_PER_BLOCK", 1)
    table = TABLE.assign(day=DAYS, town=np.where(TABLE["b"] > 0, "Oslo", "Lima"))
    found = held_out(table[:300])
    assert found["held_out"] is True
    assert scored(table[:300]) == found
    assert scored(table)["rows"] == 75 + 100
    assert scored(table[300:])["held_out"] is None
    table[:300].to_parquet("t.parquet")
    succeed("inspect", "t.ndf", "t.parquet", "--html", "r.html")
    assert "On 75 rows. They were held out" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("case", ["whole", "edited", "compressed"])
def test_scores_on_training_rows_are_named_as_such(case):
    fit(TABLE, *([] if case == "whole" else ["--holdout", 0.25]))
    if case == "edited":
        TABLE.drop(200).to_csv("t.csv", index=False)
    if case == "compressed":
        succeed("compress", "t.ndf", "t.csv", "--max-bytes", "2kB", "-o", "small.ndf")
        Path("small.ndf").replace("t.ndf")
    result = succeed("score", "t.ndf", "t.csv", "-q")
    assert "t.csv holds the rows that the model was fitted on" in result.err
    assert "The model was fitted on these rows" in result.out
    assert json.loads(succeed("score", "t.ndf", "t.csv", "--json").out)["held_out"] is False


@pytest.mark.parametrize("fingerprint", [Fingerprint(0, 1, 2), Fingerprint(9, 1, 2, "xyz")])
def test_a_damaged_fingerprint_is_refused(fingerprint):
    fit(TABLE)
    model = ndftree.load("t.ndf")
    model._notes = replace(model._notes, fingerprint=fingerprint)
    ndftree.save(model, "t.ndf")
    assert "fingerprint is invalid" in fail("score", "t.ndf", "t.csv")


def test_a_rare_class_is_reported_beside_guessing():
    table = TABLE.assign(y=np.where(TABLE["y"] + 2 * RNG.normal(size=400) > 3, "fraud", "honest"))
    fit(table[:250])
    found, test = scored(table[250:]), table[250:]
    chances = ndftree.load("t.ndf").predict_proba(test[["a", "b"]])[:, 0]
    assert found["roc_auc"] == pytest.approx(roc_auc_score(test["y"] == "fraud", chances))
    assert found["positive_class"] == "fraud"
    text = succeed("score", "t.ndf", "s.csv").out
    assert re.search(rf"accuracy +\S+ +{np.mean(test['y'] == 'honest'):.2%}", text)
    assert "The predicted labels find only" in text


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        ("row", np.arange(400), True),
        ("n", RNG.permutation(500)[:400], True),
        ("policy_id", RNG.choice(10**8, 400, replace=False), True),
        ("ticket", [f"T-{n:04}" for n in range(400)], True),
        ("paid", RNG.choice(10**8, 400, replace=False), False),
        ("year", np.arange(1800, 2200), False),
        ("shop_id", np.arange(400) // 2, False),
    ],
)
@pytest.mark.filterwarnings("default:.*nearly all its values differ")
def test_a_column_that_only_numbers_the_rows(name, values, is_left_out):
    table = TABLE.sort_values("y").assign(**{name: values})
    assert (f"'{name}' is left out" in fit(table, "-q").err) == is_left_out
    assert (name not in inputs()) == is_left_out
    assert "left out," not in fit(table, "--keep", name).err
    assert name in inputs()


def test_a_fit_that_finds_the_order_of_time_itself_is_given_no_blocks(fits):
    fit(TABLE.assign(day=DAYS, y=np.sin(DAYS.day_of_year / 3)), "--time", "day")
    fit(TABLE.assign(day=DAYS), "--time", "day")
    assert [groups is None for _, _, groups in fits] == [True, False]
    assert inputs() == ["a", "b", "day"]


def test_a_random_holdout_of_a_series_is_pointed_out():
    series = TABLE.assign(day=DAYS, y=np.sin(DAYS.day_of_year / 3))
    assert "--time" in fit(series, "--holdout", 0.2).err
    assert "--time" not in fit(series, "--holdout", 0.2, "--time", "day").err
    assert "--time" not in fit(TABLE.assign(day=DAYS), "--holdout", 0.2).err


def test_a_holdout_where_a_few_rows_agree_in_a_measurement():
    table = TABLE.assign(a=TABLE["a"].to_numpy()[np.arange(400) % 380], b=0)
    assert held_out(table)["rows"] == pytest.approx(100, abs=2)


def test_the_only_column_is_kept():
    fit(TABLE[["y"]].assign(step=range(400)))
    assert inputs() == ["step"]


@pytest.mark.parametrize(("amount", "loss"), [(1, "poisson"), (100.5, "tweedie")])
def test_claims_get_a_loss_that_suits_zeros(amount, loss):
    table = TABLE.assign(y=np.where(TABLE["y"] > 1, amount * TABLE["y"].round(), 0), exposure=1.0)
    said = fit(table, "--task", "regression").err
    assert f"loss={loss}" in said
    assert "--weights exposure" in said
    assert ndftree.load("t.ndf").predict(table.drop(columns="y")).min() > 0
    assert loss not in fit(table, "--set", "loss=squared_error", "--task", "regression").err
    assert ndftree.load("t.ndf").loss == "squared_error"


@pytest.mark.filterwarnings("default:.*units that differ")
@pytest.mark.parametrize("units", [("kmpl", "km/kg"), ("k", "M")])
def test_measurements_in_two_units_are_categories_only_if_they_repeat(units):
    rows = np.arange(400)
    power = [f"{row + 0.5} bhp" if row else " bhp" for row in rows]
    table = TABLE.assign(size=[f"{row % 50}.5{units[row % 2]}" for row in rows], power=power)
    said = fit(table).err
    assert "'size' is read as categories" in said
    assert re.search("power +number +1.5 to 399.5 +1 missing", said)
    assert len(succeed("predict", "t.ndf", "t.csv").out.split()) == 401
    table.assign(size=[f"{row}.5{units[row % 2]}" for row in rows]).to_csv("t.csv", index=False)
    assert "column 'size'" in fail(*FIT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--groups town --time a", "Give one"),
        ("--groups y", "cannot also"),
        ("--groups ward", "no column 'ward'"),
        ("--time town", "needs dates or numbers"),
        ("--time gappy", "line 3: the time in column 'gappy' is missing"),
        ("--time zero --holdout 0.2", "too few different times"),
        ("--groups zero --holdout 0.2", "too few groups"),
        ("--weights zero", "every weight in column 'zero' is 0"),
        ("--groups town --estimator forest", "--groups does not apply without --holdout"),
    ],
)
def test_a_mistake_names_its_cause(options, message):
    table = TABLE.assign(town=["Oslo", "Lima"] * 200, zero=0, gappy=TABLE["a"].drop(1))
    table.to_csv("t.csv", index=False)
    assert message in fail(*FIT, *options.split())
    assert not Path("t.ndf").exists()


def test_an_unnamed_index_is_left_out_with_a_word():
    assert "index is left out" in fit(TABLE.reset_index().rename(columns={"index": ""})).err


def test_a_holdout_is_random_for_a_column_that_was_drawn_from_the_same_seed():
    x = np.random.default_rng(0).uniform(0, 100, 2000)
    said = fit(pd.DataFrame({"x": x, "y": x}), "--holdout", "0.2", "--json").out
    assert json.loads(said)["r2"] > 0.99
