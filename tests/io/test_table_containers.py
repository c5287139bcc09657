"""Workbooks, archives, typed files, folders of parts, and pipes."""

import bz2
import datetime
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from files import as_text, people
from helpers import needs_linux
from pandas.testing import assert_frame_equal

from ndftree.io import read_table

CLEAN = as_text(people()).encode()
FRAME = pd.read_csv(io.BytesIO(CLEAN), parse_dates=["joined"])


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, contents in members.items():
                archive.writestr(name, contents)

    return written(write)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


CONTAINERS = {
    "plain": CLEAN,
    "gzip": gzip.compress(CLEAN),
    "bz2": bz2.compress(CLEAN),
    "xz": lzma.compress(CLEAN),
    "zip": zipped(**{"data/": "", "data/t.csv": CLEAN, "__MACOSX/data/._t.csv": "\0"}),
    "xlsx": written(lambda file: FRAME.to_excel(file, index=False)),
    "xlsx with row numbers": written(lambda file: FRAME.to_excel(file, startrow=2, startcol=1)),
    "zipped xlsx": zipped(t=written(lambda file: FRAME.to_excel(file, index=False))),
    "feather": written(lambda file: FRAME.to_feather(file, chunksize=50)),
    "parquet": written(FRAME.to_parquet),
    "gzipped parquet": gzip.compress(written(FRAME.to_parquet)),
}


def assert_is_the_table(found):
    plain = found.astype({"town": str, "plan": str, "member": bool})
    assert_frame_equal(plain, FRAME, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("name", CONTAINERS)
def test_each_container_gives_the_same_table(read, name, monkeypatch):
    assert_is_the_table(read(CONTAINERS[name]))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTAINERS[name])))
    assert_is_the_table(read_table("-"))
    assert not sys.stdin.closed


