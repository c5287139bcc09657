"""Parallel loops, on a pool of our own or on OpenMP's threads. No other module starts any.

OpenMP's threads spin at the end of each loop until all have come, which wastes a busy machine. So
they only serve as a fit's long-lived workers. The pool's threads yield and then sleep, and nobody
waits for one that has not begun.

The pool also stands in for OpenMP in two places. On macOS and Windows the wheels of scikit-learn
and PyTorch each bring a runtime, and one more can crash the process. In a forked child GNU's
runtime hangs if any library used it in the parent.
"""

from cython.parallel cimport prange, threadid
from libc.stdlib cimport calloc, free

from ._atomics cimport atomic_add
from ._locks cimport (
    Changes, Lock, acquire, announce, await_change, create_lock, destroy_lock, release,
)


cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define NDF_HAS_OPENMP 1
    #else
    #define NDF_HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #endif
    """
    bint NDF_HAS_OPENMP
    int omp_get_max_threads()

cdef extern from "pythread.h":
    const unsigned long PYTHREAD_INVALID_THREAD_ID
    unsigned long PyThread_start_new_thread(void (*run)(void*) noexcept nogil, void* argument)


cdef struct PoolLoop:
    Body body
    void* context
    int64_t n_items, n_parts, n_taken

# A thread of the pool. It belongs to one loop at a time, so several loops may run at once.
cdef struct PoolWorker:
    PoolWorker* next  # among the idle ones, or those of its loop
    Lock lock  # guards all that follows
    Changes changes
    PoolLoop* offered
    int thread
    bint is_running

# The last to be used comes first, since it may still be awake.
cdef PoolWorker* idle = NULL
cdef Lock idle_lock
create_lock(&idle_lock)
cdef bint uses_openmp = NDF_HAS_OPENMP


def use_new_pool():
    """Run loops on a new pool. A forked child has the records of its parent's threads, not them."""
    global idle, uses_openmp
    idle, uses_openmp = NULL, False
    create_lock(&idle_lock)


def has_openmp():
    return NDF_HAS_OPENMP


def openmp_thread_limit():
    """Return OpenMP's limit for the calling thread, which threadpoolctl can change."""
    return omp_get_max_threads()


cdef void run_workers(Body body, void* context, int n_workers) noexcept nogil:
    cdef int64_t worker
    if n_workers == 1 or not uses_openmp:
        parallel_for(body, context, n_workers, n_workers, STATIC)
    else:
        for worker in prange(n_workers, num_threads=n_workers, schedule="static"):
            body(context, worker, threadid())


cdef void parallel_for(Body body, void* context, int64_t n_items, int n_threads,
                       LoopSchedule schedule) noexcept nogil:
    """Offer a loop to some workers and take parts too. One that has yet to begin is not awaited."""
    if n_items < 1:
        return
    n_threads = max(min(n_threads, n_items), 1)
    cdef PoolLoop loop = PoolLoop(body, context, n_items,
                                  n_threads if schedule == STATIC else n_items, 0)
    cdef PoolWorker* team = NULL
    cdef PoolWorker* worker
    cdef int thread
    for thread in range(1, n_threads):
        worker = _take_worker()
        if worker == NULL:
            break
        worker.next, team = team, worker
        acquire(&worker.lock)
        worker.offered, worker.thread = &loop, thread
        announce(&worker.changes, &worker.lock)
        release(&worker.lock)
    _run_parts(&loop, 0)
    while team != NULL:
        worker, team = team, team.next
        acquire(&worker.lock)
        worker.offered = NULL
        while worker.is_running:
            await_change(&worker.changes, &worker.lock)
        release(&worker.lock)
        _return_worker(worker)


cdef void _run_parts(PoolLoop* loop, int thread) noexcept nogil:
    cdef int64_t part = atomic_add(&loop.n_taken, 1), item
    cdef int64_t length = loop.n_items // loop.n_parts, n_longer = loop.n_items % loop.n_parts
    while part < loop.n_parts:
        for item in range(part * length + min(part, n_longer),
                          (part + 1) * length + min(part + 1, n_longer)):
            loop.body(loop.context, item, thread)
        part = atomic_add(&loop.n_taken, 1)


cdef void _serve(void* argument) noexcept nogil:
    cdef PoolWorker* worker = <PoolWorker*>argument
    cdef PoolLoop* loop
    acquire(&worker.lock)
    while True:
        while worker.offered == NULL:
            await_change(&worker.changes, &worker.lock)
        loop, worker.offered, worker.is_running = worker.offered, NULL, True
        release(&worker.lock)
        _run_parts(loop, worker.thread)
        acquire(&worker.lock)
        worker.is_running = False
        announce(&worker.changes, &worker.lock)


cdef PoolWorker* _take_worker() noexcept nogil:
    global idle
    acquire(&idle_lock)
    cdef PoolWorker* worker = idle
    if worker != NULL:
        idle = worker.next
    release(&idle_lock)
    return worker if worker != NULL else _start_worker()


cdef void _return_worker(PoolWorker* worker) noexcept nogil:
    global idle
    acquire(&idle_lock)
    worker.next, idle = idle, worker
    release(&idle_lock)


cdef PoolWorker* _start_worker() noexcept with gil:
    """Start a thread, or return NULL if the system refuses. Python gives it a large stack."""
    cdef PoolWorker* worker = <PoolWorker*>calloc(1, sizeof(PoolWorker))
    if worker == NULL:
        return NULL
    create_lock(&worker.lock)
    if PyThread_start_new_thread(_serve, worker) == PYTHREAD_INVALID_THREAD_ID:
        destroy_lock(&worker.lock)
        free(worker)
        return NULL
    return worker
