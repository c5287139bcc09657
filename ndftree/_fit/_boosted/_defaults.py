"""The choices that boosting makes from a table's shape and its targets."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._input._numbers import measure_concentration
from ..._model import Identity
from .._bags import blend, measure_largeness
from .._grown._automatic import LEAST_LEARNABLE_ROWS
from .._grown._growth import core_settings
from .._objectives import Objective
from .._training_set import Labelled

_MOST_INPUTS = 32
_MOST_NARROW_FEATURES = 64
_LEAST_INFLUENCE = 0.2
# In nats: about what the best of many useless cuts gains, in a small and in a large table.
_CHANCE_GAINS = 2, 4
_SURCHARGE_PER_SPLIT, _SURCHARGE_PER_WEIGHT = 1.5, 1.0
_MOST_TINY_ROWS, _LEAST_USUAL_ROWS = 100, 500
_ROUNDS_WITH_STOPPING, _ROUNDS_WITHOUT = 5000, 100


class Pace(NamedTuple):
    """The rate rises, since a long fit has little noise and can take longer steps."""

    first_rate: float
    last_rate: float
    rising_rounds: int
    # The share by which the held-out loss must fall to count as a new best.
    tolerance: float
    # The rounds on all rows that follow early stopping, as a share of those before.
    finishing_share: float


_CAREFUL = Pace(0.06, 0.18, 240, 1e-3, 0.4)
_QUICK = Pace(0.1, 0.2, 100, 2e-3, 0.2)
# What each bag in turn multiplies the defaults by.
_VARIETY_IF_NOISY: tuple[dict[str, float], ...] = (
    {},
    {"max_depth": 0.5},
    {"max_depth": 1.6, "max_features": 0.6},
    {"max_depth": 0.7, "max_features": 0.7},
)
# Numbers often have little noise, and then one shallow bag would spoil the mean of all. But in a
# forecast it holds up better than deep ones, which learn what was special to some days.
_VARIETY_IF_QUIET: tuple[dict[str, float], ...] = (
    {},
    {"max_depth": 0.85, "max_features": 1.2},
    {"max_depth": 1.5, "max_features": 0.85},
    {"max_depth": 1.2},
)
# The estimators' defaults, for members that have no parameters of the user's.
AUTOMATIC: dict[str, Any] = {
    **dict.fromkeys(["learning_rate", "max_iter", "n_iter_no_change", "topology"], "auto"),
    **dict.fromkeys(["max_depth", "min_samples_leaf", "l2_regularization"], "auto"),
    **dict.fromkeys(["max_features", "subsample"], "auto"),
    "max_leaf_nodes": None,
    "max_bins": 255,
    "weight_price": (0.1, 1.0),
    "max_node_samples": 512,
    "n_steps": 8,
}
# Where a few huge targets make the mean, every tree must find them and give them a leaf.
_IF_CONCENTRATED: dict[str, float] = {
    "min_samples_leaf": 1,
    "max_features": 1,
    "subsample": 1,
    "l2_regularization": 2,
}


def boosting_defaults(
    given: Mapping[str, Any],
    training: Labelled,
    objective: Objective,
    n_bags: int,
    stops: bool,
    n_features: int = 0,
    is_forecast: bool = False,
) -> dict[str, Any]:
    """Return the parameters with a choice for each "auto". The learning rate becomes a `Pace`.

    Under "variety" and "if_wide" are the changes that `for_bag` makes. `n_features` counts those
    that the bags may read, if that is not all.
    """
    n_features = n_features or max(len(training.source.varying_features()), 1)
    pace = _QUICK if n_bags == 1 else _blend_paces(measure_largeness(len(training.targets)))
    if given["learning_rate"] != "auto":
        pace = pace._replace(first_rate=given["learning_rate"], last_rate=given["learning_rate"])
    if objective.level is not None:  # rounds on the held-out rows would spoil its correction
        pace = pace._replace(finishing_share=0)
    if not objective.has_zero:
        pace = pace._replace(tolerance=0)
    automatic = _tree_defaults(training, objective, n_features) | {
        "max_iter": _ROUNDS_WITH_STOPPING if stops else _ROUNDS_WITHOUT,
        "n_iter_no_change": _patience_at(pace),
    }
    chosen = {name: value for name, value in automatic.items() if given[name] == "auto"}
    if_wide: dict[str, Any] = {}
    if given["learning_rate"] == "auto":  # the first trees have yet to find the useful features
        if_wide["learning_rate"] = pace._replace(first_rate=_CAREFUL.first_rate)
        if "n_iter_no_change" in chosen:
            if_wide["n_iter_no_change"] = _patience_at(_CAREFUL)
    # Each bag of a tiny table, a large one, or one with a few huge targets needs its own defaults.
    n_rows = len(training.targets)
    likeness = max(_measure_tininess(n_rows), measure_largeness(n_rows))
    if objective.predicts_mean:
        likeness = max(likeness, measure_concentration(training.targets, training.weights))
    # Classes and counts, which are noisy by nature, have a link.
    usual = _VARIETY_IF_NOISY if objective.link != Identity() or is_forecast else _VARIETY_IF_QUIET
    variety = [_vary_bag(chosen, factors, likeness) for factors in usual]
    return {
        **given,
        **chosen,
        "learning_rate": pace,
        "cv": None,
        "variety": variety,
        "if_wide": if_wide,
    }


def _patience_at(pace: Pace) -> int:
    return round(min(max(1.5 / pace.first_rate, 10), 1000))


def for_bag(parameters: Mapping[str, Any], number: int, n_dense: int) -> dict[str, Any]:
    """Return one bag's parameters, given what `boosting_defaults` chose and the dense features."""
    variety, is_wide = parameters["variety"], n_dense > _MOST_NARROW_FEATURES
    return {
        **parameters,
        **variety[number % len(variety)],
        **(parameters["if_wide"] if is_wide else {}),
    }


