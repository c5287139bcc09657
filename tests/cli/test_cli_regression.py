"""The commands, on tables with a number to predict."""

import io
import json
import re
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from files import fail, run, starting_with, succeed, without_spelling
from helpers import forest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import ndftree
from ndftree._cli import _demo
from ndftree.io._tables import _reading as _tables

FIT = ["--target", "price", "--estimator", "forest", "--set", "n_estimators=4", "--jobs", "1"]


def houses(n=150, seed=0):
    rng = np.random.default_rng(seed)
    area, town = rng.integers(20, 200, n), rng.choice(["Oslo", "Lima"], n)
    price = 9 * area + 300 * (town == "Oslo") + rng.normal(0, 30, n)
    return pd.DataFrame({"area": area, "town": town, "price": price.round(2)})


TRAIN, TEST = houses(), houses(140, seed=1)
INPUTS = ["area", "town"]


def regressor():
    return ndftree.NeuralDecisionForestRegressor(4, random_state=0, n_jobs=1)


def fit(prices, *options, name="t.csv", sep=","):
    """Return the model, and what was said."""
    frame = TRAIN.sample(len(prices), replace=True) if len(prices) > 150 else TRAIN
    frame = frame.assign(price=prices)
    typed = {"t.parquet": frame.to_parquet, "t.feather": frame.to_feather}
    typed.get(name, partial(frame.to_csv, index=False, sep=sep))(name)
    said = succeed("fit", name, *FIT, *options, "-o", "t.ndf", "-q").err
    return ndftree.load("t.ndf"), said


def predicted(*arguments):
    text = succeed("predict", *arguments).out
    return pd.read_csv(io.BytesIO(text.encode()), engine="pyarrow")  # which reads floats exactly


def scored(*arguments):
    return json.loads(succeed("score", *arguments, "--json").out)


@pytest.fixture(scope="module")
def model():
    return regressor().fit(TRAIN[INPUTS], TRAIN["price"])


def write_files():
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    succeed("fit", "train.csv", *FIT, "-o", "m.ndf", "-q")


originals, copies = starting_with(write_files)


def test_predictions_and_quantiles_are_those_of_the_library(model, monkeypatch):
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    found = predicted(
        "m.ndf", "test.csv", "--quantiles", ".9, 0.10", "--quantiles", "0.9", "--id", "price"
    )
    assert list(found) == ["price", "predicted_price", "quantile_0.9", "quantile_0.1"]
    assert_array_equal(found["predicted_price"], model.predict(TEST[INPUTS]))
    assert_array_equal(found.iloc[:, 2:], model.predict_quantiles(TEST[INPUTS], [0.9, 0.1]))
    succeed("predict", "m.ndf", "test.csv", "--quantiles", "0.1", "-o", "out.parquet")
    assert_array_equal(pd.read_parquet("out.parquet"), found.iloc[:, [1, 3]])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_scores_by_block_are_those_of_scikit_learn(offset, monkeypatch):
    model, _ = fit(TRAIN["price"] + offset)
    test = TEST.assign(price=TEST["price"] + offset).sort_values("price")
    test.to_csv("test.csv", index=False)
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    pair = test["price"], model.predict(test[INPUTS])
    expected = {
        "rmse": root_mean_squared_error(*pair),
        "mae": mean_absolute_error(*pair),
        "r2": r2_score(*pair),
        "predicted_total": pair[1].sum(),
        "actual_total": pair[0].sum(),
        "rows": 140,
    }
    found = scored("t.ndf", "test.csv")
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    shown = re.search(r"RMSE +(\S+) +(\S+)", succeed("score", "t.ndf", "test.csv").out).groups()
    assert_allclose(list(map(float, shown)), [expected["rmse"], np.std(pair[0])], 1e-4)


def test_a_constant_target_has_no_r2():
    TEST.assign(price=0.1).to_csv("test.csv", index=False)
    assert scored("m.ndf", "test.csv")["r2"] is None
    assert re.search(r"R2 +- +-\n", succeed("score", "m.ndf", "test.csv").out)


