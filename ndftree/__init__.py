"""Neural decision forests: decision trees whose splits are small neural networks."""

from ._forest import NeuralDecisionForestClassifier
from ._tree import NeuralDecisionTreeClassifier
from ._versions import __version__, show_versions

__all__ = [
    "NeuralDecisionForestClassifier",
    "NeuralDecisionTreeClassifier",
    "__version__",
    "show_versions",
]
