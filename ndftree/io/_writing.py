"""Writes predictions: tables that are safe to open in a spreadsheet, and lossless masks."""

import csv
import gzip
import io
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image, PngImagePlugin

from .._utils._atomic import open_atomically, replace_atomically
from .._utils._typing import Array
from ._errors import FileError
from ._masks import TRANSPARENT, Convention, unpacked
from ._tiff import read_geometry

_FORMULA = re.compile(r"\s*[-+=@].|[\t\r]", re.DOTALL)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OTHER_TABLES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".npy", ".ndf")
_SOFTWARE = "ndftree"


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = (
        isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    )
    return f"'{cell}" if is_formula else cell


def _write_delimited(blocks: Iterable[Mapping[str, Any]], text: TextIO, delimiter: str) -> None:
    # A spreadsheet may split at semicolons or tabs too, so a cell that holds one is quoted.
    plain, quoting = (
        csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=way)
        for way in (csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC)
    )
    for number, block in enumerate(blocks):
        rows = zip(*(pa.array(column).to_pylist() for column in block.values()), strict=True)
        for row in rows if number else [tuple(block), *rows]:
            is_risky = any(isinstance(cell, str) and re.search("[,;\t\r]", cell) for cell in row)
            (quoting if is_risky else plain).writerow(map(_as_text, row))


def write_table(blocks: Iterable[Mapping[str, Any]], path: Path | None) -> None:
    """The name's ending gives the format. Without a path, CSV goes to standard output."""
    if path is None:
        _write_delimited(blocks, sys.stdout, ",")
        return
    suffixes = [suffix.lower() for suffix in path.suffixes]
    if suffixes and suffixes[-1] in _OTHER_TABLES:
        raise FileError(f"{path} cannot be written: name a .csv, .tsv or .parquet file.")
    with open_atomically(path) as file, ExitStack() as stack:
        if suffixes[-1:] in ([".parquet"], [".pq"]):
            writer = None
            for table in map(pa.table, blocks):
                writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
                writer.write_table(table)
            return
        stream: Any = file
        if suffixes[-1:] == [".gz"]:
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        stack.callback(text.detach)
        _write_delimited(blocks, text, "\t" if ".tsv" in suffixes[-2:] else ",")


def mask_suffix(image: Path, classes: Array, convention: Convention) -> str:
    """TIFF and .npy stay what they are, and the rest become PNG if that can hold the labels."""
    if image.suffix.lower() == ".npy":
        return ".npy"
    fits_png = convention.style == "colour" or 0 <= classes.min() <= classes.max() < 2**16
    return ".png" if fits_png and image.suffix.lower() not in (".tif", ".tiff") else ".tif"


def _stored_pixels(labels: Array, classes: Array, convention: Convention) -> Array:
    if convention.style == "colour":
        colours = unpacked(classes.astype(np.int32))[:, : 3 + (TRANSPARENT in classes)]
        return colours[np.searchsorted(classes, labels)]
    if convention.style == "1-bit" or classes.dtype == bool:
        return labels.astype(bool)
    kinds = (np.uint8, np.uint16, np.int32, np.int64)[classes.dtype == np.uint16 :]
    low, high = classes.min(), classes.max()
    fitting = (kind for kind in kinds if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return labels.astype(next(fitting, labels.dtype), copy=False)


def is_foreign_mask(path: Path) -> bool:
    """Whether another program wrote this PNG or TIFF, which may then be someone's own labels."""
    with suppress(OSError, SyntaxError, ValueError):
        if path.suffix == ".tif":
            with tifffile.TiffFile(path) as tiff:
                return tiff.pages.first.software != _SOFTWARE
        with PngImagePlugin.PngImageFile(path) as picture:
            return picture.info.get("Software") != _SOFTWARE
    return False


def write_mask(
    labels: Array, path: Path, image: Path, classes: Array, convention: Convention
) -> None:
    pixels, palette = _stored_pixels(labels, classes, convention), None
    if convention.style == "palette":
        palette = np.zeros((np.iinfo(pixels.dtype).max + 1, 3), np.uint8)
        palette[list(convention.palette)] = unpacked(np.array(list(convention.palette.values())))[
            :, :3
        ]
    with replace_atomically(path) as temporary, open(temporary, "wb") as file:
        if path.suffix == ".npy":
            np.save(file, pixels)
        elif path.suffix == ".tif":
            options = read_geometry(image)
            options["photometric"] = "rgb" if pixels.ndim == 3 else "minisblack"
            if palette is not None:
                options |= {"photometric": "palette", "colormap": 257 * palette.T.astype(np.uint16)}
            tifffile.imwrite(file, pixels, compression="zlib", software=_SOFTWARE, **options)
        else:
            picture = Image.fromarray(pixels)
            if palette is not None and len(palette) == 256:
                picture.putpalette(palette.tobytes())
            notes = PngImagePlugin.PngInfo()
            notes.add_text("Software", _SOFTWARE)
            picture.save(file, "PNG", pnginfo=notes)
