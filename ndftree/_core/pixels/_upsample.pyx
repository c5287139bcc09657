"""Halves the step of a grid of probabilities, and finds where that leaves a label in doubt."""

from libc.stdint cimport uint8_t

import numpy as np


def upsample(coarse, is_halved, float least_lead):
    """Return the finer grid, and a mask of its new points whose best class leads by too little.

    `is_halved` marks the axes that get new points. Each is the mean of the old ones around it.
    """
    shape = [2 * n - 1 if halved else n for n, halved in zip(coarse.shape, is_halved)]
    fine = np.empty((*shape, coarse.shape[len(shape)]), np.float32)
    in_doubt = np.empty(shape, np.uint8)
    if len(shape) == 2:
        _fill(coarse[None], (0, *is_halved), least_lead, fine[None], in_doubt[None])
    else:
        _fill(coarse, tuple(is_halved), least_lead, fine, in_doubt)
    return fine, in_doubt.view(bool)


cdef int _fill(const float[:, :, :, ::1] coarse, (int, int, int) is_halved, float least_lead,
               float[:, :, :, ::1] fine, uint8_t[:, :, ::1] in_doubt) except -1:
    cdef Py_ssize_t n_classes = coarse.shape[3], z, y, x, c, left, right
    cdef int deep, down, across, is_new
    cdef const float* rows[4]
    cdef float* out
    cdef float top, second
    deep, down, across = is_halved
    with nogil:
        for z in range(fine.shape[0]):
            for y in range(fine.shape[1]):
                for c in range(4):
                    rows[c] = &coarse[(z + (c // 2 & deep)) >> deep, (y + (c & down)) >> down, 0, 0]
                for x in range(fine.shape[2]):
                    left, right = (x >> across) * n_classes, ((x + across) >> across) * n_classes
                    out, top, second = &fine[z, y, x, 0], 0, 0
                    for c in range(n_classes):
                        out[c] = _mean(rows, left + c, right + c)
                    if z & deep:
                        for c in range(n_classes):
                            out[c] = (out[c] + _mean(rows + 2, left + c, right + c)) * <float>0.5
                    for c in range(n_classes):
                        second, top = max(second, min(top, out[c])), max(top, out[c])
                    is_new = z & deep | y & down | x & across
                    in_doubt[z, y, x] = is_new & (top - second < least_lead)
    return 0


cdef inline float _mean(const float** rows, Py_ssize_t left, Py_ssize_t right) noexcept nogil:
    return ((rows[0][left] + rows[0][right]) + (rows[1][left] + rows[1][right])) * <float>0.25
