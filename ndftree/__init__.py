"""Neural decision forests: decision trees whose splits are small neural networks."""

from . import metrics
from ._forest import NeuralDecisionForestClassifier
from ._image import NeuralDecisionForestSegmenter
from ._tree import NeuralDecisionTreeClassifier
from ._versions import __version__, show_versions

__all__ = [
    "NeuralDecisionForestClassifier",
    "NeuralDecisionForestSegmenter",
    "NeuralDecisionTreeClassifier",
    "__version__",
    "metrics",
    "show_versions",
]
