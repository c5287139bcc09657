"""Finds the best split on a single input."""

from libc.math cimport INFINITY

from .._kernels cimport kernels

cdef int32_t LEAST_BINS = 8, MOST_BINS = 32
# Among so few samples, a closer look at the best cut seldom moves it.
cdef int32_t MOST_FOR_ONE_LOOK = 24


cdef Threshold best_threshold(NodeBatch batch, InputBlock block, const Range* ranges, Limits limits,
                              Cut* cuts) noexcept nogil:
    cdef int32_t n = batch.view.n_samples, j, best = 0
    cdef int32_t n_bins = min(max(n // 2, LEAST_BINS), MOST_BINS)
    batch.criterion.best_cuts(&batch.view, block, ranges, n_bins, limits, cuts)
    for j in range(block.n_inputs):
        if cuts[j].cost < cuts[best].cost:
            best = j
    if cuts[best].cost == INFINITY:
        return Threshold(-1, 0, False)

    block = InputBlock(block.values + best * block.stride, block.stride, 1)
    cdef Cut cut = cuts[best], closer
    cdef Range extent = ranges[best], around = extent
    cdef float width = (extent.high - extent.low) / n_bins
    if n > MOST_FOR_ONE_LOOK and cut.bin < n_bins - 1:
        # Look again within the two bins that meet at the cut.
        around.low = extent.low + cut.bin * width
        around.high = extent.low + (cut.bin + 2) * width
        batch.criterion.best_cuts(&batch.view, block, &around, n_bins, limits, &closer)
        if closer.cost < cut.cost:
            cut, extent = closer, around
    cdef float value = kernels().cutting.threshold(block.values, n, extent, n_bins, cut.bin)
    # NaN that training never met goes with the column's typical value, as it does in a network.
    return Threshold(best, value, cut.missing_left if extent.has_missing else 0 <= value)
