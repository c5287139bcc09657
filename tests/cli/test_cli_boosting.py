"""The commands, with boosting, which is their default for tables."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from files import fail, succeed
from numpy.testing import assert_array_equal

import ndftree
from ndftree._compression._boosted import _compressor

INPUTS = ["area", "shop"]
SMALL = {"n_bags": 2, "max_iter": 12, "max_depth": 3}
TASKS = {
    "band": ndftree.NeuralDecisionBoostingClassifier,
    "dear": ndftree.NeuralDecisionBoostingClassifier,
    "price": ndftree.NeuralDecisionBoostingRegressor,
}


def sales(seed):
    """There are enough shops for boosting to take target statistics of them."""
    rng = np.random.default_rng(seed)
    area, shop = rng.integers(20, 200, 300), rng.integers(40, size=300)
    price = (area + 100 * (shop % 3) + rng.normal(0, 5, 300)).round(2)
    band = np.array(["low", "middle", "high"])[np.digitize(price, [170, 260])]
    columns = {"area": area, "shop": [f"s{n}" for n in shop], "price": price, "band": band}
    return pd.DataFrame(columns).assign(
        dear=np.where(price > 200, "yes", "no"), visits=rng.poisson(price / 100)
    )


TRAIN, TEST = sales(0), sales(1)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TEST.to_csv("test.csv", index=False)


def fitting(target, *options, **settings):
    TRAIN[[*INPUTS, target]].to_csv("train.csv", index=False)
    pairs = [f"--set={name}={value}" for name, value in (SMALL | settings).items()]
    fixed = ["--jobs", "1", "-o", "m.ndf"]
    return "fit", "train.csv", "--target", target, *fixed, *pairs, *options


def predicted(*arguments):
    text = succeed("predict", *arguments).out
    return pd.read_csv(io.BytesIO(text.encode()), engine="pyarrow")  # which reads floats exactly


@pytest.mark.parametrize("target", TASKS)
def test_the_commands_agree_with_the_library(target):
    settings = {"learning_rate": 0.3, "weight_price": (0.2, 0.5)}
    model = TASKS[target](**SMALL, **settings, random_state=7).fit(TRAIN[INPUTS], TRAIN[target])
    assert "Boosting" in succeed(*fitting(target, "--seed", 7, **settings)).err
    assert_array_equal(predicted("m.ndf", "test.csv")[target], model.predict(TEST[INPUTS]))
    scores = json.loads(succeed("score", "m.ndf", "test.csv", "--json").out)
    found = scores["r2" if target == "price" else "accuracy"]
    assert found == pytest.approx(model.score(TEST[INPUTS], TEST[target]))
    assert found > 0.7
    if target != "price":
        shares = predicted("m.ndf", "test.csv", "--proba").iloc[:, 1:]
        assert list(shares) == [f"proba_{label}" for label in model.classes_]
        assert_array_equal(shares, model.predict_proba(TEST[INPUTS]))


@pytest.mark.parametrize(
    ("target", "options", "settings"),
    [
        ("price", [], {"loss": "absolute_error"}),
        ("price", [], {"loss": "quantile", "quantile": 0.9}),
        ("price", [], {"monotonic_cst": {"area": -1}, "early_stopping": False}),
        ("visits", ["--task", "regression"], {"loss": "poisson"}),
    ],
)
def test_settings_of_the_regressor(target, options, settings):
    succeed(*fitting(target, *options, **settings))
    model = TASKS["price"](**SMALL, **settings, random_state=0).fit(TRAIN[INPUTS], TRAIN[target])
    assert_array_equal(predicted("m.ndf", "test.csv")[target], model.predict(TEST[INPUTS]))


def test_a_model_is_compressed_but_not_refined(tmp_path, monkeypatch):
    monkeypatch.setattr(_compressor, "_MOST_BLENDS", 1000)
    succeed(*fitting("price", learning_rate=0.3))
    assert "use compress" in fail("refine", "m.ndf", "train.csv", "-o", "small.ndf")
    succeed("compress", "m.ndf", "train.csv", "--max-bytes", "2kB", "-o", "small.ndf")
    assert (tmp_path / "small.ndf").stat().st_size <= 2000 < (tmp_path / "m.ndf").stat().st_size
    assert json.loads(succeed("score", "small.ndf", "test.csv", "--json").out)["r2"] > 0.8
    assert "in 1 bag" in succeed("inspect", "small.ndf").out


def test_a_holdout_is_scored():
    scores = json.loads(succeed(*fitting("price", "--holdout", 0.2, "--json")).out)
    assert scores["rows"] == 60
    assert len(ndftree.load("m.ndf").oob_prediction_) == 240


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("visits", {"loss": "poisson"}, "loss=poisson needs --task regression"),
        ("visits", {"loss": "quantile", "quantile": 0.5}, "needs --task regression"),
        ("price", {"quantile": 0.9}, "--set loss=quantile"),
        ("price", {"loss": "quantile"}, "--set quantile=0.9"),
        ("price", {"loss": "quantile", "quantile": 90}, "quantile must be"),
        ("price", {"loss": "log_loss"}, "squared_error"),
        ("price", {"loss": "hubris"}, "squared_error"),
        (
            "band",
            {"n_estimators": 5},
            "no parameter 'n_estimators': add --estimator forest.*n_bags",
        ),
        ("band", {"n_bags": 0}, "n_bags must be"),
        ("band", {"cv": 5}, "cv must be"),
    ],
)
def test_bad_settings(target, settings, message):
    assert re.search(message, fail(*fitting(target, **settings)))


def test_a_negative_count_is_refused_with_its_line():
    command = fitting("visits", "--task", "regression", loss="poisson")
    with open("train.csv", "a") as file:
        file.write("50,s1,-1\n")
    assert re.search("line 302: .* is negative", fail(*command))


def test_options_without_a_meaning(tmp_path):
    succeed(*fitting("price"))
    assert "predicts numbers" in fail("predict", "m.ndf", "test.csv", "--proba")
    assert "no parameter 'routing'" in fail("predict", "m.ndf", "test.csv", "--set", "routing=hard")
    assert "does not take images" in fail("fit", tmp_path, "--estimator", "boosting", "-o", "i.ndf")


@pytest.mark.parametrize("target", TASKS)
def test_the_other_commands_take_a_boosted_model(target, tmp_path):
    succeed(*fitting(target))
    model = ndftree.load("m.ndf")
    assert succeed("inspect", "m.ndf").out.strip() == str(ndftree.inspection.describe(model))

    succeed("export", "m.ndf", "-o", "m.c")
    ndftree.export_c(model, "library.c")
    assert (tmp_path / "m.c").read_text("utf-8") == (tmp_path / "library.c").read_text()


def test_the_report_of_a_boosted_model(tmp_path):
    succeed(*fitting("band"))
    succeed("inspect", "m.ndf", "test.csv", "--html", "report.html")
    assert "NeuralDecisionBoostingClassifier" in (tmp_path / "report.html").read_text("utf-8")
