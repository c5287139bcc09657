"""Gives each row the target statistics of its level, from the folds that it is not in."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np


def write_out_of_fold(const int32_t[::1] levels, const uint8_t[::1] folds, int n_folds,
                      const float[::1] weights, const float[:, ::1] targets, double prior,
                      const float[:, ::1] stored, const float[::1] settled, int32_t stand_in,
                      float[:, ::1] out):
    """Write a column for each row: its level's features, of which the last are its shrunk means.

    The rows of the fold `n_folds` enter no mean. A level's means go the share `settled` of the way
    to its stored ones. If no other fold has a row's level, the level `stand_in` takes its place.
    """
    cdef int64_t n_rows = levels.shape[0], n_levels = stored.shape[0], n_means = targets.shape[1]
    cdef int64_t width = stored.shape[1]
    if not (n_rows == folds.shape[0] == weights.shape[0] == targets.shape[0] == out.shape[1]
            and out.shape[0] == stored.shape[1] >= n_means
            and 0 <= stand_in < n_levels == settled.shape[0]
            and 0 <= np.min(levels) <= np.max(levels) < n_levels and np.max(folds) <= n_folds):
        raise ValueError("The arrays do not match.")
    # For each level and fold: the weight, and then the weighted sums of the targets.
    cdef double[:, :, ::1] sums = np.zeros((n_levels, n_folds + 1, n_means + 1))
    cdef float[:, :, ::1] features = np.empty((n_levels, n_folds + 1, width), np.float32)
    cdef double[::1] totals = np.empty(n_means + 1)
    cdef double* cell
    cdef const float* found
    cdef int64_t row, level, k
    with nogil:
        for row in range(n_rows):
            cell = &sums[levels[row], folds[row], 0]
            cell[0] += weights[row]
            for k in range(n_means):
                cell[k + 1] += <double>weights[row] * targets[row, k]

        _describe_level(sums, stand_in, -1, &stored[stand_in, 0], settled[stand_in], prior,
                        &totals[0], features)
        for level in range(n_levels):
            if level != stand_in:
                _describe_level(sums, level, stand_in, &stored[level, 0], settled[level], prior,
                                &totals[0], features)

        for row in range(n_rows):
            found = &features[levels[row], folds[row], 0]
            for k in range(width):
                out[k, row] = found[k]


cdef inline void _describe_level(const double[:, :, ::1] sums, int64_t level, int64_t stand_in,
                                 const float* stored, double settled, double prior, double* totals,
                                 float[:, :, ::1] features) noexcept nogil:
    """Fill in a level's features for each fold. The stand-in's must be there already."""
    cdef int64_t n_folds = sums.shape[1] - 1, n_means = sums.shape[2] - 1, fold, k
    cdef int64_t width = features.shape[2], n_fixed = width - n_means
    cdef double is_read, weight, mean
    for k in range(n_means + 1):
        totals[k] = 0
        for fold in range(n_folds):
            totals[k] += sums[level, fold, k]
    for fold in range(n_folds + 1):
        is_read = fold < n_folds
        weight = totals[0] - is_read * sums[level, fold, 0]
        if weight <= 0 and stand_in >= 0:
            for k in range(width):
                features[level, fold, k] = features[stand_in, fold, k]
            continue
        for k in range(n_fixed):
            features[level, fold, k] = stored[k]
        for k in range(n_means):
            mean = (totals[k + 1] - is_read * sums[level, fold, k + 1]) / (weight + prior)
            mean = settled * stored[n_fixed + k] + (1 - settled) * mean
            features[level, fold, n_fixed + k] = mean
