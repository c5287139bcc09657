"""What a model remembers of its training file, and applies to later ones."""

import io
import json
import pickle
import re
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from files import fail, succeed
from helpers import tree
from matplotlib.text import Text
from numpy.testing import assert_array_equal
from stored_models import FIXTURES, as_frame

import ndftree
from ndftree._cli._tables._matching import CategoryMatcher
from ndftree._format._notes import FileSpelling, Notes
from ndftree._input._categories import Vocabulary
from ndftree.io._tables import _reading as _tables
from ndftree.io._tables._writing import write_table

SIDES = ["low"] * 20 + ["high"] * 20
SHOPS = [str(1 + n % 6) for n in range(60)]
DAYS = pd.date_range("2024-01-12", periods=40)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, x, sep=",", **others):
    pd.DataFrame({"x": x, "z": 0, **others}).to_csv(name, sep=sep, index=False)
    return name


def fit(x, *options, y=SIDES, sep=","):
    path = write("train.csv", x, sep, y=y)
    succeed("fit", path, "--target", "y", "--estimator", "tree", *options, "-o", "m.ndf", "-q")


def predict(*x, sep=","):
    return succeed("predict", "m.ndf", write("new.csv", x, sep)).out.split()[1:]


def warned(message, *x):
    with warnings.catch_warnings(action="always"):
        result = succeed("predict", "m.ndf", write("new.csv", x))
    assert message in result.err
    return result.out.split()[1:]


def refusal(*x, sep=","):
    return fail("predict", "m.ndf", write("new.csv", x, sep))


def test_the_order_of_day_and_month():
    fit(DAYS.strftime("%d/%m/%Y"))
    assert predict("02/01/2024", "01/03/2024", "2024-01-03") == ["low", "high", "low"]
    assert "may be 2024-01-02 or 2024-02-01" in refusal("2.1.2024")
    assert warned("as %m/%d/%Y, since it does not fit %d/%m/%Y", "01/13/2024", "03/01/2024") == [
        "low",
        "high",
    ]


def test_a_format_that_was_given():
    fit(DAYS.strftime("%d%m%Y"), "--date-format", "%d%m%Y")
    assert predict("02012024", "01032024") == ["low", "high"]


def test_a_later_block_cannot_change_the_reading(monkeypatch):
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    for fitted, first, last, message in [
        (DAYS.strftime("%d/%m/%Y"), "02/01/2024", "01/13/2024", "not a date of the form %d/%m/%Y"),
        (range(40), "$5", "7", "no unit, but other cells have the unit '$'"),
        (range(40), "1.234", "1,5", "decimal mark '.'"),
    ]:
        fit(fitted)
        path = write("new.csv", [first] * 900 + [last] * 900)
        assert message in fail("predict", "m.ndf", path, "-o", "out.csv")


def test_the_decimal_mark():
    fit([f"{n * 50},5" for n in range(40)], sep=";")
    assert predict("1,500", "1.500", sep=";") == ["low", "high"]
    assert predict("1500.5", "1.5", sep=";") == ["high", "low"]
    assert "--decimal" in refusal("1,500", sep="\t")


def test_the_unit():
    fit([f"{n * 50:,.2f} €" for n in range(40)])
    assert predict("1,500 €", "15 €") == predict("1500", "15") == ["high", "low"]
    assert "has the unit '$', but had the unit '€'" in refusal("$15")
    fit([f"{n}.5%" for n in range(40)])
    assert predict("3%", "35 %") == ["low", "high"]
    assert "has no unit, but had the unit '%'" in refusal("0.35")
    fit(range(40))
    assert "has the unit 'k', but had no unit" in refusal("35k")
    fit([f"{n} kg" for n in range(40)])
    assert predict("35", "3") == ["high", "low"]


def test_a_model_from_python_takes_any_unit():
    ndftree.save(tree().fit(pd.DataFrame({"x": range(40)}), SIDES), "m.ndf")
    assert predict("35%", "3%") == ["high", "low"]


def test_a_model_from_python_knows_how_its_text_was_written():
    ndftree.save(tree().fit(pd.DataFrame({"x": [f"{n} kg" for n in range(40)]}), SIDES), "m.ndf")
    assert "has the unit 'lb', but had the unit 'kg'" in refusal("35 lb")
    ndftree.save(tree().fit(pd.DataFrame({"x": DAYS.strftime("%d/%m/%Y")}), SIDES), "m.ndf")
    assert predict("02/01/2024", "05/02/2024") == ["low", "high"]


@pytest.mark.parametrize("is_from_python", [False, True])
def test_a_models_file_quotes_no_rare_cell(is_from_python):
    frame = pd.DataFrame({"x": range(40), "mail": [f"user{n}@mail.org" for n in range(40)]})
    frame["street"] = ["12 Larkhill"] * 2 + [""] * 38
    frame.assign(y=SIDES).to_csv("t.csv", index=False)
    with warnings.catch_warnings(action="ignore"):
        if is_from_python:
            ndftree.save(tree().fit(frame, SIDES), "m.ndf")
        else:
            succeed("fit", "t.csv", "--target", "y", "-o", "m.ndf")
    model = ndftree.load("m.ndf")
    stored = repr((model._notes, model._export()))
    assert "Larkhill" not in stored
    assert "mail.org" not in stored
    assert succeed("predict", "m.ndf", "t.csv").out.split()[1:] == SIDES
    if is_from_python:
        assert model.predict(frame).tolist() == SIDES


