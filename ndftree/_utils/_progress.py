"""Progress bars, and Ctrl-C for compiled work."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from .._core._monitor import Monitor

Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
_COUNT = "{desc}: {n:,.0f} trees, {elapsed}"


@contextmanager
def progress_bar(
    title: str, total: float | None, verbose: int
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. The bar goes to standard error.

    Without a total it counts trees.
    """
    if not verbose:
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=title, total=total, bar_format=_COUNT if total is None else _BAR) as bar:
        yield lambda done: bar.update(min(done, total or done) - bar.n)
        bar.n = total or bar.n


def run_monitored(work: Callable[[Monitor], Result], report: Callable[[float], None]) -> Result:
    """Run compiled work on another thread, so that this one can take signals and report."""
    monitor = Monitor()
    with ThreadPoolExecutor(1, thread_name_prefix="ndftree") as executor:
        try:
            future = executor.submit(work, monitor)
            while not wait([future], _POLL_SECONDS).done:
                report(monitor.progress)
            report(monitor.progress)
            return future.result()
        finally:
            monitor.stop()
