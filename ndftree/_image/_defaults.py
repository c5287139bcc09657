"""What "auto" stands for, given how many pixels are labelled.

A few strokes are memorised by any strong split, so they get many weak, varied trees. Dense masks
get a few strong ones, and a second stage.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core._boxes import GROUP_SIZE

_FEW_PIXELS, _MANY_PIXELS = 30_000, 300_000
BOXES_PER_NODE = 5


def measure_plenty(n_labelled: int) -> float:
    """Return 0 for a few labelled pixels, rising to 1 for many."""
    return float(np.clip(math.log(n_labelled / _FEW_PIXELS, _MANY_PIXELS / _FEW_PIXELS), 0, 1))


def choose_defaults(parameters: Mapping[str, Any], plenty: float) -> dict[str, Any]:
    def between(few: float, many: float) -> float:
        return few * (many / few) ** plenty

    automatic = {
        "n_estimators": round(between(32, 12)),
        "n_stages": 2 if plenty == 1 else 1,
        "min_samples_split": round(between(8, 96)),
        "weight_price": between(5, 0.3),
    }
    if parameters["n_boxes"] is not None:
        automatic["max_features"] = GROUP_SIZE * round(between(1, BOXES_PER_NODE))
    return {**parameters, **{k: v for k, v in automatic.items() if parameters[k] == "auto"}}
