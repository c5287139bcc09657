"""Quantiles of a regressor's target.

`_summaries` gives each row a spread, `_curves` turns that into quantiles, and `_atoms` moves those
onto values that many targets share. `_listed` serves stored models alone.
"""

from ._listed import ListedQuantiles
from ._summaries import Quantiles

# By their names in files.
QUANTILES: dict[str, type[Quantiles | ListedQuantiles]] = {
    "summaries": Quantiles,
    "listed": ListedQuantiles,
}

__all__ = ["QUANTILES", "ListedQuantiles", "Quantiles"]
