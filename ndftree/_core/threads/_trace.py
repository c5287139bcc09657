"""A record of a run on one thread, from which a benchmark works out its time on many."""

from collections import defaultdict
from math import inf
from time import perf_counter
from typing import NamedTuple


class Stretch(NamedTuple):
    """Work that lasts until the next stretch starts."""

    start: float
    # The stretches that must end first.
    after: tuple[int, ...]
    priority: float
    # Python runs at the start and at the end of each job.
    holds_gil: bool = False


class Trace:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        # The last stretch of each finished task by its group, and of each job.
        self._of_groups: dict[int, list[int]] = defaultdict(list)
        self._of_jobs: dict[object, tuple[int]] = {}

    @property
    def current(self) -> int:
        return len(self.stretches) - 1

    def start(self, *after: int, priority: float = inf, holds_gil: bool = False) -> None:
        self.stretches.append(Stretch(perf_counter(), after, priority, holds_gil))

    def start_job(self, job: object) -> None:
        self.start(*self._of_jobs.get(job, ()), holds_gil=True)

    def end_job(self, job: object) -> None:
        self._of_jobs[job] = (self.current,)
        self.stretches[-1] = self.stretches[-1]._replace(holds_gil=True)

    def end_task(self, group: int) -> None:
        self._of_groups[group].append(self.current)

    def resume(self, waiting: int, group: int) -> None:
        self.start(waiting, *self._of_groups.pop(group, ()))
