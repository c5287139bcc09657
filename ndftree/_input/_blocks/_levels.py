"""What the blocks of categories and of pairs share: a table with a row of features for each level.

Levels get a feature each, or else target statistics. Where the levels are many, a first feature
tells how common each is.

The last level is that of unknown values: those never seen, and those too rare to be named. If
training had many of those, they show what a new value is like. Otherwise an ordinary level *stands
in*, since trees would take the few rare rows for what every new value is like.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._core.encode._levels import look_up
from ..._format._state import State, get, get_array, require
from ..._utils._typing import Array
from .._categories import LEAST_RARE_VALUES_TO_LEARN
from .._statistics import LearnedFeatures, Statistic, Targets, fit_statistic, measure_settledness
from .._table import Table
from ._base import Block, Levels

# Trees can tell this many levels apart one by one.
MOST_NARROW_LEVELS = 30
# So few levels seldom lie close in their statistics, and need no rank to tell them apart.
_MOST_UNRANKED_LEVELS = 4
# A stand-in has at least this share of the commonest level's rows.
_LEAST_SHARE_TO_STAND_IN = 0.25


@dataclass(frozen=True, kw_only=True)
class LevelBlock(Block):
    features: Array
    # Above 0, the first feature is a level's count among this many rows.
    n_counted: int = 0
    # Only further training needs these two.
    statistic: Statistic | None = None
    stand_in: int = 0

    @abstractmethod
    def find(self, levels: Levels) -> Array:
        """Return each row's level in this block."""

    def write(
        self, table: Table, levels: Levels, out: Array, places: Array, n_threads: int
    ) -> bool:
        out[:, places] = self.features[self.find(levels)]
        return False

    def learned(
        self, levels: Levels, targets: Targets, groups: Array | None, n_blocks: int, places: Array
    ) -> LearnedFeatures | None:
        """Return what out-of-fold features need, or None if the stored features will do.

        `n_blocks` is the number of the encoder's blocks that have a statistic.
        """
        if self.statistic is None:
            return None
        require(len(self.statistic.axes) == targets.width, "A statistic does not suit the targets.")
        found, n_levels = self.find(levels).astype(np.int32), len(self.features)
        found[found == n_levels - 1] = self.stand_in
        projected = np.ascontiguousarray(targets.project(self.statistic.axes), np.float32)
        settled = measure_settledness(found, n_levels, projected, targets.weights, groups, n_blocks)
        if settled[found].min() == 1:
            return None
        stored = np.ascontiguousarray(self.features)
        prior = self.statistic.prior
        return LearnedFeatures(places, stored, settled, found, projected, prior, self.stand_in)

    def with_features(self, features: Array, **changes: Any) -> Self:
        """Return a block for prediction only, with another table."""
        return replace(self, features=features, statistic=None, stand_in=0, **changes)

    def _name_statistic(self, feature: int, subject: str) -> str:
        if feature == 0:
            return f"count of {subject}"
        number = f" {feature}" if self.width > 2 else ""
        return f"target statistic{number} of {subject}"

    def _pack_levels(self) -> State:
        state: State = {"features": self.features}
        if self.n_counted:
            state["n_counted"] = self.n_counted
        if self.statistic:
            state |= {"statistic": self.statistic.pack(), "stand_in": self.stand_in}
        return state

    @staticmethod
    def _unpack_levels(state: State, n_levels: int) -> dict[str, Any]:
        features = get_array(state, "features", np.float32, n_levels, None)
        require(features.size, "a block has no features")
        fields: dict[str, Any] = {"features": features}
        if "n_counted" in state:
            fields["n_counted"] = get(state, "n_counted", int)
            require(0 < fields["n_counted"] < 2**31, "its counts are invalid")
        if "statistic" in state:
            fields["statistic"] = statistic = Statistic.unpack(state["statistic"])
            n_fixed = features.shape[1] - statistic.axes.shape[1]
            require(n_fixed in (0, 1), "a statistic does not suit its features")
            fields["stand_in"] = get(state, "stand_in", int)
            require(0 <= fields["stand_in"] < n_levels, "a block's stand-in is out of range")
        return fields


@dataclass(frozen=True)
class LevelTable:
    """The features of several blocks in one array, so that one lookup serves them all."""

    blocks: list[LevelBlock]
    values: Array
    # For each feature: its number, its block, its start in `values`, and its block's width.
    places: Array
    owners: Array
    starts: Array
    widths: Array

    @classmethod
    def of(cls, placed: Sequence[tuple[LevelBlock, Array]]) -> Self:
        values, fields, start = [np.empty(0, np.float32)], [], 0
        for owner, (block, places) in enumerate(placed):
            values.append(block.features.ravel())
            fields += [(at, owner, start + k, len(places)) for k, at in enumerate(places.tolist())]
            start += block.features.size
        blocks = [block for block, _ in placed]
        return cls(
            blocks, np.concatenate(values), *np.array(fields, np.intp).reshape(-1, 4).T.copy()
        )

    def write(self, levels: Levels, out: Array) -> None:
        if self.blocks:
            found = np.array([block.find(levels) for block in self.blocks], np.intp)
            look_up(self.values, self.places, self.owners, self.starts, self.widths, found, out)


def scale_counts(counts: Array | int, n_rows: int) -> Array:
    return 4 * np.log1p(counts) / np.log1p(n_rows) - 2


def describe_levels(
    levels: Array, n_levels: int, n_rare_values: int, targets: Targets, most_one_hot: int
) -> dict[str, Any]:
    """Return the fields of a `LevelBlock`. The last level pools `n_rare_values` values.

    With a `most_one_hot` of 0, even a few levels get a count and statistics.
    """
    unknown = n_levels - 1
    counts = np.bincount(levels, minlength=n_levels)
    learns_unknown = n_rare_values >= LEAST_RARE_VALUES_TO_LEARN or n_levels == 1
    n_learned = n_levels - (not learns_unknown)

    statistic, n_counted = None, 0
    if n_learned > most_one_hot:
        statistic = fit_statistic(levels, n_levels, targets)
    if statistic and (n_learned > MOST_NARROW_LEVELS or not most_one_hot):
        n_counted = len(levels)
        features = scale_counts(np.append(counts[:-1], 1), n_counted)[:, None]
    elif statistic and n_learned <= _MOST_UNRANKED_LEVELS:
        features = np.empty((n_levels, 0))
    elif 2 < n_learned <= most_one_hot:
        marks = np.eye(n_levels, n_learned)
        features = 2 * (marks - np.average(marks, axis=0, weights=counts))
    else:
        ranks = np.arange(n_levels)[:, None]
        features = 4 * (ranks - np.average(ranks, axis=0, weights=counts)) / max(n_learned, 2)
    if statistic:
        features = np.hstack([features, statistic.means(levels, n_levels, targets)])

    stand_in = unknown if learns_unknown else typical_level(levels, n_levels, targets)
    features[unknown] = features[stand_in]
    return {
        "features": features.astype(np.float32),
        "n_counted": n_counted,
        "statistic": statistic,
        "stand_in": stand_in,
    }


def typical_level(levels: Array, n_levels: int, targets: Targets) -> int:
    """Of the common levels, return the one whose mean target is nearest to that of all rows."""
    sizes = np.bincount(levels, targets.weights, n_levels)[:-1]
    common = np.flatnonzero(sizes >= _LEAST_SHARE_TO_STAND_IN * sizes.max())
    means = targets.sums(levels, n_levels)[common] / sizes[common, None]
    # Rounded, so that a tie falls the same way whatever the targets' scale.
    return int(common[np.round((means**2).sum(axis=1), 9).argmin()])
