"""Refined and compressed forests."""

import tempfile
from pathlib import Path
from typing import Any

import ndftree

from . import data
from .peers import THREADS
from .tables import make_model

BUDGET = 64_000
COMMON: dict[str, Any] = {"n_jobs": THREADS, "random_state": 0}


def saved_bytes(model: Any) -> int:
    with tempfile.TemporaryDirectory() as folder:
        ndftree.save(model, path := Path(folder, "model.ndf"))
        return path.stat().st_size


class Refine:
    params = (["digits", *data.real_tables()],)
    param_names = ("data",)
    timeout = 600

    def setup(self, name: str) -> None:
        self.split = split = data.table(name)
        self.model = make_model("ndftree", name).set_params(n_estimators=4)
        self.model.fit(split.X_train, split.y_train)

    def _refined(self) -> Any:
        return ndftree.refine(self.model, self.split.X_train, self.split.y_train, **COMMON)

    def time_refine(self, name: str) -> None:
        self._refined()

    def track_error_ratio(self, name: str) -> float:
        test = self.split.X_test, self.split.y_test
        return (1 - self._refined().score(*test)) / (1 - self.model.score(*test))


class Compress:
    params = (["digits", *data.real_tables()],)
    param_names = ("data",)
    timeout = 3600

    def setup_cache(self) -> dict[str, tuple[float, int]]:
        results = {}
        for name in self.params[0]:
            X, X_test, y, y_test = data.table(name)
            model = make_model("ndftree", name).fit(X, y)
            small = ndftree.compress(model, X, y, max_bytes=BUDGET, **COMMON)
            results[name] = small.score(X_test, y_test), saved_bytes(small)
        return results

    def track_accuracy(self, results: dict[str, tuple[float, int]], name: str) -> float:
        return results[name][0]

    def track_bytes(self, results: dict[str, tuple[float, int]], name: str) -> int:
        return results[name][1]
