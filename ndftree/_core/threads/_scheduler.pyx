"""One queue of work for all the threads of a fit.

A job is a tree, or some rounds of a bag. It queues its nodes as tasks, and then runs them itself.
A worker that finds no job left takes the largest task of any job. No worker ever waits for one that
has not yet started a task, as it would at an OpenMP barrier, so a busy machine slows a fit only in
proportion.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free, realloc

from ._atomics cimport atomic_add, atomic_read
from ._locks cimport acquire, announce, await_change, create_lock, destroy_lock, release
from ._parallel cimport run_workers

from ._trace import Trace


# Cython has no `try` without the GIL, so a task's error is left pending and then raised with it.
cdef extern from *:
    """
    #define ndf_call_unchecked(work, context, item, worker) (work)(context, item, worker)
    #define ndf_raise_pending() (-1)
    """
    int call_unchecked "ndf_call_unchecked"(Work work, void* context, void* item,
                                            int worker) noexcept nogil
    int raise_pending "ndf_raise_pending"() except -1

# A benchmark may set this to a list. Each run on one thread then adds its `Trace`, in which loops
# are cut as for this many workers.
traces = None
cdef int64_t TRACED_WORKERS = 32


cdef struct SharedLoop:
    Part part
    void* context
    int32_t n_parts


cdef int _run_part(void* loop, void* part, int worker) except -1 nogil:
    (<SharedLoop*>loop).part((<SharedLoop*>loop).context, <Py_ssize_t>part,
                             (<SharedLoop*>loop).n_parts)
    return 0


cdef void _run_worker(void* arguments, int64_t worker, int thread) noexcept with gil:
    scheduler, do_job, jobs = <tuple>arguments
    (<Scheduler>scheduler)._work(do_job, jobs, worker)


@cython.final
cdef class Scheduler:
    def __cinit__(self, Monitor monitor not None, int n_workers):
        self.monitor, self.n_workers, self.errors = monitor, n_workers, []
        create_lock(&self.lock)

    def __dealloc__(self):
        destroy_lock(&self.lock)
        free(self.tasks)

    def run(self, do_job, jobs):
        """Call `do_job(job, worker)` until the deque is empty. A job may add another to it."""
        cdef tuple arguments = (self, do_job, jobs)
        if traces is not None and self.n_workers == 1:
            self.trace = Trace()
            traces.append(self.trace)
        self.wants_tasks = self.n_workers > 1 or self.trace is not None
        with nogil:
            run_workers(_run_worker, <void*>arguments, self.n_workers)
        if self.trace is not None:
            self.trace.start()
        if self.errors:
            raise self.errors.pop(0)

    cdef void _work(self, do_job, jobs, int worker) noexcept:
        # Counting from here allows for fewer threads than were asked for.
        atomic_add(&self.n_with_jobs, 1)
        try:
            while jobs and not self.monitor.should_stop():
                job = jobs.popleft()
                if self.trace is not None:
                    self.trace.start_job(job)
                do_job(job, worker)
                if self.trace is not None:
                    self.trace.end_job(job)
        except BaseException as error:
            self._fail(error)
        with nogil:
            acquire(&self.lock)
            atomic_add(&self.n_with_jobs, -1)
            announce(&self.changes, &self.lock)
            release(&self.lock)
            self._serve(NULL, &self.n_with_jobs, worker)

    cdef void _fail(self, error) noexcept:
        self.errors.append(error)
        self.monitor.stop()

    cdef int submit(self, Work work, void* context, void* item, double priority,
                    int64_t* n_unfinished) except -1 nogil:
        cdef QueuedTask task = QueuedTask(work, context, item, priority, n_unfinished, 0)
        if not self._push(task):
            raise MemoryError("There is no memory left for the queue of tasks.")
        return 0

    cdef void wait(self, int64_t* n_unfinished, int worker) noexcept nogil:
        cdef Py_ssize_t waiting = 0
        if self.trace is not None:
            with gil:
                waiting = self.trace.current
        self._serve(n_unfinished, n_unfinished, worker)
        if self.trace is not None:
            with gil:
                self.trace.resume(waiting, <size_t>n_unfinished)

    cdef int32_t count_parts(self, int64_t most) noexcept nogil:
        cdef int64_t n_free = 1 + atomic_read(&self.n_idle)
        return max(min(most, n_free if self.trace is None else TRACED_WORKERS), 1)

    cdef void share(self, Part part, void* context, int32_t n_parts) noexcept nogil:
        cdef SharedLoop loop = SharedLoop(part, context, n_parts)
        cdef int64_t n_unfinished = 0
        cdef Py_ssize_t number
        for number in range(1, n_parts):
            if not self._push(
                    QueuedTask(_run_part, &loop, <void*>number, INFINITY, &n_unfinished, 0)):
                part(context, number, n_parts)
        part(context, 0, n_parts)
        if n_parts > 1:
            self.wait(&n_unfinished, -1)

    cdef bint _push(self, QueuedTask task) noexcept nogil:
        cdef QueuedTask* larger
        if self.trace is not None:
            with gil:
                task.after = self.trace.current
                self.trace.start(task.after)
        acquire(&self.lock)
        if self.n_tasks == self.capacity:
            larger = <QueuedTask*>realloc(self.tasks, (2 * self.capacity + 64) * sizeof(QueuedTask))
            if larger != NULL:
                self.tasks, self.capacity = larger, 2 * self.capacity + 64
        cdef bint has_room = self.n_tasks < self.capacity
        if has_room:
            self.tasks[self.n_tasks] = task
            self.n_tasks += 1
            task.n_unfinished[0] += 1
            announce(&self.changes, &self.lock)
        release(&self.lock)
        return has_room

    cdef bint _take(self, const int64_t* group, QueuedTask* task) noexcept nogil:
        """Take a group's most urgent task. Each worker queues a few dozen, so a scan is enough."""
        cdef Py_ssize_t best = -1, i
        for i in range(self.n_tasks):
            if ((group == NULL or self.tasks[i].n_unfinished == group)
                    and (best < 0 or self.tasks[i].priority > self.tasks[best].priority)):
                best = i
        if best >= 0:
            self.n_tasks -= 1
            task[0], self.tasks[best] = self.tasks[best], self.tasks[self.n_tasks]
        return best >= 0

    cdef void _serve(self, int64_t* group, const int64_t* n_left, int worker) noexcept nogil:
        """Run the tasks of one group, or of any, until a count falls to 0."""
        cdef QueuedTask task
        acquire(&self.lock)
        while atomic_read(<int64_t*>n_left):
            if self._take(group, &task):
                release(&self.lock)
                self._execute(task, worker)
                acquire(&self.lock)
                task.n_unfinished[0] -= 1
                if not task.n_unfinished[0]:
                    announce(&self.changes, &self.lock)
            else:
                atomic_add(&self.n_idle, group == NULL)
                await_change(&self.changes, &self.lock)
                atomic_add(&self.n_idle, -(group == NULL))
        release(&self.lock)

    cdef void _execute(self, QueuedTask task, int worker) noexcept nogil:
        if self.trace is not None:
            with gil:
                self.trace.start(task.after, priority=task.priority)
        if call_unchecked(task.work, task.context, task.item, worker) < 0:
            with gil:
                try:
                    raise_pending()
                except BaseException as error:
                    self._fail(error)
        if self.trace is not None:
            with gil:
                self.trace.end_task(<size_t>task.n_unfinished)
