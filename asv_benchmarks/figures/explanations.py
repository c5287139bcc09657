"""Shapley values: ndftree's beside those of shap's permutation explainer."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import shap
from benchmarks import frame_data
from benchmarks.explanations import N_ROWS
from benchmarks.frames import Model
from scipy.stats import gmean

from ndftree.inspection import explain

from ._markdown import print_header, print_row


def measure(call: Callable[[], Any], exact: Any) -> tuple[float, float]:
    """Return the milliseconds for a row, and the mean error in percent of the mean exact value."""
    start = time.perf_counter()
    values = call().values
    seconds = time.perf_counter() - start
    return 1000 * seconds / len(values), 100 * np.abs(values - exact).mean() / np.abs(exact).mean()


def run(sets: Sequence[str]) -> None:
    print_header("set, model", "ms a row", "shap's", "error, %", "shap's")
    ratios = []
    for name in sets:
        split = frame_data.frame(f"regression/{name}")
        X, X_test, y, _ = (np.asarray(part, float) for part in split)
        rows, background = X_test[:N_ROWS], X[np.linspace(0, len(X) - 1, N_ROWS).astype(int)]
        for kind in "forest", "boosting":
            model = Model(kind, False).estimator.fit(X, y)
            call = partial(explain, model, rows, background=background)
            exact = call(n_permutations=10**4).values
            peer = shap.PermutationExplainer(model.predict, background, seed=0)
            peer(rows[:1], silent=True)  # compiles its loops
            ours, theirs = measure(call, exact), measure(partial(peer, rows, silent=True), exact)
            figures = np.transpose([ours, theirs]).ravel()
            print_row(f"{name}, {kind}", *(f"{figure:.1f}" for figure in figures))
            ratios.append(np.divide(ours, theirs))
    seconds, error = gmean(ratios)
    print(f"Geometric means: {1 / seconds:.1f} times as fast, with {error:.2f} times the error")
