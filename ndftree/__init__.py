"""Neural decision forests: decision trees whose splits are small neural networks."""

from . import inspection, metrics
from ._conversion import from_sklearn
from ._files import load, save
from ._forest import NeuralDecisionForestClassifier
from ._image import NeuralDecisionForestSegmenter
from ._tree import NeuralDecisionTreeClassifier
from ._versions import __version__, show_versions

__all__ = [
    "NeuralDecisionForestClassifier",
    "NeuralDecisionForestSegmenter",
    "NeuralDecisionTreeClassifier",
    "__version__",
    "from_sklearn",
    "inspection",
    "load",
    "metrics",
    "save",
    "show_versions",
]
