"""The task of classifying rows."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from .._core._source import FeatureSource
from .._fit._grown._calibration import Doubt
from .._format._state import State, pack_labels, require, unpack_labels
from .._input._frames import for_sklearn
from .._input._targets import (
    ClassWeight,
    as_weights,
    check_class_count,
    read_labels,
    split_outputs,
    weigh_classes,
)
from .._utils._parameters import MAPPING, NONE, Rules, one_of
from .._utils._typing import Array, TableLike
from ._table import TableEstimator


class TableClassifier(ClassifierMixin, TableEstimator):
    """With one output, a row's target is its class's position.

    With several, it is a row of values: 1 for its class in each output, and 0 for the others.
    """

    _rules: ClassVar[Rules] = {
        **TableEstimator._rules,
        "class_weight": [NONE, one_of("balanced"), MAPPING],
    }

    class_weight: ClassWeight
    classes_: Any
    n_classes_: Any
    # A forest has one, and so does a tree that was refined or compressed.
    _doubt: Doubt | None = None

    @abstractmethod
    def _write_best(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        """Write the position of each sample's most probable class."""

    def _set_classes(self, each: list[Array]) -> None:
        self.n_outputs_, counts = len(each), list(map(len, each))
        self.classes_, self.n_classes_ = (each, counts) if len(each) > 1 else (each[0], counts[0])

    @property
    def _each_classes(self) -> list[Array]:
        return self.classes_ if self.n_outputs_ > 1 else [self.classes_]

    @property
    def _width(self) -> int:
        return sum(map(len, self._each_classes))

    def _copy_outputs(self, origin: Any) -> None:
        self._set_classes([classes.copy() for classes in origin._each_classes])

    def _read_targets(
        self, y: ArrayLike | None, weights: Array, continues: bool
    ) -> tuple[Array, Array]:
        outputs = split_outputs(y) if self._takes_several_outputs else [y]
        each, labels = map(
            list, zip(*(read_labels(own, len(weights)) for own in outputs), strict=True)
        )
        if continues:
            self._check_output_count(len(each))
            for k, known in enumerate(self._each_classes):
                labels[k] = _positions_in(known, each[k])[labels[k]]
        else:
            check_class_count(max(map(len, each)), len(weights))
            self._set_classes(each)
            self.__dict__.pop("_doubt", None)
        by_output = zip(self._each_class_weight(), self._each_classes, labels, strict=True)
        weighed, *others = (weigh_classes(*own, weights) for own in by_output)
        if self.n_outputs_ == 1:
            return labels[0], weighed
        for own in others:
            weighed = weighed * own / np.where(weights > 0, weights, 1)
            if not weighed.any():
                raise ValueError("class_weight leaves every sample with a weight of zero.")
            weighed /= weighed.max()
        ones = [
            own[:, None] == np.arange(n) for own, n in zip(labels, self.n_classes_, strict=True)
        ]
        return np.hstack(ones).astype(np.float64), weighed

    def _each_class_weight(self) -> list[Any]:
        given, n = self.class_weight, self.n_outputs_
        each = (
            given if isinstance(given, list) else [given] * (1 if isinstance(given, Mapping) else n)
        )
        if len(each) != n:
            raise ValueError(f"y has {n} output(s), so class_weight needs a list of as many dicts.")
        return each

    def _by_output(self, table: Array) -> list[Array]:
        return np.split(table, np.cumsum(self.n_classes_)[:-1], axis=1)

    def _as_labels(self, targets: Array) -> Array:
        """Return the user's labels for targets, or for rows of probabilities."""
        if self.n_outputs_ == 1:
            return self.classes_[targets if targets.ndim == 1 else targets.argmax(axis=1)]
        parts = zip(self.classes_, self._by_output(targets), strict=True)
        labels = [classes[own.argmax(axis=1)] for classes, own in parts]
        is_mixed = len({own.dtype.kind for own in labels}) > 1
        return np.column_stack([own.astype(object) if is_mixed else own for own in labels])

    def _as_probabilities(self, table: Array) -> Any:
        if self._doubt:
            table = self._doubt.add_to(table)
        if self.n_outputs_ == 1:
            return table
        parts = [own.clip(0) for own in self._by_output(table)]
        # Summed in order, as exported C does, so that ties fall the same way.
        return [own / own.cumsum(axis=1)[:, -1:] for own in parts]

    def _export(self) -> State:
        state = super()._export() | {"classes": list(map(pack_labels, self._each_classes))}
        if self._doubt:
            state["doubt"] = self._doubt.pack()
        return state

    def _restore(self, state: State) -> None:
        super()._restore(state)
        each = list(map(unpack_labels, state["classes"]))
        require(len(each) == 1 or (each and self._takes_several_outputs), "its outputs are invalid")
        self._set_classes(each)
        if state.get("doubt") is not None:
            self._doubt = Doubt.unpack(state["doubt"], list(map(len, each)))

    def predict_proba(self, X: TableLike) -> Any:
        """Return each row's class probabilities, in the order of ``classes_``.

        With several outputs, return a list with such an array for each.
        """
        return self._as_probabilities(self._predict_outputs(X))

    def predict_log_proba(self, X: TableLike) -> Any:
        """Return the natural logarithm of `predict_proba`, which is ``-inf`` where that is 0."""
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return (
                np.log(probabilities) if self.n_outputs_ == 1 else list(map(np.log, probabilities))
            )

    def predict(self, X: TableLike) -> Array:
        """Return each row's most probable class, or with several outputs a row of them."""
        if self.__sklearn_is_fitted__() and self.n_outputs_ > 1:
            return self._as_labels(np.hstack(self.predict_proba(X)))
        table = self._read(X)
        best = self._fill_by_block(table, np.empty(table.shape[0], np.intp), self._write_best)
        return self.classes_[best]

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows that are predicted right, by weight."""
        weights = None if sample_weight is None else as_weights(sample_weight)
        return super().score(X, for_sklearn(y, "y"), weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_several_outputs
        return tags


def _positions_in(known: Array, classes: Array) -> Array:
    positions = {label: position for position, label in enumerate(known.tolist())}
    if new := [label for label in classes.tolist() if label not in positions]:
        raise ValueError(f"y holds the labels {new}, which the fitted model does not have.")
    return np.array([positions[label] for label in classes.tolist()], np.int32)
