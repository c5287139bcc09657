"""A grown tree, as flat arrays."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint8_t

from ._kernels cimport MAX_LAYERS, TILE_STRIDE, Rule, count_weights
from ._rule cimport LEAF, NETWORK, routing_scratch_size

import numpy as np

from ._layout import check_arrays
from ._votes import leaf_votes

NODE = np.dtype([("right", np.int32), ("index", np.int32), ("kind", np.uint8)], align=True)
# A pickled tree states the version of its arrays. Those of version 1 are laid out the same.
ARRAYS_VERSION = 3


cdef class Tree:
    """The structure, split rules and leaves of one tree. It never changes once made.

    Nodes are numbered depth first, left before right. The attributes that share their names with
    ``sklearn.tree._tree.Tree`` mean the same. There is no ``feature`` or ``threshold``, since most
    nodes test no single column.
    """

    def __init__(self, n_features, width, arrays, smoothing=0.0, version=1):
        """Check the arrays that define a tree. Only a pickle gives a version."""
        if self.arrays is not None:
            raise TypeError("A Tree cannot be changed.")
        if version > ARRAYS_VERSION:
            raise ValueError(f"The tree has format version {version}. Upgrade ndftree to open it.")
        if not 0 <= smoothing < np.inf or (smoothing and "leaf_values" in arrays):
            raise ValueError(f"The tree is damaged: its smoothing is {smoothing}.")
        arrays = check_arrays(arrays, n_features, width)
        self._link(n_features, width, arrays, smoothing)

    cdef int _link(self, n_features, width, arrays, smoothing) except -1:
        self.n_features = n_features
        self._width = width
        self._has_values = "leaf_values" in arrays
        self.smoothing = smoothing
        self.arrays = arrays
        self.derived = []
        self._link_nodes()
        self._link_rules()
        return self._link_votes()

    def _with_smoothing(self, smoothing):
        """Return a tree of classes with the same nodes, which need no second check."""
        cdef Tree tree = Tree.__new__(Tree)
        tree._link(self.n_features, self._width, self.arrays, smoothing)
        return tree

    def __reduce__(self):
        arguments = self.n_features, self._width, self._arrays, self.smoothing, ARRAYS_VERSION
        return Tree, arguments, self._columns

    def __setstate__(self, columns):
        self._columns = columns

    cdef const void* _keep(self, array) except? NULL:
        """Return an array's address, which stays valid for as long as the tree lives."""
        cdef Py_buffer buffer
        self.derived.append(array)
        PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE)
        cdef const void* start = buffer.buf
        PyBuffer_Release(&buffer)
        return start

    cdef int _link_nodes(self) except -1:
        """Find each node's right child. The kinds alone determine the structure."""
        cdef const uint8_t[::1] kinds = self.arrays["kinds"]
        cdef int32_t[:, ::1] waiting = np.empty((kinds.shape[0], 2), np.int32)
        cdef int32_t node, n_waiting = 0, depth = 0, n_thresholds = 0, n_networks = 0
        self.node_count = self.view.n_nodes = kinds.shape[0]
        self.nodes = np.empty(self.node_count, NODE)
        for node in range(self.node_count):
            self.nodes[node].kind = kinds[node]
            self.nodes[node].right = -1
            if kinds[node] == LEAF:
                self.nodes[node].index = self.n_leaves
                self.n_leaves += 1
                self.max_depth = max(self.max_depth, depth)
                if n_waiting:
                    n_waiting -= 1
                    self.nodes[waiting[n_waiting, 0]].right = node + 1
                    depth = waiting[n_waiting, 1]
                continue
            if kinds[node] == NETWORK:
                self.nodes[node].index = n_networks
                n_networks += 1
            else:
                self.nodes[node].index = n_thresholds
                n_thresholds += 1
            depth += 1
            waiting[n_waiting, 0] = node
            waiting[n_waiting, 1] = depth
            n_waiting += 1
        self.view.nodes = &self.nodes[0]
        return 0

    cdef int _link_rules(self) except -1:
        cdef const int32_t[:, ::1] widths = self.arrays["network_widths"]
        cdef const int32_t* inputs = <const int32_t*>self._keep(self.arrays["network_inputs"])
        cdef const float* weights = <const float*>self._keep(self.arrays["network_weights"])
        cdef Rule* rules = <Rule*>self._keep(np.zeros(widths.shape[0] * sizeof(Rule), np.uint8))
        cdef Rule* rule
        cdef Py_ssize_t network
        self.view.threshold_inputs = <const int32_t*>self._keep(self.arrays["threshold_inputs"])
        self.view.thresholds = <const float*>self._keep(self.arrays["thresholds"])
        self.view.networks, self.view.n_networks = rules, widths.shape[0]
        self.view.scratch_size = TILE_STRIDE
        for network in range(widths.shape[0]):
            rule = &rules[network]
            while rule.shape.n_layers < MAX_LAYERS and widths[network, rule.shape.n_layers]:
                rule.shape.widths[rule.shape.n_layers] = widths[network, rule.shape.n_layers]
                rule.shape.n_layers += 1
            rule.shape.widths[rule.shape.n_layers] = 1
            rule.kind, rule.inputs, rule.weights = NETWORK, inputs, weights
            inputs += rule.shape.widths[0]
            weights += count_weights(&rule.shape)
            self.view.scratch_size = max(self.view.scratch_size, routing_scratch_size(&rule.shape))
        return 0

    cdef int _link_votes(self) except -1:
        starts, columns, votes = self._leaf_votes()
        self.view.vote_starts = <const int64_t*>self._keep(starts)
        self.view.vote_columns = <const int32_t*>self._keep(columns)
        self.view.votes = <const double*>self._keep(votes)
        self.view.has_full_votes = len(votes) == <int64_t>self._width * self.n_leaves
        return 0

    def _leaf_votes(self):
        """Return what the leaves predict as CSR arrays: starts, columns and values."""
        if not self._has_values:
            return leaf_votes(self.children_right, self.arrays, self._width, self.max_depth,
                              self.smoothing)
        starts = self._width * np.arange(self.n_leaves + 1, dtype=np.int64)
        columns = np.tile(np.arange(self._width, dtype=np.int32), self.n_leaves)
        return starts, columns, self.arrays["leaf_values"].ravel()

    def apply(self, X):
        """Return the leaf that each row reaches. It takes the same X as its estimator."""
        if self._columns is None:
            raise ValueError("This tree does not know how to read X. Call its estimator instead.")
        return self._columns.find_leaves(self, X)

    @property
    def n_classes(self):
        """The number of classes, or 1 if the leaves hold values."""
        return 1 if self._has_values else self._width

    @property
    def n_outputs(self):
        """The number of values in a leaf, or 1 if the leaves hold classes."""
        return self._width if self._has_values else 1

    @property
    def _arrays(self):
        """The read-only arrays that define the tree; see ``_layout``."""
        return dict(self.arrays)

    @property
    def children_left(self):
        """The left child of each node, or -1 at a leaf."""
        return np.where(self.arrays["kinds"] == LEAF, -1, np.arange(1, self.node_count + 1))

    @property
    def children_right(self):
        """The right child of each node, or -1 at a leaf."""
        # Not through the view, whose type NumPy takes long to parse.
        return self.nodes.base["right"].astype(np.intp)

    @property
    def n_node_samples(self):
        """The number of distinct training samples that reached each node."""
        return self._sum_upwards(self.arrays["leaf_n_samples"][:, None])[:, 0].astype(np.intp)

    @property
    def weighted_n_node_samples(self):
        """The weight of those samples. Fitting rescales the weights to a mean of 1."""
        totals = self.arrays["leaf_weights"]
        if not self._has_values:
            totals = np.bincount(self._entry_leaves(), totals, self.n_leaves)
        return self._sum_upwards(totals[:, None])[:, 0]

    @property
    def value(self):
        """Each class's share of each node's weight, with shape (node_count, 1, n_classes).

        If the leaves hold values: their weighted mean, with shape (node_count, n_outputs, 1).
        """
        if self._has_values:
            return self._pool_values()[0][:, :, None]
        table = np.zeros((self.n_leaves, self._width))
        table[self._entry_leaves(), self.arrays["leaf_classes"]] = self.arrays["leaf_weights"]
        weights = self._sum_upwards(table)
        weights /= weights.sum(axis=1, keepdims=True)
        return weights[:, None, :]

    @property
    def impurity(self):
        """The entropy of each node's classes in bits, or the mean variance of its outputs."""
        if self._has_values:
            return self._pool_values()[1]
        shares = self.value[:, 0]
        return np.abs(np.sum(shares * np.log2(np.where(shares > 0, shares, 1)), axis=1))

    def _pool_values(self):
        """Return each node's means and variance, pooled from its children's so no digit is lost."""
        is_leaf = self.arrays["kinds"] == LEAF
        table, impurities = np.zeros((self.node_count, self._width)), np.zeros(self.node_count)
        table[is_leaf] = self.arrays["leaf_values"]
        impurities[is_leaf] = self.arrays["leaf_impurities"]
        cdef double[:, ::1] means = table
        cdef double[::1] variances = impurities
        cdef const double[:] weights = self.weighted_n_node_samples
        cdef Py_ssize_t node, left, right, k
        cdef double share, step
        for node in reversed(range(self.node_count)):
            if self.nodes[node].kind != LEAF:
                left, right = node + 1, self.nodes[node].right
                share = weights[right] / weights[node]
                variances[node] = (1 - share) * variances[left] + share * variances[right]
                for k in range(self._width):
                    step = means[right, k] - means[left, k]
                    means[node, k] = means[left, k] + share * step
                    variances[node] += share * (1 - share) * step * step / self._width
        return table, impurities

    def compute_node_depths(self):
        """Return the depth of each node, where the root's is 1."""
        depths = np.ones(self.node_count, np.int64)
        cdef int64_t[::1] depth = depths
        cdef int32_t node
        for node in range(self.node_count):
            if self.nodes[node].kind != LEAF:
                depth[node + 1] = depth[self.nodes[node].right] = depth[node] + 1
        return depths

    def _entry_leaves(self):
        return np.repeat(np.arange(self.n_leaves), self.arrays["leaf_sizes"])

    def _sum_upwards(self, leaf_table):
        """Given a row for each leaf, return a row for each node: the sum of the leaves below."""
        table = np.zeros((self.node_count, leaf_table.shape[1]))
        table[self.arrays["kinds"] == LEAF] = leaf_table
        cdef double[:, ::1] sums = table
        cdef Py_ssize_t node, c
        for node in reversed(range(self.node_count)):
            if self.nodes[node].kind != LEAF:
                for c in range(sums.shape[1]):
                    sums[node, c] = sums[node + 1, c] + sums[self.nodes[node].right, c]
        return table
