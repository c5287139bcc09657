"""The values of a boosted tree's leaves. They come from all of a bag's rows, drawn or not."""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .._values cimport bound_values
from ..grow._node cimport link_tree, next_node, node_arrays

import numpy as np

RESIDUAL = np.dtype([("value", np.float64), ("weight", np.float32)], align=True)


@cython.final
cdef class LeafFitter:
    def __init__(self, Loss loss not None, l2, directions, n_rows):
        self.loss, self.l2, self.directions = loss, l2, directions
        self.residuals = np.empty(n_rows if loss.quantile else 0, RESIDUAL)
        self._reserve(128)

    cdef int _reserve(self, Py_ssize_t n_nodes) except -1:
        self.right, self.node_directions = np.empty(n_nodes, np.intp), np.zeros(n_nodes, np.int8)
        self.counts, self.weights = np.empty(n_nodes, np.int32), np.empty(n_nodes)
        self.hessians, self.values = np.empty((2, n_nodes * self.loss.width))
        self.bounds = np.empty(2 * n_nodes)
        return 0

    cdef int number_nodes(self, LinkedNode* root, Rows rows) except -1 nogil:
        cdef LinkedNode* node = root
        cdef int32_t* nodes = &rows.nodes[0]
        cdef int32_t number = 0, i
        while node != NULL:
            node.number = number
            if node.children == NULL:
                free(node.cache)
                node.cache = NULL
                for i in range(node.summary.n_samples):
                    nodes[node.samples[i].row] = number
            node = next_node(node, root)
            number += 1
        self.n_nodes = number
        if number > self.right.shape[0]:
            with gil:
                self._reserve(2 * <Py_ssize_t>number)
        node = root
        while node != NULL:
            self.right[node.number] = -1 if node.children == NULL else node.children[1].number
            if node.children != NULL and self.directions is not None:
                self.node_directions[node.number] = self.directions[node.rule.inputs[0]]
            node = next_node(node, root)
        return 0

    cdef int fit(self, LinkedNode* root, Rows rows, const float* gradients, const float* hessians,
                 double learning_rate) except -1 nogil:
        cdef double* values = &self.values[0]
        cdef double most = self.loss.greatest_step
        cdef int64_t i, n_values = <int64_t>self.n_nodes * self.loss.width
        self._sum_terms(rows, gradients, hessians)
        if self.loss.quantile:
            self._take_quantiles(rows)
        else:
            for i in range(n_values):
                values[i] /= max(self.hessians[i] + self.l2, 1e-12)
                values[i] = min(max(values[i], -most), most)
        for i in range(n_values):
            values[i] *= learning_rate
        if self.directions is not None:
            self._pool_upwards()
            bound_values(&self.right[0], &self.node_directions[0], self.n_nodes, &self.bounds[0],
                         values)
        return self._store(root)

    cdef void _sum_terms(self, Rows rows, const float* gradients,
                         const float* hessians) noexcept nogil:
        cdef int64_t width = self.loss.width, i, k, node
        cdef double* gradient_sums = &self.values[0]
        cdef double* hessian_sums = &self.hessians[0]
        cdef double* weights = &self.weights[0]
        cdef int32_t* counts = &self.counts[0]
        memset(gradient_sums, 0, self.n_nodes * width * sizeof(double))
        memset(hessian_sums, 0, self.n_nodes * width * sizeof(double))
        memset(weights, 0, self.n_nodes * sizeof(double))
        memset(counts, 0, self.n_nodes * sizeof(int32_t))
        for i in range(rows.n):
            node = rows.nodes[rows.rows[i]]
            counts[node] += 1
            weights[node] += rows.weights[i]
            if width == 1:
                gradient_sums[node] += gradients[i]
                hessian_sums[node] += hessians[i]
                continue
            for k in range(width):
                gradient_sums[node * width + k] += gradients[i * width + k]
                hessian_sums[node * width + k] += hessians[i * width + k]

    cdef void _take_quantiles(self, Rows rows) noexcept nogil:
        """Sort the residuals by leaf, with `bounds` holding where each leaf's next one goes."""
        cdef int32_t node, i, end = 0
        for node in range(self.n_nodes):
            self.bounds[node] = end
            end += self.counts[node]
        for i in range(rows.n):
            node = rows.nodes[rows.rows[i]]
            self.residuals[<int32_t>self.bounds[node]] = Residual(rows.y[i] - rows.scores[i, 0],
                                                                  rows.weights[i])
            self.bounds[node] += 1
        for node in range(self.n_nodes):
            if self.counts[node]:
                self.values[node] = _select(
                    &self.residuals[<int32_t>self.bounds[node] - self.counts[node]],
                    self.counts[node], self.loss.quantile * self.weights[node])

    cdef void _pool_upwards(self) noexcept nogil:
        """Give each split the mean of its children's values. There is one score."""
        cdef Py_ssize_t node, right
        for node in reversed(range(self.n_nodes)):
            right = self.right[node]
            if right >= 0:
                self.weights[node] = self.weights[node + 1] + self.weights[right]
                self.values[node] = self.values[node + 1] + (
                    self.values[right] - self.values[node + 1]
                ) * self.weights[right] / self.weights[node]

    cdef int _store(self, LinkedNode* root) except -1 nogil:
        """Write each leaf's count, weight and values as a row of the root's cache."""
        cdef int64_t width = self.loss.width, node
        cdef double* out = <double*>malloc((self.n_nodes // 2 + 1) * (width + 2) * sizeof(double))
        if out == NULL:
            raise MemoryError("There is no memory left for the tree's leaves.")
        root.cache = out
        for node in range(self.n_nodes):
            if self.right[node] < 0:
                out[0], out[1] = self.counts[node], self.weights[node]
                memcpy(out + 2, &self.values[node * width], width * sizeof(double))
                out += width + 2
        return 0

    cdef Tree flatten(self, LinkedNode* root, int32_t n_features, double factor):
        arrays = node_arrays(root)
        cdef Py_ssize_t n_leaves = len(arrays["leaf_n_samples"])
        leaves = np.asarray(<double[:n_leaves, :self.loss.width + 2]>root.cache)
        arrays |= {
            "leaf_n_samples": leaves[:, 0].astype(np.int32),
            "leaf_weights": leaves[:, 1],
            "leaf_values": leaves[:, 2:] * factor,
            "leaf_impurities": np.zeros(n_leaves),
        }
        return link_tree(arrays, n_features, self.loss.width, 0)


cdef double _select(Residual* items, int32_t n, double wanted) noexcept nogil:
    """Return the least value with at least `wanted` weight at or below it, by quickselect."""
    cdef int32_t n_below, n_up_to
    cdef double pivot, below, equal
    while True:
        pivot = items[n // 2].value
        n_below = _move_to_front(items, n, pivot, False, &below)
        if n_below and wanted <= below:
            n = n_below
            continue
        n_up_to = n_below + _move_to_front(items + n_below, n - n_below, pivot, True, &equal)
        if n_up_to == n or n_up_to == n_below or wanted <= below + equal:
            return pivot
        items, n, wanted = items + n_up_to, n - n_up_to, wanted - below - equal


cdef inline int32_t _move_to_front(Residual* items, int32_t n, double pivot, bint takes_equal,
                                   double* weight) noexcept nogil:
    """Return how many items lie below the pivot, and write their weight."""
    cdef int32_t n_moved = 0, i
    cdef double total = 0
    cdef bint moves
    cdef Residual item
    for i in range(n):
        item = items[i]
        moves = item.value <= pivot if takes_equal else item.value < pivot
        items[i] = items[n_moved]
        items[n_moved] = item
        n_moved += moves
        total += item.weight * moves
    weight[0] = total
    return n_moved
