from libc.stdint cimport int32_t

from .._kernels cimport Block, Cut, Limits, Range
from ._batch cimport Batch


cdef struct Threshold:
    int32_t input  # a row of the block, or -1 if no cut fits the limits
    float value
    bint missing_left


# Also leaves each input's best cut in `cuts`.
cdef Threshold best_threshold(Batch batch, Block block, const Range* ranges, Limits limits,
                              Cut* cuts) noexcept nogil
