cimport cython
from libc.stdint cimport int32_t

from .._kernels cimport Rule
from .._source cimport FeatureSource
from ..grow._bins cimport Bins
from ..grow._node cimport LinkedNode
from ._losses cimport Loss


# Some rows of a source, with their targets and their scores so far.
@cython.final
cdef class Rows:
    cdef FeatureSource source
    cdef Bins bins  # of the source, or None
    cdef int32_t n  # the number of rows
    cdef const int32_t[::1] rows  # their numbers in the source
    cdef const double[::1] y
    cdef const float[::1] weights
    cdef readonly double[:, ::1] scores  # a row for each of them
    cdef int32_t[::1] nodes  # for each row of the source: its leaf in the newest tree
    cdef int32_t[:, ::1] buffers  # two, between which each split moves its rows
    cdef float[::1] scratch  # for routing

    # Set `nodes` for the first `n` rows in `buffers[0]`. The tree's nodes must be numbered.
    cdef int find_leaves(self, const LinkedNode* root, int32_t n) except -1 nogil
    cdef int _descend(self, const LinkedNode* node, int32_t start, int32_t end,
                      int side) except -1 nogil
    cdef int32_t _partition(self, const Rule* rule, int32_t start, int32_t end,
                            int side) except -1 nogil

    # Add a row of values for each node to the scores.
    cdef void advance(self, const double* values) noexcept nogil

    # The mean loss of at most about `limit` evenly spaced rows.
    cdef double mean_loss(self, Loss loss, int32_t limit) noexcept nogil
