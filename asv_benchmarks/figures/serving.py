"""Default boosting's time to predict, beside CatBoost's."""

import timeit
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from benchmarks import frame_data
from benchmarks.frames import Model

from ._markdown import print_header, print_row

N_ROWS = 100_000


def _microseconds(model: Model, rows: Any, repeat: int) -> float:
    predict = partial(getattr(model.estimator, model.method), rows)
    return 1e6 * min(timeit.repeat(predict, number=1, repeat=repeat))


def run(sets: Sequence[str]) -> None:
    print_header("set", "µs a row of 100,000", "µs for one row")
    for name in sets or frame_data.GENERATED:
        X, X_test, y, _ = frame_data.frame(name)
        rows = X_test.iloc[np.arange(N_ROWS) % len(X_test)]
        ours, theirs = (
            Model(model, frame_data.has_classes(name)).fit(X, y)
            for model in ("boosting", "catboost")
        )
        coded = theirs.read(rows)
        # CatBoost is quickest on pandas' categories, and on one row as a list.
        one = coded[:1].astype(object).to_numpy()[0].tolist()
        for column in coded.columns[(rows.dtypes == "category").to_numpy()]:
            coded[column] = coded[column].astype("category")
        many = _microseconds(ours, rows, 3) / N_ROWS, _microseconds(theirs, coded, 3) / N_ROWS
        single = (
            _microseconds(ours, rows[:1].to_dict("records"), 200),
            _microseconds(theirs, one, 200),
        )
        print_row(
            name.partition("/")[2],
            "{:.2f} / {:.2f}".format(*many),
            "{:.0f} / {:.0f}".format(*single),
        )
