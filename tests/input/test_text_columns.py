"""Numbers and times that a frame or an array holds as text, and times with and without a zone."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    assert_same_trees,
    boosting_regressor,
    encoder_of,
    forest_regressor,
    tree_regressor,
)
from numpy.testing import assert_allclose, assert_array_equal

import ndftree
from ndftree import inspection
from ndftree._base import model_of
from ndftree._cli import main
from ndftree._format._files import to_bytes
from ndftree._format._migrations import migrate
from ndftree._input import Kind
from ndftree._input._schema import unpack_columns
from ndftree.inspection._model import TableView

AMOUNTS = np.random.default_rng(0).uniform(10, 9000, 90).round(2)
GAPPY = np.where(np.arange(90) == 7, np.nan, AMOUNTS)
MOMENTS = pd.Series(pd.date_range("2024-01-01 09:30", periods=90, freq="31h"))
OSLO = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")
TRENDS = np.arange(90.0)


def spelt(spell=str, marker="?"):
    return [marker if np.isnan(number) else spell(number) for number in GAPPY.tolist()]


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


def frame_of(cells, dtype=None):
    return pd.DataFrame({"c": pd.Series(cells, dtype=dtype)})


def fitted(X, y=AMOUNTS, **parameters):
    return tree_regressor(**parameters).fit(X, y)


def kinds_of(model):
    return encoder_of(model).kinds.tolist()


def assert_reads_as(X, real, y=AMOUNTS):
    """The model must be that of the real values, and take either form."""
    model, expected = fitted(X, y), fitted(real, y)
    assert_same_trees(model, expected)
    model, predicted = pickle.loads(pickle.dumps(model)), expected.predict(real)
    for rows in X, real:
        assert_array_equal(model.predict(rows), predicted)
        assert_array_equal(model.tree_.apply(rows), expected.apply(real))
    for row in 0, 7, 9:
        assert model.predict(X[row : row + 1]) == predicted[row]


@pytest.mark.parametrize("marker", ["?", "", " N/A ", "null", "-", "#N/A", None])
def test_a_marker_among_numbers_is_missing(marker):
    assert_reads_as(frame_of(spelt(marker=marker)), frame_of(GAPPY))


@pytest.mark.parametrize(
    "spell",
    [*(form.format for form in ("{:,.2f}", "${:,.2f}", "{} kg", "{}%", " {:e}")), german],
)
def test_numbers_as_people_write_them(spell):
    assert_reads_as(frame_of(spelt(spell)), frame_of(GAPPY))


@pytest.mark.parametrize(
    "make",
    [
        *(
            lambda cells, dtype=dtype: frame_of(cells, dtype)
            for dtype in (object, "string[python]", pd.ArrowDtype(pa.string()))
        ),
        lambda cells: pl.DataFrame({"c": cells}),
        lambda cells: pa.table({"c": pa.array(cells, pa.string_view())}),
    ],
)
def test_in_every_library(make):
    assert_reads_as(make(spelt()), frame_of(GAPPY))


@pytest.mark.parametrize("dtype", [str, bytes, object])
def test_in_an_array(dtype):
    assert_reads_as(np.array(spelt("${:,.2f}".format), dtype)[:, None], GAPPY[:, None])


@pytest.mark.parametrize("spell", [str, german])
def test_real_numbers_among_the_text(spell):
    cells = [text if row % 2 else AMOUNTS[row] for row, text in enumerate(spelt(spell))]
    assert_reads_as(frame_of(cells, object), frame_of(GAPPY))


def test_a_unit_without_its_number_is_missing():
    assert_reads_as(frame_of(spelt("{} bhp".format, " bhp")), frame_of(GAPPY))


def test_booleans_wide_integers_dates_and_durations():
    flags = [None if row == 7 else row % 3 == 0 for row in range(90)]
    wide = [None if row == 7 else 2**60 + row for row in range(90)]
    times = [None if row == 7 else moment for row, moment in enumerate(MOMENTS)]
    spans = [moment and moment - MOMENTS[0] for moment in times]
    for values, spell in [
        (flags, str),
        (wide, str),
        (times, "{:%d/%m/%Y %H:%M}".format),
        (spans, str),
        (OSLO.tolist(), pd.Timestamp.isoformat),
    ]:
        texts = ["?" if value is None else spell(value) for value in values]
        assert_reads_as(frame_of(texts), frame_of(values, object), TRENDS)


def test_the_spelling_is_saved_and_settles_later_doubts(tmp_path):
    X = pd.DataFrame({"sum": spelt(german), "day": MOMENTS.dt.strftime("%d/%m/%Y")})
    ndftree.save(fitted(X), tmp_path / "m.ndf")
    model, later = ndftree.load(tmp_path / "m.ndf"), {"sum": ["1.234"], "day": ["01/02/2024"]}
    cells = inspection.explain(model, pd.DataFrame(later), background=X[:5]).data
    assert cells.tolist() == [[1234, np.datetime64("2024-02-01")]]


def test_a_mark_that_may_mean_two_things_is_settled_by_other_columns_or_refused():
    whole = (1000 + AMOUNTS).round()
    X = frame_of([f"{number:,.0f}" for number in whole])
    with pytest.raises(ValueError, match=r"'c' of X, row 0: .*decimal or a thousands mark"):
        fitted(X)
    real = frame_of(whole)
    assert_same_trees(fitted(X.assign(d=AMOUNTS)), fitted(real.assign(d=AMOUNTS)))
    assert_same_trees(fitted(X.assign(d=spelt(german))), fitted((real / 1000).assign(d=GAPPY)))


@pytest.mark.parametrize("word", ["oops", "12abc", "inf", "€5"])
def test_a_stray_word_names_its_column_and_row(word):
    cells = spelt("${}".format)
    model = fitted(frame_of(cells))
    cells[61] = word
    for call in fitted, model.predict:
        with pytest.raises(ValueError, match=f"Column 'c' of X, row 61: '{word}'"):
            call(frame_of(cells))


def test_a_later_unit_must_be_that_of_the_fit():
    plain, in_percent = fitted(frame_of(GAPPY)), fitted(frame_of(spelt("{}%".format)))
    assert_array_equal(plain.predict(frame_of(spelt("${}".format))), plain.predict(frame_of(GAPPY)))
    for model, text in (plain, "5 kg"), (plain, "5%"), (in_percent, "0.05"), (in_percent, "$5"):
        with pytest.raises(ValueError, match=r"'c' of X, row 0: .*unit"):
            model.predict(frame_of([text]))


@pytest.mark.filterwarnings("ignore:.*nearly all its values differ")
@pytest.mark.parametrize(
    "X",
    [
        frame_of(["01", "1", "2"] * 30),
        frame_of(["2", "4", "more"] * 30),
        frame_of([f"V{row}" if row % 3 == 0 else str(row) for row in range(90)]),
        frame_of([f"{row // 3} {'kg' if row < 60 else 'lb'}" for row in range(90)]),
        frame_of(spelt(), "category"),
        pl.DataFrame({"c": pl.Series(spelt(), dtype=pl.Categorical)}),
        pa.table({"c": pa.array(spelt()).dictionary_encode()}),
    ],
)
def test_what_stays_categories(X):
    assert kinds_of(fitted(X)) == [Kind.CATEGORY]
    assert kinds_of(fitted(frame_of(spelt()), categorical_features=["c"])) == [Kind.CATEGORY]


def test_measurements_in_two_units_are_refused():
    cells = [f"{number} {'kg' if row < 60 else 'lb'}" for row, number in enumerate(AMOUNTS)]
    with pytest.raises(ValueError, match=r"row 60: .*'lb'.*'kg'"):
        fitted(frame_of(cells))


@pytest.mark.parametrize(
    "values",
    [
        [True, False],
        [3, 14],
        [datetime.date(2024, 1, 30), datetime.date(2023, 5, 1)],
        [datetime.time(9, 30), datetime.time(17)],
    ],
)
def test_declared_categories_may_later_come_as_text(values):
    y = np.arange(90) % 2
    model = fitted(frame_of(values * 45, object), y, categorical_features=["c"])
    assert_allclose(model.predict(frame_of(list(map(str, values)))), [0, 1], atol=0.1)


@pytest.mark.parametrize("make", [forest_regressor, boosting_regressor])
def test_compress_and_inspection_read_the_text(make, tmp_path):
    X = pd.DataFrame({"sum": spelt("{} kg".format), "time": OSLO.astype(str)})
    real, y = pd.DataFrame({"sum": GAPPY, "time": OSLO}), AMOUNTS + 50 * TRENDS
    model, expected = (make().fit(rows, y) for rows in (X, real))
    assert len(to_bytes(model)) > 4000
    small = ndftree.compress(model, X, y, max_bytes=4000, random_state=0)
    assert small.score(X, y) == small.score(real, y) > 0.8
    assert_array_equal(
        inspection.explain(model, X[:3], background=X[:9]).values,
        inspection.explain(expected, real[:3], background=real[:9]).values,
    )
    inspection.write_report(model, tmp_path / "r.html", X[:20], y[:20])
    assert (tmp_path / "r.html").read_text("utf-8").count("had this value.</figcaption>") == 2
    importances = inspection.HeldOutImportances(tree_regressor())
    assert_array_equal(
        importances.fit(pa.table(X.assign(time=OSLO)), y).importances_mean_,
        importances.fit(real, y).importances_mean_,
    )


TIME_FORMS = {
    "pandas": frame_of,
    "objects": lambda times: frame_of([time.to_pydatetime() for time in times], object),
    "category": lambda times: frame_of(times).astype("category"),
    "text": lambda times: frame_of(times.astype(str)),
    "polars": lambda times: pl.from_pandas(frame_of(times)),
    "arrow": lambda times: pa.table({"c": pa.array(times)}),
    "dictionary": lambda times: pa.table({"c": pa.array(times).dictionary_encode()}),
}


@pytest.mark.parametrize("form", TIME_FORMS)
@pytest.mark.parametrize("declared", [None, ["c"]])
def test_times_with_a_zone_do_not_mix_with_times_without(form, declared):
    make, rows = TIME_FORMS[form], np.arange(90) // 10
    zoned, naive = OSLO[rows], MOMENTS[rows]
    tokyo = zoned.dt.tz_convert("Asia/Tokyo")
    # Declared text holds no times.
    make_training = frame_of if declared and form == "text" else make
    with_zone, without = (
        pickle.loads(
            pickle.dumps(fitted(make_training(times), rows, categorical_features=declared))
        )
        for times in (zoned, naive)
    )
    expected = without.predict(make(naive))
    assert np.corrcoef(expected, rows)[0, 1] > 0.99
    for other in make, frame_of:
        assert_array_equal(with_zone.predict(other(tokyo)), expected)
        with pytest.raises(ValueError, match="'c' of X holds times without a time zone"):
            with_zone.predict(other(naive))
        with pytest.raises(ValueError, match="'c' of X holds times with a time zone"):
            without.predict(other(zoned))
    assert with_zone.predict(frame_of([pd.NaT])) == without.predict(frame_of([None]))


def test_a_column_in_which_only_some_times_have_a_zone_is_refused():
    X = frame_of([*OSLO[:50], *MOMENTS[50:]], object)
    for call in fitted, fitted(frame_of(OSLO)).predict:
        with pytest.raises(ValueError, match=r"'c' of X, row 50: .*no time zone"):
            call(X)


def test_an_older_model_takes_times_with_or_without_a_zone():
    model = tree_regressor(monotonic_cst=[1]).fit(frame_of(OSLO), TRENDS)  # so with no calendar
    packed = model_of(model).columns.pack()
    numbers = packed["encoder"]["blocks"][0]
    old = {name: numbers[name] for name in ("kinds", "origins", "flagged", "scaler")}
    packed["encoder"] = old | {"categories": []}
    columns = unpack_columns(migrate("columns", packed, 3))
    for times in OSLO, MOMENTS, [*OSLO[:50], *MOMENTS[50:]]:
        leaves = columns.find_leaves(TableView(model).trees[0].tree, frame_of(times))
        assert_array_equal(leaves, model.apply(frame_of(OSLO)))


def test_the_command_line_tells_zones_apart_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, times in ("zoned", OSLO), ("naive", MOMENTS):
        pd.DataFrame({"c": times, "y": TRENDS + 0.5}).to_csv(f"{name}.csv", index=False)
    pd.DataFrame({"c": OSLO}).to_parquet("zoned.parquet")
    assert main(["fit", "zoned.csv", "--target", "y", "-o", "m.ndf"]) == 0
    assert main(["predict", "m.ndf", "zoned.parquet"]) == 0
    assert main(["predict", "m.ndf", "naive.csv"]) != 0
    assert "'c' holds times without a time zone" in capsys.readouterr().err
