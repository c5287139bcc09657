"""Finds and tabulates the objects of one file, for `predict --objects`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._image import labeller_of, pixel_model_of
from ..._image._input._geometry import Geometry
from ..._image._objects._borders import CORE
from ..._image._objects._finding import find_objects
from ..._utils._typing import Array
from ...io._images._class_names import class_names
from ...metrics import measure_objects

Row = dict[str, Any]


@dataclass
class Census:
    """The objects of a file, which is taken frame by frame."""

    model: Any
    # The class that is wanted. None is all but the background.
    label: int | None
    n_frames: int = 1
    # For each frame, the columns of its objects.
    tables: list[dict[str, Array]] = field(default_factory=list)
    # A row for each frame and class, even one without objects.
    totals: list[Row] = field(default_factory=list)

    def add_frame(self, image: Any, chances: Any, out: Any) -> None:
        """Number a frame's objects in `out`, given its probabilities, and measure them."""
        model, n_threads = pixel_model_of(self.model), labeller_of(self.model).n_threads
        labels = find_objects(model, image, chances, self.label, out, n_threads)
        names, background = self._name_classes()
        frame = {"frame": len(self.tables)} if self.n_frames > 1 else {}
        geometry, unit = _choose_geometry(image, self.model)
        measures = _measure(out, image, geometry)
        table = {
            **{name: np.full(len(labels), value) for name, value in frame.items()},
            "class": np.array([names[label] for label in labels.tolist()], object),
            "object": np.arange(len(labels)) - np.searchsorted(labels, labels) + 1,
            "number": measures.pop("object"),
            **measures,
            "unit": np.full(len(labels), unit, object),
        }
        self.tables.append(table)
        for label, name in names.items():
            totals = _add_up(table, labels == label, out.shape)
            self.totals.append(
                {**frame, "class": name, **totals, "unit": unit, "background": background}
            )

    def _name_classes(self) -> tuple[dict[Any, str], str | None]:
        """Return the names of the classes that are counted, and of one taken as the background."""
        model, names = pixel_model_of(self.model), class_names(self.model)
        if model.has_instances:
            return {CORE: "object"}, None
        if self.label is not None:
            return {self.label: names[self.label]}, None
        background = names.pop(self.model.background_, None)
        return names, background

    @property
    def dtype(self) -> Any:
        """The type for the objects' numbers: 16 bits if they do, since every viewer opens those."""
        most = max(len(table["number"]) for table in self.tables)
        return np.dtype(np.uint16 if most < 2**16 else np.int32)


def _choose_geometry(image: Any, model: Any) -> tuple[Geometry, str]:
    """Return the file's geometry and unit, or the model's spacing if the file states none."""
    if getattr(image, "spacing", None):
        return image.geometry, image.unit
    axes = "ZYX"[-len(model.spacing_) :]
    geometry = Geometry(axes, dict(zip(axes, model.spacing_, strict=True)))
    return geometry, "pixel" if set(model.spacing_) == {1} else ""


def _size_columns(ndim: int) -> tuple[str, str]:
    return ("pixels", "area") if ndim == 2 else ("voxels", "volume")


def _measure(objects: Any, image: Any, geometry: Geometry) -> dict[str, Array]:
    """Measure objects in the file's own coordinates, which may be shifted, turned or sheared."""
    ndim = objects.ndim
    spacing = geometry.spacing(ndim)
    columns = measure_objects(objects, image, spacing=spacing)
    count, size = _size_columns(ndim)
    columns[size] = columns[count] * geometry.pixel_size(ndim)
    titles = [f"centroid_{axis}" for axis in "zyx"[-ndim:]]
    places = np.transpose([columns[title] for title in titles]) / spacing
    return columns | dict(zip(titles, geometry.locate(places.T), strict=True))


def _add_up(table: dict[str, Array], rows: Array, shape: tuple[int, ...]) -> Row:
    count, size = _size_columns(len(shape))
    sizes = table[size][rows]
    return {
        "count": len(sizes),
        "count_at_edge": int(table["touches_edge"][rows].sum()),
        f"total_{size}": float(sizes.sum()),
        f"median_{size}": float(np.median(sizes)) if len(sizes) else None,
        "share_covered": float(table[count][rows].sum() / np.prod(shape, dtype=float)),
    }