def test_the_summary_and_a_holdout():
    result = succeed("fit", "train.csv", *FIT, "--holdout", "0.2", "--json", "-o", "h.ndf")
    assert f"(regression)\n  {TRAIN['price'].min():g} to {TRAIN['price'].max():g}" in result.err
    scores = json.loads(result.out)
    assert scores["rows"] == 30
    assert scores["r2"] > 0.8


def test_a_tree_with_weights_and_a_criterion():
    TRAIN.assign(price=TRAIN["price"].round()).to_csv("t.csv", index=False)
    options = "--task regression --estimator tree --set criterion=poisson --weights area"
    succeed("fit", "t.csv", *FIT[:2], *options.split(), "-o", "t.ndf")
    tree = ndftree.NeuralDecisionTreeRegressor(criterion="poisson", random_state=0)
    tree.fit(TRAIN[["town"]], TRAIN["price"].round(), TRAIN["area"])
    assert_array_equal(predicted("t.ndf", "test.csv")["price"], tree.predict(TEST[["town"]]))


@pytest.mark.parametrize(
    ("spell", "options"),
    [
        (lambda price: f"{price}".replace(".", ","), {"sep": ";"}),
        (lambda price: f"{price:,}", {}),
        (lambda price: f"{price:,}".translate(str.maketrans(",.", ".,")), {"sep": ";"}),
        (lambda price: f" {price:,} ".replace(",", "\u202f"), {"sep": "\t"}),
        (float, {"name": "t.parquet"}),
        (str, {"name": "t.parquet"}),
        (lambda price: Decimal(f"{price:.2f}"), {"name": "t.parquet"}),
    ],
)
def test_other_spellings_give_the_same_model(spell, options):
    fit(list(map(spell, TRAIN["price"].tolist())), **options)
    assert without_spelling("t.ndf") == without_spelling("m.ndf")
    assert scored("t.ndf", options.get("name", "t.csv")) == scored("m.ndf", "train.csv")


def test_the_target_and_the_columns_show_each_other_the_decimal_mark():
    for first, second in [("area", "price"), ("price", "area")]:
        columns = {first: [f"1.{n:03}" for n in range(40)], second: [f"{n},5" for n in range(40)]}
        pd.DataFrame(columns).to_csv("t.csv", sep=";", index=False)
        succeed("fit", "t.csv", *FIT, "-o", "t.ndf", "--task", "regression")
        assert (predicted("t.ndf", "t.csv", "--decimal", ",")["price"] > 999).all() == (
            first == "price"
        )
        assert scored("t.ndf", "t.csv")["r2"] > 0.5


CYCLE = np.arange(150)


