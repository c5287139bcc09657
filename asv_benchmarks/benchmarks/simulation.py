"""Records the tasks of a fit on one thread, and replays them on any number of workers.

The replay follows the rules of `_core/threads/_scheduler.pyx`. It knows nothing of memory
bandwidth, and of Python's lock it knows only that the start and the end of a tree hold it.
"""

import heapq
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from time import perf_counter
from typing import Any, Protocol
from unittest import mock

from .features import require

_SCHEDULER = "ndftree._core.threads._scheduler"


class Phase(Protocol):
    def replay(self, n_workers: int) -> float: ...


@dataclass
class Loop:
    """A call of `map_in_threads`. One thread makes the items, and workers take them in order."""

    # For each item: the seconds to make it, and to work on it.
    items: list[tuple[float, float]] = field(default_factory=list)

    def replay(self, n_workers: int) -> float:
        if n_workers == 1:
            return sum(map(sum, self.items))
        free, made = [0.0] * n_workers, 0.0
        for making, working in self.items:
            made += making
            heapq.heapreplace(free, max(free[0], made) + working)
        return max(free)


class Growth:
    """A run of the scheduler, whose jobs are trees."""

    def __init__(self, marks: list[tuple[float, int, float]]) -> None:
        times, links, self.sizes = zip(*marks, strict=True)
        self.seconds = [end - start for start, end in pairwise(times)]
        scheduler = require(_SCHEDULER)
        self.starts = [at for at, link in enumerate(links) if link == scheduler.JOB_STARTS]
        self.queued: dict[int, list[int]] = defaultdict(list)
        self.ends, self.tree_of = {}, []
        tree = 0
        for at, link in enumerate(links[:-1]):
            tree = at if link == scheduler.JOB_STARTS else tree
            self.tree_of.append(tree)
            if link == scheduler.JOB_RESUMES:
                self.ends[tree] = at
            elif link >= 0:
                self.queued[link].append(at)

    def replay(self, n_workers: int) -> float:
        waiting, ready = deque(self.starts), set[int]()
        n_left = {tree: end - tree for tree, end in self.ends.items()}
        tree_of_worker: list[int | None] = [None] * n_workers
        idle, running = set(range(n_workers)), list[tuple[float, int, int]]()
        now = lock_is_free = 0.0

        def choose(worker: int) -> int | None:
            tree = tree_of_worker[worker]
            if tree is None and waiting:
                tree_of_worker[worker] = waiting[0]
                return waiting.popleft()
            if tree is not None and not n_left[tree]:
                tree_of_worker[worker] = None
                return self.ends[tree]
            allowed = (task for task in ready if tree in (None, self.tree_of[task]))
            return max(allowed, key=self.sizes.__getitem__, default=None)

        while True:
            for worker in sorted(idle, key=lambda worker: tree_of_worker[worker] is None):
                if (task := choose(worker)) is None:
                    continue
                end = now + self.seconds[task]
                if task not in ready:
                    end = lock_is_free = max(now, lock_is_free) + self.seconds[task]
                ready.discard(task)
                idle.remove(worker)
                heapq.heappush(running, (end, worker, task))
            if not running:
                return now
            now, worker, task = heapq.heappop(running)
            idle.add(worker)
            ready.update(self.queued[task])
            n_left[self.tree_of[task]] -= 1


@dataclass
class Recording:
    seconds: float
    phases: list[Phase]

    def speed_up(self, n_workers: int) -> float:
        """Return the whole fit's speed-up. Whatever lies outside the phases takes one worker."""
        saved = sum(phase.replay(1) - phase.replay(n_workers) for phase in self.phases)
        return self.seconds / (self.seconds - saved)

    def speed_up_of_growth(self, n_workers: int) -> float:
        runs = [phase for phase in self.phases if isinstance(phase, Growth)]
        return sum(run.replay(1) for run in runs) / sum(run.replay(n_workers) for run in runs)


def record(fit: Callable[[], object]) -> Recording:
    """Run a fit, which must use one thread, and record its phases."""
    loops: list[Loop] = []
    depth = 0
    map_in_threads = require("ndftree._utils._threads:map_in_threads")

    def timed_map(work: Callable[[Any], Any], items: Iterable[Any], _: int) -> Iterator[Any]:
        nonlocal depth
        loop = Loop()
        if not depth:
            loops.append(loop)
        asked = perf_counter()
        for item in items:
            made, depth = perf_counter(), depth + 1
            result = work(item)
            depth -= 1
            loop.items.append((made - asked, perf_counter() - made))
            yield result
            asked = perf_counter()

    with ExitStack() as stack:
        traces: Any = stack.enter_context(mock.patch.object(require(_SCHEDULER), "traces", []))
        for name, module in list(sys.modules.items()):
            if name.startswith("ndftree") and vars(module).get("map_in_threads") is map_in_threads:
                stack.enter_context(mock.patch.object(module, "map_in_threads", timed_map))
        start = perf_counter()
        fit()
        return Recording(perf_counter() - start, [*loops, *map(Growth, traces)])
