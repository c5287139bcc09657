"""Boosting on columns of free text and of times."""

import numpy as np
import pandas as pd

from .data import Split, sized
from .frames import Model, loss


def reviews(n_rows: int) -> Split:
    """Texts of 50 words, as common as a language's, of which each moves the target a little."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(word) for word in rng.choice([*"aeioubdgklmnprst"], (30_000, 7))])
    chances = 1 / np.arange(1, len(words) + 1)
    drawn = rng.choice(len(words), (n_rows + n_rows // 4, 50), p=chances / chances.sum())
    X = pd.DataFrame({"review": [" ".join(row) for row in words[drawn]]})
    y = rng.normal(size=len(words))[drawn].sum(axis=1)
    return Split(X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def demand(n_rows: int) -> Split:
    """An hourly series with a daily and a weekly rhythm, tested on its last fifth."""
    times = pd.date_range("2010", periods=n_rows + n_rows // 4, freq="h", tz="Europe/Berlin")
    rhythm = np.sin(times.hour / 24 * np.pi) * np.where(times.day_of_week < 5, 50, 20)
    X, y = pd.DataFrame({"time": times}), 1.0 * np.random.default_rng(0).poisson(rhythm + 5)
    return Split(X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


class RawColumns:
    params = (["text", "times"], [10_000, 100_000])
    param_names = ("column", "rows")
    timeout = 600

    def setup(self, column: str, n_rows: int) -> None:
        self.split = (reviews if column == "text" else demand)(sized(n_rows))
        self.model = Model("boosting", False)

    def time_fit(self, column: str, n_rows: int) -> None:
        self.model.fit(self.split.X_train, self.split.y_train)

    def peakmem_fit(self, column: str, n_rows: int) -> None:
        self.time_fit(column, n_rows)

    def track_loss(self, column: str, n_rows: int) -> float:
        self.time_fit(column, n_rows)
        return loss(self.split.y_test, self.model.predict(self.split.X_test))