@pytest.mark.parametrize(
    ("prices", "options", "name", "outcome"),
    [
        (CYCLE % 10, "", "t.csv", "classes"),
        (CYCLE % 2 + 0.5, "", "t.csv", "classes"),
        (CYCLE % 3 * 1.0, "", "t.parquet", "classes"),
        ([f"a{n}" for n in CYCLE % 40], "", "t.csv", "classes"),
        (CYCLE % 40, "", "t.csv", "numbers"),
        (CYCLE % 40, "", "t.parquet", "numbers"),
        (CYCLE % 20 + 0.5, "", "t.csv", "numbers"),
        ([f"${n}" for n in CYCLE % 4], "", "t.csv", "numbers"),
        ([f"{n:02}" for n in CYCLE % 40], "", "t.csv", "classes"),
        (["1", "2", "other"] * 50, "", "t.csv", "classes"),
        (["0", "1", "2", "3", "4+"] * 30, "", "t.csv", "classes"),
        ([200, 404, 500] * 50, "", "t.csv", "classes"),
        ([True, False] * 75, "", "t.parquet", "classes"),
        (pd.Categorical(CYCLE % 40), "", "t.feather", "classes"),
        (CYCLE % 21 + 0.5, "", "t.csv", "numbers"),
        (CYCLE % 3 + 0.5, "", "t.parquet", "numbers"),
        (CYCLE % 3, "--task regression", "t.csv", "numbers"),
        (CYCLE % 21 + 0.5, "--task classification", "t.csv", "classes"),
        (CYCLE % 3 / 2, "--task classification", "t.parquet", "classes"),
        (CYCLE % 21 + 0.5, "--max-classes 21", "t.csv", "classes"),
        (CYCLE % 21 + 0.5, "--categorical price", "t.csv", "classes"),
    ],
)
def test_which_task_a_target_gets(prices, options, name, outcome):
    model, said = fit(prices, *options.split(), name=name)
    assert is_regressor(model) == (outcome == "numbers")
    assert not said
    assert ("rmse" if outcome == "numbers" else "accuracy") in scored("t.ndf", name)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("sold", "line 9, column 'price': 'sold' is not a plain number"),
        ("inf", "line 9, column 'price': 'inf' is not a plain number"),
        ("12,5", "line 9, column 'price': '12,5' is not a plain number"),
        ("1e300", "line 9: the target in column 'price' is too large"),
    ],
)
def test_a_bad_target_is_named_by_its_line(cell, message):
    prices = TRAIN["price"].astype(object)
    prices[[7, 20]] = cell
    TRAIN.assign(price=prices).to_csv("bad.csv", index=False)
    assert message in fail("fit", "bad.csv", *FIT, "-o", "x.ndf")
    assert message in fail("score", "m.ndf", "bad.csv")


@pytest.mark.parametrize(
    ("prices", "options", "message"),
    [
        (range(1001), ["--task", "classification"], "add --task regression"),
        ([f"id{n}" for n in range(1001)], [], "look like ids"),
        ([f"1,{n:03}" for n in range(150)], [], "set --decimal"),
        (pd.date_range("2024", periods=150), ["--task", "regression"], "not numbers"),
        ([np.inf, *(CYCLE[1:] / 7)], [], "row 1: the target in column 'price' is too large"),
    ],
)
def test_a_target_that_is_in_doubt(prices, options, message):
    pd.DataFrame({"area": range(len(prices)), "price": prices}).to_parquet("t.parquet")
    assert message in fail("fit", "t.parquet", *FIT, *options, "-o", "x.ndf")


def test_a_negative_count_is_named_by_its_line():
    TRAIN.assign(price=TRAIN["price"].where(CYCLE != 7, -1)).to_csv("bad.csv", index=False)
    poisson = ["--set", "criterion=poisson"]
    message = "bad.csv, line 9: the target in column 'price' is negative"
    assert message in fail("fit", "bad.csv", *FIT, *poisson, "--holdout", "0.5", "-o", "x.ndf")
    fit(TRAIN["price"], *poisson)
    assert message in fail("refine", "t.ndf", "bad.csv", "-o", "x.ndf")


@pytest.mark.parametrize("town", ["Oslo", "7"])
def test_decimal_commas_that_lack_their_quotes(town):
    Path("t.csv").write_text("town,price\n" + "".join(f"{town},{n},5\n" for n in range(30)))
    result = run("fit", "t.csv", *FIT, "-o", "x.ndf")
    assert result.status == 1
    assert "put quotes around numbers" in result.err


