"""Features cut into at most 255 bins, once for a whole fit.

A *dense* feature has a bin for each row. A *sparse* one has the same value in nearly all rows, and
lists only the others.
"""

cimport cython
from libc.math cimport isnan
from libc.string cimport memset

from .._kernels cimport MAX_LANES, MOST_SPARSE_BINS, allocate
from .._random cimport random_below
from .._rule cimport LEAF, NETWORK

import numpy as np

MOST_BINS_IF_SPARSE = MOST_SPARSE_BINS
# Further down, a tree cuts nearly every feature that it has.
cdef int32_t LEVELS_THAT_BEQUEATH = 6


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

    `dense` has each feature's number, its edges with infinity, and its `find_bins`. `sparse` is a
    `SparseBins`, and `directions` has an entry for each of the source's features. A tree draws
    `n_drawn` features, of which up to `most_inherited` are among those that the last tree cut.
    """

    def __init__(self, list dense, sparse, directions, n_drawn, most_inherited):
        cdef const float[::1] edges
        cdef const uint8_t[::1] codes
        cdef const int64_t[:, ::1] fields = sparse.fields
        cdef const int64_t[::1] signs = np.asarray(directions, np.int64)
        cdef Py_ssize_t j
        self.owned = [dense, sparse]
        self.n_dense, self.n_features = len(dense), len(dense) + fields.shape[0]
        self.n_drawn, self.most_inherited = min(n_drawn, self.n_features), most_inherited
        self.every = <BinnedFeature*>allocate(
            self.owned, (self.n_features + self.n_drawn) * sizeof(BinnedFeature))
        self.features = self.every + self.n_features
        cdef BinnedFeature* feature = self.every
        for feature.feature, bounds, codes in dense:
            self.owned.append(np.append(bounds, np.float32("nan")))
            edges = self.owned[len(self.owned) - 1]
            feature.edges, feature.codes, feature.n_bins = &edges[0], &codes[0], len(bounds)
            feature.has_missing = np.max(codes) == feature.n_bins
            feature += 1
        edges = sparse.edges
        cdef int64_t n_sparse_cells = 0, n_edges = 0
        for j in range(fields.shape[0]):
            feature.feature, feature.n_bins = fields[j, 0], fields[j, 1]
            feature.common_bin, feature.has_missing = fields[j, 2], fields[j, 3]
            feature.edges, feature.first_cell = &edges[n_edges], n_sparse_cells
            n_edges += feature.n_bins
            n_sparse_cells += _count_cells(feature)
            feature += 1
        self.numbers = np.full(signs.shape[0], -1, np.int32)
        for j in range(self.n_features):
            self.numbers[self.every[j].feature] = j
            self.every[j].direction = signs[self.every[j].feature]
        self.row_starts, self.entries = sparse.row_starts, sparse.entries
        self.drawn_cells = np.empty(n_sparse_cells + 1, np.int32)
        self.was_cut = np.zeros(self.n_features + 1, np.uint8)

    def follow(self, tree):
        """Go on from a tree, or from None."""
        self.was_cut[:] = 0
        if tree is not None:
            kinds = tree._arrays["kinds"]
            depths = tree.compute_node_depths()[(kinds != LEAF) & (kinds != NETWORK)] - 1
            for feature, depth in zip(tree._arrays["threshold_inputs"], depths):
                self.note_cut(feature, depth)

    cdef void note_cut(self, int32_t feature, int32_t depth) noexcept nogil:
        if depth < LEVELS_THAT_BEQUEATH and self.numbers[feature] >= 0:
            self.was_cut[self.numbers[feature]] = True

    cdef void draw(self, uint64_t* random) noexcept nogil:
        """Take each feature with the chance that leaves the right number in the end."""
        cdef int32_t j, n_cut = 0, n = 0
        for j in range(self.n_features):
            n_cut += self.was_cut[j]
        cdef int32_t n_inherited = min(n_cut, self.most_inherited), n_wanted = n_inherited
        for j in range(self.n_features):
            if self.was_cut[j]:
                self.was_cut[j] = random_below(random, n_cut) < n_wanted
                n_cut, n_wanted = n_cut - 1, n_wanted - self.was_cut[j]

        cdef int32_t n_left = self.n_features - n_inherited
        n_wanted = self.n_drawn - n_inherited
        self.n_cells = self.first_sparse_cell = self.n_dense_drawn = 0
        memset(&self.drawn_cells[0], -1, self.drawn_cells.shape[0] * sizeof(int32_t))
        for j in range(self.n_features):
            if not self.was_cut[j]:
                n_left -= 1
                if random_below(random, n_left + 1) >= n_wanted:
                    continue
                n_wanted -= 1
            self.was_cut[j] = False
            self._take(j, n)
            n += 1
        self.n_cells = (self.n_cells // MAX_LANES + 2) * MAX_LANES

    cdef void _take(self, int32_t number, int32_t place) noexcept nogil:
        cdef const BinnedFeature* feature = &self.every[number]
        cdef int64_t cell
        self.features[place] = feature[0]
        self.features[place].first_cell = self.n_cells
        if number < self.n_dense:
            self.n_cells += feature.n_bins + 1
            self.n_dense_drawn, self.first_sparse_cell = place + 1, self.n_cells
            return
        for cell in range(feature.first_cell, feature.first_cell + _count_cells(feature)):
            self.drawn_cells[cell] = self.n_cells
            self.n_cells += 1


cdef inline int32_t _count_cells(const BinnedFeature* sparse) noexcept nogil:
    return sparse.n_bins - 1 + sparse.has_missing
