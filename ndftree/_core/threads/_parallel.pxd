from libc.stdint cimport int64_t

# `thread` is less than `n_threads`, and no two calls that overlap have the same.
ctypedef void (*Body)(void* context, int64_t item, int thread) noexcept nogil

cdef enum LoopSchedule:
    STATIC  # an equal run of items for each thread
    DYNAMIC  # one item at a time

# Call `body` for each item. The caller must not hold the GIL if `body` takes it.
cdef void parallel_for(Body body, void* context, int64_t n_items, int n_threads,
                       LoopSchedule schedule) noexcept nogil

# The same, for a long call on each of some threads.
cdef void run_workers(Body body, void* context, int n_workers) noexcept nogil
