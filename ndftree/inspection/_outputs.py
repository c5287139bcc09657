"""What a tree's leaves predict, in the user's terms."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from .._model import Task
from .._utils._typing import Array
from .._view import TreeView
from ._text import printable, some_of

_DIGITS = 4
_MOST_DIGITS = 15


class LeafMeaning(ABC):
    """Reads the rows of one tree's `values`."""

    # What `importances` shares out, and what `leaf_spread` measures.
    gain_name: str
    spread_name: str
    # For the report's plots of those two.
    gain_caption = "The splits' gain beyond chance."
    spread_caption = "The best leaves are large and pure."

    def __init__(self, tree: TreeView, task: Task) -> None:
        self.tree, self.task = tree, task

    @abstractmethod
    def text(self, values: Array, limit: int) -> str:
        """Say what a node predicts. No label is longer than `limit`."""

    def fields(self, values: Array) -> dict[str, Any]:
        """Return a `Node`'s classes, distribution and value."""
        return {"classes": None, "distribution": None, "value": read_only(values)}

    @abstractmethod
    def leaf_spread(self) -> float:
        """Return the sum over the leaves of how much their targets, or scores, differ."""


class ClassLeaves(LeafMeaning):
    spread_name = "entropy, bits"

    def __init__(self, tree: TreeView, task: Task) -> None:
        super().__init__(tree, task)
        self.gain_name = "Gini impurity removed" if tree.has_values else "entropy removed"
        self._parts = task.output_slices

    def text(self, values: Array, limit: int) -> str:
        count = 3 if len(self._parts) == 1 else 1
        texts = []
        for classes, part in zip(self.task.classes, self._parts, strict=True):
            shares = values[part]
            main = [c for c in np.argsort(-shares, kind="stable")[:count] if shares[c] > 0]
            named = (f"{printable(classes[c], limit)}: {shares[c]:.0%}" for c in main)
            texts.append(", ".join(named))
        return _joined(texts)

    def fields(self, values: Array) -> dict[str, Any]:
        classes = tuple(map(read_only, self.task.classes))
        shares = tuple(read_only(values[part]) for part in self._parts)
        which = 0 if len(classes) == 1 else slice(None)
        return {"classes": classes[which], "distribution": shares[which], "value": None}

    def leaf_spread(self) -> float:
        return self.tree.leaf_entropy() / len(self._parts)


class NumberLeaves(LeafMeaning):
    gain_name = "variance removed"
    spread_name = "variance"

    @cached_property
    def _ranges(self) -> Array:
        return np.ptp(self.tree.leaf_table(), axis=0)

    def text(self, values: Array, limit: int) -> str:
        return f"value {_joined(list(map(_rounded, values.tolist(), self._ranges.tolist())))}"

    def leaf_spread(self) -> float:
        return self.tree.leaf_variance()


class ScoreLeaves(LeafMeaning):
    """A boosted tree's leaves hold what they add to the scores, and nothing of their targets."""

    gain_name = "variance in the trees' scores"
    spread_name = "score, without its sign"
    gain_caption = "How much the splits on each column move the scores."
    spread_caption = "A leaf's score shrinks with the learning rate, and with more bags."

    @cached_property
    def classes(self) -> Array | None:
        """Those that have a score. Of two, only the second has."""
        return read_only(self.task.classes[0][-self.tree.width :]) if self.task.classes else None

    def text(self, values: Array, limit: int) -> str:
        if self.classes is None:
            return f"score {values[0]:+.{_DIGITS}g}"
        main = np.argsort(-np.abs(values), kind="stable")[:2]
        texts = [f"{values[c]:+.3g} for {printable(self.classes[c], limit)}" for c in main]
        return f"score {', '.join(texts)}"

    def fields(self, values: Array) -> dict[str, Any]:
        return super().fields(values) | {"classes": self.classes}

    def leaf_spread(self) -> float:
        return np.abs(self.tree.leaf_table()).sum() / self.tree.width


def read_only(array: Array) -> Array:
    array = array.copy()
    array.flags.writeable = False
    return array


def _joined(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else f"[{some_of(texts, 3)}]"


def _rounded(value: float, extent: float) -> str:
    """Spell a number with all its whole digits, and enough more to place it within `extent`."""
    size = abs(value)
    shared = int(math.log10(max(size / extent, 1))) if extent else _DIGITS
    whole = len(str(int(size))) if size < 10**_MOST_DIGITS else 0
    return f"{value:.{min(max(_DIGITS + shared, whole), _MOST_DIGITS)}g}"
