from libc.stdint cimport int64_t

# `thread` is less than `n_threads`, and no two calls that overlap have the same.
ctypedef void (*Body)(void* context, int64_t item, int thread) noexcept nogil

cdef enum LoopSchedule:
    STATIC  # an equal run of items for each thread
    DYNAMIC  # one item at a time

# Call `body` for each item. The caller must not hold the GIL if `body` takes it.
cdef void parallel_for(Body body, void* context, int64_t n_items, int n_threads,
                       LoopSchedule schedule) noexcept nogil

# What `parallel_for` does without OpenMP, for one item or more. Every build has it, for the tests.
cdef void run_in_pool(Body body, void* context, int64_t n_items, int n_threads,
                      LoopSchedule schedule) noexcept nogil
