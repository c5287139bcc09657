cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from ..threads._scheduler cimport Scheduler
from ._node cimport LinkedNode
from ._settings cimport Settings
from ._splitter cimport TreeSettings


cdef struct Entry:
    double priority  # the gain of the node's split
    LinkedNode* node


@cython.final
cdef class NodeQueue:
    cdef unsigned char[::1] memory  # behind `entries`
    cdef Entry* entries  # the heap
    cdef Py_ssize_t size

    cdef void push(self, LinkedNode* node, double priority) noexcept nogil
    cdef LinkedNode* pop(self) noexcept nogil


# A tree while it grows.
cdef struct TreeGrowth:
    void* builder  # its `TreeBuilder`
    LinkedNode* root
    TreeSettings tree
    int64_t n_unfinished  # of its tasks


@cython.final
cdef class TreeBuilder:
    cdef Settings settings
    cdef Scheduler scheduler
    cdef object make_splitter  # takes no arguments
    cdef list splitters  # one for each worker that has come to need it
    cdef size_t[::1] splitter_addresses  # a list cannot be indexed without the GIL

    # Grow a tree from a node that has only its samples and their summary. It reorders them, and
    # the caller collapses it afterwards.
    cdef int grow(self, LinkedNode* root, uint64_t seed, int worker) except -1 nogil

    cdef void* _splitter(self, int worker) except NULL nogil
    cdef bint _may_split(self, const TreeGrowth* growth, const LinkedNode* node) noexcept nogil
    cdef int _split(self, const TreeGrowth* growth, LinkedNode* node, int worker) except -1 nogil
    cdef void _report(self, const TreeGrowth* growth, Py_ssize_t n_samples) noexcept nogil
    cdef int _submit(self, TreeGrowth* growth, LinkedNode* node) except -1 nogil
    cdef int _run_task(self, TreeGrowth* growth, LinkedNode* node, int worker) except -1 nogil
    cdef int _grow_depth_first(self, const TreeGrowth* growth, LinkedNode* top,
                               int worker) except -1 nogil
    cdef int _grow_best_first(self, const TreeGrowth* growth, NodeQueue queue, int worker) except -1
    cdef int _split_on_trial(self, const TreeGrowth* growth, LinkedNode* node, NodeQueue queue,
                             int worker) except -1 nogil
