from libc.stdint cimport int32_t, int64_t

from .._kernels cimport Terms
from ..grow._criterion cimport Split
from ..grow._deviance cimport SquaredError

cdef enum:
    MOST_GRADIENTS = 6


cdef struct TermSums:
    double totals[8]  # of each term
    double size  # the sum of the squared gradients


cdef class Newton(SquaredError):
    cdef const float[:, :, ::1] terms  # planes of four numbers for each row of the source
    cdef double l2  # the penalty on a leaf's values
    cdef bint is_for_batches  # whether `reset` also writes the targets that train a network
    cdef TermSums sums_of_terms  # over the samples
    cdef double score  # of leaving the node unsplit
    cdef double nats_per_gain  # from a rise in the score to a fall in the cost

    cdef TermSums add_up(self, const int32_t* rows, int64_t stride, int32_t n) noexcept nogil
    # What `reset` does, for n samples that have been added up. They cannot train a network.
    cdef void describe(self, const TermSums* sums, int32_t n) noexcept nogil
    # The cost of a split whose sides' scores add up to this.
    cdef double cost_of(self, double score) noexcept nogil
    # Its gain in nats, were it not for the penalty, which hides much where the hessians are small.
    cdef double evidence_of(self, double score) noexcept nogil
    # The split whose left side has these sums of the terms.
    cdef Split split_with(self, const double* left) noexcept nogil
    cdef double _score(self, const double* sums) noexcept nogil
    cdef int _write_targets(self) except -1 nogil

    cdef inline Terms plane(self, int32_t index, const int32_t* rows,
                            int64_t stride) noexcept nogil:
        return Terms(&self.terms[index, 0, 0], rows, stride)
