"""Opens a table by what its first bytes show, whatever its name is."""

import bz2
import gzip
import io
import json
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .._errors import FileError, decoding, option
from ._delimited import DelimitedFile
from ._source import Options, TableSource
from ._typed import open_feather, open_parquet, open_parts
from ._workbooks import Sheet

STANDARD_INPUT = Path("-")
_STARTS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1(?![\d,;|\t])",
    "feather": rb"ARROW1\x00",
    "other": rb"\x89|\xff\xd8\xff|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|%PDF|SQLite format 3\0",
    "tar": rb"(?s).{257}ustar(\0|  \0)",
}
_DECOMPRESSORS: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}


def _kind_of(stream: Any) -> str:
    start = stream.peek(16)
    return next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), "text")


def _on_disk(stream: Any, stack: ExitStack) -> Any:
    """Return a file that can seek. Only text can be read as a pipe or a decompressor gives it."""
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _unpack(path: Path, stream: Any, stack: ExitStack) -> tuple[Any, str]:
    """Return the table's own bytes, and their kind."""
    kind = _kind_of(stream)
    if kind in _DECOMPRESSORS:
        stream = stack.enter_context(_DECOMPRESSORS[kind](stream))
    elif kind == "zip":
        archive = stack.enter_context(zipfile.ZipFile(stream := _on_disk(stream, stack)))
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            stream.seek(0)
            return stream, "workbook"
        # Folders, and the hidden files that macOS adds, do not count.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        if len(names) != 1:
            raise FileError(f"{path} must hold one file, but holds {len(names)}: {names[:5]}.")
        stream = stack.enter_context(archive.open(names[0]))
    kind = _kind_of(stream)
    return stream, "workbook" if kind == "zip" else kind


def _open_file(path: Path, options: Options, stack: ExitStack) -> TableSource:
    stream: Any
    if path == STANDARD_INPUT:
        stream = io.BufferedReader(sys.stdin.buffer)
        stack.callback(stream.detach)
    else:
        stream = stack.enter_context(path.open("rb"))
    with decoding(path, "a table"):
        stream, kind = _unpack(path, stream, stack)
        if kind == "text":
            encoding = options.encoding or json.detect_encoding(stream.peek(4))
            text = io.TextIOWrapper(stream, encoding, newline="")
            stack.callback(text.detach)
        elif kind in ("workbook", "parquet", "feather"):
            stream = _on_disk(stream, stack)
        else:
            raise FileError(
                f"{path} is no CSV, TSV, Excel, Parquet or Feather file, nor one that is "
                "compressed once with gzip, zip, bzip2 or xz."
            )
    if kind == "text":
        return DelimitedFile(path, text, options)
    if kind == "workbook":
        return Sheet(path, stream, options)
    return (open_parquet if kind == "parquet" else open_feather)(path, stream)


def open_source(path: Path, options: Options, stack: ExitStack) -> TableSource:
    """Open a file or a folder of parts, which stays open until `stack` closes."""
    source = open_parts(path) if path.is_dir() else _open_file(path, options, stack)
    if options.sheet is not None and not isinstance(source, Sheet):
        raise FileError(f"{path} is no workbook, so {option('sheet')} does not apply.")
    return source
