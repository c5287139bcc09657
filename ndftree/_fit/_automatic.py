"""The defaults that depend on the data."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from .._core._predict import predict_proba
from .._core._source import FeatureSource, RowSubset
from .._core._tree import Tree, make_tree
from .._utils._typing import Array
from ._growth import GrowthJob, Sampler

_MOST_TESTED_ROWS = 4096
_MOST_TESTED_FEATURES = 512

_N_PILOTS = 4
_LEAST_PILOT_ROWS, _MOST_PILOT_ROWS = 500, 24_000
_MOST_HELD_OUT_CELLS = 2**20
_SMOOTHINGS = (2.0, 8.0, 32.0, 128.0)
_STANDARD_ERRORS = 2
_SHARE_OF_SMALLEST_CLASS, _LEAST_LEARNABLE_ROWS = 0.25, 5


def measure_noise(source: FeatureSource, labels: Array) -> float:
    """Return 0 if most features tell the classes apart, rising to 1 if few do.

    Under an analysis of variance, half of the useless features get a p-value above one half, and
    hardly any of the useful ones do. That estimates the share of useless features.
    """
    rng = np.random.default_rng(0)
    rows = _some(np.arange(source.n_samples), _MOST_TESTED_ROWS, rng)
    features = _some(source.varying_features(), _MOST_TESTED_FEATURES, rng)
    _, groups, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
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


def choose_smoothing(job: GrowthJob, sampler: Sampler, seed: int, n_threads: int) -> float:
    """Return the leaf smoothing that a few pilot trees favour on rows that they did not see.

    It is 0 unless the gain is clear, which it is where labels are noisy.
    """
    samples, most = sampler.samples, _most_smoothing(sampler)
    smoothings = [own for own in _SMOOTHINGS if own <= most]
    if len(samples) < _LEAST_PILOT_ROWS or not smoothings:
        return 0.0
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(samples))[:_MOST_PILOT_ROWS]
    n_held = min(len(order) // 4, _MOST_HELD_OUT_CELLS // job.criterion.leaf_width + 2)
    held, seen = samples[order[:n_held]], samples[np.sort(order[n_held:])]
    seeds = rng.integers(2**31, size=_N_PILOTS).tolist()
    pilots = replace(job, sampler=Sampler(seen)).grow(seeds, n_threads)

    source = RowSubset(job.source, held["row"])
    best, best_gain, unsmoothed = 0.0, 0.0, forest_losses(pilots, source, held, n_threads)
    for smoothing in smoothings:
        trees = [make_tree(t.n_features, t.n_classes, t._arrays, smoothing) for t in pilots]
        gains = unsmoothed - forest_losses(trees, source, held, n_threads)
        if gains.mean() <= best_gain:
            break
        best_gain = gains.mean()
        if best_gain > _STANDARD_ERRORS * gains.std() / np.sqrt(n_held):
            best = smoothing
    return best


def _most_smoothing(sampler: Sampler) -> float:
    """More would erase the smallest class from a tree, and the pilots' mean loss would hide it."""
    labels, weights = sampler.samples["label"], sampler.samples["weight"]
    counts = np.bincount(labels)
    sizes = np.minimum(counts, np.bincount(labels, weights))[counts >= _LEAST_LEARNABLE_ROWS]
    drawn_share = (sampler.n_drawn or len(labels)) / len(labels)
    return _SHARE_OF_SMALLEST_CLASS * drawn_share * float(sizes.min(initial=len(labels)))


def forest_losses(trees: list[Tree], source: FeatureSource, held: Array, n_threads: int) -> Array:
    """Estimate each row's Brier score in a large forest, from the products of distinct trees."""
    errors = np.empty((len(trees), len(held), trees[0].n_classes))
    for tree, out in zip(trees, errors, strict=True):
        predict_proba([tree], source, out, n_threads)
    errors[:, np.arange(len(held)), held["label"]] -= 1
    products = (errors.sum(axis=0) ** 2 - (errors**2).sum(axis=0)).sum(axis=1)
    return held["weight"] * products / (len(trees) * (len(trees) - 1))
