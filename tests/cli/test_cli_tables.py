"""The commands, on tables."""

import csv
import io
import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from files import as_text, fail, people, run, starting_with, succeed, without_spelling
from helpers import diagonal, encoder_of, forest, needs_linux, run_script
from numpy.testing import assert_array_equal
from table_spellings import SPELLINGS

import ndftree
from ndftree.io import read_table
from ndftree.io._tables import _reading as _tables

FIT = ["fit", "train.csv", "--target", "plan", "--estimator", "forest", "--set", "n_estimators=8"]


def write(name, rows):
    Path(name).write_text(as_text(rows), "utf-8")


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def write_files():
    write("train.csv", people())
    write("test.csv", people(60, seed=1))
    succeed(*FIT, "-o", "m.ndf", "-q")


originals, copies = starting_with(write_files)


def test_it_is_the_library_underneath():
    train, test = read_table("train.csv"), read_table("test.csv")
    model = forest(8).fit(train.iloc[:, :-1], train["plan"])
    header, *rows = cells(succeed("predict", "m.ndf", "test.csv", "--proba").out)
    assert header == ["plan", "proba_basic", "proba_free", "proba_gold"]
    assert_array_equal(np.array(rows)[:, 1:].astype(float), model.predict_proba(test.iloc[:, :-1]))
    scores = json.loads(succeed("score", "m.ndf", "test.csv", "--json").out)
    assert scores["accuracy"] == model.score(test.iloc[:, :-1], test["plan"]) > 0.85
    assert f"{scores['accuracy']:.2%}" in succeed("score", "m.ndf", "test.csv").out


def test_fit_says_what_it_understood_and_scores_a_holdout():
    result = succeed(*FIT, "-o", "other.ndf", "--holdout", "0.25", "--json")
    summary = " ".join(result.err.split())
    for fact in (
        "120 rows",
        "12 missing",
        "town category 3 values",
        "joined date",
        "3 classes",
        "Growing trees: 100%",
    ):
        assert fact in summary
    assert json.loads(result.out)["rows"] == 30


@pytest.mark.parametrize(
    "name", ["decimal commas", "UTF-16", "padded titles", "gzip", "row numbers"]
)
def test_other_spellings_give_the_same_model(name):
    contents = SPELLINGS[name]
    Path("train.csv").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    assert succeed(*FIT, "-o", "other.ndf", "-q") == (0, "", "")
    assert without_spelling("other.ndf") == without_spelling("m.ndf")


def test_parquet_gives_the_same_model():
    read_table("train.csv").to_parquet("train.parquet")
    succeed("fit", "train.parquet", *FIT[2:], "-o", "other.ndf")
    assert Path("other.ndf").read_bytes() == Path("m.ndf").read_bytes()
    assert run("predict", "m.ndf", "train.parquet", "--proba") == run(
        "predict", "m.ndf", "train.csv", "--proba"
    )


def test_columns_are_matched_by_name():
    header, *rows = people(60, seed=1)
    write(
        "new.csv",
        [["extra", *map(str.upper, header[-2::-1])], *(["1x", *row[-2::-1]] for row in rows)],
    )
    assert succeed("predict", "m.ndf", "new.csv").out == succeed("predict", "m.ndf", "test.csv").out
    write("new.csv", [row[2:] for row in people()])
    assert "new.csv has no column 'age' or 'pay'" in fail("predict", "m.ndf", "new.csv")


@pytest.mark.parametrize(
    "name", ["out.csv", "out.tsv.gz", "out.csv.xz", "out.parquet", "out.feather"]
)
def test_prediction_streams_and_loses_nothing(name, monkeypatch):
    expected = pd.read_csv(
        io.StringIO(succeed("predict", "m.ndf", "train.csv", "--id", "town").out)
    )
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    succeed("predict", "m.ndf", "train.csv", "--id", "town", "-o", name)
    typed = {"out.parquet": pd.read_parquet, "out.feather": pd.read_feather}
    found = typed.get(name, partial(pd.read_csv, sep="\t" if "tsv" in name else ","))(name)
    assert found.to_dict() == expected.to_dict()

    before, rows = {path: path.read_bytes() for path in Path().glob("out*")}, people()
    rows[110][1] = "lots"
    write("test.csv", rows)
    assert "test.csv, line 111, column 'pay': 'lots'" in fail(
        "predict", "m.ndf", "test.csv", "-o", name
    )
    assert {path: path.read_bytes() for path in Path().glob("*out*")} == before


