from libc.stdint cimport int32_t

from .._kernels cimport Targets
from ._criterion cimport Criterion


cdef class SquaredError(Criterion):
    cdef const double[:, ::1] y
    cdef double[::1] scales

    # In a node, the targets are shifted and rescaled to about 1, so that float32 holds them.
    cdef Targets targets
    cdef float[::1] values
    cdef double[::1] phis  # of each sample, times its weight
    cdef double[::1] sums  # of each output, weighted
    cdef double[::1] left_sums
    cdef double total_phi, deviance
    cdef double to_impurity  # from the deviance of the rescaled targets
    cdef double n_terms  # the weight, times the number of outputs that count

    # The children in training: the log of their densities' ratio is `slopes @ y + slopes[-1]`.
    cdef readonly float[::1] slopes
    cdef double right_likelihood
    cdef float[::1] products

    cdef double phi(self, double mean) noexcept nogil
    cdef double phi_slope(self, double mean) noexcept nogil
    cdef void _rescale(self, double deviation) noexcept nogil
    cdef double _explained(self, const double* sums, double weight) noexcept nogil
    cdef double _cost(self, double gain) noexcept nogil
    cdef double _gain(self, double left_weight, double right_weight) noexcept nogil
    cdef double _unit_deviance(self, double value, double mean) noexcept nogil
    cdef int _reserve(self, int32_t n) except -1 nogil
