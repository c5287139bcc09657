from libc.stdint cimport int32_t, uint8_t, uint64_t

from .._kernels cimport BatchView, Cut, InputBlock, Limits, Range, Shape


# Only a criterion knows a sample's target: it is the label, or is looked up by the row. A tree's
# samples are sorted by label and partitioned stably, so each label is one run in a node: a stratum.
cdef struct Sample:
    int32_t row  # in the source
    int32_t label
    float weight


cdef struct Summary:
    int32_t n_samples
    double weight
    double impurity  # times the weight, in any unit that adds up over a tree's leaves


# A cost is minus a log-likelihood: in nats, and never negative. Only the costs of the same samples
# compare. Prices and penalties are in nats too, so they mean the same under every criterion.
cdef struct Split:
    Summary left
    Summary right
    double cost


# What a node is trying to do. An instance describes one set of samples at a time.
cdef class Criterion:
    cdef readonly int32_t leaf_width  # the numbers that a leaf predicts
    cdef double impurity_unit  # what the user counts as 1, in `min_impurity_decrease`

    # Return one for the same targets, with memory of its own for blocks of so many inputs.
    cdef Criterion spawn(self, int32_t max_inputs)
    cdef bint has_target(self, const Sample* sample) noexcept nogil

    # A node's statistics, which `reset` sets.
    cdef const Sample* samples
    cdef Summary total  # of all the samples
    cdef double cost  # of leaving it unsplit
    cdef double likely_gain  # about the most by which a network could undercut a threshold
    cdef bint is_pure  # whether the targets are all alike
    cdef double variety  # how much of the targets' variety is left, from 0 to 1
    cdef int32_t n_parameters  # the sums that describe one child's distribution
    cdef int32_t n_strata
    cdef int32_t[::1] stratum_ends  # among the samples
    cdef double[::1] stratum_weights  # the total of each
    cdef int reset(self, const Sample* samples, int32_t n) except -1 nogil

    # The quality of a hard split, and the cheapest cut of each input. A split that the criterion
    # forbids has no samples on the left.
    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil
    cdef void best_cuts(self, const BatchView* batch, InputBlock block, const Range* ranges,
                        int32_t n_bins, Limits limits, Cut* cuts) noexcept nogil

    # A network's start: write a unit direction, and return the point on it that parts the targets.
    cdef float find_direction(self, const BatchView* batch, InputBlock whitened, float* direction,
                              uint64_t* random) noexcept nogil

    # A network's training, in turn with that of a distribution for each child. `gradient` covers
    # samples start..end, and writes `n_parameters` sums after the weights' gradient. From their
    # totals `update_children` refits the children, and returns any part of the log-likelihood
    # that `gradient` left out.
    cdef void start_children(self) noexcept nogil
    cdef double gradient(self, const BatchView* batch, InputBlock whitened, const Shape* shape,
                         const float* weights, int32_t start, int32_t end, int wanted,
                         float* scratch, float* out) noexcept nogil
    cdef double update_children(self, const float* sums) noexcept nogil

    # The arrays of a tree's leaves, whose samples lie end to end. It may reorder a leaf's own.
    cdef dict leaf_arrays(self, Sample* samples, const int32_t[::1] leaf_n_samples)
