"""Writes a table of predictions, which is safe to open in a spreadsheet.

Arrow's CSV writer quotes either every text or none, and drops the point of a whole float. So the
lines are joined here, with Arrow's kernels.
"""

import bz2
import gzip
import lzma
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..._input._written._cells import matches
from ..._utils._atomic import open_atomically
from .._errors import FileError
from ._reading import is_text

_FORMULA = r"(?s)[\s\v\pZ\x1c-\x1f\x85]*[-+=@].+|[\t\r].*"
_PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".npy", ".ndf")
_TYPED = {".parquet": pq.ParquetWriter, ".pq": pq.ParquetWriter, ".feather": pa.ipc.new_file}
_COMPRESSORS: dict[str, Any] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, 6, file, mtime=0),
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_TEXT = pa.large_string()


def _join(*parts: Any, mark: str = "") -> Any:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, mark)]
    return pc.binary_join_element_wise(*texts)


def _wrap(texts: Any, chosen: Any, before: str, after: str) -> Any:
    return pc.if_else(chosen, _join(before, texts, after), texts) if chosen.any() else texts


def _spell(column: Any) -> Any:
    """Return each cell as the file holds it."""
    if pa.types.is_integer(column.type):
        return column.cast(_TEXT).fill_null("")
    if pa.types.is_floating(column.type):
        numbers = column.cast(pa.float64())
        texts, values = numbers.cast(_TEXT).fill_null(""), numbers.to_numpy(zero_copy_only=False)
        # From 1e10 on Arrow writes exponents. A whole float keeps its point, and so its type.
        if not (abs(values) >= 1e10).any():
            return _wrap(texts, values == values.round(), "", ".0")
    if not is_text(column.type):
        column = pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], _TEXT
        )
    texts = column.cast(_TEXT).fill_null("")
    if not matches(texts, r'(?s)[^\pL\d].*|.*[,;"\t\r\n].*').any():
        return texts
    # An apostrophe keeps a spreadsheet from running text as a formula.
    texts = _wrap(texts, matches(texts, _FORMULA) & ~matches(texts, _PLAIN_NUMBER), "'", "")
    # A spreadsheet may split at semicolons or tabs too.
    needs_quotes = matches(texts, r'(?s).*[,;"\t\r\n].*')
    return _wrap(pc.replace_substring(texts, '"', '""'), needs_quotes, '"', '"')


def _spell_column(column: Any) -> Any:
    if isinstance(column, pa.Array):
        return _spell(column)
    if column.dtype.kind in "fiu":
        return _spell(pa.array(column))
    codes, labels = pd.factorize(column)
    return _spell(pa.array(labels)).take(codes)


def _lines(columns: Sequence[Any], delimiter: str) -> bytes:
    rows = _join(*map(_spell_column, columns), mark=delimiter)
    # A row of one empty cell must not look like a blank line.
    rows = _wrap(rows, pc.binary_length(rows).to_numpy() == 0, '"', '"')
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), pa.scalar("\n", _TEXT))
    return bytes(whole[0].as_buffer()) + b"\n"


def _as_bytes(blocks: Iterable[Mapping[str, Any]], delimiter: str) -> Iterator[bytes]:
    for number, block in enumerate(blocks):
        if not number:
            yield delimiter.join(_spell(pa.array(block.keys(), _TEXT)).to_pylist()).encode() + b"\n"
        columns = list(block.values())
        if len(columns[0]):
            yield _lines(columns, delimiter)


def write_table(blocks: Iterable[Mapping[str, Any]], path: Path | None) -> None:
    """Write blocks of columns in the format of the path's ending, or as CSV to standard output."""
    if path is None:
        sys.stdout.writelines(map(bytes.decode, _as_bytes(blocks, ",")))
        return
    suffix = path.suffix.lower()
    if suffix in _OTHER_TABLES:
        raise FileError(f"{path} cannot be written: name a .csv, .tsv, .parquet or .feather file.")
    with open_atomically(path) as file, ExitStack() as stack:
        if suffix in _TYPED:
            writer = None
            for table in map(pa.table, blocks):
                writer = writer or stack.enter_context(_TYPED[suffix](file, table.schema))
                writer.write_table(table)
            return
        if suffix in _COMPRESSORS:
            file = stack.enter_context(_COMPRESSORS[suffix](file, "wb"))
        has_tabs = ".tsv" in map(str.lower, path.suffixes[-2:])
        file.writelines(_as_bytes(blocks, "\t" if has_tabs else ","))
