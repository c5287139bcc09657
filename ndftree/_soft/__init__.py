"""The estimator of soft forests. Pickles name this path, and `_fit/_soft` does the training."""

from ._classifier import SoftDecisionForestClassifier
from ._regressor import SoftDecisionForestRegressor

__all__ = ["SoftDecisionForestClassifier", "SoftDecisionForestRegressor"]
