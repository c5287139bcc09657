"""Errors and times of forests on tables of numbers."""

import timeit
from collections.abc import Sequence

import numpy as np
from benchmarks import data
from benchmarks.tables import BATCH_ROWS, MODELS, make_model
from scipy.stats import gmean

from ._markdown import print_header, print_side_by_side


def measure(model_name: str, name: str) -> list[float]:
    """Return the error in percent, the seconds to fit, and the microseconds to predict a row."""
    split = data.table(name)
    runs = []
    batch = np.resize(split.X_test, (BATCH_ROWS, split.X_test.shape[1]))
    for seed in range(3 if len(split.y_train) < 5000 else 1):
        model = make_model(model_name, name, seed)
        fit = timeit.timeit(lambda m=model: m.fit(split.X_train, split.y_train), number=1)
        predict = min(timeit.repeat(lambda m=model: m.predict(batch), number=1, repeat=3))
        error = 100 * np.mean(model.predict(split.X_test) != split.y_test)
        runs.append([error, fit, 1e6 * predict / BATCH_ROWS])
    return np.mean(runs, axis=0).tolist()


def print_figures(title: str, by_model: np.ndarray) -> None:
    print_side_by_side(title, ([f"{value:.2f}" for value in figures] for figures in by_model))


def run(models: Sequence[str]) -> None:
    models = models or MODELS
    print_header(" / ".join(models), "error, %", "fit, s", "predict, µs a row")
    by_set = []
    for name in data.real_tables() or ["digits", "generated"]:
        by_set.append(np.array([measure(model, name) for model in models]))
        print_figures(name, by_set[-1])
    if len(models) > 1:
        ratios = [figures[:-1] / figures[-1] for figures in by_set]
        print_figures("geometric mean of ratios", gmean(ratios))
