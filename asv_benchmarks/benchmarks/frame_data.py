"""Tables of numbers and categories, as data frames: generated, or from NDFTREE_DATA's folder."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from .data import FOLDER, Split, sized

GENERATED = ["classification/generated", "regression/generated"]


def real_frames(kind: str = "*") -> list[str]:
    """Each name is a kind, a slash and a set. A kind ends in "classification" or "regression"."""
    paths = FOLDER.glob(f"frames/{kind}/*.parquet") if FOLDER else []
    return sorted(f"{path.parent.name}/{path.stem}" for path in paths)


def has_classes(name: str) -> bool:
    return name.partition("/")[0].endswith("classification")


def _generated(name: str) -> pd.DataFrame:
    X, y = make_friedman1(sized(20_000), noise=1, random_state=0)
    rng, frame = np.random.default_rng(0), pd.DataFrame(X).add_prefix("x")
    for n_levels in (5, 500):
        codes = rng.integers(n_levels, size=len(y))
        frame[f"c{n_levels}"] = pd.Categorical(codes)
        y += rng.normal(size=n_levels)[codes]
    target = y > np.median(y) if has_classes(name) else y
    return frame.assign(target=target, test=np.arange(len(y)) % 4 == 0)


def frame(name: str) -> Split:
    is_real = not name.endswith("/generated")
    X = pd.read_parquet(f"{FOLDER}/frames/{name}.parquet") if is_real else _generated(name)
    is_test, y = X.pop("test").to_numpy(), X.pop("target")
    y = np.unique(y.astype(str), return_inverse=True)[1] if has_classes(name) else y.to_numpy(float)
    return Split(X[~is_test], X[is_test], y[~is_test], y[is_test])
