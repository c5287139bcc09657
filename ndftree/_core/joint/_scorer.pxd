from libc.stdint cimport int32_t, int64_t

from .._kernels cimport Branches
from .._source cimport FeatureSource


cdef struct Stage:
    int64_t n_units, n_inputs  # the latter with the row of ones
    int64_t start  # of its weights, among all
    float* inputs
    float* outputs
    float* slopes  # of the loss at its outputs
    float* bends  # of its outputs at its sums, if it is a hidden layer


cdef class Scorer:
    cdef FeatureSource source
    cdef const int32_t[::1] numbers, codes, table_starts, children
    cdef const float[::1] centres, factors
    cdef int64_t n_waved, n_inputs, n_trees, n_splits, n_scores
    cdef readonly int64_t width  # the samples in a block
    cdef int64_t tables_start, gains_start  # among the weights, which begin with the waves
    cdef readonly int64_t n_weights
    cdef Branches branches

    # The hidden layers, then the splits, and then the leaves.
    cdef Stage* stages
    cdef int64_t n_stages
    cdef list blocks  # which own the memory
    cdef float* embedded
    cdef float* input_slopes
    cdef float* levels
    cdef float* reach
    cdef float* values
    cdef float* ones

    # Return a row for each score. `noise` and `masks` may be NULL, or have `n_random` floats.
    cdef const float* forward(self, const float* weights, const int32_t* rows, const float* noise,
                              const float* masks) noexcept nogil
    # Where the caller writes the loss's slopes at the scores, before `backward`.
    cdef float* score_slopes(self) noexcept nogil
    cdef void backward(self, const float* weights, float* gradient) noexcept nogil
    cdef int64_t n_random(self) noexcept nogil

    cdef float* _allocate(self, int64_t n_rows) except NULL
    cdef void _embed(self, const float* weights, const int32_t* rows,
                     const float* noise) noexcept nogil
    cdef void _route(self, float* shares, float* leaves) noexcept nogil
    cdef void _route_back(self, float* shares, const float* leaves, float* out) noexcept nogil
    cdef void _embed_back(self, const float* weights, float* gradient) noexcept nogil
