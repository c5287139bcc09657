"""Finds the one image in a TIFF, checks that it is whole, and decodes it by its own axes."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC, PLANARCONFIG, RESUNIT

from ..._image._input._geometry import Geometry
from ..._image._input._spacing import METRES
from ..._utils._typing import Array
from .._errors import FileError
from ._raster import ORIENTATION_TAG, Header, Raster, rgb_of_inks
from ._tiff_geometry import ome_metadata, read_geometry

SUFFIXES = (".tif", ".tiff", ".svs")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# The axes, by tifffile's codes, along which planes are separate images and not channels.
_STACKS = {"Z": "slices", "T": "time points", **dict.fromkeys("RPMJK", "positions")}
_PREVIEW_NAMES = re.compile(r"(thumbnail|label|macro|overview)( image)?", re.IGNORECASE)
_OTHER_COLOURS = {"YCBCR": "YCbCr", "SEPARATED": "inks", "CIELAB": "Lab", "ICCLAB": "Lab"}
_CODECS = {
    **dict.fromkeys((6, 7, 33007, 34892), "JPEG"),
    **dict.fromkeys((33003, 33004, 33005, 34712), "JPEG2000"),
    **dict.fromkeys((34927, 50001), "WEBP"),
}
# The depth, description, strips, palette, tiles, alpha, number format and JPEG tables.
_NEEDED_TAGS = (258, 270, 273, 279, 320, 324, 325, 338, 339, 347)
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_LEAST_MAPPED_BYTES = 2**28
_ROUGHEST_DISPLAY_TABLE = 20


@contextmanager
def open_series(path: Path) -> Iterator[tuple[Any, list[Any]]]:
    """Yield the file, and the series of its image: one, or one for each plain page."""
    with tifffile.TiffFile(path) as tiff:
        if tiff.is_bigtiff or not tiff.is_scanimage:  # whose pages tifffile only extrapolates
            _check_directories(path, tiff)
        yield tiff, _main_series(path, tiff)


def _check_directories(path: Path, tiff: Any) -> None:
    """Refuse a file that ends before some pages or tags, which tifffile would pass over."""
    file, form = tiff.filehandle, tiff.tiff
    file.seek(tiff.pages.next_page_offset)
    if file.read(form.offsetsize) != bytes(form.offsetsize) or not tiff.pages:
        raise FileError(f"{path} is incomplete: its list of pages breaks off.")
    for page in (tiff.pages.first, tiff.pages.get(len(tiff.pages) - 1)):
        file.seek(page.offset)
        (count,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
        entries = file.read(count * form.tagsize)
        for (code,) in struct.iter_unpack(f"{form.byteorder}H{form.tagsize - 2}x", entries):
            if code in _NEEDED_TAGS and code not in page.tags:
                raise FileError(f"{path} is incomplete: its {tifffile.TIFF.TAGS[code]} is lost.")


def _is_in(page: Any, tiff: Any) -> bool:
    return page is not None and page.parent.filehandle.path == tiff.filehandle.path


def _main_series(path: Path, tiff: Any) -> list[Any]:
    every = tiff.series
    if tiff.is_ome:  # each file of a set describes all the others
        every = [series for series in every if any(_is_in(page, tiff) for page in series)]
        if not every or (every[0].kind == "generic" and len(every[0]) > 1):
            raise FileError(f"{path} has OME metadata that do not say what its pages are.")
    elif tiff.is_imagej and every[0].kind == "generic":
        # A huge stack lists only its first plane, which is all that tifffile keeps if it is cut.
        page, n_planes = tiff.pages.first, tiff.imagej_metadata.get("images", 1)
        start = page.dataoffsets[0]
        if n_planes > len(tiff.pages) and page.offset < start < tiff.filehandle.size - page.nbytes:
            raise FileError(f"{path} is incomplete: it ends within its {n_planes} planes.")

    def area(series: Any) -> int:
        return series.keyframe.imagelength * series.keyframe.imagewidth

    def is_preview(series: Any) -> bool:
        page = series.keyframe
        return page.is_reduced or page.is_mask or bool(_PREVIEW_NAMES.fullmatch(series.name))

    full = [series for series in every if not is_preview(series)] or every
    # Many programs do not mark their thumbnails.
    largest = max(map(area, full))
    full = [series for series in full if 3 * area(series) > largest]
    are_alike = len({(series.shape, series.dtype) for series in full}) == 1
    if len(full) > 1 and not (are_alike and full[0].kind in ("generic", "shaped")):
        raise FileError(f"{path} holds {len(full)} images: save each as a file of its own.")
    return full


def _planes(path: Path, tiff: Any, series: Any) -> tuple[list[int] | None, dict[int, str]]:
    """Return which pages make the image, or None for all, and the axes that they leave.

    Where a stack is spread over files, the image is this file's plane with all its channels.
    """
    axes = {at: axis for at, axis in enumerate(series.axes) if series.shape[at] > 1 or axis in "YX"}
    stacked = [at for at, axis in axes.items() if axis in _STACKS]
    if not stacked:
        return None, axes
    if series.kind in ("ome", "mmstack"):
        grid = series.shape[: series.ndim - series.keyframe.ndim]
        places = np.indices(grid).reshape(len(grid), -1)[stacked].T
        here = np.unique(places[[_is_in(page, tiff) for page in series]], axis=0)
        if len(here) == 1:
            chosen = np.flatnonzero((places == here).all(axis=1)).tolist()
            return chosen, {at: axis for at, axis in axes.items() if at not in stacked}
    axis = axes[stacked[0]]
    advice = "save each as a file of its own"
    if axis == "Z":
        advice = "it needs spatial_ndim=3 (in Python, read_volume)"
    raise FileError(f"{path} is a stack of {series.shape[stacked[0]]} {_STACKS[axis]}: {advice}.")


def check_data(path: Path, tiff: Any, pages: list[Any]) -> None:
    """Refuse missing planes, strips and tiles, which tifffile would fill with zeros."""
    for number, page in enumerate(pages, 1):
        problem = f"{path} is incomplete: plane {number} of {len(pages)}"
        if page is None:
            raise FileError(f"{problem} is missing. Is it in a file that was moved or renamed?")
        key, starts, lengths = page.keyframe, page.dataoffsets, page.databytecounts
        if key.is_contiguous:
            is_whole = starts[0] > 0 and starts[0] + key.nbytes <= page.parent.filehandle.size
        else:
            # Maps and slide scans leave out their empty parts on purpose.
            may_be_sparse = key.is_tiled or tiff.is_geotiff
            is_whole = (
                len(starts) == len(lengths) >= math.prod(key.chunked)
                and (may_be_sparse or (all(starts) and all(lengths)))
                and max(map(sum, zip(starts, lengths, strict=True))) <= page.parent.filehandle.size
            )
        if not is_whole:
            raise FileError(f"{problem} is cut short.")


def _decode(path: Path, tiff: Any, series: Any) -> Array:
    """Return rows by columns by channels."""
    chosen, axes = _planes(path, tiff, series)
    check_data(path, tiff, list(series) if chosen is None else [series[at] for at in chosen])
    is_plain = series.dataoffset is not None and series.keyframe.is_memmappable
    is_mapped = chosen is None and is_plain and series.nbytes > _LEAST_MAPPED_BYTES
    pixels = series.asarray(key=chosen, out="memmap" if is_mapped else None)
    pixels, codes = pixels.reshape([series.shape[at] for at in axes]), list(axes.values())
    pixels = np.moveaxis(pixels, [codes.index("Y"), codes.index("X")], [0, 1])
    return pixels.reshape(*pixels.shape[:2], -1)


def _header(page: Any) -> Header:
    return Header(page.imagelength, page.imagewidth, page.tags.valueof(ORIENTATION_TAG))


def _upright_geometry(tiff: Any, page: Any) -> Geometry:
    geometry, header = read_geometry(tiff, page, "YX"), _header(page)
    if header.turn == 1:
        return geometry
    return replace(geometry.with_axes("XY" if header.is_sideways else "YX"), affine=None)


def read_tiff_header(path: Path) -> Header:
    with open_series(path) as (_, parts):
        return _header(parts[0].keyframe)


def _is_smooth(colours: Array) -> bool:
    """Whether a palette has the small steps by which ImageJ knows a display table.

    A palette of few colours has those too, but only because it is padded with one colour.
    """
    steps = np.diff(colours.astype(int), axis=0)
    return bool(steps.std() < _ROUGHEST_DISPLAY_TABLE and steps[len(steps) // 2 :].any())


def read_tiff(path: Path, limit: int) -> Raster:
    with open_series(path) as (tiff, parts):
        page = parts[0].keyframe
        header, codec = _header(page), _CODECS.get(page.compression, "")
        header.check_size(path, limit)
        model = PHOTOMETRIC(page.photometric).name
        is_cmyk = model == "SEPARATED" and page.samplesperpixel - len(page.extrasamples) == 4
        is_jfif = model == "YCBCR" and codec == "JPEG" and page.planarconfig == PLANARCONFIG.CONTIG
        if model in _OTHER_COLOURS and not (is_cmyk or is_jfif):
            raise FileError(f"{path} has its colours as {_OTHER_COLOURS[model]}: save it as RGB.")

        decoded = [_decode(path, tiff, series) for series in parts]
        pixels = decoded[0] if len(decoded) == 1 else np.dstack(decoded)
        if is_cmyk:
            by_page = np.split(pixels, pixels.shape[2] // page.samplesperpixel, axis=2)
            pixels = np.dstack([rgb_of_inks(inks) for inks in by_page])
        pixels = header.upright(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

        stream = b""
        if codec:
            first = next(plane for plane in parts[0] if _is_in(plane, tiff))
            length, start = max(zip(first.databytecounts, first.dataoffsets, strict=True))
            stream = _bytes_at(tiff, start, length)
        raster = Raster(pixels, codec=codec, stream=stream, geometry=_upright_geometry(tiff, page))
        if model != "PALETTE" or page.colormap is None or pixels.ndim == 3:
            has_alpha = pixels.ndim == 3 and page.extrasamples[-1:] in ((1,), (2,))
            return replace(raster, has_alpha=has_alpha)
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        palette = np.pad(colours, [(0, 0), (0, 1)], constant_values=255).astype(np.uint8)
        is_display_table = (tiff.is_imagej or tiff.is_ome or tiff.is_lsm) and _is_smooth(colours)
        indices = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
        return replace(raster, pixels=indices, palette=palette, is_display_table=is_display_table)


def _bytes_at(tiff: Any, start: int, length: int) -> bytes:
    tiff.filehandle.seek(start)
    return tiff.filehandle.read(length)


def _stored_value(page: Any, tag: Any) -> Any:
    """Return a tag's value, but text as bytes: it states no encoding, and is seldom all ASCII."""
    is_text = tag.dtype == tifffile.DATATYPE.ASCII
    return _bytes_at(page.parent, tag.valueoffset, tag.count) if is_text else tag.value


