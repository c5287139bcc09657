"""Summarises the errors on held-out rows, from which a regressor predicts its quantiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core._source import FeatureSource
from .._core._tree import Tree
from .._model import Exp, Model
from .._model._quantiles._curves import LEAST_ROWS, Curves
from .._model._quantiles._summaries import Quantiles, Trend, combine_spreads
from .._utils._typing import Array
from ._noise_trees import grow_noise_trees
from ._training_set import Labelled, TrainingSet

# More would cost time, and add little to the quantiles.
MOST_JUDGING_ROWS = 20_000
_MOST_REFITTED_ROWS = 1000
# The whole model errs less on new rows than a bag, by about this power of how much less it errs on
# its own rows.
_POWER_OF_GAIN, _LEAST_ERROR_SHARE = 0.05, 0.9


class HeldOutErrors(NamedTuple):
    """The rows that some trees left out, with a row of each array for each of them."""

    rows: Array
    # The target less those trees' prediction.
    residuals: Array
    # The standard deviation among those trees, or NaN if there is only one.
    disagreements: Array


def summarise_errors(
    trees: Sequence[Tree],
    judges: Labelled,
    source: FeatureSource,
    errors: HeldOutErrors,
    seed: int,
    n_threads: int,
    are_ratios: bool = False,
) -> Quantiles | None:
    """Return the quantiles of a model, or None if the held-out rows are too few.

    `trees` are those that it averages, if any. `source` has the judges' out-of-fold features.
    With `are_ratios` its scores are logarithms, and its quantiles scale with an exposure.
    """
    rows, residuals, disagreements = errors
    if len(rows) < LEAST_ROWS:
        return None
    targets, roots = judges.targets[rows], np.sqrt(np.abs(residuals))
    means = targets - residuals
    trends = [Trend.of(*output, are_ratios) for output in zip(means.T, roots.T, strict=True)]
    usual_errors = np.column_stack(list(map(Trend.at, trends, means.T)))
    grades = np.zeros(judges.targets.shape)
    # Rounded, so that the noise trees are the same in any unit of the target.
    grades[rows] = np.round(roots / np.sqrt(np.where(usual_errors > 0, usual_errors, 1)), 3)
    noise_trees, said = grow_noise_trees(source, rows, grades, seed, n_threads)

    spreads = combine_spreads(usual_errors, said, _fill_gaps(disagreements, said**2))
    outputs = zip(targets.T, residuals.T, spreads.T, strict=True)
    curves = [Curves.of(*output, judges.weights[rows], not are_ratios) for output in outputs]
    return Quantiles(trees, noise_trees, trends, curves)


def _fill_gaps(disagreements: Array, sizes: Array) -> Array:
    """Give the rows that only one tree held out a disagreement in proportion to `sizes`."""
    is_known = ~np.isnan(disagreements[:, 0])
    known_sizes = sizes[is_known].sum(axis=0)
    factors = disagreements[is_known].sum(axis=0) / np.where(known_sizes > 0, known_sizes, 1)
    return np.where(is_known[:, None], disagreements, factors * sizes)


def summarise_held_out(
    model: Model, training: TrainingSet, held_scores: Array, n_threads: int
) -> Quantiles | None:
    """Return the quantiles of a model of bags, from its validation rows or else its held-out ones.

    `held_scores` has each training row's scores from the bags that held it out, or NaN.
    """
    if model.task.classes:
        return None
    judges: Labelled = training.validation or training
    if training.validation:
        source, means = judges.source, judges.outputs_of(model, n_threads)
    else:
        source, means = training.cross_fitter.out_of_fold(np.arange(0), 0), model.link(held_scores)
    rows = np.flatnonzero(~np.isnan(means[:, 0]))
    rows = np.random.default_rng(0).permutation(rows)[:MOST_JUDGING_ROWS]
    residuals = judges.targets[rows] - means[rows]
    if len(rows) and not training.validation:
        residuals *= _estimate_gain(model, training, rows, residuals, n_threads)
    errors = HeldOutErrors(rows, residuals, np.zeros_like(residuals))
    return summarise_errors([], judges, source, errors, 0, n_threads, model.link == Exp())


def _estimate_gain(
    model: Model, training: TrainingSet, rows: Array, residuals: Array, n_threads: int
) -> float:
    """Return the size of the whole model's errors over that of single bags, on fewer rows."""
    rows, residuals = rows[:_MOST_REFITTED_ROWS], residuals[:_MOST_REFITTED_ROWS]
    own = training.take(rows)
    own_residuals = own.targets - own.outputs_of(model, n_threads)
    own_size, held_size = (np.sqrt(np.abs(r)).mean() ** 2 for r in (own_residuals, residuals))
    share = (own_size / held_size) ** _POWER_OF_GAIN if held_size else 1
    return round(min(max(share, _LEAST_ERROR_SHARE), 1.0), 3)
