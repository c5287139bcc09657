"""What the estimators of tables share. Each joins a task to a kind of model."""

from ._classifier import TableClassifier
from ._regressor import TableRegressor
from ._table import INPUT_ATTRIBUTES, TableEstimator, TrainingSet

__all__ = ["INPUT_ATTRIBUTES", "TableClassifier", "TableEstimator", "TableRegressor", "TrainingSet"]
