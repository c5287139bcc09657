"""Runs a forest's trees or a model's bags on Dask's workers, if joblib uses those."""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

from joblib.parallel import get_active_backend

from .._core._tree import Tree
from .._model import BoostedBag
from .._utils._progress import run_monitored
from .._utils._threads import count_threads, single_threaded_blas
from ._bagging import BaggedJob, BagResult
from ._boosted._job import BoostingJob
from ._grown._growth import GrowthJob

Result = TypeVar("Result")


def active_client() -> Any:
    """Return the client of joblib's Dask backend, or None. A task on a worker keeps its trees."""
    distributed = sys.modules.get("distributed")
    client = getattr(get_active_backend()[0], "client", None)
    if distributed is None or not isinstance(client, distributed.Client):
        return None
    try:
        distributed.get_worker()
    except ValueError:
        return client
    return None


def _hold(job: Any) -> Any:
    return job


def _run_tasks(
    client: Any,
    task: Callable[[int, Any], Result],
    job: Any,
    items: Iterable[int],
    count_trees: Callable[[Any], int],
    report: Callable[[float], None],
) -> list[Result]:
    """Send the job once, and make a task of each item. `count_trees` takes a finished future."""
    with warnings.catch_warnings():
        # Dask would rather have data scattered, but only data in the graph outlive their workers.
        warnings.filterwarnings("ignore", "Sending large graph")
        held = client.submit(_hold, job, pure=False)
    futures = [client.submit(task, item, held, pure=False) for item in items]
    try:
        # Without a loop, it would look for the default client.
        finished = sys.modules["distributed"].as_completed(futures, loop=client.loop)
        for done in accumulate(map(count_trees, finished)):
            report(done)
        return client.gather(futures)
    finally:
        client.cancel([held, *futures])


def _grow(seed: int, job: GrowthJob) -> Tree:
    return job.grow([seed], 1)[0]


def grow_on_cluster(
    client: Any, job: GrowthJob, seeds: list[int], report: Callable[[float], None]
) -> list[Tree]:
    """Grow each tree as a task of one thread."""
    return _run_tasks(client, _grow, job, seeds, lambda _: 1, report)


def boost_bag(number: int, job: BoostingJob, earlier: Sequence[BoostedBag] = ()) -> BagResult:
    """Boost one bag, on `n_jobs` threads if that is set, since bags cannot fill a cluster."""
    return job.run([number], earlier, count_threads(job.parameters["n_jobs"] or 1))[0]


def train_bag(job: BaggedJob, number: int, deadline: float) -> BagResult | None:
    """Fit one bag of a portfolio on one thread. If the deadline cuts it short, return None."""
    work = partial(job.train_unless_stopped, number, n_threads=1)
    with single_threaded_blas():
        return run_monitored(work, lambda done: None, deadline)


def _train(at: int, bags: Sequence[tuple[BaggedJob, int]], deadline: float) -> BagResult | None:
    return train_bag(*bags[at], deadline)


def train_on_cluster(
    client: Any,
    bags: Sequence[tuple[BaggedJob, int]],
    deadline: float,
    report: Callable[[float], None],
) -> list[BagResult | None]:
    """Fit each bag of each member as a task."""
    task = partial(_train, deadline=deadline)
    return _run_tasks(client, task, bags, range(len(bags)), lambda _: 1, report)


def _boost(number: int, bound: Callable[[int], Result]) -> Result:
    return bound(number)


def boost_on_cluster(
    client: Any, job: BoostingJob, earlier: Sequence[BoostedBag], report: Callable[[float], None]
) -> list[BagResult]:
    """Boost each bag as a task."""

    def count_trees(future: Any) -> int:
        return len(future.result().bag.trees)

    bound = partial(boost_bag, job=job, earlier=earlier)
    return _run_tasks(client, _boost, bound, range(len(job.folds)), count_trees, report)
