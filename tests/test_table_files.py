"""CSV, TSV and Parquet files, as people save them."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from files import as_text, people
from pandas.testing import assert_frame_equal

from ndftree.io import read_table
from ndftree.io._cells import Cells

ROWS = people()
CLEAN = as_text(ROWS)


def with_pay(spell, rows=ROWS):
    return [rows[0], *([row[0], spell(float(row[1])), *row[2:]] for row in rows[1:])]


def german(pay):
    return f"{pay:,.2f}".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": as_text(ROWS, end="\r\n"),
    "CR": as_text(ROWS, end="\r"),
    "no last newline": CLEAN.rstrip(),
    "decimal commas": as_text(with_pay(lambda pay: f"{pay:.2f}".replace(".", ",")), ";"),
    "German thousands": as_text(with_pay(german), ";"),
    "English thousands": as_text(with_pay(lambda pay: f'"{pay:,.2f}"')),
    "French thousands": as_text(with_pay(lambda pay: german(pay).replace(".", "\u202f")), ";"),
    "exponents": as_text(with_pay(lambda pay: f"{pay:+.6E}")),
    "semicolons": as_text(ROWS, ";"),
    "tabs": as_text(ROWS, "\t"),
    "UTF-16": as_text(ROWS, "\t", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Members, all towns\n\nExported on 2024-01-01\n" + CLEAN,
    "padded titles": "Members,,,,,\n,,,,,\nBy:,the office,,,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + as_text(ROWS, ";"),
    "blank rows": "\n" + as_text(ROWS[:50]) + "\n,,,,,\n  \n" + as_text(ROWS[50:]) + "\n\n",
    "trailing separators": as_text(ROWS, end=",,\n"),
    "trailing in rows alone": as_text(ROWS[:1]) + as_text(ROWS[1:], end=",\n"),
    "spaces": as_text(ROWS, " , "),
    "all quoted": as_text([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "row numbers": as_text([[str(at or ""), *row] for at, row in enumerate(ROWS)]),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    **{
        f"{mark} as missing": CLEAN.replace("\n,", f"\n{mark},")
        for mark in ("?", "n/a", "NA", "#N/A")
    },
}


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_table(path, **options)

    return read


def test_a_clean_file_matches_pandas(read, tmp_path):
    ours, theirs = (
        read(CLEAN),
        pd.read_csv(tmp_path / "table.csv", parse_dates=["joined"]),
    )
    assert_frame_equal(
        ours.astype({"town": str, "plan": str, "member": bool}),
        theirs,
        check_dtype=False,
        rtol=1e-15,
    )


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_give_the_same_table(read, name):
    assert_frame_equal(read(SPELLINGS[name]), read(CLEAN), check_exact=True)


def test_parquet(read, tmp_path):
    (frame := read(CLEAN)).iloc[::-1].to_parquet(tmp_path / "table.parquet", index=True)
    assert_frame_equal(read_table(tmp_path / "table.parquet"), frame[::-1].reset_index(drop=True))
    pd.DataFrame({"lists": [[1], [2]]}).to_parquet(tmp_path / "table.parquet")
    with pytest.raises(ValueError, match="'lists' holds list"):
        read_table(tmp_path / "table.parquet")


@pytest.mark.parametrize(
    ("contents", "message", "options", "expected"),
    [
        (
            "a\nKöln\n".encode("cp1252"),
            "not UTF-8 text near.*cp1252",
            {"encoding": "cp1252"},
            ["Köln"],
        ),
        ("a,b\nx,y\n".encode("utf-16-le"), "zero bytes", {"encoding": "utf-16-le"}, ["x"]),
        ("a;b\n1,234;x\n", "line 2, column 'a'.*decimal or a thousands", {"decimal": ","}, [1.234]),
        ("a;b\n1.234;x\n", "decimal or a thousands", {"decimal": ","}, [1234]),
        ('a,b\n"1,234",x\n', "decimal or a thousands", {"decimal": "."}, [1234]),
        ("a,b\n01/02/2024,x\n", "not a date of the form", {"categorical": ["A"]}, ["01/02/2024"]),
        ("a,b\n12%,x\n", "'12%' is not a plain number", {"categorical": "a"}, ["12%"]),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(read, contents, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read(contents)
    assert read(contents, **options)["a"].tolist() == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            'title\n\na,b\n1,"x\ny"\n2,z\nsoon,z\n',
            "line 7, column 'a': 'soon' is not a plain number",
        ),
        ("a,b\n1,x\n2,x\ninf,x\n", "line 4, column 'a'"),
        ("a,b\n1,x\n1e999,x\n", "line 3.*too large"),
        ('a,b\n1.5,x\n2.5,x\n"3,5",x\n', "line 4.*decimal mark '.'"),
        ("a,b\ntrue,x\nfalse,x\nmaybe,x\n", "line 4.*neither true nor false"),
        ("a,b\n2024-01-01,x\n2024-13-01,x\n", "line 3.*not a date"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "line 4: there are 2 cells"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: there are 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quote"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,b\n", "no rows"),
        ("\n\n", "is empty"),
        (b"PK\x03\x04", "save a workbook as CSV"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (gzip.compress(CLEAN.encode())[:-20], "cannot be read as a table"),
    ],
)
def test_a_mistake_is_named_with_its_file(read, contents, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(contents)


def test_values_that_must_stay_as_they_are(read):
    frame = read(
        "label,country,time\nNA,NA,1700000000000000001\nNone,SE,\n01,,1700000000000000002\n1,NO,3\n",
        categorical=["label"],
    )
    assert frame["label"].tolist() == ["NA", "None", "01", "1"]
    assert frame["country"].isna().tolist() == [False, False, True, False]
    assert frame["time"][2] - frame["time"][0] == 1
    moments = read("at\n2024-01-01T02:00:00+02:00\n2024-01-01 00:00\n")["at"]
    assert (moments == np.datetime64("2024-01-01")).all()


def test_the_limit_on_columns(read):
    with pytest.raises(ValueError, match=r"6 columns.*max_columns"):
        read(CLEAN, max_columns=5)


@pytest.mark.parametrize(
    ("contents", "names", "n_rows"),
    [
        (",x\n0,1.5\n1,2.5\n2,3.5\n", ["x"], 3),
        (",,v\na,x,1\nb,y,2\n", ["column 2", "v"], 2),
        ("# by x, y, z\na,b,c\n1,2,3\n", ["a", "b", "c"], 1),
        ("Report, all\na,b,c\n1,2,3\n4,5,6\n", ["a", "b", "c"], 2),
        ("0,1,2,y\n4,5,6,a\n", ["0", "1", "2", "y"], 1),
    ],
)
def test_no_row_is_taken_for_the_header(read, contents, names, n_rows):
    assert (list(read(contents)), len(read(contents))) == (names, n_rows)


def test_a_doubtful_header(read):
    with pytest.raises(ValueError, match="line 3: there are 3 cells"):
        read("x,y,\n1.5,u,\n-2,v,check\n3,u,ok\n4,u,ok")
    with pytest.raises(ValueError, match="line 2 is taken as the header"):
        read("x\n1,5\n2,5\n3,5")
    assert read("x\n1,5\n2,5\n3,5", delimiter=";")["x"].tolist() == [1.5, 2.5, 3.5]
    with pytest.warns(UserWarning, match="numbers such as 2024"):
        read("Report,2024\na,b\nx,y\n")
    assert list(read("Report,2024\na,b\nx,y\n", header_line=2)) == ["a", "b"]
    with pytest.raises(ValueError, match="line 5, column 'b'"):
        read("Report,2024\na,b\nx,1\nx,2\nx,y\n", header_line=2)


def test_dates_in_other_forms(read):
    frame = read("a,b\n2024/02/01,01.02.2024\n,?\n", date_format="%d.%m.%Y")
    assert frame["a"][0] == frame["b"][0] == pd.Timestamp("2024-02-01")


def test_numbers_never_become_categories_in_silence(read):
    with pytest.raises(ValueError, match="'unknown' is not a plain number"):
        read("a\n" + "unknown\n" * 60 + "".join(f"{n}\n" for n in range(40)))
    with pytest.warns(UserWarning, match="have units"):
        read("a\n" + "".join(f"{n}.5 kg\n" for n in range(40)))
    with pytest.raises(ValueError, match="decimal or a thousands"):
        read("pay\n4.500\n900\n")
    with pytest.raises(ValueError, match="line 2: a quote"):
        read('a\tb\n"foo\t1\nbar\t2\nbaz"\t3\n')


def cells_of(*values):
    return Cells.of("t.csv", "x", pa.array(values), np.arange(len(values)), "line")


@pytest.mark.parametrize("text", ["1,5 h", "00:00:01,5", "PT1.5H", "P1M", "1 2 days", "90"])
def test_a_duration_that_pandas_would_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        cells_of(text).durations()


def test_durations():
    found = cells_of("01:30:00", "1.5 h", "1h 30min", "PT1H30M", "0 days 01:30:00").durations()
    assert (found == np.timedelta64(90, "m")).all()


def test_a_time_takes_no_zone_from_its_neighbour():
    found = cells_of("2024-01-01 12:00+02:00", "2024-01-01 10:00", "").dates(None, "")
    assert found[0] == found[1] == np.datetime64("2024-01-01T10:00")
    with pytest.raises(ValueError, match="'now' is not a date"):
        cells_of("31/12/2024", "now").dates("%d/%m/%Y", "")


def test_categories_are_composed_and_nan_is_missing():
    assert list(cells_of("cafe\u0301", "caf\u00e9").categories()) == ["caf\u00e9"] * 2
    assert cells_of(1.5, np.nan).categories().isna().tolist() == [False, True]
