"""The user's images and volumes, which are read a window at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._utils._sequences import advise_ndim, as_array, name_of
from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, name_place
from ._resampling import ResampledImage
from ._spacing import Spacing

PIXEL_TYPES = ("bool", "uint8", "uint16", "integer", "float")

_SAMPLE_SIDES = {2: 64, 3: 32}
_FORMS = {
    2: "an image is (height, width) or (height, width, channels)",
    3: "a volume is (Z, Y, X) or (Z, Y, X, channels)",
}


class Lighting(NamedTuple):
    """A change to intensities from 0 to 1: a power, and then a factor for each channel."""

    power: float
    gains: tuple[float, ...]

    def apply(self, planes: Array) -> Array:
        gains = np.array(self.gains, np.float32).reshape(-1, *(1,) * (planes.ndim - 1))
        return np.copysign(np.abs(planes) ** np.float32(self.power) * gains, planes)


class Excerpt:
    """Stands in for a whole image, of which only one window is at hand."""

    def __init__(self, pixels: Array, origin: Sizes, shape: Sizes) -> None:
        self.pixels, self.origin, self.shape = pixels, origin, shape
        self.ndim, self.dtype = pixels.ndim, pixels.dtype

    def __getitem__(self, spans: tuple[slice, ...]) -> Array:
        shifted = []
        for span, at, n in zip(spans, self.origin, self.pixels.shape, strict=False):
            if span.start < at or span.stop > at + n:
                raise IndexError("The image's margin is too narrow for the model.")
            shifted.append(slice(span.start - at, span.stop - at))
        return self.pixels[tuple(shifted)]


@dataclass(frozen=True)
class Picture:
    """An array with `ndim` axes of space and perhaps one of channels, and its name in errors."""

    pixels: Array
    name: str
    ndim: int
    is_mirrored: bool = False
    lighting: Lighting | None = None
    # Each channel's values that become 0 and 1, if they are not those of the training images.
    value_range: tuple[Array, Array] | None = None
    # Its shape at the model's pixel size, if that is not its own.
    model_shape: Sizes | None = None

    @property
    def shape(self) -> Sizes:
        return tuple(self.pixels.shape[: self.ndim])

    @property
    def n_channels(self) -> int:
        return self.pixels.shape[-1] if self.pixels.ndim > self.ndim else 1

    @property
    def pixel_type(self) -> str:
        """One of PIXEL_TYPES. Arrays of one such type are taken to share an intensity scale."""
        dtype = self.pixels.dtype
        if dtype.kind == "f":
            return "float"
        return dtype.name if dtype.name in PIXEL_TYPES else "integer"

    def mirrored(self) -> "Picture":
        return replace(self, is_mirrored=True)

    def as_stored(self, window: Window) -> Window:
        if not self.is_mirrored:
            return window
        (*start, left), (*stop, right) = window
        return Window((*start, self.shape[-1] - right), (*stop, self.shape[-1] - left))

    def copied(self, window: Window) -> "Picture":
        """Return one that holds only a window, for another thread to read.

        The user's reader may not be thread-safe, or may decode its next image into the same array.
        """
        window = self.as_stored(window.within(self.shape))
        pixels = np.array(self.pixels[window.slices])
        excerpt: Any = Excerpt(pixels, window.start, self.pixels.shape)
        return replace(self, pixels=excerpt)

    def contents(self) -> list[object]:
        """Return all that a copied picture holds."""
        excerpt: Any = self.pixels
        ends = self.value_range or ()
        return [excerpt.shape, excerpt.dtype, excerpt.pixels, self.model_shape, *ends]

    def read(self, window: Window) -> Array:
        """Return a window with a last axis of channels. NaN and infinity are refused."""
        window = self.as_stored(window)
        values = np.asarray(self.pixels[window.slices]).reshape(*window.shape, -1)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            first = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{self.name} holds {values[*first]} at {name_place(first[:-1] + window.start)}. "
                "Fill such pixels first."
            )
        return values[..., ::-1, :] if self.is_mirrored else values

    def sample(self, windows: Sequence[Window] = ()) -> Array:
        """Return a row for each finite pixel of a coarse grid, over some windows or over all."""
        grids = map(coarse_grid, windows or [Window.whole(self.shape)])
        values = np.concatenate(
            [np.asarray(self.pixels[grid], np.float64).ravel() for grid in grids]
        )
        values = values.reshape(-1, self.n_channels)
        return values[np.isfinite(values).all(axis=1)]

    def sample_with(self, mask: Array, windows: Sequence[Window]) -> tuple[Array, Array]:
        """Return a coarse grid's pixels and labels, over the middle one of some windows or all."""
        grid = coarse_grid(windows[len(windows) // 2] if windows else Window.whole(self.shape))
        labels = np.asarray(mask[grid])
        return np.reshape(self.pixels[grid], (*labels.shape, -1)), labels

    def looks_like_opaque_rgba(self, windows: Sequence[Window] = ()) -> bool:
        return self.n_channels == 4 and is_opaque(self.sample(windows)[:, 3], self.pixel_type)

    def measured_against(self, spacing: Spacing) -> "Picture":
        """Return one that knows its shape at a model's pixel size."""
        stated = Spacing.stated_by(self.pixels)
        if stated is None or stated.ndim != self.ndim:
            return self
        shape = spacing.fit_shape(self.shape, stated, self.name)
        return self if shape == self.shape else replace(self, model_shape=shape)

    def resampled(self) -> "Picture":
        """Return it at the model's pixel size."""
        if self.model_shape is None:
            return self
        shape = (*self.model_shape, self.n_channels)
        pixels: Any = ResampledImage(self.read, self.shape, shape, self.pixels.dtype)
        return replace(self, pixels=pixels, model_shape=None)


def coarse_grid(window: Window) -> tuple[slice, ...]:
    side = _SAMPLE_SIDES[len(window.shape)]
    return tuple(slice(s.start, s.stop, -((s.start - s.stop) // side)) for s in window.slices)


def is_opaque(alpha: Array, pixel_type: str) -> bool:
    levels = {"uint8": (255,), "uint16": (65535,), "float": (1, 255)}.get(pixel_type, ())
    return any((alpha == level).all() for level in levels)


def read_picture(images: Sequence[Any], index: int, ndim: int) -> Picture:
    image, name = images[index], name_of(images, index, "Image")
    if getattr(image, "mode", None) in ("P", "PA"):  # Pillow's, whose array would hold indices
        image = image.convert("RGB")
    pixels = as_array(image, name)
    # A volume from a file knows its axes, so its slices cannot pass for rows.
    if getattr(pixels, "spatial_ndim", ndim) != ndim:
        raise ValueError(f"{name} has shape {pixels.shape}. {advise_ndim(ndim)}")
    if pixels.ndim - ndim not in (0, 1) or not all(pixels.shape):
        raise ValueError(
            f"{name} has shape {pixels.shape}, but {_FORMS[ndim]}, with at least one pixel. Give "
            f"several as a list of arrays. {advise_ndim(ndim)}"
        )
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its type is {pixels.dtype}.")
    return Picture(pixels, name, ndim)
