"""Makes up rows for a teacher to label. A *blend* is a row with some columns of a neighbour."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from .._core._source import DenseSource, FeatureSource
from .._input import Encoder
from .._utils._threads import map_in_threads, single_threaded_blas
from .._utils._typing import Array
from ._context import Context

_MOST_CELLS = 2**26
_CELLS_PER_BLOCK = 2**21
_FEWEST_ROWS_TO_BLEND = 10_000
_BLENDS_PER_ROW = 30
_N_NEIGHBOURS = 12
_MOST_ROWS_PER_SEARCH, _MOST_WORK_PER_SEARCH = 16_384, 2**34


@dataclass(frozen=True)
class Blends:
    """Some real rows, and then blends of them. It serves any encoder of the same columns."""

    # The real row that each row began as.
    origins: Array
    # For each blend: its neighbour among the real rows here, and the columns taken from that.
    neighbours: Array
    is_swapped: Array

    @property
    def n_real(self) -> int:
        return len(self.origins) - len(self.neighbours)

    def of(self, real: FeatureSource, encoder: Encoder) -> FeatureSource:
        """Return the rows' features, given those of all the real rows."""
        if not len(self.neighbours):
            return real
        n_real, every = self.n_real, np.arange(real.n_features)
        values = np.empty((len(self.origins), real.n_features), np.float32)
        for rows in row_blocks(n_real, real.n_features):
            values[rows] = real.read(every, self.origins[rows])
        for rows in row_blocks(len(self.neighbours), real.n_features):
            # A column's features come from one parent, so a blend holds only values that can occur.
            is_swapped = self.is_swapped[rows][:, encoder.feature_columns]
            parents = values[self.neighbours[rows]], values[rows % n_real]
            values[n_real + rows] = np.where(is_swapped, *parents)
        source = DenseSource(values, real.has_missing)
        source.varying_features()
        return source


def row_blocks(n_rows: int, n_features: int) -> list[Array]:
    step = max(_CELLS_PER_BLOCK // max(n_features, 64), 1)
    return np.split(np.arange(n_rows), range(step, n_rows, step))


def draw_blends(
    real: FeatureSource,
    encoder: Encoder,
    n_blends: int,
    width: int,
    ctx: Context,
    n_searched: int = _MOST_ROWS_PER_SEARCH,
) -> Blends:
    """Draw at most so many real rows, and so many blends. A table that is too wide gets none.

    A row's neighbours are the nearest among about `n_searched` rows.
    """
    room, n_columns = _MOST_CELLS // max(real.n_features, width), len(encoder.kinds)
    if room < min(_FEWEST_ROWS_TO_BLEND, _BLENDS_PER_ROW * real.n_samples):
        return Blends(np.arange(real.n_samples), *np.empty((2, 0), np.intp))
    parents = ctx.rng.permutation(real.n_samples)[: min(room, n_blends)]
    n_blends = min(n_blends, room, _BLENDS_PER_ROW * len(parents))
    values = real.read(np.arange(real.n_features), parents)
    near = _find_neighbours(values, n_searched, ctx.n_threads)
    firsts = np.arange(n_blends) % len(parents)
    neighbours = near[firsts, ctx.rng.integers(near.shape[1], size=n_blends)]
    draws = ctx.rng.random((n_blends, n_columns), np.float32)
    is_swapped = draws < ctx.rng.random((n_blends, 1), np.float32)
    origins = np.concatenate([parents, parents[firsts]])
    return Blends(origins, neighbours, is_swapped)


def _find_neighbours(values: Array, n_searched: int, n_threads: int) -> Array:
    """Return each row's nearest rows within its part. The rows must be in random order."""
    if len(values) == 1:
        return np.zeros((1, 1), np.intp)
    affordable = max(int(np.sqrt(_MOST_WORK_PER_SEARCH / values.shape[1])), 64)
    most = min(n_searched, affordable)
    count = min(_N_NEIGHBOURS, len(values) - 1)

    def search(rows: Array) -> Array:
        with threadpool_limits(1, "openmp"):  # on several threads, ties may fall differently
            finder = NearestNeighbors(n_neighbors=count, algorithm="brute")
            return rows[finder.fit(np.nan_to_num(values[rows])).kneighbors(return_distance=False)]

    parts = np.array_split(np.arange(len(values)), -(-len(values) // most))
    with single_threaded_blas():
        return np.concatenate(list(map_in_threads(search, parts, n_threads)))
