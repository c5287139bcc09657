"""The queue that a fit's threads share."""

import threading
from collections import deque

import pytest
from helpers import assert_same_trees, forest, noisy_classes

from ndftree._core.threads import _scheduler
from ndftree._core.threads._monitor import Monitor
from ndftree._core.threads._scheduler import Scheduler


@pytest.mark.parametrize("n_workers", [1, 2, 7])
def test_every_job_runs_once_also_if_it_is_added_later(n_workers):
    jobs, done = deque(range(5)), []

    def do_job(job, worker):
        done.append((job, worker))
        if job < 95:
            jobs.append(job + 5)

    Scheduler(Monitor(), n_workers).run(do_job, jobs)
    assert sorted(job for job, _ in done) == list(range(100))
    assert {worker for _, worker in done} <= set(range(n_workers))


def test_jobs_run_at_the_same_time():
    barrier, arrivals = threading.Barrier(3, timeout=60), []
    Scheduler(Monitor(), 3).run(lambda *_: arrivals.append(barrier.wait()), deque(range(3)))
    assert sorted(arrivals) == [0, 1, 2]


@pytest.mark.parametrize("n_workers", [1, 3])
def test_an_error_ends_the_run_and_is_raised(n_workers):
    jobs = deque(range(100))
    with pytest.raises(ZeroDivisionError):
        Scheduler(Monitor(), n_workers).run(lambda job, worker: job / 0, jobs)
    assert len(jobs) >= 100 - n_workers


def test_far_more_threads_than_trees_grow_the_same_trees():
    X, y = noisy_classes(4000)
    assert_same_trees(*(forest(2, n_jobs=n).fit(X, y) for n in (1, 8)))


def test_a_trace_has_each_task_after_the_one_that_queued_it(monkeypatch):
    X, y = noisy_classes(3000)
    plain = forest(3, leaf_smoothing=0, n_jobs=1).fit(X, y)
    monkeypatch.setattr(_scheduler, "traces", [])
    assert_same_trees(plain, forest(3, leaf_smoothing=0, n_jobs=1).fit(X, y))
    (trace,) = _scheduler.traces
    times, afters, _, holds_gil = zip(*trace.stretches[:-1], strict=True)
    assert list(times) == sorted(times)
    assert len(times) > 60
    assert all(earlier < number for number, after in enumerate(afters) for earlier in after)
    # Each tree has one start and one end, and all else lies between them.
    starts = {number for number, after in enumerate(afters) if not after}
    ends = set(range(len(times))).difference(*afters)
    assert len(starts) == len(ends) == 3
    assert starts | ends == {number for number, holds in enumerate(holds_gil) if holds}
