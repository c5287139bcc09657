"""Print the documentation's table of simulated speed-ups, beside the real one on two threads.

Usage: NDFTREE_DATA=folder python simulate_threads.py [set ...]

A set is a table, such as "large_regression/nyc_flights", or an image set, such as "camvid".
"""

import sys
import timeit
from functools import partial

from benchmarks.scaling import Simulated, make_fit
from benchmarks.simulation import record

WORKERS = (2, 8, 32, 64)


def main() -> None:
    print(f"| set | one thread, s | real, 2 | {' | '.join(map(str, WORKERS))} |")
    for name in sys.argv[1:] or Simulated.params[0]:
        fit = make_fit(name)
        recording = record(partial(fit, 1))
        real = recording.seconds / timeit.timeit(partial(fit, 2), number=1)
        cells = (
            f"{recording.speed_up(n):.2f} ({recording.speed_up_of_growth(n):.1f})" for n in WORKERS
        )
        print(f"| {name} | {recording.seconds:.1f} | {real:.2f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
