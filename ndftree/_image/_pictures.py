"""The user's images, checked against what a model expects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._utils._sequences import Window, as_array, name_of
from .._utils._typing import Array

PIXEL_TYPES = ("bool", "uint8", "uint16", "integer", "float")

_SAMPLE_SIDE = 64
_LEAST_PIXELS_TO_JUDGE = 256
_SCALE_RATIO = 16
# The usual markers of no data: the low, the huge, and a few between.
_LOW_MARKER, _HUGE_MARKER, _OTHER_MARKERS = -99, 1e20, (9999, 32767, 65535, 2**31 - 1, 2**32 - 1)
# Far outside the training range, yet small enough that squares stay finite in float32.
_GREATEST_INTENSITY = 1e6


class Lighting(NamedTuple):
    """A change to intensities from 0 to 1: a power, and then a factor for each channel."""

    power: float
    gains: tuple[float, ...]

    def apply(self, planes: Array) -> Array:
        gains = np.array(self.gains, np.float32)[:, None, None]
        return np.copysign(np.abs(planes) ** np.float32(self.power) * gains, planes)


class Excerpt:
    """Stands in for a whole image, of which only one window is at hand."""

    def __init__(self, pixels: Array, top: int, left: int, shape: tuple[int, ...]) -> None:
        self.pixels, self.origin, self.shape = pixels, (top, left), shape
        self.ndim, self.dtype = pixels.ndim, pixels.dtype

    def __getitem__(self, spans: tuple[slice, slice]) -> Array:
        own = []
        for span, at, n in zip(spans, self.origin, self.pixels.shape, strict=False):
            if span.start < at or span.stop > at + n:
                raise IndexError("The image's margin is too narrow for the model.")
            own.append(slice(span.start - at, span.stop - at))
        return self.pixels[tuple(own)]


@dataclass(frozen=True)
class Picture:
    """An array of rows by columns, or of rows by columns by channels, and its name in errors."""

    pixels: Array
    name: str
    is_mirrored: bool = False
    lighting: Lighting | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def n_channels(self) -> int:
        return self.pixels.shape[2] if self.pixels.ndim == 3 else 1

    @property
    def pixel_type(self) -> str:
        """Types of one name are taken to share an intensity scale."""
        dtype = self.pixels.dtype
        if dtype.kind == "f":
            return "float"
        return dtype.name if dtype.name in PIXEL_TYPES else "integer"

    @property
    def coarse_grid(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, -(-length // _SAMPLE_SIDE)) for length in self.shape)

    def mirrored(self) -> "Picture":
        return replace(self, is_mirrored=True)

    def copied(self, window: Window) -> "Picture":
        """Return one that holds only a window, for another thread to read.

        The user's reader may not be thread-safe, or may decode its next image into the same array.
        """
        top, left, _, _ = window = window.within(self.shape)
        excerpt: Any = Excerpt(np.array(self.pixels[window.slices]), top, left, self.pixels.shape)
        return replace(self, pixels=excerpt)

    def read(self, window: Window) -> Array:
        """Return a window as rows by columns by channels. NaN and infinity are refused."""
        if self.is_mirrored:
            width = self.shape[1]
            window = window._replace(left=width - window.right, right=width - window.left)
        values = np.atleast_3d(np.asarray(self.pixels[window.slices]))
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row, column, channel = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"{self.name} holds {values[row, column, channel]} at row {window.top + row}, "
                f"column {window.left + column}. Fill such pixels first."
            )
        return values[:, ::-1] if self.is_mirrored else values

    def sample(self) -> Array:
        """Return a coarse grid of the finite pixels, with a row for each."""
        values = np.asarray(self.pixels[self.coarse_grid], np.float64).reshape(-1, self.n_channels)
        return values[np.isfinite(values).all(axis=1)]

    def looks_like_opaque_rgba(self) -> bool:
        return self.n_channels == 4 and _is_opaque(self.sample()[:, 3], self.pixel_type)


def _is_grey(colours: Array) -> bool:
    return bool((colours == colours[..., :1]).all())


def _is_opaque(alpha: Array, pixel_type: str) -> bool:
    levels = {"uint8": (255,), "uint16": (65535,), "float": (1, 255)}.get(pixel_type, ())
    return any((alpha == level).all() for level in levels)


def read_picture(images: Sequence[Any], index: int) -> Picture:
    image, name = images[index], name_of(images, index, "Image")
    if getattr(image, "mode", None) in ("P", "PA"):  # Pillow's, whose array would hold indices
        image = image.convert("RGB")
    pixels = as_array(image, name)
    if pixels.ndim not in (2, 3) or not all(pixels.shape):
        raise ValueError(
            f"{name} has shape {pixels.shape}, but an image is (height, width) or (height, width, "
            "channels), with at least one pixel. Give several images as a list of arrays."
        )
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its type is {pixels.dtype}.")
    return Picture(pixels, name)


@dataclass(frozen=True)
class Intensities:
    """The kind of image that a model was fitted on, and the scale of its values."""

    pixel_type: str
    # For each channel, the values that become 0 and 1.
    blacks: Array
    whites: Array
    # Whether files were read with their display tables applied, as for models of format 1.
    has_display_colours: bool = False

    @property
    def n_channels(self) -> int:
        return len(self.blacks)

    def check(self, picture: Picture, with_scale: bool, is_whole: bool = True) -> None:
        _check_kind(picture, self.n_channels, self.pixel_type)
        if with_scale and self.pixel_type not in ("bool", "uint8"):
            self.check_scale(picture.sample()[:, : self.n_channels], picture.name, is_whole)

    def check_scale(self, sample: Array, name: str, is_whole: bool = True) -> None:
        """Refuse what looks like 0..255 beside 0..1, or 16 bits beside 8."""
        is_unlearned = (sample < self.blacks) | (sample > self.whites)
        sample = sample[~(_find_no_data(sample) & is_unlearned).any(axis=1)]
        if len(sample) < _LEAST_PIXELS_TO_JUDGE or sample.min() == sample.max():
            return
        top, unit = np.quantile(np.abs(sample), 0.995), _least_white(self.pixel_type)
        greatest = max(np.abs(self.blacks).max(), np.abs(self.whites).max())
        # An empty, dark frame has small values too, but little contrast. A part may be just dark.
        fills_unit = is_whole and np.abs(sample).max() <= unit and np.ptp(sample) > unit / 4
        if top > max(unit, _SCALE_RATIO * greatest) or (
            fills_unit and greatest > _SCALE_RATIO * unit
        ):
            raise ValueError(
                f"{name} has values from {sample.min():.4g} to {sample.max():.4g}, but "
                f"those of the training images run from {self.blacks.min():.4g} to "
                f"{self.whites.max():.4g}. Bring the images to one intensity scale, or if "
                "they share one, set check_scale=False."
            )

    def read(self, picture: Picture, window: Window) -> Array:
        """Return a window as float32 planes, mostly from 0 to 1. Beyond the image, edges repeat."""
        inside = window.within(picture.shape)
        values = picture.read(inside)
        if values.shape[2] == 3 and self.n_channels == 1 and not _is_grey(values):
            raise ValueError(f"{picture.name} has 3 channels that differ, but 1 is expected.")
        is_rgba = values.shape[2] == 4 and self.n_channels == 3
        if is_rgba and not _is_opaque(values[..., 3], self.pixel_type):
            raise ValueError(
                f"{picture.name} has 4 channels and is not opaque, but 3 are expected."
            )
        planes = np.moveaxis(values[..., : self.n_channels], 2, 0)
        if self.pixel_type == "uint8":
            planes = np.multiply(planes, np.float32(1 / 255), dtype=np.float32, order="C")
        else:
            with np.errstate(over="ignore"):
                planes = np.subtract(planes, self.blacks[:, None, None], order="C")
                planes /= (self.whites - self.blacks)[:, None, None]
            planes = planes.clip(-_GREATEST_INTENSITY, _GREATEST_INTENSITY).astype(np.float32)
        if picture.lighting:
            # A brighter photograph saturates.
            planes = picture.lighting.apply(planes).clip(
                -_GREATEST_INTENSITY, 1 if self.pixel_type == "uint8" else _GREATEST_INTENSITY
            )
        down = inside.top - window.top, window.bottom - inside.bottom
        across = inside.left - window.left, window.right - inside.right
        return np.pad(planes, [(0, 0), down, across], "edge")


def _check_kind(picture: Picture, n_channels: int, pixel_type: str) -> None:
    is_rgba = n_channels == 3 and picture.looks_like_opaque_rgba()
    is_grey = (n_channels, picture.n_channels) == (1, 3) and _is_grey(picture.sample())
    if picture.n_channels != n_channels and not (is_rgba or is_grey):
        raise ValueError(
            f"{picture.name} has {picture.n_channels} channel(s), but the model's images have "
            f"{n_channels}. Its shape is {picture.pixels.shape}, and channels go last."
        )
    if picture.pixel_type != pixel_type:
        raise ValueError(
            f"{picture.name} holds {picture.pixels.dtype}, but the model's images hold "
            f"{pixel_type}. Convert it to that type and its intensity scale."
        )


def fit_intensities(
    images: Sequence[Any], indices: Sequence[int], check_scale: bool
) -> Intensities:
    """Find the scale from some of the images, unmoved by a few hot pixels."""
    samples: dict[str, Array] = {}
    n_channels, pixel_type = 0, ""
    for index in indices:
        picture = read_picture(images, index)
        if not samples:
            n_channels = 3 if picture.looks_like_opaque_rgba() else picture.n_channels
            pixel_type = picture.pixel_type
        _check_kind(picture, n_channels, pixel_type)
        samples[picture.name] = picture.sample()[:, :n_channels]
    by_size = sorted(
        filter(len, map(without_no_data, samples.values())), key=lambda own: np.abs(own).max()
    )
    if pixel_type == "uint8" or not by_size:
        return Intensities(pixel_type, np.zeros(n_channels), np.full(n_channels, 255.0))

    # An image on another scale would stretch the range of all, and then seem to lie within it.
    usual = by_size[len(by_size) // 2]
    if (
        check_scale
        and np.abs(usual).max() <= _least_white(pixel_type)
        and usual.min() < usual.max()
    ):
        for name, sample in samples.items():
            _intensities_of(usual, pixel_type).check_scale(sample, name)
    # Only beside the others does an image show that it holds nothing but markers.
    return _intensities_of(without_no_data(np.concatenate(by_size)), pixel_type)


def _find_no_data(sample: Array) -> Array:
    """Mark the values such as -9999 and 3.4e38: a column's extreme, far from all its others."""
    found = np.zeros(sample.shape, bool)
    for column, marks in zip(sample.T, found.T, strict=True):
        for marker in (column.min(initial=0), column.max(initial=0)):
            if _LOW_MARKER < marker < _HUGE_MARKER and marker not in _OTHER_MARKERS:
                continue
            others = column[column != marker]
            # The white of a picture in black and white is no marker.
            if len(others) and (marker < 0 or np.ptp(others)):
                (low,), (high,) = robust_range(others[:, None])
                if max(low - marker, marker - high) > 2 * (high - low):
                    marks |= column == marker
    return found


