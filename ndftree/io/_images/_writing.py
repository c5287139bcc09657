"""Writes predicted masks, without loss."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from ..._utils._atomic import replace_atomically
from ..._utils._typing import Array
from .._volumes._numpy import save_array
from .._volumes._stack import SOFTWARE
from ._masks import TRANSPARENT, Convention, unpacked
from ._tiff import SUFFIXES as TIFF_SUFFIXES
from ._tiff import options_like


def mask_suffix(image: Path, classes: Array, convention: Convention) -> str:
    """Choose a mask's format: TIFF and .npy stay, and the rest become PNG if the labels fit."""
    if image.suffix.lower() == ".npy":
        return ".npy"
    fits_png = convention.style == "colour" or 0 <= classes.min() <= classes.max() < 2**16
    return ".png" if fits_png and image.suffix.lower() not in TIFF_SUFFIXES else ".tif"


def _stored_pixels(labels: Array, classes: Array, convention: Convention) -> Array:
    if convention.style == "colour":
        colours = unpacked(classes.astype(np.int32))[:, : 4 if TRANSPARENT in classes else 3]
        return colours[np.searchsorted(classes, labels)]
    if convention.style == "1-bit" or classes.dtype == bool:
        return labels.astype(bool)
    return labels.astype(narrowest_type(classes), copy=False)


def narrowest_type(classes: Array) -> Any:
    """Return the smallest usual type that holds the labels. Those of 16 bits stay so."""
    if classes.dtype == np.uint16:
        return np.uint16
    kinds = np.uint8, np.uint16, np.int32, np.int64
    low, high = classes.min(), classes.max()
    fitting = (kind for kind in kinds if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return next(fitting, classes.dtype) if (classes % 1 == 0).all() else classes.dtype


def write_mask(
    labels: Array, path: Path, image: Path, classes: Array, convention: Convention
) -> None:
    pixels, palette = _stored_pixels(labels, classes, convention), None
    if convention.style == "palette":
        palette = np.zeros((np.iinfo(pixels.dtype).max + 1, 3), np.uint8)
        colours = unpacked(np.array(list(convention.palette.values())))
        palette[list(convention.palette)] = colours[:, :3]
    write_pixels(pixels, path, image, palette)


def write_pixels(pixels: Array, path: Path, image: Path, palette: Array | None = None) -> None:
    """Write a file in the format of its ending. A TIFF gets the scale and place of `image`."""
    with replace_atomically(path) as temporary, open(temporary, "wb") as file:
        if path.suffix == ".npy":
            save_array(file, pixels)
        elif path.suffix == ".tif":
            options = options_like(image)
            options["photometric"] = "rgb" if pixels.ndim == 3 else "minisblack"
            if palette is not None:
                options |= {"photometric": "palette", "colormap": 257 * palette.T.astype(np.uint16)}
            tifffile.imwrite(file, pixels, compression="zlib", software=SOFTWARE, **options)
        else:
            picture = Image.fromarray(pixels)
            if palette is not None and len(palette) == 256:
                picture.putpalette(palette.tobytes())
            notes = PngImagePlugin.PngInfo()
            notes.add_text("Software", SOFTWARE)
            picture.save(file, "PNG", pnginfo=notes)
