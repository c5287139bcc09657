from libc.stdint cimport int32_t

from .._kernels cimport Cut, InputBlock, Limits, Range
from ._batch cimport NodeBatch


cdef struct Threshold:
    int32_t input  # a row of the block, or -1 if no cut fits the limits
    float value  # the greatest that goes left
    bint missing_left  # whether NaN does


# Return the best threshold on any row of the block, and leave each row's best cut in `cuts`.
cdef Threshold best_threshold(NodeBatch batch, InputBlock block, const Range* ranges, Limits limits,
                              Cut* cuts) noexcept nogil
