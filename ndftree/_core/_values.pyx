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
    cdef double[:, ::1] bounds = np.full((right.shape[0], 2), [-INFINITY, INFINITY])
    cdef Py_ssize_t node, lower, upper
    cdef double low, high, middle
    if not right.shape[0] == directions.shape[0] == values.shape[0]:
        raise ValueError("The arrays do not match.")
    for node in range(right.shape[0]):
        low, high = bounds[node, 0], bounds[node, 1]
        values[node] = min(max(values[node], low), high)
        if right[node] < 0:
            continue
        lower, upper = node + 1, right[node]
        if directions[node] < 0:
            lower, upper = upper, lower
        middle = min(max((values[lower] + values[upper]) / 2, low), high)
        bounds[lower, 0], bounds[lower, 1] = low, middle if directions[node] else high
        bounds[upper, 0], bounds[upper, 1] = middle if directions[node] else low, high
