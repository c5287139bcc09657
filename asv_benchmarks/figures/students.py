"""Ensembles that are compressed to a few kilobytes, beside whole boosted models."""

import time
from collections.abc import Sequence

from benchmarks import frame_data
from benchmarks.compression import COMMON
from benchmarks.frames import Model, loss

import ndftree

from ._markdown import print_header, print_row

BUDGETS = (64_000, 16_000)


def run(sets: Sequence[str]) -> None:
    print_header("set", "boosting", "ensemble", *(f"in {n // 1000} kB (s)" for n in BUDGETS))
    for name in sets or frame_data.GENERATED:
        X, X_test, y, y_test = frame_data.frame(name)
        has_classes = frame_data.has_classes(name)
        models = [Model(model, has_classes).fit(X, y) for model in ("boosting", "ensemble")]
        cells = [f"{loss(y_test, model.predict(X_test)):.4g}" for model in models]
        for budget in BUDGETS:
            start = time.perf_counter()
            small = ndftree.compress(models[1].estimator, X, y, max_bytes=budget, **COMMON)
            seconds = time.perf_counter() - start
            predicted = getattr(small, models[1].method)(X_test)
            cells.append(f"{loss(y_test, predicted):.4g} ({seconds:.0f})")
        print_row(name.partition("/")[2], *cells)
