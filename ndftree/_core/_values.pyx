"""Passes from the root to the leaves that adjust what a tree predicts.

Each takes the nodes' right children and a row of values for each node, which it changes in place.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int8_t

import numpy as np


def smooth(const Py_ssize_t[::1] right, const double[::1] weights, double smoothing,
           const double[:, ::1] reaches, double[:, ::1] values):
    """Pull each node's means towards its parent's, as `smoothing` samples would, keeping totals.

    Beyond a node's reach the pull fades, since a value so far away is no noise.
    """
    cdef Py_ssize_t n_nodes = right.shape[0], node, side, k
    if not (n_nodes == weights.shape[0] == values.shape[0] == reaches.shape[0]
            and reaches.shape[1] == values.shape[1]):
        raise ValueError("The arrays do not match.")
    cdef const double[::1] lows = np.min(values, axis=0), highs = np.max(values, axis=0)
    # The moves are kept apart from the values, in which a wild target would round them away.
    cdef double[::1] moves = np.zeros(n_nodes)
    cdef Py_ssize_t children[2]
    cdef double shares[2]
    cdef double rooms[2]
    cdef double gap, reach, lack, room
    with nogil:
        for k in range(values.shape[1]):
            for node in range(n_nodes):
                if right[node] < 0:
                    continue
                children[0], children[1] = node + 1, right[node]
                lack = moves[node]
                for side in range(2):
                    shares[side] = weights[children[side]] / weights[node]
                    gap = values[node, k] - values[children[side], k] + moves[node]
                    reach = reaches[children[side], k]
                    if fabs(gap) > reach:
                        gap = reach * (reach / gap)
                    moves[children[side]] = gap * smoothing / (weights[children[side]] + smoothing)
                    lack -= shares[side] * moves[children[side]]

                # The children make up for what their total lacks, each by its room to move.
                for side in range(2):
                    room = (highs[k] if lack > 0 else lows[k]) - values[children[side], k]
                    rooms[side] = fabs(room - moves[children[side]])
                room = shares[0] * rooms[0] + shares[1] * rooms[1]
                if room > 0:
                    for side in range(2):
                        moves[children[side]] += lack * (rooms[side] / room)
            for node in range(n_nodes):
                values[node, k] = min(max(values[node, k] + moves[node], lows[k]), highs[k])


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
