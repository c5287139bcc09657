"""The interface of a criterion. _criterion.pxd is its contract, and subclasses fill it all in."""

import numpy as np

SAMPLE = np.dtype([("row", np.int32), ("label", np.int32), ("weight", np.float32)])


cdef class Criterion:
    cdef Criterion spawn(self, int32_t max_inputs):
        raise NotImplementedError

    cdef bint has_target(self, const Sample* sample) noexcept nogil:
        pass

    cdef int reset(self, const Sample* samples, int32_t n) except -1 nogil:
        pass

    cdef Split evaluate(self, const uint8_t* goes_left) noexcept nogil:
        pass

    cdef void best_cuts(self, const BatchView* batch, InputBlock block, const Range* ranges,
                        int32_t n_bins, Limits limits, Cut* cuts) noexcept nogil:
        pass

    cdef float find_direction(self, const BatchView* batch, InputBlock whitened, float* direction,
                              uint64_t* random) noexcept nogil:
        pass

    cdef void start_children(self) noexcept nogil:
        pass

    cdef double gradient(self, const BatchView* batch, InputBlock whitened, const Shape* shape,
                         const float* weights, int32_t start, int32_t end, int wanted,
                         float* scratch, float* out) noexcept nogil:
        pass

    cdef double update_children(self, const float* sums) noexcept nogil:
        pass

    cdef dict leaf_arrays(self, Sample* samples, const int32_t[::1] leaf_n_samples):
        raise NotImplementedError
