"""Brings an image to the model's pixel size, and a result back to the image's own grid.

Both grids cover the same space. A new pixel is the mean of the old ones over its own extent, or
over one old pixel's if that is larger, which is linear interpolation. It depends on nothing else,
so any window can be resampled alone, to the same bits.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils._typing import Array
from ..._utils._windows import Sizes, Window


def _weigh(n_old: int, n_new: int, wanted: slice) -> Any:
    """Return a sparse matrix with a row for each wanted pixel, and a column for each old one."""
    step = n_old / n_new
    width = max(step, 1)
    starts = (np.arange(n_new)[wanted] + 0.5) * step - width / 2
    starts = starts.clip(0, n_old - width)[:, None]
    cells = np.floor(starts) + np.arange(math.ceil(width) + 1)
    overlaps = (np.minimum(cells + 1, starts + width) - np.maximum(cells, starts)) / width
    rows, taps = np.nonzero((overlaps > 1e-9) & (cells < n_old))
    entries = overlaps[rows, taps], (rows, cells[rows, taps].astype(np.intp))
    return sparse.csr_array(entries, (len(starts), n_old))


class Resampling:
    """The weights that give some pixels of a new grid, and the `source` pixels that they read."""

    def __init__(self, old_shape: Sizes, new_shape: Sizes, wanted: Sequence[slice]) -> None:
        matrices = list(map(_weigh, old_shape, new_shape, wanted))
        spans = [(int(matrix.indices.min()), int(matrix.indices.max()) + 1) for matrix in matrices]
        self.source = Window(*zip(*spans, strict=True))
        pairs = zip(matrices, self.source.slices, strict=True)
        self._matrices = [matrix[:, span] for matrix, span in pairs]

    def apply(self, values: Array) -> Array:
        """Resample the pixels of `source`, which may have a further axis of channels."""
        dtype = np.result_type(values.dtype, np.float32)
        for axis, matrix in enumerate(self._matrices):
            lines = np.moveaxis(values, axis, 0)
            resampled = matrix.astype(dtype) @ lines.reshape(len(lines), -1)
            values = np.moveaxis(resampled.reshape(-1, *lines.shape[1:]), 0, axis)
        return values


class ResampledImage:
    """An image on another grid, which is computed when it is sliced."""

    def __init__(
        self, read: Callable[[Window], Array], old_shape: Sizes, shape: Sizes, dtype: Any
    ) -> None:
        """`read` returns a window of the image with a last axis of channels, as `shape` has."""
        self._read, self._old_shape = read, old_shape
        self.shape, self.ndim, self.dtype = shape, len(shape), dtype

    def __getitem__(self, spans: tuple[slice, ...]) -> Array:
        resampling = Resampling(self._old_shape, self.shape[:-1], spans)
        values = resampling.apply(self._read(resampling.source))
        return (values if self.dtype.kind == "f" else np.rint(values)).astype(self.dtype)


class ResampledMask:
    """A mask on another grid, where each pixel takes the label at its centre."""

    def __init__(self, mask: Array, shape: Sizes) -> None:
        self._mask, self.shape, self.ndim, self.dtype = mask, shape, len(shape), mask.dtype

    def __getitem__(self, spans: tuple[slice, ...]) -> Array:
        places = [
            (2 * np.arange(n_new)[span] + 1) * n_old // (2 * n_new)
            for n_old, n_new, span in zip(self._mask.shape, self.shape, spans, strict=True)
        ]
        block = np.asarray(self._mask[tuple(slice(line[0], line[-1] + 1) for line in places)])
        return block[np.ix_(*(line - line[0] for line in places))]
