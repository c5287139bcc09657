"""The differentiable forest of Kontschieder et al. (2015), without PyTorch."""

from ._classifier import SoftDecisionForestClassifier

__all__ = ["SoftDecisionForestClassifier"]