def test_a_report_names_no_rare_category(monkeypatch):
    mails = [f"user{n}@mail.org" for n in range(10)] + ["none", "lost"] * 15
    fit(mails, y=["low"] * 10 + ["high"] * 30)
    drawn = set()
    set_text = Text.set_text
    monkeypatch.setattr(Text, "set_text", lambda self, s: drawn.add(str(s)) or set_text(self, s))
    Path("new.csv").write_text("x,z,y\n" + "".join(f"{mail},0,low\n" for mail in mails))
    succeed("inspect", "m.ndf", "new.csv", "--html", "r.html")
    assert {"x = (rare)", "none", "lost"} <= drawn
    assert "user" not in " ".join(drawn) + re.sub(r'src="[^"]*"', "", Path("r.html").read_text())


@pytest.mark.parametrize("form", ["%d-%b-%Y", "%d-%b-%y", "%d/%m/%y", None])
def test_a_year_of_two_digits_lies_among_the_training_years(form):
    births = pd.to_datetime([f"{year}-01-30" for year in range(1950, 2000)])
    ages = ["old"] * 25 + ["young"] * 25
    if form is None:
        ndftree.save(tree().fit(pd.DataFrame({"x": births}), ages), "m.ndf")
    else:
        fit(births.strftime(form), y=ages)
    assert predict("30-Jan-55") + predict("30-Jan-1955") + predict("30-Jan-31") == ["old"] * 3
    assert predict("30-Jan-95", "30-Jan-05") == ["young"] * 2
    model = ndftree.load("m.ndf")
    new = pd.DataFrame({"x": ["30-Jan-31", "30-Jan-95"], "z": 0})[model.feature_names_in_]
    assert [*model.predict(new[:1]), *model.predict(new[1:])] == ["old", "young"]


def test_a_year_of_two_digits_may_lie_in_the_future():
    fit([f"{year}-01-30" for year in range(2040, 2080)])
    assert predict("30-Jan-45", "30-Jan-75") == ["low", "high"]


def test_times_keep_or_lack_their_zone():
    fit(DAYS.strftime("%Y-%m-%d 09:00+09:00"))
    assert predict("2024-01-13T00:00Z", "20 Feb 2024 1:00 UTC") == ["low", "high"]
    assert "'x' holds times without a time zone" in refusal("2024-01-13 09:00")
    fit(DAYS.strftime("%Y-%m-%d 09:00"))
    assert predict("2024-01-13") == ["low"]
    assert "'x' holds times with a time zone" in refusal("2024-01-13 09:00-05:00")
    pd.DataFrame({"x": DAYS.tz_localize("Asia/Tokyo"), "z": 0}).to_parquet("new.parquet")
    assert "'x' holds times with a time zone" in fail("predict", "m.ndf", "new.parquet")


def test_another_spelling_of_a_category_gets_its_prediction():
    fit(["New York", "Köln", "007", "Lima", "Lima"] * 8, y=list("abcdd") * 8)
    slips = "NEW YORK", "New\u00a0York", "NewYork", "Ko\u0308ln", "köln.", "7", "7.0"
    assert succeed("predict", "m.ndf", write("new.csv", slips))[1:] == (
        "y\na\na\na\nb\nb\nc\nc\n",
        "",
    )


def test_the_unit_of_a_target():
    fit(range(40), "--task", "regression", y=[f"${n // 20 + 1},000.50" for n in range(40)])
    assert list(map(float, predict(0, 39))) == pytest.approx([1000.5, 2000.5], abs=50)
    assert "had the unit '$'" in fail("score", "m.ndf", write("new.csv", [1], y="£5"))


def test_times_of_day_and_codes():
    fit([f"{n // 2}:18:45" for n in range(40)])
    assert predict("3:00 PM", "3:00 AM") == ["high", "low"]
    fit(["01", "1", "001"] * 20, y=list("abc") * 20)
    assert predict("001") + predict("1") + predict("01") == list("cba")


@pytest.mark.parametrize(("before", "after"), [("{}", "{}.0"), ("{}.0", "{}")])
def test_a_whole_number_is_one_category_with_or_without_its_point(before, after):
    fit(list(map(before.format, SHOPS)), "--categorical", "x", y=list(map(before.format, SHOPS)))
    later = list(map(after.format, SHOPS))
    assert predict(*later, "")[:-1] == list(map(before.format, SHOPS))
    scores = succeed("score", "m.ndf", write("new.csv", later, y=later), "--json").out
    assert json.loads(scores)["accuracy"] == 1


