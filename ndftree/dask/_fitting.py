"""Fits a forest or a boosted model to a partitioned table."""

from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from typing import Any, TypeVar

from dask.base import is_dask_collection
from distributed import futures_of
from sklearn.base import clone, is_regressor

from .._base import learner_of, with_model
from .._base._boosted import BaseBoosting
from .._base._forest import BaseForest
from .._ensemble import BaseEnsemble
from .._fit._cluster import active_client
from .._utils._parameters import check_parameters, draw_seeds, integer
from ._boosting import fit_bags
from ._ensembles import fit_members
from ._forest import fit_trees
from ._sampling import Population, partitions

Estimator = TypeVar("Estimator", bound=BaseForest | BaseBoosting | BaseEnsemble)


def fit(
    forest: Estimator, X: Any, y: Any, *, sample_weight: Any = None, max_rows: int = 500_000
) -> Estimator:
    """Return a fitted clone of a forest or a boosted model, whose trees grew on Dask's workers.

    Every two trees of a forest, or each bag of a boosted model, get their own sample. It is drawn
    evenly from all partitions and all classes, so the rows may be in any order. The model depends
    on the partitions, but not on the workers. The work goes to the client that holds persisted
    data, or else to that of joblib's Dask backend, or else to Dask's current scheduler.

    With more than ``max_rows`` rows, a regression forest sets up to a tenth of them aside for
    ``predict_quantiles``, and no tree grows on those. A regressor is then adjusted on a further
    sample, so that it predicts the total of all the targets.

    Parameters
    ----------
    forest : a forest, a boosted model or an ensemble, for classes or numbers
        Without ``oob_score``, ``warm_start``, ``time_limit`` or ``cv``. A forest's ``max_samples``
        applies within each sample. All of an ensemble's bags share one sample.
    X : Dask array or DataFrame
    y, sample_weight : Dask array or Series, or the name of a column of X
        Partitioned as X is. A named column is not learned from. The weights may be None.
        A regression forest takes several outputs, as a Dask array, a DataFrame or a list of names.
    max_rows : int, default=500_000
        The size of a sample, which must fit in a worker's memory a few times over.
    """
    if not isinstance(forest, BaseForest | BaseBoosting | BaseEnsemble):
        raise TypeError(
            "ndftree.dask.fit takes a NeuralDecisionForestClassifier, a "
            "NeuralDecisionBoostingClassifier, an ensemble or their regressors, not a "
            f"{type(forest).__name__}."
        )
    learner = learner_of(forest).with_parameters(verbose=0)
    check_parameters({"max_rows": max_rows}, {"max_rows": [integer(2)]})
    given = learner.parameters
    if not isinstance(given["random_state"], Integral):  # every task must draw the same seeds
        learner = learner.with_parameters(random_state=draw_seeds(given["random_state"], 1)[0])
    unsupported = [name for name in ("oob_score", "warm_start", "time_limit") if given.get(name)]
    if given.get("cv") is not None:
        unsupported.append("cv")
    if unsupported:
        raise ValueError(
            f"ndftree.dask.fit does not support {unsupported[0]}. If the data fits on one machine, "
            "fit within joblib's Dask backend."
        )
    has_numbers = is_regressor(forest)
    parts = partitions(X, y, sample_weight, has_numbers)
    with _on_client_of([X, y, sample_weight]):
        rows = Population(parts, has_numbers, given["categorical_features"])
        if len(rows.counted.strata) > max_rows and not has_numbers:
            raise ValueError(
                f"max_rows is {max_rows}, but there are {len(rows.counted.strata):,} classes."
            )
        fit_model: Any = fit_trees if isinstance(forest, BaseForest) else fit_bags
        if isinstance(forest, BaseEnsemble):
            fit_model = fit_members
        return with_model(clone(forest), fit_model(learner, rows, max_rows))


def _on_client_of(arguments: list[Any]) -> AbstractContextManager[Any]:
    """Compute on the client that holds the data, or on joblib's. Else Dask chooses as usual."""
    futures = futures_of([argument for argument in arguments if is_dask_collection(argument)])
    client = futures[0].client if futures else active_client()
    return client.as_current() if client else nullcontext()
