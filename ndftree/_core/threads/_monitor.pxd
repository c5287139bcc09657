from libc.stdint cimport int64_t


cdef class Monitor:
    cdef int64_t _stop_requests
    cdef int64_t _progress

    cdef bint should_stop(self) noexcept nogil
    cdef void advance(self, double n_trees) noexcept nogil
