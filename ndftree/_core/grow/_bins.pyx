"""Features cut into at most 255 bins, once for a whole fit."""

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint8_t

from .._kernels cimport MAX_LANES
from .._random cimport random_below

import numpy as np


def find_bins(const float[:] values, const float[::1] edges):
    """Return how many edges lie below each value. NaN gets the number after the last bin's."""
    cdef float[::1] padded = np.full(256, np.inf, np.float32)
    cdef uint8_t[::1] codes = np.empty(values.shape[0], np.uint8)
    cdef Py_ssize_t i, code, step
    cdef const float* bounds = &padded[0]
    if edges.shape[0] > 254:
        raise ValueError("There are more than 255 bins.")
    padded[:edges.shape[0]] = edges
    with nogil:
        for i in range(values.shape[0]):
            code = 0
            for step in range(7, -1, -1):
                code += (bounds[code + (1 << step) - 1] < values[i]) << step
            codes[i] = edges.shape[0] + 1 if isnan(values[i]) else code
    return np.asarray(codes)


@cython.final
cdef class Bins:
    """The binned features of a fit.

    Each column is a feature's number, its direction, its edges with infinity, and its `find_bins`.
    """

    def __init__(self, list columns, n_drawn):
        cdef const float[::1] edges
        cdef const uint8_t[::1] codes
        cdef BinnedFeature* feature
        self.columns, self.n_features = columns, len(columns)
        self.n_drawn = min(n_drawn, len(columns))
        self.memory = np.empty((len(columns) + self.n_drawn + 1) * sizeof(BinnedFeature), np.uint8)
        self.every = feature = <BinnedFeature*>&self.memory[0]
        self.features = self.every + self.n_features
        for number, direction, edges, codes in columns:
            feature.feature, feature.direction = number, direction
            feature.edges, feature.codes, feature.n_bins = &edges[0], &codes[0], edges.shape[0]
            feature.has_missing = np.max(codes) == feature.n_bins
            feature += 1

    cdef void draw(self, uint64_t* random) noexcept nogil:
        """Take each feature with the chance that leaves the right number in the end."""
        cdef int32_t j, n = 0
        self.n_cells = 0
        for j in range(self.n_features):
            if random_below(random, self.n_features - j) < self.n_drawn - n:
                self.features[n] = self.every[j]
                self.features[n].first_cell = self.n_cells
                self.n_cells += self.every[j].n_bins + 1
                n += 1
        self.n_cells = (self.n_cells // MAX_LANES + 2) * MAX_LANES

    cdef const BinnedFeature* find_drawn(self, int32_t feature) noexcept nogil:
        cdef const BinnedFeature* drawn = self.features
        while drawn.feature != feature:
            drawn += 1
        return drawn
