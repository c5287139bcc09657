"""A NumPy array that knows the pixel size of its file."""

from typing import Any

import numpy as np

from .._image._input._geometry import Geometry
from .._utils._typing import Array


class LocatedImage(np.ndarray[Any, Any]):
    """An image whose `spacing` and `unit` outlast arithmetic and changes of type or channels.

    An array with other rows or columns has none, since it may have been scaled or turned.
    """

    _geometry: Geometry | None = None
    _grid: tuple[int, ...] = ()

    @property
    def geometry(self) -> Geometry | None:
        return self._geometry if self.shape[:2] == self._grid else None

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.geometry.spacing(2) if self.geometry else None

    @property
    def unit(self) -> str:
        return self.geometry.unit if self.geometry and self.spacing else ""

    def __array_finalize__(self, source: Any) -> None:
        if not isinstance(source, LocatedImage) or source.spacing is None:
            return
        # No shape would show that a square of oblong pixels was transposed.
        height, width = source.spacing
        if source.shape[0] != source.shape[1] or np.isclose(height, width, atol=0):
            self._geometry, self._grid = source._geometry, source._grid

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Return a sum or a maximum as a number, as a plain array does."""
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return locate, (np.asarray(self), self.geometry)


def locate(pixels: Array, geometry: Geometry | None) -> Array:
    """Return a view with this geometry, or the plain array if that gives no pixel size."""
    if geometry is None or geometry.spacing(2) is None:
        return pixels
    image = pixels.view(LocatedImage)
    image._geometry, image._grid = geometry, pixels.shape[:2]
    return image
