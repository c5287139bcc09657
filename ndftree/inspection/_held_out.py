"""How much each column matters on rows that the model has not seen."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold, check_cv, cross_validate
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._fit._folds import read_groups
from .._input._frames import for_sklearn, without_arrow
from .._input._targets import read_weights
from .._utils._parameters import RUN_RULES, SPLITS, check_parameters, draw_seeds, integer, one_of
from .._utils._typing import Array, Seed, TableLike
from ._explain._shuffling import Shuffles
from ._model import TABLES_ONLY, has_tables, table_view, thawed

Metadata = dict[str, Any]

_RULES = {"cv": [integer(2), one_of("prefit"), SPLITS], "n_repeats": [integer(1)], **RUN_RULES}


def _has(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimator, method))


def _without_none(**metadata: Any) -> Metadata:
    return {name: value for name, value in metadata.items() if value is not None}


class HeldOutImportances(MetaEstimatorMixin, BaseEstimator):
    """A model whose ``feature_importances_`` come from rows that it was not fitted on.

    A column's importance is the fall in R² when its values are shuffled among such rows. For a
    classifier that is the R² of the probabilities, also known as the Brier skill score. Pass this
    estimator to ``RFE`` or ``SelectFromModel`` in place of the model.

    Parameters
    ----------
    estimator : a tree, forest or boosted model
        One in a ``FrozenEstimator`` is not fitted again, so `fit` must be given rows that it has
        not seen.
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

    # The folds and the shuffles use these, whether or not the estimator asks for them.
    __metadata_request__fit: ClassVar[Metadata] = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar[Metadata] = {"sample_weight": UNUSED}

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
        **params: Any,
    ) -> Self:
        """Fit a model for each fold and one on all rows, and measure the importances.

        Parameters
        ----------
        X, y : as for the estimator
        sample_weight : array-like of shape (n_samples,), default=None
            It weighs the rows in the fits and in the importances.
        groups : array-like of shape (n_samples,), default=None
            It goes to `cv`, and to an estimator whose ``fit`` takes it.
        **params
            More arguments for the estimator's ``fit``. With scikit-learn's metadata routing, the
            estimator and `cv` each get what they request.
        """
        check_parameters(self.get_params(deep=False), _RULES)
        if not has_tables(thawed(self.estimator)):
            raise TypeError(TABLES_ONLY.format(type(thawed(self.estimator)).__name__))
        fold_seed, seed = draw_seeds(self.random_state, 2)
        sample_weight = for_sklearn(sample_weight, "sample_weight")
        groups = for_sklearn(groups, "groups")
        metadata = _without_none(sample_weight=sample_weight, groups=groups, **params)
        for_fit, for_split = self._route(metadata)
        model = self.estimator if self._is_prefit else clone(self.estimator).fit(X, y, **for_fit)
        view = table_view(model)
        table = view.read(X)
        weights = read_weights(sample_weight, table.shape[0])
        shuffles = Shuffles(view, y, weights, self.n_repeats, seed)
        every = np.arange(table.shape[0])
        if self._is_prefit and isinstance(self.cv, str | Integral):
            shuffles.add(view, table, every)
        else:
            X, y = without_arrow(X), for_sklearn(y, "y")
            for split in self._split(X, y, every, groups, for_split, fold_seed):
                fitted = model if self._is_prefit else self._fit_fold(X, y, split, for_fit)
                fold_view = table_view(fitted)
                shuffles.add(fold_view, fold_view.encoder.conform(table), every[split[1]])
        self.importances_mean_, self.standard_errors_ = shuffles.summarise()
        # RFE and SelectFromModel would drop the sign of a negative one.
        self.feature_importances_ = (self.importances_mean_ - 2 * self.standard_errors_).clip(0)
        self.estimator_ = model
        return self

    @property
    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) or isinstance(self.estimator, FrozenEstimator)

    def _route(self, metadata: Metadata) -> tuple[Metadata, Metadata]:
        """Return the arguments for the estimator's `fit`, and those for the splitter's `split`."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **metadata)
            return routed["estimator"].get("fit", {}), routed["splitter"].get("split", {})
        for_fit = dict(metadata)
        if not has_fit_parameter(self.estimator, "groups"):
            for_fit.pop("groups", None)
        return for_fit, _without_none(groups=metadata.get("groups"))

    def _split(
        self, X: TableLike, y: Any, rows: Array, groups: Any, for_split: Metadata, seed: int
    ) -> Iterator[tuple[Array, Array]]:
        if not isinstance(self.cv, Integral):
            return check_cv(self.cv).split(X, y, **for_split)
        if groups is None:
            return KFold(self.cv, shuffle=True, random_state=seed).split(rows)
        numbered = read_groups(groups, len(rows), rows)
        return GroupKFold(self.cv, shuffle=True, random_state=seed).split(rows, groups=numbered)

    def _fit_fold(self, X: TableLike, y: Any, split: tuple[Array, Array], for_fit: Metadata) -> Any:
        """Fit a clone on a split's training rows. scikit-learn takes those from the metadata."""
        options = {"scoring": lambda *_: 0, "error_score": "raise", "return_estimator": True}
        with config_context(enable_metadata_routing=False):  # they have been routed already
            found = cross_validate(self.estimator, X, y, cv=[split], params=for_fit, **options)
        return found["estimator"][0]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return where `fit` and `score` send their metadata, for scikit-learn's routing."""
        to_estimator = MethodMapping().add(caller="score", callee="score")
        if not self._is_prefit:
            to_estimator.add(caller="fit", callee="fit")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(estimator=thawed(self.estimator), method_mapping=to_estimator)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.estimator_

    def predict(self, X: TableLike) -> Array:
        """Call ``estimator_.predict``."""
        return self._fitted().predict(X)

    @_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: TableLike) -> Array:
        """Call ``estimator_.predict_proba``."""
        return self._fitted().predict_proba(X)

    @_has("predict_log_proba")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: TableLike) -> Array:
        """Call ``estimator_.predict_log_proba``."""
        return self._fitted().predict_log_proba(X)

    @_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: TableLike) -> Array:
        """Call ``estimator_.decision_function``."""
        return self._fitted().decision_function(X)

    def score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> float:
        """Call ``estimator_.score``."""
        metadata = _without_none(sample_weight=sample_weight, **params)
        if get_config()["enable_metadata_routing"]:
            metadata = process_routing(self, "score", **metadata)["estimator"]["score"]
        return self._fitted().score(X, y, **metadata)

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
