"""The rows that a bag trains on or is judged by."""

cimport cython
from libc.stdint cimport int64_t

from .._kernels cimport Sides
from .._rule cimport partition_rows, routing_scratch_size

import numpy as np

from .._kernels import aligned_floats


@cython.final
cdef class Rows:
    """`y`, `weights` and `scores` have an entry for each of `rows`. The scores change in place."""

    def __init__(self, FeatureSource source not None, rows, y, weights, scores):
        self.source, self.n = source, len(rows)
        self.rows = np.ascontiguousarray(rows, np.int32)
        self.y, self.weights = np.ascontiguousarray(y, float), np.ascontiguousarray(weights, "f4")
        self.scores = scores
        if not (0 < len(rows) == len(y) == len(weights) == len(scores)
                and 0 <= np.min(rows) <= np.max(rows) < source.n_samples):
            raise ValueError("The rows do not match their source or their targets.")
        self.nodes = np.zeros(source.n_samples, np.int32)
        self.buffers = np.empty((2, self.n), np.int32)
        self.scratch = np.empty(0, np.float32)

    cdef int find_leaves(self, const Node* root, int32_t n) except -1 nogil:
        return self._descend(root, 0, n, 0)

    cdef int _descend(self, const Node* node, int32_t start, int32_t end, int side) except -1 nogil:
        """It recurses on the smaller side, so a deep tree cannot overflow the stack."""
        cdef int32_t middle, i
        cdef int32_t* rows
        cdef Sides sides
        while node.children != NULL and start < end:
            if self.scratch.shape[0] < routing_scratch_size(&node.rule.shape):
                with gil:
                    self.scratch = aligned_floats(routing_scratch_size(&node.rule.shape))
            rows = &self.buffers[1 - side, 0]
            sides = Sides(rows + start, rows + end)
            partition_rows(&node.rule, self.source, &self.buffers[side, start], end - start,
                           &self.scratch[0], &sides)
            middle, side = sides.left - rows, 1 - side
            if middle - start < end - middle:
                self._descend(&node.children[0], start, middle, side)
                node, start = &node.children[1], middle
            else:
                self._descend(&node.children[1], middle, end, side)
                node, end = &node.children[0], middle
        cdef int32_t* nodes = &self.nodes[0]
        cdef int32_t number = node.number
        rows = &self.buffers[side, 0]
        for i in range(start, end):
            nodes[rows[i]] = number
        return 0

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
