"""Grows the bags of a boosted model side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..._core.boost._bag import boost
from ..._core.threads._monitor import Monitor
from ..._model import BoostedBag, SumOfTrees
from ..._utils._progress import run_monitored
from ..._utils._threads import map_in_threads
from .._bagging import BagResult
from ._binning import BinnedFeatures, bin_features
from ._run import BagRun, BoostingTask

Item = TypeVar("Item")
Result = TypeVar("Result")
# Takes a function that returns the bags so far, and returns whether to stop.
BagWatcher = Callable[[Callable[[], list[BoostedBag]]], bool]

NO_BAG = BoostedBag([])
_LEAST_ROWS_FOR_THREADS = 50_000
# Between two calls of a scorer or a callback, each of which takes as long as several rounds.
_ROUNDS_PER_STEP = 10


@dataclass(frozen=True)
class BoostingJob(BoostingTask):
    # Of its features, if they are known.
    bins: BinnedFeatures | None = field(default=None, kw_only=True)

    def run(
        self,
        numbers: Sequence[int],
        earlier: Sequence[BoostedBag],
        n_threads: int,
        report: Callable[[float], None] = lambda done: None,
        deadline: float = math.inf,
        watch: BagWatcher | None = None,
    ) -> list[BagResult]:
        """Grow some of the bags. `earlier` has all bags or none."""
        binned = self.bin_features(n_threads)

        def work(monitor: Monitor) -> list[BagResult]:
            def prepare(number: int) -> BagRun:
                before = earlier[number] if earlier else NO_BAG
                return BagRun(self, number, before, binned, max(n_threads // len(numbers), 1))

            return self._finish(self._map(prepare, numbers, n_threads), monitor, n_threads, watch)

        return run_monitored(work, report, deadline)

    def train(self, number: int, monitor: Monitor, n_threads: int) -> BagResult:
        run = BagRun(self, number, NO_BAG, self._binned, n_threads)
        return self._finish([run], monitor, n_threads)[0]

    def train_until(self, deadline: float, n_threads: int) -> list[BagResult]:
        """Grow all bags as far as they get, but each by at least one tree."""
        numbers = range(len(self.folds))
        results = self.run(numbers, [], n_threads, deadline=deadline)
        if all(result.bag.trees for result in results):
            return results
        return replace(self, parameters=self.parameters | {"max_iter": 1}).run(
            numbers, [], n_threads
        )

    def join(self, results: Sequence[BagResult]) -> SumOfTrees:
        return SumOfTrees([result.bag for result in results], self.objective.baseline)

    @cached_property
    def _binned(self) -> BinnedFeatures:
        return self.bin_features(1)

    def bin_features(self, n_threads: int) -> BinnedFeatures:
        if self.bins is not None:
            return self.bins
        source = self.training.source
        features = source.varying_features()
        if self.features is not None:
            features = np.intersect1d(features, self.features)
        limits = self.parameters["max_bins"], self.parameters["min_samples_leaf"]
        return bin_features(source, features, self.cross_fitter.features, *limits, n_threads)

    def _finish(
        self, runs: list[BagRun], monitor: Monitor, n_threads: int, watch: BagWatcher | None = None
    ) -> list[BagResult]:
        n_rounds = _ROUNDS_PER_STEP if watch or self.scoring else self.parameters["max_iter"]
        for begin_phase in BagRun.start, BagRun.stop:
            bags = [bag for bag in self._map(begin_phase, runs, n_threads) if bag]
            for _ in boost(bags, monitor, n_threads, n_rounds):
                for run in runs:
                    run.judge()
                if watch and watch(lambda: [run.so_far() for run in runs]):
                    monitor.stop()
        return self._map(BagRun.result, runs, n_threads)

    def _map(
        self, work: Callable[[Item], Result], bags: Sequence[Item], n_threads: int
    ) -> list[Result]:
        is_long = len(self.training.targets) >= _LEAST_ROWS_FOR_THREADS
        return list(map_in_threads(work, bags, min(n_threads, len(bags)) if is_long else 1))
