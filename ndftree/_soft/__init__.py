"""The estimator of soft forests. Pickles name this path, and `_fit/_soft` does the training."""

from ._classifier import SoftDecisionForestClassifier

__all__ = ["SoftDecisionForestClassifier"]
