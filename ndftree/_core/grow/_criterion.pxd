from libc.stdint cimport int32_t, uint8_t


# A tree's samples are sorted by label and partitioned stably, so each class is one run in a node.
cdef struct Sample:
    int32_t row
    int32_t label
    float weight


cdef struct Summary:
    int32_t n_samples
    double weight
    double cost  # entropy in nats times weight, which is minus the log-likelihood


cdef struct Split:
    Summary left
    Summary right


# The quality of a node's samples, and of ways to split them. Classes are renumbered to those that
# are present.
cdef class Criterion:
    cdef const Sample* samples
    cdef Summary total
    cdef int32_t n_classes
    cdef bint is_even  # whether the samples of each class weigh the same
    cdef int32_t[::1] class_ends
    cdef double[::1] class_weights
    cdef double[::1] left_posterior
    cdef double[::1] right_posterior

    cdef void reset(self, const Sample* samples, int32_t n) noexcept nogil

    # Hard routing: the likelihood of eq. 4 at its best posteriors, which is information gain.
    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil

    # Soft routing: eq. 8, from each class's weight that the left child accounts for.
    cdef void start_posteriors(self) noexcept nogil
    cdef void update_posteriors(self, const float* left_mass) noexcept nogil


cdef inline double cost_of(Split split) noexcept nogil:
    return split.left.cost + split.right.cost
