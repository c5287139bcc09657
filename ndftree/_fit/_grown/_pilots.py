"""The defaults that *pilot trees* choose: a few trees on part of the rows, judged on the others.

They show how noisy the targets are. That sets the leaves' smoothing and each tree's share of rows.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from ..._core._source import FeatureSource, RowSubset
from ..._core._tree import Tree
from ..._core.predict._predict import predict_mean
from ..._input._numbers import deviations, measure_concentration, usual_range, winsorize
from ..._utils._typing import Array
from ..._view import TreeView
from ._automatic import LEAST_LEARNABLE_ROWS, least_split_of
from ._calibration import Votes
from ._growth import GrowthJob
from ._held_out import reach_leaves
from ._leaves import measure_reaches, smoothed_values
from ._sampling import Sampler

# Few rows are held out in turns, until there are enough or each has had its turn.
_N_FOLDS = 4
_ENOUGH_HELD_ROWS = 1000
_N_PILOTS, _N_PILOTS_IN_TURNS = 4, 3
_MOST_ROWS, _MOST_ROWS_OF_VALUES = 24_000, 8000
_MOST_HELD_OUT_CELLS = 2**20
_TYPICAL_TREES = 24
# Past a smoothing that loses by this much, no greater one is tried.
_HOPELESS_NATS = 5

_SMOOTHINGS = (0.0, 2.0, 8.0, 32.0, 128.0)
_VALUE_SMOOTHINGS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 128.0, 512.0, 4096.0, 32768.0)
_ROWS_PER_SLIGHT_SMOOTHING = 1000
_MOST_UNSPLIT_VALUES = 48
_SHARE_OF_SMALLEST_CLASS = 0.25
_RARE_SHARE_OF_LARGEST_CLASS = 0.25
_UNSPLIT_BESIDE_TINY_CLASS = 16

# Beyond plenty of rows, a tree draws the geometric mean of that number and of all.
_PLENTY_OF_ROWS = 10_000
_PLENTY_OF_NOISY_ROWS = 2_000
_NOISY_SMOOTHING = 8
_LEAST_DRAWN_SHARE = 0.3
_LEAST_DRAWN_OF_CLASS = 10
# What a tree of classes draws if nothing else would make it differ from the others.
_VARYING_SHARE = 0.6
# From this smoothing up, the labels are so noisy that a tree draws no more than that.
_SMOOTHING_TO_VARY = 16


@dataclass(frozen=True)
class Pilots:
    trees: list[Tree]
    # The samples that they did not see, and features in which those can be judged.
    held: Array
    source: FeatureSource


def grow_pilots(
    job: GrowthJob,
    sampler: Sampler,
    seed: int,
    count: int,
    n_threads: int,
    most_rows: int = _MOST_ROWS,
    fold: int = 0,
) -> Pilots:
    """Grow trees without one fold of the rows. Trees of classes draw the forest's share."""
    samples, rng = sampler.samples, np.random.default_rng(seed)
    order = rng.permutation(len(samples))[:most_rows]
    if (blocks := sampler.time_blocks) is not None:
        ranks = rng.permutation(blocks.max() + 1)[blocks]
        order = order[np.argsort(ranks[samples["row"][order]], kind="stable")]
    n_held = min(len(order) // _N_FOLDS, _MOST_HELD_OUT_CELLS // job.criterion.leaf_width + 2)
    order = np.roll(order, -fold * n_held)
    held, seen = samples[order[:n_held]], samples[np.sort(order[n_held:])]
    draws = Sampler(seen)
    if sampler.n_drawn and job.spans is None and not sampler.balances_draw:
        n_drawn = math.ceil(len(seen) * sampler.n_drawn / len(samples))
        draws = Sampler(seen, n_drawn, sampler.with_replacement)
    source = job.out_of_fold(held["row"], seed) if job.out_of_fold else job.source
    job = replace(job, source=source, sampler=draws, out_of_fold=None)
    seeds = rng.integers(2**31, size=(_N_FOLDS, count))[fold].tolist()
    return Pilots(job.grow(seeds, n_threads), held, source)


def _grow_in_turns(
    job: GrowthJob, sampler: Sampler, seed: int, n_threads: int, most_rows: int
) -> list[Pilots]:
    n_turns = min(math.ceil(_ENOUGH_HELD_ROWS * _N_FOLDS / len(sampler.samples)), _N_FOLDS)
    count = _N_PILOTS if n_turns == 1 else _N_PILOTS_IN_TURNS
    return [
        grow_pilots(job, sampler, seed, count, n_threads, most_rows, fold)
        for fold in range(n_turns)
    ]


def choose_smoothing(
    job: GrowthJob, sampler: Sampler, targets: Array, seed: int, n_threads: int
) -> tuple[dict[str, Any], Votes | None]:
    """Return the smoothing that pilot trees favour, and the least node still worth a split.

    If pilots of classes grew, also return their votes under that smoothing.
    """
    chosen: dict[str, Any] = {}
    votes = None
    if len(targets) < 2 * _N_FOLDS:
        smoothing = least_split = 0.0
    elif targets.ndim == 1:
        smoothing, votes = _smooth_classes(job, sampler, seed, n_threads)
        least_split = 2 * smoothing
        if smoothing == _most_smoothing(sampler) <= _SMOOTHINGS[1]:
            # Unsplit nodes must do the smoothing. And a node that always reads the strongest
            # column scatters the rare class before it tries the column that marks it.
            least_split = _UNSPLIT_BESIDE_TINY_CLASS
            half = max(len(job.source.varying_features()) // 2, 1)
            chosen["max_features"] = min(job.settings["max_features"], half)
    else:
        smoothing = _smooth_values(job, sampler, targets, seed, n_threads)
        least_split = max(min(smoothing / 2, _MOST_UNSPLIT_VALUES), least_split_of(targets))
    chosen |= {"leaf_smoothing": smoothing, "min_samples_split": max(2, round(least_split))}
    return chosen, votes


def _weigh_smoothings(smoothings: list[float], losses: Array) -> float:
    """Average the smoothings by their likelihoods, which few rows leave nearly equal.

    `losses` are in nats.
    """
    likelihoods = np.exp(losses.min() - losses)
    return float(np.expm1(np.average(np.log1p(smoothings), weights=likelihoods)))


def _smooth_classes(
    job: GrowthJob, sampler: Sampler, seed: int, n_threads: int
) -> tuple[float, Votes]:
    turns = _grow_in_turns(job, sampler, seed, n_threads, _MOST_ROWS)
    most = _most_smoothing(sampler)

    def smoothed(pilots: Pilots, smoothing: float) -> list[Tree]:
        if not smoothing:
            return pilots.trees
        return [tree._with_smoothing(smoothing) for tree in pilots.trees]

    def row_losses(pilots: Pilots, smoothing: float) -> Array:
        source = RowSubset(pilots.source, pilots.held["row"])
        return forest_losses(smoothed(pilots, smoothing), source, pilots.held, n_threads)

    smoothings, losses = [], []
    for smoothing in sorted({min(candidate, most) for candidate in _SMOOTHINGS}):
        smoothings.append(smoothing)
        losses.append(np.concatenate([row_losses(pilots, smoothing) for pilots in turns]))
        regrets = _measure_regrets(np.array(losses))
        if regrets[-1] > _HOPELESS_NATS:
            break
    chosen = float(round(_weigh_smoothings(smoothings, regrets)))
    # In a large table a slight smoothing costs accuracy, and `Doubt` does as much for the log loss.
    least = min(len(sampler.samples) / _ROWS_PER_SLIGHT_SMOOTHING, _NOISY_SMOOTHING, most / 2)
    chosen = 0.0 if chosen < least else min(chosen, most)

    def votes_of(pilots: Pilots) -> Votes:
        count, every = len(pilots.trees), np.arange(len(pilots.held))
        trees = smoothed(pilots, chosen)
        return Votes.of(trees, [pilots.source] * count, pilots.held, [every] * count, n_threads)

    return chosen, Votes.join(list(map(votes_of, turns)))


def _measure_regrets(losses: Array) -> Array:
    """Return by how many nats each row of losses trails the best.

    A few unsmoothed trees give rough estimates, so a nat is at least half a standard error.
    """
    gaps = losses - losses[losses.sum(axis=1).argmin()]
    errors = gaps.std(axis=1) * math.sqrt(gaps.shape[1])
    return gaps.sum(axis=1) / np.maximum(errors / 2, 1)


def _most_smoothing(sampler: Sampler) -> float:
    """Return the most smoothing that keeps a rare class, whose loss the pilots' mean would hide."""
    labels, weights = sampler.samples["label"], sampler.samples["weight"]
    counts = np.bincount(labels)
    sizes = np.minimum(counts, np.bincount(labels, weights))
    is_rare = sizes < _RARE_SHARE_OF_LARGEST_CLASS * sizes.max()
    smallest = float(sizes[is_rare & (counts >= LEAST_LEARNABLE_ROWS)].min(initial=len(labels)))
    if sampler.balances_draw:
        smallest = len(labels) / len(sampler.strata)
    drawn_share = (sampler.n_drawn or len(labels)) / len(labels)
    return max(_SHARE_OF_SMALLEST_CLASS * drawn_share * smallest, 1)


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


def _smooth_values(
    job: GrowthJob, sampler: Sampler, targets: Array, seed: int, n_threads: int
) -> float:
    turns = _grow_in_turns(job, sampler, seed, n_threads, _MOST_ROWS_OF_VALUES)
    held = np.concatenate([pilots.held for pilots in turns])
    truth = targets[held["row"]]
    # For each smoothing and tree: a row of predictions for each held-out row.
    said = np.concatenate([_predict_values(job, pilots) for pilots in turns], axis=2)
    if job.are_counts:
        scales = np.maximum(np.average(targets, axis=0), 1e-300)
        means, truth = np.maximum(said.mean(axis=1) / scales, 1e-12), truth / scales
        losses = xlogy(truth, truth / means) - truth + means
    else:
        usual = usual_range(targets)
        truth, said = winsorize(truth, usual), winsorize(said, usual)
        errors, n_trees = (truth - said) / deviations(truth, held["weight"]), said.shape[1]
        excess = 1 / n_trees - 1 / _TYPICAL_TREES
        losses = errors.mean(axis=1) ** 2 - excess * errors.var(axis=1, ddof=1)
    losses = held["weight"] * losses.sum(axis=2)
    totals = losses.sum(axis=1)
    # In nats, as for errors whose dispersion is the least of the losses.
    nats = len(held) / 2 * totals / max(totals.min(), 1e-9 * abs(totals).max(), 1e-300)
    return float(round(_weigh_smoothings(list(_VALUE_SMOOTHINGS), nats)))


def _predict_values(job: GrowthJob, pilots: Pilots) -> Array:
    """Return the held-out rows' predictions by smoothing, tree, row and output."""
    said = []
    for view in map(TreeView, pilots.trees):
        leaves = reach_leaves(view.tree, pilots.source, pilots.held["row"])
        reaches = measure_reaches(view, job.spans, job.are_counts)
        said.append(
            [smoothed_values(view, amount, reaches)[leaves] for amount in _VALUE_SMOOTHINGS]
        )
    return np.swapaxes(said, 0, 1)


def draw_for_variety(sampler: Sampler, n_inputs: int, n_features: int) -> Sampler:
    """Give each tree of classes fewer rows if its nodes read most of the features.

    Such trees would all be alike, and the forest as sure as one tree.
    """
    likeness = min(max(2 * n_inputs / max(n_features, 1) - 1, 0), 1)
    return _drawing(sampler, 1 - (1 - _VARYING_SHARE) * likeness)


def draw_for_noise(sampler: Sampler, smoothing: float, targets: Array) -> Sampler:
    """Give each tree fewer rows where they are many, and where the targets are noisy."""
    n_rows, is_noisy, share = len(targets), smoothing >= _NOISY_SMOOTHING, 1.0
    if is_noisy or targets.ndim == 2:
        share = math.sqrt((_PLENTY_OF_NOISY_ROWS if is_noisy else _PLENTY_OF_ROWS) / n_rows)
    # A tree must still see some of the few rows that matter most.
    if targets.ndim == 1:
        share = min(share, 1 - (1 - _VARYING_SHARE) * min(smoothing / _SMOOTHING_TO_VARY, 1))
        sizes = np.bincount(targets)
        least = min(_LEAST_DRAWN_OF_CLASS / sizes[sizes > 0].min(), _VARYING_SHARE)
    else:
        least = measure_concentration(targets, sampler.samples["weight"])
    return _drawing(sampler, max(share, least, _LEAST_DRAWN_SHARE))


def _drawing(sampler: Sampler, share: float) -> Sampler:
    """Lower a sampler's share. No more rows judge a tree than before."""
    n_rows = len(sampler.samples)
    n_drawn, before = math.ceil(share * n_rows), sampler.n_drawn or n_rows
    if n_drawn >= before:
        return sampler
    n_held_out = n_rows - before if sampler.n_held_out is None else sampler.n_held_out
    return replace(sampler, n_drawn=n_drawn, n_held_out=n_held_out)
