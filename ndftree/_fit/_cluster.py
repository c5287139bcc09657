"""Grows a forest's trees on Dask's workers, where joblib has been told to use them."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from joblib.parallel import get_active_backend

from .._core._tree import Tree
from ._growth import GrowthJob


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


@contextmanager
def sending_large_graph() -> Iterator[None]:
    """Dask would rather have data scattered, but only data in the graph outlive their workers."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _hold(job: GrowthJob) -> GrowthJob:
    return job


def _grow(seed: int, job: GrowthJob) -> Tree:
    return job.grow([seed], 1)[0]


def grow_on_cluster(
    client: Any, job: GrowthJob, seeds: list[int], report: Callable[[float], None]
) -> list[Tree]:
    """Send the job once, and make each tree a task of one thread."""
    with sending_large_graph():
        held = client.submit(_hold, job, pure=False)
    futures = [client.submit(_grow, seed, held, pure=False) for seed in seeds]
    try:
        for done, _ in enumerate(sys.modules["distributed"].as_completed(futures), 1):
            report(done)
        return client.gather(futures)
    finally:
        client.cancel([held, *futures])