def test_a_model_that_matches_exactly_points_out_another_spelling():
    matcher = CategoryMatcher(Vocabulary(["1", "Oslo"], "text", False), Path("new.csv"))
    with pytest.warns(UserWarning, match="'OSLO' in column 'x' counts as unknown"):
        found = matcher.respell(pd.Series(["1.0", "OSLO"], name="x", dtype="category"))
    assert list(found) == ["1", "OSLO"]


def test_a_model_from_python_also_takes_a_whole_number_with_its_point():
    model = tree(categorical_features=["x"]).fit(pd.DataFrame({"x": SHOPS}), SHOPS)
    ndftree.save(model, "m.ndf")
    later = [f"{shop}.0" for shop in SHOPS]
    scores = succeed("score", "m.ndf", write("new.csv", later, y=later), "--target", "y", "--json")
    assert json.loads(scores.out)["accuracy"] == 1


def test_a_model_of_the_first_release_predicts_what_it_did():
    folder = FIXTURES / "format_1"
    with np.load(folder / "expected.npz") as expected:
        as_frame(expected["numbers"]).to_csv("new.csv", index=False)
        text = succeed("predict", folder / "command_line.ndf", "new.csv", "--proba").out
        found = pd.read_csv(io.BytesIO(text.encode()), engine="pyarrow")
        assert_array_equal(found.iloc[:, 1:], expected["command_line"])


@pytest.mark.parametrize(("version", "spelling"), [(1, None), (3, FileSpelling())])
def test_released_models_keep_their_notes(version, spelling):
    model = ndftree.load(FIXTURES / f"format_{version}" / "command_line.ndf")
    assert model._notes == Notes("level", spelling)


def test_a_pickle_holds_its_notes_as_plain_data():
    fit([f"{n},5 kg" for n in range(40)], sep=";")
    pickled = pickle.dumps(ndftree.load("m.ndf"))
    assert b"Notes" not in pickled
    assert replace(pickle.loads(pickled)._notes, fingerprint=None) == Notes(
        "y", FileSpelling(",", ";", {"x": "kg", "z": "?"})
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"spelling": FileSpelling(units={"x": 5})}, "spelling is invalid"),
        ({"spelling": FileSpelling(",", 5)}, "spelling is invalid"),
        ({"spelling": FileSpelling(date_formats=["%d"])}, "spelling is invalid"),
        ({"target": ["y"]}, "notes are invalid"),
        ({"masks": "grey"}, "notes are invalid"),
        ({"axes": {"QYX": 3}}, "notes are invalid"),
    ],
)
def test_damaged_notes_are_refused(damage, message):
    model = tree().fit([[0], [1]], [0, 1])
    model._notes = Notes(**damage)
    ndftree.save(model, "m.ndf")
    assert message in refusal(1)
    with pytest.raises(ValueError, match=message):
        pickle.loads(pickle.dumps(model))


def test_columns_that_are_not_used_may_be_anything():
    rows = "".join(f"{n},a,b,{'long ' * 40_000 * (n == 3)},{y}\n" for n, y in enumerate(SIDES))
    Path("t.csv").write_text("net_pay,note,note,text,y\n" + rows)
    command = ["fit", "t.csv", "--target", "y", "--drop", "text", "-o", "m.ndf"]
    assert "two columns named 'note'" in fail(*command)
    succeed(*command, "--drop", "note")
    Path("t.csv").write_text("Net Pay,note,note,text,y\n" + rows + "\n0,a,b,,low")
    assert json.loads(succeed("score", "m.ndf", "t.csv", "--json").out)["accuracy"] == 1


def test_parts_sheets_and_standard_input(monkeypatch):
    frame = pd.DataFrame({"x": pd.Categorical(map(int, SHOPS)), "y": pd.Categorical([7, 8] * 30)})
    Path("parts").mkdir()
    frame.to_parquet("parts/0.parquet")
    assert "category" in succeed("fit", "parts", "--target", "y", "-o", "m.ndf").err
    assert ndftree.load("m.ndf").classes_.tolist() == [7, 8]
    assert "is an input" in fail("predict", "m.ndf", "parts", "-o", "parts/0.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        frame.to_excel(book, sheet_name="all")
        frame[1:2].to_excel(book, sheet_name="one")
    assert succeed("predict", "m.ndf", "t.xlsx", "--sheet", "one").out == "y\n8\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x\n1.0\n2.0\n")))
    assert succeed("predict", "m.ndf", "-").out == "y\n7\n8\n"


def test_what_is_written_reads_back_the_same():
    columns = {
        "text": ['say "hi"', "two\nlines", "a,b", " é"],
        "whole": [1.0, -0.0, 3e9, None],
        "other": [0.1 + 0.2, 1e-300, 12345678901.0, 1e22],
        "flag": [True, False, True, True],
        "count": [2**62, -1, 0, 5],
    }
    write_table([{name: pa.array(cells) for name, cells in columns.items()}], Path("out.csv"))
    found = pd.read_csv("out.csv", engine="pyarrow")
    pd.testing.assert_frame_equal(found, pd.DataFrame(columns), check_exact=True)
    assert ",1.0," in Path("out.csv").read_text("utf-8")
