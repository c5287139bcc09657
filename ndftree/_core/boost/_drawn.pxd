cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from ..grow._node cimport LinkedNode
from ._bins cimport Bins


# The rows that one tree grows on. Each has a *slot*, and all that the tree reads is kept by slot.
@cython.final
cdef class DrawnRows:
    cdef Bins bins
    cdef int32_t n  # the slots in use
    cdef readonly object source  # the features of each slot
    cdef int32_t[::1] rows  # in the bag's source
    cdef float[:, :, ::1] terms  # as `Newton` reads them
    cdef uint8_t[:, :, ::1] codes  # for each block of the drawn dense features, and each slot
    cdef int32_t n_blocks, block_width
    cdef int64_t[:, ::1] extents  # of each slot's entries
    cdef int32_t[::1] entries  # the cells of the drawn sparse features
    cdef int32_t[:, ::1] slots  # two lists, between which each split moves its node's run
    cdef int32_t[::1] leaves  # the number of the node at which each slot ends

    # Make room for n rows, and for the features that the bins have drawn.
    cdef int prepare(self, int32_t n) except -1 nogil

    # Copy the bins of some slots whose `rows` are set. Their entries start at `first_entry`.
    cdef void copy_bins(self, int32_t start, int32_t end, int64_t first_entry) noexcept nogil

    # Undo the splits that gain less than this many nats, and have none below them that gains more.
    cdef void prune(self, LinkedNode* root, double least_gain) noexcept nogil

    cdef inline int32_t* slots_of(self, const LinkedNode* node) noexcept nogil:
        return &self.slots[node.depth % 2, node.first_slot]

    cdef inline int32_t* slots_below(self, const LinkedNode* node) noexcept nogil:
        return &self.slots[1 - node.depth % 2, node.first_slot]

    cdef inline uint8_t* codes_of(self, int32_t place) noexcept nogil:
        """Return a drawn dense feature's bins, which lie CODES apart."""
        return &self.codes[place // self.block_width, 0, place % self.block_width]
