"""Print the documentation's table of Shapley values: ndftree's beside shap's permutation explainer.

Usage: NDFTREE_DATA=folder python compare_explanations.py set ...

Each set is in `frames/regression`, and has up to 16 columns, all of numbers. It needs shap.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shap
from benchmarks import frame_data
from benchmarks.explanations import N_ROWS
from benchmarks.frames import Model
from compare_frames import print_row
from scipy.stats import gmean

from ndftree.inspection import explain


def measure(call: Callable[[], Any], exact: Any) -> tuple[float, float]:
    """Return the milliseconds for a row, and the mean error in percent of the mean exact value."""
    start = time.perf_counter()
    values = call().values
    seconds = time.perf_counter() - start
    return 1000 * seconds / len(values), 100 * np.abs(values - exact).mean() / np.abs(exact).mean()


def main() -> None:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    print_row("set, model", "ms a row", "shap's", "error, %", "shap's")
    ratios = []
    for name in sys.argv[1:]:
        X, X_test, y, _ = (np.asarray(own, float) for own in frame_data.frame(f"regression/{name}"))
        rows, background = X_test[:N_ROWS], X[np.linspace(0, len(X) - 1, N_ROWS).astype(int)]
        for kind in "forest", "boosting":
            model = Model(kind, False).estimator.fit(X, y)
            call = partial(explain, model, rows, background=background)
            exact = call(n_permutations=10**4).values
            peer = shap.PermutationExplainer(model.predict, background, seed=0)
            peer(rows[:1], silent=True)  # compiles its loops
            ours, theirs = measure(call, exact), measure(partial(peer, rows, silent=True), exact)
            print_row(
                f"{name}, {kind}", *(f"{own[k]:.1f}" for k in (0, 1) for own in (ours, theirs))
            )
            ratios.append(np.divide(ours, theirs))
    seconds, error = gmean(ratios)
    print(f"Geometric means: {1 / seconds:.1f} times as fast, with {error:.2f} times the error")


if __name__ == "__main__":
    main()
