"""CSV, TSV and Parquet files, as people save them."""

import gzip
import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from files import as_text
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from table_spellings import CLEAN, SPELLINGS

from ndftree.io import read_table
from ndftree.io._tables import _reading as _tables
from ndftree.io._tables._delimited import DelimitedFile
from ndftree.io._tables._source import Options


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_unicode_with_or_without_a_byte_order_mark(read, encoding, mark):
    contents = f'{mark}"a",b\nKöln,x\n'.encode(encoding)
    for options in ({}, {"encoding": encoding}):
        assert read(contents, **options)["a"].tolist() == ["Köln"]


def test_an_encoding_that_is_named_wins(read):
    assert list(read("ÿþ,b\nx,y\n".encode("cp1252"), encoding="cp1252")) == ["ÿþ", "b"]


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
        ("a;b\n1,234;x\n", "line 2, column 'a'.*decimal or a thousands", {"decimal": ","}, [1.234]),
        ("a;b\n1.234;x\n", "decimal or a thousands", {"decimal": ","}, [1234]),
        ('a,b\n"1,234",x\n', "decimal or a thousands", {"decimal": "."}, [1234]),
        ("a,b\n01/02/2024,x\n", "may be 2024-02-01 or", {"categorical": ["A"]}, ["01/02/2024"]),
        ("a,b\n12 34,x\n", "'12 34' is not a plain number", {"categorical": "a"}, ["12 34"]),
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
        (b"PK\x03\x04", "not a zip file"),
        (b"\x89PNG\r\n", "is no CSV, TSV, Excel, Parquet or Feather file"),
        (b"SQLite format 3\0\x10\0", "is no CSV"),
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
    moments = read("at\n2024-01-01T02:00:00+02:00\n2024-01-01 00:00Z\n")["at"]
    assert (moments == pd.Timestamp("2024-01-01", tz="UTC")).all()
    with pytest.raises(ValueError, match=r"line 3.*has no time zone, but other cells have one"):
        read("at\n2024-01-01T02:00:00+02:00\n2024-01-01 00:00\n")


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
        ("land,2023\nPeru,1.5\n", ["land", "2023"], 1),
        ("mass,17,4\n1.5,3,3\n", ["mass", "17", "4"], 1),
        ("s1,s2,s3\ng0,3,50,90\ng1,4,60,80\n", ["s1", "s2", "s3"], 2),
        ("age,pay\n1,34,1.5\n2,41,2.5\n", ["age", "pay"], 2),
        ('"item","price"\n"saw",12,50\n', ["item", "price"], 1),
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
    with pytest.raises(ValueError, match="numbers such as 2024"):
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
    with pytest.raises(ValueError, match="'0K' looks like a shortened amount"):
        read("a\n" + "".join(f"{n % 40}{'KM'[n % 2]}\n" for n in range(200)))
    with pytest.warns(UserWarning, match="have units"):
        read("a\n" + "".join(f"{n % 40}{'AC'[n % 2]}\n" for n in range(200)))
    with pytest.raises(ValueError, match="decimal or a thousands"):
        read("pay\n4.500\n900\n")
    with pytest.raises(ValueError, match="line 2: a quote"):
        read('a\tb\n"foo\t1\nbar\t2\nbaz"\t3\n')


@pytest.mark.parametrize(
    ("write", "options"),
    [
        # R's write.table, with sep="," and with its defaults
        (lambda rows: "a,b,y\n" + "".join(f"g{n},{','.join(row)}\n" for n, row in rows), {}),
        (lambda rows: '"a" "b" "y"\n' + "".join(f'"{n}" {" ".join(r)}\n' for n, r in rows), {}),
        (
            lambda rows: "title\na\tb\ty\n" + as_text([[str(n), *row] for n, row in rows], "\t"),
            {"header_line": 2},
        ),
    ],
)
def test_r_gives_no_name_to_the_names_of_the_rows(read, write, options):
    numbers = np.array([[3, 50, 90], [14, 7, 100], [50, 120, 8]])
    frame = read(write(enumerate(numbers.astype(str).tolist())), **options)
    assert_frame_equal(frame, pd.DataFrame(numbers, columns=["a", "b", "y"], dtype=float))


