cimport cython
from libc.stdint cimport int32_t, uint64_t

from .._monitor cimport Monitor
from .._source cimport FeatureSource
from ._criterion cimport Criterion, Sample
from ._node cimport Node
from ._settings cimport Settings
from ._splitter cimport TreeSettings


cdef struct Entry:
    double priority
    Node* node


@cython.final
cdef class NodeQueue:
    cdef unsigned char[::1] memory
    cdef Entry* entries
    cdef Py_ssize_t size

    cdef void push(self, Node* node, double priority) noexcept nogil
    cdef Node* pop(self) noexcept nogil


@cython.final
cdef class TreeBuilder:
    cdef Settings settings
    cdef FeatureSource source
    cdef Criterion criterion
    cdef Monitor monitor
    cdef int n_threads
    cdef list splitters
    cdef size_t[::1] splitter_addresses  # a list cannot be indexed without the GIL
    cdef NodeQueue queue, large
    cdef Node* root
    cdef TreeSettings tree

    # Grow a tree from an empty node, reordering the samples. The caller collapses it afterwards.
    cdef int grow(self, Node* root, Sample* samples, int32_t n, uint64_t seed) except -1 nogil

    cdef int _check(self, const Sample[::1] samples) except -1
    cdef int _split(self, Node* node, int thread, int n_threads) except -1 nogil
    cdef void _report(self, Py_ssize_t n_samples) noexcept nogil
    cdef int _grow_depth_first(self, Node* top, int thread) except -1 nogil
    cdef int _grow_in_parallel(self, NodeQueue queue, NodeQueue large) except -1 nogil
    cdef int _grow_best_first(self, NodeQueue queue) except -1 nogil
    cdef int _split_on_trial(self, Node* node, NodeQueue queue) except -1 nogil
