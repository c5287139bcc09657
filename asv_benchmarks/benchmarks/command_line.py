"""`ndftree predict` from one CSV file to another, without the start of Python."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from ndftree._cli import main

from .data import sized
from .peers import THREADS

TABLES = ["numbers", "mixed"]


def _table(name: str, n_rows: int) -> pd.DataFrame:
    """Twenty columns. The mixed ones have counts, words, dates and missing values too."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 20)).round(6)).add_prefix("x")
    total = frame["x0"] + frame["x1"] * frame["x2"] + rng.normal(0, 0.3, n_rows)
    if name == "mixed":
        frame["x0"] = frame["x0"].mask(rng.random(n_rows) < 0.1)
        for column in frame.columns[8:13]:
            frame[column] = rng.integers(1000, size=n_rows)
        for column in frame.columns[13:19]:
            frame[column] = rng.choice(["north", "south", "east", "west", "abroad"], n_rows)
        frame["x19"] = np.datetime64("2020-01-01") + rng.integers(2000, size=n_rows)
    return frame.assign(y=np.where(total > 0, "yes", "no"))


def _run(command: str) -> None:
    if main([*command.split(), "--quiet", "--jobs", str(THREADS)]):
        raise RuntimeError(f"ndftree {command} failed")


class Predict:
    params = (TABLES, [False, True])
    param_names = ("table", "probabilities")
    timeout = 600

    def setup_cache(self) -> None:
        for name in TABLES:
            _table(name, sized(10_000)).to_csv("train.csv", index=False)
            _run(f"fit train.csv --target y -o {name}.ndf")
            header, _, rows = _table(name, sized(100_000)).to_csv(index=False).partition("\n")
            Path(f"{name}.csv").write_text(f"{header}\n{rows * 10}")

    def peakmem_predict(self, name: str, probabilities: bool) -> None:
        _run(f"predict {name}.ndf {name}.csv -o out.csv {'--proba' * probabilities}")

    def track_megabytes_a_second(self, name: str, probabilities: bool) -> float:
        start = time.perf_counter()
        self.peakmem_predict(name, probabilities)
        return Path(f"{name}.csv").stat().st_size / 1e6 / (time.perf_counter() - start)
