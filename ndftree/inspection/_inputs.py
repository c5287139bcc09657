"""What a tree's features mean, in the user's terms."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._core._boxes import FEATURE_PER_LEVEL
from .._image._cascade import Cascade
from .._image._head import LEVELS_OF_CERTAINTY
from .._input import Columns, Kind
from .._input._statistics import scale_counts
from .._utils._typing import Array
from .._view import ModelView
from ._text import printable, some_of

# The start on each axis, and then the stop on each.
Box = tuple[int, ...]
_NAME_LIMIT = 40
_COUNT = "count"


class Inputs(ABC):
    # The columns or channels, and the position among them of each feature's own.
    sources: list[str]
    feature_sources: Array

    @abstractmethod
    def name(self, feature: int) -> str: ...

    @abstractmethod
    def value(self, feature: int, encoded: float) -> float | None:
        """The column's or channel's value that is encoded so, if it has a numeric one."""

    def condition(self, feature: int, threshold: float, missing_left: bool) -> str:
        return f"{printable(self.name(feature), 60)} <= {self.value(feature, threshold):.4g}"

    def box(self, feature: int) -> Box | None:
        return None

    def sum_by_source(self, amounts: Array) -> Array:
        return np.bincount(self.feature_sources, amounts, len(self.sources))


class TableInputs(Inputs):
    def __init__(self, columns: Columns) -> None:
        self.encoder, self.sources = columns.encoder, columns.titles
        self.feature_sources = self.encoder.feature_columns

    def sum_by_source(self, amounts: Array) -> Array:
        return self.encoder.sum_by_column(amounts)

    @cached_property
    def _statistics(self) -> dict[int, tuple[str, tuple[int, ...]]]:
        """For each feature that is a count or a target statistic: which, and of what columns."""
        encoder, found = self.encoder, {}
        owners = [*((j,) for j in encoder.categories), *(pair.columns for pair in encoder.pairs)]
        for columns, (count, *means) in zip(owners, encoder.category_features, strict=True):
            if len(columns) > 1 or columns[0] in encoder.counted:
                found[count] = _COUNT, columns
                for k, feature in enumerate(means, 1):
                    found[feature] = "target statistic" + f" {k}" * (len(means) > 1), columns
        return found

    def _name_statistic(self, feature: int, show: Callable[[str], str]) -> str:
        what, columns = self._statistics[feature]
        names = ", ".join(show(self.sources[j]) for j in columns)
        return f"{what} of {names if len(columns) == 1 else f'({names})'}"

    def _is_flag(self, feature: int) -> bool:
        return 0 <= feature - len(self.sources) < len(self.encoder.flagged)

    def _component(self, feature: int) -> int:
        columns = self.feature_sources
        return int(np.count_nonzero(columns[:feature] == columns[feature]))

    def name(self, feature: int) -> str:
        if feature in self._statistics:
            return self._name_statistic(feature, str)
        name = self.sources[self.feature_sources[feature]]
        if self._is_flag(feature):
            return f"{name} is missing"
        return name if feature < len(self.sources) else f"{name} ({self._component(feature) + 1})"

    def value(self, feature: int, encoded: float) -> float | None:
        if feature in self._statistics:
            is_count = self._statistics[feature][0] == _COUNT
            return float(self._largest_count(encoded)) if is_count else encoded
        if feature >= len(self.sources) or feature in self.encoder.categories:
            return None
        scaler = self.encoder.scaler
        value = encoded if scaler is None else scaler.unscale(feature, encoded)
        return float(value + self.encoder.origins[feature])

    def condition(self, feature: int, threshold: float, missing_left: bool) -> str:
        column, value = int(self.feature_sources[feature]), self.value(feature, threshold)
        if feature in self._statistics:
            name = self._name_statistic(feature, lambda own: printable(own, _NAME_LIMIT))
            is_count = self._statistics[feature][0] == _COUNT
            return f"{name} <= {value:{'.0f' if is_count else '.4g'}}"
        name = printable(self.sources[column], _NAME_LIMIT)
        if self._is_flag(feature) or threshold == np.inf:
            return f"{name} is not missing"
        if value is None:
            return f"{name} {self._membership(feature, threshold)}"
        kind = self.encoder.kinds[column]
        if kind == Kind.TIME and abs(value) < 1e12:
            text = str(np.datetime_as_string(np.datetime64(round(value * 1000), "ms"), "auto"))
        else:
            text = self._format(feature, threshold, value) + " s" * int(kind != Kind.NUMBER)
        was_missing = missing_left and (column in self.encoder.flagged or not self.encoder.scaler)
        return f"{name} <= {text}" + (" or missing" if was_missing else "")

    def _largest_count(self, threshold: float) -> int:
        n = self.encoder.n_counted

        def encode(count: int) -> float:
            return float(np.float32(scale_counts(count, n)))

        return bisect_right(range(n + 1), threshold, key=encode) - 1

    def _format(self, feature: int, threshold: float, value: float) -> str:
        """Return the shortest number that the encoding cannot tell from the threshold."""
        step = 2e-7 * (abs(threshold) + 4 * bool(self.encoder.scaler))
        tolerance = abs((self.value(feature, threshold + step) or 0) - value)
        roundings = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        shortest = next((r for r in roundings if abs(r - value) <= tolerance), value)
        return repr(shortest).removesuffix(".0")

    def _membership(self, feature: int, threshold: float) -> str:
        codes = self.encoder.categories[int(self.feature_sources[feature])]
        goes_left = codes.features[:, self._component(feature)] <= np.float32(threshold)
        # Name the side without the missing and unseen categories, which has no other members.
        named = np.flatnonzero(goes_left != goes_left[-1])
        names = [printable(codes.categories[row], _NAME_LIMIT) for row in named]
        return f"{'not in' if goes_left[-1] else 'in'} {{{some_of(names, 6)}}}"


class ImageInputs(Inputs):
    def __init__(self, view: ModelView[Cascade], number: int) -> None:
        cascade = view.inputs
        self.cascade, self.number, self.stage = cascade, number, cascade.stages[number]
        context = [f"P({label})" for label in view.classes.tolist()] if number else []
        head = [f"backbone P({label})" for label in view.classes.tolist()] if cascade.head else []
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
