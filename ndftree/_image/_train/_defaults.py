"""What "auto" stands for, given how many pixels are labelled.

A few strokes are memorised by any strong split, so they get many weak, varied trees. Dense masks
get a few strong ones, and a second stage.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._core.pixels._boxes import GROUP_SIZE
from ..._utils._typing import Array
from ._class_counts import ClassCounts
from ._drawing import class_shares

_FEW_PIXELS, _MANY_PIXELS = 30_000, 300_000
BOXES_PER_NODE = 5
_RARE_SHARE, _COMMON_SHARE = 0.1, 0.5
_FEW_IMAGES, _MANY_IMAGES = 40, 160
_FAVOUR_POWER, _MOST_FAVOUR = 0.8, 2


def measure_size_factor(n_labelled: int) -> float:
    """Return 0 for a few labelled pixels, rising to 1 for many."""
    return float(np.clip(math.log(n_labelled / _FEW_PIXELS, _MANY_PIXELS / _FEW_PIXELS), 0, 1))


def choose_defaults(parameters: Mapping[str, Any], size_factor: float) -> dict[str, Any]:
    def between(few: float, many: float) -> float:
        return few * (many / few) ** size_factor

    # A volume has more to look at around each voxel, so its trees differ more.
    is_volume = parameters["spatial_ndim"] == 3
    automatic = {
        "n_estimators": round(between(32, 18 if is_volume else 12)),
        "n_stages": 2 if size_factor == 1 else 1,
        "min_samples_split": round(between(8, 48 if is_volume else 96)),
        "weight_price": between(5, 0.3),
    }
    if parameters["n_boxes"] is not None:
        # With a backbone a node should see both kinds of channel, which lie in different boxes.
        fewest = 1 if parameters["backbone"] is None else 2
        automatic["max_features"] = GROUP_SIZE * round(between(fewest, BOXES_PER_NODE))
    return {**parameters, **{k: v for k, v in automatic.items() if parameters[k] == "auto"}}


def choose_class_factors(
    counted: ClassCounts, parameters: Mapping[str, Any], favours_rare: bool
) -> Array:
    """Return what each class's probability is multiplied by."""
    totals, balance = counted.totals, parameters["class_balance"]
    shares, correction = class_shares(totals, 0), parameters["prior_correction"]
    if correction != "auto":
        return (shares / class_shares(totals, balance)) ** correction
    # Favouring a rare class raises its Jaccard score. Favouring a common one lowers all.
    factors = (1 + shares / _COMMON_SHARE) ** balance
    if not favours_rare:
        return factors
    # A few images show a rare class in few of its looks, so new images of it get timid votes.
    fewness = np.interp(math.log(len(counted.images)), np.log([_FEW_IMAGES, _MANY_IMAGES]), [1, 0])
    power = _FAVOUR_POWER * fewness * min(balance, 1 - balance)
    return factors * np.minimum((1 + _RARE_SHARE / shares) ** power, _MOST_FAVOUR)
