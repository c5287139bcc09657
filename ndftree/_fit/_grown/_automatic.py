"""The defaults that follow from the data before any tree has grown."""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from ..._core._source import FeatureSource
from ..._input._numbers import measure_concentration
from ..._utils._typing import Array

# No default gives way to a class with fewer.
LEAST_LEARNABLE_ROWS = 5
_MOST_TREE_INPUTS, _MOST_FOREST_INPUTS = 256, 64
_MOST_TESTED_ROWS = 4096
_MOST_TESTED_FEATURES = 512

# Half of a full tree's splits part a handful of rows, which gains little in a large table.
_MOST_UNSPLIT_ANYWAY = 8
_ROWS_PER_UNSPLIT = 1000
# A node of numbers is never pure, so cheap weights would fit the noise in every small node.
_VALUE_PRICES = (0.5, 4.0)


def tree_defaults(source: FeatureSource, targets: Array) -> dict[str, Any]:
    """Return what "auto" stands for in a single tree."""
    n_inputs = min(len(source.varying_features()), _MOST_TREE_INPUTS)
    return {
        "max_features": n_inputs,
        "weight_price": choose_prices(measure_noise(source, targets))[1] / 2,
    }


def forest_defaults(source: FeatureSource, targets: Array, weights: Array) -> dict[str, Any]:
    """Return what "auto" stands for in a forest, until pilot trees have grown."""
    n_features, noise = len(source.varying_features()), measure_noise(source, targets)
    n_inputs = min(round(2 * math.sqrt(n_features)), _MOST_FOREST_INPUTS)
    n_inputs = round(n_inputs * (1 + noise / 2))
    if targets.ndim == 2:
        # A node that misses the column which marks a few huge targets would cut them out by chance.
        spare = max(min(n_features, _MOST_FOREST_INPUTS) - n_inputs, 0)
        n_inputs += round(spare * measure_concentration(targets, weights))
    return {
        "max_features": n_inputs,
        "weight_price": choose_prices(noise) if targets.ndim == 1 else _VALUE_PRICES,
        "min_samples_split": max(2, least_split_of(targets)),
    }


def least_split_of(targets: Array) -> int:
    return min(len(targets) // _ROWS_PER_UNSPLIT, _MOST_UNSPLIT_ANYWAY) if targets.ndim == 2 else 0


def measure_noise(source: FeatureSource, targets: Array) -> float:
    """Return 0 if most features tell the classes apart, rising to 1 if few do.

    Under an analysis of variance, half of the useless features get a p-value above one half, and
    hardly any of the useful ones do. That estimates the share of useless features.
    """
    rng = np.random.default_rng(0)
    rows = _some(np.arange(source.n_samples), _MOST_TESTED_ROWS, rng)
    features = _some(source.varying_features(), _MOST_TESTED_FEATURES, rng)
    labels = targets[rows]
    if labels.ndim == 2:
        labels = np.searchsorted(np.quantile(labels[:, 0], [0.25, 0.5, 0.75]), labels[:, 0])
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    values = np.nan_to_num(source.read(features, rows)).astype(np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    if not 1 < len(sizes) < len(rows) or not values.size:
        return 0.0

    values -= values.mean(axis=0)
    members = sparse.csr_array((np.ones(len(rows)), (groups, np.arange(len(rows)))))
    between = ((members @ values) ** 2 / sizes[:, None]).sum(axis=0) / (values**2).sum(axis=0)
    freedom = len(sizes) - 1, len(rows) - len(sizes)
    p_values = fdtrc(*freedom, between / np.maximum(1 - between, 1e-12) * freedom[1] / freedom[0])
    useless = 2 * np.mean(p_values > 0.5) - 1 / np.sqrt(len(p_values))  # less a standard error
    return float(np.clip((useless - 0.4) / 0.3, 0, 1))


def _some(items: Array, limit: int, rng: np.random.Generator) -> Array:
    return items if len(items) <= limit else np.sort(rng.choice(items, limit, replace=False))


def choose_prices(noise: float) -> tuple[float, float]:
    """Return the range of weight prices. Where most inputs are noise, so are most weights."""
    return 0.05 * 20**noise, 3**noise
