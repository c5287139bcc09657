"""The distances between pixels, and the steps and tiles that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._utils._parameters import Allowed, number
from ..._utils._typing import Array
from ..._utils._windows import Sizes

METRES = {"Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "inch": 0.0254}
MAX_RATIO = 10**6
_TOLERANCE = 0.1
# Beyond this factor a unit or a size is more likely wrong, and no detail would be left.
_MOST_ZOOM = 16
_LEAST_SIDES = {2: 64, 3: 4}
_MOST_TILE_RATIO = 32


def _is_spacing(value: Any) -> bool:
    sizes = value.tolist() if isinstance(value, np.ndarray) else value
    are_numbers = isinstance(sizes, list | tuple) and sizes and all(map(number(0).accepts, sizes))
    return bool(are_numbers and 0 < max(sizes) <= MAX_RATIO * min(sizes))


SPACING = Allowed("a positive number for each axis, within a factor of a million", _is_spacing)


@dataclass(frozen=True)
class Spacing:
    """A pixel's sizes. Lengths such as a radius are counted in pixels of the finest axis."""

    sizes: tuple[float, ...]
    # One of METRES, or "" if it is unknown.
    unit: str = ""
    # Whether these are the pixels' real sizes, so that an image of other sizes is resampled.
    is_known: bool = False
    # Whether the first of three sizes is only a guess, since the file gives none.
    lacks_depth: bool = False
    # The side of a square or cube with the pixels of the first training image, or 0.
    image_side: float = 0.0

    @classmethod
    def stated_by(cls, image: Any) -> "Spacing | None":
        """Return the spacing that an image's file states, perhaps only within its slices."""
        sizes: Any = getattr(image, "spacing", None)
        unit = getattr(image, "unit", "")
        if _is_spacing(sizes):
            return cls(tuple(map(float, sizes)), unit if unit in tuple(METRES) else "", True)
        if getattr(image, "spatial_ndim", 2) == 3 and hasattr(image, "geometry"):
            in_plane = image.geometry.spacing(2)
            if _is_spacing(in_plane) and image.geometry.unit:
                return cls((min(in_plane), *in_plane), image.geometry.unit, True, True)
        return None

    def __str__(self) -> str:
        sizes = [f"{size:.4g}" for size in self.sizes]
        if self.lacks_depth:
            sizes[0] = "?"
        return f"{' x '.join(sizes)} {self.unit}".strip()

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @cached_property
    def ratios(self) -> tuple[float, ...]:
        """The sizes over the finest. They are rounded, so that any unit gives the same model."""
        return tuple(round(size / min(self.sizes), 2) for size in self.sizes)

    def steps(self, step: int) -> Sizes:
        """Shorten a step along each thick axis, by a power of two."""
        return tuple(max(step >> round(ratio).bit_length() - 1, 1) for ratio in self.ratios)

    def sides(self, n_pixels: float) -> Sizes:
        """The sides of a tile of so many pixels that is about a square or a cube in space."""
        ratios = [min(ratio, _MOST_TILE_RATIO) for ratio in self.ratios]
        side = (n_pixels * math.prod(ratios)) ** (1 / self.ndim) + 1e-9
        return tuple(max(int(side / ratio), _LEAST_SIDES[self.ndim]) for ratio in ratios)

    def fit_shape(self, shape: Sizes, stated: "Spacing", name: str) -> Sizes:
        """Return the shape that an image of another spacing has at this one."""
        if not self.is_known:
            return shape
        zooms = self._zooms_from(stated, shape)
        if self.lacks_depth or stated.lacks_depth:
            zooms[0] = 1
        if max(zooms.max(), 1 / zooms.min()) > _MOST_ZOOM:
            raise ValueError(
                f"{name} has a spacing of {stated}, but the model's is {self}. That is over "
                f"{_MOST_ZOOM} times as fine or as coarse: check the sizes and their units."
            )
        zooms[np.abs(np.log(zooms)) <= math.log1p(_TOLERANCE)] = 1
        return tuple(max(round(n * zoom), 1) for n, zoom in zip(shape, zooms.tolist(), strict=True))

    def _zooms_from(self, other: "Spacing", shape: Sizes) -> Array:
        zooms = np.divide(other.sizes, self.sizes)
        if self.unit and other.unit:
            return zooms * METRES[other.unit] / METRES[self.unit]
        # Scanners leave out "mm". Beside any other unit, 3 x 1 x 1 gives only the proportions.
        bare = other if self.unit else self
        if (self.unit or other.unit) not in ("", "mm") and min(bare.sizes) == 1:
            return zooms / zooms[-1]
        # The missing unit may be a thousand times the other.
        zooms /= 1000.0 ** round(math.log(zooms[-1], 1000))
        if self.image_side and min(self.sizes) == 1 < max(self.sizes):
            # Sizes or proportions? The reading that keeps the image like the training ones wins.
            readings = zooms, zooms / zooms[-1]
            misfits = [abs(math.log(_side(shape * each) / self.image_side)) for each in readings]
            return readings[int(np.argmin(misfits))]
        return zooms


def _side(shape: Any) -> float:
    return float(np.prod(shape, dtype=float) ** (1 / len(shape)))


def choose_spacing(given: Sequence[float] | None, image: Any, ndim: int) -> Spacing:
    """Return the model's spacing, from its parameter and its first image."""
    stated = Spacing.stated_by(image)
    if stated and stated.ndim != ndim:
        stated = None
    if given is None:
        return stated or Spacing((1.0,) * ndim)
    if len(given) != ndim:
        raise ValueError(
            f"spacing has {len(given)} numbers, but spatial_ndim is {ndim}. Each axis of space "
            "needs one."
        )
    spacing = Spacing(tuple(map(float, given)))
    if stated is None:
        return replace(spacing, is_known=True, image_side=_side(np.shape(image)[:ndim]))
    if stated.lacks_depth:
        factor = stated.sizes[-1] / spacing.sizes[-1]
        return Spacing(tuple(factor * size for size in spacing.sizes), stated.unit, True)
    if np.allclose(stated.ratios, spacing.ratios, rtol=_TOLERANCE):
        return stated
    # A user who overrules the files would not have new images resampled by what those say.
    return spacing
