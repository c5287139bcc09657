"""The rows that a bag trains on or is judged by."""

cimport cython

from .._kernels cimport BinnedFeature, Sides
from .._rule cimport NETWORK, partition_rows
from ..threads._scheduler cimport part_start
from ._bins cimport partition_by_bin

import numpy as np

from .._kernels import aligned_floats

cdef enum:
    ROWS_PER_DESCENT = 1 << 13  # whose bins stay in the cache from the root to the leaves

# A row counts as its scores and three cells more.
cdef int64_t LEAST_CELLS_PER_PART = 1 << 14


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
        self.scratch = aligned_floats(0)
        most = min(self.n * (self.scores.shape[1] + 3) // LEAST_CELLS_PER_PART, self.n, MOST_PARTS)
        self.n_parts = 1
        while 2 * self.n_parts <= most:
            self.n_parts *= 2
        for part in range(self.n_parts + 1):
            self.starts[part] = part_start(self.n, part, self.n_parts)

    cdef int reserve_scratch(self, int64_t size) except -1 nogil:
        if size > self.scratch_size:
            with gil:
                self.scratch, self.scratch_size = aligned_floats(size * self.n_parts), size
        return 0

    cdef void find_leaves(self, const LinkedNode* root, int32_t part, int32_t n) noexcept nogil:
        cdef int64_t start = self.starts[part], end = start + n
        while start < end:
            self._descend(root, start, min(start + ROWS_PER_DESCENT, end), 0,
                          &self.scratch[part * self.scratch_size])
            start += ROWS_PER_DESCENT

    cdef void _descend(self, const LinkedNode* node, int32_t start, int32_t end, int side,
                       float* scratch) noexcept nogil:
        """Send rows to their leaves. Recursing on the smaller side keeps the stack shallow."""
        cdef int32_t middle, i
        while node.children != NULL and start < end:
            middle = self._partition(&node.rule, start, end, side, scratch)
            side = 1 - side
            if middle - start < end - middle:
                self._descend(&node.children[0], start, middle, side, scratch)
                node, start = &node.children[1], middle
            else:
                self._descend(&node.children[1], middle, end, side, scratch)
                node, end = &node.children[0], middle
        cdef int32_t* nodes = &self.nodes[0]
        cdef int32_t number = node.number
        cdef const int32_t* rows = &self.buffers[side, 0]
        for i in range(start, end):
            nodes[rows[i]] = number

    cdef int32_t _partition(self, const Rule* rule, int32_t start, int32_t end, int side,
                            float* scratch) noexcept nogil:
        """Move rows to the other buffer, and return where those that go right start."""
        cdef const int32_t* rows = &self.buffers[side, start]
        cdef int32_t* out = &self.buffers[1 - side, 0]
        cdef Sides sides = Sides(out + start, out + end)
        cdef const BinnedFeature* feature = NULL
        if rule.kind != NETWORK and self.bins is not None:
            feature = &self.bins.every[self.bins.numbers[rule.inputs[0]]]
        if feature != NULL and feature.codes != NULL:
            partition_by_bin(rule, feature.edges, feature.codes, 1, rows, end - start, &sides)
        else:
            partition_rows(rule, self.source, rows, end - start, scratch, &sides)
        return sides.left - out

    cdef void advance(self, const double* values, int32_t part) noexcept nogil:
        cdef int64_t width = self.scores.shape[1], i, k
        cdef const int32_t* nodes = &self.nodes[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef double* scores = &self.scores[0, 0]
        cdef const double* added
        if width == 1:
            for i in range(self.starts[part], self.starts[part + 1]):
                scores[i] += values[nodes[rows[i]]]
            return
        for i in range(self.starts[part], self.starts[part + 1]):
            added = values + nodes[rows[i]] * width
            for k in range(width):
                scores[i * width + k] += added[k]

    cdef LossSum sum_losses(self, Loss loss, int32_t start, int32_t end,
                            int32_t step) noexcept nogil:
        cdef double weight = 0
        cdef int64_t i = start
        while i < end:
            weight += self.weights[i]
            i += step
        return LossSum(loss.total(&self.y[start], &self.weights[start], &self.scores[start, 0],
                                  end - start, step), weight)
