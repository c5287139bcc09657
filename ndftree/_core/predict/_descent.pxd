from libc.stdint cimport int32_t

from .._kernels cimport FlatTree
from .._source cimport FeatureSource


# Where the leaves that a block of rows reach are recorded.
cdef struct Tally:
    int32_t first_row  # of the block
    int32_t width
    # Exactly one is given. Both have `width` entries a row, and `leaves` starts at this tree's.
    double* votes
    Py_ssize_t* leaves


# The rows that have reached a node.
cdef struct NodeRows:
    int32_t node, start, end
    bint side  # which of the two buffers holds the rows


# A row that goes on alone, and the node that it has reached.
cdef struct Walker:
    const float* features  # the row's, side by side
    int32_t row, node


# One thread's memory, with room for a block of rows in each list.
cdef struct Workspace:
    float* scratch  # for routing
    NodeRows* waiting  # each holds a row at least, so a deep tree needs no more
    int32_t* buffers[2]  # each split moves its rows from one to the other
    Walker* walkers[2]  # those at thresholds, and those at networks


# Send some rows down a tree.
cdef void descend(const FlatTree* tree, FeatureSource source, const int32_t* rows, int32_t n,
                  Workspace* work, const Tally* tally) noexcept nogil

# Send one row down several trees, and return how many of them it took. The source must have
# its features side by side.
cdef int32_t descend_alone(const FlatTree** trees, int32_t n_trees, FeatureSource source,
                           int32_t row, float* scratch, Tally tally) noexcept nogil
