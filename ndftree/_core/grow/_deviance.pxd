from libc.stdint cimport int32_t

from .._kernels cimport TargetBlock
from ._criterion cimport Criterion


cdef class SquaredError(Criterion):
    cdef const double[:, ::1] y  # a row for each row of the source
    cdef double[::1] scales  # of each output

    # In a node, the targets are shifted and rescaled to about 1, so that float32 holds them.
    cdef TargetBlock targets
    cdef float[::1] values  # behind `targets`
    cdef double[::1] phis  # of each sample, times its weight
    cdef double[::1] sums  # of each output, weighted
    cdef double[::1] left_sums  # the same for the left child
    cdef double total_phi  # the sum of `phis`
    cdef double deviance  # of the rescaled targets
    cdef double to_impurity  # the factor from that deviance
    cdef double n_terms  # the weight, times the number of outputs that count

    # The children in training: the log of their densities' ratio is `slopes @ y + slopes[-1]`.
    cdef readonly float[::1] slopes
    cdef double right_likelihood  # of all the samples, under the right child's density
    cdef float[::1] products  # of each output with each input, and then a mixture of the outputs

    cdef double phi(self, double mean) noexcept nogil
    cdef double phi_slope(self, double mean) noexcept nogil
    cdef void _rescale(self, double deviation) noexcept nogil
    cdef double _explained(self, const double* sums, double weight) noexcept nogil
    cdef double _cost(self, double gain) noexcept nogil
    cdef double _gain(self, double left_weight, double right_weight) noexcept nogil
    cdef double _unit_deviance(self, double value, double mean) noexcept nogil
    cdef int _reserve(self, int32_t n) except -1 nogil
