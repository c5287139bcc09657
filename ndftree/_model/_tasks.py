"""What a model predicts: classes or numbers, for one output or several."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._format._state import State, get, pack_labels, require, unpack_labels
from .._input._numbers import read_numbers
from .._input._targets import ClassWeight, check_class_count, read_labels, weigh_classes
from .._utils._typing import Array
from .._view import starts


class Task(ABC):
    # Each output's classes. It is empty for numbers.
    classes: Sequence[Array]

    @property
    @abstractmethod
    def widths(self) -> list[int]:
        """How many probabilities or values each output has."""

    @cached_property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def n_outputs(self) -> int:
        return len(self.widths)

    @property
    def output_slices(self) -> list[slice]:
        """Where each output lies in a row of probabilities or values."""
        return [slice(start, end) for start, end in pairwise(starts(self.widths).tolist())]

    @property
    def has_values(self) -> bool:
        """Whether a row's target is a row of values. Otherwise it is its class's position."""
        return len(self.classes) != 1

    @abstractmethod
    def decode(self, targets: Array) -> Array:
        """Return targets, or a model's outputs, as the user's labels or numbers."""

    def split(self, outputs: Array) -> Any:
        """Return a model's outputs in the user's shape, which for classes is `predict_proba`'s."""
        return self.decode(outputs)

    @abstractmethod
    def pack(self) -> State: ...

    @classmethod
    @abstractmethod
    def unpack(cls, state: State) -> Self: ...

    def _check_output_count(self, count: int) -> None:
        if count != self.n_outputs:
            raise ValueError(f"y has {count} output(s), but the model has {self.n_outputs}.")


@dataclass(frozen=True, eq=False)
class Numbers(Task):
    count: int
    classes = ()

    @property
    def widths(self) -> list[int]:
        return [1] * self.count

    @classmethod
    def read(cls, y: Any, n_rows: int, known: Task | None) -> tuple[Task, Array]:
        """Return the task, which is the known one if there is one, and the targets."""
        values = read_numbers(y, n_rows)
        if known:
            known._check_output_count(values.shape[1])
        return known or cls(values.shape[1]), values

    def decode(self, targets: Array) -> Array:
        return targets[:, 0] if self.count == 1 else targets

    def pack(self) -> State:
        return {"n_outputs": self.count}

    @classmethod
    def unpack(cls, state: State) -> Self:
        count = get(state, "n_outputs", int)
        require(0 < count <= 2**20, "its number of outputs is out of range")
        return cls(count)


@dataclass(frozen=True, eq=False)
class Classes(Task):
    """With several outputs, a row's target is 1 for its class in each, and 0 for the others."""

    classes: Sequence[Array]

    @property
    def widths(self) -> list[int]:
        return list(map(len, self.classes))

    @classmethod
    def read(
        cls, outputs: list[Any], weights: Array, class_weight: ClassWeight, known: Task | None
    ) -> tuple[Task, Array, Array]:
        """Take each output's labels. Return the task, the targets, and the weighed weights."""
        found = [read_labels(output, len(weights)) for output in outputs]
        if known:
            known._check_output_count(len(found))
            task, labels = known, list(map(_positions_in, known.classes, found))
        else:
            task, labels = cls([classes for classes, _ in found]), [places for _, places in found]
            check_class_count(max(task.widths), len(weights))

        class_weights = _each_class_weight(class_weight, task.n_outputs)
        by_output = zip(class_weights, task.classes, labels, strict=True)
        weighed, *others = (weigh_classes(*output, weights) for output in by_output)
        if not others:
            return task, labels[0], weighed
        for other in others:
            weighed = weighed * other / np.where(weights > 0, weights, 1)
            if not weighed.any():
                raise ValueError("class_weight leaves every sample with a weight of zero.")
            weighed /= weighed.max()
        marks = [labels[k][:, None] == np.arange(n) for k, n in enumerate(task.widths)]
        return task, np.hstack(marks).astype(np.float64), weighed

    def decode(self, targets: Array) -> Array:
        if self.n_outputs == 1:
            return self.classes[0][targets if targets.ndim == 1 else targets.argmax(axis=1)]
        parts = zip(self.classes, self.output_slices, strict=True)
        labels = [classes[targets[:, output].argmax(axis=1)] for classes, output in parts]
        if len({column.dtype.kind for column in labels}) > 1:
            labels = [column.astype(object) for column in labels]
        return np.column_stack(labels)

    def split(self, outputs: Array) -> Any:
        if self.n_outputs == 1:
            return outputs
        parts = [outputs[:, output].clip(0) for output in self.output_slices]
        # Summed in order, as exported C does, so that ties fall the same way.
        return [shares / shares.cumsum(axis=1)[:, -1:] for shares in parts]

    def pack(self) -> State:
        return {"classes": list(map(pack_labels, self.classes))}

    @classmethod
    def unpack(cls, state: State) -> Self:
        require(state["classes"], "its outputs are invalid")
        return cls(list(map(unpack_labels, state["classes"])))


def _each_class_weight(given: ClassWeight, n_outputs: int) -> list[Any]:
    if not isinstance(given, list | Mapping):
        return [given] * n_outputs
    each = given if isinstance(given, list) else [given]
    if len(each) != n_outputs:
        raise ValueError(
            f"y has {n_outputs} output(s), so class_weight needs a list of as many dicts."
        )
    return each


def _positions_in(known: Array, found: tuple[Array, Array]) -> Array:
    """Given what `read_labels` found, return each row's position among the known classes."""
    classes, places = found
    positions = {label: position for position, label in enumerate(known.tolist())}
    if new := [label for label in classes.tolist() if label not in positions]:
        raise ValueError(f"y holds the labels {new}, which the fitted model does not have.")
    return np.array([positions[label] for label in classes.tolist()], np.int32)[places]
