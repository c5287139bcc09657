"""Turns the class weights in a tree's leaves into the probabilities that they predict."""

from libc.stdint cimport int32_t, int64_t

import numpy as np

# Smoothing gives every class some share of every leaf. Dropping the smallest keeps leaves sparse.
cdef double LEAST_BORROWED_SHARE = 1.0 / 256


def leaf_votes(children_right, arrays, n_classes, max_depth, smoothing):
    """Return the leaves' probabilities as CSR arrays: starts, classes and values."""
    sizes, classes, weights = arrays["leaf_sizes"], arrays["leaf_classes"], arrays["leaf_weights"]
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = sizes.cumsum(dtype=np.int64)
    if smoothing > 0:
        starts, classes, weights = _smooth(
            children_right, starts, classes, weights, n_classes, max_depth, smoothing
        )
    return starts, classes, _as_shares(starts, weights)


cdef object _as_shares(const int64_t[::1] starts, const double[::1] weights):
    shares = np.empty(weights.shape[0])
    cdef double[::1] out = shares
    cdef Py_ssize_t leaf, entry
    cdef double total
    for leaf in range(starts.shape[0] - 1):
        total = 0
        for entry in range(starts[leaf], starts[leaf + 1]):
            total += weights[entry]
        for entry in range(starts[leaf], starts[leaf + 1]):
            out[entry] = weights[entry] / total
    return shares


cdef tuple _smooth(const Py_ssize_t[::1] right, const int64_t[::1] starts,
                   const int32_t[::1] classes, const double[::1] weights, int32_t n_classes,
                   int32_t max_depth, double smoothing):
    """Add `smoothing` samples to each node, shared out like its parent's smoothed distribution."""
    cdef Py_ssize_t n_nodes = right.shape[0], n_leaves = starts.shape[0] - 1
    # For each node: its depth, and the node that follows its subtree.
    cdef int64_t[:, ::1] places = np.zeros((n_nodes, 2), np.int64)
    cdef double[:, ::1] path = np.empty((max_depth + 1, n_classes))
    cdef double[::1] node_weights = np.zeros(n_classes)
    cdef int64_t[::1] new_starts = np.zeros(n_leaves + 1, np.int64)
    cdef int32_t[::1] new_classes = np.empty(classes.shape[0] + n_classes, np.int32)
    cdef double[::1] new_weights = np.empty(classes.shape[0] + n_classes)
    cdef Py_ssize_t node, entry, size = 0, leaf = 0, depth, last_leaf
    cdef int32_t c
    cdef double total, borrowed

    places[0, 1] = n_nodes
    for node in range(n_nodes):
        depth = places[node, 0]
        last_leaf = leaf + (places[node, 1] - node + 1) // 2
        total = 0
        for entry in range(starts[leaf], starts[last_leaf]):
            node_weights[classes[entry]] += weights[entry]
            total += weights[entry]
        for c in range(n_classes):
            borrowed = path[depth - 1, c] if depth else node_weights[c] / total
            path[depth, c] = (node_weights[c] + smoothing * borrowed) / (total + smoothing)

        if right[node] >= 0:
            places[node + 1, 0] = places[right[node], 0] = depth + 1
            places[node + 1, 1] = right[node]
            places[right[node], 1] = places[node, 1]
        else:
            if size + n_classes > new_classes.shape[0]:
                new_classes = np.resize(new_classes, 2 * size + n_classes)
                new_weights = np.resize(new_weights, 2 * size + n_classes)
            for c in range(n_classes):
                if node_weights[c] > 0 or path[depth, c] >= LEAST_BORROWED_SHARE:
                    new_classes[size], new_weights[size] = c, path[depth, c]
                    size += 1
            leaf += 1
            new_starts[leaf] = size
        node_weights[:] = 0
    return np.asarray(new_starts), np.array(new_classes[:size]), np.array(new_weights[:size])
