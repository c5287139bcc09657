from libc.stdint cimport int32_t, uint8_t, uint64_t

from .._source cimport FeatureSource


# Draws a source's features in random order, a group at a time and none twice. What it draws
# depends only on the generator, never on earlier nodes, so any thread can split any node.
cdef class FeatureSampler:
    cdef FeatureSource source
    cdef int32_t[::1] order  # of the groups, shuffled as far as they are drawn
    cdef int32_t[::1] swaps  # that the shuffle made, for `reset` to undo
    cdef uint8_t[::1] may_vary  # of each group, over the rows
    cdef bint knows_constants  # whether `may_vary` is set
    cdef int32_t n_drawn  # from `order`
    cdef const int32_t* first_groups  # which come before the random ones
    cdef int32_t n_first
    cdef int32_t n_first_drawn

    # Start again for these rows, with some groups to come first.
    cdef void reset(self, const int32_t* rows, int32_t n, const int32_t* first_groups,
                    int32_t n_first) noexcept nogil

    # Draw as many whole groups as fit in `room`. Returns the number of features: 0 at the end.
    cdef int32_t draw(self, int32_t* features, int32_t room, uint64_t* random) noexcept nogil

    cdef int32_t _next_group(self, uint64_t* random) noexcept nogil
