"""Agreement, file size and time of exported ONNX models."""

import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnxruntime
import pandas as pd
from benchmarks import frame_data
from benchmarks.frames import Model
from scipy.stats import gmean

import ndftree

from ._markdown import print_header, print_row

MODELS = ["forest", "boosting"]
TOLERANCE = 1e-4


def as_input(column: pd.Series) -> Any:
    if column.dtype == "category":
        return np.array([["" if pd.isna(cell) else str(cell)] for cell in column], object)
    return column.to_numpy(float)[:, None]


def seconds_of(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, timer=time.process_time, repeat=2, number=1))


def start(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def measure(model_name: str, name: str) -> list[float]:
    """Return `print_figures`' figures. A gap is a probability, or in the target's deviations."""
    X, X_test, y, _ = frame_data.frame(name)
    model = Model(model_name, frame_data.has_classes(name))
    model.estimator.set_params(n_jobs=1)
    model.fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        ndftree.export_onnx(model.estimator, exported := Path(folder, "model.onnx"))
        ndftree.save(model.estimator, saved := Path(folder, "model.ndf"))
        size, saved_size = exported.stat().st_size, saved.stat().st_size
        session = start(exported)

    feed = {label: as_input(column) for label, column in X_test.items()}
    gaps = np.abs(session.run(None, feed)[-1] - model.predict(X_test).reshape(len(X_test), -1))
    gaps = gaps.max(axis=1) / (1 if frame_data.has_classes(name) else y.std())
    seconds = seconds_of(lambda: session.run(None, feed))
    ratios = size / saved_size, seconds / seconds_of(lambda: model.predict(X_test))
    return [100 * np.mean(gaps <= TOLERANCE), gaps.max(), size / 1e6, *ratios, seconds / len(gaps)]


def print_figures(title: str, *figures: float) -> None:
    agree, gap, size, size_ratio, time_ratio, seconds = figures
    sizes = f"{size:.2f}", f"{size_ratio:.1f}"
    print_row(
        title, f"{agree:.2f}", f"{gap:.0e}", *sizes, f"{time_ratio:.1f}", f"{seconds * 1e6:.0f}"
    )


def print_spellings(n_categories: int) -> None:
    """Print the cost of one column of two-word names, given as they were fitted and in capitals."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghiklmnoprstuvyéö"), (n_categories, 2, 6))
    names = [" ".join(map("".join, words)).title() for words in letters]
    model = ndftree.NeuralDecisionTreeRegressor(max_depth=4, random_state=0)
    model.fit(pd.DataFrame({"name": names * 3}), np.tile(rng.normal(size=n_categories), 3))
    with tempfile.TemporaryDirectory() as folder:
        ndftree.export_onnx(model, path := Path(folder, "model.onnx"))
        size = path.stat().st_size
        loading = seconds_of(lambda: start(path))
        session = start(path)
    cells = rng.choice(names, (5000, 1))
    times = []
    for spelled in (cells, np.char.upper(cells)):
        seconds = seconds_of(partial(session.run, None, {"name": spelled.astype(object)}))
        times.append(f"{1e6 * seconds / len(cells):.1f}")
    print_row(f"{n_categories:,}", f"{size / 1e6:.2f}", f"{loading:.2f}", *times)


def run(sets: Sequence[str]) -> None:
    names = frame_data.real_frames("classification") + frame_data.real_frames("regression")
    names = names or frame_data.GENERATED
    if sets:
        names = [name for name in names if name.partition("/")[2] in sets]
    if not names:
        raise click.UsageError(f"NDFTREE_DATA's folder has none of {', '.join(sets)}.")
    titles = "rows that agree, %", "largest gap", "MB", "size / saved model's", "time / library's"
    print_header("model", *titles, "µs per row")
    for model in MODELS:
        rows = []
        for name in names:
            rows.append(measure(model, name))
            print_figures(f"{model}, {name.partition('/')[2]}", *rows[-1])
        agree, gaps, *others = np.transpose(rows)
        summary = agree.min(), gaps.max(), *map(gmean, others)
        print_figures(f"{model}: the worst agreement, then geometric means", *summary)
    print()
    print_header("categories", "MB", "loading, s", "µs per row", "µs per row in capitals")
    for n_categories in (50, 5000, 50_000):
        print_spellings(n_categories)
