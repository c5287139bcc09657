"""Which rows each bag trains on, and which it stops on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils._typing import Array
from ._folds import Fold

_BAGS_IF_LARGE = 2
_MOST_SMALL_ROWS, _LEAST_LARGE_ROWS = 60_000, 200_000
_LEAST_ROWS_TO_STOP = 8
_ENOUGH_HELD_ROWS = 100
_LEAST_HELD_SHARE, _MOST_HELD_SHARE = 0.1, 0.25


def measure_largeness(n_rows: int) -> float:
    """Return 0 for a small table, rising to 1 for a large one, which gets quicker defaults."""
    ends = np.log([_MOST_SMALL_ROWS, _LEAST_LARGE_ROWS])
    return float(np.interp(np.log(n_rows), ends, [0, 1]))


def blend(first: float, second: float, share: float) -> float:
    """Return a weighted geometric mean, in which `second` has this share."""
    return first ** (1 - share) * second**share


def draw_bags(
    parameters: Mapping[str, Any],
    targets: Array,
    units: Array,
    has_validation: bool,
    seed: int,
    usual_bags: int,
) -> list[Fold]:
    """Return each bag's fold. The rows of a unit stay together."""
    n_bags, stops, share = (
        parameters.get(name, "auto") for name in ("n_bags", "early_stopping", "validation_fraction")
    )
    largeness = measure_largeness(len(units))
    if n_bags == "auto":
        n_bags = round(blend(usual_bags, _BAGS_IF_LARGE, largeness))
    whole = [(np.arange(len(units)), np.empty(0, np.intp))] * n_bags
    if has_validation or not stops or (stops == "auto" and len(units) < _LEAST_ROWS_TO_STOP):
        return whole
    if share == "auto":
        share = 0 if n_bags == 1 else min(1 / n_bags, _MOST_HELD_SHARE)
        share = blend(max(share, _LEAST_HELD_SHARE), _LEAST_HELD_SHARE, largeness)
        share = min(max(share, _ENOUGH_HELD_ROWS / len(units) / n_bags), _MOST_HELD_SHARE)
    folds = _shuffled_folds(targets, units, n_bags, share, np.random.default_rng(seed))
    if usable := [fold for fold in folds if min(map(len, fold))]:
        return [usable[bag % len(usable)] for bag in range(n_bags)]
    if stops != "auto":
        raise ValueError("early_stopping needs more rows or groups, to hold some of them out.")
    return whole


def _shuffled_folds(
    targets: Array, units: Array, n_bags: int, share: float, rng: np.random.Generator
) -> list[Fold]:
    """Return folds of which each holds out the next `share` of every class.

    A class's only unit is never held out, since the bag would then not know of the class.
    """
    labels = np.zeros(units.max() + 1, np.intp)
    if targets.ndim == 1:
        # A unit counts under its rarest class.
        order = np.argsort(-np.bincount(targets)[targets], kind="stable")
        labels[units[order]] = targets[order]
    # Two sorts take a third of the time of `lexsort`.
    order, counts = np.argsort(rng.random(len(labels))), np.bincount(labels)
    order = order[np.argsort(labels.astype(np.min_scalar_type(len(counts)))[order], kind="stable")]
    ranks = np.empty(len(labels))
    ranks[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    places = ((ranks + rng.random(len(counts))[labels]) / counts[labels])[units]
    may_leave = (counts[labels] > 1)[units]
    held = [may_leave & ((places - bag * share) % 1 < share) for bag in range(n_bags)]
    rows = np.arange(len(units), dtype=np.int32)
    return [(rows[~is_held], rows[is_held]) for is_held in held]
