from libc.stdint cimport int8_t, int32_t, int64_t

from .._kernels cimport FlatTree, Game


# A way down a tree, with the players that it has had to take from either side.
cdef struct Path:
    const FlatTree* tree
    const Game* game
    int8_t* sides  # of each player, and all 0 between calls
    int32_t* taken  # the players, in the order that they were taken
    double* sums  # a row for each player's number
    int64_t width  # of those rows


# Add a tree's exact Shapley values to the path's sums. It must have no networks.
cdef void add_exact_values(const Path* path) noexcept nogil
