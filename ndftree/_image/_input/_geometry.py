"""Where a file's pixels lie: its axes, their spacing and unit, and the affine.

Each reader in `io` makes one `Geometry`, and the image that it returns carries it as `geometry`.
Masks are checked against it, results are written with it, and objects are measured by it.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..._utils._sequences import name_of
from ..._utils._typing import Array
from ..._utils._windows import Sizes
from ._spacing import METRES

ORDER, SPACE = "TZYXC", "ZYX"
# An axis without a name, and one of a single entry whose meaning does not matter.
UNNAMED, IDLE = "?", "-"

_PREFIXES = {
    ("p", "pico"): 1e-12,
    ("n", "nano"): 1e-9,
    ("u", "µ", "\\u00b5", "micro"): 1e-6,
    ("m", "milli"): 1e-3,
    ("c", "centi"): 1e-2,
    ("d", "deci"): 1e-1,
    ("",): 1.0,
    ("k", "kilo"): 1e3,
}
_METRES_BY_NAME = {
    (prefix + ending).casefold(): metres
    for prefixes, metres in _PREFIXES.items()
    for prefix in prefixes
    for ending in ("m", "meter", "metre")
} | {"å": 1e-10, "angstrom": 1e-10, "micron": 1e-6, "in": 0.0254, "inch": 0.0254}
_METRES_BY_NAME |= {"ft": 0.3048, "foot": 0.3048}
_SYMBOLS = {metres: symbol for symbol, metres in METRES.items()}
# In pixels, and as a share of the spacing.
_MOST_SHIFT, _MOST_STRETCH = 0.5, 0.01


def metres_in(unit: Any) -> float | None:
    """Return the length of a unit, under any of the names that files give it."""
    return _METRES_BY_NAME.get(str(unit).strip().casefold().removesuffix("s"))


@dataclass(frozen=True, eq=False)
class Geometry:
    """All that a file says of its grid. By default it says nothing."""

    # For each axis of the stored array: a letter of ORDER, UNNAMED or IDLE.
    axes: str = "YX"
    # The distance between pixels, along those of Z, Y and X for which it is known.
    steps: Mapping[str, float] = field(default_factory=dict)
    # One of METRES, or "" if it is unknown.
    unit: str = ""
    # It takes a pixel's (z, y, x, 1) to that order in space, if the file gives a place.
    affine: Array | None = None
    # Whether the affine has decided which axis is which, as it does for a scan of a body.
    is_oriented: bool = False
    # The axes that are stored back to front.
    flipped: str = ""

    @classmethod
    def of(
        cls,
        axes: str,
        sizes: Mapping[str, tuple[Any, Any]],
        origins: Mapping[str, float] | None = None,
    ) -> Self:
        """Bring a number and a unit's name for each axis to one unit, that of X if possible.

        `origins` has the first pixel's place, in each axis's own unit.
        """
        steps = {axis: float(sizes[axis][0] or 0) for axis in SPACE[::-1] if axis in sizes}
        steps = {axis: step for axis, step in steps.items() if 0 < step < math.inf}
        lengths = {axis: metres for axis in steps if (metres := metres_in(sizes[axis][1]))}
        unit, factors = "", dict[str, float]()
        if lengths:
            unit = next((_SYMBOLS[n] for n in lengths.values() if n in _SYMBOLS), "")
            unit = unit or ("nm" if min(lengths.values()) < METRES["nm"] else "m")
            factors = {axis: metres / METRES[unit] for axis, metres in lengths.items()}
            # Beside axes with a unit, a bare number shares it, but a bare 1 only fills a field.
            bare = [axis for axis in steps if not sizes[axis][1] and steps[axis] != 1]
            factors |= dict.fromkeys(bare, next(iter(factors.values())))
            steps = {axis: float(f"{steps[axis] * n:.12g}") for axis, n in factors.items()}
        if origins is None:
            return cls(axes, steps, unit)
        affine = np.diag([*(steps.get(axis, 1.0) for axis in SPACE), 1.0])
        affine[:3, 3] = [origins.get(axis, 0) * factors.get(axis, 1) for axis in SPACE]
        return cls(axes, steps, unit, affine)

    @property
    def is_turned(self) -> bool:
        """Whether the affine reorders or reverses the stored voxels."""
        is_reordered = not "XYZ".startswith(self.stored_space)
        return self.is_oriented and (is_reordered or bool(self.flipped))

    @property
    def stored_space(self) -> str:
        """The axes of space, in their stored order."""
        return "".join(axis for axis in self.axes if axis in SPACE)

    def with_axes(self, axes: str) -> Self:
        """Rename the stored axes. Where axes of space swap names, each keeps its own spacing."""
        pairs = zip(axes, self.axes, strict=True)
        former = {new: old for new, old in pairs if new in SPACE and old in SPACE}
        if former.keys() != set(former.values()):
            return replace(self, axes=axes)
        sources = {axis: former.get(axis, axis) for axis in SPACE}
        steps = {new: self.steps[old] for new, old in sources.items() if old in self.steps}
        order = [*map(SPACE.index, sources.values()), 3]
        affine = None if self.affine is None else self.affine[np.ix_(order, order)]
        return replace(self, axes=axes, steps=steps, affine=affine)

    def spacing(self, ndim: int) -> tuple[float, ...] | None:
        space = SPACE[-ndim:]
        return tuple(self.steps[axis] for axis in space) if set(space) <= set(self.steps) else None

    def pixel_size(self, ndim: int) -> float:
        """Return a pixel's area or a voxel's volume, which a shear makes smaller."""
        size = math.prod(self.steps[axis] for axis in SPACE[-ndim:])
        if self.affine is None:
            return size
        sides = self.affine[:3, 3 - ndim : 3]
        directions = sides / np.linalg.norm(sides, axis=0)
        return size * math.sqrt(np.linalg.det(directions.T @ directions))

    def locate(self, places: Array) -> Array:
        """Return where some pixels lie in space. `places` has a row for each axis."""
        ndim = len(places)
        if self.affine is None:
            return (places.T * (self.spacing(ndim) or 1)).T
        return (self.affine[:3, 3 - ndim : 3] @ places + self.affine[:3, 3:])[-ndim:]

    def describe_steps(self) -> str:
        sizes = (f"{self.steps[axis]:.4g}" for axis in SPACE if axis in self.steps)
        return f"{' x '.join(sizes)} {self.unit}".strip()


def lay_masks(images: Sequence[Any], masks: Sequence[Any]) -> Sequence[Any]:
    """Give masks from files that name no axes those of their images, and check their places."""
    if not (isinstance(images, list | tuple) and isinstance(masks, list | tuple)):
        return masks  # other sequences would load every image
    laid = list(masks)
    for index, (image, mask) in enumerate(zip(images, masks, strict=False)):
        if hasattr(mask, "laid_on"):
            laid[index] = mask.laid_on(image)
            if getattr(image, "shape", ())[: mask.ndim] == laid[index].shape:
                names = f"{name_of(images, index, 'Image')} and {name_of(masks, index, 'mask')}"
                check_same_place(image, laid[index], names)
    return masks if all(map(operator.is_, laid, masks)) else laid


def check_same_place(image: Any, mask: Any, names: str) -> None:
    """Refuse a mask whose file puts it elsewhere than its image. Their shapes must agree."""
    first, second = getattr(image, "geometry", None), getattr(mask, "geometry", None)
    if first is None or second is None:
        return
    if first.is_oriented != second.is_oriented and (first.is_turned or second.is_turned):
        raise ValueError(
            f"Of {names}, only one says how it is turned. Save the mask as NIfTI, with its "
            "scan's affine."
        )
    shape = (1, *image.shape[: getattr(image, "spatial_ndim", 2)])[-3:]
    # Some programs copy a scan's numbers to its mask, and put their own unit beside them.
    factors = [1.0]
    if first.unit and second.unit:
        factors.append(METRES[second.unit] / METRES[first.unit])
    have_places = first.affine is not None and second.affine is not None
    if have_places and first.is_oriented == second.is_oriented:
        shift = min(_measure_shift(first.affine, second.affine, n, shape) for n in factors)
        if shift > _MOST_SHIFT:
            raise ValueError(
                f"{names} lie up to {shift:.3g} pixels apart in space. Save the mask with its "
                "image's affine, or its scale and translation."
            )
    elif not any(_have_same_steps(first, second, factor) for factor in factors):
        raise ValueError(
            f"{names} have the spacings {first.describe_steps()} and {second.describe_steps()}. "
            "Save the mask with its image's spacing, or with none."
        )


def _measure_shift(first: Array, second: Array, factor: float, shape: Sizes) -> float:
    """Return the most pixels by which two affines part, at the corners of an image."""
    corners = np.indices((2, 2, 2)).reshape(3, -1) * (np.array(shape) - 1)[:, None]
    gaps = (factor * second - first)[:3] @ np.vstack([corners, np.ones(8)])
    return float(np.abs(np.linalg.solve(first[:3, :3], gaps)).max())


def _have_same_steps(image: Geometry, mask: Geometry, factor: float) -> bool:
    """Whether the spacings agree. A mask's 1 agrees with any, since it may only fill a field."""
    return all(
        step == 1 or math.isclose(factor * step, image.steps[axis], rel_tol=_MOST_STRETCH)
        for axis, step in mask.steps.items()
        if axis in image.steps
    )
