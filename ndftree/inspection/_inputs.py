"""What a tree's features mean, in the user's terms."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from functools import cached_property

import numpy as np

from .._core.pixels._boxes import FEATURE_PER_LEVEL
from .._image._backbone._head import LEVELS_OF_CERTAINTY
from .._image._cascade import Cascade
from .._input import Encoder, Kind
from .._input._blocks import Block, CategoryBlock, DerivedBlock, LevelBlock
from .._input._blocks._levels import scale_counts
from .._utils._typing import Array
from ._text import printable, some_of

# The start on each axis, and then the stop on each.
Box = tuple[int, ...]
_NAME_LIMIT = 40


class FeatureMeaning(ABC):
    # The columns or channels, and the position among them of the one that each feature reads.
    sources: list[str]
    feature_sources: Array

    @abstractmethod
    def name(self, feature: int) -> str: ...

    @abstractmethod
    def value(self, feature: int, encoded: float) -> float | None:
        """Return the column's or channel's value that is encoded so, if it has a numeric one."""

    def condition(self, feature: int, threshold: float, missing_left: bool) -> str:
        return f"{printable(self.name(feature), 60)} <= {self.value(feature, threshold):.4g}"

    def box(self, feature: int) -> Box | None:
        return None

    def sum_by_source(self, amounts: Array) -> Array:
        return np.bincount(self.feature_sources, amounts, len(self.sources))


class ColumnFeatures(FeatureMeaning):
    def __init__(self, encoder: Encoder, titles: list[str]) -> None:
        self.encoder, self.sources = encoder, titles
        self.feature_sources = encoder.feature_columns

    def sum_by_source(self, amounts: Array) -> Array:
        return self.encoder.sum_by_column(amounts)

    @cached_property
    def _owners(self) -> dict[int, tuple[Block, int]]:
        """For each feature: its block, and its position there."""
        return {
            feature: (block, position)
            for block, places in self.encoder.placed()
            for position, feature in enumerate(places.tolist())
        }

    def name(self, feature: int) -> str:
        block, position = self._owners[feature]
        return block.name(position, self.sources)

    def value(self, feature: int, encoded: float) -> float | None:
        block, position = self._owners[feature]
        if isinstance(block, LevelBlock):
            if not block.n_counted:
                return None
            return encoded if position else float(_largest_count(encoded, block.n_counted))
        if isinstance(block, DerivedBlock):
            return block.scaler.unscale(position, encoded)
        if position >= block.n_leading:
            return None
        numbers = self.encoder.numbers
        value = encoded if numbers.scaler is None else numbers.scaler.unscale(feature, encoded)
        return float(value + numbers.origins[feature])

    def condition(self, feature: int, threshold: float, missing_left: bool) -> str:
        block, position = self._owners[feature]
        value = self.value(feature, threshold)
        titles = {j: printable(self.sources[j], _NAME_LIMIT) for j in block.sources[:, position]}
        if isinstance(block, LevelBlock) and block.n_counted:
            return f"{block.name(position, titles)} <= {value:{'.4g' if position else '.0f'}}"
        if isinstance(block, DerivedBlock) and value is not None:
            name = printable(block.name(position, titles), 2 * _NAME_LIMIT + 30)
            if threshold == np.inf:
                return f"{name} is not missing"
            was_missing = missing_left and block.may_be_missing(position, self.encoder.numbers)
            bound = block.spell_bound(position, value)
            return f"{name} <= {bound}" + (" or missing" if was_missing else "")
        column, numbers = int(self.feature_sources[feature]), self.encoder.numbers
        if isinstance(block, CategoryBlock):
            return f"{titles[column]} {_membership(block, position, threshold)}"
        if value is None or threshold == np.inf:
            return f"{titles[column]} is not missing"
        kind = numbers.kinds[column]
        if kind == Kind.TIME and abs(value) < 1e12:
            text = str(np.datetime_as_string(np.datetime64(round(value * 1000), "ms"), "auto"))
        else:
            text = self._format(feature, threshold, value) + ("" if kind == Kind.NUMBER else " s")
        was_missing = missing_left and (column in numbers.flagged or not numbers.scaler)
        return f"{titles[column]} <= {text}" + (" or missing" if was_missing else "")

    def _format(self, feature: int, threshold: float, value: float) -> str:
        """Return the shortest number that the encoding cannot tell from the threshold."""
        step = 2e-7 * (abs(threshold) + (4 if self.encoder.numbers.scaler else 0))
        tolerance = abs((self.value(feature, threshold + step) or 0) - value)
        roundings = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        shortest = next((r for r in roundings if abs(r - value) <= tolerance), value)
        return repr(shortest).removesuffix(".0")


def _largest_count(threshold: float, n_rows: int) -> int:
    """Return the largest count of a category's rows whose feature is at most the threshold."""

    def encode(count: int) -> float:
        return float(np.float32(scale_counts(count, n_rows)))

    return bisect_right(range(n_rows + 1), threshold, key=encode) - 1


def _membership(block: CategoryBlock, position: int, threshold: float) -> str:
    goes_left = block.features[:, position] <= np.float32(threshold)
    # Name the side without the unknown values, which has no other members.
    named = [block.vocabulary.categories[at] for at in np.flatnonzero(goes_left != goes_left[-1])]
    names = ["(missing)" if name is None else printable(name, _NAME_LIMIT) for name in named]
    return f"{'not in' if goes_left[-1] else 'in'} {{{some_of(names, 6)}}}"


class BoxFeatures(FeatureMeaning):
    def __init__(self, cascade: Cascade, classes: Array, number: int) -> None:
        self.cascade, self.number, self.stage = cascade, number, cascade.stages[number]
        context = [f"P({label})" for label in classes.tolist()] if number else []
        head = [f"backbone P({label})" for label in classes.tolist()] if cascade.head else []
        self.sources = [*cascade.filter_bank.names, *head, *context]
        channels = (self.stage.boxes.channels[:, None] + np.arange(self.stage.group_size)).ravel()
        # The channels that fill up a group are constant, and no grown tree reads them.
        self.feature_sources = np.minimum(channels, len(self.sources) - 1)

    def box(self, feature: int) -> Box:
        return tuple(self.stage.boxes.corners[feature // self.stage.group_size].tolist())

    def name(self, feature: int) -> str:
        spans = (f"{start}:{stop}" for start, stop in np.reshape(self.box(feature), (2, -1)).T)
        return f"{self.sources[self.feature_sources[feature]]}[{', '.join(spans)}]"

    def value(self, feature: int, encoded: float) -> float:
        channel, filter_bank = self.feature_sources[feature], self.cascade.filter_bank
        level = encoded / FEATURE_PER_LEVEL
        if channel >= len(filter_bank.names):
            return level / LEVELS_OF_CERTAINTY
        return float(level / filter_bank.factors[channel] + filter_bank.centres[channel])
