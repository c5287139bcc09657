"""The thread budget, and Python threads within it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from .._core.threads._parallel import has_openmp, openmp_thread_limit, use_new_pool

Item = TypeVar("Item")
Result = TypeVar("Result")

# More gains nothing, and OpenMP aborts the process when it cannot start a thread.
_MOST_THREADS_PER_CPU = 8
# Linux marks a process that has forked and has not run a new program since.
_PF_FORKNOEXEC = 0x40

_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_n_blas_users = 0


def _forget_parent_threads() -> None:
    """Drop what the parent's other threads held, since a forked child lacks those threads."""
    global _blas_lock
    _blas_lock = threading.Lock()
    use_new_pool()


def _was_forked() -> bool:
    """Tell whether this process is a forked child, also if the fork came before this import."""
    try:
        status = Path("/proc/self/stat").read_bytes()
    except OSError:
        return False
    flags = status.rpartition(b")")[2].split()[6]
    return bool(int(flags) & _PF_FORKNOEXEC)


if _was_forked():
    _forget_parent_threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)


@cache
def _usable_cpus() -> int:
    """Count the processors that affinity and a container's quota allow."""
    return joblib.cpu_count()


@cache
def _libraries(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


def _openmp_limit() -> int:
    """Return OpenMP's limit on threads. A build without OpenMP asks scikit-learn's runtime."""
    if has_openmp():
        return openmp_thread_limit()
    limits = (runtime.num_threads for runtime in _libraries("openmp").lib_controllers)
    return min(limits, default=_usable_cpus())


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` asks for.

    None takes joblib's `n_jobs` if that is set. Otherwise it and -1 mean OpenMP's limit, and -2
    one fewer. Both settings are the calling thread's, so count before starting other threads.
    """
    n_jobs = n_jobs or get_active_backend()[1]
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS_PER_CPU * _usable_cpus())
    budget = _openmp_limit()
    if not os.environ.get("OMP_NUM_THREADS"):
        budget = min(budget, _usable_cpus())
    return max(1, budget + 1 + int(n_jobs or -1))


def map_in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], n_threads: int, n_ahead: int = 0
) -> Iterator[Result]:
    """Yield the results in order. Items are taken on this thread, and only a few ahead.

    Work of uneven length needs a greater `n_ahead`, or threads wait for the slowest.
    """
    if n_threads == 1:
        yield from map(work, items)
        return
    executor = ThreadPoolExecutor(n_threads, thread_name_prefix="ndftree")
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(executor.submit(work, item))
            if len(waiting) > n_threads + n_ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread while our own threads call it.

    The limit is the whole process's, so the last of several Python threads lifts it.
    """
    global _n_blas_users
    with _blas_lock:
        if not _n_blas_users:
            _blas_limit.enter_context(_libraries("blas").limit(limits=1))
        _n_blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _n_blas_users -= 1
            if not _n_blas_users:
                _blas_limit.close()
