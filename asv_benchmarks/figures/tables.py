"""Print the documentation's table of errors and times.

Usage: NDFTREE_DATA=folder python compare_tables.py [model ...]

Ratios are to the last model. The models are "ndftree", "threshold", "perceptron", "lightgbm",
"ydf", "extra trees" and "random forest".
"""

import sys
import timeit

import numpy as np
from benchmarks import data
from benchmarks.tables import BATCH_ROWS, MODELS, make_model
from scipy.stats import gmean


def measure(model_name: str, name: str) -> list[float]:
    """Return the error in percent, the seconds to fit, and the microseconds to predict a row."""
    split, runs = data.table(name), []
    batch = np.resize(split.X_test, (BATCH_ROWS, split.X_test.shape[1]))
    for seed in range(3 if len(split.y_train) < 5000 else 1):
        model = make_model(model_name, name, seed)
        fit = timeit.timeit(lambda m=model: m.fit(split.X_train, split.y_train), number=1)
        predict = min(timeit.repeat(lambda m=model: m.predict(batch), number=1, repeat=3))
        error = 100 * np.mean(model.predict(split.X_test) != split.y_test)
        runs.append([error, fit, 1e6 * predict / BATCH_ROWS])
    return np.mean(runs, axis=0).tolist()


def print_row(title: str, figures: np.ndarray) -> None:
    cells = (" / ".join(f"{value:.2f}" for value in column) for column in figures.T)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    models, figures = sys.argv[1:] or MODELS, []
    print(f"| {' / '.join(models)} | error, % | fit, s | predict, µs a row |\n|---|---|---|---|")
    for name in data.real_tables() or ["digits", "generated"]:
        figures.append(np.array([measure(model, name) for model in models]))
        print_row(name, figures[-1])
    print_row("geometric mean of ratios", gmean([f[:-1] / f[-1] for f in figures]))


if __name__ == "__main__":
    main()