def _measure_tininess(n_rows: int) -> float:
    return float(np.interp(np.log(n_rows), np.log([_MOST_TINY_ROWS, _LEAST_USUAL_ROWS]), [1, 0]))


def _vary_bag(
    chosen: Mapping[str, Any], factors: Mapping[str, float], likeness: float
) -> dict[str, float]:
    """Let a bag differ in what was left to the defaults, so that it errs differently."""
    changes = {
        name: chosen[name] * blend(factor, 1, likeness)
        for name, factor in factors.items()
        if name in chosen
    }
    if "max_depth" in changes:
        changes["max_depth"] = round(changes["max_depth"])
    return changes


def _blend_paces(largeness: float) -> Pace:
    first, last, rounds, tolerance, finishing = (
        blend(careful, quick, largeness) for careful, quick in zip(_CAREFUL, _QUICK, strict=True)
    )
    return Pace(first, last, round(rounds), tolerance, finishing)


def _tree_defaults(training: Labelled, objective: Objective, n_features: int) -> dict[str, float]:
    """Move from the defaults of a small table towards those that the data call for."""
    n_rows = len(training.targets)
    defaults = {
        "max_depth": 6,
        "min_samples_leaf": min(max(n_rows // 20, 1), 5),
        "max_features": min(max(3.5 / math.sqrt(n_features), 0.3), 0.8),
        "subsample": blend(0.9, 0.6, _measure_tininess(n_rows)),
        "l2_regularization": 2.0,
    }
    # In a large table, deep trees on few rows and features gain most for their cost.
    if_large = {
        "max_depth": 10,
        "min_samples_leaf": 30,
        "max_features": min(max(1.8 / math.sqrt(n_features), 0.3), 0.8),
        "subsample": 0.3,
        "l2_regularization": 30.0,
    }
    pulls = [(if_large, measure_largeness(n_rows))]
    if objective.predicts_mean:
        pulls.append((_IF_CONCENTRATED, measure_concentration(training.targets, training.weights)))
    for extremes, share in pulls:
        for name, extreme in extremes.items():
            defaults[name] = blend(defaults[name], extreme, share)
    if training.targets.ndim == 1:
        counts = np.bincount(training.targets)
        smallest = counts[counts >= LEAST_LEARNABLE_ROWS].min(initial=n_rows)
        # A tree draws under half of a class's rows, and must be able to give those a leaf.
        defaults["min_samples_leaf"] = min(defaults["min_samples_leaf"], max(smallest // 4, 1))
    for name in "max_depth", "min_samples_leaf":
        defaults[name] = round(defaults[name])
    return defaults


def _nats_by_chance(width: float) -> float:
    """Return the nats by which the best of many features, or a network of them, wins by chance."""
    return math.log(max(width / _MOST_NARROW_FEATURES, 1))


def tree_settings(
    parameters: Mapping[str, Any], n_rows: int, n_features: int, width: float
) -> dict[str, Any]:
    n_inputs = max(min(round(2 * math.sqrt(n_features)), n_features, _MOST_INPUTS), 1)
    fixed = {
        "min_samples_split": 2,
        "min_weight_fraction_leaf": 0,
        "min_impurity_decrease": 0,
        "ccp_alpha": 0,
        "leaf_smoothing": 0,
        "max_features": n_inputs,
        "inherit_features": False,
        "n_draws": 1,
        "n_hidden_units": 4,
        "whiten": "auto",
        "init": "means",
        "l1": 0.5,
    }
    settings = core_settings({**parameters, **fixed}, n_rows, cuts_logit=True)
    surcharge = _SURCHARGE_PER_WEIGHT * _nats_by_chance(width)
    return settings | {
        "max_inherited": n_inputs // 2,
        "least_price": settings["least_price"] + surcharge,
        "greatest_price": settings["greatest_price"] + surcharge,
        "least_influence": _LEAST_INFLUENCE,
    }


def least_split_gain(n_rows: int, width: float) -> float:
    """Return the nats that a deep split with none below it must gain to stay."""
    by_chance = blend(*_CHANCE_GAINS, measure_largeness(n_rows))
    return by_chance + _SURCHARGE_PER_SPLIT * _nats_by_chance(width)


def count_cut_features(share: float, n_features: int) -> tuple[int, int]:
    """Return how many features a tree may cut, and how many of them the last tree hands on."""
    n_drawn = math.ceil(share * n_features)
    # A few useful features among many would mostly be missed. Among few, new pairs matter more.
    return n_drawn, n_drawn // 2 if n_features > _MOST_NARROW_FEATURES else 0
