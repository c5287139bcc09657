"""The link between compiled threads and the Python thread that waits for them."""

from ._atomics cimport atomic_add, atomic_read

cdef double STEPS_PER_TREE = 2.0 ** 36


cdef class Monitor:
    """Carries progress out of a fit, and a request to stop into it."""

    def stop(self):
        atomic_add(&self._stop_requests, 1)

    @property
    def is_stopped(self):
        return self.should_stop()

    @property
    def progress(self):
        """Trees grown, where a growing tree counts by its share of samples in finished leaves."""
        return atomic_read(&self._progress) / STEPS_PER_TREE

    cdef bint should_stop(self) noexcept nogil:
        return atomic_read(&self._stop_requests) > 0

    cdef void advance(self, double n_trees) noexcept nogil:
        atomic_add(&self._progress, <int64_t>(n_trees * STEPS_PER_TREE))
