"""How a fit scales with threads, with rows, and beside another fit."""

import resource
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ndftree.inspection import describe

from . import data, frame_data, images, shapes
from .features import require
from .frames import Model
from .simulation import record

LARGE = frame_data.real_frames("large_*") or frame_data.GENERATED
TABLE_MODELS = ["forest", "boosting", "one bag"]


def make_fit(name: str, model: str = "forest") -> Callable[[int], object]:
    """Return what fits a table's model, or an image set's segmenter, on so many threads."""
    estimator: Any
    if name in images.SETS:
        estimator, (X, y) = images.make_segmenter("ndftree"), images.read(name, "train")
    elif name in shapes.SHAPES:
        estimator, (X, _, y, _) = Model(model, True).estimator, shapes.generate(name)
    else:
        estimator = Model(model, frame_data.has_classes(name)).estimator
        X, _, y, _ = frame_data.frame(name)
    return lambda n_jobs: estimator.set_params(n_jobs=n_jobs).fit(X, y)


class Simulated:
    params = ([*LARGE, images.SETS[-1]],)
    param_names = ("data",)
    timeout = 1200

    def setup(self, name: str) -> None:
        require("ndftree._core.threads._trace")

    def track_simulated_speed_up_on_32_workers(self, name: str) -> float:
        fit = make_fit(name)
        return record(lambda: fit(1)).speed_up(32)

    def track_simulated_speed_up_of_boosting(self, name: str) -> float:
        if name in images.SETS:
            return float("nan")
        fit = make_fit(name, "boosting")
        return record(lambda: fit(1)).speed_up(32)


def report_fit_times(model: str) -> None:
    fit = make_fit("regression/generated", model)
    print("ready", flush=True)
    sys.stdin.read()
    print(timeit.timeit(lambda: fit(-1), number=1 if data.sized(10**6) < 10**6 else 3))


def _time_at_once(model: str, n_processes: int) -> float:
    """Return the time of the slowest of several new interpreters that fit at once."""
    code = f"from benchmarks import scaling; scaling.report_fit_times({model!r})"
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    children: list[Any] = [
        subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[1], **pipes)
        for _ in range(n_processes)
    ]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.close()
    seconds = max(float(child.stdout.read()) for child in children)
    for child in children:
        child.wait()
    return seconds


class BusyMachine:
    params = (TABLE_MODELS,)
    param_names = ("model",)
    timeout = 600

    def setup(self, model: str) -> None:
        Model(model, False)

    def track_two_fits_over_one(self, model: str) -> float:
        """Each fit is a process that uses all the processors."""
        return _time_at_once(model, 2) / _time_at_once(model, 1)


def measure_growth(model: str, n_rows: int) -> tuple[float, float]:
    """Return a fit's seconds, and the rise in peak memory less the model, over the table's size."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 40), np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] > rng.standard_normal(n_rows, np.float32)
    estimator = Model(model, True).estimator
    if model != "forest":  # or the number of rounds would vary too
        estimator.set_params(max_iter=30)

    def peak() -> int:
        unit = 1 if sys.platform == "darwin" else 1024
        return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = peak()
    seconds = timeit.timeit(lambda: estimator.fit(X, y), number=1)
    return seconds, (peak() - before - describe(estimator).n_bytes) / X.nbytes


class Rows:
    params = (TABLE_MODELS[:2], [300_000, 3_000_000])
    param_names = ("model", "rows")
    timeout = 1800

    def setup(self, model: str, n_rows: int) -> None:
        Model(model, True)

    def track_seconds(self, model: str, n_rows: int) -> float:
        return measure_growth(model, data.sized(n_rows))[0]

    def track_memory_over_table(self, model: str, n_rows: int) -> float:
        return measure_growth(model, data.sized(n_rows))[1]
