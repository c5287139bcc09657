from libc.stdint cimport int64_t


cdef extern from * nogil:
    """
    #define ndf_atomic_add(target, amount) __atomic_fetch_add(target, amount, __ATOMIC_RELAXED)
    #define ndf_atomic_read(target) __atomic_load_n(target, __ATOMIC_RELAXED)
    """
    # Returns the value before.
    int64_t atomic_add "ndf_atomic_add"(int64_t* target, int64_t amount)
    int64_t atomic_read "ndf_atomic_read"(int64_t* target)
