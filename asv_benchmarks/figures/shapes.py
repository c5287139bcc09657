"""One bag beside XGBoost, on tables of awkward shapes."""

import timeit
from functools import partial

from benchmarks.frames import Model, loss
from benchmarks.shapes import SHAPES, generate

from ._markdown import print_header, print_row


def run() -> None:
    print_header("shape", "rows", "columns", "log loss", "fit, s", "predict, µs a row")
    for name in SHAPES:
        X, X_test, y, y_test = generate(name)
        figures = []
        for model in "one bag", "xgboost":
            estimator = Model(model, True).estimator
            fit = timeit.timeit(partial(estimator.fit, X, y), number=1)
            predict = partial(estimator.predict_proba, X_test)
            seconds = min(timeit.repeat(predict, number=1, repeat=3))
            figures.append((loss(y_test, predict()), fit, 1e6 * seconds / len(y_test)))
        cells = (f"{ours:.3g} / {theirs:.3g}" for ours, theirs in zip(*figures, strict=True))
        print_row(name, *(f"{n:,}" for n in X.shape), *cells)
