"""Scores a model of tables, a block of rows at a time."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from ...inspection._text import some_of
from ...io._errors import FileError
from ._training import LabelledRows


def score_rows(model: Any, blocks: Iterable[LabelledRows], path: Path) -> dict[str, Any]:
    if is_regressor(model):
        return _score_numbers(model, blocks)
    return _score_labels(model, blocks, path)


def _score_numbers(model: Any, blocks: Iterable[LabelledRows]) -> dict[str, Any]:
    origin, sums = None, []
    for rows in blocks:
        # Measured from one of its own values, a constant target has a variance of exactly 0.
        origin = rows.y[0] if origin is None else origin
        y, errors = rows.y - origin, rows.y - model.predict(rows.X)
        sums.append((len(y), y.mean(), y.var(), np.mean(errors**2), np.abs(errors).mean()))
    counts, means, variances, squared, absolute = np.transpose(sums)
    shares = counts / counts.sum()
    variance = shares @ (variances + (means - shares @ means) ** 2)
    return {
        "rmse": math.sqrt(shares @ squared),
        "mae": float(shares @ absolute),
        "r2": float(1 - shares @ squared / variance) if variance else None,
        "rows": int(counts.sum()),
    }


def _score_labels(model: Any, blocks: Iterable[LabelledRows], path: Path) -> dict[str, Any]:
    totals, hits = Counter[Any](), Counter[Any]()
    for rows in blocks:
        totals.update(rows.y.tolist())
        hits.update(rows.y[rows.y == model.predict(rows.X).astype(object)].tolist())
    classes = model.classes_.tolist()
    if strange := [repr(label) for label in totals.keys() - set(classes)]:
        problem = f"{path} has labels that the model does not know: {some_of(sorted(strange), 5)}"
        if len(strange) == len(totals):
            raise FileError(f"{problem}, where it has {some_of(list(map(repr, classes)), 5)}.")
        warnings.warn(f"{problem}. Their rows count as wrong.", stacklevel=1)
    by_class = {
        str(label): {"rows": totals[label], "accuracy": hits[label] / totals[label]}
        for label in sorted(totals, key=str)
    }
    return {
        "accuracy": hits.total() / totals.total(),
        "class_average": float(np.mean([row["accuracy"] for row in by_class.values()])),
        "rows": totals.total(),
        "classes": by_class,
    }
