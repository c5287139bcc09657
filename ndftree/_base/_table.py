"""What every estimator of tables shares: a learner to fit with, and the model that it gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._fit import Learner
from .._format._state import State, Stored, require
from .._input import Table, header_of
from .._model import Model, Task, TreeMember
from .._utils._parameters import RUN_RULES, Rules, check_parameters
from .._utils._threads import count_threads
from .._utils._typing import Array, TableLike
from ._callbacks import CallbackSupportMixin, FitTasks, with_callbacks

Estimator = TypeVar("Estimator", bound="TableEstimator")


class TableEstimator(Stored, CallbackSupportMixin, BaseEstimator):
    """An estimator that reads arrays, sparse matrices and data frames."""

    _rules: ClassVar[Rules]
    _learner_type: ClassVar[type[Learner]]
    _task_type: ClassVar[type[Task]]
    _fitted_attributes: tuple[str, ...] = ("_model",)
    # Whether callbacks hear of more than the start and the end of a fit.
    _reports_steps: ClassVar[bool] = False

    n_jobs: int | None
    _model: Model

    @with_callbacks
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of dict, of shape (n_samples, n_features)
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
        learner, n_threads = learner_of(self), self._count_threads()
        with self._refitting(X, y, sample_weight):
            self._set_model(learner.fit(learner.read(X, y, sample_weight, n_threads), n_threads))
        return self

    @contextmanager
    def _refitting(self, X: TableLike, y: Any, sample_weight: Any) -> Iterator[FitTasks | None]:
        """Tell any callbacks, forget the notes on the training file, and undo a fit that fails."""
        tasks = None
        if getattr(self, "_skl_callbacks", None):
            tasks = FitTasks(self, X, y, sample_weight, self._reports_steps)
        before = dict(vars(self))
        try:
            self.__dict__.pop("_notes", None)
            yield tasks
            if tasks:
                tasks.end()
        except BaseException:
            self.__dict__ = before
            raise

    def __copy__(self) -> Self:
        """Share the model, where the default would pack and unpack it."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    @property
    def _fitted(self) -> Model:
        """The model as the fit left it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._model

    def _get_model(self) -> Model:
        """Return the model, with any change that the user has made since the fit."""
        return self._fitted

    def _set_model(self, model: Model) -> None:
        self._model = model

    def _parameters_for(self, model: Model) -> dict[str, Any]:
        """Return the parameters that must change to describe a model that it did not fit."""
        return {}

    def _count_threads(self) -> int:
        if self.n_jobs is not None and not (type(self.n_jobs) is int and self.n_jobs > 0):
            check_parameters({"n_jobs": self.n_jobs}, RUN_RULES)
        return count_threads(self.n_jobs)

    def _export(self) -> State:
        return self._get_model().pack()

    def _restore(self, state: State) -> None:
        model, learner = Model.unpack(state, self._task_type), self._learner_type
        kinds = [type(member) for member in model.members]
        is_blend = len(learner.member_types) > 1
        are_suited = set(kinds) <= set(learner.member_types) and (is_blend or len(kinds) == 1)
        require(are_suited, "its members do not suit its estimator")
        has_one_output = model.task.n_outputs == 1
        require(has_one_output or learner.takes_several_outputs, "its outputs are invalid")
        self._set_model(model)

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.encoder.kinds)

    @property
    def feature_names_in_(self) -> Array:
        if self._fitted.names is None:
            raise AttributeError("feature_names_in_ needs a fit on columns whose names are text.")
        return self._fitted.names

    @property
    def n_outputs_(self) -> int:
        return self._fitted.task.n_outputs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = self._learner_type.takes_several_outputs
        return tags


def learner_of(estimator: TableEstimator) -> Learner:
    """Check an estimator's parameters, and return the learner that has them."""
    parameters = estimator.get_params(deep=False)
    check_parameters(parameters, estimator._rules)
    return estimator._learner_type(parameters, estimator._task_type)


def model_of(estimator: Any, refusal: str = "An ndftree estimator is needed, not a {}.") -> Model:
    """Return a fitted estimator's model. If it is none of tables, `refusal` names its type."""
    if not isinstance(estimator, TableEstimator):
        raise TypeError(refusal.format(type(estimator).__name__))
    return estimator._get_model()


def with_model(estimator: Estimator, model: Model) -> Estimator:
    """Return a new estimator like this one, which holds another model."""
    other = estimator._blank().set_params(**estimator._parameters_for(model))
    other._set_model(model)
    return other


def grows_trees(estimator: Any) -> bool:
    """Whether an estimator, fitted or not, is one of ndftree's that grow trees on tables."""
    is_ours = isinstance(estimator, TableEstimator)
    return is_ours and issubclass(estimator._learner_type.member_types[0], TreeMember)


def read_rows(estimator: TableEstimator, X: TableLike) -> Table:
    """Read rows for a fitted estimator, and check that their columns are those of the fit."""
    model = estimator._fitted
    table, is_same = model.columns.match(X)
    # scikit-learn's check takes longer than a few rows do, so it only words the complaints.
    if not is_same:
        validate_data(estimator, header_of(X), skip_check_array=True, reset=False)
    return model.encoder.conform(table)
