"""The filters that channels are made of.

They use only arithmetic that IEEE 754 fixes, pixel by pixel. So a pixel's channels are the same
bits in any tile and on any machine, which makes them part of the model format.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np

from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window, added

SCALES = (0, 1, 2, 4, 8, 16)
_N_ORIENTATIONS = 9
_LEAST_TAP = 0.02
# With more than two steps between slices, derivatives are taken within each slice.
_LEAST_STEP_FACTOR = 0.5
# 2 cos(2/3 arccos s) from 0 to 1, the highest power first. NumPy's own differs between machines.
_TRISECTION = np.array([-0.0175, 0.07668, -0.21272, 1.15348, 1.00004], np.float32)


def _taps(scale: int, ratio: float) -> list[tuple[int, float]]:
    """The passes that smooth one axis on to the next scale: each outer tap's distance and weight.

    They are binomial and spread out, for a sigma of about the scale. Along a thick axis they have
    the same variance in space.
    """
    spreads = [spread / ratio for spread in ((2 * scale,) if scale else (1, 1))]
    taps = [(math.ceil(spread), (spread / math.ceil(spread)) ** 2 / 4) for spread in spreads]
    return [tap for tap in taps if tap[1] >= _LEAST_TAP]


def _step(scale: int, ratio: float) -> int:
    """How far away the neighbours lie that derivatives are taken from."""
    return max(1, round(scale // 2 / ratio))


def margins_for(scale: int, ratios: tuple[float, ...]) -> Sizes:
    """How far a filter of this scale reads."""
    finer = SCALES[: SCALES.index(scale)]
    return tuple(
        sum(distance for before in finer for distance, _ in _taps(before, ratio))
        + _step(scale, ratio)
        for ratio in ratios
    )


def _scaled(values: Array, factor: float) -> Array:
    return values if factor == 1 else values * np.float32(factor)


class Level:
    """A plane smoothed to one scale, with margins around the pixels that are wanted.

    A volume's z is its axis of the thickest voxels, and y and x are the other two.
    """

    def __init__(
        self, plane: Array, margins: Sizes, ratios: tuple[float, ...], scale: int = 0
    ) -> None:
        self.plane, self.margins, self.ratios, self.scale = plane, margins, ratios, scale
        self.steps = [_step(scale, ratio) for ratio in ratios]
        # They turn a difference over each axis's own step into one over the finest axis's.
        self.factors = [_step(scale, 1) / (n * r) for n, r in zip(self.steps, ratios, strict=True)]
        self.z = ratios.index(max(ratios)) if plane.ndim == 3 else -1
        self.y, self.x = (axis for axis in range(plane.ndim) if axis != self.z)
        self.is_flat = plane.ndim == 2 or self.factors[self.z] < _LEAST_STEP_FACTOR

    @cached_property
    def coarser(self) -> "Level":
        plane, margins = self.plane, list(self.margins)
        by_axis = [_taps(self.scale, ratio) for ratio in self.ratios]
        for number in range(max(map(len, by_axis))):
            total = 1.0
            for axis, taps in enumerate(by_axis):
                if not taps:
                    continue
                (distance, weight), before = taps[number], (slice(None),) * axis
                middle = plane[*before, distance:-distance]
                for _ in range(2):
                    plane = plane[*before, :-distance] + plane[*before, distance:]
                if weight != 0.25:
                    plane += _scaled(middle, 1 / weight - 4)
                margins[axis], total = margins[axis] - distance, total * weight
            plane *= np.float32(total)
        return Level(plane, tuple(margins), self.ratios, 2 * self.scale or 1)

    def at(self, *moves: tuple[int, int]) -> Array:
        """The wanted pixels' neighbours, some steps along some axes."""
        start = list(self.margins)
        for axis, count in moves:
            start[axis] += count * self.steps[axis]
        shape = (n - 2 * margin for n, margin in zip(self.plane.shape, self.margins, strict=True))
        return self.plane[Window(tuple(start), added(start, shape)).slices]

    def _slope(self, axis: int) -> Array:
        return _scaled(self.at((axis, 1)) - self.at((axis, -1)), self.factors[axis])

    def _curvature(self, axis: int) -> Array:
        bend = self.at((axis, 1)) + self.at((axis, -1)) - 2 * self.at()
        return _scaled(bend, self.factors[axis] * self.factors[axis])

    def _twist(self, first: int, second: int) -> Array:
        """The mixed derivative."""
        a, b, c, d = (
            self.at((first, one), (second, other))
            for one, other in ((1, 1), (-1, -1), (1, -1), (-1, 1))
        )
        return _scaled(a + b - c - d, self.factors[first] * self.factors[second] / 4)

    @cached_property
    def dx(self) -> Array:
        return self._slope(self.x)

    @cached_property
    def dy(self) -> Array:
        return self._slope(self.y)

    @cached_property
    def dz(self) -> Array:
        return self._slope(self.z)

    @cached_property
    def dxx(self) -> Array:
        return self._curvature(self.x)

    @cached_property
    def dyy(self) -> Array:
        return self._curvature(self.y)

    @cached_property
    def dzz(self) -> Array:
        return self._curvature(self.z)

    @cached_property
    def gradient(self) -> Array:
        squares = self.dx * self.dx + self.dy * self.dy
        return np.sqrt(squares if self.is_flat else squares + self.dz * self.dz)

    @cached_property
    def laplacian(self) -> Array:
        return self.dxx + self.dyy if self.is_flat else self.dxx + self.dyy + self.dzz

    @cached_property
    def eigenvalues(self) -> tuple[Array, Array]:
        """Twice the Hessian's greatest and least."""
        xy = self._twist(self.y, self.x)
        if self.is_flat:
            stretch, twist = self.dxx - self.dyy, 2 * xy
            gap = np.sqrt(stretch * stretch + twist * twist)
            return self.laplacian + gap, self.laplacian - gap
        mean, xz, yz = self.laplacian / 3, self._twist(self.z, self.x), self._twist(self.z, self.y)
        xx, yy, zz = self.dxx - mean, self.dyy - mean, self.dzz - mean
        # Viète's solution of the characteristic cubic.
        square = (xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3
        size = np.sqrt(square)
        determinant = xx * (yy * zz - yz * yz) + xy * (2 * xz * yz - xy * zz) - yy * xz * xz
        skew = (determinant / (4 * square * size + np.float32(1e-30))).clip(-0.5, 0.5)
        above, below = (size * _trisect(np.sqrt(half)) for half in (0.5 + skew, 0.5 - skew))
        return 2 * (mean + above), 2 * (mean - below)

    @cached_property
    def orientation(self) -> Array:
        """Which of the equal bins of half a turn the gradient points into."""
        dx, dy = np.where(self.dy < 0, -self.dx, self.dx), np.abs(self.dy)
        angles = np.arange(1, _N_ORIENTATIONS) * np.pi / _N_ORIENTATIONS
        bins = np.zeros(dx.shape, np.uint8)
        for cotangent in (1 / np.tan(angles)).round(4).astype(np.float32):
            bins += dx < cotangent * dy
        return bins


def _trisect(values: Array) -> Array:
    total = values * _TRISECTION[0]
    for coefficient in _TRISECTION[1:-1]:
        total += coefficient
        total *= values
    return total + _TRISECTION[-1]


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
    "hessian_high": lambda level: _signed_root(level.eigenvalues[0]),
    "hessian_low": lambda level: _signed_root(level.eigenvalues[1]),
    **{f"hog_{number}": partial(_orientation_bin, number) for number in range(_N_ORIENTATIONS)},
}
VOLUME_FILTERS: dict[str, Callable[[Level], Array]] = {
    **FILTERS,
    "dz": lambda level: level.dz,
    "edge_z": lambda level: np.sqrt(np.abs(level.dz)),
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

    def __init__(self, channels: Array, margins: Sizes, ratios: tuple[float, ...]) -> None:
        self._channels, self._margins, self._ratios = channels, margins, ratios
        self._levels: dict[str, Level] = {}

    def level(self, plane: str, scale: int) -> Level:
        if plane not in self._levels:
            values = self._channels[int(plane)] if plane.isdigit() else getattr(self, plane)
            self._levels[plane] = Level(values, self._margins, self._ratios)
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
