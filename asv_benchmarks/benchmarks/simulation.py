"""Records the tasks of a fit on one thread, and replays them on any number of workers.

Any free worker takes the most urgent task that is ready. The replay knows nothing of memory
bandwidth, and of Python's lock it knows only that the start and the end of a job hold it. A loop
or a run within a loop's item stays on one worker.
"""

import gc
import heapq
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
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
    """A run of the scheduler, whose jobs are trees or the rounds of bags."""

    def __init__(self, trace: Any) -> None:
        self.stretches = trace.stretches[:-1]
        self.seconds = [end.start - first.start for first, end in pairwise(trace.stretches)]
        self.followers: dict[int, list[int]] = defaultdict(list)
        for number, stretch in enumerate(self.stretches):
            for earlier in stretch.after:
                self.followers[earlier].append(number)

    def replay(self, n_workers: int) -> float:
        n_awaited = [len(stretch.after) for stretch in self.stretches]
        ready = [(-s.priority, number) for number, s in enumerate(self.stretches) if not s.after]
        running: list[tuple[float, int]] = []
        now = lock_is_free = 0.0
        while ready or running:
            while ready and len(running) < n_workers:
                _, number = heapq.heappop(ready)
                end = now + self.seconds[number]
                if self.stretches[number].holds_gil:
                    end = lock_is_free = max(now, lock_is_free) + self.seconds[number]
                heapq.heappush(running, (end, number))
            now, number = heapq.heappop(running)
            for later in self.followers[number]:
                n_awaited[later] -= 1
                if not n_awaited[later]:
                    heapq.heappush(ready, (-self.stretches[later].priority, later))
        return now


@dataclass
class Recording:
    seconds: float
    phases: list[Phase]

    def speed_up(self, n_workers: int) -> float:
        """Return the whole fit's speed-up. Whatever lies outside the phases takes one worker."""
        saved = sum(phase.replay(1) - phase.replay(n_workers) for phase in self.phases)
        return self.seconds / (self.seconds - saved)

    def speed_up_of_growth(self, n_workers: int) -> float:
        runs = [phase for phase in self.phases if isinstance(phase, Growth)] or self.phases
        return sum(run.replay(1) for run in runs) / sum(run.replay(n_workers) for run in runs)


def record(fit: Callable[[], object]) -> Recording:
    """Run a fit, which must use one thread, and record its phases."""
    loops: list[Loop] = []
    depth = 0
    map_in_threads = require("ndftree._utils._threads:map_in_threads")

    def timed_map(work: Callable[[Any], Any], items: Iterable[Any], *_: int, **__: int) -> Any:
        nonlocal depth
        loop = Loop()
        if not depth:
            loops.append(loop)
        asked = perf_counter()
        for item in items:
            made, depth, n_traces = perf_counter(), depth + 1, len(traces)
            result = work(item)
            del traces[n_traces:]
            depth -= 1
            loop.items.append((made - asked, perf_counter() - made))
            yield result
            asked = perf_counter()

    with ExitStack() as stack:
        traces: Any = stack.enter_context(mock.patch.object(require(_SCHEDULER), "traces", []))
        for name, module in list(sys.modules.items()):
            if name.startswith("ndftree") and vars(module).get("map_in_threads") is map_in_threads:
                stack.enter_context(mock.patch.object(module, "map_in_threads", timed_map))
        # Collecting garbage among so many stretches would count as work.
        gc.disable()
        stack.callback(gc.enable)
        start = perf_counter()
        fit()
        return Recording(perf_counter() - start, [*loops, *map(Growth, traces)])
