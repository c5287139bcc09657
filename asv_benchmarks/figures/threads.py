"""Simulated speed-ups, beside the real one on two threads."""

import timeit
from collections.abc import Sequence
from functools import partial

from benchmarks.scaling import Simulated, make_fit
from benchmarks.simulation import record

from ._markdown import print_header, print_row

WORKERS = (2, 8, 32, 64)


def run(sets: Sequence[str], model: str) -> None:
    print_header("set", "one thread, s", "real, 2", *WORKERS)
    for name in sets or Simulated.params[0]:
        fit = make_fit(name, model)
        recording = record(partial(fit, 1))
        real = recording.seconds / timeit.timeit(partial(fit, 2), number=1)
        cells = (
            f"{recording.speed_up(n):.2f} ({recording.speed_up_of_growth(n):.1f})" for n in WORKERS
        )
        print_row(name, f"{recording.seconds:.1f}", f"{real:.2f}", *cells)
