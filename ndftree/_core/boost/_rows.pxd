cimport cython
from libc.stdint cimport int32_t, int64_t

from .._kernels cimport Rule
from .._source cimport FeatureSource
from ..grow._node cimport LinkedNode
from ._bins cimport Bins
from ._losses cimport Loss

cdef enum:
    MOST_PARTS = 32


cdef struct LossSum:
    double total, weight


# Some rows of a source, with their targets and their scores so far. They are cut into *parts*,
# which threads work on at once. Only the rows decide how many there are.
@cython.final
cdef class Rows:
    cdef FeatureSource source
    cdef Bins bins  # of the source, or None
    cdef int32_t n, n_parts
    cdef int32_t starts[MOST_PARTS + 1]  # of each part, and the end of the last
    cdef const int32_t[::1] rows  # their numbers in the source
    cdef const double[::1] y
    cdef const float[::1] weights
    cdef readonly double[:, ::1] scores  # a row for each of them
    cdef int32_t[::1] nodes  # for each row of the source: its leaf in the newest tree
    cdef int32_t[:, ::1] buffers  # two, between which each split moves its rows
    cdef float[::1] scratch  # for routing
    cdef int64_t scratch_size  # of each part

    cdef int reserve_scratch(self, int64_t size) except -1 nogil

    # Set `nodes` for the `n` rows at the start of a part of `buffers[0]`. The tree's nodes must be
    # numbered.
    cdef void find_leaves(self, const LinkedNode* root, int32_t part, int32_t n) noexcept nogil
    cdef void _descend(self, const LinkedNode* node, int32_t start, int32_t end, int side,
                       float* scratch) noexcept nogil
    cdef int32_t _partition(self, const Rule* rule, int32_t start, int32_t end, int side,
                            float* scratch) noexcept nogil

    # Add a row of values for each node to a part's scores.
    cdef void advance(self, const double* values, int32_t part) noexcept nogil

    cdef LossSum sum_losses(self, Loss loss, int32_t start, int32_t end,
                            int32_t step) noexcept nogil
