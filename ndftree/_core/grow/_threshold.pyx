"""Finds the best split on a single input."""

from libc.math cimport INFINITY

from .._kernels cimport kernels

cdef int32_t LEAST_BINS = 8, MOST_BINS = 32


cdef Threshold best_threshold(const BatchView* batch, const float* block, int64_t stride,
                              int32_t n_inputs, const Range* ranges, Limits limits,
                              Cut* cuts) noexcept nogil:
    cdef int32_t n_bins = min(max(batch.n_samples // 2, LEAST_BINS), MOST_BINS), j, best = 0
    kernels().cutting.best_cuts(batch, block, stride, n_inputs, ranges, n_bins, limits, cuts)
    for j in range(n_inputs):
        if cuts[j].cost < cuts[best].cost:
            best = j
    if cuts[best].cost == INFINITY:
        return Threshold(-1, 0, False)

    cdef const float* values = block + best * stride
    cdef Cut cut = cuts[best], closer
    cdef Range extent = ranges[best], around = extent
    cdef float width = (extent.high - extent.low) / n_bins
    if batch.n_samples > LEAST_BINS and cut.bin < n_bins - 1:
        # Look again within the two bins that meet at the cut.
        around.low = extent.low + cut.bin * width
        around.high = extent.low + (cut.bin + 2) * width
        kernels().cutting.best_cuts(batch, values, stride, 1, &around, n_bins, limits, &closer)
        if closer.cost < cut.cost:
            cut, extent = closer, around
    cdef float value = kernels().cutting.threshold(values, batch.n_samples, extent, n_bins, cut.bin)
    # NaN that training never met goes with the column's typical value, as it does in a network.
    return Threshold(best, value, cut.missing_left if extent.has_missing else 0 <= value)
