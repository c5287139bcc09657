"""What a tree's leaves predict, in the user's terms."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from .._model import Task, TreeMember
from .._utils._typing import Array
from .._view import TreeView
from ._text import printable, some_of

_DIGITS, _MOST_DIGITS = 4, 15


class Outputs(ABC):
    """Reads the rows of one tree's `values`."""

    # What `importances` shares out, and what `leaf_spread` measures.
    gain_name: str
    spread_name: str
    # For the report's plots of those two.
    gain_caption = "The splits' gain beyond chance."
    spread_caption = "The best leaves are large and pure."

    def __init__(self, tree: TreeView) -> None:
        self.tree = tree

    @abstractmethod
    def text(self, values: Array, limit: int) -> str:
        """Say what a node predicts. No label is longer than `limit`."""

    @abstractmethod
    def fields(self, values: Array) -> dict[str, Any]:
        """Return a `Node`'s classes, distribution and value."""

    @abstractmethod
    def leaf_spread(self) -> float:
        """Return the sum over the leaves of how much their targets, or scores, differ."""


class ClassOutputs(Outputs):
    spread_name = "entropy, bits"

    def __init__(self, tree: TreeView, classes: list[Array]) -> None:
        super().__init__(tree)
        self.classes = classes
        self.gain_name = "Gini impurity removed" if tree.has_values else "entropy removed"

    def _by_output(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(list(map(len, self.classes)))[:-1])

    def text(self, values: Array, limit: int) -> str:
        count, texts = 3 if len(self.classes) == 1 else 1, []
        for classes, shares in zip(self.classes, self._by_output(values), strict=True):
            main = [c for c in np.argsort(-shares, kind="stable")[:count] if shares[c] > 0]
            texts.append(
                ", ".join(f"{printable(classes[c], limit)}: {shares[c]:.0%}" for c in main)
            )
        return _joined(texts)

    def fields(self, values: Array) -> dict[str, Any]:
        classes = tuple(map(read_only, self.classes))
        shares = tuple(map(read_only, self._by_output(values)))
        which = 0 if len(classes) == 1 else slice(None)
        return {"classes": classes[which], "distribution": shares[which], "value": None}

    def leaf_spread(self) -> float:
        return self.tree.leaf_entropy() / len(self.classes)


class NumberOutputs(Outputs):
    gain_name, spread_name = "variance removed", "variance"

    @cached_property
    def _ranges(self) -> Array:
        return np.ptp(self.tree.leaf_table(), axis=0)

    def text(self, values: Array, limit: int) -> str:
        return f"value {_joined(list(map(_rounded, values.tolist(), self._ranges.tolist())))}"

    def fields(self, values: Array) -> dict[str, Any]:
        return {"classes": None, "distribution": None, "value": read_only(values)}

    def leaf_spread(self) -> float:
        return self.tree.leaf_variance()


class ScoreOutputs(Outputs):
    """A boosted tree's leaves hold what they add to the scores, and nothing of their targets."""

    gain_name, spread_name = "variance in the trees' scores", "score, without its sign"
    gain_caption = "How much the splits on each column move the scores."
    spread_caption = "A leaf's score shrinks with the learning rate, and with more bags."

    def __init__(self, tree: TreeView, classes: Array | None) -> None:
        super().__init__(tree)
        # Of two classes, only the second has a score.
        self.classes = None if classes is None else classes[-tree.width :]

    def text(self, values: Array, limit: int) -> str:
        if self.classes is None:
            return f"score {values[0]:+.{_DIGITS}g}"
        main = np.argsort(-np.abs(values), kind="stable")[:2]
        texts = [f"{values[c]:+.3g} for {printable(self.classes[c], limit)}" for c in main]
        return f"score {', '.join(texts)}"

    def fields(self, values: Array) -> dict[str, Any]:
        classes = None if self.classes is None else read_only(self.classes)
        return {"classes": classes, "distribution": None, "value": read_only(values)}

    def leaf_spread(self) -> float:
        return np.abs(self.tree.leaf_table()).sum() / self.tree.width


def outputs_of(member: TreeMember, task: Task, tree: TreeView) -> Outputs:
    if not member.leaves_predict:
        return ScoreOutputs(tree, task.classes[0] if task.classes else None)
    return ClassOutputs(tree, list(task.classes)) if task.classes else NumberOutputs(tree)


def read_only(array: Array) -> Array:
    array = array.copy()
    array.flags.writeable = False
    return array


def _joined(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else f"[{some_of(texts, 3)}]"


def _rounded(value: float, extent: float) -> str:
    """Keep whole numbers whole, and the digits that tell apart values within a narrow `extent`."""
    size = abs(value)
    shared = int(math.log10(max(size / extent, 1))) if extent else _DIGITS
    whole = len(str(int(size))) if size < 10**_MOST_DIGITS else 0
    return f"{value:.{min(max(_DIGITS + shared, whole), _MOST_DIGITS)}g}"
