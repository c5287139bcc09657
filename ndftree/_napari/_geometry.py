"""Where a layer's pixels lie in the viewer's world, and how large they are.

`axes` picks a layer's last axes, to leave out one of channels or of time, and `level` one of a
multiscale layer's grids. napari's `data_to_world` and `corner_pixels` ignore that the world may
have other units than the layer.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from napari.layers import Labels, Layer
from scipy import ndimage

from .._utils._typing import Array
from ._regions import Region

TRANSFORM_EVENTS = ("scale", "translate", "rotate", "shear", "affine", "units")
_ALL = slice(None)


def _grid(layer: Layer, level: int) -> tuple[Array, Array]:
    """Return the size of a level's pixels, and the first one's centre, in the finest pixels."""
    factors = layer.downsample_factors[level]
    return factors, (factors - 1) / 2


def transform_of(layer: Layer, axes: slice = _ALL, level: int = 0) -> dict[str, Any]:
    factors, first = _grid(layer, level)
    shear = np.eye(layer.ndim)
    if np.ndim(layer.shear) == 2:
        shear = layer.shear
    else:
        shear[np.triu_indices(layer.ndim, 1)] = layer.shear
    return {
        "scale": (layer.scale * factors)[axes],
        "translate": (layer.translate + layer.rotate @ shear @ (layer.scale * first))[axes],
        "rotate": layer.rotate[axes, axes],
        "shear": shear[axes, axes],
        "affine": layer.affine.affine_matrix[axes, axes],
        "units": layer.units[axes],
    }


def set_transform(layer: Layer, transform: dict[str, Any]) -> None:
    present = transform_of(layer)
    for name, value in transform.items():
        if not np.array_equal(present[name], value):  # each change redraws the layer
            setattr(layer, name, value)


def placement(layer: Layer, units: Sequence[Any] | None = None, level: int = 0) -> Array:
    """Return the affine matrix from a pixel's index to the world, in `units` where they fit."""
    factors, first = _grid(layer, level)
    origin = np.array(layer.data_to_world(first))
    steps = np.array([layer.data_to_world(first + step) for step in np.diag(factors)]) - origin
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1] = np.column_stack([steps.T, origin])
    units = units or ()
    for axis in range(-min(layer.ndim, len(units)), 0):
        if layer.units[axis].is_compatible_with(units[axis]):
            matrix[axis - 1] *= (1 * layer.units[axis]).to(units[axis]).magnitude
    return matrix


def _apply(matrix: Array, points: Array) -> Array:
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]


def _bounds_after(matrix: Array, bounds: Array) -> Array:
    corners = _apply(matrix, np.array(list(product(*bounds.T))))
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def footprint(layer: Layer, units: Sequence[Any] | None) -> Array:
    """Return the least and the greatest coordinates that the layer covers."""
    shape = layer.level_shapes[0]
    return _bounds_after(placement(layer, units), np.array([0 * shape, shape]) - 0.5)


def pixel_size(layer: Layer, axes: slice, level: int) -> tuple[tuple[float, ...] | None, str]:
    """Return the spacing and its unit. A plain layer at napari's default scale states neither."""
    unit, name = layer.units[-1], ""
    if unit.is_compatible_with("m"):
        name = f"{unit:~}" if f"{unit:~}" in ("nm", "mm", "m") else "µm"
        unit = (1 * unit).to(name).units
    # It is measured in the world, since some readers put the scale into the affine.
    steps = placement(layer, [unit] * layer.ndim, level)[:-1, :-1][axes, axes]
    sizes = tuple(float(f"{size:.6g}") for size in np.linalg.norm(steps, axis=0))
    if not name and set(sizes) == {1} and not layer.multiscale:
        return None, ""
    return sizes, name


def region_in_view(layer: Layer, viewer: Any, level: int) -> Region:
    """Return the pixels on the screen, or the nearest ones if the layer is off it."""
    dims, camera = viewer.dims, viewer.scene.camera
    seen = np.array([dims.point] * 2, float)
    if dims.ndisplay == 2:
        half = np.divide(viewer.canvas.size, 2 * camera.zoom)
        seen[:, dims.displayed] = camera.center[-2:] + np.array([-half, half])
    to_pixels = np.linalg.inv(placement(layer, dims.units, level))
    bounds = np.rint(_bounds_after(to_pixels, seen[:, -layer.ndim :]))
    shape = layer.level_shapes[level]
    if dims.ndisplay == 3:
        shown = [axis - dims.ndim for axis in dims.displayed if dims.ndim - axis <= layer.ndim]
        bounds[:, shown] = np.array([0 * shape, shape])[:, shown]
    first, last = bounds.clip(0, shape - 1).astype(int)
    return tuple(map(slice, first.tolist(), (last + 1).tolist()))


def redraw_on_grid(
    strokes: Labels, image: Layer, axes: slice, level: int, units: Sequence[Any] | None
) -> Array | None:
    """Return the labels that lie over the image's pixels, or None if they match them by index."""
    shape = tuple(image.level_shapes[level][axes])
    if strokes.multiscale or strokes.ndim != len(shape):
        return None
    to_world = placement(image, units, level)[axes, axes]
    to_strokes = np.linalg.solve(placement(strokes, units), to_world)
    if np.allclose(to_strokes, np.eye(len(to_strokes)), atol=1e-6):
        return None
    if _is_unplaced_mask(strokes, footprint(image, units)[:, axes], shape):
        return None
    labels = np.asarray(strokes.data)
    if not labels.any():
        return None
    redrawn = ndimage.affine_transform(
        labels, to_strokes, output_shape=shape, order=0, mode="grid-constant"
    )
    if not redrawn.any():
        raise ValueError(f"None of the strokes of {strokes.name!r} lies on {image.name!r}.")
    return redrawn


def _is_unplaced_mask(strokes: Labels, image_bounds: Array, shape: tuple[int, ...]) -> bool:
    """Recognise a mask loaded without its image's scale: it lies beside it, and is unpainted."""
    was_painted = getattr(strokes, "_undo_history", True)  # napari has no public record of this
    has_transform = not np.array_equal(placement(strokes), np.eye(strokes.ndim + 1))
    if was_painted or has_transform or strokes.data.shape != shape:
        return False
    return not np.allclose(footprint(strokes, None), image_bounds, rtol=0, atol=1)
