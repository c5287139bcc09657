"""Makes a forest's probabilities as confident as it is right.

A mean of trees is under-confident where classes separate well, since a few trees always dissent,
so it is raised to a power. Where none dissents it is over-confident, so some doubt is added.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from ..._core._source import FeatureSource, RowSubset
from ..._core._tree import Tree
from ..._core.predict._predict import predict_mean
from ..._input._targets import balance
from ..._model import Doubt, Task
from ..._utils._typing import Array
from ._growth import GrowthJob
from ._sampling import Sampler

_GREATEST_CHOSEN_POWER = 3.0
_POWER_PER_SHORTFALL = 4
_STANDARD_ERRORS = 2
_DOUBT_PER_ERROR = 0.02
_MOST_ROWS, _MOST_CELLS = 6000, 2**20


def choose_doubt(targets: Array, task: Task, error: float) -> Doubt:
    """Return a forest's doubt, given the error of its trees if their leaves are unsmoothed.

    Such trees may agree by chance.
    """
    totals = targets.sum(axis=0) if task.has_values else np.bincount(targets, None, task.width)
    by_output = [totals[output] > 0 for output in task.output_slices]
    shares = np.concatenate([is_present / is_present.sum() for is_present in by_output])
    return Doubt(1 / (len(targets) + 1) + _DOUBT_PER_ERROR * error, shares)


@dataclass(frozen=True)
class Votes:
    """What trees said of the rows that they did not grow on. Each array has an entry for a row."""

    weights: Array
    # The mean probability of the row's own class.
    right: Array
    # The mean products of a tree's probabilities with its own, and with another tree's.
    squares: Array
    products: Array

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        sources: Iterable[FeatureSource],
        samples: Array,
        each_held: Iterable[Array],
        n_threads: int,
    ) -> "Votes":
        """Collect the votes, given the positions in `samples` that each tree left out."""
        totals = np.zeros((len(samples), trees[0].n_classes))
        counts, squares = np.zeros((2, len(samples)))
        for tree, source, held in zip(trees, sources, each_held, strict=True):
            said = np.empty((len(held), tree.n_classes))
            if len(held):
                predict_mean([tree], RowSubset(source, samples["row"][held]), said, n_threads)
            totals[held] += said
            squares[held] += (said**2).sum(axis=1)
            counts[held] += 1
        rows = np.flatnonzero(counts > 1)
        totals, counts, squares = totals[rows], counts[rows], squares[rows]
        return cls(
            samples["weight"][rows].astype(np.float64),
            totals[np.arange(len(rows)), samples["label"][rows]] / counts,
            squares / counts,
            ((totals**2).sum(axis=1) - squares) / (counts * (counts - 1)),
        )

    @classmethod
    def join(cls, parts: Sequence["Votes"]) -> "Votes":
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))

    @property
    def error(self) -> float:
        """The mean probability that the trees gave to wrong classes."""
        return max(float(np.average(1 - self.right, weights=self.weights)), 0.0)

    def choose_power(self, n_trees: int) -> float:
        """Return the power for a forest of this size. It is 1 unless the evidence is clear.

        A calibrated forest gives the true class, on average, the sum of its squared probabilities.
        Both have unbiased estimates from as few as two trees, which log loss has not. The best
        power rises in step with their difference, taken as a share of the trees' error.
        """
        expected = self.products + (self.squares - self.products) / n_trees
        gaps, error = self.weights * (self.right - expected), self.weights * (1 - self.right)
        if len(gaps) < 2 or error.sum() <= 0:
            return 1.0
        least_gap = gaps.sum() - _STANDARD_ERRORS * gaps.std(ddof=1) * math.sqrt(len(gaps))
        power = 1 + _POWER_PER_SHORTFALL * max(least_gap, 0) / error.sum()
        # Quarters take two square roots at most.
        return round(4 * min(power, _GREATEST_CHOSEN_POWER)) / 4


def out_of_bag_votes(
    trees: Sequence[Tree],
    job: GrowthJob,
    sampler: Sampler,
    seeds: list[int],
    n_threads: int,
) -> Votes:
    # The classes weigh what they did in the trees, so that the power does not undo a balance.
    samples = sampler.samples.copy()
    if sampler.balances_weights:
        samples["weight"] = balance(samples["label"], samples["weight"])
    elif sampler.balances_draw:
        samples["weight"] /= np.bincount(samples["label"])[samples["label"]]
    n_rows = min(_MOST_ROWS, _MOST_CELLS // trees[0].n_classes + 2)
    some = np.sort(np.random.default_rng(seeds[0]).permutation(len(samples))[:n_rows])
    each_held = (np.flatnonzero(sampler.counts(seed)[some] == 0) for seed in seeds)
    return Votes.of(trees, map(job.source_of, seeds), samples[some], each_held, n_threads)
