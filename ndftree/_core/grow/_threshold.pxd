from libc.stdint cimport int32_t, int64_t

from .._kernels cimport BatchView, Cut, Limits, Range


cdef struct Threshold:
    int32_t input  # a row of the block, or -1 if no cut fits the limits
    float value
    bint missing_left


# Also leaves each input's best cut in `cuts`.
cdef Threshold best_threshold(const BatchView* batch, const float* block, int64_t stride,
                              int32_t n_inputs, const Range* ranges, Limits limits,
                              Cut* cuts) noexcept nogil
