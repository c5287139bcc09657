"""A regressor's targets and leaves in standard units, so that no step depends on the scale of y."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlog1py

from .._input._numbers import deviations, usual_range, winsorize
from .._model import MeanOfTrees
from .._utils._typing import Array
from .._view import TreeView
from ._original import Original

# In standard units, no target is further than this from another, so float32 holds their gradients.
_WIDEST_RANGE = 1e6
_LEAST_SHARE_OF_MEAN_COUNT = 0.01


@dataclass(frozen=True)
class ValueScale:
    """Each array has an entry for each output."""

    centres: Array
    units: Array
    # A trained leaf stays between these.
    lows: Array
    highs: Array
    are_counts: bool

    def standardize(self, values: Array) -> Array:
        reach = 2 * _WIDEST_RANGE * self.units
        return np.clip(values - self.centres, -reach, reach) / self.units

    def restore(self, standard: Array) -> Array:
        return np.clip(self.centres + self.units * standard, self.lows, self.highs)

    def errors(self, targets: Array, predictions: Array) -> Array:
        """Return each row's squared error or Poisson deviance, with the outputs weighted alike."""
        if not self.are_counts:
            return ((self.standardize(targets) - self.standardize(predictions)) ** 2).sum(axis=1)
        means = np.maximum(predictions, self.lows)
        # From the relative error, which keeps its digits where the counts are large.
        excess = (targets - means) / means
        return (means / self.units * (xlog1py(1 + excess, excess) - excess)).sum(axis=1)


def value_scale(original: Original) -> ValueScale | None:
    """Return the scale of a tree's or forest's targets, or None if those are classes."""
    if original.model.task.classes:
        return None
    values, weights = original.training.targets, original.training.weights
    lows, highs = values.min(axis=0), values.max(axis=0)
    units = deviations(winsorize(values, usual_range(values)), weights)
    units = np.maximum(units, (highs - lows) / _WIDEST_RANGE)
    are_counts = original.learner.has_counts
    if are_counts:
        trees = original.model.only(MeanOfTrees).trees
        leaves = np.vstack([TreeView(tree).leaf_table() for tree in trees])
        least = np.where(leaves > 0, leaves, np.inf).min(axis=0)
        least = np.minimum(least, _LEAST_SHARE_OF_MEAN_COUNT * values.mean(axis=0))
        lows = np.maximum(lows, np.maximum(least, 1e-300))
    return ValueScale(np.median(values, axis=0), units, lows, np.maximum(highs, lows), are_counts)
