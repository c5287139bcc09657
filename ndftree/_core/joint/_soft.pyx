"""Soft trees of one shape, whose splits are linear in some rows of a block as `_dense` has them."""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from .._kernels cimport MAX_LANES, Branches, kernels, stride_for
from ..threads._parallel cimport STATIC, parallel_for
from ._dense cimport Matrix, count_parts, product

import numpy as np

from .._kernels import aligned_floats

cdef enum:
    SAMPLES_PER_PART = 64

# One thread's memory. Each part has a column for each sample.
cdef struct SoftWorkspace:
    float* inputs
    float* shares
    float* reach
    float* values
    float* factors

# The arrays of one call. Those that it does not use are NULL.
cdef struct Operands:
    const float* block
    const int32_t* labels
    const float* sample_weights
    float* gradient
    float* block_slopes
    double* sums
    double* losses

ctypedef void (*Method)(SoftTrees self, const Operands* operands, int64_t item,
                        int thread) noexcept nogil

cdef struct Call:
    void* trees
    Method method
    const Operands* operands


cdef void _call(void* context, int64_t item, int thread) noexcept nogil:
    cdef Call* call = <Call*>context
    call.method(<SoftTrees>call.trees, call.operands, item, thread)


cdef class SoftTrees:
    """Runs blocks of `width` samples through trees. It reads the arrays anew at each call.

    `children` has a row for each split. Splits come before their children, and the leaves are
    numbered on from them. Tree t reads the block's rows `indices[t]`, with `weights[t, split]`, and
    has the class distributions `leaves[t, leaf]`.
    """

    cdef const int32_t[:, ::1] children, indices
    cdef const float[:, :, ::1] weights, leaves
    cdef const int32_t[::1] counting
    cdef float[::1] scratch
    cdef float[:, :, ::1] by_tree
    cdef Branches branches
    cdef int64_t n_trees, n_splits, n_inputs, n_classes, n_rows, width, per_thread
    cdef int n_threads

    def __init__(self, children, indices, weights, leaves, width, n_threads):
        self.n_trees, self.n_splits, self.n_inputs = weights.shape
        nodes = np.arange(1, 2 * self.n_splits + 1)
        if not (weights.size and leaves.size and width > 0 and width % MAX_LANES == 0
                and children.shape == (self.n_splits, 2)
                and np.array_equal(np.sort(children, axis=None), nodes)
                and (children >= nodes[:self.n_splits, None]).all()
                and indices.shape == (self.n_trees, self.n_inputs) and indices.min() >= 0
                and leaves.shape[:2] == (self.n_trees, self.n_splits + 1)):
            raise ValueError("The arrays do not make soft trees.")
        self.children, self.indices = children.copy(), indices.copy()
        self.weights, self.leaves = weights, leaves
        self.branches = Branches(self.n_splits, &self.children[0, 0])
        self.n_classes, self.n_rows, self.width = leaves.shape[2], indices.max() + 1, width
        self.n_threads = min(n_threads, self.n_trees)
        self.counting = np.arange(max(self.n_splits + 1, width), dtype=np.int32)
        self.per_thread = width * (stride_for(self.n_inputs) + 5 * self.n_splits + 3)
        self.scratch = aligned_floats(self.n_threads * self.per_thread)
        self.by_tree = np.empty((self.n_trees, max(self.n_inputs, self.n_classes), width),
                                np.float32)

    cdef int _check(self, const float[:, ::1] block, const int32_t[::1] labels=None,
                    const float[::1] sample_weights=None) except -1:
        cdef Py_ssize_t i
        if block.shape[0] < self.n_rows or block.shape[1] != self.width:
            raise ValueError("The block does not match the trees.")
        if labels is None:
            return 0
        if not labels.shape[0] == sample_weights.shape[0] == self.width:
            raise ValueError("Each sample needs a label and a weight.")
        for i in range(self.width):
            if not 0 <= labels[i] < self.n_classes:
                raise ValueError("A label is out of range.")
        return 0

    cdef void _for_each(self, Method method, const Operands* operands, int64_t n_items) noexcept:
        cdef Call call = Call(<void*>self, method, operands)
        with nogil:
            parallel_for(_call, &call, n_items, self.n_threads, STATIC)

    cdef SoftWorkspace _route(self, int64_t t, const float* block, int thread) noexcept nogil:
        """Find each split's share that goes left, and each node's chance of being reached."""
        cdef int64_t n = self.width, j
        cdef SoftWorkspace work
        work.inputs = &self.scratch[thread * self.per_thread]
        work.shares = work.inputs + self.n_inputs * n
        work.reach = work.shares + self.n_splits * n
        work.values = work.reach + (2 * self.n_splits + 1) * n
        work.factors = work.values + (2 * self.n_splits + 1) * n
        for j in range(self.n_inputs):
            memcpy(work.inputs + j * n, block + self.indices[t, j] * n, n * sizeof(float))
        product(Matrix(&self.weights[t, 0, 0], self.n_inputs, False), Matrix(work.inputs, n, False),
                self.n_splits, self.n_inputs, n, work.shares)
        kernels().soft.sigmoids(work.shares, self.n_splits * n)
        kernels().soft.spread(&self.branches, work.shares, n, work.reach)
        return work

    cdef SoftWorkspace _weigh(self, int64_t t, const Operands* operands, int thread) noexcept nogil:
        """Route, and find each node's probability of the labels and the weights over the root's."""
        cdef int64_t n = self.width, i
        cdef SoftWorkspace work = self._route(t, operands.block, thread)
        kernels().routing.gather(&self.leaves[t, 0, 0], 1, self.n_classes, operands.labels, n,
                                 &self.counting[0], self.n_splits + 1,
                                 work.values + self.n_splits * n, n)
        kernels().soft.expect(&self.branches, work.shares, n, work.values)
        for i in range(n):
            work.factors[i] = operands.sample_weights[i] / work.values[i]
        return work

    def differentiate(self, const float[:, ::1] block, const int32_t[::1] labels not None,
                      const float[::1] sample_weights not None, float[:, :, ::1] gradient,
                      float[:, ::1] block_slopes):
        """Write the slopes of the trees' summed log losses at the weights and, if asked, the block.

        Every share of every leaf must be positive.
        """
        cdef bint with_block = block_slopes is not None
        self._check(block, labels, sample_weights)
        if with_block:
            self._check(block_slopes)
        if not (gradient.shape[0] == self.n_trees and gradient.shape[1] == self.n_splits
                and gradient.shape[2] == self.n_inputs):
            raise ValueError("The gradient does not match the trees.")
        cdef Operands operands = Operands(&block[0, 0], &labels[0], &sample_weights[0],
                                          &gradient[0, 0, 0], NULL, NULL, NULL)
        if with_block:
            operands.block_slopes = &block_slopes[0, 0]
        self._for_each(SoftTrees._differentiate, &operands, self.n_trees)
        if with_block:
            memset(operands.block_slopes, 0, block_slopes.shape[0] * self.width * sizeof(float))
            self._for_each(SoftTrees._add_slopes, &operands,
                           count_parts(self.width, SAMPLES_PER_PART))

    cdef void _differentiate(self, const Operands* operands, int64_t t, int thread) noexcept nogil:
        cdef int64_t n = self.width, m = self.n_inputs, i
        cdef SoftWorkspace work = self._weigh(t, operands, thread)
        for i in range(n):
            work.factors[i] = -work.factors[i]
        kernels().soft.differentiate(&self.branches, work.reach, work.values, work.factors, n,
                                     work.shares)
        product(Matrix(work.shares, n, False), Matrix(work.inputs, n, True), self.n_splits, n, m,
                operands.gradient + t * self.n_splits * m)
        if operands.block_slopes != NULL:
            product(Matrix(&self.weights[t, 0, 0], m, True), Matrix(work.shares, n, False), m,
                    self.n_splits, n, &self.by_tree[t, 0, 0])

    cdef void _add_slopes(self, const Operands* operands, int64_t part, int thread) noexcept nogil:
        cdef int64_t first = part * SAMPLES_PER_PART
        cdef int64_t t, j, i, n = min(self.width - first, SAMPLES_PER_PART)
        cdef float* total
        cdef const float* tree_slopes
        for t in range(self.n_trees):
            for j in range(self.n_inputs):
                total = operands.block_slopes + self.indices[t, j] * self.width + first
                tree_slopes = &self.by_tree[t, j, first]
                for i in range(n):
                    total[i] += tree_slopes[i]

    def count(self, const float[:, ::1] block, const int32_t[::1] labels not None,
              const float[::1] sample_weights not None, double[:, :, ::1] sums, double[::1] losses):
        """Add each tree's log loss to `losses`, and the leaf update's sums to `sums[t, leaf]`."""
        self._check(block, labels, sample_weights)
        if not (sums.shape[0] == losses.shape[0] == self.n_trees
                and sums.shape[1] == self.n_splits + 1 and sums.shape[2] == self.n_classes):
            raise ValueError("The sums do not match the trees.")
        cdef Operands operands = Operands(&block[0, 0], &labels[0], &sample_weights[0], NULL, NULL,
                                          &sums[0, 0, 0], &losses[0])
        self._for_each(SoftTrees._count, &operands, self.n_trees)

    cdef void _count(self, const Operands* operands, int64_t t, int thread) noexcept nogil:
        cdef int64_t leaf, i, n = self.width
        cdef const float* reach
        cdef double* leaf_sums
        cdef SoftWorkspace work = self._weigh(t, operands, thread)
        for i in range(n):
            operands.losses[t] -= operands.sample_weights[i] * log(work.values[i])
        for leaf in range(self.n_splits + 1):
            reach = work.reach + (self.n_splits + leaf) * n
            leaf_sums = operands.sums + (t * (self.n_splits + 1) + leaf) * self.n_classes
            for i in range(n):
                leaf_sums[operands.labels[i]] += reach[i] * work.factors[i]

    def predict(self, const float[:, ::1] block, bint is_hard):
        """Return the sum of the trees' class probabilities, with a row for each sample."""
        self._check(block)
        cdef Operands operands = Operands(&block[0, 0], NULL, NULL, NULL, NULL, NULL, NULL)
        if is_hard:
            self._for_each(SoftTrees._predict_hard, &operands, self.n_trees)
        else:
            self._for_each(SoftTrees._predict_soft, &operands, self.n_trees)
        return np.asarray(self.by_tree)[:, :self.n_classes].sum(axis=0).T

    cdef void _predict_soft(self, const Operands* operands, int64_t t, int thread) noexcept nogil:
        cdef int64_t n = self.width, k = self.n_classes
        cdef SoftWorkspace work = self._route(t, operands.block, thread)
        product(Matrix(&self.leaves[t, 0, 0], k, True),
                Matrix(work.reach + self.n_splits * n, n, False), k, self.n_splits + 1, n,
                &self.by_tree[t, 0, 0])

    cdef void _predict_hard(self, const Operands* operands, int64_t t, int thread) noexcept nogil:
        cdef int64_t n = self.width, stride = stride_for(self.n_inputs), i, c
        cdef float* samples = &self.scratch[thread * self.per_thread]
        cdef int32_t* nodes = <int32_t*>(samples + n * stride)
        # With the roles of rows and columns swapped, this gives each sample a row.
        kernels().routing.gather(operands.block, n, 1, &self.indices[t, 0], self.n_inputs,
                                 &self.counting[0], n, samples, stride)
        kernels().soft.descend(&self.branches, &self.weights[t, 0, 0], self.n_inputs, samples,
                               stride, n, nodes)
        for i in range(n):
            for c in range(self.n_classes):
                self.by_tree[t, c, i] = self.leaves[t, nodes[i] - self.n_splits, c]
