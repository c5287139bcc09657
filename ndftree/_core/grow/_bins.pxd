cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from .._kernels cimport BinnedFeature


# Binned features, and the share of them that the present tree may cut.
@cython.final
cdef class Bins:
    cdef list columns  # keeps alive the arrays that `every` points into
    cdef unsigned char[::1] memory  # behind `every` and `features`
    cdef BinnedFeature* every  # all `n_features` of them
    cdef int32_t n_features
    cdef BinnedFeature* features  # those drawn
    cdef int32_t n_drawn  # for each tree
    cdef int64_t n_cells  # in one plane of a histogram, with room for the kernels' whole vectors

    cdef void draw(self, uint64_t* random) noexcept nogil
    cdef const BinnedFeature* find_drawn(self, int32_t feature) noexcept nogil
