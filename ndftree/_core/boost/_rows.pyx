"""The rows that a bag trains on or is judged by."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from .._kernels cimport BinnedFeature, Sides
from .._rule cimport NETWORK, THRESHOLD_MISSING_LEFT, partition_rows, routing_scratch_size

import numpy as np

from .._kernels import aligned_floats


cdef inline void _partition_by_bin(const Rule* rule, const BinnedFeature* feature,
                                   const int32_t* rows, int32_t n, Sides* sides) noexcept nogil:
    """Apply a threshold to a feature's bins, which take a quarter of its room in the cache."""
    cdef int32_t missing = feature.n_bins if rule.kind == THRESHOLD_MISSING_LEFT else -1
    cdef int32_t last = 0, step = 128, i, code, goes_left
    cdef const uint8_t* codes = feature.codes
    cdef int32_t* left = sides.left
    cdef int32_t* right = sides.right - 1
    while step:
        if last + step < feature.n_bins and feature.edges[last + step] <= rule.weights[0]:
            last += step
        step //= 2
    for i in range(n):
        code = codes[rows[i]]
        goes_left = (code <= last) | (code == missing)
        left[0] = right[0] = rows[i]
        left, right = left + goes_left, right - (1 - goes_left)
    sides.left = left


@cython.final
cdef class Rows:
    """Some `rows` of a source, each with a target, a weight, and scores that change in place."""

    def __init__(self, FeatureSource source not None, Bins bins, rows, y, weights, scores):
        self.source, self.bins, self.n = source, bins, len(rows)
        self.rows = np.ascontiguousarray(rows, np.int32)
        self.y = np.ascontiguousarray(y, np.float64)
        self.weights = np.ascontiguousarray(weights, np.float32)
        self.scores = scores
        if not (0 < len(rows) == len(y) == len(weights) == len(scores)
                and 0 <= np.min(rows) <= np.max(rows) < source.n_samples):
            raise ValueError("The rows do not match their source or their targets.")
        self.nodes = np.zeros(source.n_samples, np.int32)
        self.buffers = np.empty((2, self.n), np.int32)
        self.scratch = np.empty(0, np.float32)

    cdef int find_leaves(self, const LinkedNode* root, int32_t n) except -1 nogil:
        return self._descend(root, 0, n, 0)

    cdef int _descend(self, const LinkedNode* node, int32_t start, int32_t end,
                      int side) except -1 nogil:
        """Send rows to their leaves. Recursing on the smaller side keeps the stack shallow."""
        cdef int32_t middle, i
        while node.children != NULL and start < end:
            middle = self._partition(&node.rule, start, end, side)
            side = 1 - side
            if middle - start < end - middle:
                self._descend(&node.children[0], start, middle, side)
                node, start = &node.children[1], middle
            else:
                self._descend(&node.children[1], middle, end, side)
                node, end = &node.children[0], middle
        cdef int32_t* nodes = &self.nodes[0]
        cdef int32_t number = node.number
        cdef const int32_t* rows = &self.buffers[side, 0]
        for i in range(start, end):
            nodes[rows[i]] = number
        return 0

    cdef int32_t _partition(self, const Rule* rule, int32_t start, int32_t end,
                            int side) except -1 nogil:
        """Move rows to the other buffer, and return where those that go right start."""
        cdef const int32_t* rows = &self.buffers[side, start]
        cdef int32_t* out = &self.buffers[1 - side, 0]
        cdef Sides sides = Sides(out + start, out + end)
        if self.scratch.shape[0] < routing_scratch_size(&rule.shape):
            with gil:
                self.scratch = aligned_floats(routing_scratch_size(&rule.shape))
        if rule.kind == NETWORK or self.bins is None:
            partition_rows(rule, self.source, rows, end - start, &self.scratch[0], &sides)
        else:
            _partition_by_bin(rule, self.bins.find_drawn(rule.inputs[0]), rows, end - start, &sides)
        return sides.left - out

    cdef void advance(self, const double* values) noexcept nogil:
        cdef int64_t width = self.scores.shape[1], i, k
        cdef const int32_t* nodes = &self.nodes[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef double* scores = &self.scores[0, 0]
        if width == 1:
            for i in range(self.n):
                scores[i] += values[nodes[rows[i]]]
        else:
            for i in range(self.n):
                for k in range(width):
                    scores[i * width + k] += values[nodes[rows[i]] * width + k]

    cdef double mean_loss(self, Loss loss, int32_t limit) noexcept nogil:
        cdef double total = 0, weight = 0
        cdef int64_t i = 0, step = max(self.n // limit, 1)
        while i < self.n:
            total += self.weights[i] * loss.at(self.y[i], &self.scores[i, 0])
            weight += self.weights[i]
            i += step
        return total / weight
