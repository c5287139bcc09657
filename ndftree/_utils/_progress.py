"""Progress bars, and Ctrl-C for compiled work."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from .._core.threads._monitor import Monitor

Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
_COUNT = "{desc}: {n:,.0f} trees, {elapsed}"
_FIRST_LINE_SECONDS = 10


@contextmanager
def progress_bar(
    title: str, total: float | None, verbose: int
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. The bar goes to standard error.

    Without a total it counts trees. Off a terminal or notebook, it prints a few plain lines.
    """
    if not verbose:
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    shape = _COUNT if total is None else _BAR
    with tqdm(desc=title, total=total, bar_format=shape, disable=None) as bar:
        if bar.disable:
            yield from _print_lines(title, total)
        else:
            yield lambda done: bar.update(min(done, total or done) - bar.n)
            bar.n = total or bar.n


def _print_lines(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Print a line whenever the time taken has doubled, and one at the end."""
    start = time.monotonic()
    due = float(_FIRST_LINE_SECONDS)
    latest = 0.0

    def show(done: float) -> None:
        amount = f"{done:,.0f} trees" if total is None else f"{min(done / (total or 1), 1):.0%}"
        print(f"{title}: {amount}, {time.monotonic() - start:,.1f} s", file=sys.stderr, flush=True)

    def report(done: float) -> None:
        nonlocal due, latest
        latest = done
        taken = time.monotonic() - start
        if taken >= due:
            due = 2 * taken
            show(done)

    yield report
    show(latest if total is None else total or 1)


def run_monitored(
    work: Callable[[Monitor], Result], report: Callable[[float], None], deadline: float = math.inf
) -> Result:
    """Run compiled work on another thread, so that this one can take signals and report.

    At the deadline, which is by `time.time`, the work is asked to return what it has.
    """
    monitor = Monitor()
    if time.time() >= deadline:
        monitor.stop()
    with ThreadPoolExecutor(1, thread_name_prefix="ndftree") as executor:
        try:
            future = executor.submit(work, monitor)
            while not wait([future], _POLL_SECONDS).done:
                report(monitor.progress)
                if time.time() >= deadline:
                    monitor.stop()
            report(monitor.progress)
            return future.result()
        finally:
            monitor.stop()
