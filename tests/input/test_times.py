"""Learning from the calendar, and from rows in order of time."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from files import succeed
from helpers import encoder_of
from numpy.testing import assert_allclose, assert_array_equal
from raw_tables import visits
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

import ndftree
from ndftree import NeuralDecisionBoostingRegressor, NeuralDecisionForestRegressor
from ndftree._base import model_of
from ndftree._fit._time_order import find_time_blocks
from ndftree._input import Targets, as_table
from ndftree._input._blocks import CalendarBlock
from ndftree._input._blocks._calendar import split_time
from ndftree._input._zones import Clock


def boosted(**settings):
    return NeuralDecisionBoostingRegressor(random_state=0, max_iter=80, **settings)


@pytest.fixture(scope="module")
def model():
    return boosted().fit(*visits())


def test_the_parts_are_those_of_pandas():
    seconds = np.random.default_rng(0).integers(-(6 * 10**10), 25 * 10**10, 5000)
    times, found = pd.DatetimeIndex(seconds.astype("M8[s]")), split_time(1.0 * seconds, np.floor)
    assert_allclose(found["time of day"], times.hour + times.minute / 60 + times.second / 3600)
    assert_array_equal(found["weekday"], times.day_of_week)
    assert_array_equal(found["day of month"], times.day)
    assert_array_equal(found["season"], 31 * (times.month - 1) + times.day - 1)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu", "UTC"])
def test_a_clock_shows_the_time_of_its_zone(zone):
    clock = Clock.of(zone, 1.6e9)
    seconds = np.random.default_rng(0).integers(0, 4 * 10**9, 2000)
    seconds = np.concatenate([seconds, clock.changes, clock.changes - 1])
    shown = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    assert_array_equal(clock.read(seconds).astype("M8[s]"), shown.to_numpy())


@pytest.mark.parametrize(
    ("step", "count", "parts"),
    [
        ("min", 600, None),
        ("h", 200, ["time of day"]),
        ("D", 60, ["weekday"]),
        ("D", 300, ["weekday", "day of month"]),
        ("7h", 2000, ["time of day", "weekday", "day of month", "season"]),
        ("W", 200, ["day of month", "season"]),
        ("MS", 60, ["season"]),
        ("ME", 60, ["season"]),
        ("YS", 40, None),
    ],
)
def test_only_parts_that_come_round_are_used(step, count, parts):
    table = as_table(pd.DataFrame({"t": pd.date_range("2001", periods=count, freq=step)}))
    block = CalendarBlock.fit(table, 0)
    assert (block and block.parts) == parts


def test_later_dates_are_forecast(model):
    X, y = visits(1200, 1)
    assert model.score(X[2400:], y[2400:]) > 0.93
    forest = NeuralDecisionForestRegressor(30, random_state=0).fit(*visits())
    assert forest.score(X[2400:], y[2400:]) > 0.85


def test_the_zone_of_later_rows_makes_no_difference(model):
    X = visits(seed=1)[0]
    elsewhere = X.apply(lambda column: column.dt.tz_convert("Asia/Tokyo"))
    assert_array_equal(model.predict(elsewhere), model.predict(X))


def fixed_offsets(frame):
    return frame.map(lambda t: datetime.datetime.fromisoformat(t.isoformat())).astype(object)


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, fixed_offsets, lambda X: X.astype(str)])
def test_every_form_of_a_zone_gives_one_model(model, convert):
    (X, y), later = visits(), visits(1200, 1)[0]
    assert_array_equal(boosted().fit(convert(X), y).predict(later), model.predict(later))


def test_a_file_keeps_its_clock(tmp_path):
    X, y = visits()
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    succeed("fit", tmp_path / "t.csv", "--target", "y", "-o", tmp_path / "m.ndf")
    clock = encoder_of(ndftree.load(tmp_path / "m.ndf")).blocks[1].clock
    summer = pd.Timestamp("2031-07-01 12:00").timestamp()
    assert clock.read(np.array([summer])) == summer + 7200


def test_a_monotonic_time_has_no_derived_feature():
    X, y = visits(600)
    fitted = boosted(monotonic_cst={"start": 1}).fit(X, y)
    assert (np.diff(fitted.predict(X.assign(end=X["end"][0]))) >= 0).all()


def test_splits_are_named_in_words(model):
    text = "".join(ndftree.inspection.export_text(model, tree=number) for number in range(40))
    assert "weekday of start <= Friday" in text
    assert "time from start to end <= 3" in text or "time from start to end <= 2.9" in text
    assert "time of day of start <= 0" in text


def test_explanations_are_the_shapley_values_of_the_columns(model):
    X = visits(seed=1)[0]
    row, other = X[100:101].reset_index(drop=True), X[101:102].reset_index(drop=True)
    both, neither = model.predict(row), model.predict(other)
    start, end = (model.predict(other.assign(**{name: row[name]})) for name in X)
    expected = np.hstack([start - neither + both - end, end - neither + both - start]) / 2
    assert_allclose(
        ndftree.inspection.explain(model, row, background=other).values[0], expected, atol=1e-5
    )


def blocks_of(frame, y):
    table, targets = as_table(frame), Targets(np.reshape(y, (-1, 1)), np.ones(len(y)), 1)
    return find_time_blocks(table, table.kinds(), targets)


def test_time_order_is_found_only_where_neighbours_are_near_copies():
    rng = np.random.default_rng(0)
    days, noise = pd.date_range("2010", periods=2000), rng.normal(size=2000)
    order = rng.permutation(2000)
    blocks = blocks_of(pd.DataFrame({"t": days[order]}), noise.cumsum()[order])
    assert_array_equal(blocks, order // 100)
    assert blocks_of(pd.DataFrame({"t": days}), noise) is None
    assert blocks_of(pd.DataFrame({"t": days}), noise + np.linspace(0, 3, 2000)) is None

    panel = pd.DataFrame({"t": days[:200].repeat(10), "shop": np.tile(np.arange(10), 200)})
    y = noise.reshape(200, 10).cumsum(axis=0) + 1000 * np.arange(10)
    assert_array_equal(blocks_of(panel, y.ravel()), np.arange(2000) // 100)


def drifting():
    """Return a target that only its neighbours in time tell."""
    noise = np.convolve(np.random.default_rng(0).normal(size=3009), np.ones(10), "valid")
    return pd.DataFrame({"t": pd.date_range("2010", periods=3000)}), noise


def test_neighbours_do_not_flatter_a_forest():
    X, y = drifting()
    forest = NeuralDecisionForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ < 0.1
    for rows in forest.estimators_samples_[:3]:
        assert len(np.unique(rows // 150)) == 16


def test_boosting_holds_out_time_unless_the_user_says_otherwise():
    X, y = drifting()

    def score(model):
        return r2_score(y, model_of(model).out_of_bag)

    assert score(boosted().fit(X, y)) < 0.1
    assert score(boosted().fit(X, y, groups=np.arange(3000))) > 0.3
    assert score(boosted(cv=KFold(4, shuffle=True, random_state=0)).fit(X, y)) > 0.3