def without_no_data(sample: Array) -> Array:
    is_data = ~_find_no_data(sample).any(axis=1)
    return sample[is_data] if is_data.any() else sample


def _least_white(pixel_type: str) -> int:
    return 1 if pixel_type == "float" else 255


def _intensities_of(sample: Array, pixel_type: str) -> Intensities:
    blacks, whites = robust_range(sample)
    # Far below the rest lie only markers of no data, which resampling may have blurred.
    low, high = np.quantile(sample, [0.1, 0.9], axis=0)
    fence = low - _SCALE_RATIO * (high - low)
    blacks = np.where((low < high) & (blacks < np.minimum(fence, 0)), fence, blacks)
    # Colours keep their proportions. Three channels on unlike scales are not colours.
    if len(blacks) == 3 and _SCALE_RATIO * (whites - blacks).min() > whites.max() - blacks.min():
        blacks, whites = np.full(3, blacks.min()), np.full(3, whites.max())
    return Intensities(pixel_type, blacks, whites)


def robust_range(sample: Array) -> tuple[Array, Array]:
    """Return each column's range without its extreme 0.2% at either end. None is empty."""
    ordered, cut = np.sort(sample, axis=0).astype(np.float64), -(-len(sample) // 500)
    low, high = ordered[min(cut, len(sample) - 1)], ordered[max(-1 - cut, -len(sample))]
    low, high = np.where(low < high, [low, high], ordered[[0, -1]])
    return low, np.where(low < high, high, low + np.maximum(np.abs(low), 1))
