cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from .._kernels cimport BatchView, InputBlock, Range
from .._source cimport FeatureSource
from ._criterion cimport Criterion, Sample
from ._feature_sampler cimport FeatureSampler


# The samples and inputs that a node's split is trained on.
@cython.final
cdef class NodeBatch:
    cdef FeatureSource source
    cdef FeatureSampler sampler
    cdef Criterion criterion  # describes the batch's samples
    cdef const int8_t[::1] directions  # of each feature that has a monotonic constraint, or None
    cdef int32_t max_inputs  # that the arrays have room for
    cdef int32_t capacity  # the samples that they have room for

    cdef BatchView view  # the samples, as the kernels read them
    cdef Sample[::1] samples  # those that `select` drew
    cdef int32_t[::1] rows  # of each sample in the source
    cdef float[::1] weights  # with a mean near 1, and padded with zeros

    cdef int32_t n_inputs
    cdef int32_t[::1] inputs  # the features drawn
    cdef Range[::1] ranges  # of each input over the samples
    cdef float[::1] block  # a row of values for each input
    cdef int64_t stride  # floats from one of those rows to the next

    # Take about `limit` of a node's samples, keeping every stratum and its share of the weight.
    cdef int select(self, Criterion node, int32_t limit, uint64_t* random) except -1 nogil

    # Take all of some samples, if their weights can stay as they are. The criterion then describes
    # the node itself. Returns whether it did.
    cdef int take_whole(self, const Sample* samples, int32_t n) except -1 nogil

    # Draw inputs until `max_inputs` of them vary over the samples, or none is left.
    cdef void draw_inputs(self, int32_t max_inputs, const int32_t* first_groups, int32_t n_first,
                          uint64_t* random) noexcept nogil

    cdef void drop_constrained_inputs(self) noexcept nogil
    cdef void move_input(self, int32_t old, int32_t new) noexcept nogil
    cdef int _describe(self, const Sample* samples, int32_t n) except -1 nogil
    cdef int _reserve(self, int32_t n_samples) except -1

    cdef inline InputBlock as_block(self, const float* values) noexcept nogil:
        return InputBlock(values, self.stride, self.n_inputs)
