"""The values of a boosted tree's leaves. They come from all of a bag's rows, drawn or not."""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from .._rule cimport NETWORK, routing_scratch_size
from .._values cimport bound_values
from ..grow._node cimport link_tree, next_node, node_arrays

import numpy as np

RESIDUAL = np.dtype([("value", np.float64), ("weight", np.float32)], align=True)

# The places of a node's sums.
cdef enum:
    COUNT, WEIGHT, GRADIENTS


@cython.final
cdef class LeafFitter:
    def __init__(self, Loss loss not None, l2, directions, Rows rows not None):
        self.loss, self.l2, self.directions, self.n_parts = loss, l2, directions, rows.n_parts
        self.residuals = np.empty(rows.n if loss.quantile else 0, RESIDUAL)
        self._reserve(128)

    cdef int _reserve(self, Py_ssize_t n_nodes) except -1:
        self.right, self.node_directions = np.empty(n_nodes, np.intp), np.zeros(n_nodes, np.int8)
        self.values, self.bounds = np.empty(n_nodes * self.loss.width), np.empty(2 * n_nodes)
        self.sums = np.empty((self.n_parts, n_nodes, GRADIENTS + 2 * self.loss.width))
        return 0

    cdef int64_t number_nodes(self, LinkedNode* root, DrawnRows drawn) except -1 nogil:
        cdef LinkedNode* node = root
        cdef int32_t* leaves = &drawn.leaves[0]
        cdef const int32_t* slots
        cdef int32_t number = 0, i
        cdef int64_t scratch_size = 0
        while node != NULL:
            node.number = number
            if node.children == NULL:
                free(node.cache)
                node.cache, slots = NULL, drawn.slots_of(node)
                for i in range(node.summary.n_samples):
                    leaves[slots[i]] = number
            else:
                scratch_size = max(scratch_size, routing_scratch_size(&node.rule.shape))
                if node.rule.kind != NETWORK:
                    drawn.bins.note_cut(node.rule.inputs[0], node.depth)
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
        return scratch_size

    cdef void sum_part(self, Rows rows, int32_t part, const float* gradients,
                       const float* hessians) noexcept nogil:
        cdef int64_t width = self.loss.width, step = self.sums.shape[2], i, k
        cdef const int32_t* nodes = &rows.nodes[0]
        cdef const int32_t* numbers = &rows.rows[0]
        cdef const float* weights = &rows.weights[0]
        cdef double* of_part = &self.sums[part, 0, 0]
        cdef double* sums
        memset(of_part, 0, self.n_nodes * step * sizeof(double))
        for i in range(rows.starts[part], rows.starts[part + 1]):
            sums = of_part + nodes[numbers[i]] * step
            sums[COUNT] += 1
            sums[WEIGHT] += weights[i]
            if width == 1:
                sums[GRADIENTS] += gradients[i]
                sums[GRADIENTS + 1] += hessians[i]
                continue
            for k in range(width):
                sums[GRADIENTS + k] += gradients[i * width + k]
            for k in range(width):
                sums[GRADIENTS + width + k] += hessians[i * width + k]

    cdef int fit(self, LinkedNode* root, Rows rows, double learning_rate) except -1 nogil:
        cdef double* values = &self.values[0]
        cdef double* sums = &self.sums[0, 0, 0]
        cdef const double* of_part
        cdef double most = self.loss.greatest_step, step
        cdef int64_t width = self.loss.width, part, node, i
        for part in range(1, self.n_parts):
            of_part = &self.sums[part, 0, 0]
            for i in range(self.n_nodes * self.sums.shape[2]):
                sums[i] += of_part[i]
        for node in range(self.n_nodes):
            sums = &self.sums[0, node, GRADIENTS]
            for i in range(width):
                step = sums[i] / max(sums[width + i] + self.l2, 1e-12)
                values[node * width + i] = min(max(step, -most), most)
        if self.loss.quantile:
            self._take_quantiles(rows)
        for i in range(self.n_nodes * width):
            values[i] *= learning_rate
        if self.directions is not None:
            self._pool_upwards()
            bound_values(&self.right[0], &self.node_directions[0], self.n_nodes, &self.bounds[0],
                         values)
        return self._store(root)

    cdef void _take_quantiles(self, Rows rows) noexcept nogil:
        """Sort the residuals by leaf, with `bounds` holding where each leaf's next one goes."""
        cdef int32_t node, i, count, end = 0
        for node in range(self.n_nodes):
            self.bounds[node] = end
            end += <int32_t>self.sums[0, node, COUNT]
        for i in range(rows.n):
            node = rows.nodes[rows.rows[i]]
            self.residuals[<int32_t>self.bounds[node]] = Residual(rows.y[i] - rows.scores[i, 0],
                                                                  rows.weights[i])
            self.bounds[node] += 1
        for node in range(self.n_nodes):
            count = <int32_t>self.sums[0, node, COUNT]
            if count:
                self.values[node] = _select(&self.residuals[<int32_t>self.bounds[node] - count],
                                            count, self.loss.quantile * self.sums[0, node, WEIGHT])

    cdef void _pool_upwards(self) noexcept nogil:
        """Give each split the mean of its children's values. There is one score."""
        cdef Py_ssize_t node, right
        cdef double weight
        for node in reversed(range(self.n_nodes)):
            right = self.right[node]
            if right >= 0:
                weight = self.sums[0, node + 1, WEIGHT] + self.sums[0, right, WEIGHT]
                self.sums[0, node, WEIGHT] = weight
                self.values[node] = self.values[node + 1] + (
                    self.values[right] - self.values[node + 1]
                ) * self.sums[0, right, WEIGHT] / weight

    cdef int _store(self, LinkedNode* root) except -1 nogil:
        """Write each leaf's count, weight and values as a row of the root's cache."""
        cdef int64_t width = self.loss.width, node
        cdef double* out = <double*>malloc((self.n_nodes // 2 + 1) * (width + 2) * sizeof(double))
        if out == NULL:
            raise MemoryError("There is no memory left for the tree's leaves.")
        root.cache = out
        for node in range(self.n_nodes):
            if self.right[node] < 0:
                out[0], out[1] = self.sums[0, node, COUNT], self.sums[0, node, WEIGHT]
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