@needs_linux
@pytest.mark.parametrize("name", ["plain", "gzip", "zip", "xlsx", "parquet"])
def test_a_pipe(tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as executor:
        executor.submit(pipe.write_bytes, CONTAINERS[name])
        assert_is_the_table(read_table(pipe))


@pytest.mark.parametrize("name", ["bz2", "xz", "zip", "xlsx", "feather"])
def test_a_container_that_is_cut_short(read, name):
    with pytest.raises(ValueError, match=r"table\.csv cannot be read as"):
        read(CONTAINERS[name][:-30])


def test_an_archive_must_hold_one_table(read):
    with pytest.raises(ValueError, match=r"one file, but holds 2: \['train', 'test'\]"):
        read(zipped(train=CLEAN, test=CLEAN))


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_archive_is_not_taken_for_text(read, tmp_path, form):
    (tmp_path / "t.csv").write_bytes(CLEAN)
    with tarfile.open(tmp_path / "t.tar.gz", "w:gz", format=form) as archive:
        archive.add(tmp_path / "t.csv", "t.csv")
    with pytest.raises(ValueError, match="is no CSV"):
        read((tmp_path / "t.tar.gz").read_bytes())


def test_the_choice_of_a_sheet(read):
    notes, train, test = (
        [["Read me"], ["Exported today"]],
        [["a", "b"], [1, 2]],
        [["a", "b"], [3, 4]],
    )
    assert read(workbook(Notes=notes, Train=train, Empty=[]))["a"].tolist() == [1]
    both = workbook(Train=train, Test=test)
    with pytest.raises(ValueError, match="sheets 'Train', 'Test': choose one with --sheet"):
        read(both)
    assert [read(both, sheet=sheet)["a"][0] for sheet in ("Test", "train", 2, "1")] == [3, 1, 3, 1]
    with pytest.raises(ValueError, match="no sheet 'Other': its sheets are 'Train', 'Test'"):
        read(both, sheet="Other")
    with pytest.raises(ValueError, match="is no workbook"):
        read(CLEAN, sheet=1)


def test_the_cells_of_a_sheet(read):
    rows = [
        ["Our report"],
        [],
        ["typed", "text", "code", "time", "label"],
        [1.234, "1.234,5", "01", datetime.time(15, 18), 1],
        [5.678, "2,5", 1, datetime.timedelta(hours=25), 2.5],
    ]
    frame = read(workbook(data=rows), categorical=["label"])
    assert {name: list(column) for name, column in frame.items()} == {
        "typed": [1.234, 5.678],
        "text": [1234.5, 2.5],
        "code": ["01", "1"],
        "time": [pd.Timedelta(hours=15, minutes=18), pd.Timedelta(hours=25)],
        "label": ["1", "2.5"],
    }
    mixed = workbook(data=[*rows, ["n/a", "3,5", 1, None, 1]])
    with pytest.raises(ValueError, match="row 4, column"):
        read(mixed)
    assert read(mixed, decimal=",")["typed"][:2].tolist() == [1.234, 5.678]


def test_a_cell_that_is_merged_down_gives_each_row_its_value(read):
    frame = pd.DataFrame({"town": ["Oslo"] * 6 + ["Lima"] * 6, "year": [2020, 2020, 2021] * 4})
    frame = frame.assign(n=range(12), note=["x", None] * 6)
    indexed = frame.set_index(["town", "year", "n"])
    found = read(written(lambda file: indexed.to_excel(file, startrow=2, startcol=1)))
    assert found.iloc[:, :3].to_dict("list") == frame.iloc[:, :3].to_dict("list")
    assert found["note"].isna().sum() == 6


def test_merged_cells_of_opendocument(read):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(text, span=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{span}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    rows = [
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>',
        row(cell("a"), cell("b")),
        row(cell("x"), cell("Oslo", 2)),
        row(cell("y"), "<table:covered-table-cell/>"),
        row(cell("z"), "<table:table-cell/>"),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="s">{"".join(rows)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    members = {"content.xml": content, "META-INF/manifest.xml": "<manifest/>"}
    found = read(zipped(mimetype="application/vnd.oasis.opendocument.spreadsheet", **members))
    assert found["b"].cat.codes.tolist() == [0, 0, -1]


@pytest.mark.parametrize(
    "notes",
    [
        [[], ["Source: our survey"], ["Pay is before tax."]],
        [["* Estimated"]],
        [["All figures are provisional"]],
        [[], ["Exported"], [], ["By:", "Ann"]],
        [[], [None] * 7 + ["Notes"], [None] * 7 + ["See the annex"]],
        [["Total", 9000.5], [], ["Source:", "our survey"]],
    ],
)
@pytest.mark.parametrize("header_line", [None, 2])
def test_notes_below_a_sheets_table(read, notes, header_line):
    cells = FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()
    book = workbook(data=[["Members"], list(FRAME), *cells, *notes])
    with pytest.warns(UserWarning, match="the table ends before row 12[34]"):
        assert_is_the_table(read(book, header_line=header_line))


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Apache Iceberg"),
        (".hoodie/hoodie.properties", "Apache Hudi"),
    ],
)
def test_a_table_that_keeps_its_deleted_rows_is_refused(tmp_path, log, name):
    FRAME.to_parquet(table := tmp_path / "table", partition_cols=["plan"])
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    for folder in (tmp_path, table, table / "plan=gold"):
        with pytest.raises(ValueError, match=f"of the {name} table"):
            read_table(folder)


def test_amounts_and_dates_in_a_typed_files_text(read):
    texts = {
        "pay": [f"${pay:,.2f}" for pay in FRAME["pay"]],
        "joined": FRAME["joined"].astype(str),
        "zip": [str(10115 + n % 30) for n in range(len(FRAME))],
    }
    found = read(written(pd.DataFrame(texts).to_parquet))
    assert_frame_equal(found.iloc[:, :2], FRAME[["pay", "joined"]], check_dtype=False)
    assert found["zip"].tolist() == texts["zip"]
    texts["pay"][7] = "$"
    assert read(written(pd.DataFrame(texts).to_parquet))["pay"].isna().sum() == 1
    texts["pay"][7] = "unpaid"
    with pytest.raises(ValueError, match="row 8, column 'pay': 'unpaid' is not a plain number"):
        read(written(pd.DataFrame(texts).to_parquet))


def test_a_folder_of_parts_keeps_their_order(tmp_path):
    for number in range(12):
        part = FRAME[10 * number : 10 * number + 10]
        part.to_parquet(tmp_path / f"part.{number}.parquet", index=True)
    (tmp_path / "_SUCCESS").touch()
    assert_is_the_table(read_table(tmp_path))
    FRAME.drop(columns="pay").to_parquet(tmp_path / "part.12.parquet", index=True)
    with pytest.raises(ValueError, match=r"part\.12\.parquet has the column 'pay'"):
        read_table(tmp_path)


def test_a_subfolder_gives_its_rows_a_column(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["plan"])
    assert_is_the_table(read_table(tmp_path).sort_values("joined", ignore_index=True))


def test_a_far_date_in_int96(tmp_path):
    table = pa.table({"until": [datetime.datetime(9999, 12, 31)]})
    pq.write_table(
        table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    for path in (tmp_path, tmp_path / "t.parquet"):
        assert read_table(path)["until"][0] == datetime.datetime(9999, 12, 31)


@pytest.mark.parametrize("method", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("shops", [[30, 7, 30], [30, None, 7]])
def test_a_category_of_integers(read, method, shops):
    found = read(written(getattr(pd.DataFrame({"shop": pd.Categorical(shops)}), method)))["shop"]
    assert found.cat.categories.tolist() == [7, 30]
    assert found.cat.codes.tolist() == pd.Categorical(shops).codes.tolist()
