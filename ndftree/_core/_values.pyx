"""Passes from the root to the leaves that adjust what a tree predicts.

Each takes the nodes' right children and a row of values for each node, which it changes in place.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t

import numpy as np


def smooth(const Py_ssize_t[::1] right, const double[::1] weights, double smoothing,
           const double[::1] limits, double[:, ::1] values):
    """Add `smoothing` samples to each node, at its parent's smoothed values.

    They lie at most `limits` away, so that one wild target cannot spread through the tree.
    """
    cdef Py_ssize_t node, child, side, k
    cdef double step
    if not (right.shape[0] == weights.shape[0] == values.shape[0]
            and limits.shape[0] == values.shape[1]):
        raise ValueError("The arrays do not match.")
    with nogil:
        for node in range(right.shape[0]):
            for side in range(2 if right[node] >= 0 else 0):
                child = right[node] if side else node + 1
                for k in range(values.shape[1]):
                    step = min(max(values[node, k] - values[child, k], -limits[k]), limits[k])
                    values[child, k] += step * smoothing / (weights[child] + smoothing)


def make_monotonic(const Py_ssize_t[::1] right, const int8_t[::1] directions, double[::1] values):
    """Where a node's direction is 1, keep all values on its left at or below those on its right.

    Where it is -1, keep them at or above. The bound between the sides is the children's middle.
    """
    cdef double[::1] bounds = np.empty(2 * right.shape[0])
    if not 0 < right.shape[0] == directions.shape[0] == values.shape[0]:
        raise ValueError("The arrays do not match.")
    bound_values(&right[0], &directions[0], right.shape[0], &bounds[0], &values[0])


cdef void bound_values(const Py_ssize_t* right, const int8_t* directions, Py_ssize_t n_nodes,
                       double* bounds, double* values) noexcept nogil:
    cdef double* lows = bounds
    cdef double* highs = bounds + n_nodes
    cdef Py_ssize_t node, lower, upper
    cdef double low, high, middle
    lows[0], highs[0] = -INFINITY, INFINITY
    for node in range(n_nodes):
        low, high = lows[node], highs[node]
        values[node] = min(max(values[node], low), high)
        if right[node] < 0:
            continue
        lower, upper = node + 1, right[node]
        if directions[node] < 0:
            lower, upper = upper, lower
        middle = min(max((values[lower] + values[upper]) / 2, low), high)
        lows[lower], highs[lower] = low, middle if directions[node] else high
        lows[upper], highs[upper] = middle if directions[node] else low, high
