"""What every classifier of tables shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from .._input._frames import for_sklearn
from .._input._targets import as_weights
from .._model import Classes
from .._utils._parameters import MAPPING, NONE, Allowed, one_of
from .._utils._typing import Array, TableLike
from ._table import TableEstimator, read_rows

CLASS_WEIGHTS = [NONE, one_of("balanced"), MAPPING]
# For several outputs.
MAPPINGS = Allowed(
    "a list of dicts", lambda v: isinstance(v, list) and all(map(MAPPING.accepts, v))
)


class TableClassifier(ClassifierMixin, TableEstimator):
    _task_type = Classes

    @property
    def classes_(self) -> Any:
        classes = self._fitted.task.classes
        return list(classes) if len(classes) > 1 else classes[0]

    @property
    def n_classes_(self) -> Any:
        counts = self._fitted.task.widths
        return counts if len(counts) > 1 else counts[0]

    def predict_proba(self, X: TableLike) -> Any:
        """Return each row's class probabilities, in the order of ``classes_``.

        With several outputs, return a list with such an array for each.
        """
        model = self._get_model()
        return model.task.split(model.predict_outputs(read_rows(self, X), self._count_threads()))

    def predict_log_proba(self, X: TableLike) -> Any:
        """Return the natural logarithm of `predict_proba`, which is ``-inf`` where that is 0."""
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return (
                np.log(probabilities) if self.n_outputs_ == 1 else list(map(np.log, probabilities))
            )

    def predict(self, X: TableLike) -> Array:
        """Return each row's most probable class, or with several outputs a row of them."""
        model = self._get_model()
        if model.task.n_outputs > 1:
            return model.task.decode(np.hstack(self.predict_proba(X)))
        return model.task.decode(model.predict_best(read_rows(self, X), self._count_threads()))

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the rows that are predicted right, by weight."""
        weights = None if sample_weight is None else as_weights(sample_weight)
        return super().score(X, for_sklearn(y, "y"), weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._learner_type.takes_several_outputs
        return tags
