"""Banks of filters, and their quantisation to 16 bits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._core.pixels._boxes import GROUP_SIZE, quantize
from ..._utils._typing import Array
from ..._utils._windows import AXIS_NAMES, Sizes, Window, tiles
from .._input._intensities import Intensities, robust_range
from .._input._pictures import Excerpt, Picture, read_picture
from .._input._spacing import Spacing
from ._filters import (
    COLOUR_PLANES,
    FILTERS,
    GREY_PLANES,
    SCALES,
    VOLUME_FILTERS,
    Planes,
    margins_for,
)

POSITION = AXIS_NAMES

# The training range takes up one eighth of the levels. Values beyond all of them are clipped.
_LEVELS_OF_RANGE = 2**13
_MOST_CHANNELS_FILTERED_APART = 4
# The filters hold some fifty arrays of a block's size at once.
_PIXELS_PER_BLOCK = {2: 2**20, 3: 2**18}

# The most useful first, since colour and position push out the last.
_TEXTURES = [
    *("edge_0", "edge_45", "edge_90", "edge_135", "edge_0:2", "edge_90:2"),
    *("hessian_high:1", "hessian_low:1", "hessian_high:2", "hessian_low:2", "gradient:4"),
    *("hessian_high:4", "hessian_low:4", "gradient:2", "gradient:1"),
]
_VOLUME_TEXTURES = ["edge_0", "edge_90", "edge_z", "edge_45", "edge_135", *_TEXTURES[6:]]
_PAPER_TEXTURES = ["abs_dx", "abs_dy", "abs_dxx", "abs_dyy", *(f"hog_{i}" for i in range(9))]


class Channel(NamedTuple):
    filter: str
    scale: int
    plane: str


def parse_channel(name: str, n_image_channels: int, ndim: int) -> Channel:
    """Read a name of the form filter[:scale][@plane]."""
    filters, places = FILTERS if ndim == 2 else VOLUME_FILTERS, POSITION[-ndim:]
    if name in places:
        return Channel(name, 0, "")
    parts = re.fullmatch(r"(\w+)(?::([0-9]{1,9}))?(?:@(\w{1,20}))?", name, re.ASCII)
    if not parts or parts[1] not in filters:
        raise ValueError(
            f"The channel {name!r} must be {', '.join(map(repr, places))} or "
            f"'filter:scale@plane', where the filter is one of {', '.join(filters)}."
        )
    channel = Channel(parts[1], int(parts[2] or 0), parts[3] or "grey")
    if channel.scale not in SCALES:
        raise ValueError(f"The scale of the channel {name!r} must be one of {SCALES}.")
    planes = GREY_PLANES + (COLOUR_PLANES if n_image_channels == 3 else ())
    is_numbered = channel.plane.isdigit() and int(channel.plane) < n_image_channels
    if not is_numbered and channel.plane not in planes:
        raise ValueError(
            f"The plane of the channel {name!r} must be a number below {n_image_channels}, or one "
            f"of {', '.join(planes)}."
        )
    return channel


def name_channels(
    preset: str | Sequence[str], n_image_channels: int, position: bool, ndim: int
) -> list[str]:
    """Spell out the `channels` parameter."""
    raw = [f"intensity@{index}" for index in range(n_image_channels)]
    places = list(POSITION[-ndim:]) if position else []
    textures = _TEXTURES if ndim == 2 else _VOLUME_TEXTURES
    if not isinstance(preset, str):
        return [*preset, *(name for name in places if name not in preset)]
    if preset == "raw":
        return raw + places
    if preset == "derived":
        if n_image_channels != 3:
            return raw + _PAPER_TEXTURES + places
        lab = [f"intensity@lab_{part}" for part in "lab"]
        return lab + [f"{name}@lab_l" for name in _PAPER_TEXTURES] + places
    if n_image_channels == 3:
        colours = ["intensity@root", "intensity@red_green", "intensity@blue_yellow"]
        return _fill_group(colours + places, [f"{name}@root" for name in textures])
    if n_image_channels > _MOST_CHANNELS_FILTERED_APART:
        return _fill_group(places, textures) + raw
    return [
        name
        for index, intensity in enumerate(raw)
        for name in _fill_group([intensity, *places], [f"{name}@{index}" for name in textures])
    ]


def _fill_group(names: list[str], textures: list[str]) -> list[str]:
    return [*names, *textures, "intensity"][:GROUP_SIZE]


def _compute(
    channels: Sequence[Channel],
    intensities: Intensities,
    spacing: Spacing,
    picture: Picture,
    window: Window,
) -> Iterator[Array]:
    margins = _margins_of(channels, spacing)
    planes = Planes(intensities.read(picture, window.grown(margins)), margins, spacing.ratios)
    for channel in channels:
        if channel.filter in POSITION:
            axis = POSITION[-spacing.ndim :].index(channel.filter)
            shares = (np.ogrid[window.slices][axis] + 0.5) / picture.shape[axis]
            yield np.ascontiguousarray(np.broadcast_to(shares.astype(np.float32), window.shape))
        else:
            yield VOLUME_FILTERS[channel.filter](planes.level(channel.plane, channel.scale))


def _margins_of(channels: Sequence[Channel], spacing: Spacing) -> Sizes:
    return margins_for(max(channel.scale for channel in channels), spacing.ratios)


@dataclass(frozen=True)
class FilterBank:
    """How an image becomes channels."""

    intensities: Intensities
    spacing: Spacing
    names: tuple[str, ...]
    # A channel's value v has the level (v - centre) * factor.
    centres: Array
    factors: Array

    @cached_property
    def channels(self) -> list[Channel]:
        n_channels = self.intensities.n_channels
        return [parse_channel(name, n_channels, self.spacing.ndim) for name in self.names]

    @cached_property
    def margins(self) -> Sizes:
        return _margins_of(self.channels, self.spacing)

    def accept(self, images: Sequence[Any], index: int, with_scale: bool) -> Picture:
        """Return an image, checked and ready to be read."""
        picture = read_picture(images, index, self.spacing.ndim).measured_against(self.spacing)
        return self.intensities.accept(picture, with_scale)

    def levels(self, picture: Picture, window: Window) -> Array:
        """Return a plane for each channel of a window within the picture."""
        out, spacing = np.empty((len(self.names), *window.shape), np.int16), self.spacing
        if not isinstance(picture.pixels, np.ndarray | Excerpt):  # a file is best read once
            picture = picture.copied(window.grown(self.margins))
        for part in tiles(window.shape, spacing.sides(_PIXELS_PER_BLOCK[spacing.ndim])):
            place = part.moved(window.start)
            planes = _compute(self.channels, self.intensities, spacing, picture, place)
            for index, values in enumerate(planes):
                quantize(values, self.centres[index], self.factors[index], out[index][part.slices])
        return out


def fit_filter_bank(
    names: Sequence[str],
    intensities: Intensities,
    spacing: Spacing,
    places: Iterable[tuple[Picture, Window]],
) -> FilterBank:
    """Fix each channel's levels from its values in some windows."""
    channels = [parse_channel(name, intensities.n_channels, spacing.ndim) for name in names]
    samples = []
    for picture, window in places:
        step = min(window.shape) // 32 if spacing.ndim == 2 else max(window.shape) // 12
        grid = (slice(None, None, max(step, 1)),) * spacing.ndim
        planes = _compute(channels, intensities, spacing, picture, window)
        samples.append(np.column_stack([plane[grid].ravel() for plane in planes]))
    lows, highs = robust_range(np.concatenate(samples))
    for index, channel in enumerate(channels):
        # A plane's own range is known from more of the image than these windows show.
        is_whole = channel.plane.isdigit() or channel.plane in GREY_PLANES
        if channel.filter in POSITION or (channel.filter == "intensity" and is_whole):
            lows[index], highs[index] = 0, 1
    centres, factors = (lows + highs) / 2, _LEVELS_OF_RANGE / np.maximum(highs - lows, 1e-6)
    for index, channel in enumerate(channels):
        if channel[:2] == ("intensity", 0) and channel.plane.isdigit():
            span = (intensities.whites - intensities.blacks)[int(channel.plane)]
            if intensities.pixel_type != "float" and _LEVELS_OF_RANGE < span < 2**16:
                centres[index] = (span + 1) // 2 / span
                factors[index] = span  # a level for each value
    centres, factors = centres.astype(np.float32), factors.astype(np.float32)
    return FilterBank(intensities, spacing, tuple(names), centres, factors)
