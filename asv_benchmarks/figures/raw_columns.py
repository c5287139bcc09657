"""Losses and times on raw text and timestamps, beside skrub's encoders with LightGBM."""

import time
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import skrub
from benchmarks.data import FOLDER
from benchmarks.frames import Model, loss
from scipy.stats import gmean

from ._markdown import print_header, print_row


def predict_by_ndftree(X: Any, y: Any, X_test: Any) -> Any:
    return Model("boosting", y.dtype.kind == "i").fit(X, y).predict(X_test)


def predict_by_peer(X: Any, y: Any, X_test: Any) -> Any:
    encoder = skrub.TableVectorizer(
        high_cardinality=skrub.StringEncoder(random_state=0),
        datetime=skrub.DatetimeEncoder("minute", add_weekday=True, add_day_of_year=True),
    )
    rows = encoder.fit_transform(X).to_numpy()
    settings = {"n_estimators": 600, "learning_rate": 0.05, "colsample_bytree": 0.5}
    peer = Model("lightgbm", y.dtype.kind == "i", **settings)
    is_held = np.random.default_rng(0).random(len(y)) < 0.2
    peer.estimator.fit(
        rows[~is_held],
        y[~is_held],
        eval_set=[(rows[is_held], y[is_held])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return getattr(peer.estimator, peer.method)(encoder.transform(X_test).to_numpy())


def run(kind: str) -> None:
    ratios = []
    print_header("set", "ndftree", "skrub and LightGBM")
    for path in sorted(FOLDER.glob(f"raw/{kind}/*.parquet")) if FOLDER else []:
        X = pd.read_parquet(path)
        is_test, y = X.pop("test").to_numpy(), X.pop("target")
        y = y.to_numpy(float) if y.dtype.kind in "if" else np.unique(y, return_inverse=True)[1]
        figures = []
        for predict in predict_by_ndftree, predict_by_peer:
            start = time.perf_counter()
            predicted = predict(X[~is_test], y[~is_test], X[is_test])
            figures.append((loss(y[is_test], predicted), time.perf_counter() - start))
        print_row(path.stem, *(f"{error:.4g} ({seconds:.1f})" for error, seconds in figures))
        ratios.append(np.divide(*figures))
    print_row("geometric mean of ratios", "{:.3f} ({:.2f})".format(*gmean(ratios)), "")