def map_tags(page: Any) -> list[Any]:
    """Return a GeoTIFF's tags, as the `extratags` of `tifffile.imwrite`."""
    tags = (page.tags[code] for code in _GEOTIFF_TAGS if code in page.tags)
    return [(tag.code, tag.dtype, tag.count, _stored_value(page, tag), True) for tag in tags]


def options_like(path: Path) -> dict[str, Any]:
    """Return the options of `tifffile.imwrite` that keep a TIFF's scale and place."""
    with open(path, "rb") as file:
        if not file.read(4).startswith(TIFF_STARTS):
            return {}
    with open_series(path) as (tiff, parts):
        page = parts[0].keyframe
        tags, geometry = page.tags, _upright_geometry(tiff, page)
        options: dict[str, Any] = {"extratags": map_tags(page)}
        resolution = [tags.valueof("XResolution"), tags.valueof("YResolution")]
        if page.is_svs and (spacing := geometry.spacing(2)):
            per_cm = METRES["cm"] / METRES[geometry.unit] / spacing[0]
            options |= {"resolution": (per_cm, per_cm), "resolutionunit": RESUNIT.CENTIMETER}
        # A resolution of 0/0 says that it is unknown.
        elif all(ratio is not None and np.min(ratio) > 0 for ratio in resolution):
            unit = tags.valueof("ResolutionUnit", RESUNIT.INCH)
            options["resolution"] = tuple(resolution[:: -1 if _header(page).is_sideways else 1])
            options["resolutionunit"] = unit if unit in list(RESUNIT) else RESUNIT.NONE
        if page.is_imagej:
            keys = rb"y?unit" if geometry.affine is None else rb"y?unit|[xy]origin"
            description = _stored_value(page, tags["ImageDescription"])
            if lines := re.findall(rb"^(?:%s)=[^\n\0]+" % keys, description, re.M):
                options["description"] = b"\n".join([b"ImageJ=1.11a", *lines, b""])
                options["metadata"] = None
        if tiff.is_ome and geometry.steps and "description" not in options:
            options |= {"ome": True, "metadata": ome_metadata(geometry)}
        return options
