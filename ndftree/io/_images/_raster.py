"""An image file's pixels as they are stored, and the image that they stand for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._image._input._geometry import Geometry
from ..._utils._typing import Array
from .._errors import FileError, option

ORIENTATION_TAG = 274


class Header(NamedTuple):
    """What is known of a file before it is decoded."""

    height: int
    width: int
    # The value of the EXIF tag, if there is one.
    orientation: Any = None

    @property
    def turn(self) -> int:
        """The orientation from 1 to 8. Any other value means upright."""
        return int(self.orientation) if self.orientation in range(2, 9) else 1

    @property
    def is_sideways(self) -> bool:
        return self.turn >= 5

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the upright image."""
        return (self.width, self.height) if self.is_sideways else (self.height, self.width)

    def upright(self, pixels: Array) -> Array:
        down, across = (-1 if self.turn in flips else 1 for flips in ((3, 4, 7, 8), (2, 3, 6, 7)))
        return (pixels.swapaxes(0, 1) if self.is_sideways else pixels)[::down, ::across]

    def check_size(self, path: Path, limit: int) -> None:
        if self.height * self.width > limit:
            raise FileError(
                f"{path} has {self.width:,} x {self.height:,} pixels, which is over the limit of "
                f"{limit:,}: raise {option('max_image_pixels')}."
            )


@dataclass(frozen=True)
class Raster:
    """A file's pixels, upright and with channels last."""

    pixels: Array
    # A row of red, green, blue and alpha for each value of `pixels`.
    palette: Array | None = None
    # Whether the palette is a display table, which only tints measured values on the screen.
    is_display_table: bool = False
    # Whether the last channel is alpha.
    has_alpha: bool = False
    # The compression, by Pillow's name for its format, and some pixels in that compression.
    codec: str = ""
    stream: bytes = b""
    geometry: Geometry | None = None

    def shows_only_greys(self) -> bool:
        """Whether this is a palette picture that would do as grey and as RGB."""
        if self.palette is None or self.is_display_table:
            return False
        return are_greys(self.palette[np.unique(self.pixels)])

    def image(self) -> Array:
        pixels = self.pixels
        if self.palette is not None:
            if self.is_display_table:
                return pixels
            return self.palette[pixels, 0 if are_greys(self.palette) else slice(3)]
        opaque = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
        if self.has_alpha and (pixels[..., -1] == opaque).all():
            return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :-1]
        return pixels


def are_greys(colours: Array) -> bool:
    return not np.ptp(colours[:, :3], axis=1).any()


def rgb_of_inks(pixels: Array) -> Array:
    """Convert CMYK without a colour profile, as Pillow does, but at any depth. Alpha stays."""
    is_whole = pixels.dtype.kind != "f"
    full = np.float32(np.iinfo(pixels.dtype).max if is_whole else 1)
    rgb = (full - pixels[..., :3]) * (1 - pixels[..., 3:4] / full)
    return np.dstack([(rgb.round() if is_whole else rgb).astype(pixels.dtype), pixels[..., 4:]])
