"""The filters that channels are made of.

They use only arithmetic that IEEE 754 fixes, pixel by pixel. So a pixel's channels are the same
bits in any tile and on any machine, which makes them part of the model format.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from .._utils._typing import Array

SCALES = (0, 1, 2, 4, 8, 16)
_N_ORIENTATIONS = 9


def margin_for(scale: int) -> int:
    """How far a filter of this scale reads."""
    return 2 * scale + max(1, scale // 2)


class Level:
    """A plane smoothed to one scale, with a margin around the pixels that are wanted."""

    def __init__(self, plane: Array, margin: int, scale: int = 0) -> None:
        self.plane, self.margin, self.scale = plane, margin, scale
        self.step = max(1, scale // 2)

    @cached_property
    def coarser(self) -> "Level":
        """The next scale: binomial smoothing whose taps spread, for a sigma of about the scale."""
        plane, spreads = self.plane, (2 * self.scale,) if self.scale else (1, 1)
        for spread in spreads:
            plane = plane[:-spread] + plane[spread:]
            plane = plane[:-spread] + plane[spread:]
            plane = plane[:, :-spread] + plane[:, spread:]
            plane = plane[:, :-spread] + plane[:, spread:]
            plane *= np.float32(1 / 16)
        return Level(plane, self.margin - sum(spreads), 2 * self.scale or 1)

    def at(self, down: int = 0, across: int = 0) -> Array:
        """The wanted pixels' neighbours, some steps away."""
        top, left = self.margin + down * self.step, self.margin + across * self.step
        height, width = (length - 2 * self.margin for length in self.plane.shape)
        return self.plane[top : top + height, left : left + width]

    @cached_property
    def dx(self) -> Array:
        return self.at(0, 1) - self.at(0, -1)

    @cached_property
    def dy(self) -> Array:
        return self.at(1, 0) - self.at(-1, 0)

    @cached_property
    def dxx(self) -> Array:
        return self.at(0, 1) + self.at(0, -1) - 2 * self.at()

    @cached_property
    def dyy(self) -> Array:
        return self.at(1, 0) + self.at(-1, 0) - 2 * self.at()

    @cached_property
    def gradient(self) -> Array:
        return np.sqrt(self.dx * self.dx + self.dy * self.dy)

    @cached_property
    def laplacian(self) -> Array:
        return self.dxx + self.dyy

    @cached_property
    def anisotropy(self) -> Array:
        """The difference between the Hessian's eigenvalues."""
        twist = (self.at(1, 1) + self.at(-1, -1) - self.at(1, -1) - self.at(-1, 1)) / 2
        stretch = self.dxx - self.dyy
        return np.sqrt(stretch * stretch + twist * twist)

    @cached_property
    def orientation(self) -> Array:
        """Which of the equal bins of half a turn the gradient points into."""
        dx, dy = np.where(self.dy < 0, -self.dx, self.dx), np.abs(self.dy)
        angles = np.arange(1, _N_ORIENTATIONS) * np.pi / _N_ORIENTATIONS
        bins = np.zeros(dx.shape, np.uint8)
        for cotangent in (1 / np.tan(angles)).round(4).astype(np.float32):
            bins += dx < cotangent * dy
        return bins


def _orientation_bin(number: int, level: Level) -> Array:
    return level.gradient * (level.orientation == number)


def _signed_root(values: Array) -> Array:
    return np.copysign(np.sqrt(np.abs(values)), values)


# Square roots keep a few strong edges from swamping a box's mean.
FILTERS: dict[str, Callable[[Level], Array]] = {
    "intensity": lambda level: level.at(),
    "dx": lambda level: level.dx,
    "dy": lambda level: level.dy,
    "abs_dx": lambda level: np.abs(level.dx),
    "abs_dy": lambda level: np.abs(level.dy),
    "abs_dxx": lambda level: np.abs(level.dxx),
    "abs_dyy": lambda level: np.abs(level.dyy),
    "laplacian": lambda level: level.laplacian,
    "gradient": lambda level: np.sqrt(level.gradient),
    "edge_0": lambda level: np.sqrt(np.abs(level.dx)),
    "edge_45": lambda level: np.sqrt(np.abs(level.dx + level.dy)),
    "edge_90": lambda level: np.sqrt(np.abs(level.dy)),
    "edge_135": lambda level: np.sqrt(np.abs(level.dx - level.dy)),
    "hessian_high": lambda level: _signed_root(level.laplacian + level.anisotropy),
    "hessian_low": lambda level: _signed_root(level.laplacian - level.anisotropy),
    **{f"hog_{number}": partial(_orientation_bin, number) for number in range(_N_ORIENTATIONS)},
}

_TABLE_SIZE = 2**14
_RGB_TO_XYZ = np.array(
    [
        [0.433953, 0.376219, 0.189828],
        [0.212671, 0.715160, 0.072169],
        [0.017758, 0.109477, 0.872765],
    ],
    np.float32,
)  # each row divided by the white of D65


@cache
def _lab_tables() -> tuple[Array, Array]:
    """sRGB's decoding and Lab's cube root, rounded so that no library's last digit shows."""
    x = np.arange(_TABLE_SIZE + 1) / _TABLE_SIZE
    linear = np.where(x > 0.04045, ((x + 0.055) / 1.055) ** 2.4, x / 12.92)
    root = np.where(x > 0.008856, np.cbrt(x), 7.787 * x + 16 / 116)
    return linear.round(6).astype(np.float32), root.round(6).astype(np.float32)


def _look_up(table: Array, values: Array) -> Array:
    return table[(values.clip(0, 1) * _TABLE_SIZE + 0.5).astype(np.int32)]


class Planes:
    """The planes of one window that filters can read, each computed once."""

    def __init__(self, channels: Array, margin: int) -> None:
        self._channels, self._margin = channels, margin
        self._levels: dict[str, Level] = {}

    def level(self, plane: str, scale: int) -> Level:
        if plane not in self._levels:
            values = self._channels[int(plane)] if plane.isdigit() else getattr(self, plane)
            self._levels[plane] = Level(values, self._margin)
        level = self._levels[plane]
        while level.scale < scale:
            level = level.coarser
        return level

    @cached_property
    def grey(self) -> Array:
        return sum(self._channels[1:], self._channels[0]) / np.float32(len(self._channels))

    @cached_property
    def root(self) -> Array:
        """Grey with its shadows spread out."""
        return _signed_root(self.grey)

    @cached_property
    def _brightness(self) -> Array:
        return np.abs(self.grey) + np.float32(0.05)

    @property
    def red_green(self) -> Array:
        return (self._channels[0] - self._channels[1]) / self._brightness

    @property
    def blue_yellow(self) -> Array:
        return (self._channels[2] - self.grey) / self._brightness

    @cached_property
    def _xyz_roots(self) -> list[Array]:
        linear, root = _lab_tables()
        red, green, blue = _look_up(linear, self._channels)
        return [_look_up(root, r * red + g * green + b * blue) for r, g, b in _RGB_TO_XYZ]

    @property
    def lab_l(self) -> Array:
        return 116 * self._xyz_roots[1] - 16

    @property
    def lab_a(self) -> Array:
        return 500 * (self._xyz_roots[0] - self._xyz_roots[1])

    @property
    def lab_b(self) -> Array:
        return 200 * (self._xyz_roots[1] - self._xyz_roots[2])


GREY_PLANES = ("grey", "root")
COLOUR_PLANES = ("red_green", "blue_yellow", "lab_l", "lab_a", "lab_b")
