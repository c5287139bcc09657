"""Neural decision forests: decision trees whose splits are small neural networks."""

from importlib import import_module
from os.path import dirname as _dirname
from types import ModuleType

from . import _check_build, inspection, metrics  # noqa: F401
from ._boosting import NeuralDecisionBoostingClassifier, NeuralDecisionBoostingRegressor
from ._compression import compress, refine
from ._ensemble import NeuralDecisionEnsembleClassifier, NeuralDecisionEnsembleRegressor
from ._forest import NeuralDecisionForestClassifier, NeuralDecisionForestRegressor
from ._format._files import load, save
from ._image import NeuralDecisionForestSegmenter
from ._interop._c import export_c
from ._interop._onnx import export_onnx
from ._interop._sklearn import from_sklearn
from ._soft import SoftDecisionForestClassifier, SoftDecisionForestRegressor
from ._tree import NeuralDecisionTreeClassifier, NeuralDecisionTreeRegressor
from ._utils._versions import __version__, show_versions

__all__ = [
    "NeuralDecisionBoostingClassifier",
    "NeuralDecisionBoostingRegressor",
    "NeuralDecisionEnsembleClassifier",
    "NeuralDecisionEnsembleRegressor",
    "NeuralDecisionForestClassifier",
    "NeuralDecisionForestRegressor",
    "NeuralDecisionForestSegmenter",
    "NeuralDecisionTreeClassifier",
    "NeuralDecisionTreeRegressor",
    "SoftDecisionForestClassifier",
    "SoftDecisionForestRegressor",
    "__version__",
    "compress",
    "export_c",
    "export_onnx",
    "from_sklearn",
    "inspection",
    "load",
    "metrics",
    "refine",
    "save",
    "show_versions",
]

# napari looks for its manifest along this path, where an editable install puts no real folder.
if _dirname(__file__) not in __path__:
    __path__.append(_dirname(__file__))


def __getattr__(name: str) -> ModuleType:
    """Import the modules with heavy dependencies only when they are used."""
    if name in ("dask", "io", "torch"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
