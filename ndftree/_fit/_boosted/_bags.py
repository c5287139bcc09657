"""Which rows each bag of a boosted model trains on, and which it stops on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._input._categories import number_categories
from ..._input._columns import as_coded, code_objects
from ..._input._frames import as_array
from ..._utils._typing import Array

# The rows to train on, and those held out.
Fold = tuple[Array, Array]

_BAGS, _BAGS_IF_LARGE = 4, 2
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
    parameters: Mapping[str, Any], targets: Array, units: Array, has_validation: bool, seed: int
) -> list[Fold]:
    """Return each bag's fold. The rows of a unit stay together."""
    n_bags, stops, share = (
        parameters[name] for name in ("n_bags", "early_stopping", "validation_fraction")
    )
    largeness = measure_largeness(len(units))
    if n_bags == "auto":
        n_bags = round(blend(_BAGS, _BAGS_IF_LARGE, largeness))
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
    """Each bag holds out the next `share` of every class.

    A class's only unit is never held out, since the bag would then not know of the class.
    """
    labels = np.zeros(units.max() + 1, np.intp)
    if targets.ndim == 1:
        # A unit counts under its rarest class.
        order = np.argsort(-np.bincount(targets)[targets], kind="stable")
        labels[units[order]] = targets[order]
    order, counts = np.lexsort((rng.random(len(labels)), labels)), np.bincount(labels)
    ranks = np.empty(len(labels))
    ranks[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    places = ((ranks + rng.random(len(counts))[labels]) / counts[labels])[units]
    may_leave = (counts[labels] > 1)[units]
    held = [may_leave & ((places - bag * share) % 1 < share) for bag in range(n_bags)]
    rows = np.arange(len(units), dtype=np.int32)
    return [(rows[~own], rows[own]) for own in held]


def read_groups(groups: Any, n_rows: int, kept: Array) -> Array:
    """Return a number for each kept row's group. Missing groups count as one."""
    groups = as_array(groups, "groups")
    if groups.shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows.")
    own = groups[kept]
    coded = code_objects(own, "groups") if own.dtype == object else as_coded(own)
    return number_categories(coded)[1]


def holding_keys(splits: list[Any] | None, groups: Any, positions: Array) -> Array | None:
    """Return a key for each row of positive weight. Rows of one key are held out together."""
    if splits is None and groups is None:
        return None
    kept = np.flatnonzero(positions >= 0)
    keys = np.zeros(len(kept), np.uint64)
    if groups is not None:
        keys[:] = read_groups(groups, len(positions), kept)
    for train, held in [] if splits is None else given_folds(splits, positions):
        keys *= np.uint64(3)
        keys[train] += np.uint64(1)
        keys[held] += np.uint64(2)
    return keys


def given_folds(splits: list[Any], positions: Array) -> list[Fold]:
    """Turn the user's splits into rows of the training set. Rows of zero weight are dropped."""
    folds = []
    for number, split in enumerate(splits):
        try:
            train, held = (np.setdiff1d(positions[own], [-1]) for own in map(np.asarray, split))
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"Split {number} of cv is not two lists of X's rows: {error}"
            ) from None
        if not len(train) or not len(held) or len(np.intersect1d(train, held)):
            raise ValueError(
                f"Split {number} of cv must have rows to train on and other rows to hold out, "
                "with weights above 0."
            )
        folds.append((train, held))
    if not folds:
        raise ValueError("cv gives no splits. A generator can be used only once: pass a list.")
    return folds