REGRESS = "fit train.csv --target price --task regression -o x.ndf"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{REGRESS} --max-classes 5", "--max-classes does not apply"),
        (f"{REGRESS} --categorical price", "--categorical does not apply"),
        (f"{REGRESS} --holdout 0.001", "too few rows to hold out"),
        (f"{REGRESS} --target town", "line 2, column 'town'"),
        ("fit . --masks . --task regression -o x.ndf", "does not apply to images"),
        ("fit train.csv --target price --set class_weight=balanced -o x.ndf", "Regressor has no"),
        (
            "fit train.csv --target town --estimator forest --set criterion=poisson -o x.ndf",
            "needs --task regression",
        ),
        ("predict m.ndf test.csv --proba", "--proba does not apply"),
        ("predict m.ndf test.csv --quantiles 5,95", "from 0.0 to 1.0"),
        ("predict m.ndf test.csv --quantiles 0,1", "from 0.0 to 1.0"),
        ("predict m.ndf test.csv --quantiles nan", "from 0.0 to 1.0"),
        ("score m.ndf test.csv --target area", "'area' is an input"),
    ],
)
def test_a_mistake_gets_one_line(command, message):
    assert message in fail(*command.split())
    assert not Path("x.ndf").exists()


def test_inspect_and_export(model):
    assert "NeuralDecisionForestRegressor" in succeed("inspect", "m.ndf").out
    succeed("inspect", "m.ndf", "test.csv", "--html", "report.html")
    assert "RMSE" in Path("report.html").read_text("utf-8")
    succeed("export", "m.ndf", "-o", "m.c")
    ndftree.export_c(model, "expected.c")
    assert Path("m.c").read_text("utf-8") == Path("expected.c").read_text("utf-8")


@pytest.mark.parametrize("command", ["refine", "compress --max-bytes {}"])
def test_a_refined_or_compressed_model_still_predicts_its_target(command):
    budget = Path("m.ndf").stat().st_size - 100
    succeed(*command.format(budget).split(), "m.ndf", "train.csv", "-o", "new.ndf", "--jobs", "1")
    assert command == "refine" or Path("new.ndf").stat().st_size <= budget
    assert scored("new.ndf", "test.csv")["r2"] > 0.9
    assert list(predicted("new.ndf", "test.csv")) == ["price"]


def test_models_without_quantiles(model):
    ndftree.save(model[0], "member.ndf")
    assert "member.ndf: --quantiles needs" in fail(
        "predict", "member.ndf", "test.csv", "--quantiles", "0.5"
    )
    fit(CYCLE % 2)
    assert "--quantiles does not apply" in fail(
        "predict", "t.ndf", "test.csv", "--quantiles", "0.5"
    )


def test_a_regressor_of_several_outputs():
    model = regressor().fit(TRAIN[INPUTS], TRAIN[["price", "area"]])
    ndftree.save(model, "two.ndf")
    found = predicted("two.ndf", "test.csv", "--quantiles", "0.1,0.9")
    assert_array_equal(found[["prediction_1", "prediction_2"]], model.predict(TEST[INPUTS]))
    assert_array_equal(
        found["prediction_2_quantile_0.1"], model.predict_quantiles(TEST[INPUTS], 0.1)[:, 1]
    )
    for command in ("score", "refine -o x.ndf", "inspect --html x.html"):
        assert "has 2 outputs" in fail(*command.split(), "two.ndf", "test.csv", "--target", "price")


def test_a_classifier_of_several_outputs():
    labels = pd.DataFrame({"town": TRAIN["town"], "size": TRAIN["area"] // 100})
    ndftree.save(model := forest(2).fit(TRAIN[INPUTS], labels), "two.ndf")
    assert_array_equal(predicted("two.ndf", "test.csv"), model.predict(TEST[INPUTS]))
    found = predicted("two.ndf", "test.csv", "--proba")
    assert_array_equal(found[["prediction_1", "prediction_2"]], model.predict(TEST[INPUTS]))
    assert_array_equal(found["prediction_2_proba_1"], model.predict_proba(TEST[INPUTS])[1][:, 1])


def test_the_demo_has_honest_intervals(capsys):
    _demo.predict_numbers()
    out = capsys.readouterr().out
    assert 80 <= int(re.search(r"hold (\d+)%", out)[1]) <= 98
    assert float(re.search(r"boosting +\S+ +(\S+)", out)[1]) > 0.3
