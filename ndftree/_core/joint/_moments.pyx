"""Measures what each split of a tree sees of some samples."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from .._kernels cimport TILE, TILE_STRIDE, Rule, TreeNode
from .._rule cimport LEAF, NETWORK, route, rule_at
from .._source cimport FeatureSource
from .._tree cimport Tree

import numpy as np

from .._kernels import aligned_floats


def node_moments(Tree tree not None, FeatureSource source not None, samples):
    """Return each node's number of samples, and the mean and variance of each split's inputs.

    The variances of the networks' logits come last. Moments are those of the first tile of samples
    that reach the node, without NaN, so the samples should be in random order.
    """
    if not (tree.n_features == source.n_features
            and 0 <= samples.min() <= samples.max() < source.n_samples):
        raise ValueError("The tree does not match its inputs.")
    arrays = tree._arrays
    cdef int32_t[::1] rows = np.array(samples, np.int32), spare = np.empty_like(rows)
    cdef uint8_t[::1] goes_left = np.empty(rows.shape[0], np.uint8)
    cdef int32_t[:, ::1] spans = np.zeros((tree.node_count, 2), np.int32)
    n_inputs = len(arrays["threshold_inputs"]) + len(arrays["network_inputs"])
    cdef double[:, ::1] inputs = np.zeros((n_inputs, 2))
    cdef double[:, ::1] logits = np.zeros((len(arrays["network_widths"]), 2))
    cdef float[::1] scratch = aligned_floats(tree.view.scratch_size)
    cdef int32_t node, start, n, n_left, i, m
    cdef int64_t slot = 0, j
    cdef const TreeNode* at
    cdef const Rule* rule
    cdef Rule spare_rule
    spans[0, 1] = rows.shape[0]
    with nogil:
        for node in range(tree.node_count):
            at, start, n = &tree.view.nodes[node], spans[node, 0], spans[node, 1]
            if at.kind == LEAF:
                continue
            rule = rule_at(&tree.view, at, &spare_rule)
            m = rule.shape.widths[0]
            slot += m
            if n == 0:
                continue

            # This leaves the tile's inputs in the scratch, and its logits after them.
            route(rule, source, &rows[start], min(n, <int32_t>TILE), &scratch[0], &goes_left[0])
            for j in range(m):
                _measure(&scratch[j * TILE_STRIDE], n, &inputs[slot - m + j, 0])
            if at.kind == NETWORK:
                _measure(&scratch[<int64_t>m * TILE_STRIDE], n, &logits[at.index, 0])
            if n > TILE:
                route(rule, source, &rows[start + TILE], n - TILE, &scratch[0], &goes_left[TILE])
            n_left = 0
            for i in range(n):
                rows[start + n_left] = spare[i - n_left] = rows[start + i]
                n_left += goes_left[i]
            for i in range(n - n_left):
                rows[start + n_left + i] = spare[i]
            spans[node + 1, 0], spans[node + 1, 1] = start, n_left
            spans[at.right, 0], spans[at.right, 1] = start + n_left, n - n_left
    return np.asarray(spans)[:, 1].copy(), *np.asarray(inputs).T, np.asarray(logits)[:, 1]


cdef void _measure(const float* values, int32_t n, double* out) noexcept nogil:
    cdef double origin = 0, total = 0, squares = 0, count = 0
    cdef int32_t i
    for i in range(min(n, <int32_t>TILE)):
        if values[i] == values[i]:
            origin = origin if count else values[i]
            count += 1
            total += values[i] - origin
            squares += (values[i] - origin) * (values[i] - origin)
    if count:
        out[0] = origin + total / count
        out[1] = max(squares / count - (total / count) * (total / count), 0)
