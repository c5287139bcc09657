"""How much each column matters on rows that the model has not seen."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import GroupKFold, KFold, check_cv, cross_validate
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._input._targets import read_weights
from .._utils._parameters import RUN_RULES, Allowed, check_parameters, draw_seeds, integer, one_of
from .._utils._typing import Array, Seed, TableLike
from ._model import TABLES_ONLY, has_tables, table_view
from ._shuffling import Shuffles

_SPLITS = Allowed(
    "a splitter or its splits",
    lambda v: not isinstance(v, str) and (hasattr(v, "split") or hasattr(v, "__iter__")),
)
_RULES = {"cv": [integer(2), one_of("prefit"), _SPLITS], "n_repeats": [integer(1)], **RUN_RULES}


def _has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


class HeldOutImportances(MetaEstimatorMixin, BaseEstimator):
    """A model whose ``feature_importances_`` come from rows that it was not fitted on.

    A column's importance is the fall in R² when its values are shuffled among such rows. For a
    classifier that is the R² of the probabilities, also known as the Brier skill score. Pass this
    estimator to ``RFE`` or ``SelectFromModel`` in place of the model.

    Parameters
    ----------
    estimator : a tree, forest or boosted model
    cv : int, splitter, iterable of splits or "prefit", default=3
        An integer gives that many random folds, which keep any ``groups`` whole. With "prefit",
        `estimator` is used as it is, and `fit` must be given rows that it has not seen.
    n_repeats : int, default=3
        How often each column is shuffled.
    random_state : int, generator or None, default=0

    Attributes
    ----------
    importances_mean_ : ndarray of shape (n_features_in_,)
        The fall in R². That of a useless column is near 0, and may be negative.
    standard_errors_ : ndarray of shape (n_features_in_,)
        How much that would vary with other held-out rows, if rows are independent.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The mean less two standard errors, or 0 if that is negative.
    estimator_ : the model that predicts, fitted on all rows unless `cv` is "prefit"
    classes_, n_features_in_, feature_names_in_ : those of `estimator_`
    """

    def __init__(
        self, estimator: Any, *, cv: Any = 3, n_repeats: int = 3, random_state: Seed = 0
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.n_repeats = n_repeats
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit a model for each fold and one on all rows, and measure the importances."""
        check_parameters(self.get_params(deep=False), _RULES)
        if not has_tables(self.estimator):
            raise TypeError(TABLES_ONLY.format(type(self.estimator).__name__))
        fold_seed, seed = draw_seeds(self.random_state, 2)
        given = {} if sample_weight is None else {"sample_weight": sample_weight}
        is_prefit = isinstance(self.cv, str)
        model = self.estimator if is_prefit else clone(self.estimator).fit(X, y, **given)
        view = table_view(model)
        table = view.estimator._read(X)
        weights = read_weights(sample_weight, table.shape[0])
        shuffles = Shuffles(view, y, weights, self.n_repeats, seed)
        every = np.arange(table.shape[0])
        if is_prefit:
            shuffles.add(view, table, every)
        else:
            for fitted, rows in self._fit_folds(X, y, groups, given, fold_seed):
                shuffles.add(table_view(fitted), table, every[rows])
        self.importances_mean_, self.standard_errors_ = shuffles.summarise()
        # RFE and SelectFromModel would drop the sign of a negative one.
        self.feature_importances_ = (self.importances_mean_ - 2 * self.standard_errors_).clip(0)
        self.estimator_ = model
        return self

    def _fit_folds(
        self, X: TableLike, y: ArrayLike, groups: Any, given: dict[str, Any], seed: int
    ) -> Iterator[tuple[Any, Array]]:
        cv = self.cv
        if isinstance(cv, Integral):
            cv = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=seed)
        for split in check_cv(cv).split(X, y, groups):
            options = {"scoring": lambda *_: 0, "error_score": "raise", "return_estimator": True}
            found = cross_validate(self.estimator, X, y, cv=[split], params=given, **options)
            yield found["estimator"][0], split[1]

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.estimator_

    def predict(self, X: TableLike) -> Array:
        """Call that of `estimator_`."""
        return self._fitted().predict(X)

    @_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Array:
        """Call that of `estimator_`."""
        return self._fitted().predict_proba(X)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Call that of `estimator_`."""
        return self._fitted().score(X, y, sample_weight)

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)
