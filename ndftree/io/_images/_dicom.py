"""The planes in DICOM files, and their values in the modality's unit, such as Hounsfield's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..._image._input._geometry import Geometry
from ..._utils._typing import Array
from .._errors import FileError, import_extra
from ._raster import Header, Raster

SUFFIXES = (".dcm", ".dicom", ".ima")
_MARK, _MARK_AT = b"DICM", 128
# Where a file of many frames keeps what another has at its top level.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
}


def is_dicom(path: Path) -> bool:
    """Whether a file has DICOM's mark, whatever its name. A slide that is a TIFF too is not."""
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(_MARK_AT + len(_MARK))
    return start[_MARK_AT:] == _MARK and path.suffix.lower() not in (".tif", ".tiff")


@dataclass(frozen=True, eq=False)
class Plane:
    path: Path
    frame: int
    # The file's dataset, without its pixels.
    header: Any

    def get(self, keyword: str) -> Any:
        """Return an attribute of this frame, or None."""
        of_frame = self.header.get("PerFrameFunctionalGroupsSequence", [])[
            self.frame : self.frame + 1
        ]
        for groups in (*of_frame, *self.header.get("SharedFunctionalGroupsSequence", [])):
            for group in groups.get(_GROUPS[keyword], []):
                if keyword in group:
                    return group.get(keyword)
        return self.header.get(keyword)

    @property
    def rescaling(self) -> tuple[float, float]:
        return float(self.get("RescaleSlope") or 1), float(self.get("RescaleIntercept") or 0)

    def decode(self) -> Array:
        pixels = import_extra("pydicom", self.path).pixels
        values = pixels.pixel_array(self.path, index=self.frame)
        if self.header.PhotometricInterpretation == "PALETTE COLOR":
            return pixels.apply_color_lut(values, self.header)
        if self.header.PhotometricInterpretation == "MONOCHROME1":  # its lowest value is white
            is_signed = values.dtype.kind == "i"
            values = ~values if is_signed else 2**self.header.BitsStored - 1 - values
        slope, intercept = self.rescaling
        if (slope, intercept) == (1, 0):
            return values
        return (values * slope + intercept).astype(np.float32)


def read_planes(path: Path, limit: int) -> list[Plane]:
    """Return a file's planes, of which a report or an index has none."""
    header = import_extra("pydicom", path).dcmread(path, stop_before_pixels=True)
    if "Rows" not in header or header.get("Modality") in ("SEG", "RTDOSE"):
        return []
    Header(header.Rows, header.Columns).check_size(path, limit)
    if "MOSAIC" in header.get("ImageType", ()):
        raise FileError(f"{path} is a mosaic of slices: convert it to NIfTI, as dcm2niix does.")
    return [Plane(path, frame, header) for frame in range(int(header.get("NumberOfFrames") or 1))]


def read_dicom(path: Path, limit: int) -> Raster:
    """Read a flat image, with its rows and columns as they are stored."""
    planes = read_planes(path, limit)
    if len(planes) != 1:
        advice = " A volume needs spatial_ndim=3 (in Python, read_volume)." if planes else ""
        raise FileError(f"{path} holds {len(planes)} images, not one.{advice}")
    (plane,) = planes
    steps = plane.get("PixelSpacing") or plane.header.get("ImagerPixelSpacing") or ()
    sizes = {axis: (step, "mm") for axis, step in zip("YX", steps, strict=False)}
    return Raster(plane.decode(), geometry=Geometry.of("YX", sizes))
