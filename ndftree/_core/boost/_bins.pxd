cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .._kernels cimport TILE, TILE_STRIDE, BinnedFeature, Rule, Sides, kernels


# Binned features, and the share of them that the present tree may cut. Dense ones come first.
@cython.final
cdef class Bins:
    cdef list owned  # keeps alive what the pointers point into
    cdef BinnedFeature* every  # all `n_features` of them
    cdef int32_t n_features, n_dense
    cdef int32_t[::1] numbers  # in `every`, of each of the source's features, or -1
    cdef uint8_t[::1] was_cut  # by the last tree, for each of `every`
    cdef int32_t most_inherited  # of those

    cdef BinnedFeature* features  # those drawn
    cdef int32_t n_drawn, n_dense_drawn
    # In one plane of a histogram. There is room at its end for the kernels' whole vectors.
    cdef int64_t first_sparse_cell, n_cells

    # The sparse features' uncommon values, as a CSR matrix of cells in a histogram of them all.
    cdef const int64_t[::1] row_starts
    cdef const int32_t[::1] entries
    cdef int32_t[::1] drawn_cells  # for each of those cells, or -1

    cdef void draw(self, uint64_t* random) noexcept nogil
    cdef void _take(self, int32_t number, int32_t place) noexcept nogil
    cdef void note_cut(self, int32_t feature, int32_t depth) noexcept nogil


cdef inline void partition_by_bin(const Rule* rule, const float* edges, const uint8_t* codes,
                                  int64_t stride, const int32_t* rows, int32_t n,
                                  Sides* sides) noexcept nogil:
    """Apply a threshold to a feature's bins, each of which stands for its greatest value."""
    cdef float values[TILE_STRIDE]
    cdef int32_t count, i
    while n > 0:
        count = min(<int32_t>TILE, n)
        for i in range(count):
            values[i] = edges[codes[rows[i] * stride]]
        kernels().routing.partition(rule.kind, values, rule.weights[0], rows, count, sides)
        rows, n = rows + count, n - count
