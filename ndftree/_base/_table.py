"""What every estimator of tables shares: reading input, and predicting block by block."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core._source import FeatureSource
from .._fit._boosted._bags import holding_keys, read_groups
from .._format._state import State, Stored
from .._input import (
    Columns,
    CrossFitter,
    Table,
    Targets,
    as_table,
    fit_encoder,
    header_of,
    interpret,
)
from .._input._copies import merge_copies
from .._input._encoder import Encoder
from .._input._schema import unpack_columns
from .._input._targets import read_weights, to_unit_mean
from .._utils._parameters import RUN_RULES, Rules, check_parameters
from .._utils._threads import count_threads
from .._utils._typing import Array, TableLike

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
_MOST_OUTPUTS_PER_BLOCK = 2**23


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
    """The user's rows, and those of positive weight encoded.

    A target is a class's position, or a row of values.
    """

    table: Table
    all_targets: Array
    # For each of the table's rows, the kept row that stands for it, or -1.
    positions: Array
    # The rest describe only the table's rows that `kept` lists.
    kept: Array
    source: FeatureSource
    targets: Array
    weights: Array
    # A number that the rows of one group share.
    groups: Array | None
    cross_fitter: CrossFitter


class TableEstimator(Stored, BaseEstimator, metaclass=ABCMeta):
    """An estimator that reads arrays, sparse matrices and data frames through an `Encoder`."""

    _rules: ClassVar[Rules] = RUN_RULES
    _trains_by_column: ClassVar[bool] = False
    _takes_several_outputs: ClassVar[bool] = False
    _encodes_in_detail: ClassVar[bool] = False
    # Whether it holds rows out, so that an accidental copy of a row would mislead it.
    _merges_copies: ClassVar[bool] = True

    categorical_features: Any
    n_jobs: int | None

    n_features_in_: int
    n_outputs_: int
    _encoder: Encoder

    # A task fills in these three.

    @abstractmethod
    def _read_targets(
        self, y: ArrayLike | None, weights: Array, continues: bool
    ) -> tuple[Array, Array]:
        """Return the targets and the final weights. Unless the fit `continues`, set the outputs."""

    @abstractmethod
    def _copy_outputs(self, origin: Any) -> None: ...

    @property
    @abstractmethod
    def _width(self) -> int:
        """The number of probabilities or values that the model gives a row."""

    # A kind of model fills in these two.

    @abstractmethod
    def _fit(self, training: TrainingSet, n_threads: int) -> None: ...

    @abstractmethod
    def _write_outputs(self, source: FeatureSource, out: Array, n_threads: int) -> None: ...

    def _continues_fit(self) -> bool:
        """Whether `fit` adds to the present model, whose outputs and encoding must then stay."""
        return False

    def _cover(self, table: Table) -> None:
        """Widen the range that numbers are held to, so that new trees can learn from new rows."""
        self._encoder = self._encoder.widened(table)

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
            The rows. They need no scaling or encoding, and NaN marks a missing value.
        y : array-like of shape (n_samples,)
            A classifier's labels, which are text, integers or booleans, or a regressor's numbers.
            Trees and forests also take several outputs, with shape (n_samples, n_outputs).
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
            if continues:
                table = self._read(X)
                self._cover(table.take(np.flatnonzero(read_weights(sample_weight, table.shape[0]))))
            self._fit(self._read_training_set(X, y, sample_weight, n_threads, continues), n_threads)
        return self

    def _read_training_set(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        n_threads: int,
        continues: bool,
        groups: ArrayLike | None = None,
        splits: list[Any] | None = None,
    ) -> TrainingSet:
        """With `continues`, keep the fitted outputs and encoding, and change nothing."""
        table = as_table(X)
        validate_data(self, header_of(X), skip_check_array=True, reset=not continues)
        weights = read_weights(sample_weight, table.shape[0])
        all_targets, weights = self._read_targets(y, weights, continues)
        kept, positions = np.flatnonzero(weights), np.full(len(weights), -1, np.int32)
        if continues:
            table, kinds = self._encoder.conform(table), self._encoder.kinds
        else:
            standard = Targets(all_targets[kept], to_unit_mean(weights[kept]), self._width)
            table, kinds = interpret(table, self.categorical_features, kept, standard)

        rows = table if len(kept) == len(weights) else table.take(kept)
        positions[kept], weights = np.arange(len(kept)), weights[kept]
        if self._merges_copies:
            keys = holding_keys(splits, groups, positions)
            if merged := merge_copies(rows, kinds, all_targets[kept], keys):
                chosen, positions[kept] = merged
                kept, weights = kept[chosen], np.bincount(merged[1], weights)
                rows = table.take(kept)
        group_codes = None if groups is None else read_groups(groups, len(positions), kept)
        training = self._encode_rows(
            rows, all_targets[kept], weights, n_threads, None if continues else kinds, group_codes
        )
        return replace(
            training, table=table, all_targets=all_targets, positions=positions, kept=kept
        )

    def _encode_rows(
        self,
        table: Table,
        targets: Array,
        weights: Array,
        n_threads: int,
        kinds: Array | None = None,
        groups: Array | None = None,
    ) -> TrainingSet:
        """Encode rows of positive weight. Given the columns' `kinds`, first fit a new encoder."""
        weights, every = to_unit_mean(weights), np.arange(len(weights), dtype=np.int32)
        standard = Targets(targets, weights, self._width)
        if kinds is not None:
            self._encoder = fit_encoder(
                table, kinds, standard, groups, self._encodes_in_detail, n_threads
            )
        source = self._encoder.encode(table, n_threads, self._trains_by_column)
        cross_fitter = self._encoder.cross_fitter(table, source, standard, groups)
        return TrainingSet(
            table, targets, every, every, source, targets, weights, groups, cross_fitter
        )

    def _check_output_count(self, count: int) -> None:
        if count != self.n_outputs_:
            raise ValueError(f"y has {count} output(s), but the model has {self.n_outputs_}.")

    def _set_columns(self, columns: Columns) -> None:
        self._encoder, self.n_features_in_ = columns.encoder, len(columns.encoder.kinds)
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, object)

    def _copy_inputs(self, origin: "TableEstimator", encoder: Encoder | None = None) -> Self:
        """Take a fitted model's columns and outputs, and its encoder unless another is given."""
        self._set_columns(Columns(encoder or origin._encoder, origin._columns().names))
        self._copy_outputs(origin)
        return self

    def _columns(self) -> Columns:
        return Columns(self._encoder, getattr(self, "feature_names_in_", None))

    def _export(self) -> State:
        return self._columns().pack()

    def _restore(self, state: State) -> None:
        self._set_columns(unpack_columns(state))

    def _read(self, X: TableLike) -> Table:
        """Read rows to predict, and check that their columns are those of the fit."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table, names = as_table(X), getattr(self, "feature_names_in_", None)
        # scikit-learn's check takes longer than a few rows do, so it only words the complaints.
        if names is None:
            is_same = type(X) is np.ndarray and table.shape[1] == self.n_features_in_
        else:
            is_same = [n if type(n) is str else None for n in table.names or []] == names.tolist()
        if not is_same:
            validate_data(self, header_of(X), skip_check_array=True, reset=False)
        return self._encoder.conform(table)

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
            max(1, _MOST_OUTPUTS_PER_BLOCK // self._width),
        )
        for rows, block in table.blocks(n_rows):
            write(self._encoder.encode(block, n_threads), out[rows], n_threads)
        return out

    def _predict_outputs(self, X: TableLike) -> Array:
        table = self._read(X)
        out = np.empty((table.shape[0], self._width))
        return self._fill_by_block(table, out, self._write_outputs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = self._takes_several_outputs
        return tags
