"""The pool that runs parallel loops."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import compiled_parts, needs_linux

loop_in_pool = compiled_parts().loop_in_pool
both_schedules = pytest.mark.parametrize("is_static", [True, False])


def calls_of(n_items, n_threads, is_static, barrier=None):
    """Return each call's item, its thread's number, and the system's name for that thread."""
    calls = []

    def record(item, thread):
        if barrier:
            barrier.wait()
        time.sleep(0)  # or one thread would take every item
        calls.append((item, thread, threading.get_native_id()))

    loop_in_pool(record, n_items, n_threads, is_static)
    return calls


@both_schedules
@pytest.mark.parametrize(("n_items", "n_threads"), [(1, 1), (2, 5), (7, 3), (100, 8)])
def test_each_item_runs_once_and_no_two_threads_share_a_number(n_items, n_threads, is_static):
    for _ in range(10):
        items, numbers, threads = zip(*calls_of(n_items, n_threads, is_static), strict=True)
        assert sorted(items) == list(range(n_items))
        assert set(numbers) <= set(range(n_threads))
        assert len(set(zip(numbers, threads, strict=True))) == len(set(numbers))


@both_schedules
def test_threads_run_at_the_same_time_also_after_they_have_slept(is_static):
    for pause in (0, 0.2):
        time.sleep(pause)
        calls = calls_of(4, 4, is_static, threading.Barrier(4, timeout=60))
        assert sorted(number for _, number, _ in calls) == [0, 1, 2, 3]


def test_loops_run_at_the_same_time():
    barrier = threading.Barrier(6, timeout=60)
    with ThreadPoolExecutor(3) as executor:
        loops = list(executor.map(lambda _: calls_of(2, 2, True, barrier), range(3)))
    assert len({thread for calls in loops for _, _, thread in calls}) == 6


def test_a_loop_runs_within_another():
    counts = []
    loop_in_pool(lambda *_: counts.append(len(calls_of(5, 2, False))), 4, 3, False)
    assert counts == [5] * 4


@needs_linux
def test_later_loops_start_no_thread():
    calls_of(3, 3, True)
    before = set(os.listdir("/proc/self/task"))
    for _ in range(20):
        calls_of(3, 3, True)
    assert set(os.listdir("/proc/self/task")) <= before
