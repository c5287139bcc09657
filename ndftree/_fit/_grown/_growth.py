"""From an estimator's parameters to grown trees."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._core.grow._builder import grow_trees
from ..._core.grow._criterion import Criterion
from ..._core.grow._deviance import Poisson
from ..._core.threads._monitor import Monitor
from ..._utils._parameters import (
    BOOLEAN,
    FRACTION,
    NONE,
    Allowed,
    Rules,
    count_of,
    integer,
    number,
    one_of,
)
from ..._utils._progress import run_monitored
from ..._utils._typing import Array
from ._leaves import finish_leaves
from ._sampling import Sampler

# In the order of the core's enumerations.
_TOPOLOGIES = ("auto", "threshold", "perceptron", "mlp", "mlpc")
_WHITENINGS = ("auto", "symmetric", "diagonal")

_UNLIMITED = 2**31 - 1
_MOST_INHERITED = 32


def _is_price_range(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(map(number(0).accepts, value)) and 0 < value[0] <= value[1]


_PRICE_RANGE = Allowed("a rising pair of positive numbers", _is_price_range)

GROWTH_RULES: Rules = {
    "max_depth": [NONE, integer(1)],
    "min_samples_split": [integer(2), FRACTION],
    "min_samples_leaf": [integer(1), FRACTION],
    "min_weight_fraction_leaf": [number(0, 0.5)],
    "max_leaf_nodes": [NONE, integer(2)],
    "min_impurity_decrease": [number(0)],
    "ccp_alpha": [number(0)],
    "leaf_smoothing": [number(0)],
    "max_features": [one_of("auto", "sqrt", "log2"), NONE, integer(1), FRACTION],
    "inherit_features": [BOOLEAN],
    "n_draws": [integer(1)],
    "max_node_samples": [NONE, integer(2)],
    "topology": [one_of(*_TOPOLOGIES)],
    "n_hidden_units": [integer(1)],
    "weight_price": [one_of("auto"), NONE, number(0), _PRICE_RANGE],
    "whiten": [one_of(*_WHITENINGS)],
    "init": [one_of("means", "random")],
    "n_steps": [integer(0)],
    "l1": [number(0)],
}


def count_inputs(max_features: Any, n_features: int, automatic: int) -> int:
    """Return the number of inputs that a node reads."""
    if isinstance(max_features, str):
        rules = {"sqrt": math.sqrt(n_features), "log2": math.log2(n_features), "auto": automatic}
        count = int(rules[max_features])
    else:
        count = n_features if max_features is None else count_of(max_features, n_features, int)
    return min(max(count, 1), n_features)


def core_settings(
    parameters: Mapping[str, Any],
    n_samples: int,
    group_size: int = 1,
    cuts_logit: bool = False,
    is_thrifty: bool = False,
) -> dict[str, Any]:
    """Translate checked parameters, with inputs counted and prices chosen, for the core."""

    def limit(value: int | None, otherwise: int = _UNLIMITED) -> int:
        return otherwise if value is None else min(int(value), _UNLIMITED)

    p, n_inputs = parameters, parameters["max_features"]
    prices = np.broadcast_to(-1.0 if p["weight_price"] is None else p["weight_price"], 2)
    return {
        "max_depth": limit(p["max_depth"]),
        "min_samples_split": limit(max(count_of(p["min_samples_split"], n_samples), 2)),
        "min_samples_leaf": limit(count_of(p["min_samples_leaf"], n_samples)),
        "min_weight_fraction_leaf": p["min_weight_fraction_leaf"],
        "max_leaf_nodes": limit(p["max_leaf_nodes"], 0),
        "min_impurity_decrease": p["min_impurity_decrease"],
        "ccp_alpha": p["ccp_alpha"],
        "leaf_smoothing": p["leaf_smoothing"],
        "max_features": n_inputs,
        "max_inherited": min(n_inputs // (4 * group_size), _MOST_INHERITED)
        if p["inherit_features"]
        else 0,
        "n_draws": limit(p["n_draws"]),
        "max_node_samples": limit(p["max_node_samples"]),
        "least_price": float(prices[0]),
        "greatest_price": float(prices[1]),
        "topology": _TOPOLOGIES.index(p["topology"]),
        "n_hidden": limit(p["n_hidden_units"]),
        "whitening": _WHITENINGS.index(p["whiten"]),
        "start_from_means": p["init"] == "means",
        "n_steps": limit(p["n_steps"]),
        "cuts_logit": cuts_logit,
        "is_thrifty": is_thrifty,
        "least_influence": 0,
        "l1": p["l1"],
    }


@dataclass(frozen=True)
class GrowthJob:
    """All that growing a tree needs but its seed. It can be pickled and run elsewhere."""

    settings: dict[str, Any]
    source: FeatureSource
    criterion: Criterion
    sampler: Callable[[int], Array]
    # For each feature: 1 or -1 if the output must rise or fall with it, and otherwise 0.
    directions: Array | None = None
    # For each output: the width of its usual range, beyond which smoothing fades.
    spans: Array | None = None
    # Takes the rows to hide and a seed, and returns out-of-fold features in place of `source`.
    out_of_fold: Callable[[Array, int], FeatureSource] | None = None

    def __post_init__(self) -> None:
        needs_networks = _TOPOLOGIES[self.settings["topology"]] != "threshold"
        if self.directions is not None and needs_networks and self.settings["least_price"] < 0:
            raise ValueError("monotonic_cst needs thresholds, but weight_price=None allows none.")

    @property
    def are_counts(self) -> bool:
        return isinstance(self.criterion, Poisson)

    def source_of(self, seed: int) -> FeatureSource:
        """Return the features that one tree grows on, and that its held-out rows have."""
        if self.out_of_fold is None:
            return self.source
        assert isinstance(self.sampler, Sampler)
        return self.out_of_fold(self.sampler.held_out(seed), seed)

    def unbiased_source(self, seed: int) -> FeatureSource:
        """Return features in which no row meets its own target."""
        return self.out_of_fold(np.arange(0), seed) if self.out_of_fold else self.source

    def grow(
        self, seeds: list[int], n_threads: int, report: Callable[[float], None] = lambda done: None
    ) -> list[Tree]:
        return run_monitored(lambda monitor: self.grow_under(monitor, seeds, n_threads), report)

    def grow_under(self, monitor: Monitor, seeds: list[int], n_threads: int) -> list[Tree]:
        draws = self.sampler, self.out_of_fold and self.source_of
        task = self.settings, self.source, self.criterion, self.directions, *draws

        def finish(tree: Tree) -> Tree:
            return finish_leaves(tree, self.spans, self.directions, self.are_counts)

        return grow_trees(*task, finish, seeds, monitor, n_threads)
