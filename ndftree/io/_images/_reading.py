"""Decodes image files at their full depth, turned as a viewer shows them."""

import threading
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from ..._utils._typing import Array, PathLike
from .._errors import FileError, decoding
from .._located import locate
from .._volumes._containers import container_format
from . import _dicom, _tiff
from ._raster import ORIENTATION_TAG, Header, Raster, rgb_of_inks
from ._tiff import TIFF_STARTS, read_tiff, read_tiff_header

MAX_IMAGE_PIXELS = 10**9
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jp2", ".j2k", ".webp", ".gif", ".bmp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".npy"),
    *_tiff.SUFFIXES,
    *_dicom.SUFFIXES,
)
_PILLOW_FORMATS = ("PNG", "JPEG", "JPEG2000", "WEBP", "GIF", "BMP", "PPM")
_NUMPY_START = b"\x93NUMPY"
_PNG_DEPTH_AT, _PNG_COLOUR_AT, _PNG_ALPHA = 24, 25, 4
_pillow_limit_lock = threading.Lock()


def _open_with_pillow(path: Path) -> Any:
    """Open a file without Pillow's lower limit on pixels, which has no switch for one call."""
    with _pillow_limit_lock:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path, formats=_PILLOW_FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = before


def _is_misread_bmp(mode: str, start: bytes) -> bool:
    """Whether Pillow has dropped a palette of greys, and taken the depth that suits those."""
    has_oldest_header = start[14] == 12
    depth = start[24 if has_oldest_header else 28]
    return depth != {"1": 1, "L": 8}.get(mode, depth)


def _read_with_pillow(path: Path, start: bytes, limit: int) -> Raster:
    with _open_with_pillow(path) as image:
        Header(image.height, image.width).check_size(path, limit)
        codec = "JPEG" if image.format == "MPO" else image.format
        if getattr(image, "n_frames", 1) > 1 and codec != "JPEG":
            raise FileError(f"{path} is an animation of {image.n_frames} frames, not one image.")
        stream = path.read_bytes() if codec in ("JPEG2000", "WEBP") else b""
        palette, has_alpha = None, image.mode in ("RGBA", "LA")
        # Pillow cuts 16-bit colour to 8 bits, and stretches a PPM's values to the full range.
        if image.format == "PNG" and start[_PNG_DEPTH_AT] == 16:
            pixels = imagecodecs.png_decode(path.read_bytes())
            has_alpha = bool(start[_PNG_COLOUR_AT] & _PNG_ALPHA)
            if not has_alpha and pixels.shape[2:] in ((2,), (4,)):  # from a transparent value
                pixels = pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3]
        elif image.format == "JPEG2000":
            pixels = imagecodecs.jpeg2k_decode(stream)
        elif image.format == "BMP" and _is_misread_bmp(image.mode, start):
            pixels = np.atleast_3d(imagecodecs.bmp_decode(path.read_bytes(), asrgb=True))[..., 0]
        elif image.format == "PPM" and image.mode in ("L", "I", "RGB"):
            import netpbmfile  # a conda environment may lack it

            pixels = netpbmfile.imread(path)
            pixels = pixels.astype(pixels.dtype.newbyteorder("="))
        else:
            pixels = np.asarray(image)
        if image.mode == "CMYK" and pixels.shape[2] == 4:
            pixels = rgb_of_inks(pixels)
        elif image.mode == "1":
            pixels = pixels.view(np.uint8) > 0  # Pillow's true is 255
        elif codec == "GIF" and image.mode == "L":  # Pillow drops a palette of all greys in order
            palette = np.arange(256, dtype=np.uint8)[:, None].repeat(4, axis=1)
        elif image.mode == "P" and pixels.ndim == 2:
            image.apply_transparency()
            palette = np.zeros((256, 4), np.uint8)
            colours = np.reshape(image.getpalette("RGBA"), (-1, 4))
            palette[: len(colours)] = colours
        header = Header(image.height, image.width, image.getexif().get(ORIENTATION_TAG))
        return Raster(
            header.upright(pixels), palette, has_alpha=has_alpha, codec=codec, stream=stream
        )


def _first_bytes(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(32)


def _open_flat(path: Path, limit: int) -> Any:
    """Open the one image in a Zarr, NIfTI or HDF5 file. For another format, return None."""
    kind = container_format(path)
    if kind is None:
        return None
    frames = kind.open(path, limit).frames(2)
    if len(frames) > 1:
        raise FileError(f"{path} is a series of {len(frames)} time points, not one image.")
    return frames[0]


def read_header(path: Path) -> Header:
    with decoding(path, "an image"):
        if (frame := _open_flat(path, MAX_IMAGE_PIXELS)) is not None:
            return Header(*frame.shape[:2])
        start = _first_bytes(path)
        if start.startswith(_NUMPY_START) or _dicom.is_dicom(path):
            return Header(*read_raster(path, MAX_IMAGE_PIXELS).pixels.shape[:2])
        if start.startswith(TIFF_STARTS):
            return read_tiff_header(path)
        with _open_with_pillow(path) as image:
            # A PNG's own method would decode it, to look for EXIF data behind the pixels.
            exif = Image.Image.getexif(image)
            return Header(image.height, image.width, exif.get(ORIENTATION_TAG))


def _decode(path: Path, limit: int) -> Raster:
    if (frame := _open_flat(path, limit)) is not None:
        Header(*frame.shape[:2]).check_size(path, limit)
        return Raster(np.asarray(frame), geometry=frame.geometry)
    if _dicom.is_dicom(path):
        return _dicom.read_dicom(path, limit)
    start = _first_bytes(path)
    if start.startswith(_NUMPY_START):
        return Raster(np.load(path, mmap_mode="r", allow_pickle=False))
    if start.startswith(TIFF_STARTS):
        return read_tiff(path, limit)
    return _read_with_pillow(path, start, limit)


def read_raster(path: Path, limit: int) -> Raster:
    with decoding(path, "an image"):
        raster = _decode(path, limit)
    if raster.pixels.ndim not in (2, 3) or not raster.pixels.size:
        raise FileError(
            f"{path} has shape {raster.pixels.shape}, not height, width and any channels."
        )
    return raster


def read_image(path: PathLike, *, max_image_pixels: int = MAX_IMAGE_PIXELS) -> Array:
    """Read a flat image at its full bit depth.

    It is a PNG, JPEG, JPEG 2000, WebP, GIF, BMP, PPM, TIFF, Aperio .svs, DICOM or .npy file, or the
    one plane of an OME-Zarr, NIfTI or HDF5 file.

    The EXIF orientation is applied, CMYK becomes RGB, and an opaque alpha channel is dropped. A
    palette becomes RGB, or grey if it holds only greys, but ImageJ's display tables are not
    applied. A TIFF's samples, channels and plain pages all become channels. A .npy file or a large
    plain TIFF is mapped into memory rather than read.

    Returns
    -------
    ndarray of shape (height, width) or (height, width, channels)
        If the file states a pixel size, the array has it as `spacing` and `unit`, which a segmenter
        heeds. So has any array of the same rows and columns that is computed from it.
    """
    raster = read_raster(Path(path), max_image_pixels)
    return locate(raster.image(), raster.geometry)
