cimport cython
from libc.stdint cimport int32_t, int64_t

from ._locks cimport Changes, Lock
from ._monitor cimport Monitor

ctypedef int (*Work)(void* context, void* item, int worker) except -1 nogil
ctypedef void (*Part)(void* context, int32_t part, int32_t n_parts) noexcept nogil


cdef struct QueuedTask:
    Work work
    void* context
    void* item
    double priority  # the highest is taken first
    int64_t* n_unfinished  # of its group, which is all the tasks that share this counter
    Py_ssize_t after  # in the trace


@cython.final
cdef class Scheduler:
    cdef Monitor monitor
    cdef readonly int n_workers
    cdef bint wants_tasks  # whether it is worth cutting a job into tasks
    cdef list errors  # that jobs and tasks raised
    cdef object trace  # of this run, or None; see `traces`

    # The lock guards all that follows.
    cdef Lock lock
    cdef Changes changes
    cdef QueuedTask* tasks  # the queue, in no order
    cdef Py_ssize_t n_tasks, capacity
    cdef int64_t n_idle, n_with_jobs  # the workers that wait for any task, and those still at jobs

    # Queue a task, which any worker may run. It may queue others in its own group.
    cdef int submit(self, Work work, void* context, void* item, double priority,
                    int64_t* n_unfinished) except -1 nogil

    # Run a group's tasks until all are finished.
    cdef void wait(self, int64_t* n_unfinished, int worker) noexcept nogil

    # Into how many parts a loop should be cut just now, and a call for each part. No result may
    # depend on their number.
    cdef int32_t count_parts(self, int64_t most) noexcept nogil
    cdef void share(self, Part part, void* context, int32_t n_parts) noexcept nogil

    cdef void _work(self, do_job, jobs, int worker) noexcept
    cdef void _fail(self, error) noexcept
    cdef bint _push(self, QueuedTask task) noexcept nogil
    cdef bint _take(self, const int64_t* group, QueuedTask* task) noexcept nogil
    cdef void _serve(self, int64_t* group, const int64_t* n_left, int worker) noexcept nogil
    cdef void _execute(self, QueuedTask task, int worker) noexcept nogil


cdef inline int64_t part_start(int64_t n, int32_t part, int32_t n_parts) noexcept nogil:
    return n * part // n_parts
