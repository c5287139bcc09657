"""Chooses the samples and the inputs that train one node."""

cimport cython
from libc.math cimport fabs
from libc.string cimport memcpy, memset

from .._kernels cimport MAX_LANES, kernels, stride_for
from .._random cimport random_uniform

import numpy as np

from .._kernels import aligned_floats
from ._criterion import SAMPLE

RANGE = np.dtype([("low", "f4"), ("high", "f4"), ("has_missing", "i4"), ("direction", "i4")])

cdef int32_t LEAST_PER_STRATUM = 8
# A lighter sample would vanish from the kernels' float32 sums, and could never be split off.
cdef float LEAST_WEIGHT = 1e-3
# Weights whose mean is this near to 1 are not worth rescaling.
cdef double USUAL_WEIGHT_ERROR = 0.125


@cython.final
cdef class NodeBatch:
    def __init__(self, FeatureSource source, Criterion criterion, max_inputs, directions=None):
        self.directions = directions
        self.source = source
        self.sampler = FeatureSampler(source)
        self.criterion = criterion.spawn(max_inputs)
        self.max_inputs = max_inputs
        self.inputs = np.empty(max_inputs, np.int32)
        self.ranges = np.empty(max_inputs, RANGE)

    cdef int _reserve(self, int32_t n_samples) except -1:
        self.samples = np.empty(n_samples, SAMPLE)
        self.rows = np.empty(n_samples, np.int32)
        self.weights = aligned_floats(stride_for(n_samples))
        self.block = aligned_floats(self.max_inputs * stride_for(n_samples))
        self.capacity = n_samples
        return 0

    cdef int select(self, Criterion node, int32_t limit, uint64_t* random) except -1 nogil:
        cdef int32_t n_node = node.total.n_samples
        cdef int64_t most = limit + <int64_t>LEAST_PER_STRATUM * node.n_strata
        cdef int32_t needed = min(<int64_t>n_node, most)
        cdef int32_t c, i, size, quota, start = 0, n = 0
        cdef double share = min(1.0, <double>limit / n_node), drawn, step, offset
        if needed > self.capacity:
            with gil:
                self._reserve(needed)

        cdef Sample* samples = &self.samples[0]
        for c in range(node.n_strata):
            size = node.stratum_ends[c] - start
            quota = min(size, max(<int32_t>(share * size), LEAST_PER_STRATUM))
            if quota == size:
                memcpy(samples + n, node.samples + start, size * sizeof(Sample))
                drawn = node.stratum_weights[c]
            else:
                drawn, step = 0, <double>size / quota
                for i in range(quota):
                    # One sample from each of `quota` equal stretches of the stratum.
                    offset = <int32_t>(i * step)
                    offset += random_uniform(random) * (<int32_t>((i + 1) * step) - offset)
                    samples[n + i] = node.samples[start + min(<int32_t>offset, size - 1)]
                    drawn += samples[n + i].weight
            drawn = node.stratum_weights[c] / drawn * share * n_node / node.total.weight
            for i in range(n, n + quota):
                self.weights[i] = samples[i].weight = max(<float>(samples[i].weight * drawn),
                                                          LEAST_WEIGHT)
                self.rows[i] = samples[i].row
            start += size
            n += quota
        return self._describe(samples, n)

    cdef int take_whole(self, const Sample* samples, int32_t n) except -1 nogil:
        cdef float total = 0, least = 1
        cdef int32_t i
        if n > self.capacity:
            with gil:
                self._reserve(n)
        for i in range(n):
            self.rows[i], self.weights[i] = samples[i].row, samples[i].weight
            total, least = total + samples[i].weight, min(least, samples[i].weight)
        if least < LEAST_WEIGHT or fabs(total - n) > USUAL_WEIGHT_ERROR * n:
            return False
        self._describe(samples, n)
        return True

    cdef int _describe(self, const Sample* samples, int32_t n) except -1 nogil:
        memset(&self.weights[n], 0, MAX_LANES * sizeof(float))
        self.criterion.reset(samples, n)
        self.view = BatchView(n, self.criterion.n_strata, &self.criterion.stratum_ends[0],
                              &self.weights[0])
        self.stride = stride_for(n)
        return 0

    cdef void draw_inputs(self, int32_t max_inputs, const int32_t* first_groups, int32_t n_first,
                          uint64_t* random) noexcept nogil:
        cdef int32_t n = self.view.n_samples, first, n_new, j
        cdef Range extent
        self.n_inputs = 0
        self.sampler.reset(&self.rows[0], n, first_groups, n_first)
        while self.n_inputs < max_inputs:
            first = self.n_inputs
            n_new = self.sampler.draw(&self.inputs[first], max_inputs - first, random)
            if n_new == 0:
                return
            self.source.fill(&self.inputs[first], n_new, &self.rows[0], n,
                             &self.block[first * self.stride], self.stride)
            kernels().cutting.ranges(&self.block[first * self.stride], self.stride, n_new, n,
                                     &self.ranges[first])
            for j in range(first, first + n_new):
                if self.directions is not None:
                    self.ranges[j].direction = self.directions[self.inputs[j]]
                extent = self.ranges[j]
                if extent.low < extent.high or (extent.has_missing and extent.low == extent.high):
                    self.move_input(j, self.n_inputs)
                    self.n_inputs += 1

    cdef void drop_constrained_inputs(self) noexcept nogil:
        cdef int32_t j, kept = 0
        for j in range(self.n_inputs):
            if not self.ranges[j].direction:
                self.move_input(j, kept)
                kept += 1
        self.n_inputs = kept

    cdef void move_input(self, int32_t old, int32_t new) noexcept nogil:
        if old != new:
            self.inputs[new] = self.inputs[old]
            self.ranges[new] = self.ranges[old]
            memcpy(&self.block[new * self.stride], &self.block[old * self.stride],
                   self.stride * sizeof(float))
