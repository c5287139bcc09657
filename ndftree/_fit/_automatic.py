"""The defaults that depend on the data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from .._core._predict import predict_mean
from .._core._source import FeatureSource, RowSubset
from .._core._tree import Tree, make_tree
from .._input._numbers import deviations, usual_range, winsorize
from .._utils._typing import Array
from .._view import TreeView
from ._calibration import Votes
from ._growth import GrowthJob
from ._held_out import Errors, reach_leaves
from ._leaves import smoothed_values
from ._sampling import Sampler

_MOST_TREE_INPUTS, _MOST_FOREST_INPUTS = 256, 64
_MOST_TESTED_ROWS = 4096
_MOST_TESTED_FEATURES = 512

_N_PILOTS = 4
_LEAST_PILOT_ROWS, _MOST_PILOT_ROWS = 500, 24_000
_MOST_HELD_OUT_CELLS = 2**20
_SMOOTHINGS = (2.0, 8.0, 32.0, 128.0)
_VALUE_SMOOTHINGS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 128.0, 512.0, 4096.0)
_LEAST_VALUE_PILOT_ROWS, _MOST_VALUE_PILOT_ROWS = 40, 8000
_MOST_UNSPLIT_VALUES = 48
# Half of a full tree's splits part a handful of rows, which gains little in a large table.
_MOST_UNSPLIT_ANYWAY, _ROWS_PER_UNSPLIT = 8, 1000
_TYPICAL_TREES = 24
# A node of numbers is never pure, so cheap weights would fit the noise in every small node.
_VALUE_PRICES = (0.5, 4.0)
_STANDARD_ERRORS = 1
# Beyond plenty of rows, a tree draws the geometric mean of that number and of all.
_PLENTY_OF_ROWS, _PLENTY_OF_NOISY_ROWS, _NOISY_SMOOTHING = 10_000, 2_000, 8
_LEAST_DRAWN_SHARE, _LEAST_DRAWN_OF_CLASS = 0.3, 10
_SHARE_OF_SMALLEST_CLASS, _LEAST_LEARNABLE_ROWS = 0.25, 5


def tree_defaults(source: FeatureSource, targets: Array) -> dict[str, Any]:
    """Return what "auto" stands for in a single tree."""
    n_inputs = min(len(source.varying_features()), _MOST_TREE_INPUTS)
    return {
        "max_features": n_inputs,
        "weight_price": choose_prices(measure_noise(source, targets))[1] / 2,
    }


def forest_defaults(source: FeatureSource, targets: Array) -> dict[str, Any]:
    """Return what "auto" stands for in a forest, until pilot trees have grown."""
    n_features, noise = len(source.varying_features()), measure_noise(source, targets)
    n_inputs = min(round(2 * math.sqrt(n_features)), _MOST_FOREST_INPUTS)
    return {
        "max_features": round(n_inputs * (1 + noise / 2)),
        "weight_price": choose_prices(noise) if targets.ndim == 1 else _VALUE_PRICES,
        "min_samples_split": max(2, _least_split_of(targets)),
    }


def _least_split_of(targets: Array) -> int:
    return min(len(targets) // _ROWS_PER_UNSPLIT, _MOST_UNSPLIT_ANYWAY) * (targets.ndim == 2)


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


def grow_pilots(
    job: GrowthJob,
    sampler: Sampler,
    seed: int,
    count: int,
    n_threads: int,
    most_rows: int = _MOST_PILOT_ROWS,
) -> tuple[list[Tree], Array]:
    """Return trial trees, and the samples that they did not see."""
    samples, rng = sampler.samples, np.random.default_rng(seed)
    order = rng.permutation(len(samples))[:most_rows]
    n_held = min(len(order) // 4, _MOST_HELD_OUT_CELLS // job.criterion.leaf_width + 2)
    held, seen = samples[order[:n_held]], samples[np.sort(order[n_held:])]
    seeds = rng.integers(2**31, size=count).tolist()
    return replace(job, sampler=Sampler(seen)).grow(seeds, n_threads), held


def choose_smoothing(
    job: GrowthJob, sampler: Sampler, targets: Array, seed: int, n_threads: int
) -> tuple[dict[str, Any], Votes | None]:
    """Return the smoothing that pilot trees favour, and the least node still worth a split.

    If pilots of classes grew, also return their votes under that smoothing.
    """
    votes = None
    if targets.ndim == 1:
        smoothing, votes = _smooth_classes(job, sampler, seed, n_threads)
        least_split = 2 * smoothing
    else:
        smoothing = _smooth_values(job, sampler, targets, seed, n_threads)
        least_split = max(min(smoothing / 2, _MOST_UNSPLIT_VALUES), _least_split_of(targets))
    return {"leaf_smoothing": smoothing, "min_samples_split": max(2, round(least_split))}, votes


def choose_draw(sampler: Sampler, smoothing: float, has_values: bool) -> Sampler:
    """Give each tree fewer rows where they are many, and where targets are noisy."""
    n_rows, is_noisy = len(sampler.samples), smoothing >= _NOISY_SMOOTHING
    if not (has_values or is_noisy):
        return sampler
    plenty = _PLENTY_OF_NOISY_ROWS if is_noisy else _PLENTY_OF_ROWS
    n_drawn = round(n_rows * max(math.sqrt(plenty / n_rows), _LEAST_DRAWN_SHARE))
    sizes = np.bincount(sampler.samples["label"])
    is_safe = sizes[sizes > 0].min() * n_drawn / n_rows >= _LEAST_DRAWN_OF_CLASS
    if is_safe and n_drawn < (sampler.n_drawn or n_rows):
        return replace(sampler, n_drawn=n_drawn)
    return sampler


def _smooth_values(
    job: GrowthJob, sampler: Sampler, targets: Array, seed: int, n_threads: int
) -> float:
    """It is the least that comes within a standard error of the best, since more adds bias."""
    if len(sampler.samples) < _LEAST_VALUE_PILOT_ROWS:
        return 0.0
    pilots, held = grow_pilots(job, sampler, seed, _N_PILOTS, n_threads, _MOST_VALUE_PILOT_ROWS)
    reached = reach_leaves(pilots, job.source, [held["row"]] * len(pilots), n_threads)
    usual, views = usual_range(targets), list(map(TreeView, pilots))
    truth = winsorize(targets[held["row"]], usual)
    scales = deviations(truth, held["weight"])
    rows, losses = np.tile(np.arange(len(held)), len(pilots)), []
    for smoothing in _VALUE_SMOOTHINGS:
        said = [
            smoothed_values(view, smoothing, job.limits)[leaves]
            for view, (_, leaves) in zip(views, reached, strict=True)
        ]
        errors = (truth[rows] - winsorize(np.concatenate(said), usual)) / scales
        squares = Errors.of(rows, errors, len(held)).squared(_TYPICAL_TREES)
        losses.append(held["weight"] * squares.sum(axis=1))
    excess = np.array(losses) - min(losses, key=np.sum)
    is_near = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(held))
    return _VALUE_SMOOTHINGS[np.argmax(is_near)]


def _smooth_classes(
    job: GrowthJob, sampler: Sampler, seed: int, n_threads: int
) -> tuple[float, Votes | None]:
    """It is 0 unless the gain is beyond chance, which it is where labels are noisy."""
    most = _most_smoothing(sampler)
    smoothings = [own for own in _SMOOTHINGS if own <= most]
    if len(sampler.samples) < _LEAST_PILOT_ROWS or not smoothings:
        return 0.0, None
    pilots, held = grow_pilots(job, sampler, seed, _N_PILOTS, n_threads)
    source = RowSubset(job.source, held["row"])
    best, best_trees, best_gain = 0.0, pilots, 0.0
    unsmoothed = forest_losses(pilots, source, held, n_threads)
    for smoothing in smoothings:
        trees = [make_tree(t.n_features, t.n_classes, t._arrays, smoothing) for t in pilots]
        gains = unsmoothed - forest_losses(trees, source, held, n_threads)
        if gains.mean() <= best_gain:
            break
        best_gain = gains.mean()
        if best_gain > _STANDARD_ERRORS * gains.std() / np.sqrt(len(held)):
            best, best_trees = smoothing, trees
    every = [np.arange(len(held))] * len(pilots)
    return best, Votes.of(best_trees, job.source, held, every, n_threads)


def _most_smoothing(sampler: Sampler) -> float:
    """More would erase the smallest class from a tree, and the pilots' mean loss would hide it."""
    labels, weights = sampler.samples["label"], sampler.samples["weight"]
    counts = np.bincount(labels)
    sizes = np.minimum(counts, np.bincount(labels, weights))[counts >= _LEAST_LEARNABLE_ROWS]
    drawn_share = (sampler.n_drawn or len(labels)) / len(labels)
    if sampler.balances_draw:
        return _SHARE_OF_SMALLEST_CLASS * drawn_share * len(labels) / len(sampler.strata)
    return _SHARE_OF_SMALLEST_CLASS * drawn_share * float(sizes.min(initial=len(labels)))


def forest_losses(trees: list[Tree], source: FeatureSource, held: Array, n_threads: int) -> Array:
    """Estimate each row's Brier score in a typical forest, from the products of distinct trees."""
    errors = np.empty((len(trees), len(held), trees[0].n_classes))
    for tree, out in zip(trees, errors, strict=True):
        predict_mean([tree], source, out, n_threads)
    errors[:, np.arange(len(held)), held["label"]] -= 1
    products = (errors.sum(axis=0) ** 2 - (errors**2).sum(axis=0)).sum(axis=1)
    products /= len(trees) * (len(trees) - 1)
    variances = (errors**2).sum(axis=2).mean(axis=0) - products
    return held["weight"] * (products + variances / _TYPICAL_TREES)
