"""A compact copy of the rows and features that one tree has drawn.

Deep nodes read rows that lie far apart. In the copy they are nearer, and one cache line holds a
row's bins of several features.
"""

cimport cython
from libc.string cimport memcpy

from .._kernels cimport CODES
from ..grow._node cimport collapse

import numpy as np

from .._source import RowSubset

cdef enum:
    SLOTS_AT_ONCE = 1024  # whose codes stay in the cache while each feature is added to them
    FIRST_PRUNED_DEPTH = 4


@cython.final
cdef class DrawnRows:
    """Room for a draw from `n_rows` rows of a source, which have `n_entries` sparse entries."""

    def __init__(self, source, Bins bins not None, n_rows, n_entries, n_planes):
        self.bins = bins
        self.rows = rows = np.zeros(n_rows, np.int32)
        self.source = RowSubset(source, rows)  # which sees each new draw
        self.terms = np.zeros((n_planes, n_rows, 4), np.float32)
        self.codes = np.empty((0, n_rows, CODES), np.uint8)
        self.extents = np.empty((n_rows if bins.n_dense < bins.n_features else 0, 2), np.int64)
        self.entries = np.empty(n_entries + 1, np.int32)
        self.slots = np.empty((2, n_rows), np.int32)
        self.leaves = np.empty(n_rows, np.int32)

    cdef int prepare(self, int32_t n) except -1 nogil:
        self.n, self.n_blocks = n, (self.bins.n_dense_drawn + CODES - 1) // CODES
        if self.n_blocks:
            self.block_width = (self.bins.n_dense_drawn - 1) // self.n_blocks + 1
        if self.n_blocks > self.codes.shape[0]:
            with gil:
                self.codes = np.empty((self.n_blocks, self.rows.shape[0], CODES), np.uint8)
        return 0

    cdef void copy_bins(self, int32_t start, int32_t end, int64_t first_entry) noexcept nogil:
        cdef const int32_t* rows = &self.rows[0]
        cdef const uint8_t* column
        cdef uint8_t* codes
        cdef int64_t first = start, slot, at
        cdef int32_t place
        for slot in range(start, end):
            self.slots[0, slot] = slot
        while first < end:
            for place in range(self.bins.n_dense_drawn):
                column, codes = self.bins.features[place].codes, self.codes_of(place)
                for slot in range(first, min(first + SLOTS_AT_ONCE, <int64_t>end)):
                    codes[CODES * slot] = column[rows[slot]]
            first += SLOTS_AT_ONCE
        if not self.extents.shape[0]:
            return

        cdef const int64_t* row_starts = &self.bins.row_starts[0]
        cdef int32_t* out = &self.entries[first_entry]
        for slot in range(start, end):
            self.extents[slot, 0] = out - &self.entries[0]
            at = row_starts[rows[slot]]
            out = _keep_drawn(&self.bins.entries[0] + at, row_starts[rows[slot] + 1] - at,
                              &self.bins.drawn_cells[0], out)
            self.extents[slot, 1] = out - &self.entries[0]

    cdef void prune(self, LinkedNode* root, double least_gain) noexcept nogil:
        cdef LinkedNode* node = root
        while True:
            while node.children != NULL:
                node = node.children
            while node != root and node != node.parent.children:
                node = node.parent
                if (node.gain < least_gain and node.depth >= FIRST_PRUNED_DEPTH
                        and node.children[0].children == node.children[1].children == NULL):
                    memcpy(self.slots_of(node), self.slots_below(node),
                           node.summary.n_samples * sizeof(int32_t))
                    collapse(node)
            if node == root:
                return
            node += 1


cdef inline int32_t* _keep_drawn(const int32_t* entries, int64_t n, const int32_t* drawn_cells,
                                 int32_t* out) noexcept nogil:
    """Append the cells of the drawn features. Four at a time, their lookups overlap."""
    cdef int32_t cells[4]
    cdef int64_t i, k
    for i in range(n // 4):
        for k in range(4):
            cells[k] = drawn_cells[entries[4 * i + k]]
        for k in range(4):
            out[0] = cells[k]
            out += cells[k] >= 0
    for i in range(n - n % 4, n):
        out[0] = drawn_cells[entries[i]]
        out += out[0] >= 0
    return out