def test_labels_come_back_as_typed_and_never_as_formulas():
    labels = ["NA", "None", "01", "1", "-1", "=1+1", "@x", "a;=b"]
    write(
        "odd.csv",
        [["id", "x", "=y"], *([f"=A{at}", str(at // 5), labels[at // 5]] for at in range(40))],
    )
    succeed(
        "fit", "odd.csv", "--target", "=y", "--id", "id", "--estimator", "tree", "-o", "odd.ndf"
    )
    text = succeed("predict", "odd.ndf", "odd.csv", "--id", "id").out
    header, *rows = cells(text)
    assert header == ["id", "'=y"]
    assert [row[1] for row in rows[::5]] == ["NA", "None", "01", "1", "-1", "'=1+1", "'@x", "a;=b"]
    assert rows[0][0] == "'=A0"
    assert '"a;=b"' in text
    assert json.loads(succeed("score", "odd.ndf", "odd.csv", "--json").out)["accuracy"] == 1


def test_a_model_from_python():
    X, y = diagonal()
    ndftree.save(model := forest().fit(X, y), "plain.ndf")
    pd.DataFrame(X, columns=list("abcd")).assign(y=y * 1.0).to_csv("plain.csv", index=False)
    assert "needs --target" in fail("score", "plain.ndf", "plain.csv")
    assert "needs exactly 4" in fail("predict", "plain.ndf", "plain.csv")
    scores = json.loads(succeed("score", "plain.ndf", "plain.csv", "--target", "y", "--json").out)
    assert scores["accuracy"] == model.score(X, y)


def test_any_estimator_and_parameter():
    options = [
        "--set",
        "hidden_layer_sizes=(8, 4)",
        "--set",
        "routing=hard",
        "--set",
        "early_stopping=true",
    ]
    succeed(
        *FIT,
        "--estimator",
        "soft",
        *options,
        "--weights",
        "pay",
        "--categorical",
        "age",
        "-o",
        "s.ndf",
    )
    model = ndftree.load("s.ndf")
    assert (model.hidden_layer_sizes, model.routing, model.early_stopping) == ((8, 4), "hard", True)
    assert list(model.feature_names_in_) == ["age", "town", "joined", "member"]
    assert len(encoder_of(model).categories) == 2


def test_inspect_refine_compress_and_export():
    assert (
        "5 columns, 1 categorical"
        in succeed("inspect", "m.ndf", "test.csv", "--html", "r.html").out
    )
    assert "On 60 rows." in Path("r.html").read_text("utf-8")
    succeed("refine", "m.ndf", "train.csv", "-o", "better.ndf")
    assert "--max-bytes is 100, but the smallest" in fail(
        "compress", "m.ndf", "train.csv", "--max-bytes", "0.1kB", "-o", "s.ndf"
    )
    budget = Path("m.ndf").stat().st_size - 50
    succeed("compress", "m.ndf", "train.csv", "--max-bytes", budget, "-o", "s.ndf")
    assert Path("s.ndf").stat().st_size <= budget
    for name in ("better.ndf", "s.ndf"):
        assert json.loads(succeed("score", name, "test.csv", "--json").out)["accuracy"] > 0.8
    succeed("export", "s.ndf", "-o", "m.c", "--prefix", "plans")
    assert "int plans_predict(" in Path("m.c").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv -o x.ndf", "train.csv needs --target"),
        ("fit train.csv --target plans -o x.ndf", "no column 'plans': its columns are 'age'"),
        ("fit train.csv --target pay --max-classes 9 -o x.ndf", "--task regression"),
        ("fit train.csv --target plan --max-classes 2 -o x.ndf", "3 different labels"),
        ("fit train.csv --target plan --max-columns 2 -o x.ndf", "raise --max-columns."),
        ("fit train.csv --target plan --weights age -o x.ndf", "line 2: the weight"),
        ("fit train.csv --target plan --set trees=3 -o x.ndf", "no parameter 'trees'"),
        (
            "fit train.csv --target plan --estimator forest --set l1=much -o x.ndf",
            "l1 must be a number",
        ),
        ("fit train.csv --target plan --estimator rf -o x.ndf", "does not take a table"),
        ("fit train.csv --target plan --ignore 0 -o x.ndf", "--ignore does not apply"),
        ("fit train.csv --target plan --encoding none -o x.ndf", "unknown encoding"),
        ("fit train.csv --target plan -o nowhere/x.ndf", "folder nowhere does not exist"),
        ("fit train.csv --target plan -o ./train.csv", "train.csv is an input"),
        ("fit train.csv --target plan -o test.csv", "not written by ndftree as a model"),
        ("predict m.ndf test.csv -o x.xlsx", "name a .csv"),
        ("fit lost.csv --target plan -o x.ndf", "lost.csv"),
        ("predict test.csv m.ndf", "test.csv is not a valid ndftree model"),
        ("predict m.ndf test.csv -o m.ndf", "m.ndf is an input"),
        ("predict m.ndf . -o x.csv", "a table is needed"),
        ("score m.ndf test.csv --target town", "labels that the model does not know"),
        ("compress m.ndf train.csv --max-bytes small -o x.ndf", "no size"),
        ("export m.ndf -o m.ndf", "is an input"),
        ("inspect m.ndf --html m.ndf", "is an input"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in fail(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@needs_linux
def test_ctrl_c_exits_with_130():
    with subprocess.Popen(
        [sys.executable, "-m", "ndftree", *FIT, "--set", "n_steps=1000000000", "-o", "x.ndf"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"120 rows" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not list(Path().glob("*x.ndf*"))


def test_importing_the_library_loads_no_reader_and_the_commands_no_onnx():
    script = """
        import sys, ndftree
        print("tifffile" in sys.modules, bool(ndftree.io.read_image), end=" ")
        import ndftree._cli
        print("onnx" in sys.modules)
    """
    assert run_script(script) == "False True False"


def test_one_message_names_the_mistakes_of_all_blocks(monkeypatch):
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    rows = people(400)
    rows[3][0], rows[390][1], rows[391][3] = "old", "lots", "soon"
    write("new.csv", rows)
    message = fail("predict", "m.ndf", "new.csv", "-o", "out.csv")
    for place in ("line 4, column 'age'", "line 391, column 'pay'", "line 392, column 'joined'"):
        assert place in message


@pytest.mark.parametrize("name", ["new.csv", "new.tsv", "new.xlsx", "new.parquet"])
@pytest.mark.parametrize("columns", [["age", "pay", "town"], ["pay"]])
def test_a_row_of_empty_cells_gets_its_prediction(name, columns):
    table = read_table("train.csv")
    ndftree.save(model := forest(4).fit(table[columns], table["plan"]), "m.ndf")
    new = table[columns][:12].copy()
    new.iloc[[0, 4, 5] if name == "new.xlsx" else [0, 4, 5, 11]] = np.nan
    writers = {"new.xlsx": new.to_excel, "new.parquet": new.to_parquet}
    writers.get(name, partial(new.to_csv, sep="\t" if "tsv" in name else ","))(name, index=False)
    assert succeed("predict", "m.ndf", name).out.split()[1:] == model.predict(new).tolist()


def test_a_first_row_of_dashes_gets_its_prediction():
    write("new.csv", [people()[0], ["-"] * 6, *people(5)[1:]])
    assert len(succeed("predict", "m.ndf", "new.csv").out.split()) == 1 + 6


def test_an_empty_line_is_a_row_only_of_a_single_column():
    Path("new.csv").write_text(as_text(people(3), end="\n\n"), "utf-8")
    assert len(succeed("predict", "m.ndf", "new.csv").out.split()) == 1 + 3
    table = read_table("train.csv")
    ndftree.save(forest(4).fit(table[["pay"]], table["plan"]), "m.ndf")
    Path("new.csv").write_text("pay\n1\n\n4000\n\n")
    assert succeed("predict", "m.ndf", "new.csv").out.split()[3:] == ["gold"]
