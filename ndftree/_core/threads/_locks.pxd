# Locks, and waiting for a change in what a lock guards.

from libc.stdint cimport int64_t

from ._atomics cimport atomic_add, atomic_read


cdef extern from "locks.h" nogil:
    ctypedef struct Lock "ndf_lock":
        pass
    void create_lock "ndf_lock_create"(Lock* lock)
    void destroy_lock "ndf_lock_destroy"(Lock* lock)
    void acquire "ndf_acquire"(Lock* lock)
    void release "ndf_release"(Lock* lock)
    void sleep "ndf_sleep"(Lock* lock)
    void wake_all "ndf_wake_all"(Lock* lock)
    void yield_processor "ndf_yield"()

cdef enum:
    # Waking a thread takes longer than many tasks do, so an idle one first yields this often.
    POLLS_BEFORE_SLEEP = 1000

# How often the guarded state has changed, and how many threads wait for more. It starts as zeros.
cdef struct Changes:
    int64_t count, n_asleep


# Both are entered and left with the lock.

cdef inline void await_change(Changes* changes, Lock* lock) noexcept nogil:
    cdef int64_t seen = changes.count
    release(lock)
    for _ in range(POLLS_BEFORE_SLEEP):
        if atomic_read(&changes.count) != seen:
            break
        yield_processor()
    acquire(lock)
    changes.n_asleep += 1
    while changes.count == seen:
        sleep(lock)
    changes.n_asleep -= 1


cdef inline void announce(Changes* changes, Lock* lock) noexcept nogil:
    atomic_add(&changes.count, 1)
    if changes.n_asleep:
        wake_all(lock)