@pytest.mark.parametrize(
    "contents",
    [
        "item,price\nnail,0,05\nsaw,12,50\n",
        "item,price\nnail,0,125\nsaw,12,5\n",
        "item,price\nsaw,12,1",
        '"item","price"\n"nail",0,05\n"saw",12,50\n',
        "item,price\n" + "".join(f"part {n},{n % 7},{n}\n" for n in range(10, 100)),
        "id,price,y\n1,3,5,a\n2,4,5,b\n",
        "item,price\nnail,3,50 €\nsaw,1.012,25 €\n",
        "item,price\nnail,$1,200.50\nsaw,$3,100.00\n",
        "item,price,y\nnail,3,5,a\nsaw,,,b\n",
        "x1,x2\n7,05,3\n8,25,4\n",
        "item,price,note\nnail,0,05,\nnail,12,50,\n",
        "item,price\nnail,0,05\nnail,12,50\nsaw,3\nsaw,1,5",
    ],
)
def test_a_comma_within_a_number_needs_quotes(read, contents):
    with pytest.raises(ValueError, match="put quotes around numbers"):
        read(contents)


def test_a_decimal_point_says_that_the_commas_part_cells(read):
    frame = read("a,b\nnail,3,50\nsaw,12,50\n", decimal=".")
    assert frame.to_dict("list") == {"a": [3, 12], "b": [50, 50]}


@pytest.mark.parametrize("rows", ["5,3,9\n4,4,4\n", "1.5,Oslo\n2.5,Lima\n", "Ann,1987\nBo,1990\n"])
def test_a_first_row_of_data_is_not_lost_as_the_header(read, rows):
    with pytest.raises(ValueError, match="line 1 is taken as the header"):
        read(rows)
    assert len(read(rows, header_line=1)) == 1


def test_one_message_names_every_column_at_fault(read):
    rows = ["12 kg,1,2024-01-30,x", "13 kg,2,2024-01-31,x", "9 lb,many,2024-02-31,x"]
    rows += ["14 kg,1,2024-01-30,x", "15 kg,2,2024-01-31,x", "8 lb,many,2024-02-31,x"]
    with pytest.raises(ValueError, match="mistakes in 3 columns") as caught:
        read("mass,count,day,fine\n" + "\n".join(rows))
    message = str(caught.value)
    assert re.findall(r"line 4, column '(\w+)'", message) == ["mass", "count", "day"]
    assert (message.count("2 cells in all"), message.count("--categorical")) == (3, 1)
    with pytest.raises(ValueError, match=r"'a': '1,234' may.*'b': '5,678' may.*'c': 'x' is not"):
        read("a;b;c\n1,234;5,678;1\n1;2;x\n")


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize("remark", ["", "measured on Monday\n"])
def test_numpy_writes_its_header_as_a_comment(tmp_path, rng, delimiter, remark):
    numbers, header = rng.normal(size=(5, 3)), remark.replace(" ", "_") + delimiter.join("aby")
    np.savetxt(tmp_path / "t.csv", numbers, delimiter=delimiter, header=header)
    expected = pd.DataFrame(numbers, columns=list("aby"))
    assert_frame_equal(read_table(tmp_path / "t.csv"), expected, check_exact=True)
    np.savetxt(tmp_path / "t.csv", numbers, delimiter=",")
    with pytest.raises(ValueError, match="line 1 is taken as the header"):
        read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("units", ["kg,cm,", "[kg],-,-", "-,cm,", "kg,m2,text"])
def test_a_row_of_units_is_skipped_with_a_note(read, units):
    with pytest.warns(UserWarning, match="line 2 is skipped as a row of units"):
        frame = read(f"mass,size,kind\n{units}\n1.5,20,a\n2.5,30,b\n")
    assert frame.to_dict("list") == {"mass": [1.5, 2.5], "size": [20, 30], "kind": ["a", "b"]}


def test_a_first_row_of_data_is_no_row_of_units(read):
    assert len(read("mass,size,kind\nNA,?,\n1.5,20,a\n2.5,30,b\n")) == 3
    assert read("mass,size,kind\n-,-,\n1.5,20,a\n2.5,30,b\n").iloc[0].isna().all()
    with pytest.raises(ValueError, match="line 2, column 'mass': 'heavy'"):
        read("mass,size,kind\nheavy,,a\n1.5,20,a\n2.5,30,b\n")


