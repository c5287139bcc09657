"""Decodes image files at their full depth, turned as a viewer shows them."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import netpbmfile
import numpy as np
import tifffile
from PIL import Image

from .._utils._typing import Array, PathLike
from ._errors import FileError, decoding, option

MAX_IMAGE_PIXELS = 10**9
SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".gif",
    ".bmp",
    ".ppm",
    ".pgm",
    ".pbm",
    ".pnm",
    ".tif",
    ".tiff",
    ".npy",
)
_PILLOW_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "PPM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_OTHER_COLOURS = {"YCBCR": "YCbCr", "SEPARATED": "CMYK", "CIELAB": "Lab", "ICCLAB": "Lab"}
_PNG_DEPTH_AT, _PNG_COLOUR_AT, _PNG_ALPHA, _ORIENTATION = 24, 25, 4, 274
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_SIGNS_OF_LOSS = re.compile(r"Missing data|invalid page offset|expected \d+ segments")
_LEAST_MAPPED_BYTES = 2**28
_pillow_limit_lock = threading.Lock()


@dataclass(frozen=True)
class Raster:
    """A file's pixels, with channels last."""

    pixels: Array
    # A row of red, green, blue and alpha for each value of `pixels`.
    palette: Array | None = None
    # Whether the last channel is alpha.
    has_alpha: bool = False
    is_lossy: bool = False


def _turned(pixels: Array, orientation: Any) -> Array:
    """Apply an EXIF orientation. Values outside 2 to 8 change nothing."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = (-1 if orientation in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::down, ::across]


def _check_size(path: Path, height: int, width: int, limit: int) -> None:
    if height * width > limit:
        raise FileError(
            f"{path} has {width:,} x {height:,} pixels, which is over the limit of {limit:,}: "
            f"raise {option('max_image_pixels')}."
        )


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's own limit is lower than ours, and has no switch for one call."""
    with _pillow_limit_lock:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


def _is_misread_bmp(mode: str, start: bytes) -> bool:
    """Pillow drops a palette of greys, and then takes the depth that suits those greys."""
    has_oldest_header = start[14] == 12
    depth = start[24 if has_oldest_header else 28]
    return depth != {"1": 1, "L": 8}.get(mode, depth)


def _read_with_pillow(path: Path, start: bytes, limit: int) -> Raster:
    with _without_pillow_limit():
        image: Any = Image.open(path, formats=_PILLOW_FORMATS)
    with image:
        _check_size(path, image.height, image.width, limit)
        is_jpeg = image.format in ("JPEG", "MPO")
        if getattr(image, "n_frames", 1) > 1 and not is_jpeg:
            raise FileError(f"{path} is an animation of {image.n_frames} frames, not one image.")
        palette, has_alpha = None, image.mode in ("RGBA", "LA")
        # Pillow cuts 16-bit colour to 8 bits, and stretches a PPM's values to the full range.
        if image.format == "PNG" and start[_PNG_DEPTH_AT] == 16:
            pixels = imagecodecs.png_decode(path.read_bytes())
            has_alpha = bool(start[_PNG_COLOUR_AT] & _PNG_ALPHA)
            if not has_alpha and pixels.shape[2:] in ((2,), (4,)):  # from a transparent value
                pixels = pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3]
        elif image.format == "BMP" and _is_misread_bmp(image.mode, start):
            pixels = np.atleast_3d(imagecodecs.bmp_decode(path.read_bytes(), asrgb=True))[..., 0]
        elif image.format == "PPM" and image.mode in ("L", "I", "RGB"):
            pixels = netpbmfile.imread(path)
            pixels = pixels.astype(pixels.dtype.newbyteorder("="))
        else:
            pixels = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
        if image.mode == "1":
            pixels = pixels.view(np.uint8) > 0  # Pillow's true is 255
        if image.mode == "P":
            image.apply_transparency()
            palette = np.zeros((256, 4), np.uint8)
            colours = np.reshape(image.getpalette("RGBA"), (-1, 4))
            palette[: len(colours)] = colours
            # A GIF can hold grey only as a palette, whose numbering then means nothing.
            if image.format == "GIF" and not np.ptp(palette[np.unique(pixels), :3], axis=1).any():
                pixels, palette = palette[pixels, 0], None
        return Raster(
            _turned(pixels, image.getexif().get(_ORIENTATION)), palette, has_alpha, is_jpeg
        )


