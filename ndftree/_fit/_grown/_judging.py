"""Measures the errors that a tree or forest of values makes on rows that it did not grow on.

A tree is *judged* on rows that it did not draw. If those are too few, pilot trees stand in for it.
"""

import numpy as np

from ..._core._source import FeatureSource
from ..._core._tree import Tree
from ..._utils._threads import map_in_threads
from ..._utils._typing import Array
from ..._view import TreeView
from .._quantiles import MOST_JUDGING_ROWS, HeldOutErrors
from ._growth import GrowthJob
from ._held_out import Errors, reach_leaves
from ._pilots import grow_pilots
from ._sampling import Sampler

# Either of these is enough.
_ENOUGH_JUDGING_ROWS, _ENOUGH_JUDGING_SHARE = 500, 0.75
# Pilot trees hold out a quarter of the rows. In a small table, further pilots hold out the others.
_N_FOLDS = 4
_MOST_PILOTS = 4

# The rows that judge one tree, and its prediction for each.
_Verdict = tuple[Array, Array]


def measure_errors(
    trees: list[Tree],
    targets: Array,
    job: GrowthJob,
    sampler: Sampler,
    seeds: list[int],
    n_threads: int,
) -> HeldOutErrors:
    """Return the errors of the trees that grew from `seeds`, as the whole model would make them."""
    verdicts = _judge_trees(trees, job, sampler, seeds, n_threads)
    rows, said = map(np.concatenate, zip(*verdicts, strict=True))
    n_judging = np.count_nonzero(np.bincount(rows))
    if n_judging < min(_ENOUGH_JUDGING_ROWS, _ENOUGH_JUDGING_SHARE * len(targets)):
        verdicts = _judge_pilots(job, sampler, seeds[0], min(len(trees), _MOST_PILOTS), n_threads)
        rows, said = map(np.concatenate, zip(*verdicts, strict=True))
    errors = Errors.of(rows, targets[rows] - said, len(targets))
    residuals = errors.residuals(len(trees))
    held = np.flatnonzero(errors.counts)
    return HeldOutErrors(held, residuals[held], errors.disagreements()[held])


def _judge(tree: Tree, source: FeatureSource, rows: Array) -> _Verdict:
    view, leaves = TreeView(tree), reach_leaves(tree, source, rows)
    return rows, view.leaf_table()[view.leaf_numbers[leaves]]


def _judge_trees(
    trees: list[Tree], job: GrowthJob, sampler: Sampler, seeds: list[int], n_threads: int
) -> list[_Verdict]:
    n_rows = len(sampler.samples)
    may_judge = np.random.default_rng([seeds[0], 3]).random(n_rows) < MOST_JUDGING_ROWS / n_rows

    def judge(number: int) -> _Verdict:
        rows = sampler.held_out(seeds[number])
        source = job.source_of(seeds[number]) if len(rows) else job.source
        return _judge(trees[number], source, rows[may_judge[rows]])

    return list(map_in_threads(judge, range(len(trees)), n_threads))


def _judge_pilots(
    job: GrowthJob, sampler: Sampler, seed: int, count: int, n_threads: int
) -> list[_Verdict]:
    """Judge pilots in the model's place. They grow on all other rows, or would err more than it."""
    verdicts, n_rows = [], len(sampler.samples)
    for fold in range(_N_FOLDS):
        pilots = grow_pilots(job, sampler, seed, count, n_threads, n_rows, fold)
        rows = pilots.held["row"][:MOST_JUDGING_ROWS]
        verdicts += [_judge(tree, pilots.source, rows) for tree in pilots.trees]
        if (fold + 1) * len(pilots.held) >= _ENOUGH_JUDGING_ROWS:
            break
    return verdicts
