"""Halves the step of a grid of probabilities, and finds where that leaves a label in doubt."""

from libc.stdint cimport uint8_t

import numpy as np


def upsample(const float[:, :, ::1] coarse, float least_lead):
    """Return the finer grid, and a mask of its new points whose best class leads by too little.

    A new point is the mean of the two or four old ones around it.
    """
    cdef Py_ssize_t height = 2 * coarse.shape[0] - 1, width = 2 * coarse.shape[1] - 1
    cdef Py_ssize_t n_classes = coarse.shape[2], row, column, c
    cdef float[:, :, ::1] fine = np.empty((height, width, n_classes), np.float32)
    cdef uint8_t[:, ::1] in_doubt = np.empty((height, width), np.uint8)
    cdef const float* corners[4]
    cdef float* out
    cdef float top, second
    with nogil:
        for row in range(height):
            for column in range(width):
                for c in range(4):
                    corners[c] = &coarse[(row + c // 2) // 2, (column + c % 2) // 2, 0]
                out, top, second = &fine[row, column, 0], 0, 0
                for c in range(n_classes):
                    out[c] = ((corners[0][c] + corners[1][c])
                              + (corners[2][c] + corners[3][c])) * <float>0.25
                for c in range(n_classes):
                    second, top = max(second, min(top, out[c])), max(top, out[c])
                in_doubt[row, column] = (row | column) & (top - second < least_lead)
    return np.asarray(fine), np.asarray(in_doubt).view(bool)
