"""scikit-learn's API around a `Model`.

An estimator holds parameters, and once it is fitted a `Model`. Its class joins a task
(`_classifier`, `_regressor`) to a kind of model (`_tree`, `_forest`, `_boosted`). Code in other
folders goes between the estimator and its model through the functions of `_table`.
"""

from ._classifier import TableClassifier
from ._regressor import QuantileRegressor
from ._table import TableEstimator, grows_trees, learner_of, model_of, read_rows, with_model

__all__ = [
    "QuantileRegressor",
    "TableClassifier",
    "TableEstimator",
    "grows_trees",
    "learner_of",
    "model_of",
    "read_rows",
    "with_model",
]
