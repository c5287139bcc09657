"""Losses and fit times on mixed tables."""

import timeit
from collections.abc import Sequence

import numpy as np
from benchmarks import frame_data
from benchmarks.frames import Model, loss
from scipy.stats import gmean

from ._markdown import print_header, print_row


def measure(model_name: str, name: str) -> tuple[float, float]:
    split, model = frame_data.frame(name), Model(model_name, frame_data.has_classes(name))
    seconds = timeit.timeit(lambda: model.fit(split.X_train, split.y_train), number=1)
    return loss(split.y_test, model.predict(split.X_test)), seconds


def compare_models(names: list[str], models: list[str]) -> None:
    figures = []
    print_header("loss (fit, s)", *models)
    for name in names:
        figures.append([measure(model, name) for model in models])
        print_row(name.partition("/")[2], *(f"{a:.4g} ({b:.2f})" for a, b in figures[-1]))
    ratios = gmean(np.array(figures) / np.array(figures)[:, -1:])
    print_row("geometric mean of ratios", *(f"{a:.3f} ({b:.2f})" for a, b in ratios))


def run(kind: str, models: Sequence[str]) -> None:
    names = frame_data.real_frames(kind) or [f"{kind}/generated"]
    compare_models(names, list(models) or ["forest", "boosting", "random forest"])
