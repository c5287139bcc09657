"""What every classifier of tables shares: reading input, and predicting block by block."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core._source import FeatureSource
from ._format._state import State, Stored, get_texts, pack_labels, require, unpack_labels
from ._input import Columns, Encoder, Table, as_table, find_categorical, fit_encoder, header_of
from ._input._storage import pack_encoder, unpack_encoder
from ._input._targets import ClassWeight, read_labels, read_weights, to_unit_mean, weigh_classes
from ._utils._parameters import MAPPING, NONE, RUN_RULES, Rules, check_parameters, one_of
from ._utils._threads import count_threads
from ._utils._typing import Array, TableLike

INPUT_ATTRIBUTES = (
    "_encoder",
    "classes_",
    "n_classes_",
    "n_outputs_",
    "n_features_in_",
    "feature_names_in_",
)

# Ctrl-C is noticed between blocks.
_MOST_ROWS_PER_THREAD = 2**14
_MOST_PROBABILITIES_PER_BLOCK = 2**23


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Put an estimator's attributes back if fitting fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


@dataclass(frozen=True)
class TrainingSet:
    """The user's rows, and those of positive weight encoded."""

    table: Table
    all_labels: Array
    # The rest describe only the table's rows that `kept` lists.
    kept: Array
    source: FeatureSource
    labels: Array
    weights: Array


class TableClassifier(Stored, ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    """A classifier that reads arrays, sparse matrices and data frames through an `Encoder`."""

    _rules: ClassVar[Rules] = {**RUN_RULES, "class_weight": [NONE, one_of("balanced"), MAPPING]}

    categorical_features: Any
    class_weight: ClassWeight
    n_jobs: int | None

    classes_: Array
    n_features_in_: int
    _encoder: Encoder

    @abstractmethod
    def _fit(self, training: TrainingSet, n_threads: int) -> None: ...

    @abstractmethod
    def _write_probabilities(self, source: FeatureSource, out: Array, n_threads: int) -> None: ...

    @abstractmethod
    def _write_best(self, source: FeatureSource, out: Array, n_threads: int) -> None:
        """Write the position of each sample's most probable class."""

    def _continues_fit(self) -> bool:
        """Whether `fit` adds to the present model, whose classes and encoding must then stay."""
        return False

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            The rows. They need no scaling or encoding, and NaN marks a missing value.
        y : array-like of shape (n_samples,)
            The class labels: text, integers or booleans.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter, and a row of zero weight has no effect.

        Returns
        -------
        self
        """
        check_parameters(self.get_params(deep=False), self._rules)
        n_threads = count_threads(self.n_jobs)
        with all_or_nothing(self):
            self.__dict__.pop("_notes", None)
            continues = self._continues_fit()
            self._fit(self._read_training_set(X, y, sample_weight, n_threads, continues), n_threads)
        return self

    def _read_training_set(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        n_threads: int,
        continues: bool,
    ) -> TrainingSet:
        """With `continues`, keep the fitted classes and encoding, and change nothing."""
        table = as_table(X)
        validate_data(self, header_of(X), skip_check_array=True, reset=not continues)
        classes, all_labels = read_labels(y, table.shape[0])
        if continues:
            classes, all_labels = self.classes_, self._positions_of(classes)[all_labels]
        weights = read_weights(sample_weight, table.shape[0])
        weights = weigh_classes(self.class_weight, classes, all_labels, weights)

        kept = np.flatnonzero(weights)
        rows = table if len(kept) == len(weights) else table.take(kept)
        labels, weights = all_labels[kept], to_unit_mean(weights[kept])
        if not continues:
            kinds = find_categorical(table, self.categorical_features)
            names = getattr(self, "feature_names_in_", None)
            self._set_inputs(fit_encoder(rows, kinds, labels, weights, n_threads), classes, names)
        source = self._encoder.encode(rows, n_threads)
        return TrainingSet(table, all_labels, kept, source, labels, weights)

    def _set_inputs(self, encoder: Encoder, classes: Array, names: Any) -> None:
        self._encoder, self.n_features_in_ = encoder, len(encoder.kinds)
        self.classes_, self.n_classes_, self.n_outputs_ = classes, len(classes), 1
        if names is not None:
            self.feature_names_in_ = np.array(names, object)

    def _copy_inputs(self, origin: "TableClassifier", encoder: Encoder | None = None) -> Self:
        """Take a fitted model's columns and classes, and its encoder unless another is given."""
        self._set_inputs(
            encoder or origin._encoder, origin.classes_.copy(), origin._columns().names
        )
        return self

    def _columns(self) -> Columns:
        return Columns(self._encoder, getattr(self, "feature_names_in_", None))

    def _export(self) -> State:
        names = self._columns().names
        return {
            "classes": pack_labels(self.classes_),
            "columns": None if names is None else list(map(str, names)),
            "encoder": pack_encoder(self._encoder),
        }

    def _restore(self, state: State) -> None:
        encoder = unpack_encoder(state["encoder"])
        names = None if state["columns"] is None else get_texts(state, "columns")
        require(names is None or len(names) == len(encoder.kinds), "its names miss some columns")
        self._set_inputs(encoder, unpack_labels(state["classes"]), names)

    def _positions_of(self, classes: Array) -> Array:
        positions = {label: position for position, label in enumerate(self.classes_.tolist())}
        if new := [label for label in classes.tolist() if label not in positions]:
            raise ValueError(f"y holds the labels {new}, which the fitted model does not have.")
        return np.array([positions[label] for label in classes.tolist()], np.int32)

    def _read(self, X: TableLike) -> Table:
        """Read rows to predict, and check that their columns are those of the fit."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        is_plain = type(X) is np.ndarray and not hasattr(self, "feature_names_in_")
        table = as_table(X)
        if not (is_plain and table.shape[1] == self.n_features_in_):
            validate_data(self, header_of(X), skip_check_array=True, reset=False)
        return table

    def _fill_by_block(
        self, table: Table, out: Array, write: Callable[[FeatureSource, Array, int], None]
    ) -> Array:
        """Call `write(source, part of out, n_threads)` for one block of rows after another."""
        if self.n_jobs is not None:
            check_parameters({"n_jobs": self.n_jobs}, RUN_RULES)
        n_threads = count_threads(self.n_jobs)
        n_rows = min(
            _MOST_ROWS_PER_THREAD * n_threads,
            self._encoder.rows_per_block(table) * n_threads,
            max(1, _MOST_PROBABILITIES_PER_BLOCK // len(self.classes_)),
        )
        for rows, block in table.blocks(n_rows):
            write(self._encoder.encode(block, n_threads), out[rows], n_threads)
        return out

    def predict_proba(self, X: TableLike) -> Array:
        """Return each row's class probabilities, in the order of ``classes_``."""
        table = self._read(X)
        out = np.empty((table.shape[0], len(self.classes_)))
        return self._fill_by_block(table, out, self._write_probabilities)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Return the natural logarithm of `predict_proba`, which is ``-inf`` where that is 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: TableLike) -> Array:
        """Return each row's most probable class."""
        table = self._read(X)
        best = self._fill_by_block(table, np.empty(table.shape[0], np.intp), self._write_best)
        return self.classes_[best]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
