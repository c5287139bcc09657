"""A TIFF's pixel size and place, as GeoTIFF, OME, Aperio, ImageJ and the plain tags give them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from tifffile import RESUNIT

from ..._image._input._geometry import SPACE, Geometry
from ..._image._input._spacing import METRES

_PRINTERS_DOTS_PER_INCH = (72, 96, 150, 180, 240, 300, 350, 600, 1200)
# A plain tag may hold 72 dots per inch as 28 per centimetre. Other metadata are not so rounded.
_PLAIN_TOLERANCE, _CALIBRATED_TOLERANCE = 0.013, 2e-4
_OME_UNITS = {"inch": "in", "": "pixel"}

# GeoTIFF's codes.
_GEOGRAPHIC, _PIXEL_IS_POINT = 2, 2
_LINEAR_UNITS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937, 9036: 1000.0}
# A file may leave the unit to its projection's code. These are the UTM zones and web maps.
_METRIC_PROJECTIONS = {*range(32601, 32761), *range(25828, 25839), *range(26901, 26924), 3857}
_METRES_PER_DEGREE = 111_195


def read_notes(tiff: Any, page: Any) -> Mapping[str, Any]:
    """Return ImageJ's metadata, or the OME metadata of the pixels of this page's image."""
    if not tiff.is_ome:
        return tiff.imagej_metadata or {}
    try:
        images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
    except (SyntaxError, KeyError):  # the pixels may be whole, though the XML is not
        return {}
    every = [image["Pixels"] for image in (images if isinstance(images, list) else [images])]
    return next((pixels for pixels in every if pixels.get("SizeX") == page.imagewidth), {})


def read_geometry(tiff: Any, page: Any, axes: str) -> Geometry:
    if (on_map := _read_map(page, axes)) is not None:
        return on_map
    notes, tolerance = read_notes(tiff, page), _CALIBRATED_TOLERANCE
    if tiff.is_ome:
        sizes = {
            axis: (notes.get(f"PhysicalSize{axis}"), notes.get(f"PhysicalSize{axis}Unit", "µm"))
            for axis in SPACE
        }
        geometry = Geometry.of(axes, sizes)
    elif page.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*(\d+[.,]?\d*)", page.description)):
        geometry = Geometry.of(axes, dict.fromkeys("YX", (found[1].replace(",", "."), "µm")))
    elif notes.get("unit", "") not in ("", "pixel", "pixels"):
        geometry = _read_imagej(page, notes, axes)
    elif page.resolutionunit == RESUNIT.CENTIMETER:
        # Nothing says that a distance between slices would be in centimetres too.
        sizes = {axis: (step, "cm") for axis, step in _tagged_steps(page).items() if step != 1}
        geometry, tolerance = Geometry.of(axes, sizes), _PLAIN_TOLERANCE
    elif "spacing" in notes and page.resolutionunit != RESUNIT.INCH:
        geometry = _read_imagej(page, notes, axes)
    else:
        return Geometry(axes)
    return Geometry(axes) if _is_for_printing(geometry, tolerance) else geometry


def _is_for_printing(geometry: Geometry, tolerance: float) -> bool:
    """Whether it is a printer's dots per inch, which converters carry into any unit and format."""
    if not geometry.unit or "X" not in geometry.steps:
        return False
    dots = METRES["inch"] / (geometry.steps["X"] * METRES[geometry.unit])
    return any(math.isclose(dots, usual, rel_tol=tolerance) for usual in _PRINTERS_DOTS_PER_INCH)


def _tagged_steps(page: Any) -> dict[str, float]:
    steps = {}
    for axis in "YX":
        count, length = page.tags.valueof(f"{axis}Resolution", (1, 1))
        steps[axis] = count and length / count
    return steps


def _read_imagej(page: Any, notes: Mapping[str, Any], axes: str) -> Geometry:
    steps, unit = _tagged_steps(page), notes.get("unit")
    # Only for this spelling does ImageJ heed the tag's own unit.
    if unit == "um" and page.resolutionunit == RESUNIT.CENTIMETER:
        steps = {axis: step * METRES["cm"] / METRES["µm"] for axis, step in steps.items()}
    if "spacing" in notes or "slices" in notes:  # ImageJ leaves out a spacing of 1
        steps["Z"] = abs(notes.get("spacing", 1))
    sizes, origins = {}, {}
    for axis, step in steps.items():
        sizes[axis] = step, notes.get(f"{axis.lower()}unit", unit)
        if (origin := notes.get(f"{axis.lower()}origin")) is not None:
            origins[axis] = -origin * step
    return Geometry.of(axes, sizes, origins or None)


def _read_map(page: Any, axes: str) -> Geometry | None:
    """Read a GeoTIFF's affine in the map's coordinates, and its steps in metres on the ground."""
    keys = page.geotiff_tags or {}
    matrix, scale, ties = (
        page.tags.valueof(f"Model{name}Tag")
        for name in ("Transformation", "PixelScale", "Tiepoint")
    )
    affine = np.eye(4)
    if matrix is not None:
        affine[1:3, 1:] = np.reshape(matrix, (4, 4))[np.ix_([1, 0], [1, 0, 3])]
    elif scale is not None:
        column, row, _, x, y, _ = np.ravel(ties)[:6] if ties is not None else np.zeros(6)
        affine[1, 1:] = -scale[1], 0, y + row * scale[1]
        affine[2, 1:] = 0, scale[0], x - column * scale[0]
    if (matrix is None and scale is None) or not abs(np.linalg.det(affine)) > 0:
        return None
    if keys.get("GTRasterTypeGeoKey") != _PIXEL_IS_POINT:  # the place is that of a corner
        affine[:, 3] = affine @ (0, 0.5, 0.5, 1)

    sides, unit = affine[1:3, 1:3], "m"
    if keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC:
        latitude = affine[1] @ (0, (page.imagelength - 1) / 2, (page.imagewidth - 1) / 2, 1)
        sides = sides * _METRES_PER_DEGREE * np.array([[1], [math.cos(math.radians(latitude))]])
    elif keys.get("ProjLinearUnitsGeoKey") in _LINEAR_UNITS:
        sides = sides * _LINEAR_UNITS[keys["ProjLinearUnitsGeoKey"]]
    elif keys.get("ProjectedCSTypeGeoKey") not in _METRIC_PROJECTIONS:
        unit = ""
    height, width = np.linalg.norm(sides, axis=0)
    return replace(Geometry.of(axes, {"Y": (height, unit), "X": (width, unit)}), affine=affine)


def ome_metadata(geometry: Geometry) -> dict[str, Any]:
    """Return what `tifffile.imwrite` needs to state a spacing in an OME-TIFF."""
    metadata: dict[str, Any] = {}
    for axis, step in geometry.steps.items():
        metadata[f"PhysicalSize{axis}"] = step
        metadata[f"PhysicalSize{axis}Unit"] = _OME_UNITS.get(geometry.unit, geometry.unit)
    return metadata