@pytest.mark.parametrize(
    "footer",
    [
        "Total,9000.50,,,,\n",
        ",,,,,\nSum,9000.50,,,,\nAverage,75,,,,\n",
        "\nSource: our survey, of 2024\n",
        "Pay is before tax,,,,,\n1) Estimated,,,,,\n",
        ",,,,,\nPrinted:,2024-01-30,,,,\n\n",
    ],
)
@pytest.mark.parametrize("cells_per_block", [1, 2**20])
def test_notes_and_totals_below_a_table_are_skipped(read, monkeypatch, footer, cells_per_block):
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", cells_per_block)
    with pytest.warns(UserWarning, match="the table ends before line 12[23]"):
        frame = read(CLEAN + footer)
    assert_frame_equal(frame, read(CLEAN))


@pytest.mark.parametrize(
    "rows",
    [
        "Total,1\nShell,2\nTotal,3\n",
        "Shell,2\nTotal,1\nTotal,3\n",
        "Good,2\nPoor,1\nAverage,3\n",
        "Oslo,2\nLima,1\nNew York,\n",
        "Oslo,2\nRio de Janeiro,\nLima,1\n",
        "Fine,2\nBad,1\nNote: it broke,3\n",
    ],
)
def test_last_rows_of_data_are_no_footer(read, rows):
    assert len(read("name,count\n" + rows)) == 3


@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"", b"x", "row that is over the limit of 10,000,000 characters"),
        (b"", b",", "row that is over the limit"),
        (b"a,b\n" + b"1,2\n" * 300, b"x", "row that is over the limit"),
        (b"a,b\n" + b"1,2\n" * 300, b'"' + b"x" * 60 + b'\n",', "row that is over the limit"),
        (b"a,b\n1,2\n", b"," * 200_000 + b"\n", "columns, which is over the limit of 100,000"),
    ],
    ids=["line", "commas", "later line", "row of many lines", "wide rows"],
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(read, start, filler, message):
    part = gzip.compress(filler * (2**23 // len(filler)))
    with pytest.raises(ValueError, match=message):
        read(gzip.compress(start) + 1000 * part)


PIECES = st.sampled_from([*"ab1 ,,\t", '"', '""', "\n", "\r\n", "\r", "é", "\u00a0"])
CELLS = st.lists(PIECES, max_size=3).map("".join)
CELLS = st.one_of(st.sampled_from(["x", "", " y"]), CELLS.map('"{}"'.format), CELLS)


@settings(max_examples=400)
@given(st.lists(st.lists(CELLS, min_size=2, max_size=2).map(",".join), max_size=3))
def test_arrow_splits_only_what_it_splits_as_python_does(rows):
    def split(is_quick):
        text = io.StringIO("a,b\n" + "\n".join(["u,v", *rows]), newline="")
        file = DelimitedFile("t.csv", text, Options(delimiter=",", header_line=1))
        if not is_quick:
            file._split_quickly = lambda *_: None
        try:
            blocks = list(file.blocks([0, 1], 1000, False))
        except ValueError as error:
            return str(error)
        return [([array.to_pylist() for array in arrays], list(lines)) for arrays, lines in blocks]

    with warnings.catch_warnings(action="ignore"):
        assert split(True) == split(False)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_across_blocks(read, monkeypatch, end):
    monkeypatch.setattr(_tables, "_CELLS_PER_BLOCK", 1)
    notes = [f'"one{end}two"' if n % 170 == 0 else '"a, b"' for n in range(900)]
    text = f"n,note{end}" + "".join(
        f"{n},{note}{end * (1 + (n == 600))}" for n, note in enumerate(notes)
    )
    expected = pd.read_csv(io.StringIO(text, newline=""), dtype={"n": float})
    assert read(text).to_dict("list") == expected.to_dict("list")
    with pytest.raises(ValueError, match=f"line {text.count(end) + 1}, column 'n'"):
        read(text + "oops,x")