@contextmanager
def _refusing_loss(path: Path) -> Iterator[None]:
    """tifffile only logs that parts of a file are missing, and fills them with zeros."""
    logger, thread, losses = logging.getLogger("tifffile"), threading.get_ident(), []

    def let_pass(record: logging.LogRecord) -> bool:
        is_loss = record.thread == thread and bool(_SIGNS_OF_LOSS.search(record.getMessage()))
        if is_loss:
            losses.append(re.sub(r"^<.*?> ", "", record.getMessage()))
        return not is_loss

    logger.addFilter(let_pass)
    try:
        yield
    finally:
        logger.removeFilter(let_pass)
    if losses:
        raise FileError(f"{path} is incomplete: {losses[0]:.200}.")


def _read_tiff(path: Path, limit: int) -> Raster:
    with _refusing_loss(path), tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page, axes = series.keyframe, series.axes
        _check_size(path, page.imagelength, page.imagewidth, limit)
        is_lossy = page.compression in _JPEG_COMPRESSIONS
        model = tifffile.PHOTOMETRIC(page.photometric).name
        becomes_rgb = is_lossy and model == "YCBCR" and page.planarconfig == 1
        if model in _OTHER_COLOURS and not becomes_rgb:
            raise FileError(f"{path} has its colours as {_OTHER_COLOURS[model]}: save it as RGB.")
        if volume := [axis for axis in "ZT" if axis in axes]:
            raise FileError(
                f"{path} is a stack of {series.shape[axes.index(volume[0])]} "
                f"{'slices' if volume[0] == 'Z' else 'time points'}: save each as a file of its "
                "own."
            )
        alike = [
            own for own in tiff.series if (own.shape, own.dtype) == (series.shape, series.dtype)
        ]
        if len(alike) > 1:
            pixels, axes = np.stack([own.asarray() for own in alike]), f"I{axes}"
        elif series.dataoffset is not None and series.nbytes > _LEAST_MAPPED_BYTES:
            pixels = tifffile.memmap(path, mode="r")
        else:
            pixels = series.asarray()
        pixels = np.moveaxis(pixels, [axes.index("Y"), axes.index("X")], [0, 1])
        if pixels.ndim > 3:
            pixels = pixels.reshape(*pixels.shape[:2], math.prod(pixels.shape[2:]))
        palette = None
        if (
            page.photometric == tifffile.PHOTOMETRIC.PALETTE
            and page.colormap is not None
            and pixels.ndim == 2
        ):
            colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            palette = np.pad(colours, [(0, 0), (0, 1)], constant_values=255).astype(np.uint8)
        has_alpha = pixels.ndim == 3 and page.extrasamples[-1:] in ((1,), (2,))
        return Raster(
            _turned(pixels, page.tags.valueof(_ORIENTATION)), palette, has_alpha, is_lossy
        )


def read_raster(path: Path, limit: int) -> Raster:
    """The file's first bytes say what it is, whatever its name."""
    with decoding(path, "an image"):
        with open(path, "rb") as file:
            start = file.read(32)
        if start.startswith(b"\x93NUMPY"):
            raster = Raster(np.load(path, mmap_mode="r", allow_pickle=False))
        elif start.startswith(_TIFF_STARTS):
            raster = _read_tiff(path, limit)
        else:
            raster = _read_with_pillow(path, start, limit)
    if raster.pixels.ndim not in (2, 3) or not raster.pixels.size:
        raise FileError(
            f"{path} has shape {raster.pixels.shape}, not height, width and any channels."
        )
    return raster


def read_image(path: PathLike, *, max_image_pixels: int = MAX_IMAGE_PIXELS) -> Array:
    """Read a PNG, JPEG, GIF, BMP, PPM, TIFF or .npy file at its full bit depth.

    The EXIF orientation is applied, a palette becomes its colours or its greys, and an opaque alpha
    channel is dropped. A TIFF's samples, channels and plain pages all become channels. A .npy file
    or a large plain TIFF is mapped into memory rather than read.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, channels)
    """
    raster = read_raster(Path(path), max_image_pixels)
    pixels = raster.pixels
    if raster.palette is not None:
        pixels = raster.palette[pixels, :3]
        return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
    opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    if raster.has_alpha and (pixels[..., -1] == opaque).all():
        return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1]
    return pixels
