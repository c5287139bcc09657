from libc.stdint cimport int64_t


cdef class Monitor:
    cdef int64_t _stop_requests  # how often `stop` was called
    cdef int64_t _progress  # in fixed point, so that threads can add to it atomically

    cdef bint should_stop(self) noexcept nogil
    cdef void advance(self, double n_trees) noexcept nogil
