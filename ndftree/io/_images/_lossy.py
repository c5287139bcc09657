"""Tells whether a file's compression has changed its pixels."""

import io
import re

import imagecodecs
import numpy as np
from PIL import Image

from ._raster import Raster

# A WebP chunk of lossy data: its name, length, frame tag and start code.
_VP8_FRAME = re.compile(rb"VP8 .{7}\x9d\x01\x2a", re.DOTALL)
# The markers of a JPEG 2000 codestream, and the places of some fields after the second.
_START, _CODING_STYLE, _DATA = b"\xff\x4f\xff\x51", b"\xff\x52\x00", b"\xff\x93"
_COLOUR_TRANSFORM_AT, _LEVELS_AT, _IS_REVERSIBLE_AT = 8, 9, 13


def lossy_format(raster: Raster) -> str | None:
    if raster.codec == "JPEG":
        return "JPEG"
    if raster.codec == "WEBP" and _VP8_FRAME.search(raster.stream):
        return "lossy WebP"
    if raster.codec == "JPEG2000" and _is_lossy_jpeg2000(raster.stream):
        return "lossy JPEG 2000"
    return None


def _is_lossy_jpeg2000(stream: bytes) -> bool:
    stream = stream[stream.index(_START) :]
    style = stream[stream.index(_CODING_STYLE) :]
    if not style[_IS_REVERSIBLE_AT]:
        return True
    # No field says that a reversible stream was cut to a rate. But then its pixels need more
    # bytes than it has, when they are coded again in the same way without loss.
    pixels = imagecodecs.jpeg2k_decode(stream)
    if pixels.dtype != np.uint8 and (pixels.dtype != np.uint16 or pixels.ndim == 3):
        return False  # Pillow cannot code these
    levels = min(style[_LEVELS_AT], min(pixels.shape[:2]).bit_length() - 1)
    options = {"no_jp2": True, "num_resolutions": levels + 1, "mct": style[_COLOUR_TRANSFORM_AT]}
    Image.fromarray(pixels).save(again := io.BytesIO(), "JPEG2000", **options)
    needed, stored = (len(coded.partition(_DATA)[2]) for coded in (again.getvalue(), stream))
    return needed > 1.01 * stored
