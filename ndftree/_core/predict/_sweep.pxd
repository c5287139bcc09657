cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t

from .._kernels cimport FlatTree, Rule, SweptSplit, SweptThreshold
from .._source cimport FeatureSource

cdef enum:
    MOST_SWEPT_SPLITS = 4095  # of one tree


# Some trees, laid out for the kernels of kernels/sweep.c. It never changes.
@cython.final
cdef class Sweep:
    cdef list owned  # keeps alive what the pointers point into
    cdef int32_t n_trees
    cdef const int32_t* features  # that the trees read
    cdef int32_t n_features
    cdef SweptThreshold* thresholds  # the distinct ones
    cdef int32_t n_thresholds
    cdef Rule* networks  # whose inputs are rows of the block
    cdef SweptSplit* splits  # tree after tree
    cdef int32_t most_leaves  # of a tree
    cdef int64_t scratch_size  # in floats, for a network's layers
    cdef double cycles_per_row, cycles_per_block

    # The bytes that `add_votes` needs.
    cdef int64_t count_bytes(self) noexcept nogil

    # Add the trees' votes for at most SWEPT_ROWS rows. `memory` starts on a cache line.
    cdef void add_votes(self, const FlatTree** trees, FeatureSource source, const int32_t* rows,
                        int32_t n, int32_t width, char* memory, double* votes) noexcept nogil

    # The same for one row, whose features lie side by side. It walks several trees at once.
    cdef void add_votes_alone(self, const FlatTree** trees, FeatureSource source, int32_t row,
                              int32_t width, char* memory, double* votes) noexcept nogil

    cdef inline bint _goes_right(self, int32_t test, const float* values,
                                 float* scratch) noexcept nogil
    cdef object _place_features(self, threshold_inputs, network_inputs, int32_t n_features)
    cdef object _list_thresholds(self, kinds, inputs, values)
    cdef int _list_networks(self, const FlatTree** trees, int32_t n_trees, inputs,
                            weights) except -1
    cdef int _list_splits(self, const FlatTree** trees, int32_t n_trees,
                          const int32_t[::1] tests) except -1


cdef Sweep make_sweep(tuple held, const FlatTree** trees)
