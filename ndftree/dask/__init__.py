"""Fits and predicts on Dask collections that are too large for one machine."""

try:
    import dask.array
    import dask.dataframe  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "dask":
        raise
    raise ModuleNotFoundError(
        "ndftree.dask needs Dask. Install it with: pip install 'ndftree[dask]'", name="dask"
    ) from None

from ._fitting import fit
from ._predicting import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
