"""Generated and bundled data, and real sets from the folder that NDFTREE_DATA names."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import train_test_split

FOLDER = Path(os.environ["NDFTREE_DATA"]) if os.environ.get("NDFTREE_DATA") else None
CATEGORICAL = {"adult": [1, 3, 5, 6, 7, 8, 9, 13]}


def sized(count: int) -> int:
    """With NDFTREE_TINY set, everything shrinks, to check only that the benchmarks run."""
    return max(count // 100, 1) if os.environ.get("NDFTREE_TINY") else count


class Split(NamedTuple):
    X_train: NDArray[Any]
    X_test: NDArray[Any]
    y_train: NDArray[Any]
    y_test: NDArray[Any]


def generated(n_rows: int) -> Split:
    n_rows = sized(n_rows)
    X, y = make_classification(
        n_rows + sized(10_000),
        40,
        n_informative=20,
        n_classes=5,
        n_clusters_per_class=3,
        random_state=0,
    )
    return Split(*train_test_split(X.astype(np.float32), y, train_size=n_rows, random_state=0))


def real_tables() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("tabular/*.npz")) if FOLDER else []


def table(name: str) -> Split:
    if name == "generated":
        return generated(10_000)
    if name == "digits":
        X, y = (part[: max(sized(len(part)), 100)] for part in load_digits(return_X_y=True))
        return Split(*train_test_split(X, y, random_state=0))
    assert FOLDER is not None
    with np.load(FOLDER / "tabular" / f"{name}.npz") as arrays:
        X_train, X_test, y_train, y_test = (arrays[key] for key in Split._fields)
    return Split(X_train.astype(np.float32), X_test.astype(np.float32), y_train, y_test)
